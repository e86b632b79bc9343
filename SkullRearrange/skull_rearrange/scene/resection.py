"""Planning a cut before there is a design: the skull to draw on, and a flap's proposed outline."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import slicer

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.progress import Job
from neural_anatomy.scene.cases import assignToCase
from neural_anatomy.scene.models import writeModel
from neural_anatomy.scene.nodes import Node, addHelper, findHelper
from neural_anatomy.scene.tasks import Task, oneStep
from skull_rearrange.files.removal import all_set_aside, mask_of
from skull_rearrange.scene import display, markups, outputs, sinuses
from skull_rearrange.scene.workflow import Workflow


def scannedSkullTask(workflow: Workflow, requireTorch: Callable[[], object]) -> Task:
    """Show the skull as scanned, with the sinus bands, so that the user can click on it in 3D.

    The task returns the model's node. A result's own models serve, if there is one.
    """
    if (result := workflow.result()) and result.node("Bone"):
        return Task(oneStep("Showing the skull", lambda: None), lambda _: _resultBone(workflow))
    skull, request = workflow.skull(), workflow.boneRequest(requireTorch)

    def meshing() -> Job[tuple[Mesh, Node]]:
        scanned = yield from workflow.pipeline.find_bone(request)
        dense = mask_of(all_set_aside(scanned), scanned.mask)  # a loose flap, or an old mesh
        dense.voxels[scanned.mask.voxels] = True
        mesh = outputs.skullSurface(dense)
        return mesh, sinuses.bandsOn(mesh, scanned.lps_to_head)

    def commit(made: tuple[Mesh, Node]) -> Node:
        outputs.removeScannedSkull()
        surfaces, colours = (
            (outputs.modelOf(made[0]), made[1]),
            (outputs.BONE_COLOUR, sinuses.COLOUR),
        )
        for name, surface, colour in zip(outputs.SCANNED_HELPERS, surfaces, colours, strict=True):
            writeModel(node := addHelper(outputs.MODEL, name), surface)
            outputs.setColour(node, colour)
            assignToCase(node, skull.node, skull.segmentID)
        return findHelper(outputs.SCANNED_HELPERS[0])

    return Task(meshing(), commit)


def _resultBone(workflow: Workflow) -> Node:
    result = workflow.existing()
    outputs.writeSinuses(result, workflow.design())
    display.showView(result, display.SCANNED)
    return result.node("Bone")


def flapTask(workflow: Workflow, lps: np.ndarray, requireTorch: Callable[[], object]) -> Task:
    """Propose the cut round the flap or old implant at an LPS point (3,), and choose it.

    The task returns the closed curve, which the user may edit like one that they drew.
    """
    request = replace(workflow.boneRequest(requireTorch), flaps=[lps])

    def commit(outlines: list[np.ndarray]) -> Node:
        kind, node = markups.OUTLINE, markups.addMarkup(markups.OUTLINE)
        with slicer.util.NodeModify(node):
            markups.setPoints(node, outlines[0])
        workflow.setCurves(kind, [*workflow.parameters.nodes(kind.role), node])
        return node

    return Task(workflow.pipeline.outlines(request), commit)
