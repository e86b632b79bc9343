"""The line that 3D Slicer draws through a curve's control points."""

import numpy as np
from scipy.interpolate import CubicSpline

STEPS = 10  # Slicer's points between two control points


def slicer_spline(points: np.ndarray, closed: bool) -> np.ndarray:
    """Knots are evenly spaced, and open ends are at rest. Closed points end on their first."""
    spline = CubicSpline(
        np.arange(len(points)), points, bc_type="periodic" if closed else "clamped"
    )
    drawn = spline(np.arange(STEPS * (len(points) - 1) + 1) / STEPS)
    drawn[::STEPS] = points
    return drawn
