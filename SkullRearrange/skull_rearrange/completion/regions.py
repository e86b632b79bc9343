"""Telling the coarse skull's defects apart, and from the edge of the scan."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from neural_anatomy.core.volume import transform_points
from skull_rearrange.bone.head_frame import ORBIT_ROOF_MM
from skull_rearrange.completion.coarse_skull import CoarseSkull

FAINT_SHARE = 0.12  # thin or uncertain bone never fills half of a coarse voxel
SMALLEST_REGION_MM3 = 60.0
FRINGE_MM3 = 1000.0  # what a cut-off vault can seem to lack within the scan
CONTEXT_VOXELS = 4  # of the coarse grid
WIDTH_SIGMA_MM = 5.0
# Of the wall around a defect's middle, blurred by that much: a disc 16 mm wide, or a strip of 11.
LEAST_LOST_SHARE = 0.72


@dataclass(frozen=True, eq=False)
class DefectRegion:
    """One connected region of lost bone, and whether it extends beyond the scan."""

    box: tuple[slice, ...]  # on the coarse grid
    region: np.ndarray  # bool, within the box
    leaves_scan: bool
    narrow: bool  # nowhere wider than a burr hole, as a saw line is


def find_defect_regions(coarse: CoarseSkull) -> tuple[list[DefectRegion], bool]:
    """The separate defects, largest first, and whether the scan cuts the vault off."""
    lost = coarse.lost_share
    faint = lost.voxels > FAINT_SHARE
    points = lost.centres(faint)
    ijk, size = coarse.scanned.mask.to_ijk(points), np.array(coarse.scanned.mask.voxels.shape[::-1])
    depth_mm = (np.minimum(ijk + 0.5, size - 0.5 - ijk) * coarse.scanned.mask.spacing).min(1)
    height = transform_points(coarse.scanned.lps_to_head, points)[:, 2]
    labels, count = ndimage.label(faint, np.ones((3, 3, 3)))
    owners, shares = labels[faint], lost.voxels[faint]

    def volumes_mm3(where: np.ndarray) -> np.ndarray:
        return np.bincount(owners, shares * where, count + 1) * lost.voxel_mm3

    outside = volumes_mm3(depth_mm < -1) > SMALLEST_REGION_MM3
    # Beside the scan's edge, what looks lost is only the fringe of what was not scanned.
    sure = volumes_mm3((shares > 0.4) & (depth_mm > np.where(outside[owners], 5, 0)))
    regions, boxes = [], ndimage.find_objects(labels)
    for label in np.argsort(-sure):
        if sure[label] >= (FRINGE_MM3 if outside[label] else SMALLEST_REGION_MM3):
            box = tuple(
                slice(max(side.start - CONTEXT_VOXELS, 0), side.stop + CONTEXT_VOXELS)
                for side in boxes[label - 1]
            )
            region = labels[box] == label
            narrow = _is_narrow(coarse, box, region)
            regions.append(DefectRegion(box, region, bool(outside[label]), narrow))
    cut_off_mm3 = volumes_mm3((depth_mm < 0) & (height > ORBIT_ROOF_MM)).sum()
    return regions, bool(cut_off_mm3 > SMALLEST_REGION_MM3)


def _is_narrow(coarse: CoarseSkull, box: tuple[slice, ...], region: np.ndarray) -> bool:
    sigma = WIDTH_SIGMA_MM / coarse.lost_share.spacing[::-1]
    lost = ndimage.gaussian_filter(coarse.lost_share.voxels[box] * region, sigma, truncate=3)
    bone = ndimage.gaussian_filter(coarse.bone_share.voxels[box], sigma, truncate=3)
    return bool((lost[region] < LEAST_LOST_SHARE * (lost + bone)[region]).all())
