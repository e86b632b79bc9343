"""Following each target across the sheet, and marking where the picture cannot be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from neural_anatomy.core.hounsfield import is_ct
from neural_anatomy.core.lookup import is_inside, sample
from neural_anatomy.core.polylines import step_lengths, unit_vectors
from neural_anatomy.core.volume import Volume
from neural_unfolding.fit.graph import spanning_forest, transfer_uv
from neural_unfolding.fit.result import Fit
from neural_unfolding.fit.sheet import Sheet
from neural_unfolding.fit.surfaces import WHOLE_SHARE, slack
from neural_unfolding.quality.appearance import Appearance, bridged_samples
from neural_unfolding.quality.beside import beside_bone
from neural_unfolding.reformat.flat_image import FOLD_AREA, FlatImage, Raster, stretch_percent
from neural_unfolding.reformat.structures import Tube
from neural_unfolding.targets.target import JUNCTION_UNITS, Target, find_junctions, length_unit

SAMPLE_UNITS = 0.5
MAX_SAMPLES = 100_000
PROJECTION_STEPS = 4  # each sample starts from its neighbouring nodes, which the fit has projected
OFF_UNITS = 1.0  # a sample farther than this from the sheet is off it
FADE_SHARE = 0.3  # and so is one where the image misses this much of its structure's contrast,
FADE_NOISES = 3.0  # if that is also this many times the noise
TEAR_UNITS = 1.5  # this much more in the image than in the patient,
TEAR_SAMPLES = 4  # within this many steps or across a junction
WIDTH_PERCENT = 15.0
SURFACE_WIDTH_PERCENT = 30.0  # no flat picture of a dome keeps to the limit for a vessel
WIDTH_UNITS = 1.0  # widths are checked this far to each side
FOLD_UNITS = 1.0  # a sheet that turns by a right angle, or more, across twice this is folded
BLANK_SHARE = 0.08  # a patch whose values span less of the image's range shows nothing
REPEAT_UNITS = 6.0  # a target that is also shown this far from its own uv is shown twice
MAX_REPEAT_SAMPLES = 40_000

FAULTS = {
    "torn": "torn",
    "off": "off the sheet",
    "beside": "off its bone, which makes a false gap",
    "width": "wrong in width",
    "outside": "outside the scan",
    "astray": "on no structure in the scan",
}


@dataclass(frozen=True, eq=False)
class Trace:
    """Close samples of one target, where the sheet shows them, and what is wrong there."""

    target: Target
    points: np.ndarray  # (n, 3) LPS mm
    uv: np.ndarray  # (n, 2) mm
    distances: np.ndarray  # mm from each point to the sheet
    faults: dict[str, np.ndarray]  # a mask of samples for each key of FAULTS
    appearance: Appearance | None = None  # None if it was not checked against the scan

    @property
    def length_error(self) -> float | None:
        """The curve's length in the image over that in the patient, less one. None if no curve."""
        if not self.target.is_curve:
            return None
        return float(step_lengths(self.uv).sum() / step_lengths(self.points).sum() - 1)

    @property
    def bridged(self) -> np.ndarray:
        """A mask of the samples that span a gap in the anatomy."""
        if not self.target.is_curve:
            return self.target.bridged
        return bridged_samples(self.target, len(self.points))

    @property
    def missed(self) -> np.ndarray:
        """A mask of the samples that are torn or off the sheet, which another sheet could hold."""
        return self.faults["torn"] | self.faults["off"]

    @property
    def is_astray(self) -> bool:
        """Whether the target lies on no structure in the scan."""
        return bool(self.faults["astray"].any())

    @property
    def whole(self) -> bool:
        """Whether the target is on its anatomy, and torn or off the sheet nowhere.

        A surface needs only WHOLE_SHARE of its samples on the sheet.
        """
        allowed = 1 - WHOLE_SHARE if self.target.is_surface else 0
        return not (self.is_astray or self.missed.mean() > allowed)

    def stretches(self, fault: str) -> list[slice]:
        """The runs of samples with one of FAULTS. Off a curve, each point is a run of its own."""
        if not self.target.is_curve or not self.faults[fault].any():
            return [slice(index, index + 1) for index in np.flatnonzero(self.faults[fault])]
        return [run for (run,) in ndimage.find_objects(ndimage.label(self.faults[fault])[0])]


def _is_torn(uv: np.ndarray, points: np.ndarray, unit: float) -> np.ndarray:
    """Which pairs lie too far apart in the image, from uv (2, ..., 2) and points (2, ..., 3)."""
    shown, true = (np.linalg.norm(ends[0] - ends[1], axis=-1) for ends in (uv, points))
    return shown > true + TEAR_UNITS * unit


