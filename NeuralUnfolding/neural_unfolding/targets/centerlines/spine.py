"""One curve through the bodies of labelled vertebrae, which have no long axis of their own."""

import re
from dataclasses import dataclass
from itertools import compress

import numpy as np
import scipy  # which loads `interpolate`, slow to import, only when it is used
from scipy import ndimage

from neural_anatomy.core.polylines import arc_lengths, step_lengths
from neural_anatomy.core.segmentation import Segment, Segmentation
from neural_anatomy.core.volume import Volume
from neural_unfolding.targets.target import SPINE_NAME, Target

VERTEBRA_WORDS = re.compile(
    r"(?<![^\W\d_])(vertebrae?|spine|sacrum|vertebral.(body|bodies|column))(?![^\W\d_])", re.I
)
UNSURE_NAME = re.compile(r"(label|segment|c|t|th|l|s)[ _-]?\d+", re.I)  # a carotid has a C1 too
COARSEST_MM = 2.0  # finer voxels are skipped, since a body's centre needs no more
LARGEST_MM = 140.0  # the side of a box round one vertebra
LEVEL_MM = 35.0  # a label of several vertebrae is cut into levels about this tall
CORE_SHARE = 0.65  # the core is the bone deeper than this share of the deepest
SLIVER_SHARE = 0.6  # a level that is thinner than this share of its neighbours holds no body
STEPS_MM = (6.0, 60.0)  # from one body's centre to the next
ARCH_DEPTHS = (3.5, 14.0)  # front to back over depth: less for a vessel, and more for a rib
LEAST_SLOPE = 0.55  # the share of that step that is downwards
ASIDE_MM = 35.0  # a body lies no farther than this from its neighbours, seen from the feet


@dataclass(frozen=True, eq=False)
class _Level:
    """The thickest part of the bone at one height, which is the vertebral body."""

    centre: np.ndarray  # LPS mm
    depth: float  # mm from the surface to its deepest voxel
    front_to_back: float  # mm, of all the level's bone


def _bone_depths(mask: Volume) -> tuple[np.ndarray, np.ndarray]:
    """The LPS points (n, 3) of a mask's voxels, about 2 mm apart, and their mm from its surface."""
    strides = np.maximum(COARSEST_MM // mask.spacing[::-1], 1).astype(int)
    voxels = mask.voxels[tuple(slice(None, None, stride) for stride in strides)] > 0
    solid = ndimage.binary_fill_holes(np.pad(voxels, 1))
    depths = ndimage.distance_transform_edt(solid, strides * mask.spacing[::-1])
    return mask.to_lps(((np.argwhere(solid) - 1) * strides)[:, ::-1]), depths[solid]


def _levels(mask: Volume) -> list[_Level]:
    points, depths = _bone_depths(mask)
    if not len(points):
        return []
    heights = points[:, 2] - points[:, 2].min()
    count = round(heights.max() / LEVEL_MM) if heights.max() > 0.7 * LARGEST_MM else 1
    numbers = (heights * count / (heights.max() + 1e-6)).astype(int)
    levels = []
    for number in np.unique(numbers):
        own, deep = points[numbers == number], depths[numbers == number]
        centre = np.average(own, 0, np.maximum(deep - CORE_SHARE * deep.max(), 0))
        levels.append(_Level(centre, deep.max(), np.ptp(own[:, 1])))
    return levels


def _bodies(levels: list[_Level]) -> list[_Level]:
    """The levels from the top, without strays or slivers, as at the edge of the scan."""
    levels = sorted(levels, key=lambda level: -level.centre[2])
    depths = np.array([level.depth for level in levels])
    places = np.array([level.centre[:2] for level in levels]).reshape(-1, 2)
    usual = ndimage.median_filter(np.c_[depths, places], (5, 1), mode="mirror")
    is_body = depths >= SLIVER_SHARE * usual[:, 0]
    is_body &= np.linalg.norm(places - usual[:, 1:], axis=1) < ASIDE_MM
    kept: list[_Level] = []
    # The wings of the sacrum are level with its first body, which is thicker and so is preferred.
    for level in sorted(compress(levels, is_body), key=lambda level: -level.depth):
        if all(_is_other_level(level.centre - other.centre) for other in kept):
            kept.append(level)
    return [level for level in levels if level in kept]


def _is_other_level(step: np.ndarray) -> bool:
    return bool(abs(step[2]) > max(STEPS_MM[0], LEAST_SLOPE * np.linalg.norm(step)))


def _lie_as_vertebrae(bodies: list[_Level]) -> bool:
    if len(bodies) < 3:
        return False
    is_stacked = step_lengths(np.array([body.centre for body in bodies])) < STEPS_MM[1]
    arch = np.median([body.front_to_back / body.depth for body in bodies])
    return bool(ARCH_DEPTHS[0] < arch < ARCH_DEPTHS[1] and is_stacked.mean() > 0.75)


def _curve(bodies: list[_Level]) -> Target:
    """A natural spline through the centres, which runs on a little within the outer bodies."""
    centres = np.array([body.centre for body in bodies])
    arc = arc_lengths(centres)
    at = np.arange(-bodies[0].depth / 2, arc[-1] + bodies[-1].depth / 2, 1.0)
    spline = scipy.interpolate.CubicSpline(arc, centres, bc_type="natural")
    within = at.clip(0, arc[-1])
    return Target(SPINE_NAME, spline(within) + (at - within)[:, None] * spline(within, 1))


def find_spine(segmentation: Segmentation) -> tuple[Target, list[Segment]] | None:
    """The curve through the vertebrae among the segments, and those segments. None if it has none.

    Vertebrae are known by their names, or else by their shape and by lying in a stack.
    """
    named = [s for s in segmentation.segments if VERTEBRA_WORDS.search(s.name)]
    unsure = [s for s in segmentation.segments if UNSURE_NAME.fullmatch(s.name)]
    if not named and len(unsure) < 3:
        return None
    levels = {
        segment: _levels(mask)
        for segment in named or unsure
        if (mask := segmentation.cropped_mask(segment))
        and (named or max(mask.voxels.shape[::-1] * mask.spacing) < LARGEST_MM)
    }
    bodies = _bodies([level for own in levels.values() for level in own])
    if not (len(bodies) > 1 if named else _lie_as_vertebrae(bodies)):
        return None
    midline = np.array([body.centre[0] for body in bodies])
    return _curve(bodies), named or [
        segment
        for segment, own in levels.items()
        if any(np.abs(level.centre[0] - midline).min() < ASIDE_MM / 2 for level in own)
    ]
