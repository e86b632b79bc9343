"""How the scan looks along each curve, and whether the curves lie on their anatomy at all.

A curve is on a structure where a ring around it is brighter, or darker, than a ring twice as wide
in nearly all directions. That holds for vessels, ribs, airways and glands, in any modality.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from neural_anatomy.core.hounsfield import is_ct
from neural_anatomy.core.lookup import sample
from neural_anatomy.core.polylines import arc_lengths
from neural_anatomy.core.volume import Volume
from neural_unfolding.targets.centerlines.rings import ANGLES, rings_around
from neural_unfolding.targets.surfaces.clouds import cloud_normals
from neural_unfolding.targets.target import Target, length_unit

RING_UNITS = np.array([0.5, 1, 1.5, 2.2, 3.2, 4.5, 6.5, 9, 13, 18, 25, 36])  # their radii
RING_PAIRS = len(RING_UNITS) - 2  # each ring is compared with the next but one
CORE_RING, FIRST_WIDE_RING = 2, 5  # a structure as wide as the second must also fill the first
NEAR_RINGS = 8
SMOOTH_SHARE = 0.03  # of the values' spread: what bends less than this has no edge
MAX_SECTIONS = 600
SMOOTHING_UNITS = 15.0  # along the curve, so that noise and chance do not pass for a structure
# Enclosure, the share of directions in which a curve stands out, is 0.8 to 1 on anatomy. Beside
# it, it is up to 0.7 in a scan and near 0 in a mask. One curve scatters more than all together.
LEAST_ENCLOSURE, LEAST_OWN_ENCLOSURE = 0.73, 0.55
LEAST_GAIN = 0.12  # curves are also astray if one of these shifts raises their enclosure so much
SHIFT_UNITS, LEAST_SHIFT_UNITS = np.mgrid[-12:13:3, -12:13:3, -12:13:3].reshape(3, -1).T, 5.0
PLATE_POINTS = (12, 2000)  # the fewest points of a surface that are judged, and the most
PROFILE_UNITS = 16  # how far to each side of a surface its bone is looked for
PLATE_HU = 200  # bone stands out from both ends of that profile by this much
LEAST_PLATE_SHARE, LEAST_WITHIN = 0.5, 0.75  # shares of its points, and of those with bone
JUDGED_UNITS = 10.0  # a shorter curve is not judged alone


@dataclass(frozen=True, eq=False)
class Appearance:
    """The structure around one target, at n even sections of a curve or points of a plate."""

    polarity: int  # 1 if it is brighter than what is around it, and -1 if darker
    enclosure: np.ndarray  # (n,) 0 to 1, and NaN outside the scan or across a bridged gap
    background: np.ndarray  # (n,) the scan's value around it
    contrast: np.ndarray  # (n,) how far its own value is from that, in the polarity's direction
    astray: bool = False  # whether the curve lies on no structure

    @property
    def is_clear(self) -> bool:
        """Whether the structure stands out well enough to check a picture against it."""
        return not self.astray and np.nanmean(self.enclosure) >= LEAST_ENCLOSURE


def bridged_samples(curve: Target, count: int) -> np.ndarray:
    """Which of `count` evenly spaced samples of a curve span a gap in the anatomy."""
    arc = arc_lengths(curve.points)
    return np.interp(np.linspace(0, arc[-1], count), arc, curve.bridged) > 0.5


def is_featureless(volume: Volume) -> bool:
    """Whether a volume has no edge, as a ramp has none, and so says nothing of the anatomy."""
    voxels = volume.voxels[tuple(slice(0, None, size // 96 + 1) for size in volume.voxels.shape)]
    voxels = voxels.astype(np.float32)
    bends = (np.abs(np.diff(voxels, 2, axis)).max(initial=0) for axis in range(3))
    return bool(max(bends) <= SMOOTH_SHARE * np.ptp(voxels))


def _curve_appearance(
    volume: Volume, curve: Target, spacing: float, unit: float
) -> Appearance | None:
    points = curve.samples(spacing)
    values, inside = sample(volume, rings_around(points, unit * RING_UNITS), "linear")
    values = np.where(inside, values, values[:, :1].mean(2, keepdims=True))
    counted = inside[:, 0].all(1) & ~bridged_samples(curve, len(points))
    if not counted.any():
        return None
    medians = np.median(values, axis=2)
    steps, beyond = medians[:, :RING_PAIRS, None] - values[:, 2:], inside[:, 2:]
    spread = values[:, :NEAR_RINGS].std((1, 2), keepdims=True)
    bends = np.ptp(values[:, :NEAR_RINGS].mean(2), axis=1)
    if (bends < SMOOTH_SHARE * spread.ravel()).mean() > 0.5:  # an even slope, as in a dose map
        return None
    least_step = 0.2 * np.abs(steps).mean(2, keepdims=True) + 0.05 * spread
    window = max(1, round(SMOOTHING_UNITS * unit / spacing))

    def smoothed(rows: np.ndarray) -> np.ndarray:
        sums, counts = (
            ndimage.uniform_filter1d(each * counted[:, None], window, 0)
            for each in (rows, np.ones(1))
        )
        return sums / np.maximum(counts, 1e-9)

    def seen_with(polarity: int) -> Appearance:
        passed = (polarity * steps > least_step) & beyond
        shares = passed.sum(2) / np.maximum(beyond.sum(2), len(ANGLES) / 2)
        core = polarity * (medians[:, [CORE_RING]] - medians[:, FIRST_WIDE_RING + 2 :])
        shares[:, FIRST_WIDE_RING:] *= core > 0
        shares, levels = smoothed(shares), smoothed(medians)
        contrasts = polarity * (levels[:, :RING_PAIRS] - levels[:, 2:])
        sections, best = np.arange(len(points)), (shares**4 * contrasts).argmax(1)
        background = levels[sections, best + 2]
        rise = polarity * (levels - background[:, None])
        contrast = np.maximum.accumulate(rise, 1)[sections, best]
        return Appearance(polarity, np.where(counted, shares.max(1), np.nan), background, contrast)

    return max(map(seen_with, (1, -1)), key=lambda each: np.nanmean(each.enclosure))


def _plate_appearance(volume: Volume, surface: Target, unit: float) -> Appearance | None:
    """Whether a surface runs through a plate of bone in a CT, or beside it. None if it has none.

    Only points with bone near them along the normal count, since a surface may span a defect.
    """
    if len(surface.points) < PLATE_POINTS[0] or not is_ct(volume):
        return None
    points = surface.points[:: len(surface.points) // PLATE_POINTS[1] + 1]
    normals = cloud_normals(points)
    depths = unit * np.arange(-PROFILE_UNITS, PROFILE_UNITS + 1)
    values = sample(volume, points[:, None] + depths[:, None] * normals[:, None], "linear")[0]
    background = values[:, [0, -1]].max(1).clip(0)  # air beside the scalp must not count
    rise = values - background[:, None]
    sides = np.array([rise[:, depths <= unit].max(1), rise[:, depths >= -unit].max(1)])
    has_bone = sides.max(0) > PLATE_HU
    if has_bone.mean() < LEAST_PLATE_SHARE:
        return None
    within = np.where(has_bone, sides.min(0) > sides.max(0) / 4, np.nan)
    astray = bool(np.nanmean(within) < LEAST_WITHIN)
    return Appearance(1, within, background, sides.max(0), astray)


def _enclosure(appearances: Iterable[Appearance | None]) -> float:
    """The mean enclosure of several curves, by length."""
    known = [each.enclosure for each in appearances if each]
    return float(np.nanmean(np.concatenate(known))) if known else 0.0


def _enclosure_nearby(volume: Volume, curves: list[Target], spacing: float, unit: float) -> float:
    """The curves' enclosure when they are shifted to the brightest or the darkest place nearby."""
    points = np.concatenate([curve.samples(2 * spacing) for curve in curves])
    values = sample(volume, points + unit * SHIFT_UNITS[:, None], "linear")[0]
    totals = values.clip(*np.percentile(values, (3, 97))).sum(1)
    shifts = unit * SHIFT_UNITS[[totals.argmax(), totals.argmin()]]
    moved = (
        [Target(c.name, c.points + s, bridged=c.bridged) for c in curves]
        for s in shifts
        if np.linalg.norm(s) > LEAST_SHIFT_UNITS * unit
    )
    return max(
        (_enclosure(_curve_appearance(volume, c, spacing, unit) for c in each) for each in moved),
        default=0.0,
    )


