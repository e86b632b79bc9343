"""The AutoImplant challenge's figures for an estimate of missing bone, on the input's grid."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from neural_anatomy.core.volume import Volume, bounding_box

BOUNDARY_MM = 10.0


class Overlap(NamedTuple):
    dice: float
    boundary_dice: float  # of what lies within BOUNDARY_MM of the remaining bone
    hd95_mm: float  # the 95th percentile of the surface distances, in both directions together
    hd_mm: float  # the greatest of them


def dice(found: np.ndarray, true: np.ndarray) -> float:
    """Dice's coefficient of two bool masks, of which at least one is not empty."""
    return 2 * np.count_nonzero(found & true) / (np.count_nonzero(found) + np.count_nonzero(true))


def overlap(found: np.ndarray, true: np.ndarray, bone: Volume) -> Overlap:
    """Compare two bool [k, j, i] masks of missing bone, on the grid of the remaining `bone`."""
    if not found.any():
        return Overlap(0.0, 0.0, np.inf, np.inf)
    box = bounding_box(found | true, int(BOUNDARY_MM / bone.spacing.min()) + 1)
    found, true = found[box], true[box]

    def mm_to(mask: np.ndarray) -> np.ndarray:
        return ndimage.distance_transform_edt(~mask, bone.spacing[::-1])

    boundary = mm_to(bone.voxels[box] > 0) <= BOUNDARY_MM
    found_shell, true_shell = (mask ^ ndimage.binary_erosion(mask) for mask in (found, true))
    apart = np.r_[mm_to(true_shell)[found_shell], mm_to(found_shell)[true_shell]]
    boundary_dice = dice(found & boundary, true & boundary)
    return Overlap(dice(found, true), boundary_dice, *np.percentile(apart, [95, 100]).tolist())
