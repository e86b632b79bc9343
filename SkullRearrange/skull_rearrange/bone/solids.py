"""Voxelising a skull's closed surface."""

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkPolyData
from vtkmodules.vtkFiltersCore import vtkFeatureEdges
from vtkmodules.vtkImagingStencil import vtkImageStencilToImage, vtkPolyDataToImageStencil

from neural_anatomy.core import grids
from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError

STEP_MM = 0.5
MARGIN_MM = 40.0  # room for lost bone beyond what is left
SPANS_MM = (50, 500)
SLAB = 4  # VTK goes through every triangle for each slice, so give it only the nearby ones


def solid_mask(surface: Mesh) -> Volume:
    """Voxelise a closed LPS surface into a bool mask of 0.5 mm. Cavities stay empty."""
    span = max(float(np.ptp(along)) for along in surface.vertices.T)
    if not SPANS_MM[0] <= span <= SPANS_MM[1]:
        raise InputError(
            f"the surface spans {span:.3g} mm, and a skull {SPANS_MM[0]} to {SPANS_MM[1]}: "
            "check that it is in millimetres."
        )
    if loose := _open_edges(surface):
        raise InputError(f"the surface is not closed, so it has no inside: {loose} edges are open.")
    # The offset of 0.47 voxels keeps a surface made from voxels off the new voxel centres.
    grid = grids.grid_around(surface.vertices, np.eye(3), STEP_MM, MARGIN_MM + 0.47 * STEP_MM)
    ijk = grid.to_ijk(surface.vertices)
    heights = ijk[:, 2].take(surface.triangles.T)
    lowest, highest = heights.min(0), heights.max(0)
    voxels = np.zeros(grid.voxels.shape, bool)
    low, high = [int(along.min()) for along in ijk.T], [int(along.max()) + 1 for along in ijk.T]
    for start in range(low[2], high[2], SLAB):
        near = surface.triangles.compress((highest >= start - 1) & (lowest <= start + SLAB), 0)
        if len(near):
            used, triangles = np.unique(near, return_inverse=True)
            extent = low[0], high[0], low[1], high[1], start, start + SLAB - 1
            part = voxels[start : start + SLAB, low[1] : high[1] + 1, low[0] : high[0] + 1]
            model = Mesh(ijk[used], triangles.reshape(-1, 3)).to_polydata()
            part[:] = enclosed_voxels(model, extent)
    return grid.with_voxels(voxels)


def _open_edges(surface: Mesh) -> int:
    """How many edges lie in only one triangle."""
    edges = vtkFeatureEdges()
    edges.SetInputData(surface.to_polydata())
    edges.ExtractAllEdgeTypesOff()
    edges.BoundaryEdgesOn()
    edges.Update()
    return edges.GetOutput().GetNumberOfLines()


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
