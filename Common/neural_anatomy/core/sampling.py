"""Reading a volume between its voxels, and averaging it in blocks."""

import numpy as np
from scipy import ndimage

from neural_anatomy.core.volume import Volume, blocks_to_voxels, slabs

POINTS_PER_BATCH = 8192  # so that the temporary arrays stay in the processor's cache
CELL_CORNERS = np.argwhere(np.ones((2, 2, 2)))


def array_indices(volume: Volume, points: np.ndarray) -> np.ndarray:
    """The fractional k, j and i, as (3, ...), of LPS points (..., 3)."""
    to_kji = np.linalg.inv(volume.ijk_to_lps)[[2, 1, 0]]
    kji = to_kji[:, :3] @ points.reshape(-1, 3).T
    kji += to_kji[:, 3:]
    return kji.reshape(3, *points.shape[:-1])


def trilinear(voxels: np.ndarray, kji: np.ndarray) -> np.ndarray:
    """Interpolate an array, whose edge goes on beyond it.

    This takes under half the time of scipy's `map_coordinates`, which scrolling needs.

    Args:
        voxels: Indexed [k, j, i].
        kji: (3, ...) fractional indices.

    Returns:
        (...) float32 values.
    """
    if not voxels.flags.c_contiguous:
        return ndimage.map_coordinates(voxels, kji, np.float32, order=1, mode="nearest")
    shape, kji = kji.shape[1:], kji.reshape(3, -1)
    flat, values = voxels.reshape(-1), np.empty(kji.shape[1], np.float32)
    sizes = np.array(voxels.shape)[:, None]
    strides = np.array([voxels[0].size, voxels.shape[2], 1]) * (sizes[:, 0] > 1)
    last, last_cell = (sizes - 1).astype(kji.dtype), (sizes - 2).clip(0).astype(kji.dtype)
    for start in range(0, len(values), POINTS_PER_BATCH):
        batch = slice(start, start + POINTS_PER_BATCH)
        at = np.minimum(np.maximum(kji[:, batch], 0), last)
        cell = np.minimum(np.floor(at), last_cell)
        k, j, i = cell.astype(np.intp)
        first = k * strides[0] + j * strides[1] + i
        corners = np.array([flat[step:].take(first) for step in CELL_CORNERS @ strides], np.float32)
        for share in (at - cell).astype(np.float32):
            low, high = corners.reshape(2, -1, len(share))
            corners = low + share * (high - low)
        values[batch] = corners[0]
    return values.reshape(shape)


def values_at(volume: Volume, points: np.ndarray, outside: float = 0.0) -> np.ndarray:
    """Trilinear float32 values (...) at LPS points (..., 3).

    The volume is taken to lie among voxels of the finite value `outside`.
    """
    kji = array_indices(volume, points)
    values = trilinear(volume.voxels, kji)
    for indices, size in zip(kji, volume.voxels.shape, strict=True):
        if indices.size and (indices.min() < 0 or indices.max() > size - 1):
            beyond = np.maximum(-indices, indices - (size - 1)).clip(0, 1)
            values += (outside - values) * beyond
    return values


def block_sizes(volume: Volume, step_mm: float) -> np.ndarray:
    """How many voxels along i, j and k make a block about `step_mm` wide."""
    return np.rint(step_mm / volume.spacing).clip(1).astype(int)


def block_mean(volume: Volume, sizes: np.ndarray, above: float | None = None) -> Volume:
    """Average a volume in blocks. The last blocks are filled up with zeros.

    Args:
        volume: A mask, or any numbers.
        sizes: Voxels a block along i, j and k.
        above: If given, the share of the voxels above this value is taken instead.

    Returns:
        Float32 means, each at its block's centre.
    """

    def block_sums(voxels: np.ndarray) -> np.ndarray:
        sums = voxels if above is None else voxels > above
        fits_a_byte = sums.dtype == bool and sizes.prod() < 256
        sums, kind = (sums.view(np.uint8), np.uint8) if fits_a_byte else (sums, np.float32)
        for axis, size in enumerate(sizes[::-1]):
            along = sums.swapaxes(0, axis)
            total: np.ndarray = along[::size].astype(kind)
            for planes in (along[start::size] for start in range(1, size)):
                total[: len(planes)] += planes
            sums = total.swapaxes(0, axis)
        return sums

    boxes = slabs(volume.voxels.shape, int(sizes[2]))
    sums = np.concatenate([block_sums(volume.voxels[box]) for box in boxes])
    return Volume(sums * np.float32(1 / sizes.prod()), volume.ijk_to_lps @ blocks_to_voxels(sizes))


def downsampled(volume: Volume, step_mm: float, above: float | None = None) -> Volume:
    """`block_mean` in blocks of about `step_mm`."""
    return block_mean(volume, block_sizes(volume, step_mm), above)
