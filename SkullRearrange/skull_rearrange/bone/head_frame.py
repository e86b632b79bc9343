"""The head's frame: x to the left, y to the back and z up, in millimetres of the mean head."""

import numpy as np

COARSE_MM = 2.0
COARSE_SHAPE = (80, 112, 80)  # z, y, x
COARSE_TO_HEAD = np.array(
    [[COARSE_MM, 0, 0, -79], [0, COARSE_MM, 0, -111], [0, 0, COARSE_MM, -79], [0, 0, 0, 1]]
)
FINE_MM = COARSE_MM / 3
ORBIT_ROOF_MM = -15.0  # the vault is closed all round above this height


def is_vault(points: np.ndarray) -> np.ndarray:
    """Whether the rays through points (..., 3) of the head's frame miss the orbits and the base."""
    left, back, up = np.moveaxis(points, -1, 0)
    orbits = (np.abs(left) < -0.85 * back) & (up < 0.22 * back)
    base = up < -1.2 * np.hypot(left, back)
    return ~(orbits | base)
