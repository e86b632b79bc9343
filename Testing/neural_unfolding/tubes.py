"""Masks and scans of tubes around known curves."""

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from neural_anatomy.core.polylines import resample
from neural_unfolding.api import Segment, Segmentation, Volume


def paint(*tubes, spacing=(0.6, 0.6, 0.9)):
    """A labelmap of (corners, radius) or (corners, radius, label), on a left-handed grid."""
    corners = np.concatenate([np.array(tube[0], float) for tube in tubes])
    margin = max(tube[1] for tube in tubes) + 4.13
    low, high = corners.min(0) - margin, corners.max(0) + margin
    matrix = np.diag([-spacing[0], *spacing[1:], 1.0])
    matrix[:3, 3] = high[0], *low[1:]
    volume = Volume(np.zeros(((high - low) / spacing).astype(int)[::-1], np.uint8), matrix)
    points = volume.to_lps(np.moveaxis(np.indices(volume.voxels.shape)[::-1], 0, -1))
    for path, radius, *label in tubes:
        tree = cKDTree(resample(np.array(path, float), 0.25))
        near = np.isfinite(tree.query(points, distance_upper_bound=radius)[0])
        volume.voxels[near] = label[0] if label else 1
    return volume


def segmented(labels, *names):
    segments = (Segment(name, n, 0, (255, 40 * n, 0)) for n, name in enumerate(names, start=1))
    return Segmentation((labels,), tuple(segments))


def scan_of(labels, values):
    """A blurred, noisy scan with `values` for labels 0, 1 and so on."""
    voxels = ndimage.gaussian_filter(np.array(values, float)[labels.voxels], 0.7)
    return labels.with_voxels(voxels + np.random.default_rng(0).normal(0, 15, voxels.shape))


def distances(these, those):
    """From close samples of some polylines to the nearest of others."""
    these, those = (
        np.concatenate([resample(np.array(getattr(c, "points", c), float), 0.1) for c in curves])
        for curves in (these, those)
    )
    return cKDTree(those).query(these)[0]


def arc(radius, start=0, end=360):
    angle = np.radians(np.linspace(start, end, 100))
    return np.c_[radius * np.cos(angle), radius * np.sin(angle), 2 * np.sin(angle)]
