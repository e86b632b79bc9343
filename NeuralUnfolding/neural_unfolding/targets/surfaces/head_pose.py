"""How a head lies in the scanner, from the shape of its cranial cavity.

The cavity is symmetric about the midline, longest from front to back, rough on its floor, and
deeper at the back than over the orbits.
"""

import numpy as np
import scipy  # which loads `optimize`, slow to import, only when it is used

from neural_anatomy.core.polylines import unit_vectors
from neural_anatomy.core.sphere import sphere_directions
from neural_unfolding.targets.surfaces.wall import Wall

TURN_COST = 0.15  # of a mirror plane that is square to the scanner's: it decides between equals
ROUGH_MM = (1.0, 4.0)  # bone that is this far from the smooth wall belongs to the base
LEAST_ROUGHNESS = 0.13  # mm. With less to one side, no base is in the scan.
BASE_TILT = np.radians(6)  # the base's centre lies this far in front of straight down
# The long axis is kept within this angle of the pitch that the base gives, or else the scanner.
BASE_PITCH, SCANNER_PITCH = np.radians([8, 45])
DEEPER = 1.12  # the posterior fossa's floor is at least this much farther than the anterior one's


def _mirror_normal(wall: Wall, hits: np.ndarray) -> np.ndarray:
    """The unit normal of the plane that best mirrors (n, 3) `hits` onto the wall."""

    def misses(normal: np.ndarray, shift: float, points: np.ndarray) -> np.ndarray:
        heights = (points - wall.centre) @ normal - shift
        return wall.excess(points - 2 * heights[:, None] * normal)

    def cost(normal: np.ndarray) -> float:
        return np.log1p((misses(normal, 0, hits[::10]) / 3) ** 2).mean() - TURN_COST * normal[0]

    normals = sphere_directions(500)
    start = min(normals[normals[:, 0] > 0], key=cost)
    sideways = np.linalg.svd(start[None])[2][1:]

    def normal_at(plane: np.ndarray) -> np.ndarray:
        return unit_vectors(start + (plane[:2] - 1) @ sideways)

    # The unknowns start at 1, since the step is relative. Single precision needs a wide one.
    best = scipy.optimize.least_squares(
        lambda plane: misses(normal_at(plane), 100 * (plane[2] - 1), hits[::2]),
        np.ones(3),
        loss="cauchy",
        diff_step=1e-3,
        max_nfev=15,
    )
    return normal_at(best.x)


def _faces_backward(spokes: np.ndarray, back: np.ndarray, top: np.ndarray) -> bool:
    """Whether the deeper floor is clearly at the front, from (n, 3) vectors to the inner table."""
    radii, directions = np.linalg.norm(spokes, axis=1), unit_vectors(spokes)
    front, rear = (radii[directions @ unit_vectors(way - top) > 0.95] for way in (-back, back))
    if min(len(front), len(rear)) <= 0.6 * max(len(front), len(rear)):  # one is a defect
        return False
    return bool(np.median(front) > DEEPER * np.median(rear))


def head_axes(wall: Wall, hits: np.ndarray) -> np.ndarray:
    """The head's own left, back and top, as the rows (3, 3) of a rotation in LPS.

    Args:
        wall: The cavity's smooth wall.
        hits: (n, 3) LPS points of the inner table, evenly spread by their direction.
    """
    left = _mirror_normal(wall, hits)
    in_plane = np.eye(3) - np.outer(left, left)
    roughness = np.abs(wall.excess(hits)).clip(*ROUGH_MM) - ROUGH_MM[0]
    base = in_plane @ (roughness @ unit_vectors(hits - wall.centre)) / len(hits)
    has_base = np.linalg.norm(base) > LEAST_ROUGHNESS
    top = unit_vectors(-base if has_base else in_plane[2])
    back = np.cross(top, left)
    longest = np.linalg.eigh(in_plane @ wall.moments()[1] @ in_plane)[1][:, -1]
    pitch = np.arctan2(longest @ top * np.sign(longest @ back), abs(longest @ back))

    def pitched(usual: float, most: float) -> np.ndarray:
        angle = np.clip(pitch, usual - most, usual + most)
        along = np.cos(angle) * back + np.sin(angle) * top
        return np.array([left, along, np.cross(left, along)])

    if not has_base:
        return pitched(0, SCANNER_PITCH)
    if _faces_backward(hits - wall.centre, *pitched(0, BASE_TILT + BASE_PITCH)[1:]):
        return pitched(-BASE_TILT, BASE_PITCH) * [[-1], [-1], [1]]
    return pitched(BASE_TILT, BASE_PITCH)
