"""The line that 3D Slicer draws through a curve's control points."""

import numpy as np
from scipy.linalg import solve_banded, solve_circulant

STEPS = 10  # Slicer's points between two control points
# For each of those, the weights of a span's two ends and of the slopes there.
HERMITE = np.vander(np.arange(STEPS) / STEPS, 4, True) @ np.array(
    [[1, 0, 0, 0], [0, 0, 1, 0], [-3, 3, -2, -1], [2, -2, 1, 1]]
)


def slicer_spline(points: np.ndarray, closed: bool) -> np.ndarray:
    """Sample the cubic spline through control points, with evenly spaced knots as in Slicer.

    Args:
        points: (n, 3) control points. A closed curve repeats its first point at the end.
        closed: Whether the spline is periodic. Otherwise its ends have zero derivative.

    Returns:
        (STEPS * (n - 1) + 1, 3) points, in the units of `points`.
    """
    # scipy's CubicSpline gives the same, but takes ten times as long to set up.
    slopes = np.zeros(points.shape)
    if closed:
        ring, kernel = points[:-1], np.zeros(len(points) - 1)
        np.add.at(kernel, np.array([-1, 0, 1]) % len(kernel), (1, 4, 1))
        slopes[:-1] = solve_circulant(kernel, 3 * (np.roll(ring, -1, 0) - np.roll(ring, 1, 0)))
        slopes[-1] = slopes[0]
    elif len(points) > 2:
        bands = np.outer((1.0, 4, 1), np.ones(len(points) - 2))
        slopes[1:-1] = solve_banded((1, 1), bands, 3.0 * (points[2:] - points[:-2]))
    spans = np.stack([points[:-1], points[1:], slopes[:-1], slopes[1:]], 1)
    return np.r_[(HERMITE @ spans).reshape(-1, 3), points[-1:]]
