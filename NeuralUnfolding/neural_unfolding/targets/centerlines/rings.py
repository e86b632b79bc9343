"""Rings of points around a curve, for looking at its cross-sections in a scan."""

import numpy as np
from scipy import ndimage

from neural_anatomy.core.polylines import unit_vectors

ANGLES = np.linspace(0, 2 * np.pi, 12, endpoint=False)


def rings_around(curve: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """The points (n, radii, ANGLES, 3) of circles square to a curve (n, 3), about each point."""
    tangents = unit_vectors(ndimage.gaussian_filter1d(np.gradient(curve, axis=0), 1, axis=0))
    first = unit_vectors(np.cross(tangents, np.eye(3)[np.abs(tangents).argmin(1)]))
    axes = np.stack([first, np.cross(tangents, first)], 1)
    directions = np.c_[np.cos(ANGLES), np.sin(ANGLES)] @ axes
    return curve[:, None, None] + radii[:, None, None] * directions[:, None]
