"""What the flat view shows: a result, or the draft of a running fit."""

from functools import lru_cache

import numpy as np
import slicer
from slicer.i18n import tr as _

from neural_anatomy.core.polylines import resample
from neural_anatomy.panel.views import lookAt, showInSlices
from neural_anatomy.scene.images import setGreys, writeVolume
from neural_anatomy.scene.nodes import Node, addHelper, findHelper
from neural_anatomy.scene.results import Result
from neural_unfolding.files.picture import NAME
from neural_unfolding.panel.annotations import AnnotationContent, LabelledLines, annotations
from neural_unfolding.panel.flat_pose import flatPose
from neural_unfolding.panel.layout import flatWidget, openLayout
from neural_unfolding.scene.colours import addLegend, styleDistortion
from neural_unfolding.scene.mosaic import SheetMosaic
from neural_unfolding.scene.outputs import SCALAR_VOLUME
from neural_unfolding.scene.pictures import Draft
from neural_unfolding.scene.viewing import FLAT_SEGMENTS, Viewing
from neural_unfolding.scene.workflow import Workflow

OVERLAY_OPACITY = 0.3
OTHER_LAYER = 3  # the first after Slicer's background, foreground and label layers
DRAFT_IMAGE, DRAFT_DISTORTION = "Unfolding draft", "Unfolding draft distortion"
FROM_THE_FRONT = np.array([0.3, -1.0, 0.35])


def _showLayers(image: Node, overlay: Node = None, marks: Node = None, other: Node = None) -> None:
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
    isNewOverlay = overlay and overlay.GetID() != layers.GetForegroundVolumeID()
    with slicer.util.NodeModify(layers):
        layers.SetBackgroundVolumeID(image and image.GetID())
        layers.SetForegroundVolumeID(overlay and overlay.GetID())
        layers.SetLabelVolumeID(marks and marks.GetID())
        layers.SetNthLayerVolumeID(OTHER_LAYER, other and other.GetID())
    if legend := isNewOverlay and slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(overlay):
        legend.Modified()  # or the view would not draw it for an overlay that was switched on
    flatPose().watch()


def _showSegments(node: Node) -> None:
    if (helper := findHelper(FLAT_SEGMENTS)) and helper.GetDisplayVisibility() != (helper is node):
        helper.SetDisplayVisibility(helper is node)


@lru_cache(1)
def _targetNames(mosaic: SheetMosaic, astray: frozenset[tuple[int, int]]) -> LabelledLines:
    """A curve that is astray gets no name, or it would give that to whatever lies under it."""
    names = []
    for number, tile in enumerate(mosaic.tiles):
        for index, (target, uv) in enumerate(zip(tile.fit.targets, tile.fit.uv, strict=True)):
            if not target.is_surface and (number, index) not in astray:
                line = resample(uv, 2.0) if target.is_curve else uv
                names.append((target.name, mosaic.uvToView(number, line)))
    return names


def _content(workflow: Workflow, labels: LabelledLines) -> AnnotationContent:
    result, mosaic, parameters = workflow.existing(), workflow.mosaic(), workflow.parameters
    astray, letters, titles = frozenset(map(tuple, result["astray"] or ())), [], []
    if parameters["names"]:
        labels = [*_targetNames(mosaic, astray), *labels]
    for index, (tile, edges) in enumerate(zip(mosaic.tiles, result["letters"], strict=True)):
        corners = tile.raster.to_uv(np.array([(0, 0), tile.raster.shape]))
        letters.append((edges, mosaic.uvToView(index, corners)))
        if (first := tile.fitted.targets[0]).is_surface and (index, 0) not in astray:
            titles.append((first.name, mosaic.uvToView(index, corners[:1])))
    legend, bridges, signs = result["legend"], [], []
    if parameters["marks"]:
        bridges = [np.array(line) for line in result["bridges"]]
        signs = [(kind, np.array(ras)) for kind, ras in result["signs"] or ()]
    else:
        legend = [[legend[0][0], (_("The marks are hidden."), NAME)]]
    if other := result.node("Other") and result.node("ChosenOther"):
        legend[0].append((_("Overlaid: {name}").format(name=other.GetName()), NAME))
        if result["otherWarning"]:
            legend.append([(result["otherWarning"], NAME)])
    return AnnotationContent(result.node("Image"), legend, letters, bridges, labels, titles, signs)


def _adoptSavedOverlay(workflow: Workflow, layers: Node) -> None:
    """Release 0.1 had no switch, and kept the distortion or the other volume in the foreground."""
    result, parameters = workflow.existing(), workflow.parameters
    overlay = layers.GetNthLayerVolume(layers.LayerForeground)
    if overlay and overlay is result.node("Other"):
        parameters["other_opacity"] = layers.GetForegroundOpacity()
        layers.SetForegroundOpacity(OVERLAY_OPACITY)
    elif overlay and overlay is result.node("Distortion") and parameters.note("distortion") is None:
        parameters["distortion"] = True


def showResult(viewing: Viewing, labels: LabelledLines = ()) -> None:
    """Show the chosen volume's result, or nothing. Showing it again changes nothing."""
    if flatWidget() is None:
        return
    workflow = viewing.workflow
    result = workflow.result()
    if result is None or result.node("Image") is None:
        _showLayers(None)
        _showSegments(None)
        annotations().show(None)
        return
    parameters, layers = workflow.parameters, flatWidget().mrmlSliceCompositeNode()
    _adoptSavedOverlay(workflow, layers)
    # The distortion is that of the sheet, from which a spin takes the strips away.
    hasDistortion = parameters["distortion"] and not result["spin"]
    _showLayers(
        result.node("Image"),
        result.node("Distortion") if hasDistortion else None,
        result.node("Marks") if parameters["marks"] else None,
        result.node("Other"),
    )
    layers.SetNthLayerOpacity(OTHER_LAYER, parameters["other_opacity"])
    _showSegments(viewing.segmentsNode())
    annotations().show(_content(workflow, labels))


def showDraft(draft: Draft, result: Result | None, withDistortion: bool) -> None:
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
        _showLayers(image, distortion if withDistortion else None)
        _showSegments(None)
        annotations().show(AnnotationContent(image, [[(_("Draft: not checked yet"), NAME)]]))


def showEverything(viewing: Viewing) -> None:
    """Open the layout, with the flat image, the scan in the slices, and the sheet in 3D."""
    workflow = viewing.workflow
    points = np.concatenate([nodes for fit in workflow.mosaic().fits for nodes in fit.nodes])
    isNewView = flatWidget() is None
    openLayout(workflow.parameters["sections"] and workflow.mosaic().tiles[0].hasCurves)
    showInSlices(workflow.parameters.node("Volume"))
    showResult(viewing)
    if isNewView and (distortion := workflow.existing().node("Distortion")):
        addLegend(distortion)  # a view draws only the legends that were added after it
    flatPose().fit()
    lookAt(points, FROM_THE_FRONT)
