"""VTK polydata files: centerline models in, and the sheet out."""

from pathlib import Path

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkStringArray
from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.files.markups import TO_LPS
from neural_anatomy.files.polydata import read_polydata
from neural_anatomy.files.quiet import held_stderr
from neural_unfolding.reformat.flat_image import FlatImage
from neural_unfolding.reformat.mesh import grid_triangles
from neural_unfolding.targets.models import model_targets
from neural_unfolding.targets.target import Target

MESH_POINTS = 300_000


def read_model(path: Path) -> list[Target]:
    """The merged centerlines of a .vtp or .vtk model, or its points if it has no lines, in LPS."""
    model, system = read_polydata(path)
    return model_targets(model, path.stem, np.array(TO_LPS[system]))


def write_sheet(image: FlatImage, path: str | Path) -> None:
    """Write a .vtp mesh in LPS that faces the viewer, with values and texture coordinates."""
    stride = int(np.ceil(np.sqrt(image.values.size / MESH_POINTS)))
    rows, columns = (np.unique(np.r_[0:size:stride, size - 1]) for size in image.raster.shape)
    picked = np.ix_(rows, columns)
    triangles = grid_triangles(np.ones((len(rows), len(columns)), bool))
    mesh = Mesh(image.positions[picked].reshape(-1, 3), triangles).to_polydata()
    across = np.meshgrid((columns + 0.5) / (columns[-1] + 1), 1 - (rows + 0.5) / (rows[-1] + 1))
    for name, values in (
        ("Value", image.values[picked].ravel()),
        ("Distortion", image.distortion[picked].ravel()),
        ("Inside", image.inside[picked].ravel()),
        ("TCoords", np.stack(across, -1).reshape(-1, 2)),
    ):
        array = numpy_to_vtk(values.astype(np.float32), deep=True)
        array.SetName(name)
        mesh.GetPointData().AddArray(array)
    mesh.GetPointData().SetActiveScalars("Value")
    mesh.GetPointData().SetActiveTCoords("TCoords")
    space = vtkStringArray()
    space.SetName("SPACE")
    space.InsertNextValue("LPS")
    mesh.GetFieldData().AddArray(space)
    writer = vtkXMLPolyDataWriter()
    writer.SetFileName(str(path))
    writer.SetInputData(mesh)
    writer.SetCompressionLevel(1)
    with held_stderr():
        if not writer.Write() or writer.GetErrorCode():
            raise OSError(f"{Path(path).name} could not be written, so the disk may be full.")
