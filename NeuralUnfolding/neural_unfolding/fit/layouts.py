"""Flat layouts of the nodes, found by stress majorisation before there is a sheet.

A sheet that keeps its lengths can bring two points of the image closer in the patient, but never
farther apart. So a good layout keeps every edge's length, and shows no two nodes closer than they
are. Each initial projection is flattened under those two rules. Branches that still cross are then
rotated about their forks. Lengths are in the fit's unit.
"""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist

from neural_unfolding.fit.graph import Graph
from neural_unfolding.fit.initial_projections import initial_projections
from neural_unfolding.targets.target import JUNCTION_UNITS

MAX_PAIRS = 600_000  # of nodes, over all layouts that are optimised at once
FLATTEN_STEPS = 100
MOVE_STEPS = 50
SETTLE_STEPS = 60
MOVE_ROUNDS = 3
MOVED_BRANCHES = 4
EDGE_WEIGHT = 20.0
# These are per unit of a link's length, like EDGE_WEIGHT.
FIRM_WEIGHT = 10.0
TIE_WEIGHT = 8.0
STUMP_GAIN = 3.0
TIED_STRESS = 3.5  # a layout that keeps the pieces together may have this many times the stress
SEARCH_LINK_WEIGHT = 1.0  # stiffer links would trap the search in more local minima
SETTLE_LINK_WEIGHT = 12.0
COHESION = 0.005  # how much a pair that is too far apart counts, beside one that is too close
MOMENTUM = 0.85
CROSSING_FACTOR = 1.0
MIN_DIFFERENCE = 0.03  # in mean relative distance between nodes, below which layouts are one


@dataclass(frozen=True, eq=False)
class Layout:
    """A uv for each node, and how good they are."""

    uv: np.ndarray  # (n, 2)
    stress: float  # how far it breaks the two rules, raised for each crossing
    crossings: np.ndarray  # (n, 2) pairs of edges


def find_crossings(graph: Graph, uv: np.ndarray) -> np.ndarray:
    """(m, 2) indices of edges that cross at the nodes' (n, 2) uv, but not in the patient."""
    first, second = (uv @ [1, 1j])[graph.edges.T]
    along = (second - first).conj()[:, None]
    before, after = ((along * (end - first[:, None])).imag for end in (first, second))
    parts = before * after < 0  # [i, j]: the line of edge i parts the ends of edge j
    pairs = np.argwhere(np.triu(parts & parts.T))
    points = []
    for line, edge in (pairs.T, pairs.T[::-1]):
        share = before[line, edge] / (before[line, edge] - after[line, edge])
        start, end = graph.points[graph.edges[edge].T]
        points.append(start + share[:, None] * (end - start))
    return pairs[np.linalg.norm(points[0] - points[1], axis=1) > JUNCTION_UNITS]


