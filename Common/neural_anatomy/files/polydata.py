"""Models (.vtp, .vtk, .stl, .ply and .obj), and the coordinate system that they are in."""

from pathlib import Path
from typing import Any

from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkStringOutputWindow
from vtkmodules.vtkCommonDataModel import vtkPolyData
from vtkmodules.vtkIOGeometry import vtkOBJReader, vtkSTLReader
from vtkmodules.vtkIOLegacy import vtkPolyDataReader
from vtkmodules.vtkIOPLY import vtkPLYReader
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from neural_anatomy.errors import InputError
from neural_anatomy.files.formats import head
from neural_anatomy.files.ply import is_whole_ply

READERS = {
    ".vtk": vtkPolyDataReader,
    ".vtp": vtkXMLPolyDataReader,
    ".stl": vtkSTLReader,
    ".ply": vtkPLYReader,
    ".obj": vtkOBJReader,
}


def read_polydata(path: Path) -> tuple[vtkPolyData, str]:
    """Read a model in the format of its suffix.

    Returns:
        The model as it is stored, and its coordinate system, "LPS" or "RAS". As in Slicer, that
        is LPS unless the file says otherwise.
    """
    suffix = path.suffix.lower()
    refusal = InputError(f"it is damaged, or is not a {path.suffix} model.")
    if suffix == ".ply" and not is_whole_ply(path):
        raise refusal
    reader: Any = READERS[suffix]()
    reader.SetFileName(str(path))
    # VTK reports a damaged file only in its log, and returns what it could read.
    log, window = vtkStringOutputWindow(), vtkOutputWindow.GetInstance()
    verbosity = vtkLogger.GetCurrentVerbosityCutoff()
    vtkOutputWindow.SetInstance(log)
    vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
    try:
        reader.Update()
    finally:
        vtkOutputWindow.SetInstance(window)
        vtkLogger.SetStderrVerbosity(verbosity)
    model, said = reader.GetOutput(), log.GetOutput()
    # The OBJ reader warns of each colour that follows a point.
    if (said and (suffix != ".obj" or "ERROR" in said)) or not _has_its_points(model):
        raise refusal
    space = model.GetFieldData().GetAbstractArray("SPACE")
    ras = b"SPACE=RAS" in head(path)[0] or (space and space.GetVariantValue(0).ToString() == "RAS")
    return model, "RAS" if ras else "LPS"


def _has_its_points(model: vtkPolyData) -> bool:
    """Whether every cell's points exist. VTK's filters crash otherwise."""
    cells = (model.GetVerts(), model.GetLines(), model.GetPolys(), model.GetStrips())
    spans = [each.GetConnectivityArray().GetRange() for each in cells if each.GetNumberOfCells()]
    return all(first >= 0 and last < model.GetNumberOfPoints() for first, last in spans)
