"""The shape stage: from one defect's fields to a part that can be put in.

Each requirement is a field that is positive where it allows material, in about millimetres, on a
grid whose k axis is the removal direction. The part is the zero level of their minimum.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage, special

from neural_anatomy.core import grids
from neural_anatomy.core.meshes import Mesh, contour
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume
from skull_rearrange.bone.bone_surface import BoneSurface
from skull_rearrange.bone.morphology import dilate, dilate_round
from skull_rearrange.completion.repair import PATH_MM
from skull_rearrange.implant import modifications
from skull_rearrange.implant.engraving import BORDER_MM, Label, place_label
from skull_rearrange.implant.outer_surface import Projected
from skull_rearrange.implant.part import Part
from skull_rearrange.implant.part_edits import NO_EDITS, PartEdits
from skull_rearrange.implant.sculpting import sculpt
from skull_rearrange.implant.seat import FAR_MM, Seat
from skull_rearrange.part_settings import ShapeSettings

STEP_MM = 0.7
STEP_PER_CLEARANCE = 1.4  # at most, or a spike of bone could slip between two grid points
SPARE_WALL_MM = 0.2  # bone is kept only if it is this much thicker than the least wall
EDGE_MM = 0.55  # the blur that takes off every edge thinner than about 0.9 mm
FEATHER_MM = 0.6  # what that blur leaves of a slow taper's tip is cut off at this thickness
SLIVER_MM = 1.3
STRIDE = 3


@dataclass(frozen=True, eq=False)
class Material:
    """The implant as an implicit solid, before it is fitted to the bone."""

    seat: Seat
    lift: np.ndarray
    kept: np.ndarray
    settings: ShapeSettings
    edits: PartEdits = NO_EDITS  # with this part's screws only
    pieces: int = 1  # the defects that it closes, which a bridge joins
    notes: tuple[str, ...] = ()  # as a Part's
    warnings: tuple[str, ...] = ()
    # For tabs or a bridge: the same on a wider seat, so that the body stays the plain inlay.
    wider: "Material | None" = None

    @classmethod
    def of(
        cls,
        seat: Seat,
        settings: ShapeSettings,
        trims: Sequence[np.ndarray],
        edits: PartEdits = NO_EDITS,
        pieces: int = 1,
    ) -> "Material":
        """Apply the settings, the closed trim curves, each (n, 3) in LPS, and the edits."""
        made = sculpt(seat, settings, edits.handles)
        kept = modifications.kept_map(seat.surface, trims)
        notches = modifications.notch_map(seat.surface, seat.catheters)
        gaps = modifications.keep_away_map(seat.surface, edits.keep_away, settings.keep_away_mm)
        kept = np.minimum.reduce([kept, notches, gaps])
        return cls(seat, made.lift, kept, settings, edits, pieces, made.notes, made.warnings)

    @cached_property
    def label(self) -> Label | None:
        """The engraving, if one is wanted and fits."""
        if not self.settings.engrave:
            return None
        return place_label(self.seat, self.lift, self.kept, self.settings.label)

    @cached_property
    def holes(self) -> np.ndarray:
        """The perforations, as from `place_holes`. They leave the engraving whole."""
        holes = modifications.place_holes(self.seat.surface, self.lift, self.kept, self.settings)
        if not self.label:
            return holes
        return holes[self.label.outside_mm(holes[:, 0]) > self.settings.hole_mm / 2 + BORDER_MM]

    def inside_mm(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Signed distances in mm of LPS points (n, 3), positive inside.

        Returns:
            Two arrays (n,): for the plate under the outer surface, and for the whole part.
        """
        surface, settings = self.seat.surface, self.settings
        on_surface = surface.project(points)
        if self.lift.any():
            lift = on_surface.read(self.lift)
            points = points - on_surface.lines * lift[:, None]
            on_surface = replace(on_surface, height_mm=on_surface.height_mm - lift)
        depth, on_wall = on_surface.depth_mm, on_surface.read(surface.wall_mm)
        bounds = np.minimum(depth, on_surface.rim_mm)
        plate = np.minimum(bounds, self.wall_mm(on_surface) - depth)
        body = values_at(self.seat.body, points) - FAR_MM
        body = np.minimum(body, np.maximum(plate if settings.thickness_mm else bounds, -on_wall))
        plate = np.minimum(plate, on_wall + 1)
        kept = on_surface.read(self.kept)
        return np.minimum(plate, kept), np.minimum(np.maximum(plate, body), kept)

    def wall_mm(self, on_surface: Projected) -> np.ndarray | float:
        """The plate's depth before the contour change, deeper where that tilts and thins it."""
        wall_mm = self.settings.wall_mm
        if not self.lift.any():
            return wall_mm
        surface = self.seat.surface
        slope = np.hypot(*np.gradient(surface.height_mm + self.lift)) / surface.cell_mm
        return wall_mm * on_surface.read(np.hypot(1, slope) * surface.facing)

    @cached_property
    def on_grid(self) -> tuple[Volume, np.ndarray, np.ndarray]:
        """A bool grid of the voxels near the part, and both fields of `inside_mm` on it."""
        surface, settings = self.seat.surface, self.settings
        plate = (surface.rim_mm > 0) & (surface.wall_mm > -1)
        faces = [
            (surface.points + surface.lines * offset[..., None])[plate]
            for offset in (self.lift, self.lift - settings.wall_mm / surface.facing.clip(0.4))
        ]
        step_mm = min(STEP_MM, STEP_PER_CLEARANCE * settings.clearance_mm)
        points = np.concatenate([self.seat.lost_points, *faces])
        grid = grids.grid_around(points, self.seat.axes, step_mm, 3 + max(0, -self.lift.min()))
        coarse = grid.crop((slice(STRIDE // 2, None, STRIDE),) * 3)
        everywhere = np.ones(coarse.voxels.shape, bool)
        rough = self.inside_mm(coarse.centres(everywhere))[1].reshape(everywhere.shape)
        near = dilate(rough > -STRIDE * step_mm / 2, 1)
        near = near.repeat(STRIDE, 0).repeat(STRIDE, 1).repeat(STRIDE, 2)
        plate, whole = np.full((2, *near.shape), -FAR_MM, np.float32)
        plate[near], whole[near] = self.inside_mm(grid.centres(near))
        return grid.with_voxels(near), plate, whole

    @cached_property
    def to_remove(self) -> np.ndarray:
        """The LPS centres (n, 3) of the voxels of new bone and metal that are in the part's way."""
        grid, _, whole = self.on_grid
        margin_mm = self.settings.clearance_mm + self.seat.bone.spacing.max()
        return self.seat.removable.in_the_way(grid.with_voxels(whole > 0), margin_mm)

    @cached_property
    def room_mm(self) -> tuple[np.ndarray, ...]:
        """`room_beside_bone`, for the bone that stays."""
        grid, _, whole = self.on_grid
        bone = self.seat.removable.what_stays(self.seat.bone, self.to_remove)
        return room_beside_bone(bone, grid.with_voxels(whole), self.settings.clearance_mm)


def shape_part(material: Material, slivers: np.ndarray) -> Part | None:
    """Fit the material to the bone, drill its holes and mesh it.

    Args:
        material: The implant before fitting.
        slivers: (n, 3) LPS points around which the part is cut back.

    Returns:
        The part, or None if nothing of it is left.
    """
    field, undercut = fitted_field(material, slivers)
    modifications.drill(field, material.holes, material.settings.hole_mm)
    if not (mesh := solid_mesh(field, pieces=material.pieces)):
        return None
    return Part(
        mesh,
        outward=material.seat.axes[2],
        undercut_mm3=np.count_nonzero(undercut.voxels > 0) * field.voxel_mm3,
        ijk_to_lps=field.ijk_to_lps,
        holes=material.holes,
        slivers=slivers,
        undercut=solid_mesh(undercut, whole=True),
        to_remove=material.to_remove,
    )


def fitted_field(material: Material, slivers: np.ndarray) -> tuple[Volume, Volume]:
    """The field of the part with no holes, and that of the undercuts that were taken off it.

    `slivers` are LPS points around which it is cut back.
    """
    (grid, plate, whole), (seated, on_path) = material.on_grid, material.room_mm
    step_mm, settings = grid.spacing[0], material.settings
    field = np.minimum(whole, on_path)
    np.minimum(field, _thick_enough(field, step_mm, settings.min_wall_mm), out=field)
    field = np.minimum(np.maximum(field, plate), on_path).clip(-STEP_MM, STEP_MM)
    _cut_back(grid.with_voxels(field), slivers)
    field = ndimage.gaussian_filter(field, EDGE_MM / step_mm, truncate=2.6)
    undercut = np.minimum(np.minimum(whole, seated), -on_path)
    field = _blunted(np.minimum(field, on_path), step_mm)
    return grid.with_voxels(field), grid.with_voxels(undercut)


def _blunted(field: np.ndarray, step_mm: float) -> np.ndarray:
    """The field less the lone grid points that marching cubes would draw out into a feather."""
    field = np.ascontiguousarray(field)
    flat, strides = field.ravel(), np.array(field.strides)[:, None] // field.itemsize
    shallow = np.flatnonzero((flat > 0) & (flat < FEATHER_MM / 2))
    while True:
        own = flat[shallow]
        sides = flat.take([shallow - strides, shallow + strides], mode="clip")  # (side, axis, n)
        through_mm = step_mm * (own / (own - sides.clip(max=0))).sum(0)
        thin = ((sides <= 0).all(0) & (through_mm < FEATHER_MM)).any(0)
        thin &= sides.max((0, 1)) < FEATHER_MM / 2  # or it is the top of a dome
        if not thin.any():
            return field
        flat[shallow[thin]], shallow = -FEATHER_MM / 2, shallow[~thin]


def _cut_back(field: Volume, places: np.ndarray) -> None:
    for place in places:
        near = field.crop(grids.box_around(field, place[None], SLIVER_MM + STEP_MM))
        everywhere = np.ones(near.voxels.shape, bool)
        room_mm = np.linalg.norm(near.centres(everywhere) - place, axis=1) - SLIVER_MM
        near.voxels[everywhere] = np.minimum(near.voxels[everywhere], room_mm.clip(-STEP_MM))


def _thick_enough(field: np.ndarray, step_mm: float, wall_mm: float) -> np.ndarray:
    """A field that is positive in and around all that is as thick as the wall."""
    sigma_mm = wall_mm / 2
    filled = (field / (2 * STEP_MM) + 0.5).clip(0, 1)
    blurred = ndimage.gaussian_filter(filled, sigma_mm / step_mm, truncate=2.5)
    # The thinner a wall is, the lower its peak after blurring.
    least_peak = special.erf((wall_mm + SPARE_WALL_MM) / (8**0.5 * np.hypot(sigma_mm, 0.4)))
    return (dilate_round(blurred, sigma_mm / step_mm) - float(least_peak)) * (3 * sigma_mm)


def room_beside_bone(bone: Volume, body: Volume, clearance_mm: float) -> tuple[np.ndarray, ...]:
    """The distance to the bone less the clearance, exact near zero in and above the body.

    Args:
        bone: The patient's bone, with its surface at 0.5.
        body: A field that is positive inside the part. Its k axis is the removal direction.
        clearance_mm: The gap to keep from the bone.

    Returns:
        Two arrays of millimetres on the body's grid: the distance with the part in place, and the
        least distance along the removal path.
    """
    (depth, *across), step_mm = body.voxels.shape, body.spacing[0]
    path = grids.empty_grid((depth + round(PATH_MM / step_mm), *across), body.ijk_to_lps)
    reach_mm = clearance_mm + 1.5 * step_mm
    touched = grids.resample(bone, path).voxels > 0
    swept = np.zeros(touched.shape, bool)
    swept[:depth] = dilate(body.voxels > 0, 1)
    for k in range(1, len(swept)):
        swept[k] |= swept[k - 1]
    close = swept & dilate(touched, int(np.ceil(reach_mm / step_mm)))
    seated = np.full(touched.shape, reach_mm - clearance_mm, np.float32)
    if close.any():
        points = path.centres(close)
        seated[close] = BoneSurface(bone, points, reach_mm).signed_distance(points) - clearance_mm
    on_path = seated.copy()
    for k in reversed(range(len(on_path) - 1)):
        np.minimum(on_path[k], on_path[k + 1], out=on_path[k])
    return seated[:depth], on_path[:depth]


def solid_mesh(field: Volume, *, whole: bool = False, pieces: int = 1) -> Mesh | None:
    """A field's zero level, whole or its largest closed pieces. None if nothing is above zero."""
    # Vertices must stay apart: STL has no indices, and readers join the points that coincide.
    away_from_zero = np.copysign(np.abs(field.voxels).clip(0.005, 2), field.voxels)
    mesh = contour(grids.padded(field.with_voxels(away_from_zero + 2)), 2)
    if not len(mesh.triangles):
        return None
    return mesh if whole else mesh.largest_piece(pieces)
