"""Whether a part goes in, keeps its clearance, is thick enough and closes the defect."""

import numpy as np

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.sampling import values_at
from skull_rearrange.bone.bone_surface import BoneSurface
from skull_rearrange.checks.inspection import Inspection, one_in_each_cell, tree_of
from skull_rearrange.checks.rim import MAX_EXTRA_GAP_MM
from skull_rearrange.checks.verdicts import Check, Criterion
from skull_rearrange.completion.repair import PATH_MM
from skull_rearrange.implant.inlay import SLIVER_MM
from skull_rearrange.implant.insertion import meets_bone

CLEARANCE_TOLERANCE_MM = 0.2  # the mesh is flat between its vertices, and the bone is not
WALL_TOLERANCE_MM = 0.15
SHAVED_MM = 0.6
MAX_JAM_MM = 0.1
PATH_STEP_MM = 0.5
MIN_EDGE_MM = 0.5
THICKEST_MM = 12.0
SAMPLE_MM = 1.2
TAPER_WALLS, BEVEL_WALLS = 1.25, 2.5  # the longest tapers, in least walls
MAX_LAP_MM = 12.0  # the longest taper on a remodelled rim
MAX_OPENING_MM2 = 0.0
UNDER_MM = np.arange(0, 25, 0.5)
MIN_COVERED_PERCENT = 90.0
SAMPLE_POINTS = 10_000

CORRECT = "Correct the missing bone there, or trim the part."
CLEARANCE = Criterion("clearance_mm", "The least distance to bone", "mm", CORRECT)
INSERTION = Criterion("insertion_mm", "The deepest cut into bone on the way in", "mm", CORRECT)
WALL = Criterion("wall_mm", "The thinnest wall", "mm", CORRECT)
EDGE = Criterion("edge_mm", "The thinnest edge", "mm", CORRECT)
PAINT = "Paint the missing bone there."
OPENING = Criterion("opening_mm2", "The area of the vault left open", "sq mm", PAINT)
COVERED = Criterion("covered_percent", "The share of the defect covered", "%", PAINT)


def check_clearance(inspection: Inspection) -> Check:
    """The least distance from a vertex to the bone that stays."""
    vertices = inspection.part.mesh.vertices
    distances = inspection.near_bone.signed_distance(vertices)
    limit = inspection.settings.clearance_mm - CLEARANCE_TOLERANCE_MM
    # A spike of bone can slip between two grid points. Cutting back here takes off only a film.
    close = distances < limit
    inspection.thin_places.extend(
        vertices[close] + inspection.normals[close] * (SLIVER_MM - SHAVED_MM)
    )
    return CLEARANCE.at_least(distances.min(), limit, vertices[distances.argmin()])


