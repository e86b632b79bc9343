"""Clouds of points that sample a surface: thinning them, and what hangs together in them."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

LEAST_POINTS = 30  # that describe a surface
NEIGHBOURS = 14  # enough that a path along the graph is within a few per cent of straight


def thinned(points: np.ndarray, spacing: float) -> np.ndarray:
    """The indices of (n, 3) points that leave one in each cube with sides of `spacing`."""
    return np.unique(np.floor(points / spacing), axis=0, return_index=True)[1]


def neighbour_reach(points: np.ndarray) -> float:
    """A distance that joins each of (n, 3) points to the ring of its neighbours."""
    return 2 * float(np.median(cKDTree(points).query(points[::10], 5)[0][:, -1]))


def cloud_normals(points: np.ndarray) -> np.ndarray:
    """(n, 3) unit normals, to either side, of the plane through each point's neighbours."""
    around = points[cKDTree(points).query(points, min(NEIGHBOURS, len(points)))[1]]
    around -= around.mean(1, keepdims=True)
    return np.linalg.eigh(around.swapaxes(1, 2) @ around)[1][..., 0]


def patches(points: np.ndarray, reach: float) -> list[np.ndarray]:
    """The indices of each group of (n, 3) points that steps of `reach` join, the largest first."""
    pairs = cKDTree(points).query_pairs(reach, output_type="ndarray")
    graph = sparse.coo_matrix((np.ones(len(pairs)), pairs.T), (len(points),) * 2)
    count, labels = connected_components(graph, directed=False)
    return sorted((np.flatnonzero(labels == n) for n in range(count)), key=len, reverse=True)


def neighbour_graph(points: np.ndarray) -> sparse.csr_matrix:
    """The distances between neighbours among (n, 3) points, with links added to make one piece."""
    count = len(points)
    gaps, nearest = cKDTree(points).query(points, min(NEIGHBOURS, count))
    rows = np.repeat(np.arange(count), nearest.shape[1])
    graph = sparse.csr_matrix((gaps.ravel() + 1e-9, (rows, nearest.ravel())), (count, count))
    while (labels := connected_components(graph, directed=False)[1]).any():
        loose = labels == np.bincount(labels).argmin()
        piece, rest = np.flatnonzero(loose), np.flatnonzero(~loose)
        gaps, nearest = cKDTree(points[rest]).query(points[piece])
        # Links all along a break keep its two sides from hinging about one point.
        near = gaps <= 1.5 * gaps.min()
        graph += sparse.csr_matrix((gaps[near], (piece[near], rest[nearest[near]])), graph.shape)
    return graph
