"""The data term: the distance from each node to its own uv on the sheet.

Each uv slides as the sheet moves, which replaces a search for the nearest sample. Edge springs hold
neighbours at their true distance, so a curve cannot jump to another part of the sheet. Lengths are
in the fit's unit.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from neural_unfolding.fit.fast.weights import Weights
from neural_unfolding.fit.graph import Graph
from neural_unfolding.fit.sheet import Sheet

HUBER_UNITS = 5.0  # beyond this distance a node pulls no harder, so one miss spoils little else
GRIP_UNITS = 0.9  # about this far off the sheet, where a miss begins to show, a node pulls harder
SHORTEST_EDGE_UNITS = 0.5
SHORTEST_LINK_UNITS = 2.0
FIRM_LINK_SHARE = 0.16  # of the stiffness of an edge of the same length
GAP_SHARE = 0.8  # an occlusion is nearly as stiff as the vessel that it stands for
WIDEST_BAND = 64  # above this, the chords cost more time than they are worth
CHORD_SHARE = 0.3
TIE_SHARE = 0.02  # a stiffer tie would pull steep vessels off the sheet
LOOSE_LINK_UNITS = 0.07  # the same share for other links is this over their length


@dataclass(frozen=True, eq=False)
class DataTermValue:
    """The data term of one sheet, for n nodes."""

    uv: np.ndarray  # (n, 2), after sliding
    energy: float
    gradient: np.ndarray  # (3, coefficients)
    frames: np.ndarray  # (n, 3, 3), as from Sheet.frames
    weights: np.ndarray  # (n,) each node's stiffness under the robust loss
    distances: np.ndarray  # (n,) to each node from the sheet at its uv


def _ordering(pairs: np.ndarray, count: int) -> np.ndarray:
    """An order of `count` nodes in which the (m, 2) joined pairs stand near each other."""
    return reverse_cuthill_mckee(sparse.csr_matrix((np.ones(len(pairs)), pairs.T), (count, count)))


def _band(pairs: np.ndarray, count: int) -> int:
    """The band of the system for all uv, with the nodes in that order."""
    ranks = np.argsort(_ordering(pairs, count))[pairs]
    return 2 * int(np.abs(np.diff(ranks)).max(initial=0)) + 2


class DataTerm:
    """A pseudo-Huber loss on the distances to the nodes, with edge, link and tether springs.

    Args:
        graph: The nodes, their edges and their links.
        is_kept: For each link, whether the layout has kept it. Those that are firm or ties then
            never let go.
    """

    def __init__(self, graph: Graph, is_kept: np.ndarray | bool = False) -> None:
        self.graph, links = graph, graph.links
        # Without the chords, the nodes would zigzag to hide a stretch that the sheet shortens.
        edges = np.r_[graph.edges, graph.chords]
        if graph.cage or _band(np.r_[edges, links.pairs], len(graph.points)) > WIDEST_BAND:
            edges = graph.edges  # ribs bend too gently to need them
        lengths = np.linalg.norm(np.subtract(*graph.points[edges.T]), axis=1)
        springs = 1 / np.maximum(lengths, SHORTEST_EDGE_UNITS)
        springs[len(graph.edges) :] *= CHORD_SHARE
        pairs, self.lengths = np.r_[edges, links.pairs], np.r_[lengths, links.gaps]
        gaps = np.maximum(links.gaps, SHORTEST_LINK_UNITS)
        shares = LOOSE_LINK_UNITS / gaps * links.strengths + FIRM_LINK_SHARE * links.is_firm
        shares += is_kept * (TIE_SHARE * links.ties**2 + GAP_SHARE * links.stumps)
        if not graph.cage:
            shares += is_kept * GAP_SHARE * links.is_firm
        self.stiffness = np.r_[springs, shares / gaps]
        gives = links.give / (1.001 - is_kept * np.maximum(links.is_firm, links.ties))
        self.give = np.r_[np.full(len(edges), np.inf), gives]
        count = len(graph.points)
        self.first, self.second = pairs.T
        self.order = _ordering(pairs, count)
        self.rank = np.argsort(self.order)
        # Where each 2x2 block goes in the lower band of the system for all uv.
        ends = self.rank[pairs]
        rows = np.r_[self.rank, ends[:, 0], ends[:, 1], ends.max(1)]
        columns = np.r_[self.rank, ends[:, 0], ends[:, 1], ends.min(1)]
        rows, columns = np.broadcast_arrays(
            2 * rows[:, None, None] + [[0], [1]], 2 * columns[:, None, None] + [[0, 1]]
        )
        self.band = int((rows - columns).max()) + 1
        self.size = 2 * count * self.band
        slots = columns * self.band + rows - columns
        self.slots = np.where(rows < columns, self.size, slots).ravel()
        self.edge_slots = (2 * self.rank[pairs.T][..., None] + [0, 1]).ravel()

    def evaluate(
        self, sheet: Sheet, uv: np.ndarray, rest_uv: np.ndarray, weights: Weights
    ) -> DataTermValue:
        """Slide the nodes' uv by one step, and then compute the energy and its gradient.

        Args:
            sheet: The current sheet.
            uv: (n, 2) of the nodes.
            rest_uv: (n, 2) to which the nodes are tethered.
            weights: Of the target, edge and tether terms.
        """
        tethers = weights.tether * self.graph.node_lengths
        springs = weights.edge * self.stiffness
        uv = uv + self._slide(sheet, uv, rest_uv, weights, springs, tethers)
        frames = sheet.frames(uv)
        residuals, distances, stiffness = self._residuals(frames, weights)
        stretch = self._edges(uv)[1] - self.lengths
        softened = np.sqrt(1 + (distances / HUBER_UNITS) ** 2) - 1
        gripped = weights.grip * GRIP_UNITS**2 / 4 * np.log1p((distances / GRIP_UNITS) ** 4)
        energy = weights.target * self.graph.node_lengths @ (HUBER_UNITS**2 * softened + gripped)
        energy += springs @ (stretch**2 * self._hold(stretch)) / 2
        energy += (tethers @ (uv - rest_uv) ** 2).sum() / 2
        gradient = sheet.support(uv).T @ (residuals * stiffness[:, None])
        return DataTermValue(uv, float(energy), gradient.T, frames, stiffness, distances)

    def _residuals(self, frames: np.ndarray, weights: Weights) -> tuple[np.ndarray, ...]:
        residuals = frames[:, 0] - self.graph.points
        squares = np.einsum("nc,nc->n", residuals, residuals)
        near = squares / GRIP_UNITS**2
        shares = 1 / np.sqrt(1 + squares / HUBER_UNITS**2) + weights.grip * near / (1 + near**2)
        return residuals, np.sqrt(squares), weights.target * self.graph.node_lengths * shares

    def _hold(self, stretch: np.ndarray) -> np.ndarray:
        """Geman and McClure's factor: 1 for an edge, and falling to 0 as a link lets go."""
        return 1 / (1 + (stretch / self.give) ** 2)

    def _edges(self, uv: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        spans = uv.take(self.first, 0) - uv.take(self.second, 0)
        lengths = np.hypot(*spans.T) + 1e-9
        return spans / lengths[:, None], lengths

    def _slide(
        self,
        sheet: Sheet,
        uv: np.ndarray,
        rest_uv: np.ndarray,
        weights: Weights,
        springs: np.ndarray,
        tethers: np.ndarray,
    ) -> np.ndarray:
        """One damped Gauss-Newton step (n, 2) for all uv together, with the sheet held still."""
        frames = sheet.frames(uv)
        residuals, distances, stiffness = self._residuals(frames, weights)
        tangents = frames[:, 1:]
        # Far from a bent sheet, a full Gauss-Newton step overshoots.
        damping = 0.02 + tethers / stiffness + distances / sheet.cell
        own = np.einsum("nic,njc->nij", tangents, tangents) + damping[:, None, None] * np.eye(2)
        along, lengths = self._edges(uv)
        springs = springs * self._hold(lengths - self.lengths) ** 2
        tension = np.maximum(1 - self.lengths / lengths, 0)[:, None, None]
        edge = (1 - tension) * along[:, None] * along[..., None] + tension * np.eye(2)
        edge *= springs[:, None, None]
        blocks = np.concatenate([own * stiffness[:, None, None], edge, edge, -edge])
        band = np.bincount(self.slots, blocks.ravel(), self.size + 1)[:-1].reshape(-1, self.band)
        forces = (along * (springs * (lengths - self.lengths))[:, None]).ravel()
        gradient = np.einsum("nic,nc->ni", tangents, residuals * stiffness[:, None])
        gradient += tethers[:, None] * (uv - rest_uv)
        gradient = gradient.take(self.order, 0).ravel()
        gradient += np.bincount(self.edge_slots, np.concatenate([forces, -forces]), uv.size)
        step = linalg.solveh_banded(band.T, -gradient, lower=True, check_finite=False)
        return step.reshape(-1, 2).take(self.rank, 0)
