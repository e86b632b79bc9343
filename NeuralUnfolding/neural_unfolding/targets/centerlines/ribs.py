"""Telling which segments are ribs."""

import re
from dataclasses import replace

import numpy as np

from neural_anatomy.core.segmentation import Segment, Segmentation
from neural_anatomy.core.volume import Volume, slabs

# TotalSegmentator's "total" task, version 2, numbers the ribs of each side from the top.
FIRST_VALUES = {"Left": 92, "Right": 104}
RIBS_A_SIDE = 12


def is_rib(segment: Segment) -> bool:
    """Whether a segment's name holds the word "rib" or "ribs", as "rib_left_7" does."""
    return bool(re.search(r"(?<![^\W\d_])ribs?(?![^\W\d_])", segment.name, re.IGNORECASE))


def _voxels_between(layer: Volume, first: int, end: int) -> tuple[np.ndarray, np.ndarray]:
    """The LPS centres and the labels of the voxels with a range of labels."""
    points, labels = [], []
    for slab in map(layer.crop, slabs(layer.voxels.shape)):
        chosen = (slab.voxels >= first) & (slab.voxels < end)
        points.append(slab.centres(chosen))
        labels.append(slab.voxels[chosen])
    return np.concatenate(points), np.concatenate(labels)


def name_ribs(segmentation: Segmentation) -> Segmentation:
    """Name unnamed labels that have TotalSegmentator's rib values, if they also lie like ribs.

    That takes three or more on each side, in order from the head, with the left ones on the left.
    """
    names: dict[Segment, str] = {}
    middles = []
    unnamed = {s.value: s for s in segmentation.segments if s.name == f"Label {s.value}"}
    if len({segment.layer for segment in unnamed.values()}) != 1:
        return segmentation
    layer = segmentation.layers[next(iter(unnamed.values())).layer]
    for side, first in FIRST_VALUES.items():
        values = [value for value in range(first, first + RIBS_A_SIDE) if value in unnamed]
        if len(values) < 3:
            return segmentation
        points, labels = _voxels_between(layer, first, first + RIBS_A_SIDE)
        heights = [np.percentile(points[labels == value, 2], 90) for value in values]
        if np.corrcoef(values, heights)[0, 1] > -0.8:
            return segmentation
        middles.append(points[:, 0].mean())
        names |= {unnamed[value]: f"{side} rib {value - first + 1}" for value in values}
    if middles[0] <= middles[1]:
        return segmentation
    renamed = (replace(s, name=names.get(s, s.name)) for s in segmentation.segments)
    return Segmentation(segmentation.layers, tuple(renamed))
