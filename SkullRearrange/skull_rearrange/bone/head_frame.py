"""The head's frame: x to the left, y to the back and z up, in millimetres of the mean head."""

import numpy as np

COARSE_MM = 2.0
COARSE_SHAPE = (80, 112, 80)  # z, y, x
COARSE_TO_HEAD = np.array(
    [[COARSE_MM, 0, 0, -79], [0, COARSE_MM, 0, -111], [0, 0, COARSE_MM, -79], [0, 0, 0, 1]]
)
FINE_MM = COARSE_MM / 3
