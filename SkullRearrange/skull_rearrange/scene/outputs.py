"""Writing a design to the nodes of a result."""

import base64
from dataclasses import dataclass

from scipy import ndimage

from neural_anatomy.core.volume import bounding_box
from neural_anatomy.scene.models import polyData, writeModel
from neural_anatomy.scene.nodes import Node
from neural_anatomy.scene.results import Result
from skull_rearrange.core.mesh import Mesh
from skull_rearrange.core.part import Design
from skull_rearrange.files.stored import design_from_bytes, design_to_bytes
from skull_rearrange.jobs import grids
from skull_rearrange.scene.choice import keptNumbers

MODEL = "vtkMRMLModelNode"
PASSED_COLOUR, FAILED_COLOUR, BONE_COLOUR = (0.3, 0.6, 0.95), (0.9, 0.2, 0.17), (0.9, 0.86, 0.76)
BONE_STEP_MM = 1.5  # the skull's model is only to look at


@dataclass(frozen=True, eq=False)
class Made:
    """A design and what the scene needs of it, all made on the worker."""

    design: Design
    stored: str
    bone: Mesh | None  # only after a new completion


def prepare(design: Design, withBone: bool) -> Made:
    bone, surface = design.repair.bone, None
    if withBone:
        shares = grids.binned(bone.crop(bounding_box(bone.voxels)), BONE_STEP_MM)
        shares = grids.padded(shares, 3)
        surface = grids.contour(
            shares.with_voxels(ndimage.gaussian_filter(shares.voxels, 0.6)), 0.4
        )
    return Made(design, base64.encodebytes(design_to_bytes(design)).decode(), surface)


def designFromText(text: str) -> Design:
    return design_from_bytes(base64.b64decode(text))


def implantRole(defectNumber: int) -> str:
    return f"Implant{defectNumber}"


def writeBone(result: Result, mesh: Mesh) -> None:
    def style(node: Node) -> None:
        node.GetDisplayNode().SetColor(*BONE_COLOUR)

    with result.writing("Bone", MODEL, "bone", style) as node:
        writeModel(node, polyData(mesh.vertices, mesh.triangles))


def writeImplants(result: Result, design: Design) -> None:
    def style(node: Node) -> None:
        node.GetDisplayNode().SetVisibility2D(True)
        node.GetDisplayNode().SetSliceIntersectionThickness(2)

    numbers = [implant.number for implant in design.implants]
    for gone in set(result["implants"] or ()) - set(numbers):
        result.discard(implantRole(gone))
    for implant in design.implants:
        with result.writing(implantRole(implant.number), MODEL, "implant", style) as node:
            writeModel(node, polyData(implant.part.mesh.vertices, implant.part.mesh.triangles))
    result["implants"] = numbers
    labelImplants(result, design)


def labelImplants(result: Result, design: Design) -> None:
    """Each model says by its name and colour whether it passed, and is numbered like its file."""
    kept = keptNumbers(design, result["leftOut"])
    for implant in design.implants:
        if node := result.node(implantRole(implant.number)):
            isKept, passes = implant.number in kept, design.passes(implant)
            label = str(1 + kept.index(implant.number)) if isKept else "(left out)"
            name = f"{result.node('Input').GetName()} implant {label}"
            node.SetName(name if passes else f"{name} FAILED")
            node.GetDisplayNode().SetColor(*(PASSED_COLOUR if passes else FAILED_COLOUR))
            node.GetDisplayNode().SetVisibility(isKept)
