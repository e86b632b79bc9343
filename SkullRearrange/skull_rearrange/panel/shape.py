"""The Shape tab: the contour, the handles, and the curves that cut the part back."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from slicer.i18n import tr as _

from neural_anatomy.panel.controls import Slider
from neural_anatomy.scene.markups import startPlacing
from skull_rearrange.jobs.sketch import Sketcher
from skull_rearrange.panel import views
from skull_rearrange.panel.controls import worded
from skull_rearrange.panel.curve_list import CurveList
from skull_rearrange.part_settings import ShapeSettings
from skull_rearrange.scene import markups
from skull_rearrange.scene.markups import HANDLES, KEEP_AWAY, TRIM

if TYPE_CHECKING:
    from skull_rearrange.panel.implants import ImplantPanel


class ShapeStep:
    """A change of contour is sketched at once, before the part is made and checked again."""

    def __init__(self, panel: "ImplantPanel") -> None:
        self.panel, self.workflow, self.parameters = panel, panel.workflow, panel.parameters
        ui, add = panel.ui, panel.form.add
        self.sketcher: Sketcher | None = None
        texts = {TRIM: _("Trim along '{name}'"), KEEP_AWAY: _("Keep away from '{name}'")}
        self.curves = CurveList(panel, ui.curveList, texts)
        sources = {
            "estimate": _("Our estimate"),
            "mirror": _("The other side, mirrored"),
            "earlier": _("The earlier scan"),
        }
        add(ui.sourceBox, "contour_source", _("Contour from:"), worded(sources))
        self.earlierSegments = panel.bindImage("Earlier")
        add(ui.contourBox, "contour_mm", _("Raise or flatten (mm):"), Slider)
        temple = partial(Slider, zeroText=_("No"))
        add(ui.contourBox, "temple_mm", _("Fill the temple (mm):"), temple)
        add(ui.reachBox, "handle_reach_mm", _("Handles' reach (mm):"))
        add(ui.reachBox, "keep_away_mm", _("Keep away by (mm):"))
        ui.handleButton.connect("clicked()", self.onAddHandle)
        ui.trimButton.connect("clicked()", lambda: self.curves.draw(TRIM))
        ui.keepAwayButton.connect("clicked()", lambda: self.curves.draw(KEEP_AWAY))
        ui.editButton.connect("clicked()", self.onEdit)

    def refresh(self) -> None:
        form = self.panel.form
        self.curves.refresh()
        self.earlierSegments.refresh()
        form.setVisible("handle_reach_mm", bool(self.parameters.nodes(HANDLES.role)))
        form.setVisible("keep_away_mm", bool(self.parameters.nodes(KEEP_AWAY.role)))

    def contourPlan(self) -> str:
        """What Apply will do with the other side or an earlier scan, or nothing."""
        source, hasEarlier = self.parameters["contour_source"], self.parameters.node("Earlier")
        if source == "earlier":
            return _("The contour will follow the earlier scan.")
        if source == "mirror":
            return _("The contour will follow the other side.")
        if hasEarlier:
            return _("The earlier scan is only compared: to follow it, set Contour from.")
        return ""

    def sketch(self) -> None:
        """Show the parts in grey under the wanted contour, if that is not the design's."""
        design, result = self.workflow.design(), self.workflow.existing()
        settings, handles = self.parameters.settings(ShapeSettings), self.workflow.edits().handles

        def contour(settings: ShapeSettings, handles: np.ndarray) -> tuple[object, ...]:
            lengths = settings.contour_mm, settings.temple_mm, settings.handle_reach_mm
            return lengths, handles.round(2).tolist()

        if contour(settings, handles) == contour(design.settings, design.edits.handles):
            return
        if self.sketcher is None or self.sketcher.design is not design:
            self.sketcher = Sketcher(design)
        for index, mesh in enumerate(self.sketcher.meshes(settings, handles)):
            self.panel.drafts.show(index, mesh, result)

    def onAddHandle(self) -> None:
        node = self.parameters.node(HANDLES.role) or markups.addMarkup(HANDLES)
        self.parameters.setNode(HANDLES.role, node)
        startPlacing(node, isPersistent=False)
        self.panel.tell(_("Click on the part. Then drag that point out or in, in a slice view."))

    def onEdit(self) -> None:
        self.panel.attempt(lambda: views.openSegmentEditor(self.workflow))
