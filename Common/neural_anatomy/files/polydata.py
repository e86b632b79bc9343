"""Models (.vtp, .vtk and .stl), and the coordinate system that they are in."""

from pathlib import Path
from typing import Any

from vtkmodules.vtkCommonCore import vtkLogger, vtkOutputWindow, vtkStringOutputWindow
from vtkmodules.vtkCommonDataModel import vtkPolyData
from vtkmodules.vtkIOGeometry import vtkSTLReader
from vtkmodules.vtkIOLegacy import vtkPolyDataReader
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from neural_anatomy.errors import InputError

READERS = {".vtk": vtkPolyDataReader, ".vtp": vtkXMLPolyDataReader, ".stl": vtkSTLReader}


def read_polydata(path: Path) -> tuple[vtkPolyData, str]:
    """Read a .vtp, .vtk or .stl model.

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
    header = str(reader.GetHeader()) if hasattr(reader, "GetHeader") else ""
    ras = "SPACE=RAS" in header or (space and space.GetVariantValue(0).ToString() == "RAS")
    return model, "RAS" if ras else "LPS"
