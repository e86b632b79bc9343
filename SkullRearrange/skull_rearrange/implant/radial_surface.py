"""Finding the outer surface as a radius along each ray from the head's centre.

A surface that is held this way has no pinholes, and can be smoothed however thin its wall is.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume
from skull_rearrange.bone.head_frame import is_vault
from skull_rearrange.bone.ray_map import RayMap, exits
from skull_rearrange.completion.repair import Defect, EditedDefect, Repair
from skull_rearrange.implant import maps
from skull_rearrange.implant.outer_surface import LEAST_FACING, OuterSurface

MARGIN_MM = 14.0
RAY_STEP_MM = 0.5
RAY_STEPS_MM = np.arange(-12, 12.1, RAY_STEP_MM)
MARROW_STEPS = 13  # gaps along a ray that are shorter than this lie within one wall
OVERHANG_CELLS = 9
SMOOTHING_MM = 2.8
SMOOTHING_SLICES = 1.8
LEAST_SPAN_FACING = 0.7
BROW_MM, BROW_DEPTH_MM = 12.0, 6.0  # below the vault, and behind or before its last cell
CLIFF_MM = 1.2
LARGEST_PINHOLE_MM2 = 500.0
LAP_DEPTH_MM = 2.5  # a part that is thinner than this over bone laps it
LAP_MM = 3.0  # and may do so this far: enough for a bevel of 40 degrees
WIDEST_LAP_MM = 10.0  # on a rim that has thinned since surgery
LAP_EDGE_DEPTH_MM = 1.6  # such a lap ends here: 1.1 mm thick, with the usual clearance
HIGHEST_HEAP_MM = 6.0
FLUSH_MM = 0.8  # bone that lies no deeper than this under the contour has not thinned
NATIVE_RIM_MM = 12.0
NEW_BONE_MM = 3.0  # at its thickest
BLEND_MM = 8.0
LONG_SLOPE_MM = 0.8  # bone that is still this low at the end of the lap is no bevel


@dataclass(frozen=True, eq=False)
class RayHits:
    """What each of a chart's rays meets. Every array is a map."""

    chart: RayMap
    lost: np.ndarray  # the ray meets lost bone
    near: np.ndarray  # it passes near enough to the defect to have been read
    empty: np.ndarray  # it meets neither lost bone nor the patient's own
    found: np.ndarray  # it leaves the completed skull within the stretch that was read
    top: np.ndarray  # the radius at which it does so, or at which the nearest ray does
    bone_top: np.ndarray  # where it leaves the patient's own bone, or NaN
    cell_mm: np.ndarray
    remodelled: np.ndarray  # its bone has left the contour, so `top` is the estimate's alone
    grown: np.ndarray  # it meets only new bone, which `bone_top` leaves out

    def is_bare(self, top: np.ndarray) -> np.ndarray:
        """Where no bone lies at or just under a surface of these radii."""
        return ~(top - self.bone_top < LAP_DEPTH_MM)


def outer_surface(
    defect: Defect, repair: Repair, bone: Volume, lost_points: np.ndarray, margin_mm: float
) -> OuterSurface:
    """The smooth outer surface of the completed skull around a defect.

    Args:
        defect: One of the repair's defects.
        repair: Gives the head's frame, and the zone of remodelled bone.
        bone: The patient's bone around the defect, with its surface at 0.5.
        lost_points: (n, 3) LPS centres of the defect's voxels of lost bone.
        margin_mm: How far the surface reaches beyond them.
    """
    chart = RayMap.around(
        np.linalg.inv(repair.lps_to_head)[:3, 3], lost_points, maps.CELL_MM, margin_mm
    )
    hits = _cast_rays(chart, defect, repair, bone, lost_points, margin_mm)
    vault = is_vault(chart.rays() @ repair.lps_to_head[:3, :3].T)
    top, wall = _close_pinholes(hits, vault, _erased_cells(hits, defect))
    opening = _opening(hits, top)
    rim_mm = LAP_MM + maps.cells_inside(opening & (wall | hits.lost)) * hits.cell_mm
    # A sound rim sets the part's height, whereas a remodelled one is lapped at the contour.
    level = np.where(hits.remodelled & ~hits.is_bare(top), top, hits.bone_top)
    top = _meet_bone(top, level, wall & (rim_mm < 0.5), rim_mm)
    radius, wall = _smooth_wall(top, wall, hits.near, repair.bone.spacing.max())
    return OuterSurface(
        chart,
        height_mm=radius,
        cell_mm=radius * chart.cell_angles(),
        bone_height_mm=hits.bone_top,
        defect=opening & hits.is_bare(top),
        vault=vault,
        wall_mm=maps.cells_inside(wall & (vault | _brow(hits, top, wall & vault))) * hits.cell_mm,
        rim_mm=np.maximum(rim_mm, _lap_mm(hits, radius, opening & wall)),
        remodelled=hits.remodelled,
        grown=hits.grown,
    )


