"""Separable filters as sums of shifted arrays, which beat scipy's for windows of a few voxels."""

import numpy as np


def _shifts(axis: int, distance: int) -> list[tuple[tuple[slice, ...], tuple[slice, ...]]]:
    low, high = ((*[slice(None)] * axis, s) for s in (slice(-distance), slice(distance, None)))
    return [(low, high), (high, low)]


def dilate(values: np.ndarray, reach: int | np.ndarray) -> np.ndarray:
    """The maximum within `reach` voxels along each array axis."""
    for axis, steps in enumerate(np.broadcast_to(reach, 3)):
        source, values = values, values.copy()
        for distance in range(1, steps + 1):
            for target, origin in _shifts(axis, distance):
                np.maximum(values[target], source[origin], out=values[target])
    return values


def dilate_round(values: np.ndarray, radius: float) -> np.ndarray:
    """The maximum within a ball, whose radius is in voxels."""
    reach = int(radius)
    padded, result = np.pad(values, reach, "edge"), values.copy()
    for corner in np.argwhere(np.ones((2 * reach + 1,) * 3)):
        if np.linalg.norm(corner - reach) <= radius:
            np.maximum(result, padded[tuple(map(slice, corner, corner + values.shape))], out=result)
    return result
