"""What is written over the flat view: letters, names, bridges, the legend and the scale bar.

It is drawn in the view's own pixels with the exported picture's code, so names keep their size
and keep apart at any zoom.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
import qt
import slicer
import vtk
from PIL import Image

from neural_anatomy.core.polylines import unit_vectors
from neural_anatomy.files import drawing
from neural_anatomy.files.drawing import Colour
from neural_anatomy.scene.nodes import Node
from neural_anatomy.scene.observer import Observer
from neural_unfolding.files.picture import LINE, NAME, TEXT, LegendRow, draw_dashes, draw_names
from neural_unfolding.files.preview import draw_scale, draw_sign
from neural_unfolding.panel.flat_pose import facesImage
from neural_unfolding.panel.layout import flatWidget
from neural_unfolding.panel.overlay import ViewOverlay, canvasSize, density
from neural_unfolding.reformat.name_placement import Box

STILL_MS = 120
LETTER_SIZE, LETTER_ROOM = 16, 11
SCALE_BAR, SCALE_BAR_ROOM = (480, 34), 180  # a bar takes up to a third of its picture

LabelledLines = Sequence[tuple[str, np.ndarray]]  # each text with its RAS points on the flat image


@dataclass(frozen=True, eq=False)
class AnnotationContent:
    image: Node  # nothing is drawn over any other image
    legend: Sequence[LegendRow]
    letters: Sequence[tuple[dict[str, str], np.ndarray]] = ()  # by edge, with two RAS corners
    bridges: Sequence[np.ndarray] = ()
    labels: LabelledLines = ()
    titles: LabelledLines = ()  # each surface's name, with its sheet's top left corner
    signs: LabelledLines = ()  # each kind, with its tip and a point ahead of that


class Annotations:
    """Keeps the legend up at once, and draws what is tied to the image once the view is still.

    A drawing of the whole view takes too long to follow a pan or a zoom.
    """

    def __init__(self) -> None:
        self.content: AnnotationContent | None = None
        self.legend, self.labels = ViewOverlay(), ViewOverlay()
        self._legendHeight = 0
        self._observer = Observer(self._update)
        self.timer = qt.QTimer()
        self.timer.setSingleShot(True)
        self.timer.connect("timeout()", lambda: self._update(isStill=True))

    def show(self, content: AnnotationContent | None) -> None:
        """Draw this content over the flat view from now on, or nothing."""
        self.content = content
        self._update()

    def _update(self, *_event: Any, isStill: bool = False) -> None:
        if (widget := flatWidget()) is None:
            return
        view, node, content = widget.sliceView(), widget.mrmlSliceNode(), self.content
        layers = widget.mrmlSliceCompositeNode()
        for watched in (node, layers):
            self._observer.add(watched, vtk.vtkCommand.ModifiedEvent)
        toRAS, size = slicer.util.arrayFromVTKMatrix(node.GetXYToRAS()), node.GetDimensions()[:2]
        view.scheduleRender()
        if not (
            content
            and content.image.GetID() == layers.GetBackgroundVolumeID()
            and content.image.GetScene()
            and facesImage(node, content.image)
            and min(size) > 1
        ):
            self.legend.clear()
            self.labels.clear()
            return
        scale, canvas, toXY = density(widget), canvasSize(widget), np.linalg.inv(toRAS)

        def toPixels(ras: np.ndarray) -> np.ndarray:
            x, y = (ras @ toXY[:2, :3].T + toXY[:2, 3]).T
            return np.c_[x, size[1] - 1 - y] / scale

        pixelMM = round(float(np.linalg.norm(toRAS[:3, 0])) * scale, 6)
        if self.legend.key != (key := repr((pixelMM, size, content.legend))):
            strip = _drawLegend(content.legend, canvas[0], pixelMM)
            self.legend.show(widget, strip, key)
            self._legendHeight = strip.height
        named = (*content.labels, *content.signs, *content.titles)
        lines = [line.tobytes() for line in (toRAS, *content.bridges, *(each for _, each in named))]
        key = repr((size, self._legendHeight, content.letters, [text for text, _ in named], lines))
        if self.labels.key != key:
            self.labels.clear()
            if isStill:
                self.labels.show(
                    widget, _drawLabels(content, canvas, toPixels, self._legendHeight), key
                )
            elif content.labels or content.letters:
                self.timer.start(STILL_MS)


@cache
def annotations() -> Annotations:
    """There is one flat view, whichever logic or panel fills it."""
    return Annotations()


ToPixels = Callable[[np.ndarray], np.ndarray]


def _letterPlaces(
    content: AnnotationContent, area: Box, toPixels: ToPixels
) -> Iterator[tuple[str, float, float]]:
    """Each letter on the side of its own edge of its sheet, however the view is flipped or turned.

    One sheet's letters stand at the edges of the view's `area`. Those of several stand inside their
    own sheets, or they would be taken for a neighbour's.
    """
    for letters, corners in content.letters:
        (left, top, depth), (right, bottom, _depth) = corners
        x, y = (left + right) / 2, (top + bottom) / 2
        edges = {"left": (left, y), "right": (right, y), "top": (x, top), "bottom": (x, bottom)}
        centre, *middles = toPixels(
            np.array([(*each, depth) for each in ((x, y), *edges.values())])
        )
        low, high = np.reshape(area, (2, 2))
        if len(content.letters) > 1:
            low, high = np.maximum(low, np.min(middles, 0)), np.minimum(high, np.max(middles, 0))
        if (high - low > 4 * LETTER_ROOM).all():
            for edge, middle in zip(edges, middles, strict=True):
                outward = unit_vectors(middle - centre)
                x, y = (low + high) / 2 + outward * ((high - low) / 2 - LETTER_ROOM)
                yield letters[edge], x, y


def _drawLegend(legend: Sequence[LegendRow], width: int, pixelMM: float) -> Image.Image:
    """A band with the legend's rows, wrapped to the view's width, and the scale bar."""
    words, y = [], 4 - LINE
    for row in legend:
        x, y = 8.0, y + LINE
        for text, (red, green, blue) in row:
            length = drawing.font(TEXT).getlength(text)
            if x > 8 and x + length > width - SCALE_BAR_ROOM:
                x, y = 8.0, y + LINE
            words.append(((x, y), text, (red, green, blue)))
            x += length + 14
    band = Image.new("RGBA", (width, max(y, 4 + LINE) + LINE), "black")
    band.paste(_scaleBar(pixelMM), (width - SCALE_BAR_ROOM, 4))
    for place, text, colour in words:
        phrase = _phrase(text, colour)
        band.paste(phrase, (round(place[0]), place[1]), phrase)
    return band


@lru_cache(32)  # while a slider is dragged, only the caption changes
def _phrase(text: str, colour: Colour) -> Image.Image:
    picture = Image.new("RGBA", (len(text) * TEXT + 2, LINE))
    drawing.draw_text(picture, (1, 0), text, size=TEXT, colour=colour)
    return picture


@lru_cache(1)
def _scaleBar(pixelMM: float) -> Image.Image:
    picture = Image.new("RGBA", SCALE_BAR, "black")
    draw_scale(picture, pixelMM)
    return picture


def _drawLabels(
    content: AnnotationContent, size: tuple[int, int], toPixels: ToPixels, legendHeight: int
) -> Image.Image:
    picture, (width, height) = Image.new("RGBA", size), size
    for line in content.bridges:
        draw_dashes(picture, toPixels(line))
    for kind, ras in content.signs:
        tip, ahead = toPixels(ras)
        draw_sign(picture, kind, tip, ahead - tip)
    for text, corner in content.titles:
        x, y = toPixels(corner)[0]
        drawing.draw_text(picture, (x, y - LINE + 2), text, size=TEXT, colour=NAME)

    # The names keep to the area under the legend and between the side letters.
    corner = np.array([2 * LETTER_ROOM, legendHeight])
    names = Image.new("RGBA", (max(width - 4 * LETTER_ROOM, 1), max(height - legendHeight, 1)))
    taken: list[Box] = [(0.87 * names.width, 0.7 * names.height, *names.size)]  # the colour legend
    for letter, x, y in _letterPlaces(content, (0, legendHeight, width, height), toPixels):
        drawing.draw_text(picture, (x, y), letter, size=LETTER_SIZE, anchor="mm")
        x, y = (x, y) - corner
        taken.append((x - LETTER_ROOM, y - LETTER_ROOM, x + LETTER_ROOM, y + LETTER_ROOM))
    lines = []
    for text, ras in content.labels:
        line = toPixels(ras) - corner
        if len(line := line[((line >= 0) & (line < names.size)).all(1)]):
            lines.append((text, line))
    if lines:
        draw_names(names, lines, taken)
        picture.alpha_composite(names, tuple(corner.tolist()))
    picture.paste((0, 0, 0, 0), (0, 0, width, legendHeight))
    return picture
