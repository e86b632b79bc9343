"""Finding the head's pose and size: the likeliest place of its bone in the population's."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from skull_rearrange.bone.fields import Field, blur, coarse_field
from skull_rearrange.bone.head_frame import COARSE_MM

# Bone that the population lacks, such as a jaw or a head holder, is this likely anywhere.
OUTLIER_DENSITY = 0.02
MEAN_RADIUS_MM = 70.0
# The scan's own axes are usually right, so another pose must be likelier by this much a point.
HEADER_PREFERENCE = 0.03
LARGEST_GROWTH = 1.7  # over the scale that the bone's median radius suggests
POINTS = 30_000  # fewer would leave the pose 0.3 mm to chance


@dataclass(frozen=True, eq=False)
class Pose:
    lps_to_head: np.ndarray
    likeness: float  # the mean share of the population that has bone where this head has

    @property
    def head_to_lps(self) -> np.ndarray:
        return np.linalg.inv(self.lps_to_head)

    @property
    def size(self) -> np.ndarray:
        """Width, length and height as multiples of the mean head's."""
        return np.linalg.norm(self.head_to_lps[:3, :3], axis=0)


class Aligner:
    def __init__(self, mean_skull: torch.Tensor) -> None:
        self.mean_skull = coarse_field(mean_skull.cpu())
        self.rough, self.medium, self.sharp = (self._log_likelihood(n) for n in (14, 4, 0))

    def _log_likelihood(self, blurs: int) -> Field:
        """Log-likelihood above the outliers', and its slope along x, y and z."""
        density = blur(self.mean_skull.values[0], (1 / 3,) * 3, blurs)
        height = torch.log1p(density / OUTLIER_DENSITY)
        return coarse_field(torch.stack([height, *torch.gradient(height, spacing=COARSE_MM)[::-1]]))

    def align(self, points: np.ndarray, any_pose: bool = True) -> Pose:
        centre = np.median(points, axis=0)
        centred = points - centre
        radius = np.median(np.linalg.norm(centred, axis=1))
        upright = Rotation.from_euler("x", [[-30], [0], [30]], degrees=True).as_matrix()
        turned = Rotation.create_group("I").as_matrix()
        rotations = np.concatenate([upright, turned]) if any_pose else upright
        scales = np.full((len(rotations), 3), MEAN_RADIUS_MM / radius)
        poses = rotations, scales, np.zeros_like(scales)
        for likelihood, count, steps, pace, kept in (
            (self.rough, 400, 40, 3.0, 8),
            (self.medium, 1500, 30, 1.2, 3),
            (self.sharp, POINTS, 40, 0.6, 1),
        ):
            poses, scores = climb(likelihood, centred[:count], poses, steps, pace)
            # A pose that has swollen out of the mean skull gains by its volume term without end.
            scores[poses[1].mean(1) > LARGEST_GROWTH * MEAN_RADIUS_MM / radius] -= 100
            scores += HEADER_PREFERENCE * (np.trace(poses[0], axis1=1, axis2=2) > 2)
            best = np.argsort(-scores)[:kept]
            poses = poses[0][best], poses[1][best], poses[2][best]
        matrix = np.eye(4)
        matrix[:3, :3] = poses[1][0][:, None] * poses[0][0]
        matrix[:3, 3] = poses[2][0] - matrix[:3, :3] @ centre
        placed = self.mean_skull.moved(np.linalg.inv(matrix))
        return Pose(matrix, float(placed.at(torch.from_numpy(points).float()).mean()))


Poses = tuple[np.ndarray, np.ndarray, np.ndarray]  # rotations, then scales, then shifts


def climb(
    likelihood: Field, points: np.ndarray, poses: Poses, steps: int, pace_mm: float
) -> tuple[Poses, np.ndarray]:
    """Raise every pose's likelihood by resilient propagation, and return the likelihoods."""
    rotations, scales, shifts = poses
    source = torch.from_numpy(points).float()
    pace, previous = np.full((len(shifts), 9), pace_mm), np.zeros((len(shifts), 9))
    for _ in range(steps):
        linear = torch.from_numpy(scales[:, :, None] * rotations).float()
        arms = source @ linear.mT
        found = likelihood.at(arms + torch.from_numpy(shifts).float()[:, None])
        slopes = found[1:].permute(1, 0, 2)
        moments = (slopes @ arms).numpy() / len(points)  # [pose, slope's axis, arm's axis]
        twist = moments - moments.transpose(0, 2, 1)
        # The volume term keeps a head from shrinking into the skull base, where bone is dense.
        logs = np.log(scales)
        oddness = logs - logs.mean(1, keepdims=True)
        growth = np.einsum("pii->pi", moments) + 1 - 10 * oddness
        gradient = np.hstack([twist[:, [2, 0, 1], [1, 2, 0]], growth, slopes.mean(2).numpy()])
        pace = np.minimum(pace * np.where(gradient * previous < 0, 0.5, 1.2), 2 * pace_mm)
        turn, grow, shift = np.split(pace * np.sign(gradient), 3, axis=1)
        rotations = Rotation.from_rotvec(turn / MEAN_RADIUS_MM).as_matrix() @ rotations
        scales, shifts = scales * np.exp(grow / MEAN_RADIUS_MM / 2), shifts + shift / 2
        previous = gradient
    scores = found[0].mean(1).numpy() + logs.sum(1) - 5 * (oddness**2).sum(1)
    return (rotations, scales, shifts), scores
