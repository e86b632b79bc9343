"""What is shown about a part without being checked: uncertainty, thickening and soft tissue."""

import numpy as np
from scipy.spatial import cKDTree

from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume
from skull_rearrange.completion.repair import Defect
from skull_rearrange.implant.inlay import Material
from skull_rearrange.implant.part import Part

TISSUE_STEPS_MM = np.arange(0.25, 60, 0.5)


def surface_measures(
    part: Part, material: Material, defect: Defect, soft_tissue: Volume | None
) -> dict[str, np.ndarray]:
    """Soft tissue, uncertainty, thickening and undercut, where available.

    Returns:
        For each name, millimetres at each vertex, or NaN. The inner face repeats the outer's
        values.
    """
    surface = material.seat.surface
    cells = surface.project(part.mesh.vertices).cells
    used, cell_of_vertex = np.unique(
        np.ravel_multi_index(cells, surface.defect.shape), return_inverse=True
    )
    where = np.unravel_index(used, surface.defect.shape)
    normals = surface.normals[where]
    outer = surface.points[where] + surface.lines[where] * material.lift[where][:, None]
    on_wall = np.where(surface.wall_mm[where] > 0, 1, np.nan)
    found = {}
    if soft_tissue is not None:
        inside = values_at(
            soft_tissue, outer[:, None] + normals[:, None] * TISSUE_STEPS_MM[:, None]
        )
        found["soft_tissue"] = on_wall * 0.5 * (inside > 0.5).cumprod(1).sum(1)
    found = {name: values[cell_of_vertex] for name, values in found.items()}
    if defect.uncertainty is not None:
        band_mm = values_at(defect.uncertainty, part.mesh.vertices)
        found["uncertainty"] = np.where(band_mm > 0, band_mm, np.nan)  # 0 lies beyond its grid
    if not material.settings.is_onlay:
        found["thickened"] = _thickened_mm(material)[cells]
        found["undercut"] = _undercut_mm(part)
    return {name: values.astype(np.float32) for name, values in found.items()}


def _thickened_mm(material: Material) -> np.ndarray:
    """A map of how much thicker the wall is than the lost bone was."""
    surface = material.seat.surface
    plate = surface.defect & (surface.wall_mm > 0)
    depths_mm = np.arange(0.625, material.settings.wall_mm, 0.25)  # the outer face is only smoothed
    points = surface.points[plate, None] - surface.normals[plate, None] * depths_mm[:, None]
    added = np.zeros(plate.shape)
    added[plate] = 0.25 * (values_at(material.seat.completed, points) < 0.5).sum(1)
    return added


def _undercut_mm(part: Part) -> np.ndarray:
    """How far what was taken off stood out from the part."""
    vertices = part.mesh.vertices
    if part.undercut is None:
        return np.zeros(len(vertices))
    taken = part.undercut.vertices
    reach_mm, nearest = cKDTree(vertices, balanced_tree=False).query(taken)
    depths = np.zeros(len(vertices))
    np.maximum.at(depths, nearest, reach_mm)
    for _ in range(3):  # a few vertices are nearest to all of it, so let their neighbours share
        deepest = depths.take(part.mesh.triangles.T).max(0)
        np.maximum.at(depths, part.mesh.triangles[deepest > 0], deepest[deepest > 0, None])
    return depths
