"""An onlay: a sheet of even thickness that spans the defect, with a flange on the bone.

A sheet is thinner than a voxel of the inlay's grid, so it is meshed on the surface's own cells, cut
along its outline and holes there, and then given its thickness along the normals.
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.polylines import unit_vectors
from neural_anatomy.core.volume import Volume
from skull_rearrange.implant import maps
from skull_rearrange.implant.footing import Footing, find_footing, in_the_way
from skull_rearrange.implant.inlay import Material
from skull_rearrange.implant.insertion import frame_around
from skull_rearrange.implant.outer_surface import OuterSurface
from skull_rearrange.implant.part import Part
from skull_rearrange.implant.screws import Ground, as_holes, points_at, spread_round
from skull_rearrange.implant.subdivision import edges_of, outline_edges, split_edges, unique_edges

SPRING_MM = 0.5  # a sheet may spring open this far on its way on
FREE_DRAFT = 0.3  # cosine between the sheet's normal and the way off
CORNER_MM = 2.5  # the least radius of the outline's corners
ROUND_SCREW_MM = 1.5  # of sheet between a proposed screw's hole and the edge
LEAST_FROM_OPENING_MM = 2.5  # of a proposed screw


def shape_onlay(material: Material, soft_tissue: Volume | None) -> Part | None:
    """Lay a sheet over the defect, and cut its screw holes and perforations.

    Args:
        material: The seat, and what the user asked for.
        soft_tissue: From the CT, if there is one: it shows the air cells.

    Returns:
        The part, or None if nothing of it is left.
    """
    seat, settings, surface = material.seat, material.settings, material.seat.surface
    covered = surface.mm_from(surface.defect) < settings.flange_mm + 5
    covered &= (surface.wall_mm > 0) & (material.kept > 0)
    if not covered.any():
        return None
    lifted = (surface.points + surface.lines * material.lift[..., None])[covered]
    to_remove = in_the_way(seat, lifted, seat.axes[2], grown=True)
    footing = find_footing(seat, material.lift, to_remove, settings.bridge_mm)
    outward = _way_off(footing, settings.flange_mm)
    inside_mm = _outline_mm(footing, outward, material)

    ground = Ground.of(footing, settings.bite_mm, soft_tissue)
    if (given := material.edits.screws) is None:
        allowed = ground.safe & (inside_mm > settings.screw_hole_mm / 2 + ROUND_SCREW_MM)
        allowed &= footing.from_rim_mm > LEAST_FROM_OPENING_MM
        track_mm = max(settings.flange_mm / 2, settings.flange_mm - 4)
        uv = spread_round(
            surface, footing.from_rim_mm - track_mm, allowed, settings.fixing_spacing_mm
        )
    else:
        uv = surface.project(given).uv
    screws = ground.screws_at(uv, proposed=given is None)
    holes = material.holes.copy()
    holes[:, 0] = points_at(footing.underside, surface.project(holes[:, 0]).uv)

    def field_mm(uv: np.ndarray) -> np.ndarray:
        points, field = points_at(footing.underside, uv), maps.read(inside_mm, uv)
        for cut, width_mm in (
            (as_holes(screws), settings.screw_hole_mm),
            (holes, settings.hole_mm),
        ):
            from_centre_mm = cKDTree(cut[:, 0]).query(points, distance_upper_bound=width_mm + 2)[0]
            field = np.minimum(field, from_centre_mm - width_mm / 2)
        return field

    if not (mesh := sheet_mesh(footing.underside, field_mm, settings.sheet_mm)):
        return None
    return Part(mesh, outward, undercut_mm3=0.0, holes=holes, to_remove=to_remove, screws=screws)


def _way_off(footing: Footing, flange_mm: float) -> np.ndarray:
    """The direction in which the least of the flange is hooked round the skull."""
    surface = footing.surface
    normals = surface.normals[
        (footing.bearing | footing.opening) & (footing.from_rim_mm < flange_mm)
    ]
    normals = normals[:: len(normals) // 3000 + 1]
    frame = frame_around(unit_vectors(normals.mean(0)), normals)
    tilts = np.mgrid[-0.5:0.51:0.05, -0.5:0.51:0.05].reshape(2, -1).T
    ways = unit_vectors(np.column_stack([tilts, np.ones(len(tilts))]) @ frame)
    hooked = ((FREE_DRAFT - normals @ ways.T).clip(0) ** 2).mean(0)
    return ways[(hooked + 1e-4 * (tilts**2).sum(1)).argmin()]


def _outline_mm(footing: Footing, outward: np.ndarray, material: Material) -> np.ndarray:
    """A map of the signed distance to the sheet's edge, positive inside."""
    surface, flange_mm = footing.surface, material.settings.flange_mm
    free = np.pad(footing.reachable(outward, 0.6 * SPRING_MM)[3:-3, 3:-3], 3)  # it ends on the map
    core = surface.mm_from(~free) > CORNER_MM
    # A flange grows from the rim, and never reaches round a cliff, as onto the cheek bone.
    steps = int(1.5 * flange_mm / surface.cell_mm.min())
    core = ndimage.binary_dilation(core & (footing.from_rim_mm < 0), iterations=steps, mask=core)
    labels = ndimage.label(core)[0]
    core &= labels == np.bincount(labels.ravel(), (core & surface.defect).ravel()).argmax()
    region = free & (surface.mm_from(core) <= CORNER_MM + 1) & (footing.from_rim_mm < flange_mm)
    inside_mm = ndimage.gaussian_filter(maps.cells_inside(region), 1.5) * surface.cell_mm
    return np.minimum.reduce([inside_mm, maps.cells_inside(free), material.kept])


