"""Turning every curve's strip of the flat image about the curve's own axis.

A strip is the pixels that are nearer to one curve than to any other, up to a limit. The rest of
the image stays on the sheet. A spun strip still passes through its curve, but is laid out along
the smoothed axis. So a step or a kink that the sheet had followed in depth comes into view.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neural_anatomy.errors import InputError
from neural_unfolding.fit.result import Fit
from neural_unfolding.reformat.axes import Axis, curvatures, find_axes
from neural_unfolding.reformat.flat_image import BAND_PIXELS, FOLD_AREA, Raster
from neural_unfolding.targets.target import length_unit

REACH_RADII = 0.6  # a strip reaches this share of the curve's radius of curvature to each side,
REACH_UNITS = (5.0, 20.0)  # within these limits,
END_UNITS = 2.0  # and this far beyond the curve's ends
PROJECTIONS = 2  # Newton steps from a point's nearest sample to its foot on the curve


@dataclass(frozen=True, eq=False)
class Spokes:
    """Points of the sheet, each held by the foot of its perpendicular on a curve.

    Vectors are (3, n), in LPS mm or in a volume's array indices. Lengths are (n,) mm.
    """

    hubs: np.ndarray  # about which the points turn
    across: np.ndarray  # 1 mm across the axis in the sheet,
    away: np.ndarray  # and 1 mm away from the viewer
    lengths: np.ndarray  # (2, n) from the curve to the point, along those two
    offsets: np.ndarray  # (2, n) from the axis to the curve, likewise
    bends: np.ndarray  # (2, n) the axis's curvature towards those two, in 1/mm

    def _turned(self, degrees: float, depth: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cosine, sine = (np.float32(f(np.radians(degrees))) for f in (np.cos, np.sin))
        side = self.lengths[0] + (1 - cosine) * self.offsets[0] - sine * self.offsets[1]
        deep = self.lengths[1] + depth
        return cosine * side - sine * deep, sine * side + cosine * deep

    def points(self, degrees: float, depth: float | np.ndarray = 0.0) -> np.ndarray:
        """(3, n) the points after a spin, `depth` mm behind the spun surface."""
        across, away = self._turned(degrees, depth)
        points = across * self.across
        points += away * self.away
        points += self.hubs
        return points

    def folds(self, degrees: float, depth: float) -> np.ndarray:
        """(n,) which points come near the axis's centre of curvature, where a strip folds."""
        across, away = self._turned(degrees, depth)
        return across * self.bends[0] + away * self.bends[1] > 1 - FOLD_AREA

    def transformed(self, matrix: np.ndarray) -> "Spokes":
        """The same spokes, with their vectors taken through a 3x4 affine matrix."""
        linear, shift = np.hsplit(matrix.astype(self.hubs.dtype), [3])
        vectors = linear @ self.hubs + shift, linear @ self.across, linear @ self.away
        return Spokes(*vectors, self.lengths, self.offsets, self.bends)


