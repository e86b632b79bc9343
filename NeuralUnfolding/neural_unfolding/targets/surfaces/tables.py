"""Following the inner and the outer table of the skull, along the normals of a smooth wall."""

import numpy as np
from scipy import ndimage

from neural_anatomy.core.polylines import unit_vectors
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume
from neural_unfolding.targets.surfaces.cavity import AIR_HU
from neural_unfolding.targets.surfaces.wall_maps import outward_normals

DEPTH_STEP_MM = 0.5
DEPTHS_MM = np.arange(-9.0, 21.0, DEPTH_STEP_MM)  # outward from the wall
EDGE_SHARE, EDGE_HU = 0.4, (130.0, 450.0)  # a table's face is at this share of the bone's peak
MARROW_MM = 5.0  # a gap shorter than this lies inside the bone
STRAY_MM = 2.5  # a ray that differs this much from its neighbours met something else
MOST_BEND = 0.45  # half the thickness over the radius of curvature. At 1, the layers would cross.
IRONING_ROUNDS = 40
USUAL_THICKNESS_MM = 5.0  # where there is no bone to measure


def _table_depths(profiles: np.ndarray) -> np.ndarray:
    """Where (n, depths) profiles along DEPTHS_MM enter and leave the bone nearest to the wall.

    Returns:
        (2, n) mm outward from the wall: the inner face and the outer face. NaN without bone.
    """
    near = np.abs(DEPTHS_MM - 2) < 7
    levels = (EDGE_SHARE * profiles[:, near].max(1, keepdims=True)).clip(*EDGE_HU)
    excess = profiles - levels
    size = round(MARROW_MM / DEPTH_STEP_MM) | 1
    bone = ndimage.maximum_filter1d(excess > 0, size, mode="constant")
    bone = ndimage.minimum_filter1d(bone, size, mode="constant") | (excess > 0)
    seed = np.where(bone, np.abs(DEPTHS_MM - 1), np.inf).argmin(1)[:, None]
    samples, rays = np.arange(len(DEPTHS_MM)), np.arange(len(profiles))
    before = np.where(~bone & (samples < seed), samples, 0).max(1)
    after = np.where(~bone & (samples > seed), samples, samples[-1]).min(1)
    faces = []
    for outside, inward in ((before, 1), (after, -1)):
        low, high = excess[rays, outside], excess[rays, outside + inward]
        share = (-low / np.maximum(high - low, 1e-3)).clip(0, 1)
        faces.append(DEPTHS_MM[outside] + inward * DEPTH_STEP_MM * share)
    return np.where((bone & near).any(1), faces, np.nan)


def _filled(values: np.ndarray, weights: np.ndarray, usual: float) -> np.ndarray:
    """Smooth a grid's values where they have weight, and span the rest at ever wider scales."""
    result = np.full(values.shape, usual)
    for sigma in (12.0, 5.0, 2.0, 1.0):  # nodes
        misses = np.where(weights > 0, weights * (values - result), 0)
        total, weight = (ndimage.gaussian_filter(one, sigma) for one in (misses, weights))
        result += total / (weight + 0.05)
    return result


def _ironed(middle: np.ndarray, thickness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Smooth a grid only where it bends too sharply for layers, as it does in the skull's base."""
    grid = np.dstack([middle, thickness])
    for _ in range(IRONING_ROUNDS):
        tangents = np.gradient(grid[..., :3], axis=(0, 1))
        turns = np.gradient(unit_vectors(np.cross(*tangents)), axis=(0, 1))
        curvature = np.hypot(*np.linalg.norm(turns, axis=-1) / np.linalg.norm(tangents, axis=-1))
        is_sharp = curvature * np.maximum(grid[..., 3], USUAL_THICKNESS_MM) / 2 > MOST_BEND
        if not is_sharp.any():
            break
        share = ndimage.gaussian_filter(ndimage.maximum_filter(is_sharp, 3) * 1.0, 1.0)
        beyond = np.pad(grid, ((1, 1), (1, 1), (0, 0)), "reflect", reflect_type="odd")
        grid += share[..., None] * (ndimage.uniform_filter(beyond, (3, 3, 1))[1:-1, 1:-1] - grid)
    return grid[..., :3], grid[..., 3]


def between_tables(scan: Volume, wall: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle (rows, columns, 3) and thickness of the bone along a grid's outward normals."""
    normals = outward_normals(wall)
    points = wall[..., None, :] + normals[..., None, :] * DEPTHS_MM[:, None]
    profiles = values_at(scan, points.astype(np.float32), AIR_HU).reshape(-1, len(DEPTHS_MM))
    faces = _table_depths(profiles).reshape(2, *wall.shape[:2])
    found = np.isfinite(faces[0])
    smooth = []
    for face, usual in zip(faces, (0.0, USUAL_THICKNESS_MM), strict=True):
        # The median ignores sutures, fractures, screws and the grooves of vessels.
        typical = ndimage.median_filter(np.where(found, face, _filled(face, found * 1.0, usual)), 5)
        weights = np.where(found, 1 - ((face - typical) / STRAY_MM) ** 2, 0).clip(0) ** 2
        smooth.append(_filled(face, weights, usual))
    inner, outer = smooth
    return _ironed(wall + normals * (inner + outer)[..., None] / 2, np.maximum(outer - inner, 1.0))
