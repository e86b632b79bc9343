"""Shape augmentation: warping a head towards other heads, so that a network cannot memorise it."""

import numpy as np
import torch

from skull_rearrange.bone.fields import blur, constant
from skull_rearrange.completion.radial_profile import SOFTEN, chart_uv, enlarge, read_chart
from skull_rearrange.training.population import Cohort

BROAD_BLURS = 6  # about 9 mm: finer detail stays the head's own
THICKENING = (-0.4, 0.7)  # the least and most, as shares of the wall
FULL_RADIUS_MM = 45.0  # nearer the middle of the head, the change fades out


class Blender:
    """Warps a head radially by a random mixture of other heads' low-frequency shape."""

    def __init__(self, cohort: Cohort, donors: np.ndarray) -> None:
        """`donors` is bool by head. Heads blend within a fold, whose prior knows none of them."""
        self.cohort, self.donors = cohort, donors
        trust = cohort.smoothness + 0.01
        departures = (cohort.maps - cohort.maps.mean(0)).clamp(-10, 10) * cohort.smoothness
        self.broad = blur(departures, SOFTEN, BROAD_BLURS) / blur(trust, SOFTEN, BROAD_BLURS)

    def blend(self, head: int, points: torch.Tensor, random: np.random.Generator) -> torch.Tensor:
        """Map points (..., 3) of a randomly warped head to the original, in the head's frame."""
        change = self._change(head, random)
        outer, inner = blur(self.cohort.maps[head], SOFTEN)
        wall = (outer - inner).clamp(min=1)
        least, most = (share * blur(wall, SOFTEN, 2) for share in THICKENING)
        thickening = ((change[0] - change[1]) * self.cohort.smoothness).clamp(least, most)
        maps = torch.stack([outer + change[0], wall + thickening, change[0], thickening])
        top, wall, rise, thickening = read_chart(enlarge(maps, 4), chart_uv(points))
        radius = points.norm(dim=-1).clamp(min=1)
        shift = rise - thickening * ((top - radius) / wall.clamp(min=1)).clamp(0, 1)
        on_chart = (4 * (points[..., 2] / radius + 0.85)).clamp(0, 1)  # which ends above the neck
        return points * (1 - shift * on_chart / radius.clamp(min=FULL_RADIUS_MM))[..., None]

    def _change(self, head: int, random: np.random.Generator) -> torch.Tensor:
        """A random rotation towards the donors' shapes, which keeps the population's covariance."""
        others = self.donors & (self.cohort.folds == self.cohort.folds[head])
        others[head] = False
        angle = random.uniform(0.4, np.pi / 2)
        if not others.any():
            angle = 0.0
        shares = random.standard_normal((2, len(others))) ** 3 * others  # direct, and mirrored
        shares *= np.sin(angle) / (np.linalg.norm(shares) or 1)
        shares[0, head] = np.cos(angle) - 1
        direct, mirrored = torch.tensordot(constant(shares, self.broad.device), self.broad, 1)
        return direct + mirrored.flip(-1)
