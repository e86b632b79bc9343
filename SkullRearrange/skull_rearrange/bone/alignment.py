"""Registration of a head's bone to the mean skull, by maximum likelihood."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.distance import pdist, squareform
from scipy.spatial.transform import Rotation

from skull_rearrange.bone.fields import Field, blur, coarse_field
from skull_rearrange.bone.head_frame import COARSE_MM

# Bone that the population lacks, such as a jaw or a head holder, is this likely anywhere.
OUTLIER_DENSITY = 0.02
MEAN_RADIUS_MM = 70.0
# The scan's own axes are usually right, so another pose must gain this log-likelihood per point.
HEADER_PREFERENCE = 0.03
LARGEST_GROWTH = 1.7  # over the scale that the bone's median radius suggests
SAME_POSE_MM = 1.5
POINTS = 30_000  # with fewer, the pose varies by 0.3 mm from sample to sample


@dataclass(frozen=True, eq=False)
class Pose:
    """A head's registration: the 4x4 affine from LPS to the head's frame, and its quality."""

    lps_to_head: np.ndarray
    likeness: float  # the mean share of the population that has bone where this head has

    @property
    def head_to_lps(self) -> np.ndarray:
        """The 4x4 affine from the head's frame to LPS millimetres."""
        return np.linalg.inv(self.lps_to_head)

    @property
    def size(self) -> np.ndarray:
        """Width, length and height as multiples of the mean head's."""
        return np.linalg.norm(self.head_to_lps[:3, :3], axis=0)


class Aligner:
    """Registers bone to a mean skull, given as bone probabilities (z, y, x) on the coarse grid."""

    def __init__(self, mean_skull: torch.Tensor) -> None:
        self.mean_skull = coarse_field(mean_skull.cpu())
        self.rough, self.medium, self.sharp = (self._log_likelihood(n) for n in (14, 4, 0))

    def _log_likelihood(self, blurs: int) -> Field:
        """Log-likelihood above the outliers', and its slope along x, y and z."""
        density = blur(self.mean_skull.values[0], (1 / 3,) * 3, blurs)
        height = torch.log1p(density / OUTLIER_DENSITY)
        return coarse_field(torch.stack([height, *torch.gradient(height, spacing=COARSE_MM)[::-1]]))

    def align(self, points: np.ndarray, any_pose: bool = True) -> Pose:
        """Find the rotation, three scales and translation, coarse to fine from several starts.

        Args:
            points: (n, 3) LPS millimetres: a sample of the bone, in random order.
            any_pose: Whether to start from 60 more orientations besides the upright ones.
        """
        centre = np.median(points, axis=0)
        centred = points - centre
        radius = np.median(np.linalg.norm(centred, axis=1))
        upright = Rotation.from_euler("x", [[-30], [0], [30]], degrees=True).as_matrix()
        turned = Rotation.create_group("I").as_matrix()
        rotations = np.concatenate([upright, turned]) if any_pose else upright
        scales = np.full((len(rotations), 3), MEAN_RADIUS_MM / radius)
        poses = rotations, scales, np.zeros_like(scales)
        for likelihood, count, steps, step_mm, kept in (
            (self.rough, 400, 12, 3.0, 24),
            (self.rough, 400, 28, 3.0, 8),
            (self.medium, 1500, 30, 1.2, 3),
            (self.sharp, POINTS // 6, 24, 0.6, 1),
            (self.sharp, POINTS, 16, 0.2, 1),
        ):
            poses, scores = maximise_likelihood(likelihood, centred[:count], poses, steps, step_mm)
            # Reject poses scaled beyond the mean skull: their volume term has no upper bound.
            scores[poses[1].mean(1) > LARGEST_GROWTH * MEAN_RADIUS_MM / radius] -= 100
            scores[np.trace(poses[0], axis1=1, axis2=2) > 2] += HEADER_PREFERENCE
            best = np.argsort(-scores)[:kept]
            # Most starts end in one pose, which need not be refined twice.
            arms = (poses[1][best, :, None] * poses[0][best] * MEAN_RADIUS_MM).reshape(-1, 9)
            apart_mm = squareform(pdist(np.hstack([arms, poses[2][best]]), "chebyshev"))
            best = best[~np.tril(apart_mm < SAME_POSE_MM, -1).any(1)]
            poses = poses[0][best], poses[1][best], poses[2][best]
        matrix = np.eye(4)
        matrix[:3, :3] = poses[1][0][:, None] * poses[0][0]
        matrix[:3, 3] = poses[2][0] - matrix[:3, :3] @ centre
        placed = self.mean_skull.moved(np.linalg.inv(matrix))
        return Pose(matrix, float(placed.at(torch.from_numpy(points).float()).mean()))


Poses = tuple[np.ndarray, np.ndarray, np.ndarray]  # rotations, then scales, then shifts


def maximise_likelihood(
    likelihood: Field, points: np.ndarray, poses: Poses, steps: int, first_step_mm: float
) -> tuple[Poses, np.ndarray]:
    """Optimise several poses at once by resilient propagation (Rprop).

    Args:
        likelihood: The log-likelihood and its gradient along x, y and z, in the head's frame.
        points: (n, 3) centred bone points in millimetres.
        poses: Starting rotations (p, 3, 3), scales (p, 3) and shifts (p, 3) in millimetres.
        steps: The number of iterations.
        first_step_mm: The initial step size, which may grow to twice this.

    Returns:
        The optimised poses, and each one's penalised log-likelihood per point (p,).
    """
    rotations, scales, shifts = poses
    source = torch.from_numpy(points).float()
    step_mm, previous = np.full((len(shifts), 9), first_step_mm), np.zeros((len(shifts), 9))
    for _ in range(steps):
        linear = torch.from_numpy(scales[:, :, None] * rotations).float()
        offsets = source @ linear.mT
        found = likelihood.at(offsets + torch.from_numpy(shifts).float()[:, None])
        slopes = found[1:].permute(1, 0, 2)
        moments = (slopes @ offsets).numpy() / len(points)  # [pose, gradient's axis, offset's axis]
        torque = moments - moments.transpose(0, 2, 1)
        # The volume term keeps a head from shrinking into the skull base, where bone is dense.
        logs = np.log(scales)
        anisotropy = logs - logs.mean(1, keepdims=True)
        scale_gradient = np.einsum("pii->pi", moments) + 1 - 10 * anisotropy
        gradient = np.hstack(
            [torque[:, [2, 0, 1], [1, 2, 0]], scale_gradient, slopes.mean(2).numpy()]
        )
        step_mm = np.minimum(
            step_mm * np.where(gradient * previous < 0, 0.5, 1.2), 2 * first_step_mm
        )
        turn, grow, shift = np.split(step_mm * np.sign(gradient), 3, axis=1)
        rotations = Rotation.from_rotvec(turn / MEAN_RADIUS_MM).as_matrix() @ rotations
        scales, shifts = scales * np.exp(grow / MEAN_RADIUS_MM / 2), shifts + shift / 2
        previous = gradient
    scores = found[0].mean(1).numpy() + logs.sum(1) - 5 * (anisotropy**2).sum(1)
    return (rotations, scales, shifts), scores
