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
    reader: Any = READERS[path.suffix.lower()]()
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
    if log.GetOutput():
        raise InputError(f"it is damaged, or is not a {path.suffix} model.")
    model = reader.GetOutput()
    space = model.GetFieldData().GetAbstractArray("SPACE")
    ras = b"SPACE=RAS" in head(path)[0] or (space and space.GetVariantValue(0).ToString() == "RAS")
    return model, "RAS" if ras else "LPS"
