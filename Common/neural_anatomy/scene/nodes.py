"""Small helpers for MRML nodes. The scene is RAS, and everything below this layer is LPS."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

Node: TypeAlias = Any  # VTK's wrappers carry no types
FLIP = np.array([-1.0, -1.0, 1.0])  # RAS to LPS, and back
FLIP_MATRIX = np.diag([*FLIP, 1.0])
HELPER_ITEM = "NeuralAnatomy.Helper"


def isPresent(node: Node) -> bool:
    """Whether a node, which may be None, is still in the scene."""
    return node is not None and bool(slicer.mrmlScene.IsNodePresent(node))


def addNode(className: str, name: str) -> Node:
    """Add a node with a unique name and its default display nodes."""
    node = slicer.mrmlScene.AddNewNodeByClass(className, slicer.mrmlScene.GenerateUniqueName(name))
    if node.IsA("vtkMRMLDisplayableNode"):
        node.CreateDefaultDisplayNodes()
    return node


def findHelper(name: str) -> Node:
    """The hidden node of this name from `addHelper`, or None."""
    return slicer.mrmlScene.GetFirstNode(name, None, [1], True)


def addHelper(className: str, name: str) -> Node:
    """Add a node that only serves the display: it is in no list, and is not saved."""
    node = getattr(slicer, className)()
    node.SetName(name)
    node.SetHideFromEditors(True)
    node.SetSaveWithScene(False)
    # Outside a batch, the Markups module would make a new markup the one that the user edits.
    with batch() if node.IsA("vtkMRMLMarkupsNode") else nullcontext():
        slicer.mrmlScene.AddNode(node)
        node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetSaveWithScene(False)
    if node.IsA("vtkMRMLSegmentationNode"):  # with no item, Slicer logs an error at each change
        slicer.mrmlScene.GetSubjectHierarchyNode().SetItemAttribute(itemOf(node), HELPER_ITEM, "1")
    return node


@contextmanager
def batch() -> Iterator[None]:
    """Make several changes to the scene, which the application takes in together at the end."""
    scene = slicer.mrmlScene
    scene.StartState(scene.BatchProcessState)
    try:
        yield
    finally:
        scene.EndState(scene.BatchProcessState)


def removeHelperItems() -> None:
    """Remove the empty items that a loaded scene has for helpers, which were not saved."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    for item in childItems(hierarchy.GetSceneItemID()):
        if hierarchy.GetItemAttribute(item, HELPER_ITEM) and not hierarchy.GetItemDataNode(item):
            hierarchy.RemoveItem(item)


def referenced(node: Node, role: str) -> list[Node]:
    """The nodes that `node` refers to in a role, without those that were deleted."""
    found = (node.GetNthNodeReference(role, n) for n in range(node.GetNumberOfNodeReferences(role)))
    return [other for other in found if other is not None]


def setReferenced(node: Node, role: str, others: list[Node]) -> None:
    """Make `node` refer to just these nodes in a role. It is modified only if they differ."""
    if others != referenced(node, role):
        with slicer.util.NodeModify(node):
            node.RemoveNodeReferenceIDs(role)
            for other in others:
                node.AddNodeReferenceID(role, other.GetID())


def fileOf(node: Node) -> Path:
    """The file that a node was read from or last saved to. It may not exist."""
    storage = node.GetStorageNode()
    return Path((storage and storage.GetFileName()) or "")


def segmentIDs(node: Node) -> list[str]:
    """The IDs of a segmentation's segments. Any other node, or None, has none."""
    isSegmentation = node is not None and node.IsA("vtkMRMLSegmentationNode")
    return list(node.GetSegmentation().GetSegmentIDs()) if isSegmentation else []


def changeEvents(node: Node) -> list[tuple[Node, int]]:
    """The events by which an input tells that its content or its place has changed."""
    if node is None:
        return []
    if node.IsA("vtkMRMLMarkupsNode"):
        own = [node.PointModifiedEvent, node.PointRemovedEvent, node.PointPositionDefinedEvent]
        own.append(vtk.vtkCommand.ModifiedEvent)
    elif node.IsA("vtkMRMLSegmentationNode"):
        kind = slicer.vtkSegmentation
        own = [kind.SourceRepresentationModified, kind.SegmentModified]
        own += [kind.SegmentAdded, kind.SegmentRemoved]
    elif node.IsA("vtkMRMLModelNode"):
        own = [node.MeshModifiedEvent]
    else:
        own = [node.ImageDataModifiedEvent, vtk.vtkCommand.ModifiedEvent]
    return [(node, event) for event in (*own, node.TransformModifiedEvent)]


def transformToWorld(node: Node) -> Any:
    """The VTK transform, in RAS, from a node's own coordinates to the world's."""
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(
        node.GetParentTransformNode(), None, transform
    )
    return transform


def toWorld(node: Node, lps: np.ndarray) -> np.ndarray:
    """Take (n, 3) LPS points through the node's parent transforms, linear or not."""
    if node.GetParentTransformNode() is None:
        return lps
    local, world = vtk.vtkPoints(), vtk.vtkPoints()
    local.SetData(numpy_to_vtk(lps * FLIP, deep=True))
    world.SetDataTypeToDouble()
    transformToWorld(node).TransformPoints(local, world)
    return vtk_to_numpy(world.GetData()) * FLIP


def childItems(item: int) -> list[int]:
    """The subject hierarchy's items directly under one, in order."""
    children = vtk.vtkIdList()
    slicer.mrmlScene.GetSubjectHierarchyNode().GetItemChildren(item, children)
    return [children.GetId(n) for n in range(children.GetNumberOfIds())]


def nodesUnder(item: int) -> Iterator[Node]:
    """The nodes anywhere below an item of the subject hierarchy."""
    for child in childItems(item):
        if node := slicer.mrmlScene.GetSubjectHierarchyNode().GetItemDataNode(child):
            yield node
        yield from nodesUnder(child)


def itemOf(node: Node) -> int:
    """A node's item in the subject hierarchy, which is made if there is none."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    return hierarchy.GetItemByDataNode(node) or hierarchy.CreateItem(
        hierarchy.GetSceneItemID(), node
    )
