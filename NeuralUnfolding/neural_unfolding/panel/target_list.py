"""The rows of the list of curves: the subject hierarchy, less all that holds no target."""

import slicer

from neural_anatomy.panel.checklist import Row
from neural_anatomy.scene.nodes import childItems
from neural_unfolding.scene.targets import isTarget


def targetRows(item: int | None = None, depth: int = 0) -> list[Row]:
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    rows = []
    for child in childItems(hierarchy.GetSceneItemID() if item is None else item):
        node, below = hierarchy.GetItemDataNode(child), targetRows(child, depth + 1)
        if node and isTarget(node):
            rows.append(Row(node.GetName(), (node,), depth))
        elif below:
            members = tuple(dict.fromkeys(node for row in below for node in row.members))
            rows.append(Row(f"{hierarchy.GetItemName(child)} ({len(members)})", members, depth))
        rows += below
    return rows
