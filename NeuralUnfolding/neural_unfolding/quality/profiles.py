"""A lumen's least and greatest diameter and its area along a curve, and its narrowest place.

The wall is found on rays from the lumen's middle, half way between its value and its
surroundings'. A lumen that is narrower than the scan's blur looks fainter instead of narrower, so
its size is taken from the sum of its values.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from neural_anatomy.core.hounsfield import is_ct
from neural_anatomy.core.lookup import is_inside
from neural_anatomy.core.volume import Volume
from neural_unfolding.quality.running import running_quantile
from neural_unfolding.reformat.axes import Axis
from neural_unfolding.reformat.sections import section_values
from neural_unfolding.reformat.structures import DIRECTIONS, RAYS, Tube

RAY = np.linspace(0, 1, 28, dtype=np.float32)  # samples, as shares of a ray's length
RAY_RADII, RAY_VOXELS = 2.0, 1.5  # a ray is this many of the lumen's radii long, plus these voxels
REFERENCE_DIAMETERS = 7.0  # the healthy lumen is sought this far to each side
REFERENCE_QUANTILE = 0.7
CALCIUM = 1.6  # on CT, what is this many times the lumen's contrast is wall
FAINTEST = 0.15  # a section with less of the lumen's contrast is closed
BLURRED = 0.9  # and one with less than this is narrower than the blur
BLUR_VOXELS = 2.0  # the blur spreads a lumen this far beyond its wall
BLUR_POWER = 4  # blur adds about the same to this power of any width
BISECTIONS = 16
OPEN_RAYS = 0.25  # a section with a greater share of rays that find no wall is at a branching


@dataclass(frozen=True)
class Narrowing:
    """The place where a lumen is narrowest for its size."""

    along: float  # mm from the curve's first point
    point: np.ndarray  # (3,) LPS mm
    least: float  # the least diameter in mm
    reference: float  # the same of the healthy lumen beside it
    percent: float  # by which the diameter is reduced,
    area_percent: float  # and the area


@dataclass(frozen=True, eq=False)
class Profile:
    """One lumen's size, as (n,) arrays. They are NaN at branchings and outside the scan."""

    axis: Axis
    points: np.ndarray  # (n, 3) LPS mm, in the lumen's middle
    least: np.ndarray  # mm between the closest parallel lines that touch the wall,
    greatest: np.ndarray  # and between the farthest
    area: np.ndarray  # square mm

    @property
    def name(self) -> str:
        """The curve's name."""
        return self.axis.target.name

    @property
    def along(self) -> np.ndarray:
        """(n,) mm from the curve's first point."""
        return self.axis.arc

    def reference(self, sizes: np.ndarray) -> np.ndarray:
        """What one of the arrays would be in health: the lesser of its usual values on each side.

        So a vessel that only tapers is not narrowed. Within a diameter of the ends it is NaN.
        """
        diameter = max(round(float(np.nanmedian(self.least)) / self.axis.step), 2)
        reach = round(REFERENCE_DIAMETERS * diameter)
        sizes = np.where(sizes > 0, sizes, np.nan)
        sides = [running_quantile(sizes, *w, REFERENCE_QUANTILE) for w in ((reach, 0), (0, reach))]
        reference = np.min(sides, axis=0)
        reference[:diameter] = reference[-diameter:] = np.nan
        return reference

    def narrowing(self, sizes: np.ndarray) -> np.ndarray:
        """(n,) per cent by which one of the arrays is below its reference, or else 0."""
        return np.nan_to_num(100 * (1 - sizes / self.reference(sizes))).clip(0)

    @property
    def narrowest(self) -> Narrowing | None:
        """Where the least diameter is most reduced. None if the curve is too short to tell."""
        reference, percent = self.reference(self.least), self.narrowing(self.least)
        if not (known := np.isfinite(reference + self.least)).any():
            return None
        worst = np.flatnonzero(known & (percent == percent[known].max()))
        at = worst[len(worst) // 2]
        figures = self.least[at], reference[at], percent[at], self.narrowing(self.area)[at]
        return Narrowing(float(self.along[at]), self.points[at], *map(float, figures))


def _crossings(shares: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Where (n, rays, samples) first fall below (n,) levels, as shares of the ray, or else NaN."""
    above = shares - levels[:, None, None]
    after = (above < 0).argmax(2)[..., None]
    outer, inner = (np.take_along_axis(above, at.clip(0), 2)[..., 0] for at in (after, after - 1))
    found = (after[..., 0] + outer / np.maximum(inner - outer, 1e-9)).clip(0) * RAY[1]
    return np.where(outer < 0, found, np.nan)


class _Rays:
    """Fans of rays about an axis. Their values run from 0 outside the lumen to 1 inside it."""

    def __init__(self, volume: Volume, tube: Tube, axis: Axis) -> None:
        self.volume, self.sign, self.axis = volume, tube.sign, axis
        self.window = round(REFERENCE_DIAMETERS * tube.radius / axis.step) + 2
        self.may_have_calcium = tube.sign > 0 and is_ct(volume)

    def usual(self, values: np.ndarray, share: float = 0.5) -> np.ndarray:
        return running_quantile(values, self.window, self.window, share)

    def lengths(self, radii: np.ndarray) -> np.ndarray:
        return RAY_RADII * radii + RAY_VOXELS * self.volume.spacing.max()

    def read(self, centres: np.ndarray, lengths: np.ndarray, every: int = 1) -> np.ndarray:
        frames, offsets = self.axis.frames * lengths[:, None, None], DIRECTIONS[::every, None]
        values = self.sign * section_values(self.volume, centres, frames, offsets * RAY[:, None])
        rings = np.median(values, axis=1)
        lumen = self.usual(rings[:, :3].mean(1), REFERENCE_QUANTILE)
        # The least ring, since an airway's wall has lung behind it. Noise would lower a single one.
        around = self.usual(ndimage.uniform_filter1d(rings, 3, axis=1).min(1))
        contrast = np.maximum(lumen - around, np.quantile(lumen - around, 0.8) / 3 + 1e-9)
        shares = (values - around[:, None, None]) / contrast[:, None, None]
        shares = shares.clip(-0.3)
        return np.where(shares > CALCIUM, 0, shares) if self.may_have_calcium else shares


def _find_middles(rays: _Rays, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """The lumen's (n, 3) middles, which a plaque moves off the curve, and its (n,) usual radii."""
    axis, every = rays.axis, 2
    lengths = rays.lengths(np.full(len(axis.centres), 2 * radius))
    walls = _crossings(rays.read(axis.centres, lengths, every), np.full(len(lengths), 0.5))
    radii = np.median(np.nan_to_num(walls, nan=1), axis=1) * lengths
    radii = rays.usual(np.where(radii > 0, radii, np.nan), REFERENCE_QUANTILE)
    radii = np.nan_to_num(radii, nan=radius).clip(radius / 3)
    lengths = rays.lengths(radii)
    shares = ndimage.uniform_filter(rays.read(axis.centres, lengths, every), (3, 1, 3)).clip(0, 1)
    distances = (lengths[:, None] * RAY)[:, None]
    shares *= distances <= radii[:, None, None]
    weights = (shares - 0.6 * shares.max((1, 2), keepdims=True)).clip(0) * distances
    has_left = np.maximum.accumulate(np.diff((weights > 0).view(np.int8), prepend=0) < 0, axis=2)
    weights[has_left] = 0  # what a ray meets beyond the wall is something else
    shifts = (weights * distances).sum(2) @ DIRECTIONS[::every]
    shifts /= weights.sum((1, 2))[:, None] + 1e-9
    return axis.centres + np.einsum("nk,nkc->nc", shifts, axis.frames[:, 1:]), radii


def _without_blur(widths: np.ndarray, voxels: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Take the scan's blur out of widths, so that each section has the area that its values sum to.

    Blur widens a narrow direction far more than a wide one, and most where the voxels are longest.
    It makes a wide lumen a little smaller all round.

    Args:
        widths: (n, directions) mm at half the lumen's contrast.
        voxels: (n, directions) how long a voxel is in each direction.
        kept: (n,) the true area over that at half the contrast.
    """
    powers, blurs = widths.astype(float) ** BLUR_POWER, voxels**BLUR_POWER
    goal = powers.min(1) * powers.max(1) * np.minimum(kept, 1) ** BLUR_POWER
    amount, step = np.zeros(len(kept)), (powers / blurs).min(1)
    for _ in range(BISECTIONS):
        step /= 2
        left = powers - (amount + step)[:, None] * blurs
        amount += step * (left.min(1) * left.max(1) >= goal)
    scale = np.where(kept > 0, np.sqrt(np.maximum(kept, 1)), 0)
    return (powers - amount[:, None] * blurs) ** (1 / BLUR_POWER) * scale[:, None]


def measure_lumen(volume: Volume, tube: Tube) -> Profile | None:
    """Measure a tube. None if it is no lumen, or if under a third of its sections are open."""
    if tube.kind != "lumen":
        return None
    voxel = float(volume.spacing.min())
    axis = tube.axis.resampled(max(tube.axis.step, tube.radius / 6))
    axis = axis.through(axis.centres, max(tube.radius, voxel))
    rays = _Rays(volume, tube, axis)
    middles, radii = _find_middles(rays, tube.radius)
    lengths = rays.lengths(radii)
    shares = ndimage.convolve1d(rays.read(middles, lengths), [0.25, 0.5, 0.25], axis=0)
    peaks = np.median(shares, axis=1)[:, :4].max(1).clip(FAINTEST)
    shares /= np.maximum(peaks, 1)[:, None, None]  # flow or contrast medium brightens a stretch
    closed = peaks <= FAINTEST

    walls = _crossings(shares, np.where(peaks < BLURRED, peaks, 1) / 2)
    open_rays = np.isnan(walls)
    walls = np.where(open_rays, np.median(np.nan_to_num(walls, nan=1), 1, keepdims=True), walls)
    walls = ndimage.median_filter(walls, (1, 3), mode="wrap")
    outline = (walls * lengths[:, None])[..., None] * DIRECTIONS
    widths = np.ptp(outline @ DIRECTIONS[: RAYS // 2].T, axis=1)
    area = np.pi * (walls**2).mean(1) * lengths**2

    near = walls[..., None] + (BLUR_VOXELS * volume.spacing.max() / lengths)[:, None, None] >= RAY
    summed = 2 * np.pi * RAY[1] * (shares * near @ RAY).mean(1) * lengths**2
    kept = (summed / (area + 1e-12)).clip(0, 1.2) * ~closed
    directions = DIRECTIONS[: RAYS // 2] @ axis.frames[:, 1:]
    widths = _without_blur(
        widths, np.linalg.norm(directions @ volume.ijk_to_lps[:3, :3], axis=2), kept
    )

    inside = _has_wall_inside(volume, axis, radii)
    measured = inside & (closed | (open_rays.mean(1) <= OPEN_RAYS))
    area = area * kept
    if np.count_nonzero(measured & (area > 0)) <= np.count_nonzero(inside) / 3:
        return None
    sizes = widths.min(1), widths.max(1), area
    return Profile(axis, middles, *(np.where(measured, each, np.nan) for each in sizes))


def _has_wall_inside(volume: Volume, axis: Axis, radii: np.ndarray) -> np.ndarray:
    """(n,) whether the scan holds the whole of each section."""
    spokes = DIRECTIONS[::4] @ axis.frames[:, 1:] * radii[:, None, None]
    return np.asarray(is_inside(volume, axis.centres[:, None] + spokes).all(1))
