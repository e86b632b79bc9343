"""A mask as a graph of its voxels. Work grows with the mask, not with the scan."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import cKDTree

from neural_anatomy.core.volume import Volume

STEPS = np.array([step for step in product((-1, 0, 1), repeat=3) if any(step)])  # k, j, i
FACES = np.abs(STEPS).sum(1) == 1
EXACT_VOXELS = 6  # deeper voxels are measured against a thinned wall


@dataclass(frozen=True, eq=False)
class Voxels:
    points: np.ndarray  # (n, 3) LPS centres
    radii: np.ndarray  # (n,) mm to the mask's wall
    links: sparse.csr_matrix  # mm between voxels that touch, even at a corner
    size: float  # the edge of a cube with a voxel's volume
    coarsest: float  # a voxel's longest edge

    def pieces(self) -> list["Voxels"]:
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
        return [Voxels(points[s], radii[s], links[s, s], self.size, self.coarsest) for s in spans]

    def weighted(self, costs: np.ndarray) -> sparse.csr_matrix:
        """The links, each times the cost of the voxel that it enters."""
        links, data = self.links, costs[self.links.indices]
        data *= links.data
        return sparse.csr_matrix((data, links.indices, links.indptr), links.shape)

    @cached_property
    def central(self) -> sparse.csr_matrix:
        """Links that are cheap along the middle."""
        return self.weighted(self.radii**-2.0)


def neighbours(mask: Volume) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each voxel's LPS centre, its 26 neighbours' indices (-1 outside), and the steps in mm."""
    padded = np.pad(mask.voxels, 1)
    flat = np.flatnonzero(padded)
    index = np.zeros(padded.size, np.int32)  # pages that no voxel is near are never touched
    index[flat] = np.arange(1, len(flat) + 1)
    strides = np.array([padded[0].size, padded.shape[2], 1])
    table = np.stack([index[flat + offset] for offset in STEPS @ strides], 1) - 1
    ijk = np.transpose(np.unravel_index(flat, padded.shape)[::-1]) - 1
    return mask.to_lps(ijk), table, STEPS[:, ::-1] @ mask.ijk_to_lps[:3, :3].T


def link(table: np.ndarray, steps: np.ndarray) -> sparse.csr_matrix:
    present = table >= 0
    lengths = np.broadcast_to(np.linalg.norm(steps, axis=1), table.shape)[present]
    starts = np.r_[0, np.cumsum(present.sum(1))].astype(table.dtype)
    return sparse.csr_matrix((lengths, table[present], starts), (len(table),) * 2)


def _depths(points: np.ndarray, wall: np.ndarray, reach: float) -> np.ndarray:
    """From each point to the wall, within 3%.

    A deep point is almost equally near to much of the wall, which makes a search slow. So the wall
    is thinned as the reach grows.
    """
    depths, left = np.empty(len(points)), np.arange(len(points))
    while len(left):
        tree = cKDTree(wall, balanced_tree=False, compact_nodes=False)
        depths[left] = tree.query(points[left], eps=0.03, distance_upper_bound=reach)[0]
        left = left[np.isinf(depths[left])]
        if len(left):
            cells = ((wall - wall.min(0)) // (reach / 4)).astype(int).T
            wall = wall[np.unique(np.ravel_multi_index(cells, cells.max(1) + 1), True)[1]]
            reach *= 2
    return depths


def voxels_of(mask: Volume, is_cut: Callable[[np.ndarray], np.ndarray] | None = None) -> Voxels:
    """`is_cut` tells the LPS points where the anatomy runs on, though the mask has ended."""
    points, table, steps = neighbours(mask)
    voxel, face = np.nonzero(table[:, FACES] < 0)
    outward = steps[FACES][face]
    if is_cut and (cut := is_cut(points[voxel] + outward)).mean() < 0.7:
        voxel, outward = voxel[~cut], outward[~cut]
    radii = _depths(points, points[voxel] + outward / 2, EXACT_VOXELS * mask.spacing.max())
    return Voxels(points, radii, link(table, steps), mask.voxel_mm3 ** (1 / 3), mask.spacing.max())


def spread(links: sparse.csr_matrix, sources: np.ndarray | list[int]) -> tuple[np.ndarray, ...]:
    """For each voxel: the cost from the nearest source, the step back, and that source."""
    return dijkstra(links, indices=sources, min_only=True, return_predecessors=True)


def walk_back(previous: np.ndarray, start: int) -> list[int]:
    path = [int(start)]
    while previous[path[-1]] >= 0:
        path.append(int(previous[path[-1]]))
    return path