def _tears(target: Target, points: np.ndarray, uv: np.ndarray, unit: float) -> np.ndarray:
    if target.is_curve:
        first = np.arange(len(points))
        spans = np.minimum(first + np.arange(TEAR_SAMPLES + 1)[:, None], first[-1])
        pairs = np.concatenate([spans[[0, 1]], spans[[0, -1]]], 1)
    else:
        pairs = spanning_forest(points, 2 * JUNCTION_UNITS * unit).T
    torn = np.zeros(len(points), bool)
    torn[pairs[:, _is_torn(uv[pairs], points[pairs], unit)]] = True
    return ndimage.binary_closing(torn, iterations=2) | torn if target.is_curve else torn


def _wrong_width(sheet: Sheet, uv: np.ndarray, unit: float, percent: float) -> np.ndarray:
    sides = WIDTH_UNITS * unit * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
    frames = sheet.frames((uv[:, None] + sides).reshape(-1, 2))
    stretch = stretch_percent(frames[:, 1], frames[:, 2]).reshape(len(uv), -1)
    return np.abs(stretch).max(1) > percent


def _unlike_scan(trace: Trace, sheet: Sheet, volume: Volume, unit: float) -> np.ndarray:
    """Where the image shows something else along a curve than the scan holds on it."""
    seen, count = trace.appearance, len(trace.points)
    if not (trace.target.is_curve and seen and seen.is_clear):
        return np.zeros(count, bool)
    # A curve at its vessel's edge is well shown if the vessel is in the image just beside it.
    aside = SAMPLE_UNITS * unit * unit_vectors(np.gradient(trace.uv, axis=0))[:, ::-1] * (1, -1)
    on_sheet = sheet.points(np.concatenate([trace.uv - aside, trace.uv, trace.uv + aside]))
    values, inside = sample(volume, np.r_[trace.points, on_sheet].reshape(4, -1, 3), "linear")
    held, *shown = ndimage.uniform_filter1d(values, 3, mode="nearest")
    missing = np.abs(held - np.clip(held, np.min(shown, 0), np.max(shown, 0)))
    contrast = np.interp(
        np.linspace(0, 1, count), np.linspace(0, 1, len(seen.contrast)), seen.contrast
    )
    noise = np.median(np.abs(held - np.roll(held, 3)))
    limit = np.maximum(FADE_SHARE * contrast.clip(np.median(contrast) / 2), FADE_NOISES * noise)
    return (missing > limit) & inside.all(0) & (trace.distances > SAMPLE_UNITS * unit / 2)


def trace_targets(
    fit: Fit, volume: Volume, appearances: Sequence[Appearance | None], tubes: Sequence[Tube] = ()
) -> tuple[Trace, ...]:
    """Project close samples of each target onto the sheet, and test each for FAULTS.

    Args:
        fit: The sheet and its targets.
        volume: The scan.
        appearances: For each target, from `survey`.
        tubes: From `find_tubes`. Only the bones among them are checked for false gaps.

    Returns:
        One trace for each target, in their order.
    """
    unit, traces = length_unit(fit.targets), []
    length = sum(target.length for target in fit.targets)
    spacing = max(SAMPLE_UNITS * unit, length / MAX_SAMPLES)
    bones = {tube.axis.target: tube.axis for tube in tubes if tube.is_bone} if is_ct(volume) else {}
    for target, nodes, known, seen in zip(fit.targets, fit.nodes, fit.uv, appearances, strict=True):
        points = target.samples(spacing)
        uv = fit.sheet.project(points, transfer_uv(target, nodes, known, points), PROJECTION_STEPS)
        distances = np.linalg.norm(fit.sheet.points(uv) - points, axis=1)
        is_off = distances > (slack(target) if target.is_surface else OFF_UNITS * unit)
        percent = SURFACE_WIDTH_PERCENT if target.is_surface else WIDTH_PERCENT
        if fit.vault_view:  # its rim is stretched in every patient, and its legend says by how much
            percent = np.inf
        faults = {
            "torn": _tears(target, points, uv, unit),
            "off": is_off,
            "beside": np.zeros(len(points), bool),
            "width": _wrong_width(fit.sheet, uv, unit, percent),
            "outside": ~is_inside(volume, points),
            "astray": np.full(len(points), bool(seen and seen.astray)),
        }
        traces.append(trace := Trace(target, points, uv, distances, faults, seen))
        faults["off"] |= _unlike_scan(trace, fit.sheet, volume, unit)
        faults["off"] &= ~trace.bridged  # a gap has nothing to miss
        if target in bones and not trace.is_astray:
            faults["beside"] = beside_bone(volume, fit.sheet, bones[target], unit, len(points))
    for curve, end, other, share in find_junctions(fit.targets, unit):
        meeting = round(share * (len(traces[other].points) - 1))
        ends = [(traces[curve], -end), (traces[other], meeting)]
        uv = np.array([trace.uv[at] for trace, at in ends])
        if _is_torn(uv, np.array([trace.points[at] for trace, at in ends]), unit):
            for trace, at in ends:
                trace.faults["torn"][at] = True
    return tuple(traces)


