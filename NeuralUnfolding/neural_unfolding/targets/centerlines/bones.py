"""Centerlines of long bones. A broken one's fragments form one curve that keeps their offset."""

from collections.abc import Sequence

import numpy as np

from neural_anatomy.core.polylines import resample, step_lengths, unit_vectors
from neural_unfolding.targets.centerlines.centring import centre_paths, extend_to_wall
from neural_unfolding.targets.centerlines.skeleton import longest_path
from neural_unfolding.targets.centerlines.voxels import VoxelGraph

REACH_RADII = 3.0  # ribs are flat
STIFFNESS = 1.7  # thick slices leave steps along a rib
HEADING_POINTS = 8


def bone_curve(piece: VoxelGraph) -> np.ndarray:
    """The centerline (n, 3) of one connected bone, from end to end, in LPS mm."""
    (curve,) = centre_paths(piece, [longest_path(piece)], REACH_RADII, STIFFNESS)
    return resample(extend_to_wall(piece, extend_to_wall(piece, curve)[::-1]), piece.size)


def is_partly_missed(piece: VoxelGraph, curve: np.ndarray) -> bool:
    """Whether a tenth of a bone lies far from its (n, 3) curve, as when two ribs are fused."""
    reach = REACH_RADII * piece.radii.max() + 2 * piece.coarsest
    near, owner = piece.nearest(curve, reach)
    gaps = np.linalg.norm(piece.points.take(near, 0) - curve.take(owner, 0), axis=1)
    return bool(np.count_nonzero(gaps < reach) < 0.9 * len(piece.points))


def _follows(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether `after` leads on from the end of `before`, rather than lying beside it."""
    heading = unit_vectors(before[-1] - before[-HEADING_POINTS:][0])
    return bool(heading @ unit_vectors(after[: 3 * HEADING_POINTS][-1] - before[-1]) > 0.3)


def join_fragments(
    pieces: Sequence[np.ndarray], longest_gap: float
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Join the centerlines of fragments end to end, with straight bridges between them.

    Args:
        pieces: Polylines (n, 3) in LPS mm.
        longest_gap: Millimetres beyond which two ends are not joined.

    Returns:
        For each joined curve, its points with the upper end first, and a mask of those on bridges.
    """
    remaining = sorted(pieces, key=lambda piece: -step_lengths(piece).sum())
    chains = []
    while remaining:
        points = remaining.pop(0)
        spacing, bridged = step_lengths(points).mean(), np.zeros(len(points), bool)
        while joins := [
            (gap, index, way, turn)
            for index, piece in enumerate(remaining)
            for way in (1, -1)
            for turn in (1, -1)
            if (gap := np.linalg.norm(points[::way][-1] - piece[::turn][0])) < longest_gap
            and _follows(points[::way], piece[::turn])
        ]:
            gap, index, way, turn = min(joins)
            points, piece = points[::way], remaining.pop(index)[::turn]
            bridge = np.linspace(points[-1], piece[0], max(int(gap / spacing), 2) + 2)[1:-1]
            points = np.r_[points, bridge, piece]
            bridged = np.r_[bridged[::way], np.ones(len(bridge), bool), np.zeros(len(piece), bool)]
        way = 1 if points[0, 2] >= points[-1, 2] else -1
        chains.append((points[::way], bridged[::way]))
    return chains
