"""Taking the user's own mask as the missing bone."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from neural_anatomy.core.volume import Volume, bounding_box
from neural_anatomy.errors import InputError
from skull_rearrange.core.filters import dilate
from skull_rearrange.core.repair import Defect, Repair
from skull_rearrange.jobs import grids
from skull_rearrange.jobs.defects import describe_defect

SMALLEST_DEFECT_MM3 = 30.0  # smaller islands are stray brush strokes
MARGIN_MM = 6.0
STEP_MM = 0.7
CHANGE_GAIN = 4  # a changed voxel rules up to three quarters of the way to its neighbours
REACH_VOXELS = 5  # how far beyond its lost bone an earlier defect's fields are used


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
    defects = tuple(_defect(repair, mask.with_voxels(labels == label)) for label in kept)
    return replace(repair, missing_bone=missing_bone, defects=defects)


def _on_grid_of(bone: Volume, mask: Volume) -> Volume:
    box = grids.box_around(bone, grids.corners(mask), 0)
    voxels = np.zeros(bone.voxels.shape, bool)
    voxels[box] = (grids.resample(mask, bone.crop(box)).voxels > 0.5) & ~bone.voxels[box]
    return bone.with_voxels(voxels)


def _defect(repair: Repair, island: Volume) -> Defect:
    """Fields from the mask where the user changed it, and the earlier fields everywhere else.

    Those are finer than any mask, which on thick slices would bring back the terraces.
    """
    island = island.crop(bounding_box(island.voxels, np.ceil(MARGIN_MM / island.spacing[::-1])))
    grid = grids.finer_grid(island, STEP_MM)

    def on_grid(volume: Volume) -> np.ndarray:
        return grids.resample(volume, grid).voxels

    changed = island.voxels ^ (grids.resample(repair.missing_bone, island).voxels > 0.5)
    unchanged = (1 - CHANGE_GAIN * on_grid(island.with_voxels(changed))).clip(0)
    unchanged *= on_grid(island.with_voxels(dilate(island.voxels, 1)))
    missing = on_grid(island)
    completed = np.minimum(missing + on_grid(repair.bone), 1)
    for earlier in repair.defects:
        reaches = earlier.missing.with_voxels(dilate(earlier.missing.voxels > 0.5, REACH_VOXELS))
        share = unchanged * on_grid(reaches)
        missing += share * (on_grid(earlier.missing) - missing)
        completed += share * (on_grid(earlier.completed) - completed)
    return describe_defect(
        grid.with_voxels(missing), grid.with_voxels(completed), repair.lps_to_head
    )
