"""Links: the gaps between curves that must keep their size, so that anatomy keeps its place.

Edges keep a curve whole, but leave two curves that do not touch free to drift apart. A link is a
spring across such a gap. One that cannot be kept lets go, and `partings.py` then reports it.
Lengths are in the fit's unit.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

from neural_anatomy.core.polylines import unit_vectors

NEAR_UNITS = 12.0  # only separate pieces are linked over a wider gap
DETOUR = 5.0  # a gap is linked if the way round by curves and links is this many times as long,
DETOUR_UNITS = 12.0  # and longer by this much too
TIE_REACH = 1.4  # pieces are also tied where they lie up to this many times their least gap apart,
TIE_DETOUR = 3.0  # and the way round is this many times as long
FADE_SHARE = 0.6  # a link has full strength once it is this far within the limits
TIE_FADE = 0.2  # the same, for the way round of a tie
STUMP_UNITS = 12.0  # this much of a piece shows whether it points at a gap
STUMP_COSINES = (0.5, 0.65)  # from no stump to a whole one
SPECK_UNITS = 25.0  # a shorter piece counts as less of a stump
PARTED_GIVES = 2.0  # a link that is stretched by this many times its give is parted
GIVE_UNITS = 1.5  # a link lets go when it is stretched by about this,
GIVE_SHARE = 0.4  # plus this share of its length


@dataclass(frozen=True, eq=False)
class Links:
    """Springs between nodes of a graph, with one entry in each array for each."""

    pairs: np.ndarray  # (n, 2) node indices
    gaps: np.ndarray  # the distance between the curves there, which the nodes only approximate
    is_firm: np.ndarray  # True where anatomy joins them: across an occlusion, and along the spine
    # These run from 0 to 1. They fade near each limit, so that no link comes or goes abruptly.
    strengths: np.ndarray  # how far it closes a long way round
    ties: np.ndarray  # how far it holds two pieces together
    stumps: np.ndarray  # how far it is a tie that goes on from a stump, as across an occlusion

    @property
    def give(self) -> np.ndarray:
        """How far each link stretches before it lets go."""
        return GIVE_UNITS + GIVE_SHARE * self.gaps

    def are_kept(self, uv: np.ndarray) -> np.ndarray:
        """Whether each link is short of parted, at the nodes' (n, 2) uv."""
        return (
            np.linalg.norm(np.subtract(*uv[self.pairs.T]), axis=1)
            < self.gaps + PARTED_GIVES * self.give
        )


NO_LINKS = Links(
    np.zeros((0, 2), int), np.zeros(0), np.zeros(0, bool), np.zeros(0), np.zeros(0), np.zeros(0)
)


def _local_minima(gaps: np.ndarray, counts: list[int]) -> np.ndarray:
    """Which (n, n) gaps would widen with a step along either curve. Those have `counts` sites."""
    owners, sites = np.repeat(np.arange(len(counts)), counts), np.arange(len(gaps))
    is_least = np.ones(gaps.shape, bool)
    for step in (-1, 1):
        beside = (sites + step).clip(0, len(sites) - 1)
        is_least &= gaps <= gaps[np.where(owners[beside] == owners, beside, sites)]
    return is_least & is_least.T


def _stump_share(points: np.ndarray, pair: tuple[int, int], ways: np.ndarray) -> float:
    """From 0 to 1, how plainly one of two pieces tapers towards the gap between them.

    Args:
        points: (n, 3) sites.
        pair: The site on each side of the gap.
        ways: (n, n) distances along curves, which are infinite between pieces.
    """
    cosines, sizes = [], []
    for site, opposite in (pair, pair[::-1]):
        spans = points[ways[site] < STUMP_UNITS] - points[site]
        behind = spans @ unit_vectors(points[site] - points[opposite])
        cosines.append(behind.sum() / (np.linalg.norm(spans, axis=1).sum() + 1e-9))
        sizes.append(ways[site, np.isfinite(ways[site])].max() / SPECK_UNITS)
    return float(np.interp(max(cosines), STUMP_COSINES, (0, 1)) * min(1, *sizes) ** 2)


def find_links(
    points: np.ndarray, edges: np.ndarray, firm: np.ndarray, curves: Sequence[np.ndarray]
) -> Links:
    """Link every piece to the rest, and close every narrow gap that is a long way round.

    This is a greedy spanner: the narrowest such gap is linked, which shortens the way round its
    neighbours, until none is left.

    Args:
        points: (n, 3) nodes.
        edges: (e, 2) indices of the nodes that curves join.
        firm: (f, 2) indices of the nodes that are linked in any case.
        curves: For each curve in order, the indices of the nodes at which other links may start.
    """
    sites, joined = np.concatenate(curves), np.r_[edges, firm]
    lengths = np.linalg.norm(np.subtract(*points[joined.T]), axis=1) + 1e-9
    network = sparse.csr_matrix((lengths, joined.T), (len(points),) * 2)
    ways = dijkstra(network, directed=False, indices=sites)[:, sites].astype(np.float32)
    along_curves = ways
    gaps = cdist(points[sites], points[sites]).astype(np.float32) + 1e-6
    is_narrowest = _local_minima(gaps, list(map(len, curves)))
    longest = np.where(gaps < NEAR_UNITS, DETOUR * gaps + DETOUR_UNITS, np.finfo(np.float32).max)
    least = np.zeros_like(gaps)  # between two sites' pieces, once a link has joined them
    found, shares = [], [(1.0, 0.0, 0.0)] * len(firm)
    while (is_open := (ways > longest) & is_narrowest).any():
        pair = first, second = divmod(int(np.where(is_open, gaps, np.inf).argmin()), len(sites))
        way, gap = float(ways[pair]), float(gaps[pair])
        through = ways[first, :, None] + gap + ways[second]
        ways, before = np.minimum(ways, np.minimum(through, through.T)), ways
        found.append(sites[[first, second]])
        if np.isinf(way):
            least[np.isinf(before) & np.isfinite(ways)] = gap
            longest = np.where(gaps < TIE_REACH * least, TIE_DETOUR * gaps + DETOUR_UNITS, longest)
            strength = tie = 1.0
        else:
            margin = min(way / (DETOUR * gap + DETOUR_UNITS), NEAR_UNITS / gap) - 1
            strength = np.clip(margin / FADE_SHARE, 0, 1)
            detour = np.interp(way / (TIE_DETOUR * gap + DETOUR_UNITS), (1, 1 + TIE_FADE), (0, 1))
            tie = min(detour, np.interp(least[pair] / gap, (1 / TIE_REACH, 1), (0, 1)))
        shares.append((strength, tie, tie**4 * _stump_share(points[sites], pair, along_curves)))
    pairs = np.array([*firm, *found], int).reshape(-1, 2)
    widths = np.linalg.norm(np.subtract(*points[pairs.T]), axis=1)
    is_firm = np.arange(len(pairs)) < len(firm)
    return Links(pairs, widths, is_firm, *np.reshape(shares, (-1, 3)).T)
