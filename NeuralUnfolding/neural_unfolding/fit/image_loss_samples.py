"""The image loss of both methods: each rewarded voxel draws the nearest part of the sheet.

The paper sums the reward over the sheet instead. That reaches only what the sheet already cuts,
and pays for swelling a vessel or showing it twice. A sum over the voxels counts each once.
"""

import numpy as np
from scipy.spatial import cKDTree

from neural_anatomy.core.volume import Volume

MAX_POINTS = 2000
# For each image loss, the distance beyond which its pull fades, and that pull per unit of volume.
SEARCHES = {"intensity": (3.0, 0.7), "mask": (10.0, 0.006)}
MOST_PULL = 1.2  # per unit length of curve, however much is rewarded
CLEARANCE_UNITS = 4.0  # a pull fades out this near to a curve, which it must not move


class ImageLossSamples:
    """A sample of the rewarded voxels, as LPS points in the fit's unit."""

    def __init__(self, attraction: Volume, image_loss: str, unit: float) -> None:
        self.fade, self.pull = SEARCHES[image_loss]
        found = np.flatnonzero(attraction.voxels > 0.5)
        chosen = np.random.default_rng(0).choice(found, min(len(found), MAX_POINTS), replace=False)
        ijk = np.transpose(np.unravel_index(chosen, attraction.voxels.shape)[::-1])
        self.points = attraction.to_lps(ijk) / unit
        self.pull *= attraction.voxel_mm3 / unit**3 * len(found) / max(len(chosen), 1)

    def weights(
        self, misses: np.ndarray, at: np.ndarray, uv: np.ndarray, length: float
    ) -> np.ndarray:
        """Of each point's squared miss, given its flat place, and the curves' places and length."""
        room = np.minimum(cKDTree(uv).query(at)[0] / CLEARANCE_UNITS, 1)
        weights = self.pull * room**4 / (1 + (misses / self.fade) ** 2) ** 1.5
        return weights * min(1.0, MOST_PULL * length / (weights.sum() + 1e-9))
