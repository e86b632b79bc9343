"""The free ends of curves. A stump may be an occlusion, so what lies beyond it must be shown."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neural_anatomy.core.polylines import arc_lengths, interpolate
from neural_unfolding.targets.target import Target

RUN_ON_UNITS = 10.0
HEADING_UNITS = 3.0  # an end heads the way of this much of its curve
FACING_COSINE = 0.8


@dataclass(frozen=True, eq=False)
class Ends:
    """Points are in the fit's unit."""

    curves: np.ndarray  # the index of each end's target
    sides: np.ndarray  # 0 for its first point, 1 for its last
    points: np.ndarray
    headings: np.ndarray

    def facing(self) -> np.ndarray:
        """(n, 2) pairs of ends that run on into each other, as those of an occlusion do."""
        spans = self.points - self.points[:, None]
        gaps = np.linalg.norm(spans, axis=-1)
        ahead = np.einsum("ijc,ic->ij", spans, self.headings) > FACING_COSINE * gaps
        gaps[~(ahead & ahead.T)] = np.inf
        nearest = gaps <= gaps.min(1, keepdims=True, initial=RUN_ON_UNITS)
        return np.argwhere(np.triu(nearest & nearest.T))


def free_ends(
    targets: Sequence[Target], junctions: list[tuple[int, int, int, float]], unit: float
) -> Ends:
    joined = {(curve, side) for curve, side, _, _ in junctions}
    joined |= {(curve, 1) for curve, _, other, _ in junctions if curve == other}
    curves = [index for index, target in enumerate(targets) if target.is_curve]
    free = [(curve, side) for curve in curves for side in (0, 1) if (curve, side) not in joined]
    tips = np.zeros((len(free), 2, 3))
    for tip, (curve, side) in zip(tips, free, strict=True):
        points = targets[curve].points[:: 1 - 2 * side] / unit
        tip[:] = interpolate(np.array([0, HEADING_UNITS]), arc_lengths(points), points)
    headings = tips[:, 0] - tips[:, 1]
    headings /= np.linalg.norm(headings, axis=1, keepdims=True) + 1e-9
    indices, sides = np.array(free, int).reshape(-1, 2).T
    return Ends(indices, sides, tips[:, 0], headings)
