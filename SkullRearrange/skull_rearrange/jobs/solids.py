"""A skull's closed surface to a mask."""

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData
from vtkmodules.vtkImagingStencil import vtkImageStencilToImage, vtkPolyDataToImageStencil

from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from skull_rearrange.core.mesh import Mesh
from skull_rearrange.jobs import grids

STEP_MM = 0.5
MARGIN_MM = 40.0  # room for lost bone beyond what is left
SPANS_MM = (50, 500)
SLAB = 16  # VTK goes through every triangle for each slice, so it is given only those near


def solid_mask(surface: Mesh) -> Volume:
    """The voxels inside the surface. A closed cavity stays empty."""
    span = float(np.ptp(surface.vertices, axis=0).max())
    if not SPANS_MM[0] <= span <= SPANS_MM[1]:
        raise InputError(
            f"the surface spans {span:.3g} mm, and a skull {SPANS_MM[0]} to {SPANS_MM[1]}: "
            "check that it is in millimetres."
        )
    edges = np.sort(surface.triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2).astype(np.int64))
    uses = np.unique(edges @ (len(surface.vertices), 1), return_counts=True)[1]
    if loose := np.count_nonzero(uses % 2):
        raise InputError(f"the surface is not closed, so it has no inside: {loose} edges are open.")
    # The odd share of a voxel keeps a surface that came from voxels off the new ones' centres.
    grid = grids.grid_around(surface.vertices, np.eye(3), STEP_MM, MARGIN_MM + 0.47 * STEP_MM)
    ijk = grid.to_ijk(surface.vertices)
    heights = ijk[surface.triangles, 2]
    lowest, highest = heights.min(1), heights.max(1)
    voxels = np.zeros(grid.voxels.shape, bool)
    low, high = ijk.min(0).astype(int).tolist(), (ijk.max(0).astype(int) + 1).tolist()
    for start in range(low[2], high[2], SLAB):
        near = surface.triangles[(highest >= start - 1) & (lowest <= start + SLAB)]
        used, triangles = np.unique(near, return_inverse=True)
        if len(near):
            extent = low[0], high[0], low[1], high[1], start, start + SLAB - 1
            part = voxels[start : start + SLAB, low[1] : high[1] + 1, low[0] : high[0] + 1]
            part[:] = _inside(ijk[used], triangles, extent).reshape(part.shape)
    return grid.with_voxels(voxels)


def _inside(vertices: np.ndarray, triangles: np.ndarray, extent: tuple[int, ...]) -> np.ndarray:
    model, points, cells = vtkPolyData(), vtkPoints(), vtkCellArray()
    points.SetData(numpy_to_vtk(vertices, deep=True))
    cells.SetData(3, numpy_to_vtkIdTypeArray(triangles.ravel().astype(np.int64), deep=True))
    model.SetPoints(points)
    model.SetPolys(cells)
    stencil, image = vtkPolyDataToImageStencil(), vtkImageStencilToImage()
    stencil.SetInputData(model)
    stencil.SetOutputWholeExtent(*extent)
    image.SetInputConnection(stencil.GetOutputPort())
    image.SetOutputScalarTypeToUnsignedChar()
    image.Update()
    return vtk_to_numpy(image.GetOutput().GetPointData().GetScalars()) > 0
