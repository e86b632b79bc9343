"""Correcting numbered ribs by their neighbours, which say where each must start and end."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.distance import cdist

from neural_anatomy.core.polylines import arc_lengths, resample, unit_vectors
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume
from neural_unfolding.targets.rib_names import RibName
from neural_unfolding.targets.ribcage.candidates import (
    CLAIM_MM,
    NECK_POINTS,
    Rib,
    best_neck,
    is_shaft,
)
from neural_unfolding.targets.ribcage.numbering import DEPTHS_MM, LENGTHS, longest
from neural_unfolding.targets.ribcage.spine import Spine
from neural_unfolding.targets.ribcage.tracking import NO_BONE, course_of, follow

Ribs = dict[RibName, Rib]

# Rib numbers, and how far their heads lie from the midline. The middle vertebrae are narrowest.
HEADS_BESIDE_MM = ((1, 4, 8, 12), (22, 16.5, 16.5, 21))
LAST_JOINED = 10  # the ribs below this one have no cartilage to speak of, and vary in length
LONG_MM = 10  # beyond its due length: a longer rib has run on
FAN = np.radians([[-15, 0], [5, 0], [25, 0]])
CORNER = np.radians(42)  # a sharper turn near the front is into the cartilage or the sternum
MOST_BREAKS = 3
FRAGMENT_SCORE = 0.8  # about 15 mm of bone
BACKTRACKS = (4, 12, 20, 28)  # points before its end at which a track may have lost its rib
# Where a fragment may start from such a point: onwards, and in two directions across.
FRAGMENT_SITES_MM = np.array(
    [
        site
        for site in itertools.product((8, 14, 22), *[range(-14, 15, 2)] * 2)
        if np.linalg.norm(site[1:]) < 15
    ]
)


class Lead(NamedTuple):
    """A place where a rib may go on."""

    name: RibName
    kept: int  # how many of the rib's points come before it
    start: np.ndarray
    onward: np.ndarray
    aside: float  # mm off the rib's line


def with_even_heads(ribs: Ribs, bone: Volume, gains: Volume, spine: Spine) -> Ribs:
    """Move each head to the level that its partner and its neighbours agree on."""
    numbers = np.array([name.number for name in ribs])
    usual, depths = DEPTHS_MM[numbers - 1], np.array([rib.depth for rib in ribs.values()])
    # Neither a vertebra nor the lung beside it is a ridge, and a neck must keep to the bone.
    gains = gains.with_voxels(gains.voxels + (bone.voxels / 150).clip(max=0.7))
    moved = {}
    for name, rib in ribs.items():
        weights = np.exp(-(((numbers - name.number) / 3) ** 2))
        along = np.c_[np.ones(len(usual)), usual - DEPTHS_MM[name.number - 1]]
        for _ in range(3):
            fitted = np.linalg.lstsq(along * weights[:, None], depths * weights, rcond=None)[0]
            weights = weights / np.hypot(1, (along @ fitted - depths) / 5) ** 0.5
        on_shaft = is_shaft(spine.offsets(rib.points, rib.depth) * [rib.side, 1, 1])
        shaft = rib.points[np.r_[on_shaft[:-3], True].argmax() :]
        beside = np.interp(name.number, *HEADS_BESIDE_MM)
        neck, depth = best_neck(gains, spine, shaft, rib.side, round(fitted[0]), 2, beside)
        moved[name] = replace(rib, points=resample(np.r_[neck, shaft], 2.0), depth=depth)
    return moved


def mended(ribs: Ribs, gains: Volume, spine: Spine) -> Ribs:
    """Lead each rib that ends too soon on to its displaced fragments, the nearest ones first."""
    ribs, open_ended = dict(ribs), list(ribs)
    for _ in range(MOST_BREAKS):
        short = [name for name in open_ended if _is_short(name, ribs)]
        leads = [lead for name in short for lead in _leads(name, ribs, gains)]
        open_ended = []
        for lead, track in _good_tracks(leads, ribs, gains, spine):
            free = track[~np.logical_or.accumulate(_taken(track, lead.name, ribs))]
            if lead.name not in open_ended and len(free) > 3:
                ribs[lead.name] = _joined(ribs[lead.name], lead.kept, free, gains)
                open_ended.append(lead.name)
    return ribs


def without_cartilage(ribs: Ribs, gains: Volume) -> Ribs:
    """Cut each rib that has run on: at a corner near its due end, or else where it is faintest."""
    cut = dict(ribs)
    for name, rib in ribs.items():
        if name.number > LAST_JOINED:
            continue
        # The lower a rib, the more its length varies.
        due = _due(name, ribs) + 4 + 10 * max(name.number - 8, 0)
        arc, end = arc_lengths(rib.points), len(rib.points)
        if rib.length > due + LONG_MM:
            excess = (arc - due) / LONG_MM
            costs = values_at(gains, rib.points, NO_BONE) + 0.1 * excess**2
            end = int(np.where(np.abs(excess) < 2, costs, np.inf).argmin())
        turns = _turns(rib.points)[:end] * (arc[:end] > 0.85 * due)
        if turns.max() > CORNER:
            end = int(turns.argmax())
        cut[name] = replace(rib, points=rib.points[:end])
    return cut


def _turns(points: np.ndarray) -> np.ndarray:
    """The angle at each point between the ways before and after it, of 20 mm at most."""
    index = np.arange(len(points) - 5)
    before = unit_vectors(points[index] - points[(index - 10).clip(0)])
    after = unit_vectors(points[(index + 10).clip(max=len(points) - 1)] - points[index])
    return np.pad(np.arccos((before * after).sum(1).clip(-1, 1)), (0, 5))


def _due(name: RibName, ribs: Ribs) -> float:
    """How many millimetres long a rib should be, by its number and the ribs around it."""
    usual = LENGTHS[name.number - 1] * longest(list(ribs.values()))
    if name.number == 1:
        return usual  # both first cartilages are often bone, so the partner is no guide
    if name.number > LAST_JOINED:
        return max(rib.length for other, rib in ribs.items() if other.number == name.number)
    around = [
        rib.length * LENGTHS[name.number - 1] / LENGTHS[other.number - 1]
        for other, rib in ribs.items()
        if abs(other.number - name.number) <= 1 and 1 < other.number <= LAST_JOINED
    ]
    return max(float(np.percentile(around, 60)), 0.95 * usual)


def _is_short(name: RibName, ribs: Ribs) -> bool:
    """Whether a rib may be broken. The first varies much, and its cartilage is like a fragment."""
    return ribs[name].length < (0.7 if name.number == 1 else 0.85) * _due(name, ribs)


def _leads(name: RibName, ribs: Ribs, gains: Volume) -> Iterator[Lead]:
    """The brightest unclaimed bone ahead of the last few points of a rib."""
    points = ribs[name].points
    for kept in (len(points) - back for back in BACKTRACKS if back < len(points) - NECK_POINTS):
        onward = unit_vectors(points[kept] - points[kept - 8])
        level = unit_vectors(np.cross(onward, [0, 0, 1]))
        sites = points[kept] + FRAGMENT_SITES_MM @ [onward, level, np.cross(onward, level)]
        strength = values_at(gains, np.array([sites, sites + 6 * onward]), NO_BONE).sum(0)
        strength[_taken(sites, name, ribs) | (cdist(sites, points).min(1) < 4)] = 0
        for _ in range(4):
            if strength[best := strength.argmax()] > 0:
                yield Lead(name, kept, sites[best], onward, np.hypot(*FRAGMENT_SITES_MM[best, 1:]))
                strength[np.linalg.norm(sites - sites[best], axis=1) < 8] = 0


def _good_tracks(
    leads: list[Lead], ribs: Ribs, gains: Volume, spine: Spine
) -> list[tuple[Lead, np.ndarray]]:
    """The leads that go on as their ribs went and add bone, with their tracks, best first."""
    if not leads:
        return []
    starts, sides = np.array([lead.start for lead in leads]), [lead.name.side for lead in leads]
    courses = np.array([course_of(lead.onward, spine.front, lead.name.side) for lead in leads])
    tracks, scores = follow(gains, spine.front, starts, np.array(sides), courses[:, None] + FAN)
    good = []
    for lead, track, score in zip(leads, tracks, scores, strict=True):
        rib = ribs[lead.name]
        lost = values_at(gains, rib.points[lead.kept :], NO_BONE).sum() / 2
        goes_on = unit_vectors(track[:6][-1] - track[0]) @ lead.onward > 0.7
        if goes_on and score - lost > FRAGMENT_SCORE:
            gap = np.linalg.norm(lead.start - rib.points[lead.kept])
            merit = min(score - lost, 3) - 0.15 * lead.aside - 0.03 * gap - 0.3 * lost
            good.append((merit, lead, track))
    return [(lead, track) for _, lead, track in sorted(good, key=lambda each: -each[0])]


def _joined(rib: Rib, kept: int, track: np.ndarray, gains: Volume) -> Rib:
    """A rib's first points and then a track, with a break between them if there is no bone."""
    link = np.linspace(rib.points[kept], track[0], 9)
    on_link = values_at(gains, link, NO_BONE)
    breaks = rib.breaks if on_link.min() > 0 else (*rib.breaks, link[on_link.argmin()])
    return replace(rib, points=resample(np.r_[rib.points[: kept + 1], track], 2.0), breaks=breaks)


def _taken(points: np.ndarray, name: RibName, ribs: Ribs) -> np.ndarray:
    """Which points (n, 3) lie on a rib other than the named one."""
    others = np.concatenate([rib.points for other, rib in ribs.items() if other != name])
    return np.isfinite(cKDTree(others).query(points, distance_upper_bound=CLAIM_MM + 2)[0])
