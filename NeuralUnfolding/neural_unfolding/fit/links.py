"""Links: the gaps between curves that must keep their size, so that anatomy keeps its place.

Edges keep a curve whole, but leave two curves that do not touch free to drift apart. A link is a
spring across such a gap. One that cannot be kept lets go, and `partings.py` then reports it.
Lengths are in the fit's unit.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist

NEAR_UNITS = 12.0  # only separate pieces are linked over a wider gap
DETOUR = 5.0  # a gap is linked if the way round by curves and links is this many times as long,
DETOUR_UNITS = 12.0  # and longer by this much too
FADE_SHARE = 0.6  # a link has full strength once it is this far within both limits
GIVE_UNITS = 1.5  # a link lets go when it is stretched by about this,
GIVE_SHARE = 0.4  # plus this share of its length


@dataclass(frozen=True, eq=False)
class Links:
    """Springs between nodes of a graph, with one entry in each array for each."""

    pairs: np.ndarray  # (n, 2) node indices
    gaps: np.ndarray  # the distance between the curves there, which the nodes only approximate
    is_firm: np.ndarray  # True where anatomy joins them: across an occlusion, and along the spine
    # From 0 to 1. A link fades as it nears a limit, so that its coming and going changes nothing.
    strengths: np.ndarray

    @property
    def give(self) -> np.ndarray:
        """How far each link stretches before it lets go."""
        return GIVE_UNITS + GIVE_SHARE * self.gaps


NO_LINKS = Links(np.zeros((0, 2), int), np.zeros(0), np.zeros(0, bool), np.zeros(0))


def find_links(points: np.ndarray, edges: np.ndarray, firm: np.ndarray, sites: np.ndarray) -> Links:
    """Link every piece to the rest, and close every narrow gap that is a long way round.

    This is a greedy spanner: the narrowest such gap is linked, which shortens the way round its
    neighbours, until none is left.

    Args:
        points: (n, 3) nodes.
        edges: (e, 2) indices of the nodes that curves join.
        firm: (f, 2) indices of the nodes that are linked in any case.
        sites: The indices of the nodes at which other links may start.
    """
    joined = np.r_[edges, firm]
    lengths = np.linalg.norm(np.subtract(*points[joined.T]), axis=1) + 1e-9
    network = sparse.csr_matrix((lengths, joined.T), (len(points),) * 2)
    ways = dijkstra(network, directed=False, indices=sites)[:, sites].astype(np.float32)
    gaps = cdist(points[sites], points[sites]).astype(np.float32)
    longest = np.where(gaps < NEAR_UNITS, DETOUR * gaps + DETOUR_UNITS, np.finfo(np.float32).max)
    found, strengths = [], [1.0] * len(firm)
    while (is_open := ways > longest).any():
        first, second = divmod(int(np.where(is_open, gaps, np.inf).argmin()), len(sites))
        found.append(sites[[first, second]])
        way, gap = ways[first, second], gaps[first, second]
        margin = min(way / longest[first, second], NEAR_UNITS / (gap + 1e-6)) - 1
        strengths.append(1.0 if np.isinf(way) else min(1.0, margin / FADE_SHARE))
        through = ways[first, :, None] + gaps[first, second] + ways[second]
        ways = np.minimum(ways, np.minimum(through, through.T))
    pairs = np.array([*firm, *found], int).reshape(-1, 2)
    widths = np.linalg.norm(np.subtract(*points[pairs.T]), axis=1)
    return Links(pairs, widths, np.arange(len(pairs)) < len(firm), np.array(strengths))
