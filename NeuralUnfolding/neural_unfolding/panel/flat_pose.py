"""Keeping the flat view on its image, and the right way round."""

from functools import cache
from typing import Any

import numpy as np
import qt
import slicer
import vtk

from neural_anatomy.scene.nodes import Node
from neural_anatomy.scene.observer import Observer
from neural_unfolding.panel.layout import FLAT_VIEW_GROUP, flatWidget
from neural_unfolding.scene.mosaic import isOnFlat

ROOM = 1.25  # around the image, for the names and letters
LOWERED = 0.05  # of the image's height, for the legend above it
# Slicer's own "Axial" is mirrored when the user prefers the patient's right on the screen's right.
FROM_THE_FEET = np.diag([-1.0, 1.0, 1.0, 1.0])


def facesImage(view: Node, image: Node) -> bool:
    """Whether a slice node lies in the plane of a flat image."""
    toRAS = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())
    isLevel = np.abs(toRAS[2, :2]).max() < 1e-6
    return bool(isLevel and abs(toRAS[2, 3] - image.GetOrigin()[2]) <= image.GetSpacing()[2] / 2)


class FlatPose:
    """Brings the flat view back to its last pan and zoom when something takes it off its image.

    The Data and Markups modules move every slice view, whatever its view group.
    """

    def __init__(self) -> None:
        self._pose: tuple[np.ndarray, Any, Any] | None = None  # SliceToRAS, field of view, origin
        self._needsFit = False
        self._observer = Observer(self._onChanged)
        self.timer = qt.QTimer()
        self.timer.setSingleShot(True)
        self.timer.connect("timeout()", self._bringBack)

    def watch(self) -> None:
        """Follow the flat view, which must exist, from now on."""
        widget = flatWidget()
        widget.mrmlSliceNode().SetViewGroup(FLAT_VIEW_GROUP)  # loading a scene changes it
        for node in (widget.mrmlSliceNode(), widget.mrmlSliceCompositeNode()):
            self._observer.add(node, vtk.vtkCommand.ModifiedEvent)
        self._onChanged()

    def fit(self) -> None:
        """Zoom to the whole image, once the event loop has given a new layout its size."""
        self._needsFit = True
        self.timer.start(0)

    def _onChanged(self, *_event: Any) -> None:
        if (image := _flatImage()) is None:
            return
        view = flatWidget().mrmlSliceNode()
        if facesImage(view, image) and not self.timer.active:
            toRAS = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())
            self._pose = toRAS, view.GetFieldOfView(), view.GetXYZOrigin()
        else:
            self.timer.start(0)

    def _bringBack(self) -> None:
        if (image := _flatImage()) is None:
            return
        widget, pose, self._pose = flatWidget(), self._pose, None
        view = widget.mrmlSliceNode()
        if self._needsFit or pose is None:
            self._needsFit = False
            slicer.util.updateVTKMatrixFromArray(view.GetSliceToRAS(), FROM_THE_FEET)
            view.UpdateMatrices()
            widget.sliceLogic().FitSliceToAll()
            width, height, depth = view.GetFieldOfView()
            view.SetFieldOfView(ROOM * width, ROOM * height, depth)
            view.SetXYZOrigin(0, LOWERED * height, 0)
        else:
            pose[0][2, 3] = image.GetOrigin()[2]
            slicer.util.updateVTKMatrixFromArray(view.GetSliceToRAS(), pose[0])
            columns, rows, _slices = view.GetDimensions()  # the view may have been resized since
            view.SetFieldOfView(pose[1][0], pose[1][0] * rows / columns, pose[1][2])
            view.SetXYZOrigin(*pose[2])
            view.UpdateMatrices()
        self.timer.stop()
        if facesImage(view, image):
            self._onChanged()


def _flatImage() -> Node:
    """The flat view's background, if that is a flat image."""
    widget = flatWidget()
    imageID = widget and widget.mrmlSliceCompositeNode().GetBackgroundVolumeID()
    image = imageID and slicer.mrmlScene.GetNodeByID(imageID)
    return image if image and isOnFlat(image.GetOrigin()) else None


@cache
def flatPose() -> FlatPose:
    """There is one flat view, whichever logic or panel fills it."""
    return FlatPose()
