"""What is written over the flat view: letters, names, bridges, the legend and the scale bar.

It is drawn in the view's own pixels with the exported picture's code, so names keep their size
and keep apart at any zoom.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import qt
import slicer
import vtk
from PIL import Image
from vtk.util.numpy_support import numpy_to_vtk

from neural_anatomy.files import drawing
from neural_anatomy.scene.nodes import Node
from neural_anatomy.scene.observer import Observer
from neural_unfolding.files.picture import LINE, TEXT, LegendRow, draw_dashes, draw_names
from neural_unfolding.files.preview import draw_scale
from neural_unfolding.panel.layout import flatWidget
from neural_unfolding.reformat.name_placement import Box

STILL_MS = 120  # placing names takes too long to follow a pan or a zoom
LETTER_SIZE, LETTER_ROOM = 16, 11
SCALE_BAR = (600, 34)

LabelledLines = Sequence[tuple[str, np.ndarray]]  # each text with its RAS points on the flat image


@dataclass(frozen=True, eq=False)
class AnnotationContent:
    image: Node  # nothing is drawn over any other image
    legend: Sequence[LegendRow]
    letters: Sequence[tuple[dict[str, str], np.ndarray]] = ()  # by edge, with two RAS corners
    bridges: Sequence[np.ndarray] = ()
    labels: LabelledLines = ()


class _ViewOverlay:
    """A transparent image over the whole view. `key` says what it was last drawn from."""

    def __init__(self) -> None:
        self.actor, self.key = vtk.vtkActor2D(), None
        self.actor.SetMapper(vtk.vtkImageMapper())
        self.actor.GetMapper().SetColorWindow(255)
        self.actor.GetMapper().SetColorLevel(127.5)
        self.actor.SetPickable(False)
        self.clear()

    def clear(self) -> None:
        self.key = None
        self.actor.SetVisibility(False)

    def show(self, picture: Image.Image, size: tuple[int, int], key: Any) -> None:
        pixels, image = np.asarray(picture.resize(size))[::-1], vtk.vtkImageData()
        image.SetDimensions(*size, 1)
        image.GetPointData().SetScalars(numpy_to_vtk(pixels.reshape(-1, 4), deep=True))
        self.actor.GetMapper().SetInputData(image)
        self.actor.SetVisibility(True)
        self.key = key


class Annotations:
    """Redraws the frame at each change of the view, and the names once the view is still."""

    def __init__(self) -> None:
        self.content: AnnotationContent | None = None
        self.frame, self.names = _ViewOverlay(), _ViewOverlay()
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
        renderer = view.renderWindow().GetRenderers().GetFirstRenderer()
        for overlay in (self.names, self.frame):
            if not renderer.HasViewProp(overlay.actor):
                renderer.AddViewProp(overlay.actor)
        toRAS, size = slicer.util.arrayFromVTKMatrix(node.GetXYToRAS()), node.GetDimensions()[:2]
        if not (
            content
            and content.image.GetID() == layers.GetBackgroundVolumeID()
            and content.image.GetScene()
            and np.abs(toRAS[2, :2]).max() < 1e-6  # the view has not been turned off its image
            and min(size) > 1
        ):
            self.frame.clear()
            self.names.clear()
            view.scheduleRender()
            return
        density = min(max(size[0] / max(view.width, 1), 1), 3)  # of a high-resolution screen
        canvas = (round(size[0] / density), round(size[1] / density))
        toXY = np.linalg.inv(toRAS)

        def toPixels(ras: np.ndarray) -> np.ndarray:
            x, y = (ras @ toXY[:2, :3].T + toXY[:2, 3]).T
            return np.c_[x, size[1] - 1 - y] / density

        place = (toRAS.tobytes(), size)
        key = repr((place, content.legend, content.letters, content.bridges))
        if self.frame.key != key:
            pixelMM = float(np.linalg.norm(toRAS[:3, 0])) * density
            self.frame.show(_drawFrame(content, canvas, toPixels, pixelMM), size, key)
        labels = (place, [(text, line.tobytes()) for text, line in content.labels])
        if self.names.key != labels:
            self.names.clear()
            if isStill:
                self.names.show(_drawLabels(content, canvas, toPixels), size, labels)
            elif content.labels:
                self.timer.start(STILL_MS)
        view.scheduleRender()


@cache
def annotations() -> Annotations:
    """There is one flat view, whichever logic or panel fills it."""
    return Annotations()


ToPixels = Callable[[np.ndarray], np.ndarray]


def _letterPlaces(
    content: AnnotationContent, size: tuple[int, int], toPixels: ToPixels
) -> Iterator[tuple[str, float, float]]:
    """Beside each sheet's edges, or at the view's own where the sheet runs past them."""
    for letters, corners in content.letters:
        low, high = np.sort(toPixels(corners), 0) + np.array([[-LETTER_ROOM], [LETTER_ROOM]])
        if (high > 0).all() and (low < size).all():
            inside = LETTER_ROOM, np.subtract(size, LETTER_ROOM)
            (left, top), (right, bottom) = np.clip([low, high], *inside)
            x, y = (left + right) / 2, (top + bottom) / 2
            yield from ((letters["left"], left, y), (letters["right"], right, y))
            yield from ((letters["top"], x, top), (letters["bottom"], x, bottom))


def _drawFrame(
    content: AnnotationContent, size: tuple[int, int], toPixels: ToPixels, pixelMM: float
) -> Image.Image:
    picture = Image.new("RGBA", size)
    for line in content.bridges:
        draw_dashes(picture, toPixels(line))
    for letter, x, y in _letterPlaces(content, size, toPixels):
        drawing.draw_text(picture, (x, y), letter, size=LETTER_SIZE, anchor="mm")
    for row, key in enumerate(content.legend):
        x = 8.0
        for text, (red, green, blue) in key:
            colour = red, green, blue
            drawing.draw_text(picture, (x, 6 + row * LINE), text, size=TEXT, colour=colour)
            x += drawing.font(TEXT).getlength(text) + 14
    strip = Image.new("RGBA", SCALE_BAR)
    draw_scale(strip, pixelMM)
    picture.alpha_composite(strip, (0, len(content.legend) * LINE))
    return picture


def _drawLabels(
    content: AnnotationContent, size: tuple[int, int], toPixels: ToPixels
) -> Image.Image:
    picture, lines, (width, height) = Image.new("RGBA", size), [], size
    for text, ras in content.labels:
        line = toPixels(ras)
        if len(line := line[((line >= 0) & (line < size)).all(1)]):
            lines.append((text, line))
    room, legend = LETTER_ROOM, len(content.legend) * LINE
    taken: list[Box] = [
        (0, 0, width, legend + 6),
        (0, 0, SCALE_BAR[0] / 3, legend + SCALE_BAR[1]),
        (0.87 * width, 0.73 * height, width, height),  # the distortion's legend
    ]
    for _letter, x, y in _letterPlaces(content, size, toPixels):
        taken.append((x - room, y - room, x + room, y + room))
    if lines:
        draw_names(picture, lines, taken)
    return picture
