"""The free ends of curves. A stump may be an occlusion, so what lies beyond it must be shown."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neural_anatomy.core.polylines import arc_lengths, interpolate, unit_vectors
from neural_unfolding.targets.target import Target

EXTENSION_UNITS = 10.0  # how far the sheet follows the straight line beyond a free end
HEADING_UNITS = 3.0  # an end's direction is taken over this much of its curve
FACING_COSINE = 0.8
FACING_UNITS = 20.0  # the longest gap that is taken for an occlusion


@dataclass(frozen=True, eq=False)
class Ends:
    """The ends of curves that meet no other curve, with one entry in each array for each."""

    curves: np.ndarray  # the index of each end's target
    sides: np.ndarray  # 0 for its first point, 1 for its last
    points: np.ndarray  # (n, 3), in the fit's unit
    headings: np.ndarray  # (n, 3) unit vectors that point out of the curve

    def facing(self) -> np.ndarray:
        """(n, 2) indices of the pairs of ends that point at each other, as at an occlusion."""
        spans = self.points - self.points[:, None]
        gaps = np.linalg.norm(spans, axis=-1)
        ahead = np.einsum("ijc,ic->ij", spans, self.headings) > FACING_COSINE * gaps
        gaps[~(ahead & ahead.T)] = np.inf
        nearest = gaps <= gaps.min(1, keepdims=True, initial=FACING_UNITS)
        return np.argwhere(np.triu(nearest & nearest.T))


def free_ends(
    targets: Sequence[Target], junctions: list[tuple[int, int, int, float]], unit: float
) -> Ends:
    """Find the curve ends that are at no junction, and the way that each points.

    Args:
        targets: In LPS mm.
        junctions: From `find_junctions`.
        unit: Millimetres in the fit's unit.
    """
    joined = {(curve, side) for curve, side, _, _ in junctions}
    joined |= {(curve, 1) for curve, _, other, _ in junctions if curve == other}
    curves = [index for index, target in enumerate(targets) if target.is_curve]
    free = [(curve, side) for curve in curves for side in (0, 1) if (curve, side) not in joined]
    tips = np.zeros((len(free), 2, 3))
    for tip, (curve, side) in zip(tips, free, strict=True):
        points = targets[curve].points[:: 1 - 2 * side] / unit
        tip[:] = interpolate(np.array([0, HEADING_UNITS]), arc_lengths(points), points)
    headings = unit_vectors(tips[:, 0] - tips[:, 1])
    indices, sides = np.array(free, int).reshape(-1, 2).T
    return Ends(indices, sides, tips[:, 0], headings)
