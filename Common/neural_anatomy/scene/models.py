"""Triangle meshes, between model nodes and LPS arrays."""

import numpy as np
import vtk
from vtk.util.numpy_support import numpy_to_vtk

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.scene.nodes import FLIP, Node, toWorld


def polyData(vertices: np.ndarray, triangles: np.ndarray, **scalars: np.ndarray) -> Node:
    """Make a surface in RAS, with normals, for a model node. This needs no scene.

    Args:
        vertices: (n, 3) LPS millimetres.
        triangles: (m, 3) vertex indices.
        scalars: (n,) values at the vertices, each stored as an array of that name.
    """
    surface = Mesh((vertices * FLIP).astype(np.float32), triangles).to_polydata()
    for name, values in scalars.items():
        array = numpy_to_vtk(values.astype(np.float32), deep=True)
        array.SetName(name)
        surface.GetPointData().AddArray(array)
    normals = vtk.vtkTriangleMeshPointNormals()
    normals.SetInputData(surface)
    normals.Update()
    return normals.GetOutput()


def writeModel(node: Node, surface: Node) -> None:
    """Give a model node a surface in world coordinates, under no transform."""
    node.SetAndObserveTransformNodeID(None)
    node.SetAndObservePolyData(surface)


def worldMesh(node: Node) -> tuple[np.ndarray, np.ndarray]:
    """A model's (n, 3) vertices in world LPS millimetres, and its (m, 3) triangles."""
    triangles = vtk.vtkTriangleFilter()
    triangles.SetInputData(node.GetPolyData())
    triangles.Update()
    if not triangles.GetOutput().GetNumberOfPolys():
        return np.empty((0, 3)), np.empty((0, 3), int)
    local = Mesh.from_polydata(triangles.GetOutput())
    return toWorld(node, local.vertices * FLIP), local.triangles
