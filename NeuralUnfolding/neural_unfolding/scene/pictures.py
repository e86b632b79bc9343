"""An unfolding as the arrays that the scene shows. This runs on the worker, and needs no scene."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from neural_anatomy.core.volume import Volume
from neural_unfolding.core.fit import Fit
from neural_unfolding.core.readout import choose_raster, read_out
from neural_unfolding.core.targets import length_unit
from neural_unfolding.files.preview import FAULT_COLOURS, FOLD, OUTSIDE, REPEAT, grey_limits
from neural_unfolding.jobs.unfolding import Unfolding
from neural_unfolding.scene.atlas import Atlas, Page, placeToLps
from neural_unfolding.settings import ExportSettings, ReadoutSettings

DRAFT_PIXELS = 35_000
MESH_SAMPLES = 250  # along the longer side of a sheet
MARK_UNITS = 4.0  # a mark's outline keeps this far from its curve
# Label values count from 1 in this order. Where marks overlap, the later one shows.
MARK_COLOURS = {"beyond the scan": OUTSIDE, "fold": FOLD, "shown twice": REPEAT, **FAULT_COLOURS}


@dataclass(frozen=True, eq=False)
class Draft:
    """A coarse picture of a fit that is still moving. It has not been reviewed."""

    image: Volume
    distortion: Volume


@dataclass(frozen=True, eq=False)
class Picture:
    unfolding: Unfolding
    atlas: Atlas
    stored: str
    image: Volume
    distortion: Volume
    marks: Volume
    greys: tuple[float, float]
    letters: list[tuple[str, list[float]]]  # each with its LPS point on the flat image


def draft(fit: Fit, volume: Volume, settings: ReadoutSettings) -> Draft:
    raster = choose_raster(fit, volume, settings)
    coarser = max(1.0, float(np.sqrt(np.prod(raster.shape) / DRAFT_PIXELS)))
    image = read_out(fit, volume, replace(settings, pixel=min(raster.pixel * coarser, 10.0)))
    atlas = Atlas([Page(fit, image.raster)])
    return Draft(atlas.volume([image.values]), atlas.volume([image.distortion]))


def picture(unfolding: Unfolding) -> Picture:
    sheets = unfolding.sheets
    atlas = Atlas([Page(sheet.fit, sheet.image.raster) for sheet in sheets])
    return Picture(
        unfolding,
        atlas,
        atlas.toText(),
        atlas.volume([sheet.image.values for sheet in sheets], unfolding.image.values.min()),
        atlas.volume([sheet.image.distortion for sheet in sheets]),
        atlas.volume([_marks(sheet) for sheet in sheets]),
        grey_limits(unfolding, ExportSettings()),
        [each for pair in zip(sheets, atlas.shifts, strict=True) for each in _letters(*pair)],
    )


def _marks(sheet: Unfolding) -> np.ndarray:
    raster, names = sheet.image.raster, list(MARK_COLOURS)
    labels = np.zeros(raster.shape, np.uint8)
    labels[~sheet.image.inside] = 1 + names.index("beyond the scan")
    for name, mask in (("fold", sheet.review.folds), ("shown twice", sheet.review.repeats)):
        if mask.any():  # widened, so that the outline of a single pixel shows
            labels[ndimage.binary_dilation(mask, iterations=3)] = 1 + names.index(name)
    reach = max(MARK_UNITS * length_unit(sheet.fit.targets) / raster.pixel, 2)
    for fault in FAULT_COLOURS:
        places = np.concatenate([t.places[t.faults[fault]] for t in sheet.review.traces])
        if len(places):
            pixels = np.rint(raster.to_pixels(places)).clip(0, np.array(raster.shape) - 1)
            clear = np.ones(raster.shape, bool)
            clear[tuple(pixels.astype(int).T)] = False
            labels[ndimage.distance_transform_edt(clear) <= reach] = 1 + names.index(fault)
    return labels


def _letters(sheet: Unfolding, shift: np.ndarray) -> list[tuple[str, list[float]]]:
    raster = sheet.image.raster
    shares = {"top": (0.02, 0.5), "bottom": (0.99, 0.5), "left": (0.5, 0), "right": (0.5, 0.97)}
    size = raster.pixel * (np.array(raster.shape) - 1)
    return [
        (sheet.review.letters[edge], placeToLps(raster.origin + shift + size * share).tolist())
        for edge, share in shares.items()
    ]


def sheetMesh(unfolding: Unfolding) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The LPS vertices, the triangles and the scan's values of every sheet, within the scan."""
    vertices, triangles, values, count = [], [], [], 0
    for image in (sheet.image for sheet in unfolding.sheets):
        every = (slice(None, None, -(-max(image.raster.shape) // MESH_SAMPLES)),) * 2
        inside = image.inside[every]
        at = np.arange(inside.size).reshape(inside.shape)
        quads = np.stack([at[:-1, :-1], at[1:, :-1], at[1:, 1:], at[:-1, 1:]], -1).reshape(-1, 4)
        quads = quads[inside.ravel()[quads].all(1)]
        vertices.append(image.positions[every].reshape(-1, 3))
        triangles.append(count + quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3))
        values.append(image.values[every].ravel())
        count += inside.size
    return np.concatenate(vertices), np.concatenate(triangles), np.concatenate(values)
