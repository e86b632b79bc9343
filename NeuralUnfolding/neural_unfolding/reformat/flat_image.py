"""Reading a scan out along a fitted sheet."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage

from neural_anatomy.core.lookup import interpolate_voxels, within
from neural_anatomy.core.sampling import array_indices
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_unfolding.fit.importance import distance_map
from neural_unfolding.fit.result import Fit
from neural_unfolding.fit.sheet import Sheet
from neural_unfolding.settings import ReadoutSettings
from neural_unfolding.targets.target import length_unit

PIXEL_MM = 0.5
MARGIN_MM = 10.0
SPINE_MARGIN_MM = 70.0  # from the centre of a vertebral body to the tip of its spinous process
MICRO_VOXEL_MM = 0.15  # scans finer than this are not of people, and get finer pixels
MAX_PIXELS = 20_000_000
BAND_PIXELS = 16_384  # read out at once, so that temporary arrays stay in the processor's cache
WIDEST_DISC_PIXELS = 100  # beyond this radius, a distance transform is quicker than a dilation
MAX_STRETCH_PERCENT = 1000.0
FOLD_AREA = 0.25  # a sheet that shows less than this share of its area is folded


@dataclass(frozen=True, eq=False)
class Raster:
    """A grid of square pixels on the sheet."""

    origin: np.ndarray  # the uv of the first pixel's centre
    pixel: float  # mm
    shape: tuple[int, int]  # rows and columns

    @property
    def axes(self) -> tuple[np.ndarray, np.ndarray]:
        """The uv of the pixels' centres in mm: (rows,) down, and (columns,) to the right."""
        down, right = (self.origin[i] + self.pixel * np.arange(self.shape[i]) for i in (0, 1))
        return down, right

    def bands(self, sheet: Sheet, *orders: tuple[int, int]) -> Iterator[tuple[np.ndarray, ...]]:
        """For a few rows at a time, from the top: `Sheet.grid` for each order of derivative."""
        height = BAND_PIXELS // self.shape[1] + 1
        return zip(*(sheet.bands(*self.axes, height, order) for order in orders), strict=True)

    def centres(self) -> np.ndarray:
        """(rows, columns, 2) the uv of each pixel's centre in mm."""
        return np.stack(np.meshgrid(*self.axes, indexing="ij"), -1)

    def to_pixels(self, uv: np.ndarray) -> np.ndarray:
        """The fractional (row, column) of uv in mm. Both are (..., 2)."""
        return (uv - self.origin) / self.pixel

    def to_uv(self, pixels: np.ndarray) -> np.ndarray:
        """The uv in mm of fractional (row, column). Both are (..., 2)."""
        return self.origin + self.pixel * pixels

    def nearest(self, uv: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows (n,) and the columns (n,) of the pixels nearest to (n, 2) uv mm."""
        rows, columns = np.rint(self.to_pixels(uv)).clip(0, np.array(self.shape) - 1).astype(int).T
        return rows, columns

    def voronoi(self, uv: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each pixel: which of the (n, 2) uv is nearest, and the mm down and right from it."""
        drawn = np.full(self.shape, -1, np.int32)
        drawn[self.nearest(uv)] = np.arange(len(uv))
        indices = drawn[tuple(ndimage.distance_transform_edt(drawn < 0, None, False, True))]
        down, right = (
            at.astype(np.float32) - own.astype(np.float32).take(indices)
            for at, own in zip(np.ix_(*self.axes), uv.T, strict=True)
        )
        return indices, down, right

    def distances_to(self, uv: np.ndarray) -> np.ndarray:
        """(rows, columns) mm in the image from each pixel to the nearest of the (n, 2) uv."""
        return distance_map(self.shape, self.to_pixels(uv), self.pixel)

    def near(self, uv: np.ndarray, reach: float) -> np.ndarray:
        """The mask of `distances_to(uv) <= reach`, which is far quicker for a short reach in mm."""
        radius = reach / self.pixel
        if radius > WIDEST_DISC_PIXELS:
            return self.distances_to(uv) <= reach
        band, mask = np.zeros((2, *self.shape), bool)
        band[self.nearest(uv)] = True
        width = 0  # A disc is built from its top and bottom rows inwards, as `band` grows wider.
        for step in range(min(int(radius), len(mask) - 1), -1, -1):
            while (width + 1) ** 2 + step**2 <= radius**2:
                band[:, 1:] |= band[:, :-1]
                band[:, :-1] |= band[:, 1:]
                width += 1
            mask[step:] |= band[: len(mask) - step]
            mask[: len(mask) - step] |= band[step:]
        return mask

    def volume(self, values: np.ndarray, depth: float = 0.0) -> Volume:
        """A (rows, columns) image at `depth` mm, as one slice in flat coordinates.

        An axial view shows it upright. It has no position in the patient.
        """
        return self.stack(values[None], depth, self.pixel)

    def stack(self, layers: np.ndarray, first: float, step: float) -> Volume:
        """Layers as a volume in flat coordinates: mm right, down and deep from the first pixel.

        Args:
            layers: (layers, rows, columns) values.
            first: The first layer's depth in mm.
            step: Millimetres between layers.
        """
        matrix = np.diag([self.pixel, self.pixel, step, 1.0])
        matrix[2, 3] = first
        return Volume(layers, matrix)


@dataclass(frozen=True, eq=False)
class FlatImage:
    """A scan on the sheet. Arrays are indexed [row, column]."""

    raster: Raster
    values: np.ndarray
    inside: np.ndarray  # False where the sheet has left the scan
    positions: np.ndarray  # the LPS point that each pixel shows
    distortion: np.ndarray  # per cent in the worst direction, positive where the image magnifies
    # The matrix of a scan whose thick slices left a comb, and the filter that took it out.
    comb: tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]] | None = None


