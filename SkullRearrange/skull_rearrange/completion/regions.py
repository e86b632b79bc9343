"""Telling the coarse skull's defects apart, and from the edge of the scan."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from neural_anatomy.core.volume import bounding_box, transform_points
from skull_rearrange.bone.head_frame import ORBIT_ROOF_MM
from skull_rearrange.completion.coarse_skull import CoarseSkull

FAINT_SHARE = 0.12  # thin or uncertain bone never fills half of a coarse voxel
SMALLEST_REGION_MM3 = 60.0
FRINGE_MM3 = 1000.0  # what a cut-off vault can seem to lack within the scan
CONTEXT_VOXELS = 4  # of the coarse grid
MOST_REGIONS = 24


@dataclass(frozen=True, eq=False)
class DefectRegion:
    """One connected region of lost bone, and whether it extends beyond the scan."""

    box: tuple[slice, ...]  # on the coarse grid
    region: np.ndarray  # bool, within the box
    leaves_scan: bool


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
    regions = []
    for label in np.argsort(-sure)[:MOST_REGIONS]:
        if sure[label] >= (FRINGE_MM3 if outside[label] else SMALLEST_REGION_MM3):
            region = labels == label
            box = bounding_box(region, CONTEXT_VOXELS)
            regions.append(DefectRegion(box, region[box], bool(outside[label])))
    cut_off_mm3 = volumes_mm3((depth_mm < 0) & (height > ORBIT_ROOF_MM)).sum()
    return regions, bool(cut_off_mm3 > SMALLEST_REGION_MM3)
