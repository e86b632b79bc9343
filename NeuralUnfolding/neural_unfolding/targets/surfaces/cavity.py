"""Finding the cranial cavity in a CT, and how the head lies, by casting rays from inside it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.optimize import least_squares

from neural_anatomy.core.polylines import unit_vectors
from neural_anatomy.core.sampling import block_sizes, downsampled, values_at
from neural_anatomy.core.volume import Volume

BONE_HU = 180.0  # low enough for thin bone in thick slices, and above clotted blood
BRAIN_HU = (-35.0, 120.0)  # there is no fat in the cavity, which tells it from a belly or a pelvis
AIR_HU = -1000.0
RAY_MM = np.arange(12.0, 135.0)
SEEDS = 40
LEAST_SEED_DEPTH_MM = 12.0
RADIUS_MM = (35.0, 105.0)  # the median, from a premature baby's to a hydrocephalic adult's
ON_WALL_MM = 4.0
OUTLIER_MM = (30.0, 20.0, 12.0, 8.0, 6.0, 6.0)  # in each round of the robust fit
MOST_TURN_DEGREES = 60.0  # between the head's left and the scanner's


def sphere_directions(count: int) -> np.ndarray:
    """(count, 3) evenly spread unit vectors, on a Fibonacci spiral."""
    heights = 1 - (2 * np.arange(count) + 1) / count
    turns, radii = np.pi * (3 - np.sqrt(5)) * np.arange(count), np.sqrt(1 - heights**2)
    return np.c_[radii * np.cos(turns), radii * np.sin(turns), heights]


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


@dataclass(frozen=True, eq=False)
class Cavity:
    """The cranial cavity."""

    wall: Wall  # close to the inner table, and spanning any defect
    axes: np.ndarray  # (3, 3) rows: the head's own left, back and top, in LPS
    enclosure: float  # the share of all directions in which bone lies on the wall


def _seeds(coarse: Volume) -> np.ndarray:
    """(n, 3) LPS centres of the largest balls that hold only values like the brain's."""
    brain = np.pad((coarse.voxels > BRAIN_HU[0]) & (coarse.voxels < BRAIN_HU[1]), 1)
    depths = ndimage.distance_transform_edt(brain, coarse.spacing[::-1])[1:-1, 1:-1, 1:-1]
    peaks = (depths == ndimage.maximum_filter(depths, 5)) & (depths > LEAST_SEED_DEPTH_MM)
    return coarse.centres(peaks)[np.argsort(-depths[peaks], kind="stable")[:SEEDS]]


def _first_bone(scan: Volume, coarse: Volume, start: np.ndarray, rays: int) -> np.ndarray:
    """The (n, 3) LPS points where rays from `start` meet bone before any fat or air."""
    points = start + sphere_directions(rays)[:, None] * RAY_MM[:, None]
    bone = ndimage.uniform_filter1d(values_at(scan, points, AIR_HU), 2) > BONE_HU
    bone &= ~np.logical_and.accumulate(bone, 1)  # such as a calcified pineal gland at the start
    # Thin bone and the air behind it blur into one coarse voxel, so fat counts only 4 mm later.
    left_brain = np.logical_or.accumulate(values_at(coarse, points, AIR_HU) < BRAIN_HU[0], 1)
    bone[:, 4:] &= ~left_brain[:, :-4]
    return points[np.arange(rays), bone.argmax(1)][bone.any(1)]


def _fit_wall(centre: np.ndarray, hits: np.ndarray) -> Wall:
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


def _mirror_normal(wall: Wall, hits: np.ndarray) -> np.ndarray:
    """The unit normal, towards the left, of the plane that best mirrors `hits` onto the wall."""

    def misses(plane: np.ndarray, points: np.ndarray) -> np.ndarray:
        normal = unit_vectors(np.r_[1.0, plane[:2]])
        heights = (points - wall.centre) @ normal - 100 * plane[2]  # the shift is in decimetres
        return wall.excess(points - 2 * heights[:, None] * normal)

    normals = sphere_directions(500)
    normals = normals[normals[:, 0] > np.cos(np.radians(MOST_TURN_DEGREES))]
    planes = np.c_[normals[:, 1:] / normals[:, :1], np.zeros(len(normals))]
    start = min(planes, key=lambda plane: np.log1p(misses(plane, hits[::7]) ** 2 / 9).sum())
    # The wall is evaluated in single precision, so differences need a wide step.
    steps = 2e-3 * np.eye(3)

    def slopes(plane: np.ndarray, points: np.ndarray) -> np.ndarray:
        return np.transpose([misses(plane + s, points) - misses(plane - s, points) for s in steps])

    best = least_squares(
        misses, start, lambda *at: slopes(*at) / 4e-3, loss="cauchy", max_nfev=15, args=(hits[::2],)
    )
    return unit_vectors(np.r_[1.0, best.x[:2]])


def _head_axes(wall: Wall, hits: np.ndarray) -> np.ndarray:
    """Rows left, back and top: across the mirror plane, and along the cavity's length in it."""
    left = _mirror_normal(wall, hits)
    in_plane = np.eye(3) - np.outer(left, left)
    back = np.linalg.eigh(in_plane @ wall.moments()[1] @ in_plane)[1][:, -1]
    top = np.cross(left, back)
    return np.array([left, back, top]) * np.sign([[1], [top[2]], [top[2]]])


def find_cavity(scan: Volume) -> Cavity | None:
    """Find the space that bone encloses best, in any field of view.

    Args:
        scan: A CT in Hounsfield units.

    Returns:
        The cavity, or None if bone rings no space of a brain's size and values.
    """
    strides = block_sizes(scan, 2.0)[::-1]
    coarse = downsampled(scan.crop(tuple(slice(None, None, step) for step in strides)), 4.0)
    seeds = _seeds(coarse)
    if not len(seeds):
        return None
    centre = max(seeds, key=lambda seed: len(_first_bone(scan, coarse, seed, 80)))
    for rays in (500, 500, 2500):
        hits = _first_bone(scan, coarse, centre, rays)
        if len(hits) < rays / 4:
            return None
        wall = _fit_wall(centre, hits)
        centre = wall.moments()[0]
    if not RADIUS_MM[0] < wall.radius < RADIUS_MM[1]:
        return None
    enclosure = np.count_nonzero(np.abs(wall.excess(hits)) < ON_WALL_MM) / rays
    return Cavity(wall, _head_axes(wall, hits), float(enclosure))
