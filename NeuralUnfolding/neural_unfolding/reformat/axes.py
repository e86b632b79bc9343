"""Each curve's smoothed axis, with a frame that follows the sheet.

A centerline follows a step or a kink, so a view along it would iron them out. The axis is too
stiff to follow them, and keeps only the structure's own bends.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from scipy.linalg import solveh_banded

from neural_anatomy.core.polylines import interpolate, unit_vectors
from neural_unfolding.fit.graph import transfer_uv
from neural_unfolding.fit.result import Fit
from neural_unfolding.fit.sheet import normals_of
from neural_unfolding.targets.target import Target, length_unit

SAMPLE_UNITS = 0.5
# The gentler a curve's usual bends, the farther its axis is smoothed: from a brain artery to a rib.
BEND_RADII_UNITS, STIFFNESS_UNITS = (12.0, 55.0), (1.0, 20.0)
BEND_UNITS = 3.0  # the radius of those bends is measured at this scale
THIRD_DIFFERENCE = np.array([-1.0, 3.0, -3.0, 1.0])


def smooth(values: np.ndarray, samples: float, weights: np.ndarray | None = None) -> np.ndarray:
    """Whittaker smoothing of third differences, which keeps arcs and does not shrink the ends.

    Args:
        values: (n,) or (n, d), evenly spaced.
        samples: Waves shorter than 2 pi times this many samples are removed.
        weights: (n,) how much each row counts, from 0 to 1. By default all count alike.
    """
    count = len(values)
    if count < len(THIRD_DIFFERENCE):
        return values
    weights = np.ones(count) if weights is None else np.maximum(weights, 1e-3)
    bands = np.zeros((4, count))
    for band in range(4):
        products = THIRD_DIFFERENCE[band:] * THIRD_DIFFERENCE[: 4 - band]
        bands[band, : count - band] = samples**6 * np.convolve(np.ones(count - 3), products)
    bands[0] += weights
    mean = values.mean(0)
    return mean + solveh_banded(bands, (weights * (values - mean).T).T, lower=True)


@dataclass(frozen=True, eq=False)
class Axis:
    """Evenly spaced samples of one curve, in its own order, and its smoothed axis beside them."""

    target: Target
    step: float  # mm of the curve between two samples
    centres: np.ndarray  # (n, 3) LPS mm, on the curve
    points: np.ndarray  # (n, 3) LPS mm, on the axis
    # (n, 3, 3) LPS unit vectors: along the axis, across it in the sheet, and away from the viewer.
    # The first two point right and down for a curve that crosses the image, whichever way it runs.
    frames: np.ndarray
    uv: np.ndarray  # (n, 2) mm, where the sheet shows the centres
    bend_radius: float  # the usual radius of curvature in mm
    is_reversed: bool  # whether the frames' first vector points back to the curve's first point

    @property
    def arc(self) -> np.ndarray:
        """(n,) mm along the curve from its first point."""
        return self.step * np.arange(len(self.points))

    @cached_property
    def offsets(self) -> np.ndarray:
        """(n, 2) mm from the axis to the curve: across in the sheet, and away from the viewer."""
        return np.einsum("nkc,nc->nk", self.frames[:, 1:], self.centres - self.points)

    def at(self, values: np.ndarray, along: np.ndarray) -> np.ndarray:
        """Interpolate (n, ...) values of the samples at (m,) mm along the curve."""
        rows = interpolate(along, self.arc, values.reshape(len(values), -1))
        return rows.reshape(-1, *values.shape[1:])

    def resampled(self, step: float) -> "Axis":
        """The same axis with samples at most `step` mm apart."""
        along = np.linspace(0, self.arc[-1], int(np.ceil(self.arc[-1] / step)) + 1)
        arrays = self.centres, self.points, self.frames, self.uv
        centres, points, frames, uv = (self.at(each, along) for each in arrays)
        return replace(self, step=along[1], centres=centres, points=points, frames=frames, uv=uv)

    def through(self, centres: np.ndarray, stiffness: float) -> "Axis":
        """An axis that follows other (n, 3) LPS centres, smoothed over `stiffness` mm."""
        points = smooth(centres, stiffness / self.step)
        frames = _frames(points, self.frames[:, 2], self.is_reversed)
        return replace(self, centres=centres, points=points, frames=frames)


def _frames(points: np.ndarray, away: np.ndarray, is_reversed: bool) -> np.ndarray:
    along = unit_vectors(np.gradient(points, axis=0)) * (-1 if is_reversed else 1)
    across = unit_vectors(np.cross(away, along))
    return np.stack([along, across, np.cross(along, across)], 1)


def curvatures(points: np.ndarray) -> np.ndarray:
    """(n, 3) vectors towards a polyline's centres of curvature, in 1/mm."""
    slopes = np.gradient(points, axis=0)
    turns = np.gradient(unit_vectors(slopes), axis=0)
    return turns / (np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-9)


@lru_cache(4)  # the comb, the cues, the profiles and the spin all ask
def find_axes(fit: Fit) -> tuple[Axis, ...]:
    """The axis of each curve of a fit, in their order. Points and surfaces have none."""
    unit, axes = length_unit(fit.targets), []
    for target, nodes, known in zip(fit.targets, fit.nodes, fit.uv, strict=True):
        if not target.is_curve:
            continue
        centres = target.samples(SAMPLE_UNITS * unit)
        step = target.length / (len(centres) - 1)
        uv = fit.sheet.project(centres, transfer_uv(target, nodes, known, centres), steps=2)
        bends = np.linalg.norm(curvatures(smooth(centres, BEND_UNITS / SAMPLE_UNITS)), axis=1)
        radius = 1 / max(float(np.median(bends)), 1e-6)
        stiffness = np.interp(radius / unit, BEND_RADII_UNITS, STIFFNESS_UNITS) / SAMPLE_UNITS
        points = smooth(centres, stiffness)
        down, right = uv[-1] - uv[0]
        is_reversed = bool((right if 2 * abs(right) > abs(down) else down) < 0)
        away = -smooth(normals_of(fit.sheet.frames(uv)), stiffness)
        frames = _frames(points, away, is_reversed)
        axes.append(Axis(target, step, centres, points, frames, uv, radius, is_reversed))
    return tuple(axes)
