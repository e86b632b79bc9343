"""The refine stage: bring each hole of the coarse skull to full resolution, and clean it."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial import cKDTree

from neural_anatomy.core.devices import on_device
from neural_anatomy.core.volume import bounding_box, transform_points
from neural_anatomy.progress import Job, Progress, portion
from skull_rearrange.core.coarse_skull import CoarseSkull
from skull_rearrange.core.completion.model import Model
from skull_rearrange.core.completion.rearrange import rearrange, upsample
from skull_rearrange.core.filters import dilate
from skull_rearrange.core.repair import Defect, Repair
from skull_rearrange.core.weights import Weights
from skull_rearrange.jobs import grids
from skull_rearrange.jobs.defects import describe_defect, missing_bone_mask
from skull_rearrange.settings import RefineSettings

FAINT_SHARE = 0.12  # thin or uncertain bone never fills half of a coarse voxel
SMALLEST_HOLE_MM3 = 60.0
SMALLEST_DEFECT_MM2 = 300.0  # a burr hole is about half of this
SMALLEST_GAP_MM2 = 25.0
SMALLEST_FRAGMENT_MM3 = 30.0
CONTEXT_VOXELS = 4  # of the coarse grid
MOST_HOLES = 24
STATED_SLICE_MM, THICKEST_SLICE_MM = 1.25, 3.0
VAULT_FLOOR_MM = -15.0
FOREIGN_REACH_MM = 12.0


@dataclass(frozen=True, eq=False)
class Hole:
    box: tuple[slice, ...]  # on the coarse grid
    region: np.ndarray  # bool, within the box
    leaves_scan: bool


def refine_skull(coarse: CoarseSkull, settings: RefineSettings, weights: Weights) -> Job[Repair]:
    holes, cut_off = find_holes(coarse)
    found: list[Defect] = []
    failures = []
    for index, hole in enumerate(holes):
        job = _refine_hole(coarse, hole, settings, weights)
        defect = yield from portion(job, index / len(holes), (index + 1) / len(holes))
        if defect and defect.area_mm2 >= SMALLEST_GAP_MM2:
            found.append(defect)
            if hole.leaves_scan and defect.area_mm2 >= SMALLEST_DEFECT_MM2:
                failures.append(f"The {defect.side} defect runs off the edge of the scan.")
    found.sort(key=lambda defect: -defect.area_mm2)
    defects = tuple(defect for defect in found if defect.area_mm2 >= SMALLEST_DEFECT_MM2)
    warnings = ["The scan cuts off a part of the vault, which is not repaired."] * cut_off
    warnings += _foreign_warnings(coarse.foreign, defects)
    slice_mm = round(float(coarse.bone.spacing.max()), 2)
    if slice_mm > THICKEST_SLICE_MM:
        failures.append(f"Slices of {slice_mm:g} mm are too thick for a part: 3 mm is the limit.")
    elif slice_mm > STATED_SLICE_MM:
        warnings.append(f"Slices of {slice_mm:g} mm, over 1.25 mm, make the rim less exact.")
    return Repair(
        coarse.bone,
        missing_bone_mask(coarse.bone, defects),
        defects,
        coarse.lps_to_head,
        coarse.device,
        tuple(warnings),
        tuple(failures),
        small_gaps=tuple(found[len(defects) :]),
    )


def find_holes(coarse: CoarseSkull) -> tuple[list[Hole], bool]:
    """The separate holes, largest first, and whether the scan cuts the vault off."""
    lost = coarse.lost_share
    faint = lost.voxels > FAINT_SHARE
    points = grids.voxel_centres(lost, faint)
    ijk, size = coarse.bone.to_ijk(points), np.array(coarse.bone.voxels.shape[::-1])
    depth_mm = (np.minimum(ijk + 0.5, size - 0.5 - ijk) * coarse.bone.spacing).min(1)
    height = transform_points(coarse.lps_to_head, points)[:, 2]
    labels, count = ndimage.label(faint, np.ones((3, 3, 3)))
    owners, shares = labels[faint], lost.voxels[faint]

    def volumes_mm3(where: np.ndarray) -> np.ndarray:
        return np.bincount(owners, shares * where, count + 1) * lost.voxel_mm3

    outside = volumes_mm3(depth_mm < -1) > SMALLEST_HOLE_MM3
    # Beside the scan's edge, what looks lost is only the fringe of what was not scanned.
    sure = volumes_mm3((shares > 0.4) & (depth_mm > np.where(outside[owners], 5, 0)))
    holes = []
    for label in np.argsort(-sure)[:MOST_HOLES]:
        if sure[label] >= SMALLEST_HOLE_MM3:
            region = labels == label
            box = bounding_box(region, CONTEXT_VOXELS)
            holes.append(Hole(box, region[box], bool(outside[label])))
    cut_off_mm3 = volumes_mm3((depth_mm < 0) & (height > VAULT_FLOOR_MM)).sum()
    return holes, bool(cut_off_mm3 > SMALLEST_HOLE_MM3)


def _refine_hole(
    coarse: CoarseSkull, hole: Hole, settings: RefineSettings, weights: Weights
) -> Job[Defect | None]:
    yield Progress("Rearranging voxels", 0)
    bone_share, lost_share = coarse.bone_share.crop(hole.box), coarse.lost_share.crop(hole.box)
    to_coarse = np.diag([1 / 3] * 3 + [1])
    to_coarse[:3, 3] = -1 / 3
    grid = grids.empty_grid(3 * np.array(hole.region.shape), lost_share.ijk_to_lps @ to_coarse)
    near_bone = coarse.bone.crop(grids.box_around(coarse.bone, grids.corners(grid), 1))
    bone = grids.resample(near_bone, grid).voxels
    shares = np.stack([bone_share.voxels, lost_share.voxels])

    def learned(device: torch.device) -> Job[np.ndarray]:
        return rearrange(Model.from_arrays(weights, device), bone, shares)

    if settings.refine == "learned":
        completed, missing = yield from on_device(
            "auto" if coarse.device != "cpu" else "cpu", learned
        )
    else:
        completed = ndimage.zoom(shares.sum(0), 3, order=3, mode="nearest", grid_mode=True)
        completed, missing = _subtract(completed, bone, shares)
    near = dilate(hole.region, 1).repeat(3, 0).repeat(3, 1).repeat(3, 2)
    labels = ndimage.label((missing > 0.5) & near)[0]
    sizes_mm3 = np.bincount(labels[labels > 0], minlength=1) * grid.voxel_mm3
    solid = (sizes_mm3 >= SMALLEST_FRAGMENT_MM3)[labels]
    if not solid.any():
        return None
    missing = grid.with_voxels(missing * dilate(solid, 2))
    uncertainty = coarse.uncertainty.crop(hole.box)
    return describe_defect(missing, grid.with_voxels(completed), coarse.lps_to_head, uncertainty)


def _subtract(
    completed: np.ndarray, bone: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The whole skull and the lost bone, without the slivers that lie on sound bone."""
    coarse_bone, coarse_lost = upsample(torch.from_numpy(shares)).numpy()
    within = (2 * coarse_lost / (coarse_bone + coarse_lost + 1e-3)).clip(0, 1)
    missing = np.minimum(np.minimum(completed, 1 - bone), within).clip(0, 1)
    return np.maximum(completed * within, missing + bone).clip(0, 1), missing


def _foreign_warnings(foreign: np.ndarray, defects: tuple[Defect, ...]) -> list[str]:
    warnings = []
    for number, defect in enumerate(defects if len(foreign) else (), start=1):
        lost = defect.missing.crop((slice(None, None, 2),) * 3)
        tree = cKDTree(grids.voxel_centres(lost, lost.voxels > 0.5))
        near = np.isfinite(tree.query(foreign, distance_upper_bound=FOREIGN_REACH_MM)[0])
        if near.any():
            warnings.append(
                f"Metal, a drain or loose bone lies in or beside defect {number}. It was not "
                "taken as rim, and the part may fit only once it is removed."
            )
    return warnings
