"""Reading a volume at points that may lie outside it, and telling which do."""

import numpy as np

from neural_anatomy.core.sampling import array_indices, trilinear
from neural_anatomy.core.volume import Volume


def within(volume: Volume, kji: np.ndarray) -> np.ndarray:
    """Which fractional array indices (3, ...) lie in a voxel of the volume, as a mask (...)."""
    k, j, i = (
        np.abs(at - (n - 1) / 2) <= n / 2 for at, n in zip(kji, volume.voxels.shape, strict=False)
    )
    return k & j & i


def is_inside(volume: Volume, points: np.ndarray) -> np.ndarray:
    """Which LPS points (..., 3) lie in a voxel of the volume, as a mask (...)."""
    return within(volume, array_indices(volume, points))


def interpolate_voxels(volume: Volume, kji: np.ndarray, interpolation: str) -> np.ndarray:
    """Interpolate a volume, whose edge goes on beyond it.

    Args:
        volume: Any scalar volume.
        kji: (3, ...) fractional array indices.
        interpolation: "linear", which gives float32, or "nearest", which keeps the voxels' type.

    Returns:
        (...) values.
    """
    voxels = volume.voxels
    if interpolation == "nearest":
        nearest = (np.rint(at).clip(0, n - 1) for at, n in zip(kji, voxels.shape, strict=True))
        return voxels[tuple(at.astype(np.intp) for at in nearest)]
    return trilinear(voxels, kji)


def sample(volume: Volume, points: np.ndarray, interpolation: str) -> tuple[np.ndarray, np.ndarray]:
    """Read a volume at LPS points (..., 3), with "linear" or "nearest" interpolation.

    Returns:
        The (...) values, and a mask of the points inside. The rest get the lowest value read.
    """
    kji = array_indices(volume, points)
    values, inside = interpolate_voxels(volume, kji, interpolation), within(volume, kji)
    values[~inside] = values.min()
    return values, inside
