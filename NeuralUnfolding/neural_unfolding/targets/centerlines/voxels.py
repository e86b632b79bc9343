"""A mask as a graph of its voxels. Work grows with the mask, not with the scan."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import cKDTree

from neural_anatomy.core.volume import Volume

STEPS = np.array([step for step in product((-1, 0, 1), repeat=3) if any(step)])  # k, j, i
FACES = np.abs(STEPS).sum(1) == 1
CLUMP_VOXELS = 16  # along each edge
CACHED_VOXELS = 4096  # so many rows of neighbours stay in the processor's cache
EXACT_VOXELS = 6  # deeper voxels are measured against a thinned wall


@dataclass(frozen=True, eq=False)
class VoxelGraph:
    """The n voxels of a mask, each linked to its 26 neighbours. Lengths are in mm."""

    points: np.ndarray  # (n, 3) LPS centres
    radii: np.ndarray  # (n,) mm to the mask's wall
    links: sparse.csr_matrix  # mm between voxels that touch, even at a corner
    size: float  # the edge of a cube with a voxel's volume
    coarsest: float  # a voxel's longest edge

    def pieces(self) -> list["VoxelGraph"]:
        """The connected parts, largest first."""
        # Links go both ways, and asking for undirected ones would copy them all.
        count, labels = connected_components(self.links, connection="strong")
        if count == 1:
            return [self]
        labels = np.unique(labels, return_index=True)[1].argsort().argsort()[labels]
        order = np.argsort(labels, kind="stable")
        links, ends = self.links[order][:, order], np.r_[0, np.cumsum(np.bincount(labels))]
        points, radii = self.points[order], self.radii[order]
        spans = [slice(ends[n], ends[n + 1]) for n in np.argsort(-np.diff(ends), kind="stable")]
        return [replace(self, points=points[s], radii=radii[s], links=links[s, s]) for s in spans]

    def weighted(self, costs: np.ndarray) -> sparse.csr_matrix:
        """The links, each times the cost (n,) of the voxel that it enters."""
        links, data = self.links, costs[self.links.indices]
        data *= links.data
        return sparse.csr_matrix((data, links.indices, links.indptr), links.shape)

    @cached_property
    def central(self) -> sparse.csr_matrix:
        """The links, weighted so that shortest paths keep to the middle."""
        return self.weighted(self.radii**-2.0)

    @cached_property
    def tree(self) -> cKDTree:
        """A search tree of the voxels' centres."""
        return cKDTree(self.points, 64, balanced_tree=False, compact_nodes=False)  # quick to build

    def nearest(self, curve: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray]:
        """Assign voxels to their nearest point of an LPS curve (m, 3).

        Returns:
            The indices of at least all voxels within `reach` mm, and of the curve's point for each.
        """
        owners = np.full(len(self.points), -1)
        tree = cKDTree(curve)
        members, centres, radii, offsets = self._clumps
        # A clump has few points that can be nearest, and a product with them beats a search.
        bounds = np.minimum(tree.query(centres)[0] + radii, reach) + radii + 1e-6
        for index, found in enumerate(tree.query_ball_point(centres, bounds, return_sorted=True)):
            if found:
                near = curve.take(found, 0) - centres[index]
                rows = np.vstack([-2 * near.T, np.einsum("nc,nc->n", near, near)])
                owners[members[index]] = np.take(found, (offsets[index] @ rows).argmin(1))
        held = np.flatnonzero(owners >= 0)
        return held, owners[held]

    @cached_property
    def _clumps(self) -> tuple[list[np.ndarray], np.ndarray, np.ndarray, list[np.ndarray]]:
        """For each cube of space: its voxels, their centre and radius, and their offsets with 1."""
        cubes = _cubes(self.points, CLUMP_VOXELS * self.size)
        order = np.argsort(cubes, kind="stable")
        members = np.split(order, np.flatnonzero(np.diff(cubes[order])) + 1)
        points = [self.points.take(each, 0) for each in members]
        centres = np.array([each.mean(0) for each in points])
        offsets = [
            np.c_[each - at, np.ones(len(each))] for each, at in zip(points, centres, strict=True)
        ]
        radii = np.sqrt([np.einsum("nc,nc->n", o, o).max() - 1 for o in offsets])
        return members, centres, radii, offsets


