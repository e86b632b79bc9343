"""Binary STL, in LPS millimetres."""

from pathlib import Path

from vtkmodules.vtkIOGeometry import vtkSTLWriter

from neural_anatomy.core.meshes import Mesh

HEADER = "NeuralAnatomy part in millimetres. SPACE=LPS".ljust(80)  # Slicer reads the last word


def write_stl(mesh: Mesh, path: str | Path) -> None:
    """Write a mesh whose vertices are in LPS millimetres. Raises OSError if it is not whole."""
    writer = vtkSTLWriter()
    writer.SetInputData(mesh.to_polydata())
    writer.SetFileName(str(path))
    writer.SetFileTypeToBinary()
    writer.SetHeader(HEADER)
    writer.Write()
    # VTK raises nothing, and misses a disk that fills up as the file is closed.
    if Path(path).stat().st_size != 84 + 50 * len(mesh.triangles):
        raise OSError(f"{Path(path).name} could not be written whole.")
