"""The head's frame: x to the left, y to the back and z up, in millimetres of the mean head."""

import numpy as np

COARSE_MM = 2.0
COARSE_SHAPE = (80, 112, 80)  # z, y, x
COARSE_TO_HEAD = np.array(
    [[COARSE_MM, 0, 0, -79], [0, COARSE_MM, 0, -111], [0, 0, COARSE_MM, -79], [0, 0, 0, 1]]
)
FINE_MM = COARSE_MM / 3
MEAN_VAULT_MM = np.array([136.0, 177.0, 132.0])  # the mean skull's width, length and height
ORBIT_ROOF_MM = -15.0  # the vault is closed all round above this height


def within_vault(points: np.ndarray) -> np.ndarray:
    """Whether points (n, 3) of the head's frame lie within a large vault's outer face."""
    return np.linalg.norm(points / (MEAN_VAULT_MM / 2), axis=1) < 1.15


def is_face(points: np.ndarray) -> np.ndarray:
    """Whether points (..., 3) of the head's frame lie under a line from the brow to the ear."""
    _, back, up = np.moveaxis(points, -1, 0)
    return up < np.interp(back, (-65, -25, 10), (-12, -50, -80))


def is_vault(points: np.ndarray) -> np.ndarray:
    """Whether the rays through points (..., 3) of the head's frame miss the orbits and the base."""
    left, back, up = np.moveaxis(points, -1, 0)
    orbits = (np.abs(left) < -0.85 * back) & (up < 0.22 * back)
    base = up < -1.2 * np.hypot(left, back)
    return ~(orbits | base)