class StressMajorisation:
    """Stress majorisation with momentum, on many layouts at once."""

    def __init__(self, graph: Graph, link_weight: float, tie_weight: float = 0.0) -> None:
        self.graph = graph
        distances = cdist(graph.points, graph.points)
        spacing = float(np.median(graph.node_lengths))
        linked = np.eye(len(distances))
        first, second = graph.edges.T
        linked[first, second] = linked[second, first] = 1
        self.scale = distances + spacing
        links, pulls = graph.links, np.zeros_like(linked)
        # Other pairs weaken with the square of their distance, but these only as a chain would.
        chains = (
            FIRM_WEIGHT * links.is_firm + tie_weight * (links.ties**2 + STUMP_GAIN * links.stumps)
        ) * (1 + links.gaps / spacing)
        strengths = np.maximum(link_weight * links.strengths, chains)
        pulls[tuple(links.pairs.T)] = strengths
        pulls = np.maximum(pulls, pulls.T)
        stiffness = 1 + EDGE_WEIGHT * linked + pulls
        weights = stiffness * (spacing / self.scale) ** 2
        np.fill_diagonal(weights, 0)
        inverse = np.linalg.inv(np.diag(weights.sum(1) + 1e-6) - weights + weights.mean())
        slack = (1 - linked) / self.scale**2  # a pair torn far apart stops pulling
        cohesion = linked + (1 - linked) * (COHESION + pulls) / stiffness
        self.distances, self.weights, self.inverse, self.slack, self.cohesion = np.array(
            [distances, weights, inverse, slack, cohesion], np.float32
        )

    def flatten(self, starts: np.ndarray, steps: int) -> Generator[None, None, list[Layout]]:
        """Minimise the stress of several layouts, and yield at each of the `steps`.

        Args:
            starts: (layouts, n, 2 or 3). A third coordinate is a height, which is brought to zero.
            steps: How many iterations to run.
        """
        uv = starts.astype(np.float32)
        velocity, heights = np.zeros_like(uv), np.abs(uv[..., 2:]).max(1, keepdims=True)
        for step in range(steps):
            yield
            # Squared distances are the inner products of (-2 uv, |uv|^2, 1) with (uv, 1, |uv|^2).
            squares, ones = (uv * uv).sum(2, keepdims=True), np.ones_like(uv[..., :1])
            sides = np.dstack([-2 * uv, squares, ones]), np.dstack([uv, ones, squares])
            sums, stresses = zip(*map(self._pull, *sides), strict=True)
            pulled = np.array(sums)
            gradient = pulled[..., -2, None] * uv - pulled[..., :-2]
            velocity = MOMENTUM * velocity - self.inverse @ gradient
            uv = uv + velocity
            gap = heights * max(0.0, 1 - step / (0.65 * steps)) ** 2
            uv[..., 2:] = uv[..., 2:].clip(-gap, gap)
        layouts, flats = [], uv[..., :2].astype(float)
        for flat, stress in zip(flats, stresses, strict=True):
            crossings = find_crossings(self.graph, flat)
            stress *= 1 + CROSSING_FACTOR * len(crossings)
            layouts.append(Layout(flat, stress, crossings))
        return layouts

    def _pull(self, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, float]:
        """For each node of one layout, its pairs' pulls times their rows of `right`; the stress.

        One layout's matrices stay in the processor's cache, which those of all at once do not.
        """
        apart = np.sqrt(np.abs(left @ right.T) + 1e-4)
        error = apart - self.distances
        over = error * (error > 0)
        pull = error - over + over * self.cohesion / (over * over * self.slack + 1)
        pull *= self.weights
        stress = float(np.vdot(pull, error))
        pull /= apart
        return pull @ right, stress

    def distinct(self, layouts: list[Layout]) -> list[Layout]:
        """The layouts by rising stress, without those that repeat a better one."""
        kept: list[tuple[Layout, np.ndarray]] = []
        for layout in sorted(layouts, key=lambda layout: layout.stress):
            apart = cdist(layout.uv, layout.uv) / self.scale
            if all(np.abs(apart - other).mean() > MIN_DIFFERENCE for _, other in kept):
                kept.append((layout, apart))
        return [layout for layout, _ in kept]


def _components(graph: Graph, edges: np.ndarray) -> np.ndarray:
    links = sparse.csr_matrix((np.ones(len(edges)), edges.T), (len(graph.points),) * 2)
    return csgraph.connected_components(links, directed=False)[1]


def movable_parts(graph: Graph) -> list[tuple[int | None, np.ndarray]]:
    """The branches and connected pieces that a layout may move, smallest first.

    Returns:
        For each, its fork's node, or None for a whole piece, and a mask (n,) of its nodes.
    """
    pieces = _components(graph, graph.edges)
    found: list[tuple[int | None, np.ndarray]] = []
    if pieces.any():
        found += [(None, pieces == piece) for piece in np.unique(pieces)]
    for fork in np.flatnonzero(np.bincount(graph.edges.ravel()) > 2):
        touching = (graph.edges == fork).any(1)
        parts = _components(graph, graph.edges[~touching])
        for part in np.setdiff1d(parts[graph.edges[touching]], parts[fork]):
            found.append((int(fork), parts == part))
    return sorted(found, key=lambda branch: branch[1].sum())


