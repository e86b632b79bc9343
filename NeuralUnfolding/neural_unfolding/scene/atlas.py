"""Where the flat image lies in the scene, and the way between it and the patient.

Sheets stand side by side in one axial slice, far from any patient, so that the flat view shows
none of the patient's curves, segments or crosshair. The first sheet's flat places keep their
position from one fit to the next, so the picture does not jump when its bounds change.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.scene.nodes import FLIP
from neural_unfolding.core.fit import Fit
from neural_unfolding.core.readout import Raster
from neural_unfolding.core.targets import length_unit

FLAT_ORIGIN_LPS = np.array([5000.0, 5000.0, 5000.0])
GAP_PIXELS = 20
SEARCH_SAMPLES = 200  # along the longer side of a sheet
NEAR_UNITS = 3.0  # a point farther from the sheet than this is not on the flat image


def placeToLps(places: np.ndarray) -> np.ndarray:
    """Flat places (down, right) of the first sheet, as points of the flat image."""
    return np.concatenate([places[..., ::-1], 0 * places[..., :1]], -1) + FLAT_ORIGIN_LPS


@dataclass(frozen=True, eq=False)
class Page:
    """One sheet, and the part of it that is shown."""

    fit: Fit
    raster: Raster

    def holds(self, place: np.ndarray) -> bool:
        pixels, shape = self.raster.to_pixels(place), np.array(self.raster.shape)
        return bool(((pixels >= -0.5) & (pixels <= shape - 0.5)).all())

    @cached_property
    def _search(self) -> tuple[np.ndarray, cKDTree]:
        stride = -(-max(self.raster.shape) // SEARCH_SAMPLES)
        axes = self.raster.axes[0][::stride], self.raster.axes[1][::stride]
        places = np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, 2)
        return places, cKDTree(self.fit.sheet.grid(*axes).reshape(-1, 3))

    def nearest(self, lps: np.ndarray) -> tuple[float, np.ndarray]:
        """The distance to the shown sheet, and the place. A sheet may pass a point twice."""
        places, tree = self._search
        starts = places[tree.query(lps, min(8, len(places)))[1]].reshape(-1, 2)
        found = self.fit.sheet.project(np.tile(lps, (len(starts), 1)), starts)
        distances = np.linalg.norm(self.fit.sheet.points(found) - lps, axis=1)
        distances[[not self.holds(place) for place in found]] = np.inf
        return float(distances.min()), found[distances.argmin()]


class Atlas:
    def __init__(self, pages: Sequence[Page]) -> None:
        self.pages, first = tuple(pages), pages[0].raster
        self.starts = np.cumsum([0, *(page.raster.shape[1] + GAP_PIXELS for page in pages)])
        self.shape = max(page.raster.shape[0] for page in pages), self.starts[-1] - GAP_PIXELS
        # What takes each page's places to those of the first.
        self.shifts = [
            first.origin + np.array([0, start * first.pixel]) - page.raster.origin
            for page, start in zip(pages, self.starts, strict=False)
        ]

    def volume(self, layers: Sequence[np.ndarray], between: float = 0) -> Volume:
        """One slice, from an array [row, column] for each page."""
        canvas = np.full(self.shape, between, layers[0].dtype)
        for layer, start in zip(layers, self.starts, strict=False):
            canvas[: layer.shape[0], start : start + layer.shape[1]] = layer
        first = self.pages[0].raster
        matrix = np.diag([first.pixel] * 3 + [1.0])
        matrix[:3, 3] = placeToLps(first.origin)
        return Volume(canvas[None], matrix)

    def toPatient(self, ras: Sequence[float]) -> np.ndarray | None:
        shown = (np.array(ras) * FLIP - FLAT_ORIGIN_LPS)[1::-1]
        for page, shift in zip(self.pages, self.shifts, strict=True):
            if page.holds(shown - shift):
                return page.fit.sheet.points((shown - shift)[None])[0] * FLIP
        return None

    def toFlat(self, ras: Sequence[float]) -> np.ndarray | None:
        found = [page.nearest(np.array(ras) * FLIP) for page in self.pages]
        best = int(np.argmin([distance for distance, _place in found]))
        if found[best][0] > NEAR_UNITS * length_unit(self.pages[0].fit.targets):
            return None
        return placeToLps(found[best][1] + self.shifts[best]) * FLIP

    def toText(self) -> str:
        return json.dumps(
            [
                {
                    "fit": page.fit.to_stored(),
                    "origin": page.raster.origin.tolist(),
                    "pixel": page.raster.pixel,
                    "shape": page.raster.shape,
                }
                for page in self.pages
            ]
        )

    @classmethod
    def fromText(cls, text: str) -> "Atlas":
        try:
            return cls(
                [
                    Page(
                        Fit.from_stored(page["fit"]),
                        Raster(np.array(page["origin"]), page["pixel"], tuple(page["shape"])),
                    )
                    for page in json.loads(text)
                ]
            )
        except (LookupError, TypeError) as error:
            raise InputError("This is not a saved fit.") from error
