"""Distances to the patient's bone, finer than its voxels."""

import numpy as np
from scipy.spatial import cKDTree

from neural_anatomy.core import grids
from neural_anatomy.core.meshes import contour
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume

POINT_SPACING_MM = 0.7  # at most, on the surface


class BoneSurface:
    """The 0.5 isosurface of a bone mask, built within `reach_mm` of the LPS points `near`."""

    def __init__(self, bone: Volume, near: np.ndarray, reach_mm: float) -> None:
        self.bone, self.reach_mm = bone, reach_mm
        field = grids.padded(bone.crop(grids.box_around(bone, near, reach_mm)))
        if field.spacing.max() > POINT_SPACING_MM:
            field = grids.resample(field, grids.finer_grid(field, POINT_SPACING_MM))
        points = contour(field, 0.5).vertices
        self._tree = cKDTree(points, balanced_tree=False, compact_nodes=False)

    def signed_distance(self, points: np.ndarray) -> np.ndarray:
        """Millimetres from LPS points (n, 3) to the bone: negative inside, clipped to the reach."""
        to_points = self._tree.query(points, distance_upper_bound=self.reach_mm, workers=2)[0]
        # The nearest vertex overestimates small distances, so also estimate from the mask's
        # value. That is exact on the surface, and grows without bound where the mask is flat.
        air = 1 - 2 * values_at(self.bone, points)
        by_slope = self.bone.spacing.max() / 2 * np.abs(air) / np.sqrt((1 - air**2).clip(1e-6))
        # Faint values are no surface, and the surface is never far from one of its vertices.
        least = np.sqrt((to_points**2 - POINT_SPACING_MM**2 / 2).clip(0))
        return np.copysign(by_slope.clip(least, to_points).clip(0, self.reach_mm), air)
