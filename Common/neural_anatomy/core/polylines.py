"""Measuring and resampling polylines. Points are (n, d), and lengths are in their unit."""

import numpy as np


def step_lengths(points: np.ndarray) -> np.ndarray:
    """The (n - 1,) distances from each point to the next."""
    return np.linalg.norm(np.diff(points, axis=0), axis=1)


def arc_lengths(points: np.ndarray) -> np.ndarray:
    """The (n,) distances along the polyline from its first point."""
    return np.r_[0, np.cumsum(step_lengths(points))]


def interpolate(at: np.ndarray, known: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Interpolate rows linearly, as `np.interp` does single numbers.

    Args:
        at: (m,) the parameters to evaluate.
        known: (n,) the rising parameters of the rows, such as their arc lengths.
        rows: (n, d) values.

    Returns:
        (m, d) values. The first and last rows go on beyond `known`.
    """
    return np.stack([np.interp(at, known, column) for column in rows.T], -1)


def resample(points: np.ndarray, spacing: float) -> np.ndarray:
    """(m, d) evenly spaced points along a polyline, with both ends, at most `spacing` apart."""
    arc = arc_lengths(points)
    count = int(np.ceil(arc[-1] / spacing - 1e-6)) + 1
    return interpolate(np.linspace(0, arc[-1], max(count, 2)), arc, points)


def unit_vectors(vectors: np.ndarray, epsilon: float = 1e-9) -> np.ndarray:
    """Vectors (..., d) over their lengths plus `epsilon`, so that a zero vector stays zero."""
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + epsilon)
