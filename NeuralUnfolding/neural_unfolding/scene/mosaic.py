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

from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.scene.nodes import FLIP
from neural_unfolding.fit.result import Fit
from neural_unfolding.reformat.flat_image import Raster
from neural_unfolding.reformat.mapping import FlatMap
from neural_unfolding.reformat.views import turn_to
from neural_unfolding.targets.target import length_unit

FLAT_ORIGIN_LPS = np.array([5000.0, 5000.0, 5000.0])
GAP_PIXELS = 20
NEAR_UNITS = 3.0  # a point farther from the shown layers than this is not on the flat image


def isOnFlat(ras: Sequence[float]) -> bool:
    """Whether a point lies out by the flat image, and not in any patient."""
    return bool(ras[2] > 0.9 * FLAT_ORIGIN_LPS[2])


@dataclass(frozen=True, eq=False)
class MosaicTile:
    """One sheet, and the part of it that is shown."""

    fitted: Fit  # as the solver left it, and as it goes on from
    view: str
    raster: Raster

    @cached_property
    def fit(self) -> Fit:
        return turn_to(self.fitted, self.view)

    @cached_property
    def mapping(self) -> FlatMap:
        return FlatMap(self.fit.sheet, self.raster)


class SheetMosaic:
    def __init__(self, pages: Sequence[MosaicTile]) -> None:
        self.pages, first = tuple(pages), pages[0].raster
        self.fits = [page.fitted for page in pages]
        self.starts = np.cumsum([0, *(page.raster.shape[1] + GAP_PIXELS for page in pages)])
        self.shape = max(page.raster.shape[0] for page in pages), self.starts[-1] - GAP_PIXELS
        corner = FLAT_ORIGIN_LPS + np.r_[first.origin[::-1], 0]
        # The LPS point of each page's first pixel.
        self.corners = corner + np.outer(self.starts[:-1], [first.pixel, 0, 0])

    @cached_property
    def near(self) -> float:
        return NEAR_UNITS * length_unit(self.fits[0].targets)

    def volume(self, layers: Sequence[np.ndarray], between: float = 0) -> Volume:
        """One slice, from an array [row, column] for each page."""
        canvas = np.full(self.shape, between, layers[0].dtype)
        for layer, start in zip(layers, self.starts, strict=False):
            canvas[: layer.shape[0], start : start + layer.shape[1]] = layer
        matrix = np.diag([self.pages[0].raster.pixel] * 3 + [1.0])
        matrix[:3, 3] = self.corners[0]
        return Volume(canvas[None], matrix)

    def toView(self, page: int, flat: np.ndarray) -> np.ndarray:
        """The RAS points of the flat image at a page's flat coordinates, whatever their depth."""
        return (self.corners[page] + flat * [1, 1, 0]) * FLIP

    def uvToView(self, page: int, uv: np.ndarray) -> np.ndarray:
        offsets = (uv - self.pages[page].raster.origin)[:, ::-1]
        return self.toView(page, np.c_[offsets, np.zeros(len(offsets))])

    def locate(self, ras: Sequence[float]) -> tuple[int, np.ndarray] | None:
        """The page and the flat coordinates of a point of the flat image."""
        for index, page in enumerate(self.pages):
            flat = (np.array(ras) * FLIP - self.corners[index]) * [1, 1, 0]
            if page.mapping.on_image(flat[None])[0]:
                return index, flat
        return None

    def find(
        self, lps: np.ndarray, depths: Sequence[float], reach: float
    ) -> tuple[int, np.ndarray, np.ndarray]:
        """The page that shows patient points best, their flat coordinates, and which it shows.

        It shows those within `reach` of the layers between two depths.
        """
        trials = []
        for index, page in enumerate(self.pages):
            flat, found = page.mapping.to_flat(lps)
            apart = np.abs(flat[:, 2] - flat[:, 2].clip(depths[0], depths[1]))
            found &= apart <= reach
            trials.append(((-found.sum(), apart[found].sum()), (index, flat, found)))
        return min(trials, key=lambda trial: trial[0])[1]

    def toText(self) -> str:
        return json.dumps(
            [
                {
                    "fit": page.fitted.to_stored(),
                    "view": page.view,
                    "origin": page.raster.origin.tolist(),
                    "pixel": page.raster.pixel,
                    "shape": page.raster.shape,
                }
                for page in self.pages
            ]
        )

    @classmethod
    def fromText(cls, text: str) -> "SheetMosaic":
        try:
            return cls(
                [
                    MosaicTile(
                        Fit.from_stored(page["fit"]),
                        page["view"],
                        Raster(np.array(page["origin"]), page["pixel"], tuple(page["shape"])),
                    )
                    for page in json.loads(text)
                ]
            )
        except (LookupError, TypeError) as error:
            raise InputError("This is not a saved fit.") from error
