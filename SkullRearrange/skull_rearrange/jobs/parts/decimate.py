"""Fewer triangles for the largest parts, so that their files stay small."""

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersCore import vtkDecimatePro

from skull_rearrange.core.mesh import Mesh
from skull_rearrange.core.part import Part
from skull_rearrange.jobs.parts.check import check_crossings, check_solid
from skull_rearrange.jobs.parts.rays import Locator, as_poly_data

MOST_TRIANGLES = 199_000  # 50 bytes each in an STL: under 10 MB
MAX_DEVIATION_MM = 0.05
STEP_ERROR_MM = 0.015  # for each vertex that is taken out


def mesh_for_export(part: Part, most_triangles: int = MOST_TRIANGLES) -> Mesh:
    """The part's mesh, thinned if it is large and the result is as sound and within 0.05 mm."""
    full = part.mesh
    if len(full.triangles) <= most_triangles:
        return full
    source, thinning = as_poly_data(full), vtkDecimatePro()
    thinning.SetInputData(source)
    thinning.SetTargetReduction(1 - most_triangles / len(full.triangles))
    thinning.PreserveTopologyOn()
    thinning.SplittingOff()
    thinning.SetErrorIsAbsolute(True)
    thinning.SetAbsoluteError(STEP_ERROR_MM)
    thinning.Update()
    surface = thinning.GetOutput()
    thinned = Mesh(
        vtk_to_numpy(surface.GetPoints().GetData()).copy(),
        vtk_to_numpy(surface.GetPolys().GetConnectivityArray()).reshape(-1, 3).copy(),
    )
    is_sound = (
        check_solid(thinned).passed
        and deviation_mm(full, thinned) <= MAX_DEVIATION_MM
        and check_crossings(thinned, part.ijk_to_lps).passed
    )
    return thinned if is_sound else full


def deviation_mm(full: Mesh, thinned: Mesh) -> float:
    """The farthest that a vertex which was taken out lies from the thinned surface."""
    whole, kept = (
        np.ascontiguousarray(m.vertices, "f4").view("V12")[:, 0] for m in (full, thinned)
    )
    return float(Locator(thinned).distances_mm(full.vertices[~np.isin(whole, kept)]).max(initial=0))