def choose_raster(fit: Fit, volume: Volume, settings: ReadoutSettings) -> Raster:
    """The pixel grid that covers a fit's targets and a margin. Too large a one is refused.

    Args:
        fit: The sheet and its targets.
        volume: The scan. A micro-scan gets a finer default pixel and a narrower margin.
        settings: The pixel and the margin in mm, where 0 takes the default.
    """
    finest = float(volume.spacing.min())
    scale = 1.0
    if finest < MICRO_VOXEL_MM:
        scale = max(finest / PIXEL_MM, length_unit(fit.targets) * MICRO_VOXEL_MM / PIXEL_MM)
    pixel = settings.pixel or PIXEL_MM * scale
    usual = SPINE_MARGIN_MM if fit.is_lone_spine else MARGIN_MM
    margin = (settings.margin or usual * scale) + pixel  # a curve bulges between its nodes
    uv = np.concatenate(fit.uv)
    low, high = uv.min(0) - margin, uv.max(0) + margin
    rows, columns = np.ceil((high - low) / pixel) + 1
    if rows * columns > MAX_PIXELS:
        raise InputError(
            f"Pixels of {pixel:g} mm make an image of {columns:.0f} x {rows:.0f}, over the limit "
            f"of {MAX_PIXELS // 10**6} million: choose a larger pixel."
        )
    return Raster(low, pixel, (int(rows), int(columns)))


def stretch_percent(down: np.ndarray, right: np.ndarray) -> np.ndarray:
    """How much the image magnifies in the worst direction, from the sheet's tangents (..., 3).

    Returns:
        (...) per cent, negative where the image shrinks the anatomy.
    """
    dd, rr, dr = map(partial(np.einsum, "...c,...c"), (down, right, down), (down, right, right))
    mean, spread = (dd + rr) / 2, np.sqrt(((dd - rr) / 2) ** 2 + dr**2)
    least, most = (1 / np.sqrt(np.maximum(mean + s, 1e-12)) - 1 for s in (spread, -spread))
    return np.minimum(100 * np.where(most > -least, most, least), MAX_STRETCH_PERCENT)


def read_out(fit: Fit, volume: Volume, settings: ReadoutSettings) -> FlatImage:
    """Resample `volume` on the sheet of `fit`, with the pixels and interpolation of `settings`."""
    raster = choose_raster(fit, volume, settings)
    parts = []
    for points, down, right in raster.bands(fit.sheet, (0, 0), (1, 0), (0, 1)):
        kji = array_indices(volume, points)
        values = interpolate_voxels(volume, kji, settings.interpolation)
        stretch = stretch_percent(down, right).astype(np.float32)
        parts.append((values, within(volume, kji), points.astype(np.float32, order="C"), stretch))
    values, inside, positions, distortion = map(np.concatenate, zip(*parts, strict=True))
    values[~inside] = values.min()
    return FlatImage(raster, values, inside, positions, distortion)