def sheet_mesh(
    underside: OuterSurface, field_mm: Callable[[np.ndarray], np.ndarray], thickness_mm: float
) -> Mesh | None:
    """The largest piece of a closed sheet that lies on a surface, or None if it is empty.

    Args:
        underside: The sheet's inner face.
        field_mm: For rows and columns (2, n), the distance to the sheet's edge, positive inside.
        thickness_mm: Along the surface's normals.
    """
    shape = underside.defect.shape
    uv = np.indices(shape, float).reshape(2, -1).T
    index = np.arange(len(uv)).reshape(shape)
    a, b, c, d = (
        each.ravel() for each in (index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:])
    )
    triangles = np.vstack([np.column_stack([a, b, c]), np.column_stack([a, c, d])])
    field = field_mm(uv.T)
    triangles = triangles[field[triangles].max(1) > -1]
    edges = edges_of(triangles)
    # Halving the cells along the edges keeps the holes round.
    near_edge = np.abs(field[edges].mean(1)) < 0.6
    uv, triangles = split_edges(uv, triangles, unique_edges(edges[near_edge]))

    field = field_mm(uv.T)
    field = np.copysign(np.abs(field).clip(0.02), field)  # so that no two vertices coincide
    edges = edges_of(triangles)
    edges = unique_edges(edges[field[edges].prod(1) < 0])
    start, end = field[edges.T]
    uv, triangles = split_edges(uv, triangles, edges, start / (start - end))
    triangles = triangles[(np.r_[field, np.zeros(len(edges))][triangles] >= 0).all(1)]
    if not len(triangles):
        return None

    inner = points_at(underside, uv.T)
    normals = np.stack([maps.read(each, uv.T) for each in np.moveaxis(underside.normals, -1, 0)], 1)
    outer, top = inner + thickness_mm * unit_vectors(normals), len(inner)
    start, end = outline_edges(triangles).T
    sides = np.column_stack([start, end, end + top, start, end + top, start + top]).reshape(-1, 3)
    faces = np.vstack([triangles[:, ::-1], triangles + top, sides])
    return Mesh(np.vstack([inner, outer]).astype(np.float32), faces).largest_piece()
