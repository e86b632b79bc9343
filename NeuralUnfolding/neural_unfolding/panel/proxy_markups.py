"""Proxy markups: copies of the user's markups on the flat image, which can be dragged there."""

from typing import Any

import numpy as np
import slicer
from slicer.i18n import tr as _

from neural_anatomy.scene.markups import interactionNode, placedPoints
from neural_anatomy.scene.nodes import Node, addHelper, isPresent
from neural_unfolding.files.exports import figures_text, with_depth
from neural_unfolding.panel.annotations import LabelledLines
from neural_unfolding.panel.layout import flatWidget
from neural_unfolding.scene.markups import MarkupOnSheet, UserMarkups, isBeingDrawn, userMarkups

PROXY = "Unfolding markup"


def describe(found: MarkupOnSheet) -> str:
    """A markup's length or angle in words, or nothing for a point list."""
    figures = found.figures
    if "angle_degrees" in figures:
        return _("{angle_degrees:.1f} degrees").format(**figures)
    words = {"length_mm": _("{:.1f} mm along the sheet"), "distance_mm": _("{:.1f} mm straight")}
    return ", ".join(text.format(figures[key]) for key, text in words.items() if key in figures)


class ProxyMarkups:
    """Keeps one proxy for each markup that is shown. Dragging its point moves the markup's.

    `follow` takes a node and each of its events after which `update` has new work.
    """

    def __init__(self, markups: UserMarkups, follow: Any) -> None:
        self.markups, self._follow = markups, follow
        self.shown: dict[Node, MarkupOnSheet] = {}
        self._proxies: dict[Node, tuple[Node, np.ndarray]] = {}  # each with the points it was given

    def clear(self) -> None:
        """Remove every proxy."""
        self.shown = {}
        self._removeStale()

    def _removeStale(self) -> None:
        for node, (proxy, _points) in list(self._proxies.items()):
            found = self.shown.get(node)
            if not (isPresent(proxy) and found and found.flat.kind == proxy.GetMarkupType()):
                del self._proxies[node]
                if isPresent(proxy):
                    slicer.mrmlScene.RemoveNode(proxy)

    def update(self) -> None:
        """Pass drags on, and place the proxies. The flat view must show the unchanged scan."""
        mode = interactionNode()
        self._follow(mode, mode.InteractionModeChangedEvent)
        for node in userMarkups():
            for event in (
                node.PointModifiedEvent,
                node.PointPositionDefinedEvent,
                node.PointRemovedEvent,
                node.DisplayModifiedEvent,
                node.TransformModifiedEvent,
                node.LockModifiedEvent,
            ):
                self._follow(node, event)
            if node in self._proxies:
                self._takeDrag(node, *self._proxies[node])
            self.markups.moveToPatient(node)
        self.shown = {n: found for n, found in self.markups.shown().items() if not isBeingDrawn(n)}
        self._removeStale()
        for node, found in self.shown.items():
            self._place(node, found)

    def _takeDrag(self, node: Node, proxy: Node, given: np.ndarray) -> None:
        points = placedPoints(proxy)
        if points.shape == given.shape:
            for moved in np.flatnonzero(np.abs(points - given).max(1) > 1e-6):
                index = self.shown[node].indices[moved]
                place = self.markups.viewing.toPatient(points[moved])
                if place is not None and index < node.GetNumberOfControlPoints():
                    self.markups.keepToSheet(node, points[moved])
                    node.SetNthControlPointPositionWorld(index, *place)

    def _place(self, node: Node, found: MarkupOnSheet) -> None:
        points = self.markups.workflow.mosaic().toView(found.tile, found.flat.points)
        if node in self._proxies:
            proxy = self._proxies[node][0]
        else:
            proxy = addHelper(f"vtkMRMLMarkups{found.flat.kind}Node", PROXY)
            display = proxy.GetDisplayNode()
            display.AddViewNodeID(flatWidget().mrmlSliceNode().GetID())
            display.SetPropertiesLabelVisibility(False)  # they would measure the flat image
            display.SetPointLabelsVisibility(False)
            display.SetGlyphType(display.Cross2D)  # which leaves the finding in view
            display.SetGlyphScale(3.0)
            self._follow(proxy, proxy.PointModifiedEvent)
        self._proxies[node] = proxy, points
        proxy.GetDisplayNode().SetSelectedColor(node.GetDisplayNode().GetSelectedColor())
        present = placedPoints(proxy)
        if present.shape != points.shape or np.abs(present - points).max() > 1e-6:
            proxy.SetFixedNumberOfControlPoints(False)
            slicer.util.updateMarkupsControlPointsFromArray(proxy, points)
            proxy.SetFixedNumberOfControlPoints(True)
        for own, index in enumerate(found.indices):
            isLocked = bool(node.GetLocked() or node.GetNthControlPointLocked(index))
            if proxy.GetNthControlPointLocked(own) != isLocked:
                proxy.SetNthControlPointLocked(own, isLocked)

    def labels(self) -> LabelledLines:
        """A point's label or a line's figures, and its depth if the layers shown miss it."""
        workflow, labels = self.markups.workflow, []
        for node, found in self.shown.items():
            mosaic, depths, flat = workflow.mosaic(), workflow.existing()["depths"], found.flat
            if flat.kind == "Fiducial":
                names = map(node.GetNthControlPointLabel, found.indices)
                parts = list(zip(names, flat.points[:, None], strict=True))
            else:
                parts = [(figures_text(found.figures, flat.name), flat.target().points)]
            for text, points in parts:
                depth = max(points[:, 2], key=lambda each: abs(each - np.clip(each, *depths)))
                label = with_depth(text, depth, depth - np.clip(depth, *depths))
                labels.append((label, mosaic.toView(found.tile, points)))
        return labels
