"""The refine stage: bring each defect of the coarse skull to full resolution, and clean it."""

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from neural_anatomy.core import grids
from neural_anatomy.core.volume import Volume, blocks_to_voxels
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
FOREIGN_REACH_MM = 12.0


def refine_skull(
    coarse: CoarseSkull, settings: RefineSettings, weights: Weights, template: Volume | None = None
) -> Job[Repair]:
    """Bring each defect to full resolution. `template` is a skull for patch matching."""
    yield Progress("Finding the defects", 0)
    refiner = choose_refiner(coarse, settings, weights, template)
    regions, cut_off = find_defect_regions(coarse)
    found: list[Defect] = []
    failures = []
    for index, region in enumerate(regions):
        job = _refine_region(coarse, region, refiner)
        defect = yield from portion(job, index / len(regions), (index + 1) / len(regions))
        if defect and defect.area_mm2 >= SMALLEST_GAP_MM2:
            found.append(defect)
            if region.leaves_scan and defect.area_mm2 >= SMALLEST_DEFECT_MM2:
                failures.append(f"The {defect.side} defect runs off the edge of the scan.")
    found.sort(key=lambda defect: -defect.area_mm2)
    defects = tuple(defect for defect in found if defect.area_mm2 >= SMALLEST_DEFECT_MM2)
    warnings = ["The scan cuts off a part of the vault, which is not repaired."] if cut_off else []
    set_aside = coarse.scanned.set_aside
    foreign = np.concatenate([set_aside.hardware, set_aside.loose, set_aside.catheters])
    unrelated = np.full(len(foreign), not coarse.scanned.from_ct)
    for number, defect in enumerate(defects if len(foreign) else (), start=1):
        distances = _distances(foreign, defect)
        unrelated &= np.isinf(distances)
        if distances.min() < (FOREIGN_REACH_MM if coarse.scanned.from_ct else PATH_MM):
            warnings.append(
                f"Metal, a drain or loose bone lies in or beside defect {number}. It was not "
                "taken as bone, and the part may fit only once it is removed."
            )
    return Repair(
        _with_points(coarse.scanned.mask, foreign[unrelated]),
        missing_bone_mask(coarse.scanned.mask, defects),
        defects,
        coarse.scanned.lps_to_head,
        coarse.device,
        (*warnings, *coarse.scanned.warnings),
        (*failures, *coarse.scanned.failures),
        small_gaps=tuple(found[len(defects) :]),
        set_aside=set_aside,
        bone_fraction=coarse.scanned.fraction,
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


def _distances(points: np.ndarray, defect: Defect) -> np.ndarray:
    """Millimetres to the lost bone, and infinity beyond the part's way out."""
    lost = defect.missing.crop((slice(None, None, 2),) * 3)
    tree = cKDTree(lost.centres(lost.voxels > 0.5))
    return tree.query(points, distance_upper_bound=PATH_MM)[0]


def _with_points(bone: Volume, points: np.ndarray) -> Volume:
    if not len(points):
        return bone
    voxels = bone.voxels.copy()
    voxels[tuple(np.rint(bone.to_ijk(points)).astype(int).T[::-1])] = True
    return bone.with_voxels(voxels)
