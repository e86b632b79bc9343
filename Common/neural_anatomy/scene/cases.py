"""Keeping patients apart: what belongs to one scan is hidden while another is chosen.

A case is a tool's main input: a volume, or one segment of a segmentation. Its results, and the
nodes that were chosen or drawn for it, refer to it, so a saved scene still knows whose they are.
"""

import slicer

from neural_anatomy.scene.nodes import Node

CASE = "NeuralAnatomy.Case"  # a reference to the input, and an attribute with any segment's ID
PUT_AWAY = "NeuralAnatomy.PutAway"  # on a display node that we hid, and so may show again


def scanOf(node: Node) -> Node:
    """A volume itself, or the volume that a segmentation was drawn on. It may be None."""
    if node is not None and node.IsA("vtkMRMLSegmentationNode"):
        return node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole())
    return node


def assignToCase(node: Node, case: Node, segmentID: str = "") -> None:
    """Make a node belong to a case. Volumes are left alone, since each view chooses its own."""
    if node.IsA("vtkMRMLDisplayableNode") and not node.IsA("vtkMRMLVolumeNode"):
        with slicer.util.NodeModify(node):
            node.SetAttribute(CASE, segmentID)
            node.SetNodeReferenceID(CASE, None if case is node else case.GetID())
        _bringBack(node)


def _bringBack(node: Node) -> None:
    for display in _displays(node):
        if display.GetAttribute(PUT_AWAY):
            display.RemoveAttribute(PUT_AWAY)
            display.SetVisibility(True)


def showCase(case: Node, segmentID: str = "") -> bool:
    """Hide what belongs to other cases. Returns whether any of this one's had been hidden."""
    wasHidden = False
    for node in slicer.util.getNodesByClass("vtkMRMLDisplayableNode"):
        if node.GetAttribute(CASE) is None:
            continue
        if _belongsTo(node, case, segmentID):
            wasHidden |= any(display.GetAttribute(PUT_AWAY) for display in _displays(node))
            _bringBack(node)
            continue
        for display in _displays(node):
            if display.GetVisibility():
                display.SetAttribute(PUT_AWAY, "1")
                display.SetVisibility(False)
    return wasHidden


def _belongsTo(node: Node, case: Node, segmentID: str) -> bool:
    owner = node.GetNodeReference(CASE) or node  # a case itself, or one whose case was deleted
    if owner is case:
        return node.GetAttribute(CASE) in ("", segmentID)
    return scanOf(owner) is not None and scanOf(owner) is scanOf(case)


def _displays(node: Node) -> list[Node]:
    return list(filter(None, map(node.GetNthDisplayNode, range(node.GetNumberOfDisplayNodes()))))
