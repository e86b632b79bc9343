"""Where the flat image lies in the scene, and the way between it and the patient.

Sheets stand in rows in one axial slice, far from any patient, so that the flat view shows
none of the patient's curves, segments or crosshair. The first sheet's uv coordinates keep their
position from one fit to the next, so the picture does not jump when its bounds change.
"""

import json
import math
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
from neural_unfolding.reformat.spin import Strips
from neural_unfolding.reformat.views import turn_to
from neural_unfolding.targets.target import length_unit

FLAT_ORIGIN_LPS = np.array([5000.0, 5000.0, 5000.0])
GAP_PIXELS, ROW_GAP_PIXELS = 20, 50  # the latter has room for titles
MOST_IN_ONE_ROW = 4  # saved scenes depend on it
NEAR_UNITS = 3.0  # a point farther from the shown layers than this is not on the flat image


def isOnFlat(ras: Sequence[float]) -> bool:
    """Whether a point lies out by the flat image, and not in any patient."""
    return bool(ras[2] > 0.9 * FLAT_ORIGIN_LPS[2])


@dataclass(frozen=True, eq=False)
class MosaicTile:
    """One sheet of the mosaic, with the view and the pixels that it is shown in."""

    fitted: Fit  # as the solver left it, and as it goes on from
    view: str
    raster: Raster

    @cached_property
    def fit(self) -> Fit:
        return turn_to(self.fitted, self.view)

    @cached_property
    def mapping(self) -> FlatMap:
        return FlatMap(self.fit.sheet, self.raster)

    @cached_property
    def strips(self) -> Strips:
        return Strips(self.fit, self.raster)

    @property
    def hasCurves(self) -> bool:
        """Whether there is anything on this sheet to spin."""
        return any(target.is_curve for target in self.fitted.targets)

    def spun(self, degrees: float) -> FlatMap:
        """The mapping of the image that a spin shows."""
        return self.mapping.spun(self.strips, degrees if self.hasCurves else 0)


def _packed(shapes: np.ndarray) -> np.ndarray:
    """The (n, 2) first pixels of images of these shapes. Many are put in rows, to fill a screen."""
    count = len(shapes)
    across = count if count <= MOST_IN_ONE_ROW else math.ceil(math.sqrt(1.5 * count))
    starts, top = [], 0
    for first in range(0, count, across):
        heights, widths = np.add(shapes[first : first + across], (ROW_GAP_PIXELS, GAP_PIXELS)).T
        starts += [(top, left) for left in np.cumsum(widths) - widths]
        top += heights.max()
    return np.array(starts)


class SheetMosaic:
    """The sheets of one result, side by side in one slice. It is what a saved scene stores."""

    def __init__(self, tiles: Sequence[MosaicTile]) -> None:
        self.tiles, first = tuple(tiles), tiles[0].raster
        self.fits = [tile.fitted for tile in tiles]
        shapes = np.array([tile.raster.shape for tile in tiles])
        self.starts = _packed(shapes)  # the row and column of each tile's first pixel
        self.shape = tuple((self.starts + shapes).max(0).tolist())
        corner = FLAT_ORIGIN_LPS + np.r_[first.origin[::-1], 0]
        # The LPS point of each tile's first pixel.
        self.corners = corner + first.pixel * np.c_[self.starts[:, ::-1], np.zeros(len(tiles))]

    @cached_property
    def near(self) -> float:
        """The mm from the layers shown within which a point counts as on the flat image."""
        return NEAR_UNITS * length_unit(self.fits[0].targets)

    def volume(self, layers: Sequence[np.ndarray], between: float = 0) -> Volume:
        """One slice, from an array [row, column] for each tile, with `between` in the gaps."""
        canvas = np.full(self.shape, between, layers[0].dtype)
        for layer, (top, left) in zip(layers, self.starts, strict=True):
            canvas[top : top + layer.shape[0], left : left + layer.shape[1]] = layer
        matrix = np.diag([self.tiles[0].raster.pixel] * 3 + [1.0])
        matrix[:3, 3] = self.corners[0]
        return Volume(canvas[None], matrix)

    def toView(self, tile: int, flat: np.ndarray) -> np.ndarray:
        """The RAS points of the flat image at a tile's (n, 3) flat mm, whatever their depth."""
        return (self.corners[tile] + flat * [1, 1, 0]) * FLIP

    def uvToView(self, tile: int, uv: np.ndarray) -> np.ndarray:
        """The (n, 3) RAS points of the flat image at a tile's (n, 2) uv mm."""
        offsets = (uv - self.tiles[tile].raster.origin)[:, ::-1]
        return self.toView(tile, np.c_[offsets, np.zeros(len(offsets))])

    def locate(self, ras: Sequence[float]) -> tuple[int, np.ndarray] | None:
        """The tile's index and the flat mm (3,) at a RAS point of the flat image, or None."""
        for index, tile in enumerate(self.tiles):
            flat = (np.array(ras) * FLIP - self.corners[index]) * [1, 1, 0]
            if tile.mapping.on_image(flat[None])[0]:
                return index, flat
        return None

    def find(
        self,
        lps: np.ndarray,
        depths: Sequence[float],
        spin: float,
        reach: float,
        preferred: int = -1,
    ) -> tuple[int, np.ndarray, np.ndarray]:
        """Find the tile that shows the most of some patient points.

        Args:
            lps: (n, 3) points in mm.
            depths: The mm of the nearest and the farthest layer shown.
            spin: The degrees by which the image is spun.
            reach: How many mm beyond those layers a point still counts as shown.
            preferred: The tile to take if it shows as many as any other, since tiles overlap.

        Returns:
            The tile's index, the (n, 3) flat mm on it, and (n,) True for each point that it shows.
        """
        candidates = []
        for index, tile in enumerate(self.tiles):
            flat, found = tile.spun(spin).to_flat(lps)
            apart = np.abs(flat[:, 2] - flat[:, 2].clip(depths[0], depths[1]))
            found &= apart <= reach
            misfit = apart[found].sum()
            if tile.fitted.vault_view:  # each view is truest near its middle
                middle = tile.raster.pixel * np.array(tile.raster.shape[::-1]) / 2
                misfit = np.linalg.norm(flat[found, :2] - middle, axis=1).sum()
            candidates.append(((-found.sum(), index != preferred, misfit), (index, flat, found)))
        return min(candidates, key=lambda candidate: candidate[0])[1]

    def toText(self) -> str:
        """The JSON that a scene stores."""
        return json.dumps(
            [
                {
                    "fit": tile.fitted.to_stored(),
                    "view": tile.view,
                    "origin": tile.raster.origin.tolist(),
                    "pixel": tile.raster.pixel,
                    "shape": tile.raster.shape,
                }
                for tile in self.tiles
            ]
        )

    @classmethod
    def fromText(cls, text: str) -> "SheetMosaic":
        """Read the JSON of `toText`. Anything else raises InputError."""
        try:
            return cls(
                [
                    MosaicTile(
                        Fit.from_stored(tile["fit"]),
                        tile["view"],
                        Raster(np.array(tile["origin"]), tile["pixel"], tuple(tile["shape"])),
                    )
                    for tile in json.loads(text)
                ]
            )
        except (LookupError, TypeError) as error:
            raise InputError("This is not a saved fit.") from error
