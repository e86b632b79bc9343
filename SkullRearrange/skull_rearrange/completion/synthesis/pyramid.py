"""Hierarchical synthesis: up a pyramid of two levels, matching the template at each."""

import numpy as np
from scipy import ndimage

from skull_rearrange.completion.synthesis.keys import Keys
from skull_rearrange.completion.synthesis.matching import synthesise


def template_levels(template: np.ndarray, size: int) -> list[Keys]:
    """The keys of a fine mask at half its resolution, and at its own."""
    blurred = template.view(np.uint8) * np.uint8(255)
    for axis in range(3):
        blurred = ndimage.gaussian_filter1d(blurred, 0.8, axis, truncate=2)
        blurred = blurred.take(np.arange(0, blurred.shape[axis], 2), axis)
    return [Keys.of(blurred > 127, size), Keys.of(template, size)]


def resize(values: np.ndarray, shape: tuple[int, ...], order: int) -> np.ndarray:
    """Spline interpolation onto another number of voxels over the same extent."""
    for axis, size in enumerate(shape):
        unit = np.eye(values.shape[axis], dtype=np.float32)
        zoom = size / len(unit), 1
        weights = ndimage.zoom(unit, zoom, order=order, mode="nearest", grid_mode=True)
        values = np.moveaxis(np.tensordot(weights, values, (1, axis)), 0, axis)
    return np.ascontiguousarray(values)


def climb_pyramid(
    coarse: np.ndarray, shape: tuple[int, ...], levels: list[Keys], method: str
) -> np.ndarray:
    """Upsample coarse bone fractions to a fine mask, matching the template at each level.

    Args:
        coarse: (z, y, x) fractions from 0 to 1.
        shape: The result's shape (z, y, x).
        levels: The template's keys, from `template_levels`.
        method: "hash" or "kdtree".

    Returns:
        A float32 mask of 0 and 1.
    """
    for template, step in zip(levels, (2, 1), strict=True):
        enlarged = resize(coarse, tuple(-(-size // step) for size in shape), 3) > 0.5
        coarse = synthesise(enlarged, template, method).astype(np.float32)
    return coarse
