"""Taking the user's own mask as the missing bone."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from neural_anatomy.core.volume import Volume, bounding_box, transform_points
from neural_anatomy.errors import InputError
from skull_rearrange.core.repair import Defect, Repair
from skull_rearrange.jobs import grids

SMALLEST_DEFECT_MM3 = 30.0  # smaller islands are stray brush strokes
MARGIN_MM = 6.0
MIDLINE_MM = 10.0  # a defect whose centre is this near the midline has no side


def with_missing_bone(repair: Repair, mask: Volume) -> Repair:
    """The repair with one defect for each island of a mask. The mask may lie on any grid."""
    painted = mask.voxels > 0
    if not painted.any():
        raise InputError("The mask of the missing bone is empty.")
    mask = mask.with_voxels(painted).crop(bounding_box(painted))
    mask = grids.padded(mask, np.ceil(MARGIN_MM / mask.spacing).astype(int))
    bone = grids.resample(repair.bone, mask)
    labels = ndimage.label(mask.voxels & (bone.voxels < 0.5), np.ones((3, 3, 3)))[0]
    volumes_mm3 = np.bincount(labels.ravel(), minlength=2)[1:] * mask.voxel_mm3
    kept = [1 + i for i in np.argsort(-volumes_mm3) if volumes_mm3[i] >= SMALLEST_DEFECT_MM3]
    if not kept:
        raise InputError(
            f"The mask of the missing bone has no island of {SMALLEST_DEFECT_MM3:g} cubic "
            "millimetres outside the bone."
        )
    missing_bone = _on_grid_of(repair.bone, mask.with_voxels(np.isin(labels, kept)))
    defects = tuple(_defect(labels == label, bone, repair.lps_to_head) for label in kept)
    return replace(repair, missing_bone=missing_bone, defects=defects)


def _on_grid_of(bone: Volume, mask: Volume) -> Volume:
    box = grids.box_around(bone, grids.corners(mask), 0)
    voxels = np.zeros(bone.voxels.shape, bool)
    voxels[box] = (grids.resample(mask, bone.crop(box)).voxels > 0.5) & ~bone.voxels[box]
    return bone.with_voxels(voxels)


def _defect(island: np.ndarray, bone: Volume, lps_to_head: np.ndarray) -> Defect:
    box = bounding_box(island, np.ceil(MARGIN_MM / bone.spacing[::-1]))
    bone = bone.crop(box)
    missing = bone.with_voxels(island[box].astype(np.float32))
    completed = bone.with_voxels(np.maximum(missing.voxels, bone.voxels))
    centre = grids.voxel_centres(missing, island[box]).mean(0)
    leftward = transform_points(lps_to_head, centre)[0]
    side = "midline" if abs(leftward) < MIDLINE_MM else "left" if leftward > 0 else "right"
    volume_mm3 = np.count_nonzero(island) * bone.voxel_mm3
    return Defect(missing, completed, _outer_area(missing, bone, lps_to_head), volume_mm3, side)


def _outer_area(missing: Volume, bone: Volume, lps_to_head: np.ndarray) -> float:
    """The area of the face that looks away from the middle of the head, in square millimetres."""
    smooth = missing.with_voxels(ndimage.gaussian_filter(missing.voxels, 0.8))  # terraces add area
    mesh = grids.contour(smooth, 0.5)
    places, areas = mesh.vertices[mesh.triangles[:, 0]], mesh.area_vectors()
    faces_out = ((places - np.linalg.inv(lps_to_head)[:3, 3]) * areas).sum(1) > 0
    return float(
        np.linalg.norm(areas[faces_out & (grids.values_at(bone, places) < 0.1)], axis=1).sum()
    )
