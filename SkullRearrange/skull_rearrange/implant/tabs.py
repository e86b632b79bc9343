"""What fixes an inlay: tabs on the bone, paired suture holes, and a bridge over a strip."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from neural_anatomy.core.polylines import unit_vectors
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume
from skull_rearrange.bone.morphology import dilate
from skull_rearrange.implant import maps, modifications
from skull_rearrange.implant.footing import Footing, find_footing, in_the_way
from skull_rearrange.implant.inlay import STEP_MM, Material, fitted_field, solid_mesh
from skull_rearrange.implant.part import Part, Screw
from skull_rearrange.implant.screws import Ground, as_holes, points_at, spread_round
from skull_rearrange.implant.sculpting import bell

ROUND_SCREW_MM = 3.0  # of tab on each side of its hole
SCREW_FROM_RIM_MM, NEAREST_MM, FARTHEST_MM = 6.0, 3.5, 11.0  # on the sound bone
ROOT_MM, FULL_ROOT_MM = 9.0, 2.0  # within the defect: where a tab has run out, and starts to
LIFTED_MM, LEAST_DRAFT = 0.3, 0.1  # the latter is the cosine between the bone and the way out
LONGEST_MM = 32.0
ROUNDING_MM = 0.8
JOINT_MM = 0.8  # under the outer face, where a tab is joined to the part
SUTURE_MM, SUTURE_PAIR_MM, SUTURE_FROM_RIM_MM = 2.0, 6.0, 5.0


def with_fixation(part: Part, material: Material, soft_tissue: Volume | None) -> Part:
    """The inlay with the tabs, suture holes or bridge that it is to have, if any.

    Args:
        part: The plain inlay, from `shape_part`. Its mesh becomes the result's `body`.
        material: What it was made from.
        soft_tissue: From the CT, if there is one: it shows the air cells.
    """
    settings = material.settings
    if settings.fixation == "none" and material.pieces == 1:
        return part
    field, screws, metal = undrilled_field(part, material, soft_tissue)
    to_remove = np.unique(np.concatenate([part.to_remove, metal]), axis=0)
    fixed = replace(part, body=part.mesh, screws=screws, to_remove=to_remove)
    if settings.fixation == "sutures":
        fixed = replace(fixed, sutures=suture_holes(material, part.holes))
    modifications.drill(field, part.holes, settings.hole_mm)
    modifications.drill(field, fixed.sutures, SUTURE_MM)
    modifications.drill(field, as_holes(fixed.screws), settings.screw_hole_mm, settings.tab_mm + 1)
    mesh = solid_mesh(field)
    assert mesh, "the plain part is in it"
    return replace(fixed, mesh=mesh)


def undrilled_field(
    part: Part, material: Material, soft_tissue: Volume | None
) -> tuple[Volume, tuple[Screw, ...], np.ndarray]:
    """An inlay's field with any tabs and bridge, its screws, and the hardware in the tabs' way."""
    field, wider = fitted_field(material, part.slivers)[0], material.wider
    if not wider:
        return field, (), np.empty((0, 3))
    footing = find_footing(wider.seat, wider.lift, part.to_remove, wider.settings.bridge_mm)
    plan_mm, screws = _plan(footing, wider, part.outward, soft_tissue)
    if not (plan_mm > 0).any():
        return field, screws, np.empty((0, 3))
    under = footing.underside.points[plan_mm > -1]
    metal = in_the_way(wider.seat, under, part.outward, grown=False)
    return _with_tabs(field, footing, plan_mm, wider), screws, metal


def _plan(
    footing: Footing, material: Material, outward: np.ndarray, soft_tissue: Volume | None
) -> tuple[np.ndarray, tuple[Screw, ...]]:
    """A map of the signed distance to the outline of the tabs and the bridge, and the screws."""
    surface, settings = footing.surface, material.settings
    plan_mm = np.full(surface.defect.shape, -modifications.FAR_MM)
    free = footing.reachable(outward, LIFTED_MM) & (material.kept > 0)
    free &= footing.opening | (surface.normals @ outward > LEAST_DRAFT)
    if material.pieces > 1:
        strip = (footing.from_rim_mm < 0) & ~footing.opening
        strip = surface.mm_from(surface.mm_from(~strip) > 1.5) < ROOT_MM + 8
        bridge = strip & (footing.from_rim_mm < -5) & free
        plan_mm = ndimage.gaussian_filter(maps.cells_inside(bridge), 2.0) * surface.cell_mm
    if settings.fixation != "tabs":
        return plan_mm, ()

    inside_mm = surface.mm_from(~(surface.defect & free))
    if not inside_mm.any():
        return plan_mm, ()
    half_width_mm = settings.screw_hole_mm / 2 + ROUND_SCREW_MM
    cells = np.indices(free.shape)
    rooted = inside_mm >= min(ROOT_MM - 2, inside_mm.max())
    roots = np.array([maps.nearest_fill(along, rooted) for along in cells])
    ground = Ground.of(footing, settings.bite_mm, soft_tissue)
    if (given := material.edits.screws) is None:
        room_mm = surface.mm_from(~free)
        allowed = ground.safe & (surface.mm_from(rooted) < LONGEST_MM)
        allowed &= (footing.from_rim_mm > NEAREST_MM) & (footing.from_rim_mm < FARTHEST_MM)
        for share in np.linspace(0, 1, 6):
            allowed &= maps.read(room_mm, cells + share * (roots - cells)) > half_width_mm + 0.5
        off_track_mm = footing.from_rim_mm - SCREW_FROM_RIM_MM
        uv = spread_round(surface, off_track_mm, allowed, settings.fixing_spacing_mm)
    else:
        uv = surface.project(given).uv
    for end in uv.T:
        run = roots[:, round(end[0]), round(end[1])] - end
        offsets = np.moveaxis(cells, 0, -1) - end
        share = (offsets @ run / max(run @ run, 1e-6)).clip(0, 1)
        from_line_mm = np.linalg.norm(offsets - share[..., None] * run, axis=-1) * surface.cell_mm
        plan_mm = np.maximum(plan_mm, half_width_mm - from_line_mm)
    return np.minimum(plan_mm, material.kept), ground.screws_at(uv, proposed=given is None)


def _with_tabs(body: Volume, footing: Footing, plan_mm: np.ndarray, material: Material) -> Volume:
    """The body's field on a larger grid, joined with a slab on the footing within the plan."""
    surface, underside, tab_mm = footing.surface, footing.underside, material.settings.tab_mm
    within_mm = -maps.cells_inside(~surface.defect) * surface.cell_mm
    ramp = bell((within_mm - FULL_ROOT_MM) / (ROOT_MM - FULL_ROOT_MM))
    thickness_mm = (tab_mm + JOINT_MM / 2) * ramp - JOINT_MM / 2
    # Where the body lies just under a tab, the two are joined.
    joint = surface.points + surface.lines * (material.lift - JOINT_MM)[..., None]
    over_body = values_at(body, joint, outside=-STEP_MM)
    joint_mm = underside.height_mm - surface.height_mm - material.lift + JOINT_MM

    planned = plan_mm > -1.5
    layers = np.arange(-2.5, tab_mm + 1.5, 0.5)[:, None, None]
    around = (underside.points[planned] + layers * surface.normals[planned]).reshape(-1, 3)
    ijk, size = np.rint(body.to_ijk(around)).astype(int), np.array(body.voxels.shape[::-1])
    before, after = (3 - ijk.min(0)).clip(0), (ijk.max(0) + 4 - size).clip(0)
    shift = np.eye(4)
    shift[:3, 3] = -before
    voxels = np.pad(body.voxels, np.column_stack([before, after])[::-1], constant_values=-STEP_MM)
    field = Volume(voxels, body.ijk_to_lps @ shift)
    near = np.zeros(voxels.shape, bool)
    near[tuple((ijk + before).T[::-1])] = True
    near = dilate(near, 1)

    projected = underside.project(field.centres(near))
    above_mm = -projected.depth_mm
    to_top_and_side = np.array([projected.read(thickness_mm) - above_mm, projected.read(plan_mm)])
    rounded = ROUNDING_MM - np.hypot(*(ROUNDING_MM - to_top_and_side).clip(0))
    joined = np.minimum(projected.read(over_body), above_mm + projected.read(joint_mm))
    voxels[near] = np.maximum(voxels[near], np.minimum(rounded, np.maximum(above_mm, joined)))
    return field


