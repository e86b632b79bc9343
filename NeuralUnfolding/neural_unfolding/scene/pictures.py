"""An unfolding as the arrays that the scene shows. This runs on the worker, and needs no scene."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy import ndimage

from neural_anatomy.core.volume import Volume
from neural_unfolding.files.picture import (
    OUTSIDE_WORDS,
    SEAM,
    LegendRow,
    bridge_uv,
    describe_view,
    notes_legend,
)
from neural_unfolding.files.preview import FAULT_COLOURS, FOLD, REPEAT, grey_limits, marks_legend
from neural_unfolding.fit.result import Fit
from neural_unfolding.jobs.unfolding import Unfolding, read_out_sheets
from neural_unfolding.reading_settings import ViewSettings
from neural_unfolding.reformat.flat_image import choose_raster, read_out
from neural_unfolding.reformat.mesh import grid_triangles
from neural_unfolding.reformat.views import turn_to
from neural_unfolding.scene.mosaic import MosaicTile, SheetMosaic
from neural_unfolding.settings import ExportSettings, ReadoutSettings
from neural_unfolding.targets.target import length_unit

DRAFT_PIXELS = 35_000
MESH_SAMPLES = 250  # along the longer side of a sheet
MARK_UNITS = 4.0  # a mark's outline keeps this far from its curve
HATCHES = 120  # along the longer side of a sheet
# Label values count from 1 in this order. Where marks overlap, the later one shows.
MARK_COLOURS = {
    "beyond the scan": OUTSIDE_WORDS,
    "fold": FOLD,
    "shown twice": REPEAT,
    **FAULT_COLOURS,
    "edge of a spun strip": SEAM,
}
LABELS = {name: np.uint8(value) for value, name in enumerate(MARK_COLOURS, 1)}


@dataclass(frozen=True, eq=False)
class Draft:
    """A coarse picture of a fit that is still moving. It has not been reviewed."""

    image: Volume
    distortion: Volume


@dataclass(frozen=True, eq=False)
class Layer:
    """The sheet itself, a layer or a slab, with all that must change along with it."""

    image: Volume
    marks: Volume
    depths: tuple[float, float]  # of its nearest and its farthest layer
    spin: float
    legend: list[LegendRow]


@dataclass(frozen=True, eq=False)
class Picture:
    """A reviewed unfolding, with the images that its result's nodes are written from."""

    unfolding: Unfolding
    mosaic: SheetMosaic
    stored: str
    faults: list[np.ndarray]  # each sheet's own marks, which hold at any depth
    layer: Layer
    distortion: Volume
    greyRange: tuple[float, float]
    bridges: list[list[list[float]]]  # RAS lines on the flat image
    signs: list[tuple[str, list[list[float]]]]  # each kind, its RAS tip and a point ahead


def draft(fitted: Fit, volume: Volume, settings: ReadoutSettings, view: str) -> Draft:
    """Read an unfinished fit out on at most about DRAFT_PIXELS pixels."""
    fit = turn_to(fitted, view)
    raster = choose_raster(fit, volume, settings)
    coarser = max(1.0, float(np.sqrt(np.prod(raster.shape) / DRAFT_PIXELS)))
    image = read_out(fit, volume, replace(settings, pixel=min(raster.pixel * coarser, 10.0)))
    mosaic = SheetMosaic([MosaicTile(fitted, view, image.raster)])
    return Draft(mosaic.volume([image.values]), mosaic.volume([image.distortion]))


def picture(unfolding: Unfolding, fitted: Sequence[Fit], view: str) -> Picture:
    """Lay an unfolding out for the scene. `fitted` are its sheets before turning to `view`."""
    sheets = unfolding.sheets
    mosaic = SheetMosaic(
        [MosaicTile(f, view, s.image.raster) for f, s in zip(fitted, sheets, strict=True)]
    )
    faults = [_faults(sheet) for sheet in sheets]
    return Picture(
        unfolding,
        mosaic,
        mosaic.toText(),
        faults,
        layer(mosaic, sheets, faults, ViewSettings(), np.zeros(1)),
        mosaic.volume([sheet.image.distortion for sheet in sheets]),
        grey_limits(unfolding, ExportSettings()),
        [
            mosaic.uvToView(tile, uv).round(2).tolist()
            for tile, sheet in enumerate(sheets)
            for uv in bridge_uv(sheet)
        ],
        [
            (sign.kind, mosaic.uvToView(tile, np.array([sign.uv, sign.uv + sign.heading])).tolist())
            for tile, sheet in enumerate(sheets)
            for sign in sheet.review.signs
        ],
    )