def neighbours(mask: Volume) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List the n voxels of a boolean mask, with their neighbours.

    Returns:
        Their LPS centres (n, 3), their neighbours' indices (n, 26) with -1 outside the mask, and
        the LPS steps to those neighbours (26, 3) in mm.
    """
    padded = np.pad(mask.voxels, 1)
    flat = np.flatnonzero(padded)
    index = np.zeros(padded.size, np.int32)  # pages that no voxel is near are never touched
    index[flat] = np.arange(1, len(flat) + 1)
    strides = np.array([padded[0].size, padded.shape[2], 1])
    table = np.empty((len(flat), len(STEPS)), np.int32)
    for start in range(0, len(flat), CACHED_VOXELS):
        rows = slice(start, start + CACHED_VOXELS)
        table[rows] = index.take(flat[rows, None] + STEPS @ strides) - 1
    ijk = np.transpose(np.unravel_index(flat, padded.shape)[::-1]) - 1
    return mask.to_lps(ijk), table, STEPS[:, ::-1] @ mask.ijk_to_lps[:3, :3].T


def adjacency(table: np.ndarray, steps: np.ndarray) -> sparse.csr_matrix:
    """The sparse (n, n) matrix of mm between neighbours, from `neighbours`'s results."""
    present = table >= 0
    lengths = np.broadcast_to(np.linalg.norm(steps, axis=1), table.shape)[present]
    starts = np.r_[0, np.cumsum(present.sum(1))].astype(table.dtype)
    return sparse.csr_matrix((lengths, table[present], starts), (len(table),) * 2)


def _cubes(points: np.ndarray, edge: float) -> np.ndarray:
    """A number for each point, which those in one cube of space share."""
    cells = [((along - along.min()) / edge).astype(int) for along in points.T]
    return np.ravel_multi_index(cells, [along.max() + 1 for along in cells])


def _depths(points: np.ndarray, wall: np.ndarray, reach: float) -> np.ndarray:
    """From each point to the wall, within 3%.

    A deep point is almost equally near to much of the wall, which makes a search slow. So the wall
    is thinned as the reach grows.
    """
    depths, left = np.empty(len(points)), np.arange(len(points))
    while len(left):
        tree = cKDTree(wall, 48, balanced_tree=False, compact_nodes=False)
        depths[left] = tree.query(points[left], eps=0.03, distance_upper_bound=reach, workers=-1)[0]
        left = left[np.isinf(depths[left])]
        if len(left):
            wall = wall[np.unique(_cubes(wall, reach / 4), True)[1]]
            reach *= 2
    return depths


def voxel_graph(
    mask: Volume, is_cut: Callable[[np.ndarray], np.ndarray] | None = None
) -> VoxelGraph:
    """Build the graph of a mask, with each voxel's distance to its wall.

    Args:
        mask: A boolean volume.
        is_cut: Tells at which LPS points (m, 3) the anatomy runs on, though the mask has ended. No
            wall is counted there.
    """
    points, table, steps = neighbours(mask)
    voxel, face = np.nonzero(table[:, FACES] < 0)
    outward = steps[FACES][face]
    if is_cut and (cut := is_cut(points[voxel] + outward)).mean() < 0.7:
        voxel, outward = voxel[~cut], outward[~cut]
    radii = _depths(points, points[voxel] + outward / 2, EXACT_VOXELS * mask.spacing.max())
    size = mask.voxel_mm3 ** (1 / 3)
    return VoxelGraph(points, radii, adjacency(table, steps), size, mask.spacing.max())


def shortest_paths(
    links: sparse.csr_matrix, sources: np.ndarray | list[int]
) -> tuple[np.ndarray, ...]:
    """Run Dijkstra's search over (n, n) links, from several source voxels at once.

    Returns:
        For each voxel: the cost from the nearest source, its predecessor, and that source.
    """
    return dijkstra(links, indices=sources, min_only=True, return_predecessors=True)


def walk_back(previous: np.ndarray, start: int) -> list[int]:
    """The voxel indices from `start` to its source, given each voxel's predecessor (n,)."""
    path = [int(start)]
    while previous[path[-1]] >= 0:
        path.append(int(previous[path[-1]]))
    return path
