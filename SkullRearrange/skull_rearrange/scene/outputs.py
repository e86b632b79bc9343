"""Writing a design to the nodes of a result."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import slicer
import vtk

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.progress import Job, Progress, portion
from neural_anatomy.scene.images import writeVolume
from neural_anatomy.scene.models import polyData, worldMesh, writeModel
from neural_anatomy.scene.nodes import FLIP, Node, findHelper
from neural_anatomy.scene.results import Result
from skull_rearrange.checks.design import Design
from skull_rearrange.files.figures import apex
from skull_rearrange.files.removal import TO_REMOVE_COLOUR
from skull_rearrange.files.sections import UNDERCUT_COLOUR
from skull_rearrange.files.stored import design_from_bytes, design_to_bytes
from skull_rearrange.files.surfaces import (
    GUIDE_COLOUR,
    marked_surfaces,
    scanned_bone,
    smooth_surface,
)
from skull_rearrange.implant.part import Part
from skull_rearrange.scene import sinuses
from skull_rearrange.scene.choice import keptNumbers, withoutDefects

MODEL = "vtkMRMLModelNode"
PASSED_COLOUR, FAILED_COLOUR, BONE_COLOUR = (76, 153, 242), (230, 51, 43), (230, 219, 194)
ARROW_COLOUR, ARROW_MM = (60, 190, 110), 30.0
BONE_STEP_MM = 1.5
SCANNED_HELPERS = (
    "Skull as scanned",
    "Venous sinuses (estimates)",
)  # until there is a result


@dataclass(frozen=True, eq=False)
class PreparedDesign:
    """A design with what is slow to make of it for the scene, so that the worker makes it."""

    design: Design
    storedText: str
    boneSurface: Mesh | None  # only after a new repair


def preparing(designing: Job[Design], withBone: bool) -> Job[PreparedDesign]:
    """Run the pipeline's job, pack its design, and mesh the skull if `withBone`."""
    design = yield from portion(designing, 0, 0.9)
    yield Progress("Making the models", 0.9)
    text = designToText(design)
    return PreparedDesign(
        design, text, skullSurface(scanned_bone(design.repair)) if withBone else None
    )


def skullSurface(bone: Volume) -> Mesh:
    """A smooth mesh of a mask or a fraction at 1.5 mm, in LPS. It is only to look at."""
    return smooth_surface(bone, BONE_STEP_MM, 0.4)


def designToText(design: Design) -> str:
    """A design's stored form in base64, for a result's text node."""
    return base64.encodebytes(design_to_bytes(design)).decode()


def designFromText(text: str) -> Design:
    """The design in a result's text node, which holds its stored form in base64."""
    try:
        data = base64.b64decode(text)
    except ValueError as error:
        raise InputError("The stored implant design is damaged.") from error
    return design_from_bytes(data)


def implantRole(defectNumber: int) -> str:
    """The role of the model for a defect, counted from 1."""
    return f"Implant{defectNumber}"


def modelOf(mesh: Mesh) -> Node:
    """An LPS mesh as the RAS polydata of a model node."""
    return polyData(mesh.vertices, mesh.triangles)


def setColour(node: Node, colour: Sequence[int]) -> None:
    """Give each of a model's displays a colour, as red, green and blue from 0 to 255."""
    for index in range(node.GetNumberOfDisplayNodes()):
        node.GetNthDisplayNode(index).SetColor(*(share / 255 for share in colour))


def _writeSurfaces(
    result: Result,
    role: str,
    name: str,
    surfaces: Sequence[Node],
    colour: Sequence[int],
    inSlices: bool = True,
) -> None:
    def style(node: Node) -> None:
        setColour(node, colour)
        node.GetDisplayNode().SetVisibility2D(inSlices)

    if not surfaces:
        result.discard(role)
        return
    joined = vtk.vtkAppendPolyData()
    for surface in surfaces:
        joined.AddInputData(surface)
    joined.Update()
    with result.writing(role, MODEL, name, style) as node:
        writeModel(node, joined.GetOutput())


def writeBone(result: Result, mesh: Mesh) -> None:
    """Write the model of the patient's bone, in place of any that was only there to draw on."""
    _writeSurfaces(result, "Bone", "bone", [modelOf(mesh)], BONE_COLOUR, inSlices=False)
    result.discard("Sinuses")
    removeScannedSkull()


def removeScannedSkull() -> None:
    """Remove the models on which a cut is drawn before there is a result."""
    for node in filter(None, map(findHelper, SCANNED_HELPERS)):
        slicer.mrmlScene.RemoveNode(node)


def writeSinuses(result: Result, design: Design) -> None:
    """Write the bands over the venous sinuses on the bone's model, unless they are there."""
    if (bone := result.node("Bone")) and not result.node("Sinuses"):
        bands = sinuses.bandsOn(Mesh(*worldMesh(bone)), design.repair.lps_to_head)
        _writeSurfaces(result, "Sinuses", sinuses.NAME, [bands], sinuses.COLOUR, inSlices=False)