def readOutPicture(
    fits: Sequence[Fit], volume: Volume, settings: ReadoutSettings, view: str
) -> Picture:
    """The picture of sheets that were fitted earlier. The arguments are `read_out_sheets`'s."""
    return picture(read_out_sheets(fits, volume, settings, view), fits, view)


def sideBySide(mosaic: SheetMosaic, values: Sequence[np.ndarray]) -> Volume:
    """One slice from each tile's values [row, column], with the first's lowest in the gaps."""
    return mosaic.volume(values, values[0].min())


def layer(
    mosaic: SheetMosaic,
    sheets: Sequence[Unfolding],
    faults: Sequence[np.ndarray],
    view: ViewSettings,
    depths: np.ndarray,
) -> Layer:
    """Lay one layer or slab of every sheet out, with its marks and legend.

    Args:
        mosaic: Where each sheet goes.
        sheets: Each sheet, with that layer or slab as its image.
        faults: Each sheet's own marks, as LABELS values [row, column].
        view: The settings that chose the layers, for the legend.
        depths: The layers' mm from the sheet, nearest first.
    """
    marks = []
    for tile, sheet, own in zip(mosaic.tiles, sheets, faults, strict=True):
        labels = (~sheet.image.inside & _hatching(own.shape)) * LABELS["beyond the scan"]
        if view.spin and tile.hasCurves:
            labels[tile.strips.seams] = LABELS["edge of a spun strip"]
        marks.append(np.maximum(np.maximum(labels, sheet.review.folds * LABELS["fold"]), own))
    notes = [each for sheet in sheets for each in notes_legend(sheet, "Hatched")]
    if view.spin:
        notes.append(("Thin lines: edges of the spun strips", OUTSIDE_WORDS))
    legendRows = sorted(map(marks_legend, sheets), key=len, reverse=True)
    outlined = [legendRows[0][0], *(each for row in legendRows for each in row[1:])]
    heading = [(describe_view(view, depths), legendRows[0][0][1]), *notes]
    return Layer(
        sideBySide(mosaic, [sheet.image.values for sheet in sheets]),
        mosaic.volume(marks),
        (float(depths[0]), float(depths[-1])),
        view.spin,
        [list(dict.fromkeys(row)) for row in (heading, outlined)],
    )


def withOutside(shown: Layer, mosaic: SheetMosaic, outside: Sequence[np.ndarray]) -> Layer:
    """Also hatch what another volume does not cover, where its lowest value would pass for data."""
    if not any(mask.any() for mask in outside):
        return shown
    hatched = mosaic.volume([mask & _hatching(mask.shape) for mask in outside]).voxels
    marks = np.maximum(shown.marks.voxels, hatched * LABELS["beyond the scan"])
    heading = [*shown.legend[0], ("Hatched: outside the other volume", OUTSIDE_WORDS)]
    return replace(shown, marks=shown.marks.with_voxels(marks), legend=[heading, *shown.legend[1:]])


@lru_cache(4)
def _hatching(shape: tuple[int, int]) -> np.ndarray:
    """Stripes, since the view only outlines its marks."""
    rows, columns = np.indices(shape, sparse=True)
    return (rows + columns) // max(max(shape) // HATCHES, 2) % 2 == 0


def _faults(sheet: Unfolding) -> np.ndarray:
    raster = sheet.image.raster
    labels = np.zeros(raster.shape, np.uint8)
    for name, mask in (("fold", sheet.review.folds), ("shown twice", sheet.review.repeats)):
        if mask.any():  # widened, so that the outline of a single pixel shows
            labels[ndimage.binary_dilation(mask, iterations=3)] = LABELS[name]
    reach = max(MARK_UNITS * length_unit(sheet.fit.targets), 2 * raster.pixel)
    for fault in FAULT_COLOURS:
        uv = np.concatenate([t.uv[t.faults[fault]] for t in sheet.review.traces])
        if len(uv):
            labels[raster.near(uv, reach)] = LABELS[fault]
    return labels


def sheetMesh(unfolding: Unfolding) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The LPS vertices, the triangles and the scan's values of every sheet, within the scan."""
    vertices, triangles, values, count = [], [], [], 0
    for image in (sheet.image for sheet in unfolding.sheets):
        every = (slice(None, None, -(-max(image.raster.shape) // MESH_SAMPLES)),) * 2
        inside = image.inside[every]
        vertices.append(image.positions[every].reshape(-1, 3))
        triangles.append(count + grid_triangles(inside))
        values.append(image.values[every].ravel())
        count += inside.size
    return np.concatenate(vertices), np.concatenate(triangles), np.concatenate(values)
