"""How much distortion counts at each distance from the targets."""

import numpy as np

REACH_UNITS = {"weak": 30.0, "strict": 10.0, "focused": 14.0}  # the paper's alpha
FLOOR = 0.1  # the paper's beta
VESSEL_UNITS = 3.3
VESSEL_WEIGHT = 6.0
SURROUND_WEIGHT = 0.3


def importance(distances: np.ndarray, kind: str, sweep: float = 1.0) -> np.ndarray:
    """The paper's ramp. `focused` adds a ridge as wide as a vessel, to keep widths true.

    Its ramp grows with `sweep`, since gentle curves leave room to keep their surroundings true.
    """
    if kind == "none":
        return np.ones_like(distances)
    reach = REACH_UNITS[kind] * (sweep**0.75 if kind == "focused" else 1)
    ramp = (np.maximum(reach - distances, 0) + FLOOR) / (reach + FLOOR)
    if kind == "focused":
        ridge = np.exp(-(np.minimum(distances / VESSEL_UNITS, 2.5) ** 4))
        return SURROUND_WEIGHT * sweep**0.5 * ramp + VESSEL_WEIGHT * ridge
    return ramp