def writeGuides(result: Result, design: Design) -> None:
    """Write the cutting guides as one model, which is red and named FAILED if any failed."""
    surfaces = [modelOf(guide.mesh) for guide in design.guides]
    _writeSurfaces(result, "Guide", "cutting guide", surfaces, GUIDE_COLOUR)
    if node := result.node("Guide"):
        passed = all(guide.passed for guide in design.guides)
        name = f"{result.node('Input').GetName()} cutting guide"
        node.SetName(name if passed else f"{name} FAILED")
        setColour(node, GUIDE_COLOUR if passed else FAILED_COLOUR)


def writeCompleted(result: Result, mask: Volume, mesh: Mesh) -> None:
    """Write the completed skull as a labelmap and a model."""
    with result.writing("Completed", "vtkMRMLLabelMapVolumeNode", "completed") as node:
        writeVolume(node, mask)
    _writeSurfaces(result, "CompletedModel", "completed model", [modelOf(mesh)], BONE_COLOUR)


def writeInsertion(result: Result, design: Design) -> None:
    """Write the arrows of the way in and the undercuts, for the implants not left out."""
    parts = [one.part for one in design.implants if one.number not in result["leftOut"]]
    arrows = [_arrow(part) for part in parts]
    _writeSurfaces(result, "WayIn", "way in", arrows, ARROW_COLOUR, inSlices=False)
    surfaces = [modelOf(part.undercut) for part in parts if part.undercut]
    _writeSurfaces(result, "Undercut", "undercuts", surfaces, UNDERCUT_COLOUR)


def writeMarked(result: Result, design: Design) -> None:
    """Write the models of what must come out for the implants, and of what was set aside.

    What is resected has a model of its own, since it lies where its implant is shown.
    """
    chosen, aside = withoutDefects(design, result["leftOut"]), design.repair.set_aside
    uncut = replace(chosen.repair, set_aside=replace(aside, resections=()))
    surfaces = marked_surfaces(replace(chosen, repair=uncut))
    for role, name in (("ToRemove", "to remove"), ("SetAside", "set aside")):
        if name in surfaces:
            mesh, colour = surfaces[name]
            _writeSurfaces(result, role, name, [modelOf(mesh)], colour)
        else:
            result.discard(role)


def writeResected(result: Result, design: Design) -> None:
    """Write the model of all that the planned cuts take out."""
    removed = (one.removed for one in design.repair.set_aside.resections)
    surfaces = [modelOf(smooth_surface(mask, 1.0)) for mask in removed]
    _writeSurfaces(result, "Resected", "resected", surfaces, TO_REMOVE_COLOUR)


def _arrow(part: Part) -> Node:
    arrow, place, moved = vtk.vtkArrowSource(), vtk.vtkTransform(), vtk.vtkTransformPolyDataFilter()
    arrow.SetShaftResolution(16)
    arrow.SetTipResolution(16)
    inward = -part.outward * FLIP
    place.Translate(*(apex(part) * FLIP - inward * (ARROW_MM + 2)))
    place.RotateZ(np.degrees(np.arctan2(inward[1], inward[0])))  # the source points along x
    place.RotateY(-np.degrees(np.arcsin(inward[2].clip(-1, 1))))
    place.Scale(ARROW_MM, ARROW_MM, ARROW_MM)
    moved.SetTransform(place)
    moved.SetInputConnection(arrow.GetOutputPort())
    moved.Update()
    return moved.GetOutput()


def writeImplants(result: Result, design: Design) -> None:
    """Write a model for each implant, and remove those of defects that no longer have one."""

    def style(node: Node) -> None:
        """The outline has its own display: slices log an error for each model drawn in RGB."""
        outline = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLModelDisplayNode")
        outline.SetVisibility3D(False)
        outline.SetVisibility2D(True)
        outline.SetSliceIntersectionThickness(2)
        node.GetDisplayNode().SetVisibility2D(False)
        node.AddAndObserveDisplayNodeID(outline.GetID())

    numbers = [implant.number for implant in design.implants]
    for gone in set(result["implants"] or ()) - set(numbers):
        result.discard(implantRole(gone))
    for implant in design.implants:
        with result.writing(implantRole(implant.number), MODEL, "implant", style) as node:
            writeModel(node, modelOf(implant.part.mesh))
    result["implants"] = numbers


def labelImplants(result: Result, design: Design) -> None:
    """Each model says by its name whether it passed, and is numbered like its file."""
    kept = keptNumbers(design, result["leftOut"])
    for implant in design.implants:
        if node := result.node(implantRole(implant.number)):
            isKept, passes = implant.number in kept, design.passes(implant)
            label = str(1 + kept.index(implant.number)) if isKept else "(left out)"
            name = f"{result.node('Input').GetName()} implant {label}"
            node.SetName(name if passes else f"{name} FAILED")
