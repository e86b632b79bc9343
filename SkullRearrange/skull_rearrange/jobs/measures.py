"""A defect's side, area and volume."""

import numpy as np
from scipy import ndimage

from neural_anatomy.core.volume import Volume, transform_points
from skull_rearrange.core.repair import Defect
from skull_rearrange.jobs import grids

MIDLINE_MM = 10.0  # a defect whose centre is this near the midline has no side


def measured_defect(missing: Volume, completed: Volume, lps_to_head: np.ndarray) -> Defect:
    """The defect with these two fields. Its area is that of the lost bone's outer face."""
    inside = grids.voxel_centres(missing, missing.voxels > 0.5)
    leftward = transform_points(lps_to_head, inside.mean(0))[0]
    side = "midline" if abs(leftward) < MIDLINE_MM else "left" if leftward > 0 else "right"

    smooth = ndimage.gaussian_filter(missing.voxels, 0.8)  # terraces would add area
    mesh = grids.contour(missing.with_voxels(smooth), 0.5)
    places, areas = mesh.vertices[mesh.triangles[:, 0]], mesh.area_vectors()
    faces_out = ((places - np.linalg.inv(lps_to_head)[:3, 3]) * areas).sum(1) > 0
    faces_bone = grids.values_at(completed, places) - grids.values_at(missing, places) > 0.1
    area_mm2 = float(np.linalg.norm(areas[faces_out & ~faces_bone], axis=1).sum())
    return Defect(missing, completed, area_mm2, len(inside) * missing.voxel_mm3, side)