def check_insertion(inspection: Inspection) -> Check:
    """How deep the part enters bone on its way out. Vertices that trail can meet nothing."""
    vertices, outward, bone = (
        inspection.part.mesh.vertices,
        inspection.part.outward,
        inspection.bone,
    )
    moves = np.outer(np.arange(0, PATH_MM, PATH_STEP_MM), outward)
    leading = np.flatnonzero(inspection.normals @ outward > -0.3)
    suspects = leading[meets_bone(bone, vertices[leading], moves)]
    depths = inspection.measures["insertion"] = np.zeros(len(vertices))
    for some in np.array_split(suspects, len(suspects) // SAMPLE_POINTS + 1):
        if len(some):
            path = (vertices[some] + moves[:, None]).reshape(-1, 3)
            inside = -BoneSurface(bone, path, 2.0).signed_distance(path)
            depths[some] = inside.reshape(len(moves), -1).max(0).clip(0)
    return INSERTION.at_most(depths.max(), MAX_JAM_MM, vertices[depths.argmax()])


def check_walls(inspection: Inspection) -> tuple[Check, Check]:
    """The thinnest wall and edge, measured straight through the part from a sample of vertices."""
    mesh, settings = inspection.part.mesh, inspection.settings
    chosen = one_in_each_cell(mesh.vertices, SAMPLE_MM)
    points, inward = mesh.vertices[chosen], -inspection.normals[chosen]
    through, met = inspection.locator.first_hits(points, inward, THICKEST_MM)
    far_side = Mesh(mesh.vertices, mesh.triangles[met]).area_vectors()
    # A ray that leaves at a slant has only cut a blunt corner.
    opposed = (far_side * inward).sum(1) > 0.5 * np.linalg.norm(far_side, axis=1)
    measured = opposed | (met < 0)
    if measured.any():
        points, inward, through = points[measured], inward[measured], through[measured]
    inspection.measures["thickness"] = through[tree_of(points).query(mesh.vertices, workers=2)[1]]

    limit = settings.min_wall_mm - WALL_TOLERANCE_MM
    thin = through < limit
    ends = points[thin], points[thin] + inward[thin] * through[thin, None]
    walls = through.copy()
    walls[np.flatnonzero(thin)[_is_taper(inspection, *ends, limit)]] = THICKEST_MM
    middles = points + inward * through[:, None] / 2
    inspection.thin_places.extend(middles[(through < MIN_EDGE_MM) | (walls < limit)])
    return (
        WALL.at_least(walls.min(), limit, middles[walls.argmin()]),
        EDGE.at_least(through.min(), MIN_EDGE_MM, middles[through.argmin()]),
    )


def _is_taper(
    inspection: Inspection, starts: np.ndarray, ends: np.ndarray, wall_mm: float
) -> np.ndarray:
    """Whether each thin place, between two LPS points on the part's faces, is a wall's taper.

    A wall must taper at its edges, but only just beside a place that holds a ball as wide as the
    wall. On a bevel of the bone the taper is longer, and longer still where it laps a thinned rim.
    """
    vertices, settings = inspection.part.mesh.vertices, inspection.settings
    to_bone_mm = np.minimum(*map(inspection.near_bone.signed_distance, (starts, ends)))
    on_bone = to_bone_mm < settings.clearance_mm + 0.9
    longest_mm = np.where(on_bone, BEVEL_WALLS, TAPER_WALLS) * settings.min_wall_mm
    longest_mm[on_bone & inspection.repair.is_remodelled(starts)] = MAX_LAP_MM
    reach_mm = longest_mm.max(initial=0) + wall_mm
    near = np.isfinite(tree_of(starts).query(vertices, distance_upper_bound=reach_mm)[0])
    centres = vertices[near] - inspection.normals[near] * wall_mm / 2
    fits = np.isinf(tree_of(vertices).query(centres, distance_upper_bound=wall_mm / 2 - 0.05)[0])
    return tree_of(centres[fits]).query(starts)[0] < longest_mm


def check_openings(inspection: Inspection) -> tuple[Check, Check]:
    """What neither part nor bone covers, beyond the rim's gap and what was asked for."""
    surface, settings, holes = inspection.surface, inspection.settings, inspection.part.holes
    wanted = surface.defect & (inspection.material.kept > 1.5)
    if len(holes):
        drilled = surface.project(holes[:, 0]).marked()
        wanted &= surface.mm_from(drilled) > settings.hole_mm / 2 + 1.5
    bare = wanted & np.isnan(inspection.top)
    # Beside the cheek bone, the wall that closes the skull lies far under the outer surface.
    under = surface.points[bare, None] - surface.lines[bare, None] * UNDER_MM[:, None]
    shielded = np.isfinite(surface.bone_height_mm) | ~surface.defect
    shielded[bare] |= (values_at(inspection.bone, under) >= 0.5).any(1)
    # Where the surface is no wall's, but a ridge's within the skull, that wall lies beyond it.
    ridge = bare & (surface.wall_mm <= 0)
    over = surface.points[ridge, None] + surface.lines[ridge, None] * UNDER_MM[:, None]
    shielded[ridge] |= (values_at(inspection.bone, over) >= 0.5).any(1)
    bare &= surface.mm_from(shielded) > settings.clearance_mm + MAX_EXTRA_GAP_MM + 1
    opening = bare & surface.vault
    inspection.measures["opening"] = inspection.projected.read(surface.mm_from(opening)).clip(0, 99)

    def widest(region: np.ndarray) -> np.ndarray | None:
        return (
            surface.points.reshape(-1, 3)[surface.mm_from(~region).argmax()]
            if region.any()
            else None
        )

    share = 100 - 100 * surface.area_mm2(bare) / max(surface.area_mm2(wanted), 1e-6)
    return (
        OPENING.at_most(surface.area_mm2(opening), MAX_OPENING_MM2, widest(opening)),
        COVERED.at_least(share, MIN_COVERED_PERCENT, widest(bare)),
    )
