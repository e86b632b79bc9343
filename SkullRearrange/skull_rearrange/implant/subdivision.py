"""Splitting some edges of a triangle mesh, so that it stays closed."""

import numpy as np


def edges_of(triangles: np.ndarray) -> np.ndarray:
    """(3 m, 2): every triangle's three edges, in its own winding."""
    return np.column_stack([triangles.ravel(), np.roll(triangles, -1, 1).ravel()])


def unique_edges(edges: np.ndarray) -> np.ndarray:
    """Each of the edges (n, 2) once, with its lower vertex first, in rising order."""
    return np.column_stack(np.divmod(np.unique(_keys(edges)), 2**32))


def split_edges(
    vertices: np.ndarray, triangles: np.ndarray, edges: np.ndarray, shares: np.ndarray | float = 0.5
) -> tuple[np.ndarray, np.ndarray]:
    """Put a new vertex on some edges, and split the triangles on both sides of each.

    Args:
        vertices: (n, d) coordinates, and any values that are to be interpolated.
        triangles: (m, 3) vertex indices.
        edges: (k, 2) from `unique_edges`.
        shares: How far along each edge its new vertex lies.

    Returns:
        The vertices with the k new ones last, and the triangles.
    """
    if not len(edges):
        return vertices, triangles
    start, end = vertices[edges.T]
    added = start + (end - start) * np.reshape(shares, (-1, 1))
    keys, lengths, done = _keys(edges), np.linalg.norm(end - start, axis=1), []
    while len(triangles):
        own = _keys(edges_of(triangles)).reshape(-1, 3)
        found = np.searchsorted(keys, own).clip(max=len(keys) - 1)
        to_split = np.where(keys[found] == own, lengths[found], -1)
        rows = np.flatnonzero(to_split.max(1) >= 0)
        done.append(np.delete(triangles, rows, 0))
        first = to_split[rows].argmax(1)  # the longest, which keeps the triangles stout
        a, b, c = (triangles[rows, (first + turn) % 3] for turn in range(3))
        middle = len(vertices) + found[rows, first]
        triangles = np.vstack([np.column_stack([a, middle, c]), np.column_stack([middle, b, c])])
    return np.vstack([vertices, added]), np.vstack(done)


def outline_edges(triangles: np.ndarray) -> np.ndarray:
    """(n, 2): the edges that belong to one triangle only, in its winding."""
    edges = edges_of(triangles)
    _, first, uses = np.unique(_keys(edges), return_index=True, return_counts=True)
    return edges[first[uses == 1]]


def _keys(edges: np.ndarray) -> np.ndarray:
    start, end = edges.astype(np.int64).T
    return np.minimum(start, end) * 2**32 + np.maximum(start, end)
