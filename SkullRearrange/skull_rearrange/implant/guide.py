"""The cutting guide: a frame that sits on the present bone, with a slot along the planned cut.

A band runs along each side of the slot. Two ribs cross the lesion, and bridge the slot at their
ends. The underside is the bone's own shape, less whatever would catch on the way on.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from neural_anatomy.core import grids
from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume
from skull_rearrange.bone.morphology import dilate
from skull_rearrange.bone.ray_map import RayMap, exits
from skull_rearrange.bone.resection import REACH_MM
from skull_rearrange.bone.scanned_bone import Resection
from skull_rearrange.implant import maps
from skull_rearrange.implant.inlay import EDGE_MM, STEP_MM, STRIDE, room_beside_bone, solid_mesh

THICKNESS_MM = 4.0
BAND_MM = 9.0  # on each side of the slot
RIB_MM, BRIDGE_MM = 14.0, 6.0  # widths
SEAT_PLAY_MM = 0.15  # over the bone
SLOT_PLAY_MM = 0.1  # on each side of the saw
SPANNED_MM = 15.0  # the top passes straight over narrower hollows
FOOT_MM = 3.0  # the underside follows the bone this far into such a hollow
CELL_MM = 1.0
RAY_STEP_MM = 0.75


@dataclass(frozen=True, eq=False)
class BoneFace:
    """The outer face of all that is there before the cut, along the rays of a map."""

    rays: RayMap
    radii_mm: np.ndarray  # over an opening, those of the nearest bone
    is_bone: np.ndarray

    @classmethod
    def of(cls, resection: Resection) -> "BoneFace":
        """Find the outermost bone on each ray. Near the cut, an arch above it does not count."""
        cut = resection.cut
        rays = RayMap.around(cut.centre, cut.outline, CELL_MM, 2 * BAND_MM)
        directions = rays.rays().reshape(-1, 3)
        angle, _, table_mm = cut.tables_at(cut.centre + directions)
        inside_mm = angle * table_mm
        near = inside_mm > -2 * BAND_MM
        reach_mm = 6 + np.abs(inside_mm[near]) * np.where(inside_mm[near] > 0, 2, 0.3)
        reach_mm = reach_mm.clip(max=REACH_MM)
        offsets = np.arange(-REACH_MM / 2, reach_mm.max() + 1, RAY_STEP_MM, dtype=np.float32)
        radii = table_mm[near, None] + offsets
        points = directions[near, None].astype(np.float32) * radii[..., None]
        shares = values_at(resection.present, points + cut.centre.astype(np.float32)) / 255
        found = np.full(rays.shape, np.nan)
        found.ravel()[near] = exits(shares * (offsets < reach_mm[:, None]), radii, -offsets[:-1])
        return cls(rays, maps.nearest_fill(found, np.isfinite(found)), np.isfinite(found))


def shape_guide(resection: Resection, face: BoneFace) -> tuple[Mesh, np.ndarray] | None:
    """The guide's mesh, and the 4x4 matrix of its grid, whose k axis is the way off.

    Returns None if the bone leaves no room for one.
    """
    cut, rays, saw_mm = resection.cut, face.rays, resection.saw_mm
    level = ndimage.grey_closing(face.radii_mm, round(SPANNED_MM / CELL_MM))
    top = ndimage.gaussian_filter(ndimage.maximum_filter(level, 3), 1.5) + THICKNESS_MM
    foot = ndimage.gaussian_filter(ndimage.minimum_filter(level, 3), 1.5) - FOOT_MM
    on_top = rays.centre + rays.rays() * top[..., None]
    inside_mm = cut.inside_mm(on_top.reshape(-1, 3)).reshape(top.shape)
    hub = np.array(np.unravel_index(inside_mm.argmax(), top.shape))
    from_hub = np.abs(np.indices(top.shape) - hub[:, None, None]).min(0)
    off_rib_mm = from_hub * rays.cell_angles() * top

    def frame_mm(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Positive within the frame with no slot, and positive outside the slot."""
        (cells, radii), inside_mm = rays.locate(points), cut.inside_mm(points)
        off_slot_mm, off_rib = np.abs(inside_mm - saw_mm / 2), maps.read(off_rib_mm, cells)
        plan = np.maximum(BAND_MM - off_slot_mm, np.minimum(RIB_MM / 2 - off_rib, inside_mm))
        depth = np.minimum(maps.read(top, cells) - radii, radii - maps.read(foot, cells))
        uncut = np.maximum(off_slot_mm - saw_mm / 2 - SLOT_PLAY_MM, BRIDGE_MM / 2 - off_rib)
        return np.minimum(plan, depth), uncut

    step_mm = min(STEP_MM, saw_mm / 2 + SLOT_PLAY_MM)
    covered = inside_mm > -BAND_MM
    on_foot = rays.centre + rays.rays()[covered] * foot[covered, None]
    grid = grids.grid_around(np.vstack([on_top[covered], on_foot]), rays.axes, step_mm, 3)
    coarse = grid.crop((slice(STRIDE // 2, None, STRIDE),) * 3)
    rough = frame_mm(coarse.centres(np.ones(coarse.voxels.shape, bool)))[0]
    near = dilate(rough.reshape(coarse.voxels.shape) > -step_mm, 1)
    near = near.repeat(STRIDE, 0).repeat(STRIDE, 1).repeat(STRIDE, 2)
    frame, uncut = np.full((2, *near.shape), -STEP_MM, np.float32)
    frame[near], uncut[near] = frame_mm(grid.centres(near))

    room = room_beside_bone(present_bone(resection), grid.with_voxels(frame), SEAT_PLAY_MM)[1]
    field = np.minimum(frame, room).clip(-2 * STEP_MM, 2 * STEP_MM)
    field = ndimage.gaussian_filter(field, EDGE_MM / step_mm, truncate=2)  # takes off thin fins
    field = np.minimum(np.minimum(field + step_mm / 4, room), uncut)
    mesh = solid_mesh(grid.with_voxels(field))
    return (mesh, grid.ijk_to_lps) if mesh else None


def present_bone(resection: Resection) -> Volume:
    """The bone and metal before the cut, as float32 with the surface at 0.5."""
    return resection.present.with_voxels(resection.present.voxels * np.float32(1 / 255))
