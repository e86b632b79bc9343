"""Choosing one segment of the node in a role."""

from collections.abc import Callable
from typing import Any

from slicer.i18n import tr as _

from neural_anatomy.scene.nodes import segmentIDs
from neural_anatomy.scene.parameters import Parameters


class SegmentBox:
    """Drives a QComboBox and its label, which show only for a segmentation."""

    def __init__(
        self,
        box: Any,
        label: Any,
        parameters: Parameters,
        role: str,
        onChosen: Callable[[str], Any],
    ) -> None:
        self._box, self._label, self._parameters, self._role = box, label, parameters, role
        self._rows: list[tuple[str, str]] = []
        box.connect("currentIndexChanged(int)", lambda index: onChosen(self._rows[index][0]))

    def refresh(self, visible: bool = True) -> None:
        """List the segments of the role's node, and select the chosen one."""
        node = self._parameters.node(self._role)
        known = segmentIDs(node)
        rows = [("", _("Choose a segment"))]
        rows += [(each, node.GetSegmentation().GetSegment(each).GetName()) for each in known]
        wasBlocked = self._box.blockSignals(True)
        if rows != self._rows:
            self._rows = rows
            self._box.clear()
            self._box.addItems([name for _id, name in rows])
        self._box.currentIndex = ["", *known].index(self._parameters.segmentID(self._role))
        self._box.blockSignals(wasBlocked)
        self._box.visible = self._label.visible = visible and bool(known)
