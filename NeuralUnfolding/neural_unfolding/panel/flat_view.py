"""What the flat view shows: a result, or the draft of a running fit."""

from collections.abc import Sequence

import numpy as np
import qt
import slicer

from neural_anatomy.panel.views import lookAt, showInSlices
from neural_anatomy.scene.images import setGreys, writeVolume
from neural_anatomy.scene.nodes import FLIP, Node, addHelper, findHelper
from neural_anatomy.scene.results import Result
from neural_unfolding.panel.layout import FLAT_VIEW_GROUP, flatWidget, openLayout
from neural_unfolding.scene.colours import styleDistortion
from neural_unfolding.scene.outputs import SCALAR_VOLUME
from neural_unfolding.scene.pictures import Draft
from neural_unfolding.scene.workflow import Workflow

OVERLAY_OPACITY = 0.2
DRAFT_IMAGE, DRAFT_DISTORTION = "Unfolding draft", "Unfolding draft distortion"
LETTERS = "Unfolding letters"
FROM_THE_FRONT = np.array([0.3, -1.0, 0.35])


def flatPoints(name: str, rasPoints: Sequence[np.ndarray], labels: Sequence[str] = ()) -> None:
    """Show labels, or else crosses, in the flat view alone. The user cannot move them."""
    node, widget = findHelper(name), flatWidget()
    if widget is None or (node is None and not len(rasPoints)):
        return
    if node is None:
        node = addHelper("vtkMRMLMarkupsFiducialNode", name)
        node.SetLocked(True)
        display = node.GetDisplayNode()
        display.AddViewNodeID(widget.mrmlSliceNode().GetID())
        display.SetSelectedColor(1.0, 0.85, 0.1)
        display.SetGlyphType(display.CrossDot2D)
        display.SetGlyphScale(0.0 if labels else 4.0)
        display.SetPointLabelsVisibility(bool(labels))
    count = node.GetNumberOfControlPoints()
    shown = [tuple(node.GetNthControlPointPositionWorld(n)) for n in range(count)]
    words = [node.GetNthControlPointLabel(n) for n in range(count)] if labels else []
    if shown == list(map(tuple, rasPoints)) and words == list(labels):
        return
    with slicer.util.NodeModify(node):
        node.RemoveAllControlPoints()
        for index, point in enumerate(rasPoints):
            node.AddControlPoint(*point)
            node.SetNthControlPointLabel(index, labels[index] if labels else "")
            node.SetNthControlPointLocked(index, True)


def _showLayers(image: Node, distortion: Node, marks: Node) -> None:
    widget = flatWidget()
    layers, view = widget.mrmlSliceCompositeNode(), widget.mrmlSliceNode()
    if image and layers.GetDoPropagateVolumeSelection():  # as it is in a new or emptied scene
        layers.SetDoPropagateVolumeSelection(False)
        layers.SetForegroundOpacity(OVERLAY_OPACITY)
        layers.SetLinkedControl(False)
        view.SetViewGroup(FLAT_VIEW_GROUP)
        view.SetUseLabelOutline(True)
        fitFlatView()
    # The mouse must not change the overlay's scale, scroll off the image, or take the crosshair.
    mouse = widget.sliceView().interactorObserver()
    for action in (
        mouse.AdjustWindowLevelForeground,
        mouse.BrowseSlice,
        mouse.SetCrosshairPosition,
    ):
        mouse.SetActionEnabled(action, False)
    with slicer.util.NodeModify(layers):
        layers.SetBackgroundVolumeID(image and image.GetID())
        layers.SetForegroundVolumeID(distortion and distortion.GetID())
        layers.SetLabelVolumeID(marks and marks.GetID())


def fitFlatView() -> None:
    def fit() -> None:
        if (widget := flatWidget()) and widget.mrmlSliceCompositeNode().GetBackgroundVolumeID():
            view = widget.mrmlSliceNode()
            view.SetOrientation("Axial")
            widget.sliceLogic().FitSliceToAll()
            width, height, depth = view.GetFieldOfView()
            view.SetFieldOfView(1.15 * width, 1.15 * height, depth)  # room for the legend

    qt.QTimer.singleShot(0, fit)  # a new layout has no size until the event loop has run


def showResult(result: Result | None) -> None:
    """Show a result in the flat view, or nothing. Showing it again changes nothing."""
    if flatWidget() is None:
        return
    _showLayers(*(result and result.node(role) for role in ("Image", "Distortion", "Marks")))
    letters = result["letters"] if result and result.node("Image") else []
    flatPoints(LETTERS, [lps * FLIP for _, lps in letters], [letter for letter, _ in letters])


def showDraft(draft: Draft, result: Result | None) -> None:
    """Drafts have nodes of their own, so that Cancel finds the earlier result untouched."""
    if flatWidget() is None:
        return
    image, distortion = findHelper(DRAFT_IMAGE), findHelper(DRAFT_DISTORTION)
    with slicer.util.RenderBlocker():
        image = image or addHelper(SCALAR_VOLUME, DRAFT_IMAGE)
        writeVolume(image, draft.image)
        if earlier := result and result.node("Image"):
            display = earlier.GetDisplayNode()
            setGreys(image, (display.GetWindowLevelMin(), display.GetWindowLevelMax()))
        else:
            setGreys(image, tuple(np.percentile(draft.image.voxels, (1, 99.9))))
        if distortion is None:
            distortion = addHelper(SCALAR_VOLUME, DRAFT_DISTORTION)
            styleDistortion(distortion)
        writeVolume(distortion, draft.distortion)
        if flatWidget().mrmlSliceCompositeNode().GetBackgroundVolumeID() is None:
            fitFlatView()
        _showLayers(image, distortion, None)


def showEverything(workflow: Workflow) -> None:
    """The flat image, the scan in the slices, and the sheet in 3D."""
    points = np.concatenate(workflow.atlas().pages[0].fit.nodes)
    openLayout()
    showInSlices(workflow.parameters.node("Volume"))
    showResult(workflow.result())
    fitFlatView()
    lookAt(points, FROM_THE_FRONT)