def survey(volume: Volume, targets: Sequence[Target]) -> list[Appearance | None]:
    """Look at the scan around each curve, and decide which curves lie on no structure.

    If the curves together stand out too little, or far better a little way off, the scan is shifted
    or another patient's. All are then astray, since one that meets a structure does so by chance.

    Args:
        volume: The scan.
        targets: In LPS mm.

    Returns:
        For each target its appearance, or None where the scan cannot tell: for points, curves
        outside it or where it has no edge, and surfaces that are not bone in a CT.
    """
    unit = length_unit(targets)
    spacing = max(unit, sum(target.length for target in targets) / MAX_SECTIONS)
    found = [
        _curve_appearance(volume, target, spacing, unit)
        if target.is_curve
        else (_plate_appearance(volume, target, unit) if target.is_surface else None)
        for target in targets
    ]
    known = [(t, each) for t, each in zip(targets, found, strict=True) if each and t.is_curve]
    if not known:
        return found
    overall = _enclosure(each for _, each in known)
    misplaced = overall < LEAST_ENCLOSURE or (
        overall < 1 - LEAST_GAIN
        and _enclosure_nearby(volume, [t for t, _ in known], spacing, unit) > overall + LEAST_GAIN
    )
    astray = {
        each
        for target, each in known
        if misplaced
        or (
            target.length >= JUDGED_UNITS * unit
            and np.nanmean(each.enclosure) < LEAST_OWN_ENCLOSURE
        )
    }
    if astray and is_featureless(volume):
        return [None] * len(targets)
    return [each and (replace(each, astray=True) if each in astray else each) for each in found]
