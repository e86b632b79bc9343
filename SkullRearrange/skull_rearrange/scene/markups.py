"""The curves and points that the user draws, each kind in its own role of the parameter node."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import slicer

from neural_anatomy.errors import InputError
from neural_anatomy.scene.cases import PUT_AWAY
from neural_anatomy.scene.markups import isPlacing, placedPoints
from neural_anatomy.scene.nodes import FLIP, Node, addNode

CLOSED_CURVE, CURVE = "vtkMRMLMarkupsClosedCurveNode", "vtkMRMLMarkupsCurveNode"
POINTS = "vtkMRMLMarkupsFiducialNode"


@dataclass(frozen=True)
class Kind:
    """What a markup is for. None is red, Slicer's default, since red means a failure."""

    role: str
    className: str
    name: str  # of a new node
    colour: tuple[float, float, float]
    instruction: str = ""  # shown while the user draws it


OUTLINE = Kind(
    "Outlines",
    CLOSED_CURVE,
    "Cut",
    (1.0, 0.8, 0.0),
    "Click on the skull around what is to come out. Right-click to finish the curve.",
)
TRIM = Kind(
    "Trims",
    CLOSED_CURVE,
    "Trim",
    (0.0, 0.9, 0.9),
    "Click around the piece to take off. Right-click to finish the curve.",
)
KEEP_AWAY = Kind(
    "KeepAway",
    CURVE,
    "Keep away",
    (1.0, 0.6, 0.1),
    "Click along the shunt or the muscle. Right-click to finish the curve.",
)
FLAP = Kind("Flap", POINTS, "Flap", OUTLINE.colour, "Click on the flap or the old implant.")
HANDLES = Kind("Handles", POINTS, "Handles", (1.0, 0.9, 0.2))
SCREWS = Kind("Screws", POINTS, "screws", (0.95, 0.95, 0.95))
CURVES = (OUTLINE, TRIM, KEEP_AWAY)


def addMarkup(kind: Kind) -> Node:
    """Add an empty markup in its kind's colour."""
    style(node := addNode(kind.className, kind.name), kind)
    return node


def removeMarkup(node: Node) -> None:
    """Remove a markup. Its display goes first, or the views could go on drawing its points."""
    node.SetDisplayVisibility(False)
    for each in filter(None, (node.GetDisplayNode(), node)):
        slicer.mrmlScene.RemoveNode(each)


def style(node: Node, kind: Kind) -> None:
    """Give a new markup its kind's look."""
    display = node.GetDisplayNode()
    display.SetSelectedColor(*kind.colour)
    display.SetPropertiesLabelVisibility(False)
    if kind in CURVES:  # between its points, a curve on the skull dips into the bone
        display.SetGlyphScale(1.5)
        display.SetLineThickness(0.5)
        display.SetOccludedVisibility(True)
        display.SetOccludedOpacity(0.5)
    if kind is HANDLES:  # placed on the part, but then dragged off it
        display.SetSnapMode(display.SnapModeUnconstrained)
        node.SetControlPointLabelFormat("%d")


def setPoints(node: Node, lps: np.ndarray) -> None:
    """Replace a markup's control points by LPS points (n, 3) in the world."""
    slicer.util.updateMarkupsControlPointsFromArray(node, lps * FLIP, world=True)


def controlPoints(nodes: Sequence[Node]) -> np.ndarray:
    """The placed control points of point lists, as (n, 3) LPS."""
    return np.concatenate([np.empty((0, 3)), *(placedPoints(node) * FLIP for node in nodes)])


def candidates(kind: Kind) -> list[Node]:
    """The curves that the user can choose as this kind. Other patients' are left out."""
    return [
        node
        for node in slicer.util.getNodesByClass(kind.className)
        if node.GetClassName() == kind.className and not node.GetHideFromEditors()
        if not (node.GetDisplayNode() and node.GetDisplayNode().GetAttribute(PUT_AWAY))
    ]


def isDragged(node: Node) -> bool:
    """Whether the mouse holds one of a markup's points."""
    return bool(node.GetAttribute("Markups.MovingMarkupIndex"))


def curvePoints(nodes: Sequence[Node], kind: Kind) -> list[np.ndarray]:
    """LPS points (n, 3) along each curve as Slicer draws it. One with no points is left out."""
    curves, fewest = [], 3 if kind.className == CLOSED_CURVE else 2
    for node in nodes:
        if isPlacing(node):
            raise InputError(kind.instruction)
        if 0 < (count := node.GetNumberOfDefinedControlPoints()) < fewest:
            raise InputError(f"'{node.GetName()}' needs at least {fewest} points, or untick it.")
        if count:
            curves.append(slicer.util.arrayFromMarkupsCurvePoints(node, world=True) * FLIP)
    return curves
