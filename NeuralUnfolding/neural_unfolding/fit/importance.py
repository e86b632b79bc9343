"""How much distortion counts at each distance from the targets."""

import numpy as np
from scipy import ndimage

REACH_UNITS = {"weak": 30.0, "strict": 10.0, "focused": 14.0}  # the paper's alpha
FLOOR = 0.1  # the paper's beta
VESSEL_UNITS = 3.3  # the half-width of the ridge
VESSEL_WEIGHT = 15.0
SURROUND_WEIGHT = 0.33
# Powers of the radius ratio. They are empirical, like those in fast/weights.py.
RAMP_REACH_POWER = 0.75
RAMP_HEIGHT_POWER = 0.25


def distance_map(shape: tuple[int, ...], indices: np.ndarray, spacing: float = 1.0) -> np.ndarray:
    """For each cell of a grid, the distance to the nearest cell that holds a point.

    Args:
        shape: Of the grid, in d dimensions.
        indices: (n, d) fractional indices of the points. Those beyond the grid count at its edge.
        spacing: The side of a cell, in the unit of the result.
    """
    empty = np.ones(shape, bool)
    empty[tuple(np.rint(indices).clip(0, np.array(shape) - 1).astype(int).T)] = False
    return ndimage.distance_transform_edt(empty, sampling=spacing)


def importance(distances: np.ndarray, kind: str, radius_ratio: float = 1.0) -> np.ndarray:
    """The weight of distortion at distances from the targets, in their shape.

    Args:
        distances: In the fit's unit.
        kind: "weak" and "strict" are the paper's ramps, and "none" is uniform. "focused" adds a
            ridge as wide as a vessel, to keep widths true.
        radius_ratio: Widens the focused ramp, since gentle curves leave room to keep their
            surroundings true.
    """
    if kind == "none":
        return np.ones_like(distances)
    reach = REACH_UNITS[kind]
    if kind == "focused":
        reach *= radius_ratio**RAMP_REACH_POWER
    ramp = (np.maximum(reach - distances, 0) + FLOOR) / (reach + FLOOR)
    if kind == "focused":
        # A flat-topped bell, cut off at 1e-17 to stay clear of slow subnormal numbers.
        ridge = np.exp(-(np.minimum(distances / VESSEL_UNITS, 2.5) ** 4))
        return SURROUND_WEIGHT * radius_ratio**RAMP_HEIGHT_POWER * ramp + VESSEL_WEIGHT * ridge
    return ramp
