"""The sections view: the cross-section and the straightened view of the curve pointed at."""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from slicer.i18n import tr as _

from neural_anatomy.files import drawing
from neural_unfolding.files.picture import LINE, NAME, TEXT
from neural_unfolding.files.profiles import draw_profile
from neural_unfolding.panel.layout import SECTIONS_VIEW_GROUP, sectionsWidget
from neural_unfolding.panel.overlay import ViewOverlay, canvasSize
from neural_unfolding.quality.profiles import Profile
from neural_unfolding.reformat.sections import Sections
from neural_unfolding.scene.viewing import Viewing

MARGIN, TICK = 4, 7  # points of the view
RIBBON_SHARE = 0.3  # of the view's height
SMALLEST_VIEW = 140
FRAME = (70, 70, 70)
VESSEL_REACH_WIDTHS, LEAST_REACH = 1.8, 24  # a thin vessel is enlarged, to this many pixels a side
EMPTY_PLACE = (4000.0,) * 3  # RAS, far from the markups and the crosshair that the view would draw


class SectionsView:
    """Fills its slice view with a picture of the sections at one point, until another is given."""

    def __init__(self, viewing: Viewing) -> None:
        self._viewing, self._overlay = viewing, ViewOverlay()
        self._point: np.ndarray | None = None
        self.shown: Sections | None = None

    def close(self) -> None:
        """Leave the view to another panel's, as the module is unloaded."""
        self._overlay.clear()

    def pointAt(self, ras: np.ndarray | None) -> None:
        """Cut at a RAS point of the patient, or nowhere."""
        self._point = ras
        self.redraw()

    def redraw(self) -> None:
        """Show the sections with the present spin and window, if the view is on screen."""
        viewing, widget = self._viewing, sectionsWidget()
        if not (widget and widget.mrmlSliceNode().IsMappedInLayout()):
            return
        self._keepEmpty(widget)
        size, point, state = canvasSize(widget), self._point, None
        result = point is not None and viewing.isPrepared() and viewing.workflow.existing()
        if point is not None and result and (image := result.node("Image")):
            display = image.GetDisplayNode()
            greys = display.GetWindowLevelMin(), display.GetWindowLevelMax()
            state = greys, tuple(point), result["spin"]
        if (size, state) == self._overlay.key or min(size) < SMALLEST_VIEW:
            return
        self.shown = viewing.sectionsAt(np.array(state[1])) if state else None
        picture = Image.new("RGBA", size, "black")
        if state and self.shown:
            _draw(picture, self.shown, viewing.profileAt(self.shown), state[0])
        else:
            hint = _("Point at a rib or vessel to see it in section.")
            drawing.draw_text(picture, (2 * MARGIN, MARGIN), hint, size=TEXT)
        self._overlay.show(widget, picture, (size, state))

    def _keepEmpty(self, widget: Any) -> None:
        view = widget.mrmlSliceNode()
        layers = widget.mrmlSliceCompositeNode()
        layers.SetDoPropagateVolumeSelection(False)
        layers.SetBackgroundVolumeID(None)
        view.SetViewGroup(SECTIONS_VIEW_GROUP)
        if not np.allclose([view.GetSliceToRAS().GetElement(n, 3) for n in range(3)], EMPTY_PLACE):
            view.JumpSliceByCentering(*EMPTY_PLACE)


def _grey(values: np.ndarray, greys: tuple[float, float], zoom: float) -> Image.Image:
    shares = (values - greys[0]) / max(greys[1] - greys[0], 1e-6)
    picture = Image.fromarray((255 * shares.clip(0, 1)).astype(np.uint8))
    size = max(round(zoom * picture.width), 1), max(round(zoom * picture.height), 1)
    return picture.resize(size, Image.Resampling.BILINEAR)


def _middle(count: int, pixel: float, mm: float) -> slice:
    """The indices within `mm` of the middle of `count` pixels."""
    skipped = max(count // 2 - round(mm / pixel), 0)
    return slice(skipped, count - skipped)


def _draw(
    picture: Image.Image, sections: Sections, profile: Profile | None, greys: tuple[float, float]
) -> None:
    """Draw both sections, and a vessel's profile under them.

    Ticks at the edges mark the place and the sheet, since a line could pass for a fracture.
    """
    cut, ribbon, pen = sections.cross_section, sections.straightened, ImageDraw.Draw(picture)
    top, height = LINE + MARGIN, round(RIBBON_SHARE * picture.height)
    below = top + height + MARGIN
    if profile:
        reach = max(VESSEL_REACH_WIDTHS * np.nanmedian(profile.greatest), LEAST_REACH * cut.pixel)
        left, cutTop, side = height + 2 * MARGIN, top, height
        size = picture.width, picture.height - below
        picture.paste(draw_profile(profile, size, sections.along), (0, below))
    else:
        reach, left, cutTop = cut.pixel * len(cut.values), MARGIN, below
        side = picture.height - below - MARGIN

    near = _middle(len(cut.values), cut.pixel, reach)
    across = cut.values[near, near]
    picture.paste(_grey(across, greys, side / len(across)), (MARGIN, cutTop))
    pen.rectangle((MARGIN, cutTop, MARGIN + side, cutTop + side), outline=FRAME)
    for x in (MARGIN, MARGIN + side - TICK):
        pen.line([(x, cutTop + side / 2), (x + TICK, cutTop + side / 2)], NAME, 2)

    # As much of the straightened view as fits around the place.
    straight = ribbon.values[_middle(len(ribbon.values), ribbon.pixel, reach)]
    zoom = height / len(straight)
    count = max(int((picture.width - left - MARGIN) / zoom), 1)
    first = max(min(round(sections.column - count / 2), straight.shape[1] - count), 0)
    picture.paste(_grey(straight[:, first : first + count], greys, zoom), (left, top))
    x = left + round((sections.column - first + 0.5) * zoom)
    for y in (top, top + height - TICK):
        pen.line([(x, y), (x, y + TICK)], NAME, 2)
    caption = _("{name} at {along:.0f} mm. Sections are {width:.0f} mm high.")
    caption = caption.format(
        name=sections.name, along=sections.along, width=cut.pixel * len(across)
    )
    drawing.draw_text(picture, (MARGIN, MARGIN), caption, size=TEXT, colour=NAME)
