"""The user's markups, between the flat image and the patient.

A markup lives in the patient. A point placed on the flat image is moved to the place that it
shows, so it stays on its anatomy when the sheet changes, and is saved as any other.
"""

from dataclasses import dataclass

import numpy as np
import slicer

from neural_anatomy.errors import InputError
from neural_anatomy.scene.cases import assignToCase
from neural_anatomy.scene.markups import isPlacing, placedIndices, placedPoints
from neural_anatomy.scene.nodes import FLIP, Node
from neural_unfolding.scene.mosaic import SheetMosaic, isOnFlat
from neural_unfolding.scene.targets import NOTES
from neural_unfolding.scene.viewing import Viewing
from neural_unfolding.targets.markups import KINDS, Markup

TILE = "NeuralUnfolding.Sheet"  # on a markup: the index of the sheet that it was drawn on
REACH_MM = 20.0  # a point farther than this from the shown layers is not drawn on them


@dataclass(frozen=True, eq=False)
class MarkupOnSheet:
    """A markup as the flat image shows it. One that has lost points measures nothing."""

    markup: Markup  # in the patient
    tile: int
    flat: Markup  # in the tile's flat coordinates
    indices: list[int]  # of the control points that are shown
    figures: dict[str, float]


def userMarkups() -> list[Node]:
    """The scene's points, lines, curves and angles, without hidden helper nodes."""
    nodes = slicer.util.getNodesByClass("vtkMRMLMarkupsNode")
    return [n for n in nodes if n.GetMarkupType() in KINDS and not n.GetHideFromEditors()]


def isBeingDrawn(node: Node) -> bool:
    """Whether the next click adds to this line, which must then stay where it is drawn."""
    return bool(
        node.GetMarkupType() != "Fiducial"
        and isPlacing(node)
        and not 0 < node.GetMaximumNumberOfControlPoints() <= node.GetNumberOfDefinedControlPoints()
    )


class UserMarkups:
    """Maps the user's markups onto the chosen volume's flat image, and measures them."""

    def __init__(self, viewing: Viewing) -> None:
        self.viewing, self.workflow = viewing, viewing.workflow
        self.forget()

    def forget(self) -> None:
        """Drop all that is cached, as when the scene is replaced."""
        self._clicked: dict[tuple[Node, bytes], np.ndarray | None] = {}
        self._found: dict[Node, tuple[object, MarkupOnSheet | None]] = {}

    def moveToPatient(self, node: Node) -> None:
        """Move the points that lie on the flat image. One beside the image loses its position."""
        points = placedPoints(node)
        if not len(points) or not isOnFlat(points.max(0)):
            return
        self.workflow.checkScanUnchanged()
        pairs = zip(placedIndices(node), points, strict=True)
        onFlat = {index: point for index, point in pairs if isOnFlat(point)}
        for point in onFlat.values():  # at once, since the user may scroll before the next click
            if (node, point.tobytes()) not in self._clicked:
                self._clicked[node, point.tobytes()] = self.viewing.toPatient(point)
        if isBeingDrawn(node):
            return
        assignToCase(node, self.workflow.scan().node)
        self.keepToSheet(node, points[points[:, 2].argmax()])
        with slicer.util.NodeModify(node):
            for index, point in onFlat.items():
                if (place := self._clicked[node, point.tobytes()]) is None:
                    node.UnsetNthControlPointPosition(index)
                else:
                    node.SetNthControlPointPositionWorld(index, *place)
        self._clicked = {key: place for key, place in self._clicked.items() if key[0] is not node}

    def keepToSheet(self, node: Node, ras: np.ndarray) -> None:
        """Draw a markup on the sheet at this point of the flat image, where several show it."""
        if found := self.workflow.mosaic().locate(list(ras)):
            node.SetAttribute(TILE, str(found[0]))

    def onSheet(self, node: Node, reach: float = REACH_MM) -> MarkupOnSheet | None:
        """A markup's points within `reach` mm of the layers shown, or None if it has none there."""
        result, points = self.workflow.existing(), placedPoints(node)
        shown = self.workflow.mosaic(), result["depths"], result["spin"] or 0, reach
        key = (shown, node.GetName(), points.tobytes())
        if node not in self._found or self._found[node][0] != key:
            isPlaced = len(points) and not isOnFlat(points.max(0))
            self._found[node] = key, _onSheet(node, *shown) if isPlaced else None
        return self._found[node][1]

    def shown(self) -> dict[Node, MarkupOnSheet]:
        """The visible markups near the sheet, other than its own curves."""
        targets = self.workflow.parameters.nodes("Targets")
        nodes = [
            node
            for node in userMarkups()
            if node not in targets and node.GetAttribute(NOTES) is None
            if node.GetDisplayVisibility()
        ]
        self._found = {node: found for node, found in self._found.items() if node in nodes}
        return {node: found for node in nodes if (found := self.onSheet(node))}

    def measure(self, node: Node) -> dict[str, float]:
        """A markup's figures in the patient, as `FlatMap.measure` gives them."""
        self.moveToPatient(node)
        found = self.onSheet(node, np.inf)
        if found is None or len(found.indices) < node.GetNumberOfControlPoints():
            raise InputError(f"A point of '{node.GetName()}' is not on the flat image.")
        return found.figures


def _onSheet(
    node: Node, mosaic: SheetMosaic, depths: list[float], spin: float, reach: float
) -> MarkupOnSheet | None:
    markup = Markup(node.GetName(), node.GetMarkupType(), placedPoints(node) * FLIP)
    preferred = int(node.GetAttribute(TILE) or -1)
    tile, points, found = mosaic.find(markup.points, depths, spin, reach, preferred)
    if not found.any():
        return None
    flat = Markup(markup.name, markup.kind if found.all() else "Fiducial", points[found])
    indices = np.array(placedIndices(node))[found].tolist()
    return MarkupOnSheet(markup, tile, flat, indices, mosaic.tiles[tile].spun(spin).measure(flat))
