"""The rows of the list of curves: the subject hierarchy, less all that holds no target."""

import slicer
from slicer.i18n import tr as _

from neural_anatomy.panel.checklist import Row
from neural_anatomy.scene.nodes import childItems
from neural_unfolding.scene.targets import isTarget


def targetRows() -> list[Row]:
    """A row for each target and each folder of targets, and one for all if there are several."""
    rows = _rowsUnder(slicer.mrmlScene.GetSubjectHierarchyNode().GetSceneItemID(), 0)
    return [_heading(_("All"), rows, 0), *rows] if sum(not r.depth for r in rows) > 1 else rows


def _heading(name: str, below: list[Row], depth: int) -> Row:
    members = tuple(dict.fromkeys(node for row in below for node in row.members))
    return Row(f"{name} ({len(members)})", members, depth)


def _rowsUnder(item: int, depth: int) -> list[Row]:
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    rows = []
    for child in childItems(item):
        node, below = hierarchy.GetItemDataNode(child), _rowsUnder(child, depth + 1)
        if node and isTarget(node):
            rows.append(Row(node.GetName(), (node,), depth))
        elif below:
            rows.append(_heading(hierarchy.GetItemName(child), below, depth))
        rows += below
    return rows
