"""From paths of voxels to smooth curves through the centres of the cross-sections."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from neural_anatomy.core.polylines import arc_lengths, resample, unit_vectors
from neural_unfolding.targets.centerlines.voxels import VoxelGraph

ROUNDS = 3
SMOOTH_RADII, SMOOTH_VOXELS = 1.0, 1.5  # the smoothing's sigma is the larger of these


def _smooth(points: np.ndarray, sigma: float) -> np.ndarray:
    """Gaussian smoothing that leaves the ends where they are. `sigma` is in points."""
    pad = int(3 * sigma) + 1
    padded = np.pad(points, ((pad, pad), (0, 0)), "reflect", reflect_type="odd")
    return ndimage.gaussian_filter1d(padded, sigma, axis=0, truncate=3)[pad:-pad]


def centre_paths(
    voxels: VoxelGraph,
    paths: Sequence[list[int]],
    reach: float,
    stiffness: float = 1.0,
    weights: np.ndarray | None = None,
) -> list[np.ndarray]:
    """Smooth paths of voxels, and move them sideways to the centroids of their sections.

    Args:
        voxels: The structure.
        paths: Lists of voxel indices. Each voxel counts for the nearest path only.
        reach: How many local radii from a path its section extends.
        stiffness: Scales the smoothing.
        weights: (voxels,) how much each counts. By default all count alike.

    Returns:
        A polyline (n, 3) in LPS mm for each path.
    """
    curves, limits, sigmas = [], [], []
    for path in paths:
        points, radii = voxels.points[path], voxels.radii[path]
        arc = arc_lengths(points)
        curve = resample(points, voxels.size)
        width = max(SMOOTH_RADII * float(np.median(radii)), SMOOTH_VOXELS * voxels.coarsest)
        sigmas.append(stiffness * width / voxels.size)
        curves.append(curve)
        radii = np.interp(np.linspace(0, arc[-1], len(curve)), arc, radii)
        limits.append(reach * ndimage.gaussian_filter1d(radii, sigmas[-1]) + voxels.coarsest)
    limit, cuts = np.concatenate(limits), np.cumsum([len(curve) for curve in curves])[:-1]
    for _ in range(int(np.ceil(ROUNDS * stiffness))):  # the ends of a stiff curve settle slowly
        # Smoothing cuts the bends, and the smoothed pull then gives them back.
        curves = list(map(_smooth, curves, sigmas))
        points = np.concatenate(curves)
        near, owner = voxels.nearest(points, limit.max())
        offsets = voxels.points.take(near, 0) - points.take(owner, 0)
        if not (within := np.einsum("nc,nc->n", offsets, offsets) < limit[owner] ** 2).all():
            near, owner, offsets = near[within], owner[within], offsets.compress(within, 0)
        slopes = np.concatenate([np.gradient(curve, axis=0) for curve in curves])
        tangents = unit_vectors(slopes, 1e-12)
        masses = np.ones(len(near)) if weights is None else weights[near]
        columns = (masses, *(masses * offsets.T))
        sums = np.transpose([np.bincount(owner, column, len(points)) for column in columns])
        sums[:, 1:] -= tangents * np.einsum("nc,nc->n", sums[:, 1:], tangents)[:, None]
        for index, section in enumerate(np.split(sums, cuts)):
            section = ndimage.gaussian_filter1d(section, sigmas[index], axis=0, mode="constant")
            curves[index] = curves[index] + section[:, 1:] / (section[:, :1] + 1e-9)
    return curves


def extend_to_wall(voxels: VoxelGraph, curve: np.ndarray) -> np.ndarray:
    """Extend the last end of an LPS curve (n, 3) straight on, to where the mask ends."""
    back = max(3, round(2 * voxels.radii[voxels.tree.query(curve[-1])[1]] / voxels.size))
    heading = unit_vectors(curve[-1] - curve[max(len(curve) - 1 - back, 0)], 1e-12)
    ahead = curve[-1] + heading * voxels.size * np.arange(1, 4 * back)[:, None] / 2
    gaps, nearest = voxels.tree.query(ahead)
    passed = nearest[np.logical_and.accumulate(gaps < 0.87 * voxels.coarsest)]
    reach = ((voxels.points[passed] - curve[-1]) @ heading).max(initial=0)
    return np.r_[curve, [curve[-1] + reach * heading]] if reach else curve
