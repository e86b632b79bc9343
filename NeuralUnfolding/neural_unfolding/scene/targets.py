"""Markups nodes as targets, and targets as markups nodes."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import slicer

from neural_anatomy.errors import InputError
from neural_anatomy.scene.nodes import FLIP, Node, addNode, itemOf
from neural_anatomy.scene.sources import SAME_PLACE_MM
from neural_unfolding.core.targets import MAX_TARGETS, Target

CURVE, POINT_LIST = "vtkMRMLMarkupsCurveNode", "vtkMRMLMarkupsFiducialNode"
KINDS = (CURVE, "vtkMRMLMarkupsLineNode", POINT_LIST)


def isTarget(node: Node) -> bool:
    return any(node.IsA(kind) for kind in KINDS) and not node.GetHideFromEditors()


def isBeingPlaced(node: Node) -> bool:
    """Whether a point follows the mouse. It is part of the curve, but not yet of the anatomy."""
    return node.GetNumberOfDefinedControlPoints(True) > node.GetNumberOfDefinedControlPoints(False)


def targetsFrom(nodes: Sequence[Node]) -> list[Target]:
    """In world coordinates, along the curves that Slicer draws. Empty markups are left out."""
    return [
        _target(node.GetName(), _points(node).tobytes(), not node.IsA(POINT_LIST))
        for node in nodes
        if node.GetNumberOfDefinedControlPoints()
    ]


@lru_cache(MAX_TARGETS)  # every refresh asks for all of them, and at most one has changed
def _target(name: str, points: bytes, ordered: bool) -> Target:
    return Target(name, np.frombuffer(points).reshape(-1, 3) * FLIP, ordered)


def _points(node: Node) -> np.ndarray:
    if isBeingPlaced(node):
        raise InputError(f"Finish placing the points of '{node.GetName()}'.")
    if node.IsA(CURVE) and node.GetNumberOfDefinedControlPoints() > 1:
        points = slicer.util.arrayFromMarkupsCurvePoints(node, world=True)
        if node.GetCurveClosed():
            points = np.r_[points, points[:1]]
    else:
        points = np.array(
            [
                node.GetNthControlPointPositionWorld(index)
                for index in range(node.GetNumberOfControlPoints())
                if node.GetNthControlPointPositionStatus(index) == node.PositionDefined
            ]
        )
    return points.astype(float)


def areAlike(old: Sequence[Target], new: Sequence[Target]) -> bool:
    """The same but for the rounding that saving a scene brings."""
    return len(old) == len(new) and all(
        one.ordered == other.ordered
        and one.points.shape == other.points.shape
        and np.abs(one.points - other.points).max() < SAME_PLACE_MM
        for one, other in zip(old, new, strict=True)
    )


def addTargets(targets: Sequence[Target], folderName: str) -> list[Node]:
    """A node for each target, with its points as control points, in a new folder."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    folder = hierarchy.CreateFolderItem(hierarchy.GetSceneItemID(), folderName)
    nodes = []
    for target in targets:
        node = addNode(CURVE if target.ordered else POINT_LIST, target.name)
        slicer.util.updateMarkupsControlPointsFromArray(node, target.points * FLIP)
        display = node.GetDisplayNode()
        display.SetPropertiesLabelVisibility(False)
        display.SetPointLabelsVisibility(False)
        display.SetGlyphScale(1.5)
        hierarchy.SetItemParent(itemOf(node), folder)
        nodes.append(node)
    return nodes
