"""The optional changes to a part: trimming, keeping away, and holes."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from neural_anatomy.core import grids
from neural_anatomy.core.polylines import arc_lengths, resample
from neural_anatomy.core.volume import Volume, check_points
from neural_anatomy.errors import InputError
from skull_rearrange.implant import maps
from skull_rearrange.implant.outer_surface import OuterSurface
from skull_rearrange.part_settings import ShapeSettings

CURVE_STEP_MM = 0.3
MOST_CURVE_POINTS = 10_000
FAR_MM = 50.0
CURVE_RANGE_MM = 25.0  # above or below the surface: a curve that is farther passes the part by
NOTCH_DEPTH_MM = 8.0  # a catheter that lies deeper runs under the part
NOTCH_CLEARANCE_MM = 2.0
HOLE_REACH_MM = 25.0  # along its axis, to either side of the outer surface


def along_curve(curve: np.ndarray) -> np.ndarray:
    """Closely spaced points along a polyline (n, 3)."""
    return resample(curve, max(CURVE_STEP_MM, arc_lengths(curve)[-1] / MOST_CURVE_POINTS))


def kept_map(surface: OuterSurface, trims: Sequence[np.ndarray]) -> np.ndarray:
    """A map of the signed distance in mm to the trim curves, positive where the part is kept.

    Each curve is closed, is given as LPS points (n, 3), and takes off the part's smaller side.
    """
    kept = np.full(surface.defect.shape, FAR_MM)
    cells = np.indices(kept.shape).reshape(2, -1).T
    for curve in trims:
        outline = surface.project(along_curve(np.vstack([curve, curve[:1]]))).uv.T
        inside = maps.inside_outline(np.stack([outline[:-1], outline[1:]], 1), kept.shape)
        if surface.area_mm2(surface.defect & inside) < surface.area_mm2(surface.defect & ~inside):
            inside = ~inside
        near = cKDTree(outline).query(cells, distance_upper_bound=FAR_MM / 2)[0]
        distance_mm = (near.reshape(kept.shape) * surface.cell_mm).clip(max=FAR_MM)
        kept = np.minimum(kept, np.where(inside, distance_mm, -distance_mm))
    return kept


def keep_away_map(surface: OuterSurface, curves: Sequence[np.ndarray], gap_mm: float) -> np.ndarray:
    """As `kept_map`, for a gap beside open curves. What they cut off a part is dropped."""
    if not curves:
        return np.full(surface.defect.shape, FAR_MM)
    projected = surface.project(np.vstack([along_curve(curve) for curve in curves]))
    uv = projected.uv.T[np.abs(projected.depth_mm) < CURVE_RANGE_MM]
    cells = np.moveaxis(np.indices(surface.defect.shape), 0, -1)
    near = cKDTree(uv).query(cells, distance_upper_bound=FAR_MM)[0] * surface.cell_mm
    kept = near.clip(max=FAR_MM) - gap_mm
    dropped = np.zeros(kept.shape, bool)
    labels, count = ndimage.label(surface.defect)
    for label in range(1, count + 1):
        pieces = ndimage.label((labels == label) & (kept > 0))[0]
        dropped |= (pieces > 0) & (
            pieces != np.bincount(pieces.ravel(), pieces.ravel() > 0).argmax()
        )
    if not dropped.any():
        return kept
    # A flange goes with the piece that it lies beside.
    dropped = maps.nearest_fill(dropped, surface.defect & (kept > 0))
    return np.minimum(np.where(dropped, -np.abs(kept), kept), -maps.cells_inside(dropped) * 2)


def notch_map(surface: OuterSurface, catheters: np.ndarray) -> np.ndarray:
    """As `kept_map`, for a slot from each catheter that crosses the part to the nearest edge.

    `catheters` are the LPS points (n, 3) of their voxels.
    """
    projected = surface.project(catheters)
    crossing = (projected.depth_mm > -1) & (projected.depth_mm < NOTCH_DEPTH_MM)
    crossing &= projected.rim_mm > -NOTCH_CLEARANCE_MM
    slots = surface.project(catheters[crossing]).marked()
    labels, count = ndimage.label(ndimage.binary_dilation(slots, iterations=2))
    outside = np.argwhere(surface.rim_mm < -1)
    for label in range(1, count + 1):
        cells = np.argwhere(slots & (labels == label))
        distances, nearest = cKDTree(outside).query(cells)
        move = outside[nearest[distances.argmax()]] - cells[distances.argmax()]
        swept = cells[:, None] + np.linspace(0, 1, int(2 * distances.max()) + 2)[:, None] * move
        slots[maps.nearest_cells(swept.reshape(-1, 2).T, slots.shape)] = True
    return (
        ndimage.gaussian_filter(surface.mm_from(slots).clip(max=FAR_MM), 0.7) - NOTCH_CLEARANCE_MM
    )


def checked_trims(
    trims: Sequence[np.ndarray], surfaces: Sequence[OuterSurface]
) -> tuple[np.ndarray, ...]:
    """Trim curves as (n, 3) LPS points. Raises InputError for one that cuts no defect's part."""
    curves = tuple(np.array(curve, float) for curve in trims)
    for number, curve in enumerate(curves, 1):
        if curve.shape[1:] != (3,) or len(curve) < 3:
            raise InputError(f"Trim curve {number} needs at least three points in space.")
        check_points(curve, f"Trim curve {number}")
        if not any((kept_map(each, [curve])[each.defect] < 0).any() for each in surfaces):
            raise InputError(f"Trim curve {number} does not cross any part.")
    return curves


