"""Markups nodes as targets, and targets as markups nodes."""

import json
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import slicer
from scipy.spatial import cKDTree

from neural_anatomy.core.provenance import SAME_PLACE_MM
from neural_anatomy.errors import InputError
from neural_anatomy.scene.markups import placedIndices, placedPoints
from neural_anatomy.scene.nodes import FLIP, Node, addNode, itemOf
from neural_unfolding.files.markups import BRIDGED
from neural_unfolding.jobs.targets import bridge_notes
from neural_unfolding.scene.mosaic import isOnFlat
from neural_unfolding.targets.markups import Markup, markup_of
from neural_unfolding.targets.target import MAX_TARGETS, Target

CURVE, POINT_LIST = "vtkMRMLMarkupsCurveNode", "vtkMRMLMarkupsFiducialNode"
KINDS = (CURVE, "vtkMRMLMarkupsLineNode", POINT_LIST)
NOTES = "NeuralUnfolding.Notes"  # on every curve that this module made
NO_TARGET = "NeuralUnfolding.NoTarget"  # on the panel's measurements and clicks
CURVE_COLOUR = (1.0, 0.8, 0.3)  # not Slicer's red, which here means a failure


def isTarget(node: Node) -> bool:
    """Whether a node is a curve, line or point list, and no helper or measurement of ours."""
    isOwn = node.GetHideFromEditors() or node.GetAttribute(NO_TARGET)
    return any(node.IsA(kind) for kind in KINDS) and not isOwn


def isBeingPlaced(node: Node) -> bool:
    """Whether a point follows the mouse. It is part of the curve, but not yet of the anatomy."""
    return node.GetNumberOfDefinedControlPoints(True) > node.GetNumberOfDefinedControlPoints(False)


def targetsFrom(nodes: Sequence[Node]) -> list[Target]:
    """Markups nodes as LPS targets, along the curves that Slicer draws. Empty ones give none."""
    return [_targetFrom(node) for node in nodes if node.GetNumberOfDefinedControlPoints()]


def _targetFrom(node: Node) -> Target:
    points, kind = placedPoints(node), node.GetMarkupType()
    if isBeingPlaced(node) or isOnFlat(points.max(0)):
        raise InputError(f"Finish placing the points of '{node.GetName()}'.")
    flags = np.zeros(len(points), bool)
    if node.GetControlPointIndexByDescription(BRIDGED) >= 0:
        flags[:] = [node.GetNthControlPointDescription(n) == BRIDGED for n in placedIndices(node)]
    if node.IsA(CURVE) and len(points) > 1 and not _isDefaultCurve(node):
        drawn = slicer.util.arrayFromMarkupsCurvePoints(node, world=True).astype(float)
        drawn = np.r_[drawn, drawn[:1]] if node.GetCurveClosed() else drawn
        points, flags, kind = drawn, flags[cKDTree(points).query(drawn)[1]], "Line"
    return _target(node.GetName(), kind, points.tobytes(), flags.tobytes())


def _isDefaultCurve(node: Node) -> bool:
    """Such a curve is drawn as the command draws it from the node's file."""
    isSpline = node.GetCurveTypeAsString(node.GetCurveType()) == "spline"
    return isSpline and node.GetSurfaceConstraintNode() is None


@lru_cache(MAX_TARGETS)  # every refresh asks for all of them, and at most one has changed
def _target(name: str, kind: str, ras: bytes, bridged: bytes) -> Target:
    points = np.frombuffer(ras).reshape(-1, 3) * FLIP
    return Markup(name, kind, points, np.frombuffer(bridged, bool)).target()


def areAlike(old: Sequence[Target], new: Sequence[Target]) -> bool:
    """Whether two lists of targets are the same, but for the rounding of a saved scene."""
    return len(old) == len(new) and all(
        one.kind == other.kind
        and one.points.shape == other.points.shape
        and np.abs(one.points - other.points).max() < SAME_PLACE_MM
        for one, other in zip(old, new, strict=True)
    )


def addTargets(
    targets: Sequence[Target], folder: str | int, notes: Sequence[str] = ()
) -> list[Node]:
    """A node for each target, with its points as control points, in a new or given folder."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    if isinstance(folder, str):
        folder = hierarchy.CreateFolderItem(hierarchy.GetSceneItemID(), folder)
    nodes = []
    for markup in map(markup_of, targets):
        node = addNode(f"vtkMRMLMarkups{markup.kind}Node", markup.name)
        display = node.GetDisplayNode()
        display.SetPropertiesLabelVisibility(False)
        display.SetPointLabelsVisibility(False)
        display.SetGlyphScale(1.0)
        display.SetSelectedColor(*CURVE_COLOUR)
        with slicer.util.NodeModify(node):
            node.SetName(markup.name)  # a second "Right rib 5" is still the fifth
            node.SetAttribute(NOTES, json.dumps(list(notes)))
            for index, point in enumerate(markup.points * FLIP):
                node.AddControlPoint(*point)
                if markup.bridged is not None and markup.bridged[index]:
                    node.SetNthControlPointDescription(index, BRIDGED)
                    node.SetNthControlPointSelected(index, False)  # which gives it another colour
        hierarchy.SetItemParent(itemOf(node), folder)
        nodes.append(node)
    return nodes


def changeNotes(node: Node, change: Callable[[list[str]], list[str]]) -> None:
    """Replace the notes of a curve that this module made. Any other node has none."""
    if (text := node.GetAttribute(NOTES)) is not None:
        node.SetAttribute(NOTES, json.dumps(change(json.loads(text))))


def notesOn(nodes: Sequence[Node]) -> list[str]:
    """What was assumed or left out when these curves were found, and which span a gap."""
    found = (note for node in nodes for note in json.loads(node.GetAttribute(NOTES) or "[]"))
    bridged = [n.GetName() for n in nodes if n.GetControlPointIndexByDescription(BRIDGED) >= 0]
    return [*dict.fromkeys(found), *bridge_notes(bridged)]
