"""A quick, coarse look at a CT: where its lungs are, and how large the patient is."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from neural_anatomy.core.sampling import block_sizes
from neural_anatomy.core.volume import Volume, bounding_box
from neural_anatomy.errors import InputError

VOXEL_MM = 4.0
LARGEST_SCAN_MM3 = 2500 * 1000 * 1000
AIR_HU, ROOM_AIR_HU, AERATED_HU = -1000, -950, -350
ADULT_SECTION_MM2 = 58_000  # the cross-section of an adult's chest
ADULT_HEIGHT_MM = 230  # of the lungs, from the apex to the base
LEAST_HEIGHT_MM, LEAST_ML = 40, 300  # of an adult's lungs, in the scan
NEWBORN_ML = 50  # the sinuses and the pharynx hold less
# This share of a lung is denser than air, even in emphysema. A hollow beside the neck is not.
LEAST_SPONGY = 0.15
IN_SLICE = ndimage.generate_binary_structure(2, 1)[None]
NO_LUNGS = "No ribs were found: the scan shows no lungs, or too little of them."


@dataclass(frozen=True, eq=False)
class Lungs:
    """The lungs of a CT, in its LPS millimetres.

    Attributes:
        mask: True in the lungs, on a grid along the patient's axes that just holds them.
        trunk: (n, 3) points that fill the body where the lungs are widest.
        scale: The patient's size as a share of an adult's, at most 1.
    """

    mask: Volume
    trunk: np.ndarray
    scale: float


def find_lungs(scan: Volume) -> Lungs:
    """Find the large, spongy spaces of air in the body. Raises InputError if there are none."""
    from neural_anatomy.core.grids import corners, grid_around, resample  # VTK is slow to load

    extent = np.ptp(corners(scan), axis=0)
    if extent.prod() > LARGEST_SCAN_MM3:
        raise InputError(
            f"The scan spans {extent.max():.0f} mm, more than a body: check its units."
        )
    steps = block_sizes(scan, VOXEL_MM / 2)[::-1]
    sparse = scan.crop(tuple(slice(None, None, step) for step in steps))
    coarse = resample(sparse, grid_around(corners(scan), np.eye(3), VOXEL_MM, 0), AIR_HU)
    blurred = ndimage.uniform_filter(coarse.voxels, (1, 3, 3))
    is_spongy = blurred > ROOM_AIR_HU
    walls = _walls(coarse.voxels > AERATED_HU)
    # A tight field of view may cut a lung open, so the body on three of its sides is enough.
    trunk = (walls == 4) | ((walls == 3) & is_spongy)
    spaces = ndimage.binary_erosion(trunk & (blurred < AERATED_HU), IN_SLICE, 2)
    lungs = _largest(spaces, 0.25, is_spongy)
    lungs[~(lungs & is_spongy).any((1, 2))] = False  # a wide trachea goes on above them
    areas = lungs.sum((1, 2))
    if not areas.any():
        raise InputError(NO_LUNGS)

    trunk[areas < areas.max() / 2] = False
    # Either measure falls short if the scan cuts the chest, so the greater one counts.
    by_section = float(np.sqrt(trunk.sum((1, 2)).max() * VOXEL_MM**2 / ADULT_SECTION_MM2))
    height = np.count_nonzero(areas > areas.max() / 10) * VOXEL_MM
    scale = min(max(by_section, height / ADULT_HEIGHT_MM), 1.0)
    lungs = ndimage.binary_dilation(lungs, IN_SLICE, 2)
    millilitres = np.count_nonzero(lungs) * coarse.voxel_mm3 / 1000
    if height < LEAST_HEIGHT_MM * scale or millilitres < max(LEAST_ML * scale**3, NEWBORN_ML):
        raise InputError(NO_LUNGS)
    return Lungs(coarse.with_voxels(lungs).crop(bounding_box(lungs)), coarse.centres(trunk), scale)


def _walls(tissue: np.ndarray) -> np.ndarray:
    """On how many of each voxel's four sides, within its slice, the body lies."""
    # The table's thin shell would enclose air too, so the body is what survives an erosion.
    solid = _largest(ndimage.binary_erosion(tissue, IN_SLICE), 1.0, tissue)
    body = ndimage.binary_dilation(solid, IN_SLICE, 3, tissue)
    walls = np.zeros(body.shape, np.uint8)
    for axis in (1, 2):
        walls += np.logical_or.accumulate(body, axis)
        walls += np.flip(np.logical_or.accumulate(np.flip(body, axis), axis), axis)
    return walls


def _largest(mask: np.ndarray, share: float, filled: np.ndarray) -> np.ndarray:
    """The connected parts of a mask that have at least `share` of the size of its largest.

    Parts that are nearly empty of the mask `filled` do not count.
    """
    labels = ndimage.label(mask)[0]
    sizes = np.bincount(labels[mask], minlength=1)
    sizes[np.bincount(labels[mask], filled[mask], 1) < LEAST_SPONGY * sizes] = 0
    return (sizes >= max(share * sizes.max(), 1))[labels]
