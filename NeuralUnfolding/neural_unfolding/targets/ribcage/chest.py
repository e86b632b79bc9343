"""Finding the chest in a CT, and the bone in it, at the size of an adult.

A child's chest is enlarged, so that every length in this package is in an adult's millimetres.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from neural_anatomy.core.grids import box_around, corners, grid_around, padded, resample
from neural_anatomy.core.hounsfield import check_hounsfield, is_ct
from neural_anatomy.core.sampling import block_sizes, downsampled
from neural_anatomy.core.volume import Volume, bounding_box
from neural_anatomy.errors import InputError

SURVEY_MM, VOXEL_MM = 4.0, 2.0
AIR_HU, ROOM_AIR_HU, AERATED_HU = -1000, -950, -350
SOFT_HU, DENSE_HU = 70, 600  # bone counts between these
METAL_HU, DIMMED_HU = 1600, 70
ADULT_SECTION_MM2 = 58_000  # the cross-section of an adult's chest
ADULT_LUNG_MM = 230  # from the apex to the base
LEAST_SPONGY = (
    0.15  # of a lung is denser than air, even in emphysema, but no hollow beside the neck is
)
LEAST_LUNG_ML, NEWBORN_LUNG_ML = 300, 50
ABOVE_LUNGS_MM, CAGE_HEIGHT_MM, AROUND_LUNGS_MM = 50, 440, 210
LUNG_MARGIN = 4  # voxels around the mask of the lungs
IN_SLICE = ndimage.generate_binary_structure(2, 1)[None]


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
    return is_ct(scan) and _survey(scan) is not None


def find_chest(scan: Volume) -> Chest:
    """Cut the chest out of a CT. Raises InputError if it is no CT, or shows no lungs."""
    check_hounsfield(scan, "the scan")
    if not is_ct(scan):
        raise InputError(
            "Ribs are found only in a CT in Hounsfield units, and this volume has no values "
            "as low as fat or air."
        )
    survey = _survey(scan)
    if survey is None:
        raise InputError("No ribs were found: the scan shows no lungs, or too little of them.")
    scale, lungs, trunk = survey
    enlarge = np.diag([1 / scale] * 3 + [1])
    scan, lungs = (Volume(each.voxels, enlarge @ each.ijk_to_lps) for each in (scan, lungs))
    trunk = trunk / scale
    middle, apex = trunk.mean(0), float(corners(lungs)[:, 2].max() - LUNG_MARGIN * lungs.spacing[2])
    low = np.maximum(trunk.min(0), middle - AROUND_LUNGS_MM)
    high = np.minimum(trunk.max(0), middle + AROUND_LUNGS_MM)
    heights = corners(scan)[:, 2]
    low[2] = max(apex - CAGE_HEIGHT_MM, heights.min())
    high[2] = min(apex + ABOVE_LUNGS_MM, heights.max())
    grid = grid_around(np.array([low, high]), np.eye(3), VOXEL_MM, 0)

    # Averaging first quiets noise. Clipping next keeps a thin cortex from drowning in the lung.
    fine = downsampled(scan.crop(box_around(scan, corners(grid), 0)), 0.7 * VOXEL_MM)
    bone = resample(fine.with_voxels(fine.voxels.clip(SOFT_HU) - SOFT_HU), grid)
    _dim_metal(bone.voxels)
    bone.voxels.clip(max=DENSE_HU - SOFT_HU, out=bone.voxels)
    rods = ndimage.gaussian_filter(bone.voxels, 2.2 / VOXEL_MM, truncate=2.5)
    ridges = rods - ndimage.uniform_filter(rods, 9)
    near = ndimage.gaussian_filter(lungs.voxels, 5 / lungs.spacing[0], output=np.float32)
    pleura = resample(lungs.with_voxels((near / 0.12).clip(0, 1)), grid)
    return Chest(scale, bone, bone.with_voxels(ridges), pleura, apex, middle, scan)


def _dim_metal(bone: np.ndarray) -> None:
    """Make leads, tubes and undiluted contrast, with their glare, as faint as the faintest bone.

    They are not erased, so that a rib is still followed beneath a plate.
    """
    metal = np.argwhere(bone > METAL_HU)
    for shift in np.argwhere(ndimage.iterate_structure(ndimage.generate_binary_structure(3, 1), 2)):
        near = tuple((metal + shift - 2).clip(0, np.array(bone.shape) - 1).T)
        bone[near] = bone[near].clip(max=DIMMED_HU)


def _survey(scan: Volume) -> tuple[float, Volume, np.ndarray] | None:
    """The patient's scale, a mask of the lungs, and LPS points in the trunk around them."""
    steps = block_sizes(scan, SURVEY_MM / 2)[::-1]
    sparse = scan.crop(tuple(slice(None, None, step) for step in steps))
    coarse = resample(sparse, grid_around(corners(scan), np.eye(3), SURVEY_MM, 0), AIR_HU)
    tissue = coarse.voxels > AERATED_HU
    # The table's thin shell would enclose air too, so the body is what survives an erosion.
    solid = _largest(ndimage.binary_erosion(tissue, IN_SLICE), 1.0, tissue)
    body = ndimage.binary_dilation(solid, IN_SLICE, 3, tissue)
    aerated = ndimage.uniform_filter(coarse.voxels, (1, 3, 3))
    # A tight field of view may cut a lung open, so tissue on three of its sides is enough.
    walls = sum(
        np.flip(np.logical_or.accumulate(np.flip(body, flipped), axis), flipped).astype(np.uint8)
        for axis in (1, 2)
        for flipped in ((), axis)
    )
    trunk = (walls == 4) | ((walls == 3) & (aerated > ROOM_AIR_HU))
    spaces = ndimage.binary_erosion(trunk & (aerated < AERATED_HU), IN_SLICE, 2)
    lungs = _largest(spaces, 0.25, aerated > ROOM_AIR_HU)
    areas = lungs.sum((1, 2))
    if not areas.any():
        return None
    trunk[areas < areas.max() / 2] = False
    sections = trunk.sum((1, 2)) * SURVEY_MM**2
    # Either measure falls short if the scan cuts the chest, so the greater one counts.
    height = np.count_nonzero(areas > areas.max() / 10) * SURVEY_MM
    scale = min(
        max(float(np.sqrt(sections.max() / ADULT_SECTION_MM2)), height / ADULT_LUNG_MM), 1.0
    )
    lungs = ndimage.binary_dilation(lungs, IN_SLICE, 2)
    millilitres = np.count_nonzero(lungs) * coarse.voxel_mm3 / 1000
    if millilitres < max(LEAST_LUNG_ML * scale**3, NEWBORN_LUNG_ML):
        return None
    mask = padded(coarse.with_voxels(lungs).crop(bounding_box(lungs)), LUNG_MARGIN)
    return scale, mask, coarse.centres(trunk)


def _largest(mask: np.ndarray, share: float, filled: np.ndarray) -> np.ndarray:
    """The connected parts of a mask that have at least `share` of the size of its largest.

    Parts that are nearly empty of the mask `filled` do not count.
    """
    labels = ndimage.label(mask)[0]
    sizes = np.bincount(labels[mask], minlength=1)
    sizes[np.bincount(labels[mask], filled[mask], 1) < LEAST_SPONGY * sizes] = 0
    return (sizes >= max(share * sizes.max(), 1))[labels]