def branch_moves(graph: Graph, layout: Layout) -> np.ndarray:
    """(m, n, 2) copies of a layout, each with one crossing branch rotated or piece shifted."""
    crossed = graph.edges[layout.crossings].ravel()
    flat, variants = layout.uv @ [1, 1j], []
    for fork, nodes in [b for b in movable_parts(graph) if b[1][crossed].any()][:MOVED_BRANCHES]:
        if fork is None:
            lengthwise = np.sqrt(((flat[nodes] - flat[nodes].mean()) ** 2).mean())
            moves = [flat + lengthwise * way for way in (0.6j, -0.6j, 1.5j, -1.5j)]
        else:
            arm = flat - flat[fork]
            flipped = arm.conj() * np.exp(2j * np.angle(arm[nodes].mean()))
            moves = [flat[fork] + moved for moved in (arm * 1j, -flipped, arm * -1j, flipped)]
        variants += [np.where(nodes, moved, flat) for moved in moves]
    return np.stack([np.real(variants), np.imag(variants)], -1)


def flat_layouts(
    graph: Graph, is_rib_cage: bool
) -> Generator[None, None, tuple[list[Layout], bool]]:
    """Find flat layouts of a graph. Yields between steps.

    Returns:
        Distinct layouts, best first, and whether the best keeps the pieces tied together.
    """
    optimiser = StressMajorisation(graph, SEARCH_LINK_WEIGHT)
    # Every target needs nodes of its own, so hundreds of targets leave room for few starts.
    max_starts = max(1, MAX_PAIRS // len(graph.points) ** 2)
    starts = initial_projections(graph, is_rib_cage)[:max_starts]
    layouts = optimiser.distinct((yield from optimiser.flatten(starts, FLATTEN_STEPS)))
    for _ in range(MOVE_ROUNDS if max_starts >= 4 * MOVED_BRANCHES else 0):
        best = layouts[0]
        if not len(best.crossings) or not len(variants := branch_moves(graph, best)):
            break
        layouts = optimiser.distinct(layouts + (yield from optimiser.flatten(variants, MOVE_STEPS)))
        if layouts[0] is best:
            break
    is_tied = is_rib_cage or not _parts_pieces(graph, best := layouts[0])
    if not is_tied:
        # Steep vessels push the pieces of a ring apart, as in a circle of Willis that lacks its
        # communicating arteries. Seen from the feet, the ring is whole, and stiff ties keep it so.
        optimiser = StressMajorisation(graph, SEARCH_LINK_WEIGHT, TIE_WEIGHT)
        (tied,) = yield from optimiser.flatten(graph.points[None], FLATTEN_STEPS)
        is_sound = len(best.crossings) or not len(tied.crossings)
        if is_sound and tied.stress < TIED_STRESS * best.stress:
            return [tied], True
    return layouts, is_tied


def _parts_pieces(graph: Graph, layout: Layout) -> bool:
    """Whether a layout has let go of a link that should hold two pieces together."""
    links = graph.links
    shown, true = (
        np.linalg.norm(np.subtract(*at[links.pairs.T]), axis=1) for at in (layout.uv, graph.points)
    )
    return bool((links.ties * (shown - true) > links.give).any())


def settle(graph: Graph, starts: np.ndarray, is_tied: bool) -> Generator[None, None, list[Layout]]:
    """Relax (layouts, n, 2) uv on a finer graph, with tight links. Yields between steps."""
    return StressMajorisation(graph, SETTLE_LINK_WEIGHT, TIE_WEIGHT if is_tied else 0).flatten(
        starts, SETTLE_STEPS
    )
