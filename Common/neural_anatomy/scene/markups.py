"""A markup's placed points, and the mouse mode that places more."""

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

from neural_anatomy.scene.nodes import Node


def placedIndices(node: Node) -> list[int]:
    """The indices of a markups node's control points that have a position."""
    count, status = node.GetNumberOfControlPoints(), node.GetNthControlPointPositionStatus
    return [index for index in range(count) if status(index) == node.PositionDefined]


def placedPoints(node: Node) -> np.ndarray:
    """The control points that have a position, as (n, 3) world RAS mm."""
    points = vtk.vtkPoints()
    points.SetDataTypeToDouble()
    node.GetControlPointPositionsWorld(points)
    every = vtk_to_numpy(points.GetData()).reshape(-1, 3)
    isWhole = node.GetNumberOfDefinedControlPoints() == len(every)
    return every.copy() if isWhole else every[placedIndices(node)]


def interactionNode() -> Node:
    """The node that holds the mouse mode."""
    return slicer.mrmlScene.GetNodeByID("vtkMRMLInteractionNodeSingleton")


def startPlacing(node: Node, isPersistent: bool) -> None:
    """The next clicks, in any view, add points to a markup."""
    slicer.modules.markups.logic().SetActiveList(node)
    mode = interactionNode()
    mode.SetPlaceModePersistence(int(isPersistent))
    mode.SetCurrentInteractionMode(mode.Place)


def stopPlacing() -> None:
    """Return the mouse from placing points to moving the views."""
    mode = interactionNode()
    mode.SetCurrentInteractionMode(mode.ViewTransform)


def isPlacing(node: Node) -> bool:
    """Whether the next click in a view goes to this markup."""
    mode, active = interactionNode(), slicer.mrmlScene.GetNodeByID("vtkMRMLSelectionNodeSingleton")
    isPlaceMode = mode is not None and mode.GetCurrentInteractionMode() == mode.Place
    return bool(isPlaceMode and active.GetActivePlaceNodeID() == node.GetID())
