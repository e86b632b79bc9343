"""Estimated bands over the dural venous sinuses, which a CT without contrast does not show.

Each course was read off the inner table of the mean skull, and is carried to a patient by the
head's frame. The widths are ours: a sinus about 10 mm wide, and room for it to lie off its course.
"""

from functools import cache

import numpy as np
from scipy.spatial import cKDTree

from neural_anatomy.core.polylines import resample, unit_vectors

ESTIMATE_NOTE = "The bands over the venous sinuses are estimates from a mean skull, not findings."
HALF_WIDTH_MM = 11.0
# In the head's frame. Of a pair, the left one.
SAGITTAL = (
    *((0, -77, -14), (0, -77, 10), (0, -62, 34), (0, -35, 51), (0, 10, 61)),
    *((0, 45, 52), (0, 68, 25), (0, 81, -10), (0, 75, -37)),
)
TRANSVERSE = ((0, 75, -37), (20, 72, -38), (38, 60, -38), (50, 44, -37), (55, 30, -39))
SIGMOID = ((55, 30, -39), (51, 27, -48), (46, 26, -57), (38, 22, -64), (28, 13, -66))


@cache
def _courses() -> dict[str, np.ndarray]:
    courses = {"superior sagittal sinus": np.array(SAGITTAL)}
    for name, course in (("transverse", TRANSVERSE), ("sigmoid", SIGMOID)):
        for side, sign in (("left", 1), ("right", -1)):
            courses[f"{side} {name} sinus"] = np.array(course) * (sign, 1, 1)
    return {name: resample(course, 1.0) for name, course in courses.items()}


def outside_bands_mm(points: np.ndarray, lps_to_head: np.ndarray) -> dict[str, np.ndarray]:
    """How far points lie outside each sinus's band, which is negative within it.

    The distance runs along the skull, as seen from the head's centre, so that a point on the outer
    table and the point under it on the inner table are in the same band.

    Args:
        points: (n, 3) in LPS, on or near the skull.
        lps_to_head: The 4x4 affine from LPS to the head's frame.

    Returns:
        Millimetres (n,) for each sinus's name.
    """
    head_to_lps = np.linalg.inv(lps_to_head)
    offsets = points - head_to_lps[:3, 3]
    rays, radii = unit_vectors(offsets), np.linalg.norm(offsets, axis=1)
    return {
        name: cKDTree(unit_vectors(course @ head_to_lps[:3, :3].T)).query(rays)[0] * radii
        - HALF_WIDTH_MM
        for name, course in _courses().items()
    }


def over_a_sinus(points: np.ndarray, lps_to_head: np.ndarray) -> np.ndarray:
    """Whether LPS points (n, 3) lie in any band: for colouring a skull's vertices."""
    return np.min(list(outside_bands_mm(points, lps_to_head).values()), 0) < 0