def _cast_rays(
    chart: RayMap,
    defect: Defect,
    repair: Repair,
    bone: Volume,
    lost_points: np.ndarray,
    margin_mm: float,
) -> RayHits:
    outermost, angles = chart.outermost(lost_points), chart.cell_angles()
    lost = outermost > 0
    # Where a cut crosses a sinus aslant, some rays hold only the inner wall's lost bone.
    expected = maps.nearest_fill(ndimage.maximum_filter(outermost, OVERHANG_CELLS), lost)
    from_lost_mm = maps.cells_from(lost) * expected * angles
    near = ndimage.binary_fill_holes(from_lost_mm < margin_mm)
    radii = expected[near, None] + RAY_STEPS_MM
    points = chart.centre + chart.rays()[near, None] * radii[..., None]

    own = values_at(bone, points)
    whole, spanned = own.copy(), from_lost_mm[near] < 1.5
    whole[spanned] = np.maximum(own[spanned], values_at(defect.completed, points[spanned]))
    middle = len(RAY_STEPS_MM) // 2 - 4  # of the wall
    on_rim = repair.is_remodelled(points[:, middle])
    estimated = values_at(defect.completed, points[on_rim])
    on_rim[on_rim.copy()] = has_wall = (estimated > 0.5).any(1)
    whole[on_rim] = estimated[has_wall]
    solid = ndimage.grey_closing(whole > 0.5, (1, MARROW_STEPS))
    # Of several walls, such as the temple and the arch outside it, take the lost bone's own.
    outer = exits(whole, radii, np.where(solid[:, 1:], np.inf, np.abs(RAY_STEPS_MM[:-1])))
    below = radii[:, :-1] < (outer + np.where(on_rim, HIGHEST_HEAP_MM, RAY_STEP_MM))[:, None]
    top, bone_top = np.full((2, *chart.shape), np.nan)
    top[near] = outer
    bone_top[near] = exits(own, radii, np.where(below, -radii[:, :-1], np.inf))
    empty, remodelled = np.zeros((2, *chart.shape), bool)
    empty[near], remodelled[near] = ~solid.any(1), on_rim
    found = np.isfinite(top)
    top = maps.nearest_fill(top, found) if found.any() else expected
    cell_mm = ndimage.gaussian_filter(expected, 3) * angles
    grown = np.zeros(chart.shape, bool)
    if repair.new_bone is not None:
        # The rim itself may reach into the zone of new bone. It is near sound bone, and thick.
        is_flush = top - bone_top < FLUSH_MM
        is_thin = np.zeros(chart.shape, bool)
        is_thin[near] = own.sum(1) * RAY_STEP_MM < NEW_BONE_MM
        is_thin &= top - bone_top < LAP_DEPTH_MM  # or the part can simply lap it
        grown[near] = values_at(repair.new_bone, points[:, middle]) > 0.5
        grown &= (maps.cells_from(is_flush & ~grown) * cell_mm > NATIVE_RIM_MM) | is_thin
        grown &= ~is_flush
        bone_top[grown] = np.nan
    return RayHits(chart, lost, near, empty, found, top, bone_top, cell_mm, remodelled, grown)


def _erased_cells(hits: RayHits, defect: Defect) -> np.ndarray:
    """Where the user erased right through the lost bone."""
    if not isinstance(defect, EditedDefect):
        return np.zeros(hits.chart.shape, bool)
    return (maps.cells_from(hits.chart.outermost(defect.erased) > 0) < 2) & hits.empty


