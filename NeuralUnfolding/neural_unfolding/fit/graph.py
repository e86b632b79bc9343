"""The targets as a bounded number of nodes, with edges along curves and across junctions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import cKDTree

from neural_anatomy.core.polylines import interpolate, resample
from neural_unfolding.fit.ends import Ends, free_ends
from neural_unfolding.fit.links import NO_LINKS, Links, find_links
from neural_unfolding.fit.rib_cage import RibCage, find_rib_cage
from neural_unfolding.targets.target import Target, find_junctions

FIT_NODES = (900, 1.0)  # about how many the fast method uses, and their least spacing
LINK_SITES = 300  # about the most nodes that are searched for links
LONE_POINT_UNITS = 3.0  # a lone point counts as much as this length of curve
TIGHT_RADIUS_UNITS = 10.0  # the radius of curvature of cerebral vessels
MAX_RADIUS_RATIO = 8.0
LINKED_SPACINGS = 2.2  # unordered nodes closer than this are taken to lie on one structure


@dataclass(frozen=True, eq=False)
class Graph:
    """The nodes of all targets, grouped by target. Lengths are in the fit's unit."""

    points: np.ndarray  # (n, 3)
    node_lengths: np.ndarray  # (n,) the length of curve that each node stands for
    edges: np.ndarray  # (e, 2) node indices
    starts: np.ndarray  # where each target's nodes start, and then n
    ends: Ends
    links: Links = NO_LINKS
    cage: RibCage | None = None  # if the curves are ribs. Only the fine graph has it.

    @property
    def lengths(self) -> np.ndarray:
        """(e,) the length of each edge in the patient."""
        return np.linalg.norm(np.subtract(*self.points[self.edges.T]), axis=1)

    @property
    def chords(self) -> np.ndarray:
        """(c, 2) the nodes on both sides of each inner node of a curve."""
        steps = self.edges[(np.diff(self.edges) == 1)[:, 0]]
        starts = np.intersect1d(steps[:, 0], steps[:, 0] - 1)
        chords = starts[:, None] + np.array([0, 2])
        return chords[np.equal(*self.owners[chords.T])]

    @property
    def end_nodes(self) -> np.ndarray:
        """The index of the node at each free end."""
        return _end_nodes(self.ends, self.starts)

    @property
    def owners(self) -> np.ndarray:
        """(n,) the index of each node's target."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    def split(self, values: np.ndarray) -> tuple[np.ndarray, ...]:
        """Split an array with a row for each node into one array for each target."""
        return tuple(np.split(values, self.starts[1:-1]))


def _end_nodes(ends: Ends, starts: np.ndarray) -> np.ndarray:
    return starts[ends.curves + ends.sides] - ends.sides


def transfer_uv(
    target: Target, nodes: np.ndarray, uv: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """Transfer uv from one set of a target's samples to another.

    A curve interpolates along its length, so both sets must be evenly spaced. Other targets take
    the nearest sample's uv.

    Args:
        target: What both sets sample.
        nodes: (n, 3) samples with known uv.
        uv: (n, 2) of those.
        others: (m, 3) samples in the same unit.

    Returns:
        (m, 2) uv.
    """
    if target.is_curve:
        return interpolate(np.linspace(0, 1, len(others)), np.linspace(0, 1, len(nodes)), uv)
    return uv[cKDTree(nodes).query(others)[1]]


def radius_ratio(graph: Graph) -> float:
    """How gently the targets bend: their mean radius of curvature over a cerebral vessel's.

    It is 1 for those vessels and about 6 for ribs. The radius counts as no more than the targets'
    own size.
    """
    ends = np.r_[graph.edges, graph.edges[:, ::-1]]
    spans = np.subtract(*graph.points[ends.T])
    lengths = np.linalg.norm(spans, axis=1) + 1e-9
    turns = np.zeros_like(graph.points)
    np.add.at(turns, ends[:, 0], spans / lengths[:, None])
    count = len(graph.points)
    is_interior = np.bincount(ends[:, 0], minlength=count) == 2
    steps = np.bincount(ends[:, 0], lengths / 2, count)[is_interior]
    turning = np.linalg.norm(turns[is_interior], axis=1).sum() + 1e-9
    radius = steps.sum() / turning if is_interior.any() else np.inf
    size = float(np.linalg.norm(graph.points.std(0)))
    return float(np.clip(min(radius, size) / TIGHT_RADIUS_UNITS, 1, MAX_RADIUS_RATIO))


def farthest_point_sample(points: np.ndarray, count: int) -> np.ndarray:
    """At most `count` well-spread points (count, 3) of a cloud (n, 3), whatever its order."""
    if len(points) > 20 * count:
        cells = np.floor(points / (np.ptp(points, axis=0).max() / count + 1e-9)).astype(np.int64)
        points = points[np.unique(cells, axis=0, return_index=True)[1]]
        points = points[:: max(1, len(points) // (20 * count))]
    gaps = np.linalg.norm(points - points.mean(0), axis=1) + np.ptp(points) + 1
    chosen: list[np.ndarray] = []
    while len(chosen) < count and gaps.max() > 0:
        chosen.append(points[gaps.argmax()])
        gaps = np.minimum(gaps, np.linalg.norm(points - chosen[-1], axis=1))
    return np.array(chosen)


def spanning_forest(points: np.ndarray, reach: float) -> np.ndarray:
    """(e, 2) index pairs: the minimum spanning forest of (n, 3) points, to `reach` apart."""
    gaps, nearest = cKDTree(points).query(points, 9, distance_upper_bound=reach)
    rows, ranks = np.nonzero(np.isfinite(gaps) & (gaps > 0))
    links = sparse.csr_matrix((gaps[rows, ranks], (rows, nearest[rows, ranks])), (len(points),) * 2)
    return np.transpose(minimum_spanning_tree(links).nonzero())


def covered_length(target: Target, unit: float) -> float:
    """The length of curve that a target stands for, in the fit's unit of `unit` mm."""
    if target.is_curve:
        return target.length / unit
    cells = np.unique(np.floor(target.points / unit), axis=0)
    gaps = cKDTree(cells).query(cells, 2)[0][:, 1]
    return float(np.minimum(gaps, LONE_POINT_UNITS).sum())


