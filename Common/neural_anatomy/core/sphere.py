"""Directions that cover a sphere."""

import numpy as np


def sphere_directions(count: int) -> np.ndarray:
    """(count, 3) evenly spread unit vectors, on a Fibonacci spiral."""
    heights = 1 - (2 * np.arange(count) + 1) / count
    turns, radii = np.pi * (3 - np.sqrt(5)) * np.arange(count), np.sqrt(1 - heights**2)
    return np.c_[radii * np.cos(turns), radii * np.sin(turns), heights]
