"""Smooth meshes of masks, for the pictures and the scene. They are only to look at."""

import numpy as np
from scipy import linalg, ndimage

from neural_anatomy.core import grids
from neural_anatomy.core.meshes import Mesh, contour
from neural_anatomy.core.sampling import downsampled, values_at
from neural_anatomy.core.volume import Volume, bounding_box
from neural_anatomy.files.drawing import WARNING, Colour
from skull_rearrange.checks.design import Design, Implant
from skull_rearrange.completion.repair import Repair
from skull_rearrange.files.removal import (
    SET_ASIDE_COLOUR,
    TO_REMOVE_COLOUR,
    all_set_aside,
    removal_mask,
    tight_mask_of,
)

BONE: Colour = (232, 222, 200)
PASSED: Colour = (70, 160, 235)
GUIDE_COLOUR: Colour = (245, 150, 60)
LEVEL = 0.45
SMALLEST_MARKED_MM3 = 5.0
MARKED_STEP_MM = 1.0
MARKED_LEVEL = 0.2  # swells it, so that a thin piece shows, and shows over the bone that it is in


def scanned_bone(repair: Repair) -> Volume:
    """The bone at its finest: a CT's uint8 fraction, or else the bool mask."""
    return repair.bone_fraction or repair.bone


def full_value(shares: Volume) -> int:
    """The value of a filled voxel, in a bool mask or a uint8 fraction."""
    return 1 if shares.voxels.dtype == bool else 255


def part_colour(design: Design, implant: Implant) -> Colour:
    """Blue for a part that passed, and red for one that failed."""
    return PASSED if design.passes(implant) else WARNING


def smooth_surface(shares: Volume, step_mm: float, level: float = LEVEL) -> Mesh:
    """The LPS surface of a bool mask or a uint8 fraction, with vertices about `step_mm` apart."""
    return contour(smooth_shares(shares, step_mm), level)


def smooth_shares(shares: Volume, step_mm: float) -> Volume:
    """A bool mask or a uint8 fraction, from 0 to 1 and without its steps, on an isotropic grid."""
    blocks = downsampled(shares.crop(bounding_box(shares.voxels)), step_mm)
    axes = linalg.polar(blocks.ijk_to_lps[:3, :3])[0].T
    grid = grids.grid_around(grids.corners(blocks), axes, step_mm, 3 * step_mm)
    sigma = np.maximum(0.8, 0.5 * blocks.spacing[::-1]) / step_mm
    smooth = ndimage.gaussian_filter(grids.resample(blocks, grid).voxels, sigma, truncate=2.5)
    return grid.with_voxels(smooth / np.float32(full_value(shares)))


def marked_surfaces(design: Design) -> dict[str, tuple[Mesh, Colour]]:
    """The surfaces "to remove" and "set aside" with their colours, unless they are specks."""
    grid, aside = design.repair.bone, all_set_aside(design.repair)
    if taken_mask := removal_mask(design):
        aside = aside[values_at(taken_mask, aside) < 0.5]
    surfaces: dict[str, tuple[Mesh, Colour]] = {}
    for name, mask, colour in (
        ("to remove", taken_mask, TO_REMOVE_COLOUR),
        ("set aside", tight_mask_of(aside, grid), SET_ASIDE_COLOUR),
    ):
        if mask and np.count_nonzero(mask.voxels) * mask.voxel_mm3 >= SMALLEST_MARKED_MM3:
            mesh = smooth_surface(mask, MARKED_STEP_MM, MARKED_LEVEL)
            surfaces |= {name: (mesh, colour)} if len(mesh.triangles) else {}
    return surfaces
