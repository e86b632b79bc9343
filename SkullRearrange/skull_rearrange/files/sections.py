"""Pictures of a cut through a part and the bone around it, over the CT if there is one."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from neural_anatomy.core import grids
from neural_anatomy.core.meshes import Mesh, enclosed_voxels
from neural_anatomy.core.volume import Volume
from neural_anatomy.files.drawing import BACKGROUND, Colour
from skull_rearrange.checks.design import Design
from skull_rearrange.files.removal import (
    SET_ASIDE_COLOUR,
    TO_REMOVE_COLOUR,
    all_set_aside,
    removal_mask,
    tight_mask_of,
)
from skull_rearrange.files.surfaces import BONE, full_value, scanned_bone
from skull_rearrange.implant.part import Part

OVERLAP: Colour = (255, 0, 255)
UNDERCUT_COLOUR: Colour = (240, 170, 40)
TINT = 0.3  # of a region's colour over the CT. Its outline has the whole colour.


class Sections:
    """Draws planes through one part of a design. Where it overlaps bone that stays is magenta."""

    def __init__(self, design: Design, part: Part, colour: Colour) -> None:
        repair = design.repair
        self._part, self._colour, self._greys = part, colour, design.ct_greys
        self._bone = scanned_bone(repair)
        self._set_aside = tight_mask_of(all_set_aside(repair), repair.bone)
        self._to_remove = removal_mask(design)

    def picture(
        self, centre: np.ndarray, axes: np.ndarray, pixel_mm: float, size: tuple[int, int]
    ) -> Image.Image:
        """Draw one plane.

        Args:
            centre: The LPS point (3,) in the middle of the picture.
            axes: LPS unit rows (3, 3): right, up and the plane's normal.
            pixel_mm: The width of a pixel.
            size: The picture's width and height in pixels.
        """
        plane = _plane(centre, axes, pixel_mm, size)
        height, width = plane.voxels.shape[1:]

        def inside(solid: Mesh | Volume | None) -> np.ndarray:
            if solid is None:
                return np.zeros((height, width), bool)
            if isinstance(solid, Volume):
                return grids.resample(solid, plane).voxels[0] > full_value(solid) / 2
            model = Mesh(plane.to_ijk(solid.vertices), solid.triangles).to_polydata()
            return enclosed_voxels(model, (0, width - 1, 0, height - 1, 0, 0))[0]

        bone, part, taken = inside(self._bone), inside(self._part.mesh), inside(self._to_remove)
        rgb, tint = np.full((height, width, 3), BACKGROUND, np.float32), 1.0
        if self._greys:
            rgb[:], tint = grids.resample(self._greys, plane).voxels[0, ..., None], TINT
        for region, colour, opacity in (
            (inside(self._part.undercut) & ~bone & ~part, UNDERCUT_COLOUR, tint),
            (bone, BONE, tint),
            (inside(self._set_aside) & ~taken, SET_ASIDE_COLOUR, tint),
            (taken, TO_REMOVE_COLOUR, tint),
            (part, self._colour, max(tint, 0.6)),
            (part & bone & ~taken, OVERLAP, 1),
        ):
            if region.any():
                rgb[region] += opacity * (np.array(colour) - rgb[region])
                rgb[region & ~ndimage.binary_erosion(region, iterations=2, border_value=1)] = colour
        return Image.fromarray(rgb.astype(np.uint8)).reduce(2)

    def outlined(
        self, centre: np.ndarray, axes: np.ndarray, pixel_mm: float, size: tuple[int, int]
    ) -> Image.Image:
        """As `picture`, but the plain CT or mask with the part's outline and what must come out."""
        plane, scan = _plane(centre, axes, pixel_mm, size), self._greys or self._bone
        greys = grids.resample(scan, plane).voxels[0] * (255 / full_value(scan))
        picture = Image.fromarray(greys.astype(np.uint8)).convert("RGB")
        if self._to_remove:
            taken = grids.resample(self._to_remove, plane).voxels[0] > 0.5
            picture.paste(TO_REMOVE_COLOUR, mask=Image.fromarray(taken * np.uint8(90)))
        draw = ImageDraw.Draw(picture)
        for segment in plane.to_ijk(self._part.mesh.section(centre, axes[2]))[..., :2]:
            draw.line(segment.ravel().tolist(), self._colour, 4)
        return picture.reduce(2)


def _plane(centre: np.ndarray, axes: np.ndarray, pixel_mm: float, size: tuple[int, int]) -> Volume:
    """A picture's pixels as a grid, at twice its size for smooth edges."""
    to_lps = np.eye(4)
    to_lps[:3, :3] = axes.T * (1, -1, 1) * pixel_mm / 2
    to_lps[:3, 3] = centre - to_lps[:3, :2] @ size
    return grids.empty_grid((1, 2 * size[1], 2 * size[0]), to_lps)
