"""The surface on which a flange or a tab lies: the bone, and over the defect the contour."""

from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy import ndimage

from neural_anatomy.core import grids
from neural_anatomy.core.polylines import unit_vectors
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume
from skull_rearrange.bone.ray_map import exits
from skull_rearrange.implant import maps
from skull_rearrange.implant.insertion import frame_around
from skull_rearrange.implant.outer_surface import LEAST_FACING, OuterSurface
from skull_rearrange.implant.radial_surface import RAY_STEP_MM
from skull_rearrange.implant.seat import Seat

SURFACE_MARGIN_MM = 36.0  # beyond the lost bone: the widest thinned rim, and the widest flange
STEPS_MM = np.arange(-3, 4.1, RAY_STEP_MM)  # about the contour: where the bone's face is sought
PATH_STEPS_MM = np.geomspace(0.5, 30, 24)
THINNED_MM = 0.25  # bone that lies deeper under the contour is spanned
WIDEST_THINNING_MM, WIDEST_BEVEL_MM = 14.0, 3.0
PIT_MM, PIT_CELLS = 0.8, 5
BAY_MM = 8.0  # the radius of the smallest bay of the rim that an outline follows
BLEND_MM = 5.0
RUN_ON_MM = 12.0
LEAST_EVENNESS = 0.85  # cosine between the bone's normal and that of the bone around
ROUGHNESS_MM = 0.07  # of a scan's surface: knobs this low may stand through the footing
FARTHEST_MM = 22.0  # from the rim: where the way out is tested
MASK_BLUR_VOXELS = 0.8


@dataclass(frozen=True, eq=False)
class Footing:
    """Where fixation bears on the bone. Every array is a map on the seat's surface."""

    seat: Seat
    bone: Volume  # from `bearing_bone`
    surface: OuterSurface  # from `_without_cliffs`
    underside: OuterSurface  # it touches the bone, and spans the opening at the contour
    opening: np.ndarray  # the defect and the thinned rim around it
    from_rim_mm: np.ndarray  # outside the opening, with its bays and bridged strips closed
    bone_height_mm: np.ndarray  # of the bone's outer face along each line, or NaN
    pits: np.ndarray  # old drill holes and burr holes

    @cached_property
    def bearing(self) -> np.ndarray:
        """The sound bone outside the opening."""
        return np.isfinite(self.bone_height_mm) & ~self.opening & (self.surface.wall_mm > 0)

    def reachable(self, outward: np.ndarray, lifted_mm: float) -> np.ndarray:
        """Where a sheet can lie and, once lifted so far, leave along the LPS vector `outward`."""
        surface = self.surface
        free = ndimage.binary_fill_holes(self.bearing | self.opening) & (surface.wall_mm > 0)
        free &= (surface.facing > LEAST_FACING) & (self.from_rim_mm < FARTHEST_MM)
        # It stops at the foot of a ridge, such as the root of the zygomatic arch.
        broad = unit_vectors(ndimage.gaussian_filter(surface.normals * free[..., None], (5, 5, 0)))
        free &= self.opening | ((self.underside.normals * broad).sum(-1) > LEAST_EVENNESS)
        tested = free & (self.from_rim_mm > -FARTHEST_MM)
        starts = self.underside.points[tested] + surface.normals[tested] * lifted_mm
        path = starts[:, None] + np.outer(PATH_STEPS_MM, outward)
        free[tested] = (values_at(self.bone, path) < 0.5).all(1)
        return free


_smoothed: WeakKeyDictionary[Seat, tuple[np.ndarray, Volume]] = WeakKeyDictionary()


def bearing_bone(seat: Seat, removed: np.ndarray) -> Volume:
    """The bone around a seat, without hardware and the voxels at the LPS points `removed`.

    A mask's stair steps are no part of the bone, and are smoothed away.
    """
    if seat in _smoothed and np.array_equal(_smoothed[seat][0], removed):
        return _smoothed[seat][1]
    bone = seat.removable.what_stays(seat.bone, np.concatenate([removed, seat.removable.pieces]))
    if bone.voxels.dtype != bool:
        return bone
    smooth = ndimage.gaussian_filter(bone.voxels, MASK_BLUR_VOXELS, output=np.float32, truncate=3)
    _smoothed[seat] = removed, bone.with_voxels(smooth)
    return _smoothed[seat][1]


