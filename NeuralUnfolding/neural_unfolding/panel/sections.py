"""The sections view: the cross-section and the straightened view of the curve pointed at."""

from typing import Any

import numpy as np
import vtk
from PIL import Image, ImageDraw
from slicer.i18n import tr as _

from neural_anatomy.files import drawing
from neural_anatomy.scene.observer import Observer
from neural_unfolding.files.picture import LINE, NAME, TEXT
from neural_unfolding.panel.layout import SECTIONS_VIEW_GROUP, sectionsWidget
from neural_unfolding.panel.overlay import ViewOverlay, canvasSize
from neural_unfolding.reformat.sections import Sections
from neural_unfolding.scene.viewing import Viewing

MARGIN, TICK = 4, 7  # points of the view
RIBBON_SHARE = 0.3  # of the view's height
SMALLEST_VIEW = 100
EMPTY_SLICE_MM = 4000.0  # far from the patient, whose markups the view would draw on top


class SectionsView:
    """Fills its slice view with a picture of the sections at one point, until another is given."""

    def __init__(self, viewing: Viewing) -> None:
        self._viewing, self._overlay = viewing, ViewOverlay()
        self._observer = Observer(self.redraw)
        self._point: np.ndarray | None = None
        self.shown: Sections | None = None

    def close(self) -> None:
        """Leave the view to another panel's, as the module is unloaded."""
        self._observer.keep(lambda _node, _event: False)
        self._overlay.clear()

    def pointAt(self, ras: np.ndarray | None) -> None:
        """Cut at a RAS point of the patient, or nowhere."""
        self._point = ras
        self.redraw()

    def redraw(self, *_event: Any) -> None:
        """Show the sections with the present spin and window, if the view is on screen."""
        widget = sectionsWidget()
        if not (widget and widget.mrmlSliceNode().IsMappedInLayout()):
            return
        self._keepEmpty(widget)
        size, result = (
            canvasSize(widget),
            self._point is not None and self._viewing.workflow.result(),
        )
        image = result and result.node("Image")
        display = image and image.GetDisplayNode()
        greys = display and (display.GetWindowLevelMin(), display.GetWindowLevelMax())
        key = (
            size,
            greys and (greys, tuple(self._point), result["spin"], self._viewing.isPrepared()),
        )
        if key == self._overlay.key or min(size) < SMALLEST_VIEW:
            return
        self.shown = self._viewing.sectionsAt(self._point) if greys else None
        picture = Image.new("RGBA", size, "black")
        if self.shown:
            _drawSections(picture, self.shown, greys)
        else:
            hint = _("Point at a rib or vessel to see it in section.")
            drawing.draw_text(picture, (2 * MARGIN, MARGIN), hint, size=TEXT)
        self._overlay.show(widget, picture, key)

    def _keepEmpty(self, widget: Any) -> None:
        view = widget.mrmlSliceNode()
        self._observer.add(view, vtk.vtkCommand.ModifiedEvent)
        widget.mrmlSliceCompositeNode().SetDoPropagateVolumeSelection(False)
        view.SetViewGroup(SECTIONS_VIEW_GROUP)
        if abs(view.GetSliceOffset() - EMPTY_SLICE_MM) > 1:
            view.SetSliceOffset(EMPTY_SLICE_MM)


def _grey(values: np.ndarray, greys: tuple[float, float], zoom: float) -> Image.Image:
    shares = (values - greys[0]) / max(greys[1] - greys[0], 1e-6)
    picture = Image.fromarray((255 * shares.clip(0, 1)).astype(np.uint8))
    size = max(round(zoom * picture.width), 1), max(round(zoom * picture.height), 1)
    return picture.resize(size, Image.Resampling.BILINEAR)


def _drawSections(picture: Image.Image, sections: Sections, greys: tuple[float, float]) -> None:
    """As much of the straightened view as fits around the place, and under it the cross-section.

    Ticks at the edges mark the place and the sheet, since a line could pass for a fracture.
    """
    cut, ribbon, pen = sections.cross_section, sections.straightened.values, ImageDraw.Draw(picture)
    zoom = RIBBON_SHARE * picture.height / len(ribbon)
    count = int((picture.width - 2 * MARGIN) / zoom)
    first = max(min(round(sections.column - count / 2), ribbon.shape[1] - count), 0)
    straight = _grey(ribbon[:, first : first + count], greys, zoom)
    caption = _("{name} straightened, at {along:.0f} mm").format(**vars(sections))
    drawing.draw_text(picture, (MARGIN, MARGIN), caption, size=TEXT, colour=NAME)
    picture.paste(straight, (MARGIN, top := LINE + MARGIN))
    x = MARGIN + (sections.column - first + 0.5) * zoom
    for y in (top, top + straight.height - TICK):
        pen.line([(x, y), (x, y + TICK)], NAME, 2)

    top += straight.height + MARGIN
    side = picture.height - top - MARGIN
    picture.paste(_grey(cut.values, greys, side / len(cut.values)), (MARGIN, top))
    for x in (MARGIN, MARGIN + side - TICK):
        pen.line([(x, top + side / 2), (x + TICK, top + side / 2)], NAME, 2)
    width = _("{:.0f} mm wide").format(cut.pixel * len(cut.values))
    drawing.draw_text(picture, (2 * MARGIN, top + side - LINE), width, size=TEXT)
