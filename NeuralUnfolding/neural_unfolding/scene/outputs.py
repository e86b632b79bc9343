"""Writing a picture to the nodes of a result."""

import numpy as np
import slicer
import vtk

from neural_anatomy.scene.images import setGreys, writeVolume
from neural_anatomy.scene.models import polyData, writeModel
from neural_anatomy.scene.nodes import Node
from neural_anatomy.scene.results import Result
from neural_unfolding.jobs.unfolding import Unfolding
from neural_unfolding.quality.marks import FAULTS
from neural_unfolding.scene.colours import styleDistortion, styleMarks
from neural_unfolding.scene.pictures import Layer, Picture, sheetMesh

SCALAR_VOLUME = "vtkMRMLScalarVolumeNode"
SHEET_VALUES = "Scan"


def writeLayer(result: Result, picture: Picture, layer: Layer) -> None:
    """Write the nodes that change with the depth or slab: the flat image and its marks."""

    def styleImage(node: Node) -> None:
        setGreys(node, picture.greyRange)
        node.GetDisplayNode().SetInterpolate(picture.unfolding.settings.interpolation == "linear")

    with result.writing("Image", SCALAR_VOLUME, "unfolded", styleImage) as node:
        writeVolume(node, layer.image)
    with result.writing("Marks", "vtkMRMLLabelMapVolumeNode", "marks") as node:
        writeVolume(node, layer.marks)
        styleMarks(node)  # each time, since the table in a saved scene may lack newer marks
    result["depths"], result["spin"], result["legend"] = layer.depths, layer.spin, layer.legend


def writePicture(result: Result, picture: Picture) -> None:
    """Write every node of a result, and the notes that the panel reads back."""

    def styleSheet(node: Node) -> None:
        display = node.GetDisplayNode()
        display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeGrey")
        display.SetActiveScalar(SHEET_VALUES, vtk.vtkAssignAttribute.POINT_DATA)
        display.SetScalarRangeFlag(display.UseManualScalarRange)
        display.SetScalarRange(*picture.greyRange)
        display.SetScalarVisibility(True)
        display.SetBackfaceCulling(False)
        display.SetBackfaceColorHSVOffset(0, 0, 0)

    writeLayer(result, picture, picture.layer)
    with result.writing("Distortion", SCALAR_VOLUME, "distortion", styleDistortion) as node:
        writeVolume(node, picture.distortion)
    vertices, triangles, values = sheetMesh(picture.unfolding)
    with result.writing("Sheet", "vtkMRMLModelNode", "sheet", styleSheet) as node:
        writeModel(node, polyData(vertices, triangles, **{SHEET_VALUES: values}))
    with result.writing("Table", "vtkMRMLTableNode", "curves") as node:
        _writeTable(node, picture.unfolding)
    result.store("fit", picture.stored)
    result["letters"] = [sheet.review.letters for sheet in picture.unfolding.sheets]
    result["bridges"], result["signs"] = picture.bridges, picture.signs
    result["astray"] = [
        [number, index]
        for number, sheet in enumerate(picture.unfolding.sheets)
        for index, trace in enumerate(sheet.review.traces)
        if trace.is_astray
    ]
    result["warnings"] = picture.unfolding.warnings
    result["isWhole"] = not picture.unfolding.broken
    result["device"] = picture.unfolding.fit.device


def _writeTable(node: Node, unfolding: Unfolding) -> None:
    rows = [
        (trace.target.name + (f" (sheet {number})" if number > 1 else ""), trace)
        for number, sheet in enumerate(unfolding.sheets, 1)
        for trace in sheet.review.traces
    ]
    traces = [trace for _name, trace in rows]
    lengths = [np.nan if t.length_error is None else 100 * t.length_error for t in traces]
    columns = {
        "Curve": [name for name, _trace in rows],
        "Mean, mm": [round(trace.distances.mean(), 2) for trace in traces],
        "Most, mm": [round(trace.distances.max(), 2) for trace in traces],
        "Length, %": [round(error, 2) for error in lengths],
        "Marks": [", ".join(w for f, w in FAULTS.items() if t.faults[f].any()) for t in traces],
    }
    table = vtk.vtkTable()
    for title, cells in columns.items():
        column = vtk.vtkStringArray() if isinstance(cells[0], str) else vtk.vtkDoubleArray()
        column.SetName(title)
        for cell in cells:
            column.InsertNextValue(cell)
        table.AddColumn(column)
    with slicer.util.NodeModify(node):
        node.SetAndObserveTable(table)
        node.SetUseColumnTitleAsColumnHeader(True)
        node.SetLocked(True)
