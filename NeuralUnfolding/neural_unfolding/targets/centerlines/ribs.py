"""Telling which segments are ribs."""

from dataclasses import replace

import numpy as np

from neural_anatomy.core.segmentation import Segment, Segmentation
from neural_anatomy.core.volume import Volume
from neural_unfolding.targets.rib_names import SIDES, RibName

RIBS_A_SIDE = 12
# TotalSegmentator's "total" task numbers the left ribs from the top, and then the right ones.
TOTALSEGMENTATOR_FIRST_VALUES = (92, 58)  # in its versions 2 and 1
SMALLEST_ORGAN_MM3 = 25_000
LEAST_SLENDERNESS = 40  # length cubed over volume: under 30 for a liver, over 100 for a rib
LEAST_RIB_LENGTH_MM, LEAST_SIDE_OFFSET = 60, 0.1  # the offset is a share of the chest's width
ACROSS_RIBS = (0, -0.6, 1)  # LPS: up and forward, since ribs slope down toward the front

Ribs = dict[Segment, np.ndarray]  # each one's voxels, as LPS points (n, 3)


def is_bulky(mask: Volume) -> bool:
    """Whether a cropped mask is as large and as compact as an organ, and so has no centerline."""
    volume_mm3 = np.count_nonzero(mask.voxels) * mask.voxel_mm3
    length_mm = np.linalg.norm(mask.voxels.shape[::-1] * mask.spacing)
    return bool(volume_mm3 > max(SMALLEST_ORGAN_MM3, length_mm**3 / LEAST_SLENDERNESS))


def _length(points: np.ndarray) -> float:
    return float(np.linalg.norm([np.ptp(along) for along in points.T]))


def name_ribs(segmentation: Segmentation) -> Segmentation:
    """Name unnamed labels that have the usual values of ribs, if they also lie like ribs.

    The values are TotalSegmentator's, or 1 to 24, which do not say which side is which.
    """
    unnamed = [s for s in segmentation.segments if s.name == f"Label {s.value}"]
    if len({segment.layer for segment in unnamed}) != 1:
        return segmentation
    for first in (*TOTALSEGMENTATOR_FIRST_VALUES, 1):
        chosen = (s for s in unnamed if 0 <= s.value - first < 2 * RIBS_A_SIDE)
        masks = {s: mask for s in chosen if (mask := segmentation.cropped_mask(s))}
        if len(masks) < 2 or any(map(is_bulky, masks.values())):
            continue
        ribs = {segment: mask.centres(mask.voxels) for segment, mask in masks.items()}
        if names := _by_place(ribs) if first == 1 else _by_value(ribs, first):
            renamed = (replace(s, name=names.get(s, s.name)) for s in segmentation.segments)
            return replace(segmentation, segments=tuple(renamed))
    return segmentation


def _numbered(ribs: Ribs, side: int, first: int) -> dict[Segment, str]:
    """The names of one side's ribs, where `first` is the value of a first rib."""
    return {s: str(RibName(side, (s.value - first) % RIBS_A_SIDE + 1)) for s in ribs}


def _by_value(ribs: Ribs, first: int) -> dict[Segment, str]:
    """Names if the first twelve values lie left of the others, and each twelve run downward."""
    left = {s: points for s, points in ribs.items() if s.value - first < RIBS_A_SIDE}
    right = {s: points for s, points in ribs.items() if s not in left}
    if not (_run_downward(left) and _run_downward(right)):
        return {}
    lefts, rights = ([points[:, 0].mean() for points in own.values()] for own in (left, right))
    if not (min(lefts) > max(rights) if left and right else len(ribs) >= 3):
        return {}
    return _numbered(left, 1, first) | _numbered(right, -1, first)


def _by_place(ribs: Ribs) -> dict[Segment, str]:
    """Names if long labels form two stacks, as many on each side of the midline."""
    across = np.concatenate([points[:, 0] for points in ribs.values()])
    middle, width = (across.min() + across.max()) / 2, np.ptp(across)
    offsets = {s: (points[:, 0].mean() - middle) / width for s, points in ribs.items()}
    left = {s: points for s, points in ribs.items() if offsets[s] > 0}
    right = {s: points for s, points in ribs.items() if s not in left}
    if (
        min(map(abs, offsets.values())) < LEAST_SIDE_OFFSET
        or min(len(left), len(right)) < max(3, len(ribs) // 2 - 1)
        or np.median(list(map(_length, ribs.values()))) < LEAST_RIB_LENGTH_MM
        or np.median([np.ptp(p[:, 2]) / _length(p) for p in ribs.values()]) > 0.8  # legs' vessels
    ):
        return {}
    names: dict[Segment, str] = {}
    for side, own in ((1, left), (-1, right)):
        if len(own) == RIBS_A_SIDE:
            by_height = sorted(own, key=lambda s: -np.percentile(ribs[s][:, 2], 90))
            names |= {s: str(RibName(side, number)) for number, s in enumerate(by_height, 1)}
        elif (
            len({(s.value - 1) // RIBS_A_SIDE for s in own}) == 1
            and _run_downward(own)
            and _has_gap(ribs)
        ):
            names |= _numbered(own, side, 1)
        else:  # counting from the top would misnumber them if the scan lacks the first
            names |= {s: f"{SIDES[side]} rib (label {s.value})" for s in own}
    return names


def _has_gap(ribs: Ribs) -> bool:
    """Whether values are left out for the missing ribs, and not simply counted up from 1."""
    return max(segment.value for segment in ribs) > len(ribs)


def _run_downward(side: Ribs) -> bool:
    """Whether higher values lie nearer the feet, even if the scan holds only a part of each rib."""
    heights = [points.mean(0) @ ACROSS_RIBS for points in side.values()]
    if len(side) < 3:
        return True
    return bool(np.ptp(heights) and np.corrcoef([s.value for s in side], heights)[0, 1] < -0.8)