def place_holes(
    surface: OuterSurface, lift: np.ndarray, kept: np.ndarray, settings: ShapeSettings
) -> np.ndarray:
    """(n, 2, 3): each hole's centre on the outer surface, and its unit axis."""
    if not settings.hole_mm:
        return np.empty((0, 2, 3))
    rays = surface.lines
    points = surface.points + rays * lift[..., None]
    plate = surface.defect & (surface.wall_mm > 0) & (kept > 0)
    edge = ~plate & ndimage.binary_dilation(plate)
    if not edge.any():
        return np.empty((0, 2, 3))
    normals = np.cross(*np.gradient(points, axis=(0, 1)))[plate]
    points, from_edge_mm = points[plate], cKDTree(points[edge]).query(points[plate])[0]
    # The part's edge lies up to a cell and the clearance inside the defect's.
    free = from_edge_mm >= (
        settings.hole_margin_mm + settings.hole_mm / 2 + settings.clearance_mm + maps.CELL_MM
    )
    from_middle_mm = np.linalg.norm(points - points[from_edge_mm.argmax()], axis=1)
    tree, chosen = cKDTree(points), []
    for index in np.argsort(from_middle_mm):
        if free[index]:
            chosen.append(index)
            free[tree.query_ball_point(points[index], settings.hole_spacing_mm)] = False
    axes = normals[chosen] / np.linalg.norm(normals[chosen], axis=1, keepdims=True)
    return np.stack([points[chosen], axes], 1)


def drill(field: Volume, holes: np.ndarray, hole_mm: float, above_mm: float = 2.0) -> None:
    """Subtract holes of diameter `hole_mm`, as `place_holes` gives them, from a field in place.

    They start `above_mm` outside their centres.
    """
    radius_mm = hole_mm / 2 + field.spacing[0] ** 2 / (6 * hole_mm or 1)  # chords cut a circle
    for centre, axis in holes:
        ends = centre + np.outer([-HOLE_REACH_MM, above_mm], axis)
        near = field.crop(grids.box_around(field, ends, radius_mm + 1))
        solid = near.voxels > -1
        offsets = near.centres(solid) - centre
        from_axis_mm = np.linalg.norm(np.cross(offsets, axis), axis=1)
        near.voxels[solid] = np.minimum(near.voxels[solid], from_axis_mm - radius_mm)
