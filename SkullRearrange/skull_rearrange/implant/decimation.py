"""Fewer triangles for the largest parts, so that their files stay small."""

from scipy.spatial import cKDTree
from vtkmodules.vtkFiltersCore import vtkDecimatePro, vtkQuadricDecimation

from neural_anatomy.core.meshes import Mesh
from skull_rearrange.implant.locator import Locator
from skull_rearrange.implant.part import Part
from skull_rearrange.implant.triangles import crossings

MOST_TRIANGLES = 199_000  # 50 bytes each in an STL: under 10 MB
MAX_DEVIATION_MM = 0.05


def mesh_for_export(part: Part, most_triangles: int = MOST_TRIANGLES) -> Mesh:
    """The part's mesh, decimated if it is large and stays a valid solid within 0.05 mm."""
    full = part.mesh
    if len(full.triangles) <= most_triangles:
        return full
    # The first method keeps closer to the surface, but now and then pinches it.
    for method, share in (
        (vtkQuadricDecimation, 1),
        (vtkQuadricDecimation, 0.8),
        (_topology_preserving, 1),
    ):
        decimated = _decimated(full, share * most_triangles, method())
        if (
            deviation_mm(full, decimated) <= MAX_DEVIATION_MM
            and not decimated.solid_faults()
            and not crossings(decimated, part.ijk_to_lps)
        ):
            return decimated
    return full


def _topology_preserving() -> vtkDecimatePro:
    decimator = vtkDecimatePro()
    decimator.PreserveTopologyOn()
    decimator.SplittingOff()
    return decimator


def _decimated(
    full: Mesh, triangles: float, decimator: vtkQuadricDecimation | vtkDecimatePro
) -> Mesh:
    decimator.SetInputData(full.to_polydata())
    decimator.SetTargetReduction(1 - triangles / len(full.triangles))
    decimator.Update()
    return Mesh.from_polydata(decimator.GetOutput())


def deviation_mm(full: Mesh, decimated: Mesh) -> float:
    """The farthest that a vertex of either mesh lies from the other's surface."""

    def farthest_mm(source: Mesh, target: Mesh) -> float:
        moved = cKDTree(target.vertices, balanced_tree=False).query(source.vertices)[0] > 1e-3
        return float(Locator(target).distances_mm(source.vertices[moved]).max(initial=0))

    return max(farthest_mm(full, decimated), farthest_mm(decimated, full))
