"""The Resect tab: a drawn cut, a clicked flap, or a painted lesion."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from slicer.i18n import tr as _

from neural_anatomy.panel.torch_setup import requireTorch
from neural_anatomy.scene.markups import isPlacing, startPlacing
from neural_anatomy.scene.nodes import Node
from skull_rearrange.panel import views
from skull_rearrange.panel.curve_list import CurveList
from skull_rearrange.scene import markups
from skull_rearrange.scene.markups import FLAP, OUTLINE
from skull_rearrange.scene.resection import flapTask, scannedSkullTask
from skull_rearrange.settings import ResectSettings

if TYPE_CHECKING:
    from skull_rearrange.panel.implants import ImplantPanel


class ResectStep:
    """Chooses what comes out. The skull is completed anew only on Apply."""

    def __init__(self, panel: "ImplantPanel") -> None:
        self.panel, self.workflow, self.parameters = panel, panel.workflow, panel.parameters
        ui = panel.ui
        self.outlines = CurveList(panel, ui.outlineList, {OUTLINE: _("Resect inside '{name}'")})
        self.lesionSegments = panel.bindImage("Lesion")
        panel.form.add(ui.resectBox, "margin_mm", _("Margin (mm):"))
        panel.form.add(ui.resectBox, "saw_mm", _("Saw's width (mm):"))
        panel.form.addRest(ui.resectBox, ResectSettings)
        ui.outlineButton.connect("clicked()", self.onDraw)
        ui.flapButton.connect("clicked()", self.onFlap)

    def isPlanned(self) -> bool:
        """Whether anything is chosen to be resected."""
        return bool(self.parameters.nodes(OUTLINE.role) or self.parameters.node("Lesion"))

    def refresh(self) -> None:
        panel, ui = self.panel, self.panel.ui
        self._takeClick()
        self.outlines.refresh()
        self.lesionSegments.refresh()
        panel.form.setVisible("margin_mm", self.parameters.node("Lesion") is not None)
        panel.form.setVisible("saw_mm", self.isPlanned())
        ui.resectNoteLabel.visible = self.isPlanned() or bool(self.parameters.node(FLAP.role))
        ui.cutButtons.enabled = not (panel.runner.busy or panel.missing())

    def onDraw(self) -> None:
        self._onScannedSkull(lambda: self.outlines.draw(OUTLINE))

    def onFlap(self) -> None:
        def awaitClick() -> None:
            startPlacing(node := markups.addMarkup(FLAP), isPersistent=False)
            self.parameters.setNode(FLAP.role, node)

        self._onScannedSkull(awaitClick)

    def _onScannedSkull(self, startDrawing: Callable[[], object]) -> None:
        def shown(model: Node) -> None:
            views.showSkull(self.workflow, model)
            startDrawing()

        self.panel.start(lambda: scannedSkullTask(self.workflow, requireTorch), shown)

    def _takeClick(self) -> None:
        """Propose the outline once the point is placed. A right click leaves no point."""
        if (node := self.parameters.node(FLAP.role)) is None or isPlacing(node):
            return
        clicks = markups.controlPoints([node])
        markups.removeMarkup(node)
        if len(clicks):
            self.panel.start(
                lambda: flapTask(self.workflow, clicks[0], requireTorch),
                lambda outline: views.showOutline(self.workflow, outline),
            )
