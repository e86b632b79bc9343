"""Reading a volume at points."""

import numpy as np
from scipy import ndimage

from neural_anatomy.core.volume import Volume

BLOCK = 8192
CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T


def is_inside(volume: Volume, points: np.ndarray) -> np.ndarray:
    return within(volume, array_indices(volume, points))


def array_indices(volume: Volume, points: np.ndarray) -> np.ndarray:
    """(3, ...): the fractional k, j and i of LPS points."""
    return np.moveaxis(volume.to_ijk(points), -1, 0)[::-1]


def within(volume: Volume, kji: np.ndarray) -> np.ndarray:
    k, j, i = (
        np.abs(at - (n - 1) / 2) <= n / 2 for at, n in zip(kji, volume.voxels.shape, strict=False)
    )
    return k & j & i


def _trilinear(voxels: np.ndarray, kji: np.ndarray) -> np.ndarray:
    """As scipy's map_coordinates, but quick enough to scroll: float32, in cache-sized blocks."""
    flat, values = voxels.reshape(-1), np.empty(kji.shape[1], np.float32)
    sizes = np.array(voxels.shape)[:, None]
    strides = np.array([voxels[0].size, voxels.shape[2], 1]) * (sizes[:, 0] > 1)
    last, last_cell = (sizes - 1).astype(kji.dtype), (sizes - 2).clip(0).astype(kji.dtype)
    for start in range(0, len(values), BLOCK):
        at = np.minimum(np.maximum(kji[:, start : start + BLOCK], 0), last)
        cell = np.minimum(np.floor(at), last_cell)
        k, j, i = cell.astype(np.intp)
        first = k * strides[0] + j * strides[1] + i
        corners = np.array([flat[offset:].take(first) for offset in CORNERS @ strides], np.float32)
        for share in (at - cell).astype(np.float32):
            low, high = corners.reshape(2, -1, len(share))
            corners = low + share * (high - low)
        values[start : start + BLOCK] = corners[0]
    return values


def interpolate_voxels(volume: Volume, kji: np.ndarray, interpolation: str) -> np.ndarray:
    """Beyond the volume, its edge goes on. `nearest` keeps the voxels' type."""
    voxels = volume.voxels
    if interpolation == "nearest":
        nearest = (np.rint(at).clip(0, n - 1) for at, n in zip(kji, voxels.shape, strict=True))
        return voxels[tuple(at.astype(np.intp) for at in nearest)]
    if not voxels.flags.c_contiguous:
        return ndimage.map_coordinates(voxels, kji, np.float32, order=1, mode="nearest")
    return _trilinear(voxels, kji.reshape(3, -1)).reshape(kji.shape[1:])


def sample(volume: Volume, points: np.ndarray, interpolation: str) -> tuple[np.ndarray, np.ndarray]:
    """The values at LPS points, and which points are inside. The rest get the lowest value read."""
    kji = array_indices(volume, points)
    values, inside = interpolate_voxels(volume, kji, interpolation), within(volume, kji)
    values[~inside] = values.min()
    return values, inside
