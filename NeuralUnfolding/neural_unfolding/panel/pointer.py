"""Pointing at the flat image moves the crosshair in the scan, and the reverse."""

from typing import Any

import slicer

from neural_anatomy.panel.views import jumpSlicesTo
from neural_anatomy.scene.nodes import FLIP
from neural_unfolding.panel.flat_view import flatPoints
from neural_unfolding.panel.layout import FLAT_VIEW
from neural_unfolding.scene.atlas import Atlas

POINTER = "Unfolding pointer"


class Pointer:
    """`atlas` is None whenever the flat view does not show a settled picture of the scan."""

    def __init__(self) -> None:
        self.crosshair = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode")
        self.atlas: Atlas | None = None

    def follow(self, atlas: Atlas | None) -> None:
        if atlas is not self.atlas:
            self.atlas = atlas
            flatPoints(POINTER, [])

    def onMoved(self, *_event: Any) -> None:
        ras, crosshair = [0.0, 0.0, 0.0], self.crosshair
        if self.atlas is None or not crosshair.GetCursorPositionRAS(ras):
            return
        view = crosshair.GetCursorPositionXYZ([0.0, 0.0, 0.0])
        if view is None or view.GetLayoutName() != FLAT_VIEW:
            flat = self.atlas.toFlat(ras)
            flatPoints(POINTER, [] if flat is None else [flat])
        elif (point := self.atlas.toPatient(ras)) is not None:
            flatPoints(POINTER, [])
            if crosshair.GetCrosshairMode() == crosshair.NoCrosshair:
                crosshair.SetCrosshairMode(crosshair.ShowBasic)
            crosshair.SetCrosshairRAS(*point)
            jumpSlicesTo(point * FLIP, centred=True)
