"""The refine stage: bring each defect of the coarse skull to full resolution, and clean it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from neural_anatomy.core import grids
from neural_anatomy.core.volume import Volume, blocks_to_voxels, bounding_box
from neural_anatomy.progress import Job, Progress, portion
from skull_rearrange.bone.morphology import dilate
from skull_rearrange.bone.slice_interpolation import interpolate_slices
from skull_rearrange.completion.coarse_skull import CoarseSkull
from skull_rearrange.completion.defects import describe_defect, missing_bone_mask
from skull_rearrange.completion.refiners import Refiner, choose_refiner
from skull_rearrange.completion.regions import DefectRegion, find_defect_regions
from skull_rearrange.completion.repair import PATH_MM, Defect, Repair
from skull_rearrange.completion.weights import Weights
from skull_rearrange.settings import RefineSettings

SMALLEST_DEFECT_MM2 = 300.0  # a burr hole is about half of this
SMALLEST_GAP_MM2 = 25.0
SMALLEST_FRAGMENT_MM3 = 30.0
FILM_REACH = 3  # fine voxels


def refine_skull(
    coarse: CoarseSkull, settings: RefineSettings, weights: Weights, template: Volume | None = None
) -> Job[Repair]:
    """Bring each defect to full resolution. `template` is a skull for patch matching."""
    yield Progress("Finding the defects", 0)
    refiner = choose_refiner(coarse, settings, weights, template)
    regions, cut_off = find_defect_regions(coarse)
    found: list[Defect] = []
    gaps: list[Defect] = []
    failures = []
    for index, region in enumerate(regions):
        job = _refine_region(coarse, region, refiner)
        defect = yield from portion(job, index / len(regions), (index + 1) / len(regions))
        if not defect or defect.area_mm2 < SMALLEST_GAP_MM2:
            continue
        if region.narrow or defect.area_mm2 < SMALLEST_DEFECT_MM2:
            gaps.append(defect)
            continue
        found.append(defect)
        if region.leaves_scan:
            failures.append(f"The {defect.side} defect runs off the edge of the scan.")
    defects, small_gaps = (
        tuple(sorted(each, key=lambda defect: -defect.area_mm2)) for each in (found, gaps)
    )
    warnings = ["The scan cuts off a part of the vault, which is not repaired."] if cut_off else []
    scanned = coarse.scanned
    bone, set_aside = scanned.mask, scanned.set_aside
    if not scanned.from_ct:  # a mask's other pieces are the user's own, and stay in the skull
        near = _near_any(set_aside.loose, defects)
        bone = _with_points(bone, set_aside.loose[~near])
        set_aside = replace(set_aside, loose=set_aside.loose[near])
    return Repair(
        bone,
        missing_bone_mask(scanned.mask, defects),
        defects,
        scanned.lps_to_head,
        coarse.device,
        (*warnings, *scanned.warnings),
        (*failures, *scanned.failures),
        small_gaps,
        set_aside,
        scanned.fraction,
        _cropped(coarse.remodelled),
        _cropped(coarse.new_bone),
    )


def fine_grid(coarse: Volume) -> Volume:
    """An empty grid that splits each coarse voxel in three along every axis."""
    to_coarse = blocks_to_voxels(np.full(3, 1 / 3))
    return grids.empty_grid(3 * np.array(coarse.voxels.shape), coarse.ijk_to_lps @ to_coarse)


def _refine_region(
    coarse: CoarseSkull, region: DefectRegion, refiner: Refiner
) -> Job[Defect | None]:
    bone_share, lost_share = coarse.bone_share.crop(region.box), coarse.lost_share.crop(region.box)
    grid = fine_grid(lost_share)
    near_bone = coarse.scanned.mask.crop(
        grids.box_around(coarse.scanned.mask, grids.corners(grid), 1)
    )
    bone = grids.resample(interpolate_slices(near_bone), grid).voxels
    shares = np.stack([bone_share.voxels, lost_share.voxels])

    if (remodelled := coarse.remodelled.crop(region.box)).voxels.max() > 0.01:
        rim = bone * (3 * grids.resample(remodelled, grid).voxels - 1).clip(0, 1)
        completed, missing = yield from refiner(bone - rim, shares)
        missing = _without_films(missing, rim)
    else:
        completed, missing = yield from refiner(bone, shares)
    near = dilate(region.region, 1).repeat(3, 0).repeat(3, 1).repeat(3, 2)
    labels = ndimage.label((missing > 0.5) & near)[0]
    sizes_mm3 = np.bincount(labels[labels > 0], minlength=1) * grid.voxel_mm3
    solid = (sizes_mm3 >= SMALLEST_FRAGMENT_MM3)[labels]
    if not solid.any():
        return None
    missing = grid.with_voxels(missing * dilate(solid, 2))
    uncertainty = coarse.uncertainty.crop(region.box)
    return describe_defect(
        missing, grid.with_voxels(completed), coarse.scanned.lps_to_head, uncertainty
    )


def _without_films(missing: np.ndarray, rim: np.ndarray) -> np.ndarray:
    """The lost bone less a remodelled rim, and less the thin differences that this leaves on it."""
    missing = np.minimum(missing, 1 - rim)
    thick = dilate(-dilate(-(missing > 0.5).view(np.int8), 1) > 0, FILM_REACH)
    on_rim = dilate(rim > 0.5, FILM_REACH)
    missing *= thick | ~on_rim
    labels = ndimage.label(missing > 0.5)[0]
    reaches_off_rim = np.bincount(labels[~on_rim & (labels > 0)], minlength=labels.max() + 1) > 0
    return missing * dilate(reaches_off_rim[labels], 2)


def _cropped(zone: Volume) -> Volume | None:
    inside = zone.voxels > 0.01
    return zone.crop(bounding_box(inside, 1)) if inside.any() else None


def _near_any(points: np.ndarray, defects: Sequence[Defect]) -> np.ndarray:
    """Whether LPS points lie as near to any lost bone as a part's way out is long."""
    near = np.zeros(len(points), bool)
    for defect in defects if len(points) else ():
        lost = defect.missing.crop((slice(None, None, 2),) * 3)
        tree = cKDTree(lost.centres(lost.voxels > 0.5))
        near |= np.isfinite(tree.query(points, distance_upper_bound=PATH_MM)[0])
    return near


def _with_points(bone: Volume, points: np.ndarray) -> Volume:
    if not len(points):
        return bone
    voxels = bone.voxels.copy()
    voxels[tuple(np.rint(bone.to_ijk(points)).astype(int).T[::-1])] = True
    return bone.with_voxels(voxels)
