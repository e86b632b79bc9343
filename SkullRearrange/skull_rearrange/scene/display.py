"""What the views show of a result: which of its models, and which colours on the implants."""

import textwrap

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

from neural_anatomy.files.drawing import colourise
from neural_anatomy.scene.models import polyData, writeModel
from neural_anatomy.scene.nodes import Node, addNode
from neural_anatomy.scene.results import Result
from skull_rearrange.checks.design import Design
from skull_rearrange.files.colour_maps import ColourMap, colour_maps, plain_rgb
from skull_rearrange.scene.outputs import (
    FAILED_COLOUR,
    MODEL,
    PASSED_COLOUR,
    implantRole,
)

ON_SKULL, ALONE, TAKEN_OFF, COMPLETED = VIEWS = ("skull", "alone", "undercut", "completed")
# The models that each view shows beside the implants. The completed skull takes their place.
SHOWN = {
    ON_SKULL: ("Bone", "WayIn"),
    ALONE: (),
    TAKEN_OFF: ("Undercut", "WayIn"),
    COMPLETED: ("CompletedModel",),
}
COLOURS = "Colours"  # the name of an implant's RGB array
TABLE = "SkullRearrange.Colours"
SHADES = 255


def currentView(result: Result) -> str:
    return result["view"] or ON_SKULL


def showView(result: Result, view: str) -> None:
    """While the view stays the same, a model that the user has hidden stays hidden."""
    isNew, result["view"] = view != result["view"], view
    for role in {role for roles in SHOWN.values() for role in roles}:
        if (node := result.node(role)) and (isNew or role not in SHOWN[view]):
            node.SetDisplayVisibility(role in SHOWN[view])
    if segmentation := result.node("MissingBone"):  # it would tint a map
        segmentation.GetDisplayNode().SetVisibility3D(view == ON_SKULL and not result["colourMap"])
    showImplants(result)


def showImplants(result: Result) -> None:
    for number in result["implants"]:
        if node := result.node(implantRole(number)):
            isKept = number not in result["leftOut"]
            node.SetDisplayVisibility(isKept and currentView(result) != COMPLETED)


def mapsOf(design: Design) -> dict[str, ColourMap]:
    """Each map that any implant has. They all share its scale."""
    return {
        name: found
        for implant in design.implants
        for name, found in colour_maps(design, implant).items()
    }


def paintImplants(result: Result, design: Design) -> None:
    """In the chosen map's colours, or else the verdict's. An edited model has neither."""
    name = result["colourMap"]
    for implant in design.implants:
        if (node := result.node(role := implantRole(implant.number))) is None:
            continue
        display, found = node.GetDisplayNode(), colour_maps(design, implant).get(name)
        colour = PASSED_COLOUR if design.passes(implant) else FAILED_COLOUR
        for index in range(node.GetNumberOfDisplayNodes()):
            node.GetNthDisplayNode(index).SetColor(*(share / 255 for share in colour))
        if isPainted := bool(found or implant.caution) and not result.isEdited(role):
            array = numpy_to_vtk(found.rgb() if found else plain_rgb(implant, colour), deep=True)
            array.SetName(COLOURS)
            node.GetPolyData().GetPointData().AddArray(array)
            node.GetPolyData().Modified()
            with slicer.util.NodeModify(display):
                display.SetScalarRangeFlag(display.UseDirectMapping)
                display.SetActiveScalar(COLOURS, vtk.vtkAssignAttribute.POINT_DATA)
        display.SetScalarVisibility(isPainted)
    if found := mapsOf(design).get(name):
        _writeLegend(result, found, design.implants[0].part.mesh.vertices[0])
    elif node := result.node("Legend"):
        for index in range(node.GetNumberOfDisplayNodes()):
            node.GetNthDisplayNode(index).SetVisibility(False)


def _writeLegend(result: Result, colours: ColourMap, place: np.ndarray) -> None:
    """Slicer gives no legend to a model that has its own RGB, so a speck of a model carries it."""
    corners = place + np.eye(3) / 100
    with result.writing("Legend", MODEL, "legend") as node:
        writeModel(node, polyData(corners, np.array([[0, 1, 2]]), mm=np.zeros(3)))
    display, logic = node.GetDisplayNode(), slicer.vtkSlicerColorLogic
    display.SetAndObserveColorNodeID(_colourTable(colours).GetID())
    display.SetActiveScalar("mm", vtk.vtkAssignAttribute.POINT_DATA)
    display.SetScalarRangeFlag(display.UseManualScalarRange)
    display.SetScalarRange(*colours.limits)
    display.SetScalarVisibility(True)
    display.SetVisibility(True)
    legend = logic.GetColorLegendDisplayNode(node) or logic.AddDefaultColorLegendDisplayNode(node)
    legend.SetTitleText(textwrap.fill(f"{colours.title}, mm", 20))
    legend.SetLabelFormat("%g")
    legend.SetNumberOfLabels(5)
    legend.SetSize(0.04, 0.4)  # the text is scaled to fill it
    legend.SetPosition(0.98, 0.6)
    legend.SetVisibility(True)


def _colourTable(colours: ColourMap) -> Node:
    """One node for the whole scene. It shows in lists, or Slicer would not save it."""
    for node in slicer.util.getNodesByClass("vtkMRMLColorTableNode"):
        if node.GetAttribute(TABLE) == colours.title:
            return node
    node = addNode("vtkMRMLColorTableNode", colours.title)
    with slicer.util.NodeModify(node):
        node.SetAttribute(TABLE, colours.title)
        node.SetHideFromEditors(False)
        node.SetTypeToUser()
        node.SetNumberOfColors(SHADES)
        node.GetLookupTable().SetTableRange(0, SHADES - 1)
        for index, rgb in enumerate(colourise(np.linspace(0, 1, SHADES), (0, 1), colours.colours)):
            node.SetColor(index, str(index), *(rgb / 255), 1.0)
    return node
