"""What the views show of a result: which of its models, and which colours on the implants."""

import textwrap

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

from neural_anatomy.files.drawing import colourise
from neural_anatomy.scene.colour_tables import colourTable
from neural_anatomy.scene.models import polyData, writeModel
from neural_anatomy.scene.results import Result
from skull_rearrange.checks.design import Design
from skull_rearrange.files.colour_maps import ColourMap, colour_maps
from skull_rearrange.scene.outputs import (
    FAILED_COLOUR,
    MODEL,
    PASSED_COLOUR,
    implantRole,
    setColour,
)

VIEWS = ("skull", "alone", "undercut", "completed", "scanned", "guide")
ON_SKULL, ALONE, UNDERCUT, COMPLETED, SCANNED, GUIDE = VIEWS
WITH_IMPLANTS = (ON_SKULL, ALONE, UNDERCUT)
# The nodes that each view shows, other than the implants.
SHOWN_ROLES = {
    ON_SKULL: ("Bone", "WayIn", "ToRemove", "Sinuses", "Screws"),
    ALONE: (),
    UNDERCUT: ("Undercut", "WayIn"),
    COMPLETED: ("CompletedModel",),
    SCANNED: ("Bone", "ToRemove", "SetAside", "Resected", "Sinuses"),
    GUIDE: ("Bone", "Resected", "Guide", "Sinuses"),
}
COLOURS = "Colours"  # the name of an implant's RGB array
TABLE = "SkullRearrange.Colours"
SHADES = 255


def currentView(result: Result) -> str:
    """The one of `VIEWS` that a result is shown in."""
    return result["view"] or ON_SKULL


def showView(result: Result, view: str) -> None:
    """Show one of `VIEWS`. While it stays the same, a model that the user hid stays hidden."""
    isNew, result["view"] = view != result["view"], view
    for role in {role for roles in SHOWN_ROLES.values() for role in roles}:
        if (node := result.node(role)) and (isNew or role not in SHOWN_ROLES[view]):
            node.SetDisplayVisibility(role in SHOWN_ROLES[view])
    if segmentation := result.node("MissingBone"):  # it would tint a map
        segmentation.GetDisplayNode().SetVisibility3D(view == ON_SKULL and not result["colourMap"])
    showImplants(result)


def showImplants(result: Result) -> None:
    """Show the implants that are not left out, unless the view is one without them."""
    for number in result["implants"]:
        if node := result.node(implantRole(number)):
            isKept = number not in result["leftOut"]
            node.SetDisplayVisibility(isKept and currentView(result) in WITH_IMPLANTS)


def mapsOf(design: Design) -> dict[str, ColourMap]:
    """Each colour map that any implant has, by name. All implants share its scale."""
    return {
        name: colourMap
        for implant in design.implants
        for name, colourMap in colour_maps(design, implant).items()
    }


def paintImplants(result: Result, design: Design) -> None:
    """Paint the models in the chosen map, or else the verdict. An edited one has no map."""
    name = result["colourMap"]
    for implant in design.implants:
        if (node := result.node(role := implantRole(implant.number))) is None:
            continue
        display, colourMap = node.GetDisplayNode(), colour_maps(design, implant).get(name)
        setColour(node, PASSED_COLOUR if design.passes(implant) else FAILED_COLOUR)
        isPainted = colourMap is not None and not result.isEdited(role)
        if colourMap and isPainted:
            array = numpy_to_vtk(colourMap.rgb(), deep=True)
            array.SetName(COLOURS)
            node.GetPolyData().GetPointData().AddArray(array)
            node.GetPolyData().Modified()
            with slicer.util.NodeModify(display):
                display.SetScalarRangeFlag(display.UseDirectMapping)
                display.SetActiveScalar(COLOURS, vtk.vtkAssignAttribute.POINT_DATA)
        display.SetScalarVisibility(isPainted)
    if colourMap := mapsOf(design).get(name):
        _writeLegend(result, colourMap, design.implants[0].part.mesh.vertices[0])
    elif node := result.node("Legend"):
        for index in range(node.GetNumberOfDisplayNodes()):
            node.GetNthDisplayNode(index).SetVisibility(False)


def _writeLegend(result: Result, colours: ColourMap, place: np.ndarray) -> None:
    """Slicer gives no legend to a model that has its own RGB, so a speck of a model carries it."""
    corners = place + np.eye(3) / 100
    with result.writing("Legend", MODEL, "legend") as node:
        writeModel(node, polyData(corners, np.array([[0, 1, 2]]), mm=np.zeros(3)))
    display, logic = node.GetDisplayNode(), slicer.vtkSlicerColorLogic
    shades = colourise(np.linspace(0, 1, SHADES), (0, 1), colours.colours)
    display.SetAndObserveColorNodeID(colourTable(TABLE, colours.title, shades).GetID())
    display.SetActiveScalar("mm", vtk.vtkAssignAttribute.POINT_DATA)
    display.SetScalarRangeFlag(display.UseManualScalarRange)
    display.SetScalarRange(*colours.limits)
    display.SetScalarVisibility(True)
    display.SetVisibility(True)
    legend = logic.GetColorLegendDisplayNode(node) or logic.AddDefaultColorLegendDisplayNode(node)
    legend.SetTitleText(textwrap.fill(f"{colours.title}, mm", 20))
    legend.SetLabelFormat("%g")
    legend.SetNumberOfLabels(5)
    legend.SetSize(0.03, 0.24)  # the text is scaled to fill it
    legend.SetPosition(0.98, 0.8)
    legend.SetVisibility(True)
