"""One curve's cross-section and straightened view, both along its smoothed axis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neural_anatomy.core.lookup import sample
from neural_anatomy.core.polylines import unit_vectors
from neural_anatomy.core.sampling import trilinear
from neural_anatomy.core.volume import Volume
from neural_unfolding.reformat.axes import Axis

REACH_PIXELS = 40  # a view extends this many pixels of the flat image to each side of the axis,
SECTION_ZOOM = 2  # and a cross-section's own pixels are this many times finer


@dataclass(frozen=True, eq=False)
class Cut:
    """A small image through one structure. Arrays are indexed [row, column]."""

    values: np.ndarray  # with the lowest value outside the scan
    inside: np.ndarray
    positions: np.ndarray  # the LPS point that each pixel shows
    pixel: float  # mm


@dataclass(frozen=True, eq=False)
class Sections:
    """Both views of the structure at one place."""

    name: str
    curve: int  # its index among the axes
    along: float  # mm from the curve's first point
    # Seen along the axis. The sheet is its middle row, and the sheet's viewer is above it.
    cross_section: Cut
    # The whole curve, which runs the way that it does in the flat image, or from top to bottom.
    straightened: Cut
    column: float  # where the cross-section cuts the straightened view


def nearest_on_axes(axes: Sequence[Axis], point: np.ndarray) -> tuple[int, float, float]:
    """The index of the curve nearest to an LPS point, the mm along it, and the mm from it."""
    gaps = [np.linalg.norm(axis.centres - point, axis=1) for axis in axes]
    curve = int(np.argmin([each.min() for each in gaps]))
    return curve, axes[curve].step * int(gaps[curve].argmin()), float(gaps[curve].min())


def section_values(
    volume: Volume, centres: np.ndarray, frames: np.ndarray, offsets: np.ndarray
) -> np.ndarray:
    """Read many cross-sections at once. Beyond the scan, its edge goes on.

    Args:
        volume: The scan.
        centres: (n, 3) LPS mm.
        frames: (n, 3, 3) as in `Axis`, or scaled to make a section larger.
        offsets: (..., 2) the points of one section: across in the sheet, and away from the viewer.

    Returns:
        (n, ...) float32 values.
    """
    to_indices = np.linalg.inv(volume.ijk_to_lps)[2::-1]
    vectors = np.concatenate([frames[:, 1:], centres[:, None]], 1) @ to_indices[:, :3].T
    vectors[:, 2] += to_indices[:, 3]
    flat = offsets.reshape(-1, 2)
    weights = np.c_[flat, np.ones(len(flat))].T.astype(np.float32)
    kji = np.moveaxis(vectors, 2, 0).astype(np.float32, order="C") @ weights
    return trilinear(volume.voxels, kji).reshape(len(centres), *offsets.shape[:-1])


def _cut(volume: Volume, positions: np.ndarray, pixel: float, interpolation: str) -> Cut:
    return Cut(*sample(volume, positions, interpolation), positions, pixel)


def cross_section(
    volume: Volume, axis: Axis, along: float, pixel: float, interpolation: str = "linear"
) -> Cut:
    """The plane at right angles to an axis, `along` mm from its start, centred on the curve."""
    at = np.array([along])
    across, away = unit_vectors(axis.at(axis.frames, at)[0, 1:])
    reach = REACH_PIXELS * SECTION_ZOOM
    offsets = np.arange(-reach, reach + 1)[:, None] * pixel / SECTION_ZOOM
    positions = axis.at(axis.centres, at) + offsets * across + (offsets * away)[:, None]
    return _cut(volume, positions, pixel / SECTION_ZOOM, interpolation)


def straightened(
    volume: Volume, axis: Axis, spin: float, pixel: float, interpolation: str = "linear"
) -> Cut:
    """The ribbon through a curve at `spin` degrees, with the smoothed axis as its middle row."""
    along = np.arange(0, axis.arc[-1] + pixel / 2, pixel)
    if axis.is_reversed:
        along = axis.arc[-1] - along
    turn = np.array([np.cos(np.radians(spin)), np.sin(np.radians(spin))])
    sideways = unit_vectors(axis.at(turn @ axis.frames[:, 1:], along))
    offsets = np.arange(-REACH_PIXELS, REACH_PIXELS + 1)[:, None] * pixel
    offsets = offsets - axis.at(axis.offsets, along) @ turn
    positions = axis.at(axis.centres, along) + offsets[..., None] * sideways
    return _cut(volume, positions, pixel, interpolation)
