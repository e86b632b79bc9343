"""Fewer triangles for the largest parts, so that their files stay small."""

from scipy.spatial import cKDTree
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersCore import vtkDecimatePro, vtkQuadricDecimation

from skull_rearrange.core.mesh import Mesh
from skull_rearrange.core.part import Part
from skull_rearrange.jobs.parts.check import check_crossings, check_solid
from skull_rearrange.jobs.parts.rays import Locator, as_poly_data

MOST_TRIANGLES = 199_000  # 50 bytes each in an STL: under 10 MB
MAX_DEVIATION_MM = 0.05


def mesh_for_export(part: Part, most_triangles: int = MOST_TRIANGLES) -> Mesh:
    """The part's mesh, thinned if it is large and the result is as sound and within 0.05 mm."""
    full = part.mesh
    if len(full.triangles) <= most_triangles:
        return full
    # The first method keeps closer to the surface, but now and then pinches it.
    for method, share in ((vtkQuadricDecimation, 1), (vtkQuadricDecimation, 0.8), (_careful, 1)):
        thinned = _thinned(full, share * most_triangles, method())
        if (
            deviation_mm(full, thinned) <= MAX_DEVIATION_MM
            and check_solid(thinned).passed
            and check_crossings(thinned, part.ijk_to_lps).passed
        ):
            return thinned
    return full


def _careful() -> vtkDecimatePro:
    thinning = vtkDecimatePro()
    thinning.PreserveTopologyOn()
    thinning.SplittingOff()
    return thinning


def _thinned(full: Mesh, triangles: float, thinning: vtkQuadricDecimation | vtkDecimatePro) -> Mesh:
    thinning.SetInputData(as_poly_data(full))
    thinning.SetTargetReduction(1 - triangles / len(full.triangles))
    thinning.Update()
    surface = thinning.GetOutput()
    return Mesh(
        vtk_to_numpy(surface.GetPoints().GetData()).copy(),
        vtk_to_numpy(surface.GetPolys().GetConnectivityArray()).reshape(-1, 3).copy(),
    )


def deviation_mm(full: Mesh, thinned: Mesh) -> float:
    """The farthest that a vertex of either mesh lies from the other's surface."""

    def farthest_mm(source: Mesh, target: Mesh) -> float:
        moved = cKDTree(target.vertices, balanced_tree=False).query(source.vertices)[0] > 1e-3
        return float(Locator(target).distances_mm(source.vertices[moved]).max(initial=0))

    return max(farthest_mm(full, thinned), farthest_mm(thinned, full))
