"""Paths of voxels along the middle of one connected mask, with its branches and loops."""

from collections import defaultdict
from itertools import combinations, pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial.distance import cdist

from neural_anatomy.core.polylines import arc_lengths, unit_vectors
from neural_unfolding.targets.centerlines.voxels import VoxelGraph, shortest_paths, walk_back

# A stump as long as its parent's diameter ends three radii from the parent's axis.
BRANCH_RADII = 2.6
BRANCH_VOXELS = 1.5  # and roughness of the wall is no branch
SPUR_RADII = 1.3
# The way between two touching voxels along the skeleton, over the way straight across.
SEAM_DETOUR, LOOP_DETOUR = 1.5, 2.2
HEADING_VOXELS = 8
CHUNK = 500


def _without_tip(voxels: VoxelGraph, path: list[int]) -> list[int]:
    """A path from the farthest corner of an end first crosses to the middle: drop that part."""
    arc = arc_lengths(voxels.points[path])
    swallowed = np.flatnonzero(arc < 1.8 * voxels.radii[path] + voxels.size / 2)
    return path[min(swallowed[swallowed <= len(path) // 3].max(), len(path) - 2) :]


def longest_path(voxels: VoxelGraph) -> list[int]:
    """The voxel indices of the central path between the two ends that are farthest apart."""
    first = int(shortest_paths(voxels.links, [int(voxels.radii.argmax())])[0].argmax())
    last = int(shortest_paths(voxels.links, [first])[0].argmax())
    path = walk_back(shortest_paths(voxels.central, [first])[1], last)
    return _without_tip(voxels, _without_tip(voxels, path)[::-1]) if len(path) > 3 else path


def _components(links: sparse.csr_matrix, members: np.ndarray) -> np.ndarray:
    return connected_components(links[members][:, members], connection="strong")[1]


def _best_of_each(groups: np.ndarray, scores: np.ndarray) -> np.ndarray:
    order = np.lexsort((-scores, groups))
    return order[np.unique(groups[order], return_index=True)[1]]


def skeleton(voxels: VoxelGraph, min_length: float) -> list[list[int]]:
    """Find the skeleton of one connected mask, by shortest paths to its far ends.

    Each round adds a path to the far end of every part that the skeleton is still far from.

    Args:
        voxels: The mask.
        min_length: Millimetres below which an end branch gets no path.

    Returns:
        Curves as voxel indices. They share a voxel where they meet, and a ring ends on its first.
    """
    paths = [longest_path(voxels)]
    radii = voxels.radii + voxels.size / 4  # a stepped wall reaches inside the true one
    reach = np.maximum(BRANCH_RADII * radii, radii + BRANCH_VOXELS * voxels.coarsest)
    reach = np.maximum(reach, min_length)
    left = np.ones(len(radii), bool)
    while True:
        taken = np.unique(np.concatenate(paths))
        beyond = _beyond(voxels.links, taken, reach[taken])
        left &= beyond > 0
        far = np.flatnonzero(left)
        if not len(far):
            break
        tips = far[_best_of_each(_components(voxels.links, far), beyond[far])]
        tips = tips[np.argsort(-beyond[tips])]
        previous = shortest_paths(voxels.central, taken)[1]
        while len(tips):
            left[tips[0]] = False
            paths.append(_without_tip(voxels, walk_back(previous, tips[0])))
            # Tips beside the new path wait for the next round, which may find them covered.
            gaps = cdist(voxels.points[tips[1:]], voxels.points[paths[-1]])
            tips = tips[1:][(gaps > reach[paths[-1]]).all(1)]
    return _curves(voxels, paths + _loop_closures(voxels, paths, taken))


def _beyond(links: sparse.csr_matrix, sources: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """How far each voxel lies beyond the reach of every source, through the mask."""
    count, lead = links.shape[0], reach.max() + 1
    parts = (
        np.r_[links.data, lead - reach],
        np.r_[links.indices, sources.astype(links.indices.dtype)],
        np.r_[links.indptr, links.nnz + len(sources)],
    )
    return dijkstra(sparse.csr_matrix(parts, (count + 1,) * 2), indices=count)[:-1] - lead


def _edges(paths: list[list[int]]) -> list[tuple[int, int]]:
    return sorted({(min(edge), max(edge)) for path in paths for edge in pairwise(path)})


def _loop_closures(
    voxels: VoxelGraph, paths: list[list[int]], taken: np.ndarray
) -> list[list[int]]:
    """The paths that close loops.

    Where voxels of two distant parts of the skeleton touch, they form a seam. A seam between two
    branches runs back to their fork, where the detour fades. One that does not closes a loop.
    """
    distance, _, owner = shortest_paths(voxels.links, taken)
    links = voxels.links
    apart = np.flatnonzero(np.repeat(owner, np.diff(links.indptr)) < owner[links.indices])
    sides = np.sort([np.searchsorted(links.indptr, apart, "right") - 1, links.indices[apart]], 0)
    if not sides.size:
        return []
    across = distance[sides].sum(0) + links.data[apart] + voxels.size
    edges = np.transpose(_edges(paths))
    lengths = np.linalg.norm(np.subtract(*voxels.points[edges]), axis=1)
    tree = sparse.csr_matrix((lengths, np.searchsorted(taken, edges)), (len(taken),) * 2)
    first, second = np.searchsorted(taken, owner[sides])
    detour = np.empty(len(across))
    for start in range(0, len(taken), CHUNK):
        rows = np.arange(start, min(start + CHUNK, len(taken)))
        along = dijkstra(tree, False, rows, limit=2 * LOOP_DETOUR * across.max())
        here = first // CHUNK == start // CHUNK
        detour[here] = along[first[here] - start, second[here]] / across[here]
    sides, detour = sides[:, detour > SEAM_DETOUR], detour[detour > SEAM_DETOUR]
    if not sides.size:
        return []
    members = np.unique(sides)
    seams = _components(voxels.links, members)[np.searchsorted(members, sides[0])]
    is_loop = detour[_best_of_each(seams, -detour)] > LOOP_DETOUR
    if not is_loop.any():
        return []
    # Each side walks back within its own owner's voxels, so that the two cannot take one way.
    same = np.repeat(owner, np.diff(links.indptr)) == owner[links.indices]
    costs = np.where(same, voxels.central.data, np.inf)
    own = sparse.csr_matrix((costs, links.indices, links.indptr), links.shape)
    cost, previous, _ = shortest_paths(own, taken)
    return [
        walk_back(previous, one)[::-1] + walk_back(previous, other)
        for one, other in sides[:, _best_of_each(seams, -cost[sides].sum(0))[is_loop]].T
    ]


def _neighbours(edges: list[tuple[int, int]]) -> dict[int, list[int]]:
    around = defaultdict(list)
    for one, other in edges:
        around[one].append(other)
        around[other].append(one)
    return around


def _follow(
    around: dict[int, list[int]], start: int, second: int, most: float = np.inf
) -> list[int]:
    """The path that begins with two voxels, up to the next fork or tip, or `most` voxels."""
    path = [start, second]
    while len(path) < most and len(around[path[-1]]) == 2:
        path.append(sum(around[path[-1]]) - path[-2])  # the neighbour that it did not come from
    return path


def _prune_spurs(voxels: VoxelGraph, edges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Drop the spurs that are left where a path joins another just short of its end."""
    around, cut = _neighbours(edges), set()
    for tip in [voxel for voxel, ways in around.items() if len(ways) == 1]:
        way = _follow(around, tip, around[tip][0])
        longest = SPUR_RADII * voxels.radii[way[-1]] + voxels.size
        if len(around[way[-1]]) > 2 and arc_lengths(voxels.points[way])[-1] < longest:
            around[way[-1]].remove(way[-2])
            cut.update(way[:-1])
    return [edge for edge in edges if cut.isdisjoint(edge)]


def _curves(voxels: VoxelGraph, paths: list[list[int]]) -> list[list[int]]:
    """Regroup paths so that at each fork the straightest, thickest pair runs on as one curve."""
    edges = _prune_spurs(voxels, _edges(paths))
    around = _neighbours(edges)

    def heading(fork: int, first: int) -> tuple[np.ndarray, float]:
        reach = HEADING_VOXELS + 2 * voxels.radii[fork] / voxels.size
        way = _follow(around, fork, first, reach)
        span = voxels.points[way[-1]] - voxels.points[fork]
        return unit_vectors(span), float(voxels.radii[way[-1]])

    onward: dict[tuple[int, int], int] = {}
    for fork, ways in around.items():
        if len(ways) > 2:
            heads = {way: heading(fork, way) for way in ways}
            scores = {
                (a, b): (1.2 - heads[a][0] @ heads[b][0]) * min(heads[a][1], heads[b][1])
                for a, b in combinations(ways, 2)
            }
            ways = list(max(scores, key=scores.__getitem__))
        if len(ways) == 2:
            onward[ways[0], fork], onward[ways[1], fork] = ways[1], ways[0]

    curves, used = [], set()
    for edge in edges:
        if edge in used:
            continue
        curve = list(edge)
        used.add(edge)
        for _ in range(2):
            while (after := onward.get((curve[-2], curve[-1]))) is not None:
                step = (min(curve[-1], after), max(curve[-1], after))
                if step in used:
                    break
                used.add(step)
                curve.append(after)
            curve.reverse()
        curves.append(curve)
    return curves
