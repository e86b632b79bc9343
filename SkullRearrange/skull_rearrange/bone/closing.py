"""Closing a skull's surface as other programs save it, where its inside is not in doubt."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from vtkmodules.vtkCommonDataModel import vtkPolyData
from vtkmodules.vtkFiltersCore import vtkPolyDataNormals, vtkStaticCleanPolyData, vtkTriangleFilter

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.errors import InputError

SAME_POINT_MM = 0.01
SMALL_GAP_MM, SMALL_GAP_EDGES = 10.0, 6  # either makes a gap that of a few missing triangles
MOST_GAP_EDGES = 0.1  # for each triangle
FLAT_MM = 1.5  # smoothing leaves a cut end a little wavy


@dataclass(frozen=True, eq=False)
class ClosedSurface:
    """A surface in LPS that has an inside, with notes on what was added to it."""

    mesh: Mesh
    cut_ends: tuple[np.ndarray, ...] = ()  # the outward unit normal of each, the largest first
    notes: tuple[str, ...] = ()


def triangles_of(model: vtkPolyData) -> Mesh:
    """A model's polygons and triangle strips as triangles, without its lines and points."""
    triangles = vtkTriangleFilter()
    triangles.SetInputData(model)
    triangles.PassLinesOff()
    triangles.PassVertsOff()
    triangles.Update()
    return Mesh.from_polydata(triangles.GetOutput())


def closed(surface: Mesh) -> ClosedSurface:
    """Join doubled points, turn all triangles one way, and cap small gaps and flat ends.

    Each cap is a fan. That encloses the right space even for a ring or a concave outline, where
    overlapping parts cancel, and vtkFillHolesFilter leaves outlines that touch open.
    """
    if not (rims := _open_edges(surface)).nnz:
        return ClosedSurface(surface)
    if (rims := _open_edges(surface := _joined(surface))).nnz and (rims.data % 2 == 0).any():
        rims = _open_edges(surface := _facing_outward(surface))
    starts, ends = rims.row.repeat(rims.data), rims.col.repeat(rims.data)
    if not len(starts):
        return ClosedSurface(surface)
    outlines = sparse.csgraph.connected_components(rims, directed=False)[1][starts]
    _, outlines, counts = np.unique(outlines, return_inverse=True, return_counts=True)
    points = np.split(surface.vertices[starts[outlines.argsort()]], counts.cumsum()[:-1])
    is_small = np.array([len(p) <= SMALL_GAP_EDGES or _span(p) <= SMALL_GAP_MM for p in points])
    if counts[is_small].sum() > MOST_GAP_EDGES * len(surface.triangles):
        raise InputError("the surface is not closed, since its triangles do not meet: remesh it.")
    large = sorted((points[index] for index in np.flatnonzero(~is_small)), key=_span, reverse=True)
    cut_ends = tuple(_cut_end(outline, surface) for outline in large)
    notes = []
    if is_small.any():
        notes.append(f"Small gaps in the surface were closed: {is_small.sum()}.")
    if cut_ends:
        notes.append("The surface is open at a flat end, as where a scan stops, and was capped.")
    fans = np.column_stack([ends, starts, len(surface.vertices) + outlines])
    vertices = np.vstack([surface.vertices, [outline.mean(0) for outline in points]])
    mesh = Mesh(vertices, np.vstack([surface.triangles, fans]))
    return ClosedSurface(mesh, cut_ends, tuple(notes))


def _open_edges(surface: Mesh) -> sparse.coo_matrix:
    """For two vertices, how many more triangles run from the first to the second than back."""
    starts, ends = surface.triangles.ravel(), surface.triangles[:, [1, 2, 0]].ravel()
    shape = (len(surface.vertices),) * 2
    uses = sparse.csr_matrix((np.ones(len(starts), np.int32), (starts, ends)), shape)
    return (uses - uses.T).maximum(0).tocoo()


def _joined(surface: Mesh) -> Mesh:
    clean = vtkStaticCleanPolyData()
    clean.SetInputData(surface.to_polydata())
    clean.ToleranceIsAbsoluteOn()
    clean.SetAbsoluteTolerance(SAME_POINT_MM)
    clean.Update()
    return Mesh.from_polydata(clean.GetOutput())


def _facing_outward(surface: Mesh) -> Mesh:
    normals = vtkPolyDataNormals()
    normals.SetInputData(surface.to_polydata())
    normals.SplittingOff()
    normals.NonManifoldTraversalOff()
    normals.AutoOrientNormalsOn()
    normals.Update()
    return Mesh.from_polydata(normals.GetOutput())


def _span(points: np.ndarray) -> float:
    return float(np.linalg.norm(np.ptp(points, axis=0)))


def _cut_end(outline: np.ndarray, surface: Mesh) -> np.ndarray:
    """An opening's outward normal. It must lie in a plane with the whole surface on one side."""
    centre = outline.mean(0)
    normal = np.linalg.svd(outline - centre, full_matrices=False)[2][-1]
    heights = surface.vertices @ normal - centre @ normal
    beyond = min(heights.max(), -heights.min())
    if max(np.abs((outline - centre) @ normal).max(), beyond) > FLAT_MM:
        place = ", ".join(f"{mm:.0f}" for mm in centre)
        raise InputError(
            f"the surface is not closed: it is open over {_span(outline):.0f} mm at LPS ({place}). "
            "Close it, as with Fill holes in Slicer's Surface Toolbox, or give the CT or mask."
        )
    return normal if heights.max() < -heights.min() else -normal
