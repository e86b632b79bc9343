"""The image loss of both methods: each attracting voxel draws the nearest part of the sheet.

The paper sums its loss over the sheet instead. That reaches only what the sheet already cuts, and
favours swelling a vessel or showing it twice. A sum over the voxels counts each once.
"""

import numpy as np
from scipy.spatial import cKDTree

from neural_anatomy.core.volume import Volume

MAX_POINTS = 2000
# For each image loss, the distance beyond which its pull fades, and that pull per unit of volume.
FALLOFF_AND_STIFFNESS = {"intensity": (3.0, 0.7), "mask": (10.0, 0.006)}
MAX_STIFFNESS = 1.2  # per unit length of curve, however many voxels attract
CLEARANCE_UNITS = 4.0  # a pull fades out this near to a curve, which it must not move


class ImageLossSamples:
    """A seeded random sample of the attracting voxels. `points` are LPS, in the fit's unit.

    Args:
        attraction: From `attraction_map`.
        image_loss: "intensity" or "mask".
        unit: Millimetres in the fit's unit.
    """

    def __init__(self, attraction: Volume, image_loss: str, unit: float) -> None:
        self.falloff, self.stiffness = FALLOFF_AND_STIFFNESS[image_loss]
        found = np.flatnonzero(attraction.voxels > 0.5)
        chosen = np.random.default_rng(0).choice(found, min(len(found), MAX_POINTS), replace=False)
        ijk = np.transpose(np.unravel_index(chosen, attraction.voxels.shape)[::-1])
        self.points = attraction.to_lps(ijk) / unit
        self.stiffness *= attraction.voxel_mm3 / unit**3 * len(found) / max(len(chosen), 1)

    def weights(
        self, distances: np.ndarray, sample_uv: np.ndarray, node_uv: np.ndarray, length: float
    ) -> np.ndarray:
        """The (m,) weight of each sample's squared distance. Lengths are in the fit's unit.

        Args:
            distances: (m,) from each sample to the sheet.
            sample_uv: (m, 2) where the sheet is nearest to each.
            node_uv: (n, 2) of the targets' nodes.
            length: The total length of the targets.
        """
        clearance = np.minimum(cKDTree(node_uv).query(sample_uv)[0] / CLEARANCE_UNITS, 1)
        # The fourth power lets go sharply near a curve. With 1.5, the force falls as 1 / d^2.
        weights = self.stiffness * clearance**4 / (1 + (distances / self.falloff) ** 2) ** 1.5
        return weights * min(1.0, MAX_STIFFNESS * length / (weights.sum() + 1e-9))
