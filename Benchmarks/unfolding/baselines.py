"""The paper's two baselines. Each returns a mesh of LPS points, of shape (rows, columns, 3)."""

import igl
import numpy as np
from scipy.interpolate import make_lsq_spline
from scipy.spatial import cKDTree

from neural_anatomy.core.polylines import arc_lengths
from neural_unfolding.fit.initial_projections import principal_axes

ARAP_ITERATIONS = 10  # libigl's default
SPLINE_PIECES = 3


def deform(start: np.ndarray, points: np.ndarray, spacing: float) -> np.ndarray:
    """Pin the vertex nearest to each point onto it, and keep the rest as rigid as possible."""
    rows, columns = start.shape[:2]
    flat = np.c_[np.indices((rows, columns)).reshape(2, -1).T * spacing, np.zeros(rows * columns)]
    corners = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    faces = np.r_[
        corners + np.array([0, columns, 1]), corners + np.array([1, columns, columns + 1])
    ]
    vertices = start.reshape(-1, 3)
    nearest = cKDTree(vertices, balanced_tree=False, compact_nodes=False).query(points)[1]
    pinned, first = np.unique(nearest, return_index=True)
    data = igl.ARAPData()
    data.max_iter = ARAP_ITERATIONS
    igl.arap_precomputation(flat, faces, 3, pinned.astype(np.int32), data)
    return igl.arap_solve(points[first], data, vertices).reshape(start.shape)


def _unfold(points: np.ndarray, spacing: float, bend: bool) -> np.ndarray:
    centre, axes = points.mean(0), principal_axes(points)
    local = (points - centre) @ axes.T
    heights, profiles = local[:, 2] * bend, []
    for along in local.T[:2]:
        low, high = along.min(), along.max()
        knots = np.r_[[low] * 3, np.linspace(low, high, SPLINE_PIECES + 1), [high] * 3]
        order = np.argsort(along)
        spline = make_lsq_spline(along[order], heights[order], knots)
        heights = heights - spline(along)
        at = np.linspace(1.5 * low - high / 2, 1.5 * high - low / 2, 2000)  # twice the extent
        inside = at.clip(low, high)
        profile = np.c_[at, spline(inside) + (at - inside) * spline(inside, 1)]
        arc = arc_lengths(profile)
        profiles.append([np.interp(np.arange(0, arc[-1], spacing), arc, c) for c in profile.T])
    (first, first_height), (second, second_height) = profiles
    sides = first[:, None], second, first_height[:, None] + second_height
    return deform(np.stack(np.broadcast_arrays(*sides), -1), local, spacing) @ axes + centre


def arap(points: np.ndarray, spacing: float) -> np.ndarray:
    """From the PCA plane."""
    return _unfold(points, spacing, bend=False)


def cevasmap(points: np.ndarray, spacing: float) -> np.ndarray:
    """From a plane bent by a spline along each principal axis.

    This approximates the method from the paper's description, and has no image assembly.
    """
    return _unfold(points, spacing, bend=True)
