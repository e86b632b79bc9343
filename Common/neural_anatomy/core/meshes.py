"""Triangle meshes, and what can be measured on them."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D
from vtkmodules.vtkImagingStencil import vtkImageStencilToImage, vtkPolyDataToImageStencil

from neural_anatomy.core.grids import to_image_data
from neural_anatomy.core.volume import Volume


@dataclass(frozen=True, eq=False)
class Mesh:
    """A surface of triangles."""

    vertices: np.ndarray  # (n, 3), LPS millimetres
    triangles: np.ndarray  # (m, 3) vertex indices, anticlockwise seen from outside

    @classmethod
    def from_polydata(cls, surface: vtkPolyData) -> "Mesh":
        """A copy of a VTK surface whose polygons are all triangles."""
        if not surface.GetNumberOfPoints():
            return cls(np.empty((0, 3), np.float32), np.empty((0, 3), int))
        corners = vtk_to_numpy(surface.GetPolys().GetConnectivityArray())
        vertices = vtk_to_numpy(surface.GetPoints().GetData())
        return cls(vertices.copy(), corners.reshape(-1, 3).copy())

    def to_polydata(self) -> vtkPolyData:
        """A copy as a VTK surface, in the same coordinates."""
        points, cells, surface = vtkPoints(), vtkCellArray(), vtkPolyData()
        points.SetData(numpy_to_vtk(self.vertices, deep=True))
        corners = self.triangles.astype(np.int64).ravel()
        cells.SetData(3, numpy_to_vtkIdTypeArray(corners, deep=True))
        surface.SetPoints(points)
        surface.SetPolys(cells)
        return surface

    def area_vectors(self) -> np.ndarray:
        """Each triangle's outward normal, as long as the triangle's area."""
        a, b, c = self.vertices.take(self.triangles.T, axis=0)
        return np.cross(b - a, c - a) / 2

    def vertex_normals(self) -> np.ndarray:
        """(n, 3) outward unit vectors: the mean of the adjoining triangles', by area."""
        sums = self._incidence().T @ self.area_vectors()
        return sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-12)

    def volume_mm3(self) -> float:
        """The enclosed volume, which is negative if the triangles face inward."""
        corners = (self.vertices - self.vertices.mean(0))[self.triangles[:, 0]]
        return float((corners * self.area_vectors()).sum(dtype=float) / 3)

    def bad_edges(self) -> int:
        """How many edges fail to join exactly two triangles that are wound the same way."""
        start, end = self._edges()
        uses = sparse.csr_matrix((np.ones(len(start)), (start, end)), (len(self.vertices),) * 2)
        return int((uses.data != 1).sum() + (uses != uses.T).nnz // 2)

    def solid_faults(self) -> int:
        """Bad edges, extra pieces and being inside out, counted together. A solid has none."""
        return self.bad_edges() + int(self.piece_labels().max()) + int(self.volume_mm3() <= 0)

    def piece_labels(self) -> np.ndarray:
        """For each vertex, the number of its connected piece, from 0."""
        start, end = self._edges()
        graph = sparse.coo_matrix((np.ones(len(start)), (start, end)), (len(self.vertices),) * 2)
        return sparse.csgraph.connected_components(graph, directed=False)[1]

    def largest_piece(self, count: int = 1) -> "Mesh":
        """The piece, or pieces, with the most vertices. Dropping the others fills cavities."""
        labels = self.piece_labels()
        kept = np.isin(labels, np.argsort(-np.bincount(labels), kind="stable")[:count])
        triangles = self.triangles[kept[self.triangles[:, 0]]]
        return Mesh(self.vertices[kept], (kept.cumsum() - 1)[triangles])

    def section(self, point: np.ndarray, normal: np.ndarray) -> np.ndarray:
        """The line segments, of shape (n, 2, 3), in which a plane cuts the surface."""
        height = (self.vertices - point) @ normal
        start, end = self._edges()
        crossing = (height[start] > 0) != (height[end] > 0)  # two edges of a triangle, or none
        start, end = start[crossing], end[crossing]
        share = (height[start] / (height[start] - height[end]))[:, None]
        return (self.vertices[start] * (1 - share) + self.vertices[end] * share).reshape(-1, 2, 3)

    def _edges(self) -> tuple[np.ndarray, np.ndarray]:
        return self.triangles.ravel(), self.triangles[:, [1, 2, 0]].ravel()

    def _incidence(self) -> sparse.csr_matrix:
        corners, shape = self.triangles.ravel(), (len(self.triangles), len(self.vertices))
        rows = np.arange(0, len(corners) + 1, 3)
        return sparse.csr_matrix((np.ones(len(corners), np.float32), corners, rows), shape)


def contour(volume: Volume, level: float) -> Mesh:
    """The isosurface at `level` in LPS, by flying edges. It is open where it meets the border."""
    source = to_image_data(volume.voxels)
    cubes = vtkFlyingEdges3D()
    cubes.SetInputData(source)
    cubes.SetValue(0, level)
    cubes.ComputeNormalsOff()
    cubes.ComputeScalarsOff()
    cubes.Update()
    mesh = Mesh.from_polydata(cubes.GetOutput())
    mirrored = np.linalg.det(volume.ijk_to_lps) < 0
    triangles = mesh.triangles[:, ::-1].copy() if mirrored else mesh.triangles
    return Mesh(volume.to_lps(mesh.vertices).astype(np.float32), triangles)


def enclosed_voxels(model: vtkPolyData, extent: tuple[int, ...]) -> np.ndarray:
    """Bool [k, j, i]: the voxels within a closed surface or outline that is given in i, j and k.

    `extent` is the first and last i, then j, then k.
    """
    stencil, image = vtkPolyDataToImageStencil(), vtkImageStencilToImage()
    stencil.SetInputData(model)
    stencil.SetOutputWholeExtent(*extent)
    image.SetInputConnection(stencil.GetOutputPort())
    image.SetOutputScalarTypeToUnsignedChar()
    image.Update()
    inside = vtk_to_numpy(image.GetOutput().GetPointData().GetScalars()) > 0
    return inside.reshape(image.GetOutput().GetDimensions()[::-1])
