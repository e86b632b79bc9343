"""Centerlines of vessels and airways. No curve crosses a gap in the mask."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import connected_components

from neural_anatomy.core.polylines import resample, step_lengths
from neural_unfolding.targets.centerlines.centring import centre_paths, extend_to_wall
from neural_unfolding.targets.centerlines.skeleton import skeleton
from neural_unfolding.targets.centerlines.voxels import VoxelGraph

REACH_RADII = 1.5


def vessel_curves(piece: VoxelGraph, min_length: float) -> list[np.ndarray]:
    """Find the centerlines of one connected mask. A branch starts on its parent.

    Args:
        piece: The mask.
        min_length: Millimetres below which an end branch gets no curve.

    Returns:
        Polylines (n, 3) in LPS mm, the longest and thickest first.
    """
    if len(piece.points) < 2:
        return []
    paths = sorted(skeleton(piece, min_length), key=lambda path: -piece.radii[path].sum())
    curves = centre_paths(piece, paths, REACH_RADII)
    meetings = Counter(voxel for path in paths for voxel in path)
    host = {path[0]: index for index, path in reversed(list(enumerate(paths)))}
    host |= {voxel: index for index, path in enumerate(paths) for voxel in path[1:-1]}
    centred = list(curves)
    for index, path in enumerate(paths):
        curve, half = curves[index], len(path) // 2
        if path[0] == path[-1] and meetings[path[0]] == 2:
            curves[index] = np.r_[curve[1:-1], curve[1:2]]
            continue
        for end in (path[-1], path[0]):
            if meetings[end] == 1:
                curve = extend_to_wall(piece, curve)
            else:
                parent = centred[host.get(end, index)]
                fork = parent[np.linalg.norm(parent - piece.points[end], axis=1).argmin()]
                # Inside the parent, the sections are the parent's: go straight to its axis.
                inside = min(int(piece.radii[end] / piece.size), len(curve) // 3)
                curve = np.r_[curve[: len(curve) - 1 - inside], [fork]]
            curve = curve[::-1]
        first = (meetings[path[0]] > 1, piece.radii[path[:half]].mean())
        last = (meetings[path[-1]] > 1, piece.radii[path[half:]].mean())
        curves[index] = curve if first >= last else curve[::-1]
    return [resample(curve, piece.size) for curve in curves if step_lengths(curve).sum() > 0]


def join_touching(masks: Sequence[VoxelGraph], curves: Sequence[list[np.ndarray]]) -> None:
    """Where one segment ends on another, extend its curve to the other's.

    Args:
        masks: The segments.
        curves: For each segment, its LPS polylines (n, 3). These lists are changed in place.
    """
    trees = [mask.tree for mask in masks]
    joined: set[tuple[int, int, int]] = set()
    for one, other in combinations(range(len(masks)), 2):
        touch = 1.05 * max(masks[one].coarsest, masks[other].coarsest)
        apart = np.maximum(
            trees[one].mins - trees[other].maxes, trees[other].mins - trees[one].maxes
        )
        if not (curves[one] and curves[other]) or apart.max() > touch:
            continue
        gaps = trees[other].query(masks[one].points, distance_upper_bound=touch)[0]
        contact = np.flatnonzero(np.isfinite(gaps))
        if not len(contact):
            continue
        count, patches = connected_components(masks[one].links[contact][:, contact], False)
        for patch in range(count):
            points = masks[one].points[contact[patches == patch]]
            middle = points.mean(0)
            gap, side, index, end = min(
                (float(np.linalg.norm(curve[end] - middle)), side, index, end)
                for side in (one, other)
                for index, curve in enumerate(curves[side])
                for end in (0, -1)
            )
            width = np.linalg.norm(points - middle, axis=1).max()
            if gap > width + 2 * touch or (side, index, end) in joined:
                continue
            joined.add((side, index, end))
            theirs = np.concatenate(curves[one + other - side])
            fork = theirs[np.linalg.norm(theirs - middle, axis=1).argmin()]
            curve = curves[side][index]
            longer = np.r_[curve, [fork]] if end else np.r_[[fork], curve]
            curves[side][index] = resample(longer, masks[side].size)
