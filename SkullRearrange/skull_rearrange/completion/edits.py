"""The user's changes to a repair: a mask of their own, and small gaps to fill."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from neural_anatomy.core import grids
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume, bounding_box, slabs
from neural_anatomy.errors import InputError
from skull_rearrange.bone.morphology import dilate
from skull_rearrange.completion.defects import describe_defect, missing_bone_mask
from skull_rearrange.completion.repair import Defect, EditedDefect, Repair

SMALLEST_DEFECT_MM3 = 30.0  # smaller islands are stray brush strokes
MARGIN_MM, REMODELLED_MARGIN_MM = 6.0, 14.0
STEP_MM = 0.7
CHANGE_GAIN = 4  # an edit overrides the earlier fields up to 3/4 of a voxel away
REACH_VOXELS = 5  # how far beyond its lost bone an earlier defect's fields are used


def with_missing_bone(repair: Repair, mask: Volume) -> Repair:
    """The repair with one defect for each island of a mask. The mask may lie on any grid."""
    painted = mask.voxels > 0
    if not painted.any():
        raise InputError("The mask of the missing bone is empty.")
    mask = mask.with_voxels(painted).crop(bounding_box(painted))
    mask = grids.padded(mask, np.ceil(_margin_mm(repair) / mask.spacing).astype(int))
    del painted
    for slab in map(mask.crop, slabs(mask.voxels.shape)):
        slab.voxels[grids.resample(repair.bone, slab).voxels >= 0.5] = False
    labels = ndimage.label(mask.voxels, np.ones((3, 3, 3)))[0]
    volumes_mm3 = np.bincount(labels[mask.voxels], minlength=2)[1:] * mask.voxel_mm3
    kept = [1 + i for i in np.argsort(-volumes_mm3) if volumes_mm3[i] >= SMALLEST_DEFECT_MM3]
    if not kept:
        raise InputError(
            f"The mask of the missing bone has no island of {SMALLEST_DEFECT_MM3:g} cubic "
            "millimetres outside the bone."
        )
    mask.voxels[mask.voxels.copy()] = np.isin(labels[mask.voxels], kept)
    missing_bone = _on_grid_of(repair.bone, mask)
    erased = _erased(repair, missing_bone)
    defects = tuple(_defect(repair, mask.with_voxels(labels == label), erased) for label in kept)
    return replace(repair, missing_bone=missing_bone, defects=defects)


def with_small_gaps(repair: Repair, numbers: Sequence[int]) -> Repair:
    """The repair with some of its small gaps, numbered from 1, as defects that get a part."""
    gaps = dict(enumerate(repair.small_gaps, 1))
    for number in numbers:
        if number not in gaps:
            raise InputError(f"There is no small gap {number}: this skull has {len(gaps)}.")
    chosen = [gaps[number] for number in open_gaps(repair) if number in numbers]
    if not chosen:
        return repair
    missing_bone = missing_bone_mask(repair.bone, chosen)
    missing_bone.voxels[repair.missing_bone.voxels] = True
    return replace(repair, missing_bone=missing_bone, defects=(*repair.defects, *chosen))


def open_gaps(repair: Repair) -> dict[int, Defect]:
    """The small gaps that get no part, by number. Filling one does not renumber the others."""

    def is_filled(gap: Defect) -> bool:
        lost = gap.missing.centres(gap.missing.voxels > 0.5)
        return gap in repair.defects or values_at(repair.missing_bone, lost).mean() > 0.5

    return {number: gap for number, gap in enumerate(repair.small_gaps, 1) if not is_filled(gap)}


def _margin_mm(repair: Repair) -> float:
    return REMODELLED_MARGIN_MM if repair.remodelled else MARGIN_MM


def _erased(repair: Repair, now: Volume) -> np.ndarray:
    """LPS points of the lost bone that this edit, or an earlier one, took away."""
    points = np.concatenate(
        [
            now.centres(repair.missing_bone.voxels > now.voxels),
            *(defect.erased for defect in repair.defects if isinstance(defect, EditedDefect)),
        ]
    )
    return points[values_at(now, points) < 0.5].astype(np.float32)


def _on_grid_of(bone: Volume, mask: Volume) -> Volume:
    box = grids.box_around(bone, grids.corners(mask), 0)
    voxels = np.zeros(bone.voxels.shape, bool)
    for slab in slabs(voxels[box].shape):
        near = bone.crop(box).crop(slab)
        voxels[box][slab] = (grids.resample(mask, near).voxels > 0.5) & ~near.voxels
    return bone.with_voxels(voxels)


def _defect(repair: Repair, island: Volume, erased: np.ndarray) -> Defect:
    """A defect from the mask where the user changed it, and from the earlier fields elsewhere.

    The earlier fields are finer than the mask, which has stair steps on thick slices.
    """
    island = island.crop(
        bounding_box(island.voxels, np.ceil(_margin_mm(repair) / island.spacing[::-1]))
    )
    grid = grids.finer_grid(island, STEP_MM)
    strides = (STEP_MM / grid.spacing[::-1]).astype(int).clip(1)  # finer voxels would only be slow
    grid = grid.crop(tuple(slice(None, None, stride) for stride in strides))

    def on_grid(volume: Volume) -> np.ndarray:
        return grids.resample(volume, grid).voxels

    changed = island.voxels ^ (grids.resample(repair.missing_bone, island).voxels > 0.5)
    unchanged = (1 - CHANGE_GAIN * on_grid(island.with_voxels(changed))).clip(0)
    # On a remodelled rim the earlier contour holds, since the bone there has left it.
    on_rim = unchanged * (on_grid(repair.remodelled) if repair.remodelled else 0)
    unchanged *= on_grid(island.with_voxels(dilate(island.voxels, 1)))
    missing = on_grid(island)
    completed = np.minimum(missing + on_grid(repair.bone), 1)
    uncertainty, most_shared = None, 0.0
    kept = (unchanged > 0) | (on_rim > 0)
    points, unchanged, on_rim = grid.centres(kept), unchanged[kept], on_rim[kept]
    for earlier in repair.defects:
        reaches = earlier.missing.with_voxels(dilate(earlier.missing.voxels > 0.5, REACH_VOXELS))
        share = unchanged * values_at(reaches, points)
        within = values_at(reaches.with_voxels(np.ones_like(reaches.voxels)), points)
        for field, old, weight in (
            (missing, earlier.missing, share),
            (completed, earlier.completed, np.maximum(share, on_rim * within)),
        ):
            field[kept] += weight * (values_at(old, points) - field[kept])
        if share.sum() > most_shared:
            uncertainty, most_shared = earlier.uncertainty, share.sum()
    fields = grid.with_voxels(missing), grid.with_voxels(completed)
    defect = describe_defect(*fields, repair.lps_to_head, uncertainty)
    return EditedDefect(**vars(defect), erased=erased)