def find_footing(seat: Seat, lift: np.ndarray, removed: np.ndarray, bridge_mm: float) -> Footing:
    """Lay a smooth surface on the bone around a defect.

    Args:
        seat: One whose surface reaches `SURFACE_MARGIN_MM` beyond the lost bone.
        lift: The map of the user's changes of contour.
        removed: The LPS centres (n, 3) of the voxels that come out for the part.
        bridge_mm: The widest strip of bone to span, or 0.
    """
    bone = bearing_bone(seat, removed)
    surface = _without_cliffs(seat.surface, bone)
    wall = surface.wall_mm > -2
    above_mm = _face_mm(bone, surface.points, surface.lines, wall)

    floored = np.nan_to_num(above_mm, nan=STEPS_MM[0])
    opening = _opening(surface, above_mm)
    pits = ndimage.grey_closing(floored, PIT_CELLS) - floored > PIT_MM
    sound = np.isfinite(above_mm) & ~opening & ~pits & (surface.wall_mm > 0)
    offset = np.zeros(wall.shape)
    # The bone just beside the opening still slopes into it, which the sheet must not follow.
    level = sound & (surface.mm_from(opening) > WIDEST_BEVEL_MM)
    if level.any():
        spread = ndimage.gaussian_filter(maps.nearest_fill(above_mm, level), 2.0)
        spread *= np.exp(-((surface.mm_from(~opening) / BLEND_MM) ** 2))
        spread = np.where(sound, above_mm + (spread - above_mm).clip(0, ROUGHNESS_MM), spread)
        offset = maps.smoothed(np.where(level, above_mm, spread), wall, 1.2)
    offset += lift
    # A knob may stand between the cells, too.
    on_bone = np.isfinite(above_mm) & (surface.wall_mm > -1)
    corners = ndimage.uniform_filter(surface.points, (2, 2, 1), origin=(-1, -1, 0))
    between_mm = _face_mm(bone, corners, surface.lines, on_bone)
    knobs_mm = np.array([np.where(on_bone, above_mm, np.nan), between_mm])
    for _ in range(4):  # lift it off every knob that still stands through it
        between = ndimage.uniform_filter(offset, 2, origin=-1)
        through = np.nan_to_num(knobs_mm - (offset, between) - ROUGHNESS_MM).clip(0).max(0)
        offset += ndimage.gaussian_filter(ndimage.maximum_filter(through, 3), 1.0)

    underside = replace(surface, height_mm=surface.height_mm + offset)
    radius_mm = max(BAY_MM, bridge_mm)
    closed = surface.mm_from(surface.mm_from(opening) > radius_mm) > radius_mm
    from_rim_mm = -maps.cells_inside(ndimage.binary_fill_holes(closed | opening)) * surface.cell_mm
    bone_height_mm = surface.height_mm + above_mm
    return Footing(
        seat, bone, surface, underside, opening, from_rim_mm, bone_height_mm, pits & ~opening
    )


def _face_mm(bone: Volume, points: np.ndarray, lines: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """A map of how far along their lines the bone's face lies above some cells' points, or NaN."""
    along = points[cells, None] + lines[cells, None] * STEPS_MM[:, None]
    steps, above_mm = np.broadcast_to(STEPS_MM, along.shape[:2]), np.full(cells.shape, np.nan)
    above_mm[cells] = exits(values_at(bone, along), steps, -STEPS_MM[:-1])
    return above_mm


def _without_cliffs(surface: OuterSurface, bone: Volume) -> OuterSurface:
    """The surface with its main wall only, which runs on level where the defect meets a cliff.

    Behind the cheek bone the outermost face jumps outward. A sheet cannot follow that, and instead
    goes on along the floor of the temple until it meets bone.
    """
    labels = ndimage.label((surface.wall_mm > 0) & (surface.facing > LEAST_FACING))[0]
    main = (labels > 0) & (
        labels == np.bincount(labels.ravel(), ((labels > 0) & surface.defect).ravel()).argmax()
    )
    level = maps.local_mean(surface.height_mm, main, RUN_ON_MM / 3)
    level = np.where(np.isfinite(level), level, surface.height_mm)
    level = maps.smoothed(
        np.where(main, surface.height_mm, level), surface.mm_from(main) < RUN_ON_MM, 2.0
    )
    share = ((maps.cells_inside(main) - 1) / 3).clip(0, 1)
    surface = replace(surface, height_mm=level + share * (surface.height_mm - level))
    beyond = ~main & (surface.mm_from(main) < RUN_ON_MM)
    beyond &= surface.mm_from(surface.defect & surface.vault & ~main) < 3
    along = surface.points[beyond, None] + surface.lines[beyond, None] * STEPS_MM[4:, None]
    beyond[beyond.copy()] = (values_at(bone, along) < 0.5).all(1)
    return replace(surface, wall_mm=maps.cells_inside(main | beyond) * surface.cell_mm)


def _opening(surface: OuterSurface, above_mm: np.ndarray) -> np.ndarray:
    """The defect, and the bone beside it that has sunk under the contour."""
    from_defect_mm = surface.mm_from(surface.defect)
    beside = np.isfinite(above_mm) & ~surface.defect
    low = ~beside | (maps.local_mean(above_mm, beside, 1.0) * surface.facing < -THINNED_MM)
    low &= from_defect_mm < np.where(surface.remodelled, WIDEST_THINNING_MM, WIDEST_BEVEL_MM)
    low &= surface.wall_mm > 0
    return ndimage.binary_propagation(surface.defect, mask=surface.defect | low)


def in_the_way(seat: Seat, points: np.ndarray, outward: np.ndarray, *, grown: bool) -> np.ndarray:
    """The LPS centres of the hardware, and if asked the new bone, in the way of a thin sheet.

    The sheet is given as LPS `points` (n, 3) about 1 mm apart, and comes off along `outward`.
    """
    removable = seat.removable if grown else replace(seat.removable, grown=np.empty((0, 3)))
    grid = grids.grid_around(points, frame_around(outward, points), 1.0, 4.0)
    sheet = np.zeros(grid.voxels.shape, bool)
    sheet[tuple(np.rint(grid.to_ijk(points)).astype(np.intp).T[::-1])] = True
    return removable.in_the_way(grid.with_voxels(sheet), 1.0)
