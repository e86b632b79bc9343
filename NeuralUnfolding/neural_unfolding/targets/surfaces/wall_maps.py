"""Flat maps of a cavity's wall, as grids of the directions in which their nodes lie."""

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import splu

from neural_anatomy.core.polylines import unit_vectors
from neural_unfolding.targets.surfaces.wall import Wall

STEP_MM = 2.0  # between the nodes of a map
MAP_DEGREES = 160.0
MIDDLE_MM = 3.5  # from the wall to the middle of the bone, whose lengths the map should keep
STRIDE = 4  # a map is relaxed on every fourth node
BESIDE_WEIGHT = 0.03
RELAXING_ROUNDS = 12
USUAL_STRAIN = 0.1  # an edge that is farther out than this counts for more


def outward_normals(points: np.ndarray) -> np.ndarray:
    """The unit normals, towards the viewer, of a grid of points (rows, columns, 3)."""
    return unit_vectors(np.cross(*np.gradient(points, axis=(0, 1))))


def polar_map(wall: Wall, axes: np.ndarray, reach: float) -> np.ndarray:
    """The LPS directions (n, n, 3) of a square grid's nodes, to `reach` mm from its centre.

    A node's bearing from the centre is its bearing about the view's axis, and its distance is the
    length along the wall. `axes` are the view's, in LPS.
    """

    def directions(polar: np.ndarray, bearing: np.ndarray) -> np.ndarray:
        sideways = np.sin(polar) * np.array([np.cos(bearing), np.sin(bearing)])
        return np.stack([np.cos(polar), *sideways], -1) @ axes

    polar, bearing = np.radians(np.mgrid[0:MAP_DEGREES:61j, -180:180:73j])
    steps = np.linalg.norm(np.diff(wall.points(directions(polar, bearing)), axis=0), axis=-1)
    # The base's ridges lengthen single meridians, which would shear the picture between them.
    steps = ndimage.gaussian_filter(steps, (1, 2), mode=("nearest", "wrap"))
    lengths = np.r_[np.zeros((1, steps.shape[1])), steps.cumsum(0)]
    count = STRIDE * int(reach / STEP_MM / STRIDE)
    radii = STEP_MM * np.arange(2 * count)
    table = np.array([np.interp(radii, meridian, polar[:, 0]) for meridian in lengths.T])
    down, right = np.mgrid[-count : count + 1, -count : count + 1]
    bearings = np.arctan2(right, down)
    at = (bearings + np.pi) / (2 * np.pi) * (len(table) - 1), np.hypot(down, right)
    return directions(ndimage.map_coordinates(table, at, order=1), bearings)


def _rigid_layout(points: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Lay a grid of points (n, n, 3) flat with the truest edges and diagonals, by majorisation.

    Returns:
        (2, n, n) mm down and right. The edges among the `wanted` nodes (n, n) count most.
    """
    at = np.arange(wanted.size).reshape(wanted.shape)
    neighbours = [(at[:-1], at[1:]), (at[:, :-1], at[:, 1:])]
    neighbours += [(at[:-1, :-1], at[1:, 1:]), (at[1:, :-1], at[:-1, 1:])]
    first, second = np.concatenate([np.reshape(pair, (2, -1)) for pair in neighbours], 1)
    identity = sparse.eye(wanted.size, format="csr")
    edges = identity[second] - identity[first]
    lengths = np.linalg.norm(edges @ points.reshape(-1, 3), axis=1).clip(1e-3)
    is_wanted = wanted.flat[first] & wanted.flat[second]
    start = uv = STRIDE * STEP_MM * np.indices(wanted.shape).reshape(2, -1).T
    shown = np.linalg.norm(edges @ start, axis=1)
    for _ in range(RELAXING_ROUNDS):
        strains = np.log(np.linalg.norm(edges @ uv, axis=1) / lengths)
        weights = np.where(is_wanted, 1 + np.abs(strains / USUAL_STRAIN), BESIDE_WEIGHT)
        weighted = edges.T @ sparse.diags(weights / shown**2)
        # Beside the wanted part, edges only keep the lengths that they have in the polar map.
        goals = unit_vectors(edges @ uv) * np.where(is_wanted, lengths, shown)[:, None]
        system = splu(sparse.csc_matrix(weighted @ edges + 1e-7 * identity))
        uv = system.solve(weighted @ goals + 1e-7 * start)
    return uv.T.reshape(2, *wanted.shape)


def relaxed(wall: Wall, directions: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """A polar map (n, n, 3), redrawn to spread its distortion evenly over the `wanted` nodes."""
    coarse = np.s_[::STRIDE, ::STRIDE]
    points = wall.points(directions[coarse])
    points += MIDDLE_MM * outward_normals(points)
    layout = _rigid_layout(points, ndimage.maximum_filter(wanted, STRIDE + 1)[coarse]) / STEP_MM
    shifts = layout - STRIDE * np.indices(layout.shape[1:])
    source = nodes = np.indices(layout.shape[1:], float)
    for _ in range(20):  # find the old place of each new node
        moved = [ndimage.map_coordinates(one, source, order=1, mode="nearest") for one in shifts]
        source = (source + nodes - np.array(moved) / STRIDE) / 2
    at = np.indices(wanted.shape) / STRIDE
    moved = [ndimage.map_coordinates(one, at, mode="nearest") for one in source - nodes]
    source = STRIDE * (at + moved)
    parts = [
        ndimage.map_coordinates(one, source, order=1, mode="nearest")
        for one in directions.transpose(2, 0, 1)
    ]
    return unit_vectors(np.stack(parts, -1))
