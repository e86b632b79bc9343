"""Taking the rings of thick slices out of a picture of the vault.

A thick slice cuts a sloping bone in a band, so the mean through the bone ripples once a slice,
like contour lines. The ripple's phase is known at each pixel, and its height changes slowly. So it
is estimated by demodulation and subtracted, which leaves a thin line as it was.
"""

import numpy as np
from scipy import ndimage

from neural_anatomy.core.volume import Volume

THICK_SLICE_MM = 1.4
WINDOW_MM = 6.0  # the Gaussian over which the ripple's height is averaged
HARMONICS = (1, 2)
STRAY_HEIGHTS = 6.0  # what departs from its surroundings this much more than is usual is anatomy


def without_slice_rings(
    values: np.ndarray, positions: np.ndarray, pixel: float, scan: Volume
) -> np.ndarray:
    """An image without the ripple of a scan's slices. That of thin slices is returned itself.

    Args:
        values: (rows, columns), NaN outside the scan.
        positions: (rows, columns, 3) the LPS point at the middle of each pixel's ray.
        pixel: The pixel size in mm.
        scan: Only its grid is used.
    """
    axis = int(scan.spacing.argmax())
    if scan.spacing[axis] < max(THICK_SLICE_MM, 1.4 * scan.spacing.min()):
        return values
    known = np.isfinite(values)

    def local_mean(image: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter(np.where(known, image, 0), WINDOW_MM / pixel, truncate=3)

    weight, phase = local_mean(np.ones_like(values)) + 1e-3, scan.to_ijk(positions)[..., axis]
    for harmonic in HARMONICS:
        detail = values - local_mean(values) / weight
        limit = STRAY_HEIGHTS * np.median(np.abs(detail[known])) if known.any() else 0
        detail = detail.clip(-limit, limit)
        wave = np.exp(2j * np.pi * harmonic * phase).astype(np.complex64)
        # Where the bone lies along a slice, the phase hardly changes, and there is no ripple.
        wave -= local_mean(wave) / weight
        values = values - 2 * (local_mean(detail * wave.conj()) / weight * wave).real
    return values
