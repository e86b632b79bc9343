"""The closed curves that the user draws in the scene."""

from collections.abc import Sequence

import numpy as np
import slicer

from neural_anatomy.errors import InputError
from neural_anatomy.scene.nodes import FLIP, Node

CLOSED_CURVE = "vtkMRMLMarkupsClosedCurveNode"


def closedCurves() -> list[Node]:
    """Every closed curve that the user can choose."""
    nodes = slicer.util.getNodesByClass(CLOSED_CURVE)
    return [node for node in nodes if not node.GetHideFromEditors()]


def interactionNode() -> Node:
    """The node that tells whether a click in a view places a point."""
    return slicer.mrmlScene.GetNodeByID("vtkMRMLInteractionNodeSingleton")


def curvePoints(nodes: Sequence[Node]) -> list[np.ndarray]:
    """LPS points (n, 3) along each curve as Slicer draws it. One with no points is left out."""
    mode, active = interactionNode(), slicer.mrmlScene.GetNodeByID("vtkMRMLSelectionNodeSingleton")
    curves = []
    for node in nodes:
        if mode.GetCurrentInteractionMode() == mode.Place and (
            active.GetActivePlaceNodeID() == node.GetID()
        ):
            raise InputError("Click around the piece to take off. Right-click to finish the curve.")
        if 0 < (count := node.GetNumberOfDefinedControlPoints()) < 3:
            raise InputError(f"'{node.GetName()}' needs at least three points to trim with.")
        if count:
            curves.append(slicer.util.arrayFromMarkupsCurvePoints(node, world=True) * FLIP)
    return curves
