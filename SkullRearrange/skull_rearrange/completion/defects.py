"""Describing a defect, and putting defects on the input's grid."""

from collections.abc import Iterable

import numpy as np
from scipy import ndimage

from neural_anatomy.core import grids
from neural_anatomy.core.meshes import contour
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume, bounding_box, slabs, transform_points
from skull_rearrange.completion.repair import Defect

MIDLINE_MM = 10.0  # a defect whose centre is this near the midline has no side
# The lost bone fades out across the wall, so reach past its half level to meet the rim's voxels.
WALL_LEVEL = 0.2


def describe_defect(
    missing: Volume, completed: Volume, lps_to_head: np.ndarray, uncertainty: Volume | None = None
) -> Defect:
    """Measure a defect's outer area, volume and side.

    Args:
        missing: The lost bone, from 0 to 1 with its surface at 0.5.
        completed: The lost and the surrounding bone, likewise and on the same grid.
        lps_to_head: The 4x4 affine from LPS to the head's frame.
        uncertainty: Half the outer surface's 90% band in millimetres, on any grid.
    """
    inside = missing.voxels > 0.5
    side = side_of(transform_points(lps_to_head, missing.centres(inside).mean(0)))
    area_mm2 = _outer_area(missing, completed, lps_to_head)
    volume_mm3 = np.count_nonzero(inside) * missing.voxel_mm3
    return Defect(missing, completed, area_mm2, volume_mm3, side, uncertainty)


def side_of(centre: np.ndarray) -> str:
    """The side of a point of the head's frame: left, right or midline."""
    return "midline" if abs(centre[0]) < MIDLINE_MM else "left" if centre[0] > 0 else "right"


def _outer_area(missing: Volume, completed: Volume, lps_to_head: np.ndarray) -> float:
    """The area of the completed skull's outward face that the lost bone makes up."""
    smooth = ndimage.gaussian_filter(completed.voxels, 0.7, truncate=2)  # stair steps add area
    mesh = contour(completed.with_voxels(smooth), 0.5)
    places, areas = mesh.vertices[mesh.triangles[:, 0]], mesh.area_vectors()
    faces_out = ((places - np.linalg.inv(lps_to_head)[:3, 3]) * areas).sum(1) > 0
    places, areas = places[faces_out], areas[faces_out]
    is_lost = values_at(missing, places) > values_at(completed, places) / 2
    return float(np.linalg.norm(areas[is_lost], axis=1).sum())


def missing_bone_mask(bone: Volume, defects: Iterable[Defect]) -> Volume:
    """The completed skull less the defective one, within the defects, on the bone's grid."""
    mask = bone.with_voxels(np.zeros(bone.voxels.shape, bool))
    for defect in defects:
        box = bounding_box(defect.missing.voxels > WALL_LEVEL, 1)
        missing, completed = defect.missing.crop(box), defect.completed.crop(box)
        lost = missing.with_voxels(
            np.minimum(missing.voxels + (0.5 - WALL_LEVEL), completed.voxels)
        )
        box = grids.box_around(bone, grids.corners(lost), 0)
        for slab in slabs(bone.voxels[box].shape):
            near = mask.crop(box).crop(slab)
            near.voxels[...] |= (grids.resample(lost, near).voxels > 0.5) & ~bone.voxels[box][slab]
    return mask