def suture_holes(material: Material, other_holes: np.ndarray) -> np.ndarray:
    """(n, 2, 3): the centres and axes of holes in pairs along the rim, clear of `other_holes`."""
    surface, settings = material.seat.surface, material.settings
    # Over a lapped rim there is bone under the part, and no way through for a needle.
    bare = surface.defect & np.isnan(surface.bone_height_mm) & (surface.wall_mm > 0)
    inside_mm = np.minimum(maps.cells_inside(bare) * surface.cell_mm, material.kept)
    inside_mm = ndimage.gaussian_filter(inside_mm, 2.0)
    off_track_mm = inside_mm - SUTURE_FROM_RIM_MM - settings.clearance_mm
    along = unit_vectors(np.stack(np.gradient(inside_mm)[::-1], -1) * (1, -1))
    halves = np.moveaxis(along, -1, 0) * SUTURE_PAIR_MM / 2 / surface.cell_mm
    ends = np.indices(bare.shape) + np.array([halves, -halves])
    taken = surface.project(other_holes[:, 0]).marked()
    room_mm = surface.mm_from(taken) - (settings.hole_mm + SUTURE_MM) / 2 - settings.min_wall_mm
    allowed = np.abs(off_track_mm) < 1
    for end in ends:
        allowed &= (maps.read(off_track_mm, end) > -1) & (maps.read(room_mm, end) > 1)
    rows, columns = spread_round(surface, off_track_mm, allowed, settings.fixing_spacing_mm).astype(
        int
    )
    uv = ends[:, :, rows, columns].transpose(1, 2, 0).reshape(2, -1)
    lifted = replace(surface, height_mm=surface.height_mm + material.lift)
    axes = lifted.normals[maps.nearest_cells(uv, bare.shape)]
    return np.stack([points_at(lifted, uv), axes], 1)
