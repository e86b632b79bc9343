"""Rods of bone that leave the spine as ribs do, each from its head to its tip."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from neural_anatomy.core.lookup import is_inside
from neural_anatomy.core.polylines import arc_lengths, resample, unit_vectors
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume
from neural_unfolding.targets.ribcage.centring import smoothed
from neural_unfolding.targets.ribcage.chest import Chest
from neural_unfolding.targets.ribcage.spine import Spine
from neural_unfolding.targets.ribcage.tracking import NO_BONE, follow, step_gains

SEED_PLANES_MM = (29, 37, 47, 60)  # beside the canal
SEED_FRONT_MM = np.arange(-50, 31, 2.0)
FIRST_COURSES = np.radians(list(itertools.product((-30, -5, 20, 45, 70), (-40, -15, 10))))
FAINTEST_SHARE = 0.2  # of the ridge of a usual rib near the spine
FAINTEST_HU = 5.0
SHAFT_FROM_MM = 42  # beside the canal, beyond the transverse process
HEAD_BESIDE_MM, HEAD_FRONT_MM = 18, 13
NUDGES = np.array(list(itertools.product([0], (-8, -4, 0, 4, 8), (-4, 0, 4))))  # of a neck's bend
NECK_POINTS = 12  # a rib's points are 2 mm apart
NECK_HU = 25  # above soft tissue
STERNUM_MM = 30  # in front, only cartilage comes this near to the midline
CLAIM_MM = 6  # two curves this near lie in one bone
SHORTEST_MM, STUB_MM = 40, 85


@dataclass(frozen=True, eq=False)
class Rib:
    """One rib, or something that looks like one.

    Attributes:
        side: 1 on the patient's left, and -1 on the right.
        points: (n, 3) from the head to the tip.
        depth: Where its head lies, in mm down the spine.
        score: How much bone it follows, less its bends and gaps.
        breaks: The points at which it was led across a displaced fracture.
    """

    side: int
    points: np.ndarray
    depth: int
    score: float
    breaks: tuple[np.ndarray, ...] = ()

    @cached_property
    def length(self) -> float:
        """Millimetres from the head to the tip."""
        return float(arc_lengths(self.points)[-1])

    def leaves(self, scan: Volume) -> bool:
        """Whether it ends at the edge of a scan, and so may go on beyond it."""
        return not is_inside(scan, self.points[-1] + 8 * np.r_[np.eye(3), -np.eye(3)]).all()


def find_seeds(chest: Chest, spine: Spine) -> tuple[Volume, np.ndarray, np.ndarray]:
    """Find the peaks of the ridges in planes beside the spine, which show how bright ribs are.

    Returns:
        The `step_gains` for ribs of that brightness, the (n, 3) peaks, and their (n,) sides.
    """
    beside = np.outer([1, -1], SEED_PLANES_MM).ravel()
    axes = spine.axes[::2, None]
    points = spine.points[::2, None] + SEED_FRONT_MM[:, None] * axes[:, :, 1]
    points = points + beside[:, None, None, None] * axes[:, :, 0]
    values = values_at(chest.ridges, points)
    peaks = values == ndimage.maximum_filter(values, (1, 5, 5))
    strongest = np.sort(values[peaks])[-len(spine.points) // 4 :]
    faintest = max(FAINTEST_SHARE * float(np.median(strongest)), FAINTEST_HU)
    peaks &= values > 1.3 * faintest
    return step_gains(chest, faintest), points[peaks], np.sign(beside)[np.nonzero(peaks)[0]]


def find_candidates(
    bone: Volume, gains: Volume, spine: Spine, seeds: np.ndarray, sides: np.ndarray
) -> list[Rib]:
    """Follow each seed outwards and back to the spine, and keep the best track of each bone."""
    courses = np.broadcast_to(FIRST_COURSES, (len(seeds), *FIRST_COURSES.shape))
    tracks, _ = follow(gains, spine.front, seeds, sides, courses)
    found = (
        with_head(gains, spine, track, int(side), int(depth))
        for track, side, depth in zip(tracks, sides, spine.depth(seeds), strict=True)
    )
    kept: list[Rib] = []
    waiting = [rib for rib in found if rib and _has_neck(bone, rib)]
    while waiting:
        rib = max(waiting, key=lambda rib: rib.score)
        waiting.remove(rib)
        own = _unclaimed_part(gains, rib, kept)
        if own and own.length > SHORTEST_MM:
            # A track that was cut had its score from another rib, and must wait its turn again.
            (kept if own is rib else waiting).append(own)
    return sorted(kept, key=lambda rib: rib.depth)


def is_shaft(places: np.ndarray) -> np.ndarray:
    """Which places (n, 3), outwards and forwards from the canal, lie beyond a rib's neck."""
    return (places[:, 0] >= SHAFT_FROM_MM) | (places[:, 1] >= 2 * HEAD_FRONT_MM)