def find_folds(fit: Fit, image: FlatImage) -> np.ndarray:
    """A mask of the image's pixels where the sheet doubles back or collapses.

    A fold that shows only air, or a mask's background, can mislead nobody and is left out.
    """
    raster = image.raster
    stride = max(1, round(FOLD_UNITS * length_unit(fit.targets) / raster.pixel))
    axes = raster.axes[0][::stride], raster.axes[1][::stride]
    normals = np.cross(fit.sheet.grid(*axes, (1, 0)), fit.sheet.grid(*axes, (0, 1)))
    folds = np.einsum("ijc,ijc->ij", normals, normals) < FOLD_AREA**2
    for mask, sheet in ((folds, normals), (folds.T, normals.swapaxes(0, 1))):
        mask[1:-1] |= np.einsum("ijc,ijc->ij", sheet[2:], sheet[:-2]) < 0
    values, inside = image.values[::stride, ::stride], image.inside[::stride, ::stride]
    least = BLANK_SHARE * np.ptp(np.percentile(values, (0.5, 99.5)))
    patches = ndimage.label(ndimage.binary_dilation(folds, iterations=2) & inside)[0]
    for number, box in enumerate(ndimage.find_objects(patches), start=1):
        patch = patches[box] == number
        if np.ptp(values[box][patch].astype(float)) <= least:
            folds[box][patch] = False
    return _upsample(folds & inside, stride, raster) & image.inside


def showing_folds(
    folds: np.ndarray, slab: np.ndarray, plain: np.ndarray, on_targets: tuple[np.ndarray, ...]
) -> np.ndarray:
    """Keep the folds of a layer or slab only where they add a structure, or take one away.

    Elsewhere it shows what the sheet itself does, and an outline would only bury the anatomy.

    Args:
        folds: A mask (rows, columns) of where its layers fold over.
        slab: Its values.
        plain: The values on the sheet itself, which are NaN outside the scan.
        on_targets: The rows and the columns of the targets, for their contrast.
    """
    if not folds.any():
        return folds
    known = np.where(np.isnan(plain), slab, plain)
    contrast = abs(np.median(known[on_targets]) - np.median(known[::4, ::4]))
    return folds & (np.abs(slab - known) > FADE_SHARE * contrast)


def find_repeats(traces: tuple[Trace, ...], image: FlatImage, unit: float) -> np.ndarray:
    """Find the pixels that show a target again, where it would look like another vessel.

    Args:
        traces: From `trace_targets`.
        image: The flat image of the same fit.
        unit: Millimetres in the fit's unit.

    Returns:
        A mask (rows, columns).
    """
    raster = image.raster
    fewest = np.sqrt(np.prod(raster.shape) / MAX_REPEAT_SAMPLES)
    stride = max(1, round(unit / raster.pixel), round(fewest))
    points, uv = (np.concatenate([getattr(t, n) for t in traces]) for n in ("points", "uv"))
    positions = image.positions[::stride, ::stride]
    gaps, nearest = cKDTree(points).query(positions, distance_upper_bound=OFF_UNITS * unit)
    repeats = np.isfinite(gaps)
    at = raster.origin + np.argwhere(repeats) * stride * raster.pixel
    astray = np.linalg.norm(at - uv[nearest[repeats]], axis=1) > REPEAT_UNITS * unit
    astray[astray] = cKDTree(uv).query(at[astray])[0] > 2 * OFF_UNITS * unit
    repeats[repeats.copy()] = astray
    return _upsample(repeats, stride, raster)


def _upsample(mask: np.ndarray, stride: int, raster: Raster) -> np.ndarray:
    nearest = [(np.arange(size) + stride // 2) // stride for size in raster.shape]
    return mask.take(nearest[0], 0, mode="clip").take(nearest[1], 1, mode="clip")
