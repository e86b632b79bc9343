"""Reading a scan out along a fitted sheet."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_unfolding.core.fit import Fit
from neural_unfolding.core.targets import length_unit
from neural_unfolding.settings import ReadoutSettings

PIXEL_MM = 0.5
MARGIN_MM = 10.0
MICRO_VOXEL_MM = 0.15  # scans finer than this are not of people, and get finer pixels
MAX_PIXELS = 20_000_000
MAX_STRETCH_PERCENT = 1000.0


@dataclass(frozen=True, eq=False)
class Raster:
    """A grid of square pixels on the sheet."""

    origin: np.ndarray  # the flat place (down, right) of the first pixel's centre
    pixel: float
    shape: tuple[int, int]

    @property
    def axes(self) -> tuple[np.ndarray, np.ndarray]:
        down, right = (self.origin[i] + self.pixel * np.arange(self.shape[i]) for i in (0, 1))
        return down, right

    def to_pixels(self, places: np.ndarray) -> np.ndarray:
        """(row, column) of flat places."""
        return (places - self.origin) / self.pixel

    def volume(self, values: np.ndarray) -> Volume:
        """One slice that an axial view shows upright. It has no place in the patient."""
        return Volume(values[None], np.diag([self.pixel, self.pixel, self.pixel, 1.0]))


@dataclass(frozen=True, eq=False)
class FlatImage:
    """Arrays are indexed [row, column]."""

    raster: Raster
    values: np.ndarray
    inside: np.ndarray  # False where the sheet has left the scan
    positions: np.ndarray  # the LPS point that each pixel shows
    distortion: np.ndarray  # per cent in the worst direction, positive where the image magnifies


def choose_raster(fit: Fit, volume: Volume, settings: ReadoutSettings) -> Raster:
    finest = float(volume.spacing.min())
    scale = 1.0
    if finest < MICRO_VOXEL_MM:
        scale = max(finest / PIXEL_MM, length_unit(fit.targets) * MICRO_VOXEL_MM / PIXEL_MM)
    pixel = settings.pixel or PIXEL_MM * scale
    margin = (settings.margin or MARGIN_MM * scale) + pixel  # a curve bulges between its nodes
    places = np.concatenate(fit.places)
    low, high = places.min(0) - margin, places.max(0) + margin
    rows, columns = np.ceil((high - low) / pixel) + 1
    if rows * columns > MAX_PIXELS:
        raise InputError(
            f"Pixels of {pixel:g} mm make an image of {columns:.0f} x {rows:.0f}, over the limit "
            f"of {MAX_PIXELS // 10**6} million: choose a larger pixel."
        )
    return Raster(low, pixel, (int(rows), int(columns)))


def stretch_percent(down: np.ndarray, right: np.ndarray) -> np.ndarray:
    """How much the image magnifies in the worst direction, from the sheet's tangents (..., 3)."""
    dd, rr, dr = (
        np.einsum("...c,...c", *two) for two in ((down,) * 2, (right,) * 2, (down, right))
    )
    mean, spread = (dd + rr) / 2, np.sqrt(((dd - rr) / 2) ** 2 + dr**2)
    least, most = (1 / np.sqrt(np.maximum(mean + s, 1e-12)) - 1 for s in (spread, -spread))
    return np.minimum(100 * np.where(most > -least, most, least), MAX_STRETCH_PERCENT)


def is_inside(volume: Volume, points: np.ndarray) -> np.ndarray:
    return _within(volume, volume.to_ijk(points))


def _within(volume: Volume, ijk: np.ndarray) -> np.ndarray:
    sizes = volume.voxels.shape[::-1]
    inside = [np.abs(ijk[..., axis] - (n - 1) / 2) <= n / 2 for axis, n in enumerate(sizes)]
    return inside[0] & inside[1] & inside[2]


def sample(volume: Volume, points: np.ndarray, interpolation: str) -> tuple[np.ndarray, np.ndarray]:
    """The values at LPS points, and which points are inside. The rest get the lowest value read."""
    ijk = volume.to_ijk(points)
    inside, linear = _within(volume, ijk), interpolation == "linear"
    values = ndimage.map_coordinates(
        volume.voxels,
        np.moveaxis(ijk, -1, 0)[::-1],
        np.float32 if linear else None,
        order=int(linear),
        mode="nearest",
    )
    values[~inside] = values.min()
    return values, inside


def read_out(fit: Fit, volume: Volume, settings: ReadoutSettings) -> FlatImage:
    raster = choose_raster(fit, volume, settings)
    positions, down, right = (fit.sheet.grid(*raster.axes, d) for d in ((0, 0), (1, 0), (0, 1)))
    values, inside = sample(volume, positions, settings.interpolation)
    distortion = stretch_percent(down, right).astype(np.float32)
    return FlatImage(raster, values, inside, positions.astype(np.float32, order="C"), distortion)
