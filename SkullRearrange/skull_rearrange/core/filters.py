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
