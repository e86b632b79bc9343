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
BLOCK = 8192
CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T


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

    def to_places(self, pixels: np.ndarray) -> np.ndarray:
        return self.origin + self.pixel * pixels

    def volume(self, values: np.ndarray, depth: float = 0.0) -> Volume:
        """One slice that an axial view shows upright. It has no place in the patient."""
        return self.stack(values[None], depth, self.pixel)

    def stack(self, layers: np.ndarray, first: float, step: float) -> Volume:
        """Layers in flat coordinates: mm to the right, down, and deep from the first pixel."""
        matrix = np.diag([self.pixel, self.pixel, step, 1.0])
        matrix[2, 3] = first
        return Volume(layers, matrix)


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
    return within(volume, array_indices(volume, points))


def array_indices(volume: Volume, points: np.ndarray) -> np.ndarray:
    """(3, ...): the fractional k, j and i of LPS points."""
    return np.moveaxis(volume.to_ijk(points), -1, 0)[::-1]


def within(volume: Volume, kji: np.ndarray) -> np.ndarray:
    k, j, i = (
        np.abs(at - (n - 1) / 2) <= n / 2 for at, n in zip(kji, volume.voxels.shape, strict=False)
    )
    return k & j & i


def _trilinear(voxels: np.ndarray, kji: np.ndarray) -> np.ndarray:
    """As scipy's map_coordinates, but quick enough to scroll: float32, in cache-sized blocks."""
    flat, values = voxels.reshape(-1), np.empty(kji.shape[1], np.float32)
    sizes = np.array(voxels.shape)[:, None]
    strides = np.array([voxels[0].size, voxels.shape[2], 1]) * (sizes[:, 0] > 1)
    last, last_cell = (sizes - 1).astype(kji.dtype), (sizes - 2).clip(0).astype(kji.dtype)
    for start in range(0, len(values), BLOCK):
        at = np.minimum(np.maximum(kji[:, start : start + BLOCK], 0), last)
        cell = np.minimum(np.floor(at), last_cell)
        k, j, i = cell.astype(np.intp)
        first = k * strides[0] + j * strides[1] + i
        corners = np.array([flat[offset:].take(first) for offset in CORNERS @ strides], np.float32)
        for share in (at - cell).astype(np.float32):
            low, high = corners.reshape(2, -1, len(share))
            corners = low + share * (high - low)
        values[start : start + BLOCK] = corners[0]
    return values


def interpolate_voxels(volume: Volume, kji: np.ndarray, interpolation: str) -> np.ndarray:
    """Beyond the volume, its edge goes on. `nearest` keeps the voxels' type."""
    voxels = volume.voxels
    if interpolation == "nearest":
        nearest = (np.rint(at).clip(0, n - 1) for at, n in zip(kji, voxels.shape, strict=True))
        return voxels[tuple(at.astype(np.intp) for at in nearest)]
    if not voxels.flags.c_contiguous:
        return ndimage.map_coordinates(voxels, kji, np.float32, order=1, mode="nearest")
    return _trilinear(voxels, kji.reshape(3, -1)).reshape(kji.shape[1:])


def sample(volume: Volume, points: np.ndarray, interpolation: str) -> tuple[np.ndarray, np.ndarray]:
    """The values at LPS points, and which points are inside. The rest get the lowest value read."""
    kji = array_indices(volume, points)
    values, inside = interpolate_voxels(volume, kji, interpolation), within(volume, kji)
    values[~inside] = values.min()
    return values, inside


def read_out(fit: Fit, volume: Volume, settings: ReadoutSettings) -> FlatImage:
    raster = choose_raster(fit, volume, settings)
    positions, down, right = (fit.sheet.grid(*raster.axes, d) for d in ((0, 0), (1, 0), (0, 1)))
    values, inside = sample(volume, positions, settings.interpolation)
    distortion = stretch_percent(down, right).astype(np.float32)
    return FlatImage(raster, values, inside, positions.astype(np.float32, order="C"), distortion)
