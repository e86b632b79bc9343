"""Finding the chest in a CT, and the bone in it, at the size of an adult.

A child's chest is enlarged, so that every length in this package is in an adult's millimetres.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from neural_anatomy.core.hounsfield import check_hounsfield, is_ct
from neural_anatomy.core.sampling import downsampled
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_unfolding.targets.ribcage.lungs import find_lungs

VOXEL_MM = 2.0
SOFT_HU, DENSE_HU = 70, 600  # bone counts between these
METAL_HU, DIMMED_HU = 1600, 70  # above soft tissue
ABOVE_LUNGS_MM, CAGE_HEIGHT_MM, AROUND_LUNGS_MM = 50, 440, 210


@dataclass(frozen=True, eq=False)
class Chest:
    """What the search for ribs looks at. Points are the scan's LPS millimetres over `scale`.

    Attributes:
        scale: The patient's size as a share of an adult's, at most 1.
        bone: HU above soft tissue, on a grid along the patient's axes.
        ridges: How much brighter than its surroundings a rod of a rib's width is, in HU.
        pleura: 1 within a rib's thickness of a lung, falling to 0 farther away.
        apex: The height of the top of the lungs.
        middle: (3,) the centre of the trunk at the height of the lungs.
        scan: The scan itself, which tells what lies outside it.
    """

    scale: float
    bone: Volume
    ridges: Volume
    pleura: Volume
    apex: float
    middle: np.ndarray
    scan: Volume


def is_chest_ct(scan: Volume) -> bool:
    """Whether a volume is a CT that shows lungs, as a head CT does not."""
    try:
        return bool(is_ct(scan) and find_lungs(scan))
    except InputError:
        return False


def find_chest(scan: Volume) -> Chest:
    """Cut the chest out of a CT. Raises InputError if it is no CT, or shows no lungs."""
    from neural_anatomy.core import grids  # VTK is slow to load

    check_hounsfield(scan, "the scan")
    if not is_ct(scan):
        raise InputError(
            "Ribs are found only in a CT in Hounsfield units, and this volume has no values "
            "as low as fat or air."
        )
    found = find_lungs(scan)
    enlarge = np.diag([1 / found.scale] * 3 + [1])
    scan, lungs = (Volume(each.voxels, enlarge @ each.ijk_to_lps) for each in (scan, found.mask))
    trunk = found.trunk / found.scale
    middle, apex = trunk.mean(0), float(grids.corners(lungs)[:, 2].max())
    low = np.maximum(trunk.min(0), middle - AROUND_LUNGS_MM)
    high = np.minimum(trunk.max(0), middle + AROUND_LUNGS_MM)
    heights = grids.corners(scan)[:, 2]
    low[2] = max(apex - CAGE_HEIGHT_MM, heights.min())
    high[2] = min(apex + ABOVE_LUNGS_MM, heights.max())
    grid = grids.grid_around(np.array([low, high]), np.eye(3), VOXEL_MM, 0)

    # Averaging first quiets noise. Clipping next keeps a thin cortex from drowning in the lung.
    fine = downsampled(scan.crop(grids.box_around(scan, grids.corners(grid), 0)), 0.7 * VOXEL_MM)
    bone = grids.resample(fine.with_voxels(fine.voxels.clip(SOFT_HU) - SOFT_HU), grid)
    _dim_metal(bone.voxels)
    bone.voxels.clip(max=DENSE_HU - SOFT_HU, out=bone.voxels)
    rods = ndimage.gaussian_filter(bone.voxels, 2.2 / VOXEL_MM, truncate=2.5)
    ridges = rods - ndimage.uniform_filter(rods, 9)
    lungs = grids.padded(lungs, 4)
    near = ndimage.gaussian_filter(lungs.voxels, 5 / lungs.spacing[0], output=np.float32)
    pleura = grids.resample(lungs.with_voxels((near / 0.12).clip(0, 1)), grid)
    return Chest(found.scale, bone, bone.with_voxels(ridges), pleura, apex, middle, scan)


def _dim_metal(bone: np.ndarray) -> None:
    """Make leads, tubes and undiluted contrast, with their glare, as faint as the faintest bone.

    They are not erased, so that a rib is still followed beneath a plate.
    """
    metal = np.argwhere(bone > METAL_HU)
    for shift in np.argwhere(ndimage.iterate_structure(ndimage.generate_binary_structure(3, 1), 2)):
        near = tuple((metal + shift - 2).clip(0, np.array(bone.shape) - 1).T)
        bone[near] = bone[near].clip(max=DIMMED_HU)
