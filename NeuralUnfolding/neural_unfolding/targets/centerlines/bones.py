"""Centerlines of long bones. The pieces of a broken one form one curve, and keep their step."""

from collections.abc import Sequence

import numpy as np

from neural_anatomy.core.polylines import resample, step_lengths
from neural_unfolding.targets.centerlines.centring import centre, run_out, unit
from neural_unfolding.targets.centerlines.skeleton import trunk
from neural_unfolding.targets.centerlines.voxels import Voxels

REACH_RADII = 3.0  # ribs are flat
STIFFNESS = 1.7  # thick slices leave steps along a rib
HEADING_POINTS = 8


def bone_curve(piece: Voxels) -> np.ndarray:
    (curve,) = centre(piece, [trunk(piece)], REACH_RADII, STIFFNESS)
    return resample(run_out(piece, run_out(piece, curve)[::-1]), piece.size)


def is_partly_missed(piece: Voxels, curve: np.ndarray) -> bool:
    """Whether a tenth of the bone lies far from its curve, as when two ribs are fused."""
    reach = REACH_RADII * piece.radii.max() + 2 * piece.coarsest
    near, owner = piece.nearest(curve, reach)
    gaps = np.linalg.norm(piece.points.take(near, 0) - curve.take(owner, 0), axis=1)
    return bool(np.count_nonzero(gaps < reach) < 0.9 * len(piece.points))


def _follows(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether `after` leads on from the end of `before`, rather than lying beside it."""
    heading = unit(before[-1] - before[-HEADING_POINTS:][0])
    return bool(heading @ unit(after[: 3 * HEADING_POINTS][-1] - before[-1]) > 0.3)


def chain(pieces: Sequence[np.ndarray], longest_gap: float) -> list[tuple[np.ndarray, np.ndarray]]:
    """Join curves end to end. Each result is its points, upper end first, and which are bridges."""
    left = sorted(pieces, key=lambda piece: -step_lengths(piece).sum())
    chains = []
    while left:
        points = left.pop(0)
        spacing, bridged = step_lengths(points).mean(), np.zeros(len(points), bool)
        while options := [
            (gap, index, way, turn)
            for index, piece in enumerate(left)
            for way in (1, -1)
            for turn in (1, -1)
            if (gap := np.linalg.norm(points[::way][-1] - piece[::turn][0])) < longest_gap
            and _follows(points[::way], piece[::turn])
        ]:
            gap, index, way, turn = min(options)
            points, piece = points[::way], left.pop(index)[::turn]
            bridge = np.linspace(points[-1], piece[0], max(int(gap / spacing), 2) + 2)[1:-1]
            points = np.r_[points, bridge, piece]
            bridged = np.r_[bridged[::way], np.ones(len(bridge), bool), np.zeros(len(piece), bool)]
        way = 1 if points[0, 2] >= points[-1, 2] else -1
        chains.append((points[::way], bridged[::way]))
    return chains
