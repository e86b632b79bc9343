"""The shape stage: from one defect's fields to a part that can be put in.

Each requirement is a field that is positive where it allows material, in about millimetres, on a
grid whose k axis is the way out. The part is the zero level of their minimum.
"""

import numpy as np
from scipy import ndimage

from neural_anatomy.core.volume import Volume, bounding_box
from skull_rearrange.core.filters import dilate
from skull_rearrange.core.insertion import PATH_MM, best_direction, frame_around
from skull_rearrange.core.mesh import Mesh
from skull_rearrange.core.part import Part
from skull_rearrange.core.repair import Defect
from skull_rearrange.jobs import grids
from skull_rearrange.jobs.bone_surface import BoneSurface
from skull_rearrange.part_settings import ShapeSettings

STEP_MM = 0.7
STEP_PER_CLEARANCE = 1.4  # at most, or a spike of bone could slip between two grid points
SMOOTHING_MM = 0.9
SMOOTHING_VOXELS = 0.7  # of a coarse grid, whose terraces are wider
BLUR_SLOPE = 0.4 / SMOOTHING_MM  # per mm, of a blurred step at its middle
THINNEST_PEAK = 0.3  # walls that blur to less than this are too thin to keep
MISSING_GAIN = 3  # lets the body reach into the bone, so that the clearance alone sets the rim
SAMPLE_POINTS = 20_000


def shape_part(defect: Defect, bone: Volume, settings: ShapeSettings) -> Part | None:
    """The part for a defect, or None if nothing of it is left. Any grids will do."""
    inside = grids.voxel_centres(defect.missing, defect.missing.voxels > 0.5)
    if not len(inside):
        return None
    sample = np.random.default_rng(0).choice(inside, SAMPLE_POINTS)
    outward = best_direction(bone, sample)
    margin_mm = 3 * SMOOTHING_MM + defect.missing.spacing.max()
    step_mm = min(STEP_MM, STEP_PER_CLEARANCE * settings.clearance_mm)
    grid = grids.grid_around(inside, frame_around(outward, sample), step_mm, margin_mm)
    body = grids.resample(smooth_body(defect), grid).voxels
    body = (body - 0.5) / BLUR_SLOPE
    seated, on_path = room_beside_bone(bone, grid.with_voxels(body), settings.clearance_mm)
    field = np.minimum(body, on_path)
    undercut_voxels = np.count_nonzero((body > 0) & (seated > 0) & (on_path <= 0))
    mesh = solid_mesh(grid.with_voxels(field))
    return Part(mesh, outward, undercut_voxels * grid.voxel_mm3) if mesh else None


def smooth_body(defect: Defect) -> Volume:
    """The missing bone without terraces, as a field with its surface at 0.5.

    Its faces come from the completed skull, so that they run level into the bone. Blurring the
    missing bone alone would round off the rim.
    """
    sigma = np.maximum(SMOOTHING_MM / defect.missing.spacing, SMOOTHING_VOXELS)[::-1]
    box = bounding_box(defect.missing.voxels > 0.5, np.ceil(4 * sigma))
    missing, completed = (
        ndimage.gaussian_filter(field.voxels[box], sigma, output=np.float32, truncate=3)
        for field in (defect.missing, defect.completed)
    )
    # Blurring would open holes in thin walls, so there the surface is set by the wall's own peak.
    peak = dilate(completed, np.ceil(1.3 * sigma).astype(int))
    level = np.clip(0.7 * peak, 0.7 * THINNEST_PEAK, 0.5)
    body = np.minimum(completed, MISSING_GAIN * missing) * (0.5 / level)
    return defect.missing.crop(box).with_voxels(body)


def room_beside_bone(bone: Volume, body: Volume, clearance_mm: float) -> tuple[np.ndarray, ...]:
    """Millimetres to spare beyond the clearance: where a voxel is, and at worst on its way out.

    Both are exact only near zero, and only in and above the body.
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
        points = grids.voxel_centres(path, close)
        seated[close] = BoneSurface(bone, points, reach_mm).signed_distance(points) - clearance_mm
    on_path = seated.copy()
    for k in reversed(range(len(on_path) - 1)):
        np.minimum(on_path[k], on_path[k + 1], out=on_path[k])
    return seated[:depth], on_path[:depth]


def solid_mesh(field: Volume) -> Mesh | None:
    """The largest closed piece of a field's zero level, or None if nothing is above zero."""
    # Vertices must stay apart: STL has no indices, and readers join the points that coincide.
    away_from_zero = np.copysign(np.abs(field.voxels).clip(0.005, 2), field.voxels)
    mesh = grids.contour(grids.padded(field.with_voxels(away_from_zero + 2)), 2)
    return mesh.largest_piece() if len(mesh.triangles) else None
