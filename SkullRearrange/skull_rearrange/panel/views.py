"""Turning the application's views, and Segment Editor, to a result."""

import numpy as np
import slicer

from neural_anatomy.panel.views import jumpSlicesTo, lookAt, showInSlices
from neural_anatomy.scene.models import worldMesh
from neural_anatomy.scene.nodes import Node, findHelper
from skull_rearrange.implant.insertion import frame_around
from skull_rearrange.scene import missing_bone
from skull_rearrange.scene.markups import controlPoints
from skull_rearrange.scene.outputs import SCANNED_HELPERS
from skull_rearrange.scene.workflow import Workflow

FROM_THE_FRONT = np.array([0.4, -1.0, 0.3])


def showResult(workflow: Workflow) -> None:
    """Turn the 3D view and the slices to the first implant."""
    result, implants = workflow.existing(), workflow.chosenDesign().implants
    _showOrdinaryViews(result.node("Input"))
    if bone := result.node("Bone"):
        side = FROM_THE_FRONT
        if implants:  # from a little aside, or the arrow of the way in would be a dot
            outward = implants[0].part.outward
            side = outward + 0.5 * frame_around(outward, implants[0].part.mesh.vertices)[0]
        lookAt(worldMesh(bone)[0], side)
    if implants:
        vertices = implants[0].part.mesh.vertices
        jumpSlicesTo(vertices[np.linalg.norm(vertices - vertices.mean(0), axis=1).argmin()])


def showSkull(workflow: Workflow, model: Node) -> None:
    """Fit a model of the chosen skull into the 3D view, unless a result is already shown there."""
    _showOrdinaryViews(workflow.skull().node)
    if workflow.result() is None:
        lookAt(worldMesh(model)[0], FROM_THE_FRONT)


def showPlace(workflow: Workflow, lps: np.ndarray) -> None:
    """Centre the slices on an LPS point (3,) of the skull, and turn the 3D view to face it."""
    jumpSlicesTo(lps, centred=True)
    if bone := workflow.existing().node("Bone"):
        lookAt(worldMesh(bone)[0], lps - np.linalg.inv(workflow.design().repair.lps_to_head)[:3, 3])


def showOutline(workflow: Workflow, node: Node) -> None:
    """Turn the 3D view to a closed curve on the skull, and move the slices to its middle."""
    result, middle = workflow.result(), controlPoints([node]).mean(0)
    jumpSlicesTo(middle)
    if model := findHelper(SCANNED_HELPERS[0]) or (result and result.node("Bone")):
        skull = worldMesh(model)[0]
        lookAt(skull, middle - skull.mean(0))


def _showOrdinaryViews(skull: Node) -> None:
    manager, layouts = slicer.app.layoutManager(), slicer.vtkMRMLLayoutNode
    if manager and manager.layout >= layouts.SlicerLayoutCustomView:
        manager.setLayout(layouts.SlicerLayoutFourUpView)
    showInSlices(skull)


def openSegmentEditor(workflow: Workflow) -> None:
    """Open Segment Editor on the missing bone."""
    segmentation, volume = workflow.existing().node(missing_bone.ROLE), workflow.editorVolume()
    slicer.util.selectModule("SegmentEditor")
    editor = slicer.util.getModuleWidget("SegmentEditor").editor
    editor.setSegmentationNode(segmentation)
    editor.setSourceVolumeNode(volume)
    editor.setCurrentSegmentID(missing_bone.SEGMENT_ID)
