"""A smooth closed surface through points around a centre: the wall of the cranial cavity."""

from dataclasses import dataclass

import numpy as np

from neural_anatomy.core.polylines import unit_vectors
from neural_anatomy.core.sphere import sphere_directions

OUTLIER_MM = (30.0, 20.0, 12.0, 8.0, 6.0, 6.0)  # in each round of the robust fit


# The wall's shape is a sum of bumps on the sphere. Wide ones cost least, and so span a defect.
BUMP_COUNTS, BUMP_COSTS = (14, 50, 220), (0.002, 0.3, 3.0)
BUMP_AXES = np.concatenate([sphere_directions(count) for count in BUMP_COUNTS]).astype(np.float32)
BUMP_SHARPNESS = np.repeat(BUMP_COUNTS, BUMP_COUNTS).astype(np.float32) / 8


def _bumps(directions: np.ndarray) -> np.ndarray:
    cosines = directions.astype(np.float32) @ BUMP_AXES.T
    return np.exp(np.maximum(BUMP_SHARPNESS * (cosines - 1), -15))


@dataclass(frozen=True, eq=False)
class Wall:
    """A smooth closed surface that every ray from `centre` meets once."""

    centre: np.ndarray  # LPS mm
    radius: float  # mm, the median
    heights: np.ndarray  # of each bump, in the logarithm of the radius

    def radii(self, directions: np.ndarray) -> np.ndarray:
        """The (...) mm from the centre to the wall along LPS unit vectors (..., 3)."""
        return self.radius * np.exp(_bumps(directions) @ self.heights.astype(np.float32))

    def points(self, directions: np.ndarray) -> np.ndarray:
        """The LPS points (..., 3) of the wall along unit vectors (..., 3)."""
        return self.centre + directions * self.radii(directions)[..., None]

    def excess(self, points: np.ndarray) -> np.ndarray:
        """How many mm (...) farther from the centre than the wall the LPS points (..., 3) lie."""
        offsets = points - self.centre
        return np.linalg.norm(offsets, axis=-1) - self.radii(unit_vectors(offsets))

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The centroid (3,) and the covariance (3, 3) of the enclosed volume, in LPS mm."""
        directions = sphere_directions(600)
        radii = self.radii(directions)
        shares, spokes = radii**3 / np.sum(radii**3), directions * radii[:, None]
        shift = 3 / 4 * shares @ spokes
        return self.centre + shift, 3 / 5 * (spokes.T * shares) @ spokes - np.outer(shift, shift)


def fit_wall(centre: np.ndarray, hits: np.ndarray) -> Wall:
    """Fit a wall to (n, 3) points by ridge regression, with Tukey's weights against stray ones."""
    radii = np.linalg.norm(hits - centre, axis=1)
    radius, bumps = float(np.median(radii)), _bumps(unit_vectors(hits - centre)).astype(float)
    costs, weights = np.diag(np.repeat(BUMP_COSTS, BUMP_COUNTS)), np.ones(len(hits))
    for limit in OUTLIER_MM:
        # A stiff wall first, so that it does not bend to a calcified falx or a catheter.
        stiffness, weighted = (limit / OUTLIER_MM[-1]) ** 3, bumps.T * weights
        heights = np.linalg.solve(
            weighted @ bumps + stiffness * costs, weighted @ np.log(radii / radius)
        )
        misses = radius * np.exp(bumps @ heights) - radii
        weights = (1 - (misses / limit) ** 2).clip(0) ** 2
    return Wall(centre, radius, heights)
