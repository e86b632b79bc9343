"""Layers parallel to the sheet, and slabs of them. Layers are kept, so scrolling reads few."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np
from scipy import ndimage

from neural_anatomy.core.hounsfield import is_ct
from neural_anatomy.core.lookup import interpolate_voxels, sample, within
from neural_anatomy.core.polylines import resample
from neural_anatomy.core.sampling import array_indices
from neural_anatomy.core.segmentation import Segmentation
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.progress import Job, Progress
from neural_unfolding.fit.image_loss import BONE_HU
from neural_unfolding.fit.result import Fit
from neural_unfolding.fit.sheet import layer_offset
from neural_unfolding.reading_settings import ViewSettings
from neural_unfolding.reformat.flat_image import FOLD_AREA, FlatImage, Raster
from neural_unfolding.reformat.sections import (
    REACH_PIXELS,
    Sections,
    cross_section,
    nearest_on_axes,
    straightened,
)
from neural_unfolding.reformat.slice_rings import without_slice_rings
from neural_unfolding.reformat.spin import Spokes, Strips
from neural_unfolding.targets.target import length_unit

CACHED_VALUES = 60_000_000
CACHED_GRIDS = 4
MAX_VALUES = 500_000_000
BONE_RIM_MM = 1.5  # the blurred edge of bone has the values of a vessel
SPARED_UNITS = 2.5  # nothing this near a curve is taken for bone: calcium there is a finding


@dataclass(frozen=True, eq=False)
class Slab:
    """A projection of neighbouring layers. Images are indexed [row, column]."""

    values: np.ndarray  # with the lowest value where there is nothing to show
    inside: np.ndarray  # False where every layer is outside the scan
    folds: np.ndarray  # where a layer has folded over, or nearly
    depths: np.ndarray  # mm, of each of its layers


def layer_step(raster: Raster, volume: Volume) -> float:
    """Millimetres between layers: one voxel of the finest axis, or one pixel if that is more."""
    return max(raster.pixel, float(volume.spacing.min()))


def _normals_and_curvatures(*derivatives: np.ndarray) -> np.ndarray:
    """The sheet's unit normals, and the least and the most that lengths grow per mm along them.

    Args:
        *derivatives: (..., 3) each: down, right, twice down, down and right, and twice right.

    Returns:
        (5, ...) float32: three components of the normal, away from the viewer, and two curvatures.
    """
    down, right, *second = (np.moveaxis(each, -1, 0) for each in derivatives)
    inner = partial(np.einsum, "c...,c...->...")
    # e, f and g are the first fundamental form, and a, b and d the second.
    e, f, g = inner(down, down), inner(down, right), inner(right, right)
    area = np.maximum(e * g - f * f, 1e-20)
    normals = np.array([right[i - 2] * down[i - 1] - right[i - 1] * down[i - 2] for i in range(3)])
    normals /= np.sqrt(area)
    a, b, d = (-inner(normals, each) for each in second)
    mean = (a * g + d * e - 2 * b * f) / (2 * area)
    spread = np.sqrt(np.maximum(mean**2 - (a * d - b * b) / area, 0))
    return np.array([*normals, mean - spread, mean + spread], np.float32)


class Layers:
    """One volume, resampled on layers parallel to one sheet.

    `layer(index, spin)` is the float32 image at a depth of `index * step` mm, away from the viewer,
    with each curve's strip turned by `spin` degrees. It is NaN outside the scan.

    Args:
        fit: The sheet and its targets.
        image: Its flat image, whose pixels the layers share.
        volume: The scan, or any volume that is registered to it.
        interpolation: "linear" or "nearest".
        bone: Non-zero on what `hide_bone` leaves out. In a CT, None finds the bone.
    """

    def __init__(
        self,
        fit: Fit,
        image: FlatImage,
        volume: Volume,
        interpolation: str = "linear",
        bone: Volume | None = None,
    ) -> None:
        self.fit, self.image, self.volume = fit, image, volume
        self.interpolation, self.bone = interpolation, bone
        self.step = layer_step(image.raster, volume)
        self.strips = Strips(fit, image.raster)
        self._spokes_in = lru_cache(CACHED_GRIDS)(self._make_spokes)
        self._rays = lru_cache(CACHED_GRIDS)(self._make_rays)
        cached = lru_cache(max(CACHED_VALUES // image.values.size, 4))
        self._layer: Callable[[int, float], np.ndarray] = cached(self._read)
        self._without_bone: Callable[[int, float], np.ndarray] = cached(self._remove_bone)

    def layer(self, index: int, spin: float = 0.0) -> np.ndarray:
        """One layer, which is kept for the next call."""
        return self._layer(index, spin)

    @cached_property
    def _shape(self) -> np.ndarray:
        """(5, rows, columns): the normals' components, and then the two principal curvatures."""
        bands = self.image.raster.bands(self.fit.sheet, (1, 0), (0, 1), (2, 0), (1, 1), (0, 2))
        return np.concatenate([_normals_and_curvatures(*band) for band in bands], 1)

    @property
    def normals(self) -> np.ndarray:
        """(rows, columns, 3) LPS unit vectors, away from the viewer."""
        return np.moveaxis(self._shape[:3], 0, -1)

    @cached_property
    def _thickness(self) -> np.ndarray | None:
        return self.fit.sheet.thickness_at(self.image.raster.centres())

    def _offsets(self, depth: float) -> np.ndarray:
        """The mm along the normals to a layer: one number, or one a pixel if it follows a bone."""
        return np.asarray(layer_offset(depth, self._thickness), np.float32)

    def _make_rays(self, volume: Volume) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's array indices in a volume, and how they change from layer to layer."""
        start = array_indices(volume, self.image.positions).astype(np.float32)
        to_steps = np.linalg.inv(volume.ijk_to_lps[:3, :3])[::-1] * self.step
        return start, np.tensordot(to_steps.astype(np.float32), self._shape[:3], 1)

    @cached_property
    def _spokes(self) -> tuple[np.ndarray, Spokes]:
        """The flat indices of the pixels that a spin moves, and their spokes in LPS."""
        uv = self.image.raster.centres().reshape(-1, 2)
        return self.strips.spokes(uv, self.image.positions.reshape(-1, 3))

    def _make_spokes(self, volume: Volume) -> Spokes:
        return self._spokes[1].transformed(np.linalg.inv(volume.ijk_to_lps)[2::-1])

    def _indices_in(self, volume: Volume, index: int, spin: float) -> np.ndarray:
        """A layer's array indices (3, ...) in a volume. With a spin, those of the strips alone."""
        if spin:
            return self._spokes_in(volume).points(spin, index * self.step)
        start, step = self._rays(volume)
        return start + self._offsets(index * self.step) / self.step * step

    def _with_strips(self, unspun: np.ndarray, strips: np.ndarray) -> np.ndarray:
        spun = unspun.copy()
        spun.reshape(-1, *spun.shape[2:])[self._spokes[0]] = strips
        return spun

    def _read(self, index: int, spin: float) -> np.ndarray:
        """float32 values, NaN outside the scan."""
        kji = self._indices_in(self.volume, index, spin)
        values = interpolate_voxels(self.volume, kji, self.interpolation)
        values = np.where(within(self.volume, kji), values.astype(np.float32), np.float32("nan"))
        return self._with_strips(self.layer(index), values) if spin else values

    def _labels(self, labelmap: Volume, index: int, spin: float) -> np.ndarray:
        kji = self._indices_in(labelmap, index, spin)
        labels = interpolate_voxels(labelmap, kji, "nearest") * within(labelmap, kji)
        return self._with_strips(self._labels(labelmap, index, 0), labels) if spin else labels

    def positions(self, depth: float = 0.0, spin: float = 0.0) -> np.ndarray:
        """(rows, columns, 3) the LPS point that each pixel shows, at `depth` mm and a spin."""
        points = self.image.positions + self._offsets(depth)[..., None] * self.normals
        return self._with_strips(points, self._spokes[1].points(spin, depth).T) if spin else points

    def folds(self, nearest: float, farthest: float, spin: float = 0.0) -> np.ndarray:
        """A mask of the pixels where layers between two depths in mm fold over, or nearly.

        They do so as they reach the sheet's centre of curvature.
        """
        if spin:
            ends = [self._spokes[1].folds(spin, depth) for depth in {nearest, farthest}]
            return self._with_strips(self.folds(nearest, farthest), np.any(ends, axis=0))
        if not (nearest or farthest):
            return np.zeros(self.image.raster.shape, bool)
        least, most = self._shape[3:]
        near, far = self._offsets(min(nearest, 0)), self._offsets(max(farthest, 0))
        return np.minimum(least * far, most * near) < FOLD_AREA - 1

    @cached_property
    def _bone_rule(self) -> tuple[float, np.ndarray]:
        """The value above which a voxel is bone, and each pixel's distance from the curves."""
        if self.bone is None and not is_ct(self.volume):
            raise InputError("Bone can be found only in a CT: give a labelmap of it.")
        raster = self.image.raster
        on_curves = sample(self.volume, np.concatenate(self.fit.nodes), "linear")[0]
        targets = zip(self.fit.targets, self.fit.uv, strict=True)
        uv = [resample(uv, raster.pixel) if target.is_curve else uv for target, uv in targets]
        apart = raster.distances_to(np.concatenate(uv))
        return max(BONE_HU, 1.2 * float(np.percentile(on_curves, 90))), apart

    def _remove_bone(self, index: int, spin: float) -> np.ndarray:
        threshold, apart = self._bone_rule
        reach = max(1, round(BONE_RIM_MM / self.step))
        around = range(index - reach, index + reach + 1)
        if self.bone is None:
            dense = [self.layer(other, spin) > threshold for other in around]
        else:
            dense = [self._labels(self.bone, other, spin) != 0 for other in around]
        size = 2 * max(1, round(BONE_RIM_MM / self.image.raster.pixel)) + 1
        bone = ndimage.maximum_filter(np.any(dense, axis=0), size)
        spared = (SPARED_UNITS * length_unit(self.fit.targets)) ** 2 - (index * self.step) ** 2
        return np.where(bone & (apart**2 > spared), np.float32("nan"), self.layer(index, spin))

    def indices(self, depth: float, thickness: float) -> range:
        """The layers of a slab `thickness` mm thick, about the layer nearest to `depth` mm."""
        middle, half = round(depth / self.step), int(thickness / 2 / self.step + 0.5)
        if (2 * half + 1) * self.image.values.size > MAX_VALUES:
            raise InputError(
                f"{2 * half + 1} layers of this image are over the limit of "
                f"{MAX_VALUES // 10**6} million values: choose fewer mm, or a larger pixel."
            )
        return range(middle - half, middle + half + 1)

    def prepare(self, reach: float, depth: float = 0.0) -> Job[None]:
        """Cache the layers up to `reach` mm to each side of `depth` mm, the nearest first."""
        indices = sorted(self.indices(depth, 2 * reach), key=lambda n: abs(n * self.step - depth))
        for done, index in enumerate(indices[: CACHED_VALUES // self.image.values.size]):
            yield Progress("Reading layers", done / len(indices))
            self.layer(index)
        self.folds(-reach, reach)

    def prepare_spin(self) -> None:
        """Find the strips now, so that the first spin is as quick as the rest."""
        if self.strips.axes:
            self._spokes_in(self.volume)
            self.layer(0)

    def _finished(self, values: np.ndarray) -> np.ndarray:
        """A slab with its gaps filled. On the grid of the flat image's scan, it loses its comb."""
        values = _filled(values)
        if self.image.comb:
            scan_matrix, comb_filter = self.image.comb
            if np.array_equal(scan_matrix, self.volume.ijk_to_lps):
                return comb_filter(values)
        return values

    def slab(self, view: ViewSettings) -> Slab:
        """Project the layers that the depth, slab and spin of `view` choose."""
        indices = self.indices(view.depth, view.slab)
        read = self._without_bone if view.hide_bone else self.layer
        inside = np.zeros(self.image.raster.shape, bool)
        values = np.full(inside.shape, 0 if view.projection == "mean" else np.nan, np.float32)
        counts = np.zeros(inside.shape, np.uint16)
        for index in indices:
            inside |= ~np.isnan(self.layer(index, view.spin))
            layer = read(index, view.spin)
            if view.projection == "mean":
                known = ~np.isnan(layer)
                np.add(values, layer, out=values, where=known)
                counts += known
            else:
                (np.fmax if view.projection == "maximum" else np.fmin)(values, layer, out=values)
        if view.projection == "mean":
            values = np.where(counts, values / np.maximum(counts, 1), np.float32("nan"))
            if self.fit.vault_view and self.interpolation == "linear":
                middles, pixel = self.positions(view.depth), self.image.raster.pixel
                values = without_slice_rings(values, middles, pixel, self.volume)
        depths = np.array(indices) * self.step
        folds = self.folds(float(depths[0]), float(depths[-1]), view.spin)
        return Slab(self._finished(values), inside, folds & inside, depths)

    def depth_at(self, row: int, column: int, view: ViewSettings) -> float:
        """The depth in mm of what the slab of `view` shows at a pixel, so a click lands on it."""
        indices = self.indices(view.depth, view.slab)
        read = self._without_bone if view.hide_bone else self.layer
        order = sorted(indices, key=lambda index: abs(index - indices[len(indices) // 2]))
        ray = np.array([read(index, view.spin)[row, column] for index in order])
        if view.projection == "mean" or np.isnan(ray).all():
            return order[0] * self.step
        return order[np.nanargmax(ray if view.projection == "maximum" else -ray)] * self.step

    def sections(self, point: np.ndarray, spin: float = 0.0) -> Sections | None:
        """The cross-section and the straightened view of the curve nearest to an LPS point.

        Args:
            point: (3,) mm. If no curve's views would reach it, the result is None.
            spin: The degrees by which the straightened view is turned.
        """
        axes, pixel = self.strips.axes, self.image.raster.pixel
        if not axes:
            return None
        curve, along, gap = nearest_on_axes(axes, point)
        if gap > REACH_PIXELS * pixel:
            return None
        axis = axes[curve]
        return Sections(
            axis.target.name,
            curve,
            along,
            cross_section(self.volume, axis, along, pixel, self.interpolation),
            straightened(self.volume, axis, spin, pixel, self.interpolation),
            (axis.arc[-1] - along if axis.is_reversed else along) / pixel,
        )

    def stack(self, reach: float, spin: float = 0.0) -> Volume:
        """The layers up to `reach` mm to each side, in flat coordinates."""
        indices = self.indices(0, 2 * reach)
        values = _filled(np.array([self.layer(index, spin) for index in indices]))
        for layer in values:
            layer[:] = self._finished(layer)
        return self.image.raster.stack(values, indices[0] * self.step, self.step)

    def segments(
        self, segmentation: Segmentation, depth: float = 0.0, spin: float = 0.0
    ) -> list[np.ndarray]:
        """For each of the segmentation's layers, its labels (rows, columns) at `depth` mm."""
        return [
            self._labels(layer, round(depth / self.step), spin) for layer in segmentation.layers
        ]


def _filled(values: np.ndarray) -> np.ndarray:
    lowest = np.fmin.reduce(values, axis=None)
    np.copyto(values, np.nan_to_num(lowest), where=np.isnan(values))
    return values