def _close_pinholes(
    hits: RayHits, vault: np.ndarray, erased: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The radii with small openings of the estimate spanned, and where they are a wall's."""
    top, angles = hits.top, hits.chart.cell_angles()
    sound = hits.found & (_facing(ndimage.gaussian_filter(top, 0.8), angles) > LEAST_FACING)
    outside = ~vault | erased | ~hits.near
    pinholes = _small_islands(~sound & vault & ~erased, hits.cell_mm, beside=outside)
    # A pinhole's own slanted sides must not pull the surface down.
    sides = (maps.cells_from(pinholes & hits.empty) <= 2) & hits.is_bare(top)
    spanned = maps.solve_poisson(top, pinholes | sides)
    # A steep span bridges a hollow, such as that behind the cheek bone, and closes no opening.
    # Where rays meet nothing it may be steeper, but not a fin that stands out from the wall.
    pinholes &= _facing(spanned, angles) > np.where(hits.found, LEAST_SPAN_FACING, LEAST_FACING)
    wall = (sound | pinholes) & (maps.cells_from(erased) > 3)
    return np.where(pinholes | sides, spanned, top), wall


def _brow(hits: RayHits, top: np.ndarray, vault_wall: np.ndarray) -> np.ndarray:
    """Where the vault's wall runs on over an orbit's rim, before it turns into the orbit."""
    if not vault_wall.any():
        return vault_wall
    near = maps.cells_from(vault_wall) * hits.cell_mm < BROW_MM
    level = np.abs(top - maps.nearest_fill(top, vault_wall)) < BROW_DEPTH_MM
    gentle = (
        _facing(ndimage.gaussian_filter(top, 0.8), hits.chart.cell_angles()) > LEAST_SPAN_FACING
    )
    brow = ndimage.binary_opening(vault_wall | near & level & gentle & hits.found, iterations=2)
    return ndimage.binary_propagation(vault_wall, mask=vault_wall | brow)


def _opening(hits: RayHits, top: np.ndarray) -> np.ndarray:
    """The bare regions that hold some of this defect's lost bone."""
    bare = hits.is_bare(top) & (hits.found | hits.empty)
    labels = ndimage.label(bare)[0]
    return bare & np.isin(labels, labels[hits.lost])


def _lap_mm(hits: RayHits, radius: np.ndarray, opening: np.ndarray) -> np.ndarray:
    """Millimetres inside the opening and the thinned rim around it that the part can lap."""
    depth_mm = np.nan_to_num(radius - hits.bone_top, nan=LAP_DEPTH_MM).clip(0, LAP_DEPTH_MM)
    lap = hits.remodelled & (ndimage.gaussian_filter(depth_mm, 1.5) > LAP_EDGE_DEPTH_MM)
    lap &= maps.cells_from(opening) * hits.cell_mm < WIDEST_LAP_MM
    return maps.cells_inside(ndimage.binary_propagation(opening, mask=opening | lap)) * hits.cell_mm


def _meet_bone(
    top: np.ndarray, bone_top: np.ndarray, beyond: np.ndarray, rim_mm: np.ndarray
) -> np.ndarray:
    """Bring the surface down to a thinned rim where the part must end, so that no step is left."""
    beyond = beyond & (top - bone_top < LAP_DEPTH_MM)
    if not (ring := beyond & (rim_mm > -1.5)).any():
        return top
    drop = maps.local_mean(top - bone_top, ring, 2.0)
    # On a long slope any lap would be a feather, so there the part goes down to end flush.
    drop = np.minimum(drop * (drop / LONG_SLOPE_MM).clip(1, 2), LAP_DEPTH_MM)
    drop = ndimage.gaussian_filter(maps.nearest_fill(drop, ring), 2.0)
    lowered = top - drop * np.exp(-(((rim_mm - LAP_MM).clip(0) / BLEND_MM) ** 2))
    return np.where(beyond, bone_top, np.fmax(lowered, bone_top))


def _smooth_wall(
    top: np.ndarray, wall: np.ndarray, near: np.ndarray, slice_mm: float
) -> tuple[np.ndarray, np.ndarray]:
    """The smoothed radii, and the wall less its cliffs, where smoothing would leave the bone."""
    sigma_mm = max(SMOOTHING_MM, SMOOTHING_SLICES * slice_mm)
    stays = np.abs(maps.smoothed(top, wall, sigma_mm) - top) < max(CLIFF_MM, slice_mm)
    wall = wall & (stays | (maps.cells_from(~wall & near) > sigma_mm * 1.5))
    return maps.smoothed(top, wall, sigma_mm), wall


def _facing(radius: np.ndarray, angles: np.ndarray) -> np.ndarray:
    return 1 / np.hypot(1, np.hypot(*np.gradient(radius)) / (radius * angles))


def _small_islands(region: np.ndarray, cell_mm: np.ndarray, beside: np.ndarray) -> np.ndarray:
    """The region's small pieces, but for those that mostly border on `beside`."""
    labels, count = ndimage.label(region)
    areas_mm2 = np.bincount(labels[region], cell_mm[region] ** 2, count + 1)
    outline = region & ndimage.binary_dilation(~region)
    open_share = np.bincount(labels[outline], ndimage.binary_dilation(beside)[outline], count + 1)
    open_share = open_share / np.bincount(labels[outline], minlength=count + 1).clip(1)
    return region & ((areas_mm2 < LARGEST_PINHOLE_MM2) & (open_share < 0.2))[labels]
