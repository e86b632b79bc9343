"""The line that 3D Slicer draws through a curve's control points."""

import numpy as np
from scipy.interpolate import CubicSpline

STEPS = 10  # Slicer's points between two control points


def slicer_spline(points: np.ndarray, closed: bool) -> np.ndarray:
    """Sample the cubic spline through control points, with evenly spaced knots as in Slicer.

    Args:
        points: (n, 3) control points. A closed curve repeats its first point at the end.
        closed: Whether the spline is periodic. Otherwise its ends have zero derivative.

    Returns:
        (STEPS * (n - 1) + 1, 3) points, in the units of `points`.
    """
    spline = CubicSpline(
        np.arange(len(points)), points, bc_type="periodic" if closed else "clamped"
    )
    drawn = spline(np.arange(STEPS * (len(points) - 1) + 1) / STEPS)
    drawn[::STEPS] = points
    return drawn