def build_graphs(
    targets: Sequence[Target], unit: float, *sizes: tuple[int, float]
) -> tuple[Graph, ...]:
    """Sample the targets as graphs, at one or more resolutions.

    Args:
        targets: In mm.
        unit: Millimetres in the fit's unit.
        *sizes: For each graph, a rough number of nodes and their least spacing in that unit. The
            finest comes first, since the others take its links.
    """
    junctions = find_junctions(targets, unit)
    ends = free_ends(targets, junctions, unit)
    lengths = np.array([covered_length(target, unit) for target in targets])
    curves = np.flatnonzero([target.is_curve for target in targets])

    def build(count: int, least_spacing: float) -> Graph:
        spacing = max(sum(lengths) / count, least_spacing)
        nodes = [
            resample(t.points / unit, spacing)
            if t.is_curve
            else farthest_point_sample(t.points / unit, int(np.ceil(length / spacing)))
            for t, length in zip(targets, lengths, strict=True)
        ]
        points, starts = np.concatenate(nodes), np.cumsum([0, *map(len, nodes)])
        edges: set[tuple[int, int]] = set()
        for target, start, end in zip(targets, starts, starts[1:], strict=False):
            if target.is_curve:
                edges.update((node, node + 1) for node in range(start, end - 1))
            else:
                forest = start + spanning_forest(points[start:end], LINKED_SPACINGS * spacing)
                edges.update(map(tuple, forest.tolist()))
        for curve, end, other, share in junctions:
            first = starts[curve] + end * (len(nodes[curve]) - 1)
            second = starts[other] + round(share * (len(nodes[other]) - 1))
            edges.add((min(first, second), max(first, second)))
        counts = np.diff(starts)
        pairs = np.array(sorted(edges), int).reshape(-1, 2)
        return Graph(points, np.repeat(lengths / counts, counts), pairs, starts, ends)

    fine = _linked(build(*sizes[0]), curves)
    return fine, *(_with_links_of(fine, build(*size)) for size in sizes[1:])


def _with_links_of(fine: Graph, graph: Graph) -> Graph:
    """A coarser graph of the same targets, with each link moved to its nearest nodes."""
    owners = fine.owners[fine.links.pairs]
    shares = (fine.links.pairs - fine.starts[owners]) / (np.diff(fine.starts)[owners] - 1)
    pairs = graph.starts[owners] + np.rint(shares * (np.diff(graph.starts)[owners] - 1))
    return replace(graph, links=replace(fine.links, pairs=pairs.astype(int)))


def _linked(graph: Graph, curves: np.ndarray) -> Graph:
    """The graph with its links and any rib cage. `curves` are the indices of those targets."""
    if not len(curves):
        return graph
    nodes = [np.arange(*graph.starts[curve : curve + 2]) for curve in curves]
    cage = find_rib_cage(graph.points, nodes)
    firm = cage.head_pairs() if cage else graph.end_nodes[graph.ends.facing()]
    stride = 1 + sum(map(len, nodes)) // LINK_SITES
    sites = [np.r_[curve[:-1:stride], curve[-1]] for curve in nodes]
    links = find_links(graph.points, graph.edges, firm, sites)
    return replace(graph, links=links, cage=cage)
