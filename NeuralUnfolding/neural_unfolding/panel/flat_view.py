"""What the flat view shows: a result, or the draft of a running fit."""

from functools import lru_cache

import numpy as np
import slicer
from slicer.i18n import tr as _

from neural_anatomy.core.polylines import resample
from neural_anatomy.files.drawing import WARNING
from neural_anatomy.panel.views import lookAt, showInSlices
from neural_anatomy.scene.images import setGreys, writeVolume
from neural_anatomy.scene.nodes import Node, addHelper, findHelper
from neural_anatomy.scene.results import Result
from neural_unfolding.panel.annotations import AnnotationContent, LabelledLines, annotations
from neural_unfolding.panel.flat_pose import flatPose
from neural_unfolding.panel.layout import flatWidget, openLayout
from neural_unfolding.scene.colours import addLegend, styleDistortion
from neural_unfolding.scene.mosaic import SheetMosaic
from neural_unfolding.scene.outputs import SCALAR_VOLUME
from neural_unfolding.scene.pictures import Draft
from neural_unfolding.scene.viewing import FLAT_SEGMENTS, Viewing

OVERLAY_OPACITY, FUSION_OPACITY = 0.2, 0.5
DRAFT_IMAGE, DRAFT_DISTORTION = "Unfolding draft", "Unfolding draft distortion"
FROM_THE_FRONT = np.array([0.3, -1.0, 0.35])


def _showLayers(image: Node, overlay: Node, marks: Node) -> None:
    widget = flatWidget()
    layers, view = widget.mrmlSliceCompositeNode(), widget.mrmlSliceNode()
    if image and layers.GetDoPropagateVolumeSelection():  # as it is in a new or emptied scene
        layers.SetDoPropagateVolumeSelection(False)
        layers.SetForegroundOpacity(OVERLAY_OPACITY)
        layers.SetLinkedControl(False)
        view.SetUseLabelOutline(True)
        flatPose().fit()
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
        layers.SetForegroundVolumeID(overlay and overlay.GetID())
        layers.SetLabelVolumeID(marks and marks.GetID())
    flatPose().watch()


def _showSegments(node: Node) -> None:
    if (helper := findHelper(FLAT_SEGMENTS)) and helper.GetDisplayVisibility() != (helper is node):
        helper.SetDisplayVisibility(helper is node)


@lru_cache(1)
def _curveNames(mosaic: SheetMosaic) -> LabelledLines:
    return [
        (
            target.name,
            mosaic.uvToView(index, resample(uv, 2.0) if target.is_curve else uv),
        )
        for index, tile in enumerate(mosaic.tiles)
        for target, uv in zip(tile.fit.targets, tile.fit.uv, strict=True)
    ]


def _content(result: Result, mosaic: SheetMosaic, labels: LabelledLines) -> AnnotationContent:
    letters = []
    for index, (tile, edges) in enumerate(zip(mosaic.tiles, result["letters"], strict=True)):
        corners = tile.raster.to_uv(np.array([(0, 0), tile.raster.shape]))
        letters.append((edges, mosaic.uvToView(index, corners)))
    bridges = [np.array(line) for line in result["bridges"]]
    legend = result["legend"]
    if other := result.node("Other") and result.node("ChosenOther"):
        legend[0].append((_("Overlaid: {name}").format(name=other.GetName()), WARNING))
    return AnnotationContent(result.node("Image"), legend, letters, bridges, labels)


def showResult(viewing: Viewing, labels: LabelledLines = ()) -> None:
    """Show the chosen volume's result, or nothing. Showing it again changes nothing."""
    if flatWidget() is None:
        return
    workflow = viewing.workflow
    result = workflow.result()
    if result is None or result.node("Image") is None:
        _showLayers(None, None, None)
        _showSegments(None)
        annotations().show(None)
        return
    overlay = result.node("Other") or result.node("Distortion")
    _showLayers(result.node("Image"), overlay, result.node("Marks"))
    _showSegments(viewing.segmentsNode())
    names = _curveNames(workflow.mosaic()) if workflow.parameters["names"] else ()
    annotations().show(_content(result, workflow.mosaic(), [*names, *labels]))


def showDraft(draft: Draft, result: Result | None) -> None:
    """Show a running fit. Drafts have their own nodes, so Cancel leaves the result untouched."""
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
            flatPose().fit()
        _showLayers(image, distortion, None)
        _showSegments(None)
        annotations().show(AnnotationContent(image, [[(_("Draft: not checked yet"), WARNING)]]))


def showEverything(viewing: Viewing) -> None:
    """Open the layout, with the flat image, the scan in the slices, and the sheet in 3D."""
    workflow = viewing.workflow
    points = np.concatenate(workflow.mosaic().tiles[0].fit.nodes)
    isNewView = flatWidget() is None
    openLayout()
    showInSlices(workflow.parameters.node("Volume"))
    showResult(viewing)
    if isNewView and (distortion := workflow.existing().node("Distortion")):
        addLegend(distortion)  # a view draws only the legends that were added after it
    flatPose().fit()
    lookAt(points, FROM_THE_FRONT)
