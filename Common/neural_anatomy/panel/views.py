"""Pointing the application's ordinary views at a result."""

import numpy as np
import slicer
from numpy.typing import ArrayLike

from neural_anatomy.scene.cases import scanOf
from neural_anatomy.scene.nodes import FLIP, Node

PATIENT_VIEWS = ("Red", "Green", "Yellow")
PATIENT_VIEW_GROUP = 0


def scanOnScreen() -> Node:
    """The volume that the red slice view shows, or None."""
    layers = slicer.mrmlScene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode")
    return layers and layers.GetNthLayerVolume(layers.LayerBackground)


def showInSlices(node: Node, unlessShowing: Node = None) -> None:
    """Show a volume, or a segmentation's own, in the three slice views. Fit those that change.

    A view that shows the volume `unlessShowing` is left as it is.
    """
    if (volumeNode := scanOf(node)) is None:
        return
    manager = slicer.app.layoutManager()
    isLabel = volumeNode.IsA("vtkMRMLLabelMapVolumeNode")
    for name in PATIENT_VIEWS:
        if (widget := manager and manager.sliceWidget(name)) is None:
            continue
        layers = widget.mrmlSliceCompositeNode()
        shown = map(layers.GetNthLayerVolume, (layers.LayerBackground, layers.LayerLabel))
        if not any(each is not None and each in (volumeNode, unlessShowing) for each in shown):
            layers.SetBackgroundVolumeID(None if isLabel else volumeNode.GetID())
            layers.SetLabelVolumeID(volumeNode.GetID() if isLabel else None)
            layers.SetForegroundVolumeID(None)  # it was laid over another scan
            widget.sliceLogic().FitSliceToAll()


def jumpSlicesTo(lps: np.ndarray, centred: bool = False) -> None:
    """Move the three slice views to a (3,) LPS point, and pan to it too if `centred`."""
    node = slicer.vtkMRMLSliceNode
    mode = node.CenteredJumpSlice if centred else node.OffsetJumpSlice
    node.JumpAllSlices(slicer.mrmlScene, *(lps * FLIP), mode, PATIENT_VIEW_GROUP)


def lookAt(points: ArrayLike, side: np.ndarray) -> None:
    """Fit (n, 3) LPS points into the 3D view on screen, seen from an LPS direction, head up."""
    manager = slicer.app.layoutManager()
    if manager is None or not manager.threeDViewCount:
        return
    # Slicer numbers its views in no fixed order, and counts those of earlier layouts too.
    view = min(
        (manager.threeDWidget(index).threeDView() for index in range(manager.threeDViewCount)),
        key=lambda v: (not v.mrmlViewNode().IsMappedInLayout(), v.mrmlViewNode().GetLayoutName()),
    )
    viewNode, camera = view.mrmlViewNode(), view.cameraNode().GetCamera()
    low, high = np.min(points, 0) * FLIP, np.max(points, 0) * FLIP
    centre, radius = (low + high) / 2, np.linalg.norm(high - low) / 2
    toward = side * FLIP / np.linalg.norm(side)
    camera.SetFocalPoint(*centre)
    camera.SetPosition(*(centre + toward * 0.8 * radius / np.sin(np.radians(15))))
    camera.SetViewUp(*((0, 0, 1) if abs(toward[2]) < 0.95 else (0, 1, 0)))
    camera.OrthogonalizeViewUp()
    camera.SetParallelScale(radius)
    viewNode.SetBoxVisible(False)
    viewNode.SetAxisLabelsVisible(False)
    if viewNode.GetOrientationMarkerType() == viewNode.OrientationMarkerTypeNone:
        viewNode.SetOrientationMarkerType(viewNode.OrientationMarkerTypeCube)
    view.cameraNode().ResetClippingRange()