def with_head(gains: Volume, spine: Spine, track: np.ndarray, side: int, depth: int) -> Rib | None:
    """Join a track that starts near `depth` to a vertebral body, by the arc that is most on bone.

    None if it is no more than a transverse process.
    """
    places = spine.offsets(track, depth) * [side, 1, 1]
    is_medial = places[:, 0] < min(STERNUM_MM, places[:, 0].max() / 2)
    in_front = np.logical_or.accumulate(places[:, 1] > 50) & is_medial
    on_shaft = np.logical_or.accumulate(is_shaft(places))
    shaft = track[on_shaft & ~np.logical_or.accumulate(in_front)]
    if len(shaft) < 3:
        return None
    # A rib that falls away to the side has its head higher up, by less than its slope would say.
    near = spine.offsets(shaft[:12], depth) * [side, 1, 1]
    start, spread = near[0], near - near.mean(0)
    level = spread[:, :2]
    slope = np.linalg.solve(level.T @ level + 100 * np.eye(2), level.T @ spread[:, 2])[0]
    head = round(depth - start[2] + 0.7 * (start[0] - HEAD_BESIDE_MM) * slope)
    neck, head = best_neck(gains, spine, resample(shaft, 2.0), side, head, 12)
    return _scored(gains, side, resample(np.r_[neck, shaft], 2.0), head)


def best_neck(
    gains: Volume,
    spine: Spine,
    shaft: np.ndarray,
    side: int,
    depth: int,
    leeway: int,
    beside: float = HEAD_BESIDE_MM,
) -> tuple[np.ndarray, int]:
    """The arc from a vertebral body to the start of a shaft (n, 3) that lies most on bone.

    Its head lies `beside` mm from the midline.

    Returns:
        Its (m, 3) points, and its head's depth, which is within `leeway` mm of `depth`.
    """
    inward = unit_vectors(shaft[0] - shaft[min(8, len(shaft) - 1)])
    shifts = np.arange(-leeway, leeway + 1, 2)
    depths = (depth + shifts).clip(0, len(spine.points) - 1)
    sites = [[side * beside, HEAD_FRONT_MM + shift, 0] for shift in (-3, 1)]
    heads = (spine.points[depths, None] + sites @ spine.axes[depths])[:, :, None, None]
    spans = np.linalg.norm(heads - shaft[0], axis=-1, keepdims=True)
    bends = shaft[0] + 0.4 * spans * inward + (NUDGES @ spine.axes[depths[0]])[:, None]
    share = np.linspace(0, 1, 12, endpoint=False)[:, None]
    arcs = (1 - share) ** 2 * heads + 2 * share * (1 - share) * bends + share**2 * shaft[0]
    on_bone = values_at(gains, arcs, NO_BONE).mean(-1)
    merit = on_bone - 0.004 * np.linalg.norm(NUDGES, axis=1) - (shifts[:, None, None] / 28) ** 2
    best = np.unravel_index(merit.argmax(), merit.shape)
    return arcs[best], int(depths[best[0]])


def _has_neck(bone: Volume, rib: Rib) -> bool:
    """Whether bone leads from the spine to a candidate, as far as the scan shows.

    Ridges cannot tell, since the vertebra outshines the neck. A long arc of bone needs less
    proof, as a neck may be very faint.
    """
    beside = rib.points[: NECK_POINTS + 8, None] + 2 * np.r_[np.eye(3), -np.eye(3)]
    on_bone = values_at(bone, beside, NECK_HU + 1).max(1) > NECK_HU
    return bool(on_bone.mean() > 0.75 - 0.035 * rib.score)


def _scored(gains: Volume, side: int, points: np.ndarray, depth: int) -> Rib:
    """A rib, cut where its gains add up to most, with that sum less its bends as the score."""
    bends = np.linalg.norm(np.diff(smoothed(points, 2.0), 2, axis=0), axis=1) / 2
    earned = values_at(gains, points, NO_BONE)
    earned[:NECK_POINTS] = earned[:NECK_POINTS].clip(0)
    totals = np.cumsum(earned) / 2  # points are half a step apart
    end = max(int(totals.argmax()), 2)
    return Rib(side, points[: end + 1], depth, float(totals[end] - 3 * (bends[:end] ** 2).sum()))


def _unclaimed_part(gains: Volume, rib: Rib, kept: list[Rib]) -> Rib | None:
    """A candidate up to where it runs onto a better one, or None if it has no shaft of its own."""
    others = [other for other in kept if other.side == rib.side]
    if not others:
        return rib
    if min(abs(rib.depth - other.depth) for other in others) < 7:
        return None
    gaps = cKDTree(np.concatenate([other.points for other in others])).query(rib.points)[0]
    # A track from a transverse process may end on the far edge of a broad first rib.
    if rib.length < STUB_MM and gaps[-1] < 2 * CLAIM_MM:
        return None
    shared = np.flatnonzero(gaps[NECK_POINTS:] < CLAIM_MM)
    if not len(shared):
        return rib
    if shared[0] < 15:
        return None
    return _scored(gains, rib.side, rib.points[: NECK_POINTS + shared[0] - 5], rib.depth)
