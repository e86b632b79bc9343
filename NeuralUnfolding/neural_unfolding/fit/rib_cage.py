"""Recognising ribs among the curves by their shape alone, and where they hang from the spine."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.spatial.distance import cdist

from neural_anatomy.core.polylines import step_lengths, unit_vectors
from neural_unfolding.fit.orientation import BACK

FEWEST_RIBS = 3
RIB_UNITS = 100.0  # shorter curves may be ribs too, but do not show that there is a rib cage
RIB_BOW = 0.12  # seen from the feet, a rib leaves its chord by more than this share of it
LEVEL_SHARE = 0.6  # seen from the feet, a rib keeps more than this share of its length
HEAD_REACH = 0.4  # of a rib's chord: heads lie this near the midline
HEAD_DEPTH = 0.75  # and this near the back, since the spine curves forwards at both ends
WALL_UNITS = 2.0  # the pleura bulges between ribs, so the sheet keeps this far outside their chord
MAX_RISE_UNITS = 20.0
SLACK_SHARE = 0.8  # under 1, or slack would gather in one space
WIDEST_SPACE = 2.5  # of the usual gap between two ribs
ARCH_SHARES = np.array([0.25, 0.5, 0.75])  # how far across a gap the springs are
SPINE_RISE = 0.2  # of the gap between two heads. A higher arch would make that gap too wide.
NECK_RISE = 0.2  # of the gap from a head to the spine


@dataclass(frozen=True, eq=False)
class RibCage:
    """The ribs that reach the spine, as indices of a graph's nodes."""

    points: np.ndarray  # (n, 3) all nodes
    sides: tuple[list[np.ndarray], ...]  # each side's ribs from the top, each from its head
    spine: np.ndarray  # the nodes of the curves that run down between the heads, if any

    def head_pairs(self) -> np.ndarray:
        """(m, 2) nodes: a rigid ladder of the heads, and of any spine."""
        along = [(upper[0], lower[0]) for side in self.sides for upper, lower in pairwise(side)]
        pairs = np.r_[along, self._across(2), self._nearest(self._heads, self.spine, 1)]
        return np.unique(np.sort(pairs), axis=0)

    def wall(self, uv: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the sheet should pass between the ribs, from the nodes' (n, 2) uv.

        Ribs that fan out in the image leave slack in the sheet between them, which must arch
        outwards and not into the lung. Between the heads it arches forwards, into the vertebrae.

        Returns:
            (m, 2) uv, and the (m, 3) points that they should show.
        """
        pairs = self._intercostal_pairs
        middles, spans = self.points[pairs].mean(1), np.subtract(*self.points[pairs.T])
        gaps = np.linalg.norm(spans, axis=1)
        slack = np.maximum(np.linalg.norm(np.subtract(*uv[pairs.T]), axis=1) - gaps, 0)
        rises = SLACK_SHARE * np.sqrt(3 / 8 * gaps * slack)  # a parabola this high takes it up
        outwards = unit_vectors(np.cross(np.cross(spans, middles - self.points.mean(0)), spans))
        apexes = outwards * (WALL_UNITS + np.minimum(rises, MAX_RISE_UNITS))[:, None]
        if len(self.spine):  # round the back of the lung, as the neck of a rib runs
            necks, rise = self._nearest(self._heads, self.spine, 1), NECK_RISE
        else:
            necks, rise = self._across(1), -SPINE_RISE
        widths = np.linalg.norm(np.subtract(*self.points[necks.T]), axis=1)
        pairs, apexes = np.r_[pairs, necks], np.r_[apexes, np.outer(rise * widths, BACK)]
        shares = np.c_[ARCH_SHARES, 1 - ARCH_SHARES]
        goals = shares @ self.points[pairs] + 4 * shares.prod(1, keepdims=True) * apexes[:, None]
        return (shares @ uv[pairs]).reshape(-1, 2), goals.reshape(-1, 3)

    @property
    def _heads(self) -> np.ndarray:
        return np.array([rib[0] for side in self.sides for rib in side])

    @cached_property
    def _intercostal_pairs(self) -> np.ndarray:
        """(m, 2) nodes that face each other from neighbouring ribs."""
        ribs = [sorted(pair, key=len) for side in self.sides for pair in pairwise(side)]
        pairs = np.concatenate(
            [self._nearest(longer[::-2], shorter, 1) for shorter, longer in ribs]
        )
        gaps = np.linalg.norm(np.subtract(*self.points[pairs.T]), axis=1)
        return pairs[gaps < WIDEST_SPACE * np.median(gaps)]

    def _across(self, count: int) -> np.ndarray:
        """(m, 2) nodes: each head with its `count` nearest on the other side."""
        if len(self.sides) < 2:
            return np.zeros((0, 2), int)
        left, right = (np.array([rib[0] for rib in side]) for side in self.sides)
        return np.r_[self._nearest(left, right, count), self._nearest(right, left, count)]

    def _nearest(self, nodes: np.ndarray, others: np.ndarray, count: int) -> np.ndarray:
        nearest = others[cdist(self.points[nodes], self.points[others]).argsort(1)[:, :count]]
        return np.c_[nodes.repeat(nearest.shape[1]), nearest.ravel()]


def _is_level(curve: np.ndarray) -> bool:
    return bool(step_lengths(curve[:, :2]).sum() > LEVEL_SHARE * step_lengths(curve).sum())


def _is_long_arc(curve: np.ndarray) -> bool:
    flat = (curve - curve[0])[:, :2] @ [1, 1j]
    bow = np.abs((flat * flat[-1].conj()).imag).max() / (abs(flat[-1]) ** 2 + 1e-9)
    return bool(step_lengths(curve).sum() > RIB_UNITS and bow > RIB_BOW)


def find_rib_cage(points: np.ndarray, curves: Sequence[np.ndarray]) -> RibCage | None:
    """Find a stack of level arcs that start from one column at the back, on either side or both.

    Args:
        points: (n, 3) nodes, along the LPS axes and in the fit's unit.
        curves: The node indices of each curve, in order.
    """
    level = [curve for curve in curves if _is_level(points[curve])]
    arcs = [curve for curve in level if _is_long_arc(points[curve])]
    if len(arcs) < max(FEWEST_RIBS, len(level) / 4):
        return None
    ends = points[[curve[[0, -1]] for curve in arcs]]
    backs = ends[np.arange(len(ends)), ends[..., 1].argmax(1)]
    spans = (ends[:, 1] - ends[:, 0])[:, :2]
    column = np.percentile(backs[:, :2], (25, 75), axis=0).mean(0)
    reach = np.percentile(np.linalg.norm(spans, axis=1), 75) * np.array([HEAD_REACH, HEAD_DEPTH])

    def offsets(nodes: np.ndarray) -> np.ndarray:
        """How far nodes lie from the column, where 1 is as far as a head may."""
        return np.linalg.norm((points[nodes, :2] - column) / reach, axis=-1)

    ribs = [curve[:: 1 if np.subtract(*offsets(curve[[0, -1]])) < 0 else -1] for curve in level]
    ribs = sorted((rib for rib in ribs if offsets(rib[0]) < 1), key=lambda rib: -points[rib[0], 2])
    is_left = [points[rib, 0].mean() > points[rib[0], 0] for rib in ribs]
    sides = [[r for r, left in zip(ribs, is_left, strict=True) if left == s] for s in (True, False)]
    steps = np.concatenate([np.diff(points[[rib[0] for rib in side]], axis=0) for side in sides])
    # Vessels also fan out from one place, but do not start at even steps down the body.
    is_stacked = -steps[:, 2] > np.maximum(np.abs(steps[:, 0]), 0.04 * reach[0])
    if len(ribs) < max(FEWEST_RIBS, 0.7 * len(arcs)) or is_stacked.mean() < 0.75:
        return None
    spine = [c for c in curves if not _is_level(points[c]) and np.median(offsets(c)) < 0.7]
    return RibCage(points, tuple(filter(None, sides)), np.concatenate([np.zeros(0, int), *spine]))
