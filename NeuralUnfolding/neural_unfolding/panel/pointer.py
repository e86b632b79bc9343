"""Pointing at the flat image moves the crosshair in the scan, and the reverse."""

from typing import Any

import numpy as np
import slicer

from neural_anatomy.panel.views import jumpSlicesTo, showInSlices
from neural_anatomy.scene.nodes import FLIP, addHelper, findHelper
from neural_unfolding.panel.layout import FLAT_VIEW, SECTIONS_VIEW, flatWidget
from neural_unfolding.panel.sections import SectionsView
from neural_unfolding.scene.mosaic import SheetMosaic
from neural_unfolding.scene.viewing import Viewing

POINTER = "Unfolding pointer"


def _showCross(ras: np.ndarray | None) -> None:
    """Put a locked cross at a RAS point of the flat view, or remove it."""
    node, widget = findHelper(POINTER), flatWidget()
    if widget is None or (ras is None and not (node and node.GetNumberOfControlPoints())):
        return
    if node is None:
        node = addHelper("vtkMRMLMarkupsFiducialNode", POINTER)
        node.SetLocked(True)
        display = node.GetDisplayNode()
        display.AddViewNodeID(widget.mrmlSliceNode().GetID())
        display.SetSelectedColor(1.0, 0.85, 0.1)
        display.SetGlyphType(display.CrossDot2D)
        display.SetGlyphScale(4.0)
        display.SetPointLabelsVisibility(False)
    with slicer.util.NodeModify(node):
        node.RemoveAllControlPoints()
        if ras is not None:
            node.AddControlPoint(*ras)
            node.SetNthControlPointLocked(0, True)


class Pointer:
    """Links the cursor in the flat view with the crosshair in the scan.

    `mosaic` is None whenever the flat view does not show a settled picture of the scan.
    """

    def __init__(self, viewing: Viewing) -> None:
        self.crosshair = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode")
        self.viewing, self.sections = viewing, SectionsView(viewing)
        self.mosaic: SheetMosaic | None = None

    def follow(self, mosaic: SheetMosaic | None) -> None:
        if mosaic is not self.mosaic:
            self.mosaic = mosaic
            _showCross(None)
            self.sections.pointAt(None)
        else:
            self.sections.redraw()

    def onMoved(self, *_event: Any) -> None:
        ras, crosshair = [0.0, 0.0, 0.0], self.crosshair
        if self.mosaic is None or not crosshair.GetCursorPositionRAS(ras):
            return
        view = crosshair.GetCursorPositionXYZ([0.0, 0.0, 0.0])
        if (name := view and view.GetLayoutName()) == SECTIONS_VIEW:
            return
        if name != FLAT_VIEW:
            _showCross(flat := self.viewing.toFlat(ras))
            if flat is not None:  # or the way to the panel's sliders would clear the sections
                self.sections.pointAt(np.array(ras))
        elif (point := self.viewing.toPatient(ras)) is not None:
            _showCross(None)
            self._moveViews(point)

    def goTo(self, ras: np.ndarray) -> None:
        """Show a RAS point of the patient in every view."""
        _showCross(self.viewing.toFlat(list(ras)))
        self._moveViews(ras)

    def _moveViews(self, ras: np.ndarray) -> None:
        crosshair, chosen = self.crosshair, self.viewing.parameters.node
        showInSlices(chosen("Volume"), chosen("Other"))  # Slicer shows each scan that is loaded
        if crosshair.GetCrosshairMode() == crosshair.NoCrosshair:
            crosshair.SetCrosshairMode(crosshair.ShowBasic)
        crosshair.SetCrosshairRAS(*ras)
        jumpSlicesTo(ras * FLIP, centred=True)
        self.sections.pointAt(ras)