class Strips:
    """The strips of one flat image. They are found when first needed, and suit every angle."""

    def __init__(self, fit: Fit, raster: Raster) -> None:
        self.fit, self.raster = fit, raster

    @cached_property
    def axes(self) -> Sequence[Axis]:
        """The axis of each curve."""
        return find_axes(self.fit)

    @cached_property
    def _curve_of(self) -> np.ndarray:
        """For the samples of all axes in one row, the index of each one's axis."""
        if not self.axes:
            raise InputError("Only curves can be spun, and these targets hold none.")
        return np.repeat(np.arange(len(self.axes)), [len(axis.uv) for axis in self.axes])

    @cached_property
    def _samples(self) -> np.ndarray:
        """(rows, columns) the sample nearest to each pixel of a strip, and -1 elsewhere."""
        curve_of, raster, unit = self._curve_of, self.raster, length_unit(self.fit.targets)
        samples, down, right = raster.voronoi(np.concatenate([axis.uv for axis in self.axes]))
        radii = np.array([axis.bend_radius for axis in self.axes])
        reach = np.clip(REACH_RADII * radii, *np.multiply(REACH_UNITS, unit))[curve_of]
        slopes = np.concatenate([np.gradient(axis.uv, axis=0) / axis.step for axis in self.axes])
        ahead = down * slopes[:, 0].take(samples) + right * slopes[:, 1].take(samples)
        along = np.concatenate([axis.arc for axis in self.axes]).take(samples) + ahead
        half = np.array([axis.arc[-1] / 2 for axis in self.axes])[curve_of].take(samples)
        beside = np.abs(along - half) <= half + END_UNITS * unit
        return np.where(beside & (down**2 + right**2 <= reach.take(samples) ** 2), samples, -1)

    @cached_property
    def labels(self) -> np.ndarray:
        """(rows, columns) the index in `axes` of each pixel's strip, and -1 where it has none."""
        return np.r_[self._curve_of, -1].astype(np.int16).take(self._samples)

    @cached_property
    def _tables(self) -> tuple[np.ndarray, ...]:
        """A column for each sample: uv and slope; what a spoke needs; its curve's end samples."""
        flat, spatial = [], []
        for axis in self.axes:
            slopes = np.gradient(axis.uv, axis=0)
            flat.append(np.c_[axis.uv, slopes / ((slopes**2).sum(1, keepdims=True) + 1e-12)])
            bends = np.einsum("nkc,nc->nk", axis.frames[:, 1:], curvatures(axis.points))
            spatial.append(
                np.c_[axis.centres, axis.frames[:, 1:].reshape(-1, 6), axis.offsets, bends]
            )
        starts = np.cumsum([0, *(len(axis.uv) for axis in self.axes)])
        ends = np.array([starts[:-1], starts[1:] - 1])[:, self._curve_of]
        tables = np.concatenate(flat).T, np.concatenate(spatial).T, ends
        return tuple(table.astype(np.float32, "C") for table in tables)

    def spokes(self, uv: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, Spokes]:
        """Hang points of the sheet on their curves.

        Args:
            uv: (n, 2) mm.
            points: (n, 3) the sheet's LPS points there.

        Returns:
            The indices (m,) of those that lie in a strip, and their spokes.
        """
        samples = self._samples[self.raster.nearest(uv)]
        held = np.flatnonzero(samples >= 0)
        parts = [
            self._hang(samples[band], uv.take(band, 0), points.take(band, 0))
            for band in np.array_split(held, len(held) // BAND_PIXELS + 1)
        ]
        return held, Spokes(*(np.hstack(field) for field in zip(*parts, strict=True)))

    def _hang(self, samples: np.ndarray, uv: np.ndarray, points: np.ndarray) -> list[np.ndarray]:
        """The fields of the spokes of points, given the (n,) samples that are nearest to them."""
        flat, spatial, ends = self._tables
        uv, points = (each.T.astype(np.float32, "C") for each in (uv, points))
        feet, (first, last) = samples.astype(np.float32), ends.take(samples, 1)

        def at_feet(table: np.ndarray) -> np.ndarray:
            before = np.minimum(np.floor(feet), last - 1)
            index = before.astype(np.intp)
            values = table.take(index, 1)
            return values + (feet - before) * (table.take(index + 1, 1) - values)

        for _ in range(PROJECTIONS):
            foot, slope = np.split(at_feet(flat), 2)
            feet = np.clip(feet + ((uv - foot) * slope).sum(0), first, last)
        centres, across, away, offsets, bends = np.split(at_feet(spatial), [3, 6, 9, 11])
        lengths = np.array([((points - centres) * vector).sum(0) for vector in (across, away)])
        hubs = points - lengths[0] * across - lengths[1] * away
        return [hubs, across, away, lengths, offsets, bends]

    @cached_property
    def seams(self) -> np.ndarray:
        """(rows, columns) the edges of the strips, across which a spun image is not continuous."""
        seams = np.zeros(self.raster.shape, bool)
        for mask, labels in ((seams, self.labels), (seams.T, self.labels.T)):
            mask[1:] |= labels[1:] != labels[:-1]
        return seams
