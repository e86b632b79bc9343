"""Rasterising triangles and finding their intersections, vectorised over a uniform grid."""

import numpy as np

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.volume import transform_points

TOUCH = 1e-3  # of a cell or an edge: triangles that overlap by less than this only touch


def cells_in_boxes(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every whole cell from `low` to `high` of each box, and the number of its box."""
    sizes = (high - low + 1).clip(0).astype(np.intp)
    counts = sizes.prod(1)
    boxes = np.repeat(np.arange(len(low)), counts)
    rank = np.arange(len(boxes)) - (counts.cumsum() - counts)[boxes]
    cells = low.astype(np.intp)[boxes]
    for axis in range(low.shape[1]):
        rank, offset = np.divmod(rank, sizes[boxes, axis])
        cells[:, axis] += offset
    return cells, boxes


def highest(
    places: np.ndarray, heights: np.ndarray, triangles: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    """Rasterise a mesh into a map of its greatest height over each cell, or NaN.

    Args:
        places: (2, n) fractional row and column of each vertex.
        heights: (n,) height of each vertex.
        triangles: (m, 3) vertex indices.
        shape: The map's rows and columns.
    """
    a, b, c = places.T[triangles.T]
    low, high = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)
    cells, owners = cells_in_boxes(
        np.ceil(low).clip(0), np.minimum(np.floor(high), np.array(shape) - 1)
    )
    a, b, c = (corner[owners] - cells for corner in (a, b, c))
    pairs = ((b, c), (c, a), (a, b))
    weights = np.array([p[:, 0] * q[:, 1] - p[:, 1] * q[:, 0] for p, q in pairs])
    inside = ((weights >= 0).all(0) | (weights <= 0).all(0)) & weights.any(0)
    weights = weights[:, inside] / weights[:, inside].sum(0)
    top = np.full(shape, -np.inf)
    there = (weights * heights[triangles[owners[inside]].T]).sum(0)
    np.maximum.at(top, tuple(cells[inside].T), there)
    return np.where(np.isfinite(top), top, np.nan)


def crossings(mesh: Mesh, ijk_to_lps: np.ndarray) -> int:
    """How many pairs of triangles pass through each other.

    Any grid gives the same answer. That of marching cubes is the quickest, since each triangle
    then lies in one cell.
    """
    vertices = transform_points(np.linalg.inv(ijk_to_lps), mesh.vertices.astype(float))
    a, b, c = vertices[mesh.triangles.T]
    low, high = np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)
    first_cell = np.floor(low + TOUCH)
    cells, owners = cells_in_boxes(first_cell, np.maximum(np.floor(high - TOUCH), first_cell))
    cells -= cells.min(0)
    keys = np.ravel_multi_index(tuple(cells.T), cells.max(0) + 1)
    order = np.argsort(keys, kind="stable")
    keys, owners = keys[order], owners[order]
    found, places, apart = [np.empty(0, np.intp)], np.arange(len(keys)), 0
    while len(places):
        apart += 1
        places = places[places + apart < len(keys)]
        places = places[keys[places] == keys[places + apart]]
        found.append(owners[places] * len(a) + owners[places + apart])
    first, second = np.divmod(np.concatenate(found), len(a))
    overlap = ((low[first] <= high[second]) & (low[second] <= high[first])).all(1)
    first, second = first[overlap], second[overlap]
    shared = (mesh.triangles[first, :, None] == mesh.triangles[second, None]).sum((1, 2))
    first, second = np.divmod(np.unique((first * len(a) + second)[shared < 2]), len(a))
    one, other = vertices[mesh.triangles[first]], vertices[mesh.triangles[second]]
    return int((_pierces(one, other) | _pierces(other, one)).sum())


def _pierces(edges_of: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Whether an edge of each triangle passes through the inside of its partner."""
    normals = np.cross(faces[:, 1] - faces[:, 0], faces[:, 2] - faces[:, 0])
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-12)
    start = np.einsum("nci,ni->nc", edges_of - faces[:, :1], normals)
    end = np.roll(start, -1, 1)
    pair, corner = np.nonzero((start * end < 0) & (np.minimum(abs(start), abs(end)) > TOUCH))
    share = (start[pair, corner] / (start - end)[pair, corner])[:, None]
    point = edges_of[pair, corner] * (1 - share) + edges_of[pair, (corner + 1) % 3] * share
    around = faces[pair] - point[:, None]
    areas = np.einsum("nci,ni->nc", np.cross(around, np.roll(around, -1, 1)), normals[pair])
    pierced = np.zeros(len(faces), bool)
    pierced[pair[(areas > TOUCH * areas.sum(1, keepdims=True)).all(1)]] = True
    return pierced
