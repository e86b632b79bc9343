"""Triangle meshes, between model nodes and LPS arrays."""

import numpy as np
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from neural_anatomy.scene.nodes import FLIP, Node, toWorld


def polyData(vertices: np.ndarray, triangles: np.ndarray, **scalars: np.ndarray) -> Node:
    """With normals, and a named array for each set of values at the vertices. Needs no scene."""
    points, cells, surface = vtk.vtkPoints(), vtk.vtkCellArray(), vtk.vtkPolyData()
    points.SetData(numpy_to_vtk((vertices * FLIP).astype(np.float32), deep=True))
    cells.SetData(3, numpy_to_vtk(triangles.ravel(), deep=True, array_type=vtk.VTK_ID_TYPE))
    surface.SetPoints(points)
    surface.SetPolys(cells)
    for name, values in scalars.items():
        array = numpy_to_vtk(values.astype(np.float32), deep=True)
        array.SetName(name)
        surface.GetPointData().AddArray(array)
    normals = vtk.vtkTriangleMeshPointNormals()
    normals.SetInputData(surface)
    normals.Update()
    return normals.GetOutput()


def writeModel(node: Node, surface: Node) -> None:
    node.SetAndObserveTransformNodeID(None)
    node.SetAndObservePolyData(surface)


def worldMesh(node: Node) -> tuple[np.ndarray, np.ndarray]:
    """A model's LPS vertices under its parent transforms, and its triangles."""
    triangles = vtk.vtkTriangleFilter()
    triangles.SetInputData(node.GetPolyData())
    triangles.Update()
    surface = triangles.GetOutput()
    if not surface.GetNumberOfPolys():
        return np.empty((0, 3)), np.empty((0, 3), int)
    vertices = toWorld(node, vtk_to_numpy(surface.GetPoints().GetData()) * FLIP)
    return vertices, vtk_to_numpy(surface.GetPolys().GetConnectivityArray()).reshape(-1, 3).copy()
