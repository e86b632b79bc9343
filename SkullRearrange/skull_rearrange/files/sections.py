"""SharedPictures of a cut through a part and the bone around it."""

import numpy as np
from PIL import Image

from neural_anatomy.core import grids
from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.volume import Volume
from neural_anatomy.files.drawing import BACKGROUND, Colour
from skull_rearrange.bone.solids import enclosed_voxels

BONE: Colour = (232, 222, 200)
OVERLAP: Colour = (255, 0, 255)
UNDERCUT_COLOUR: Colour = (240, 170, 40)


def section_picture(
    bone: Volume,
    mesh: Mesh,
    undercut: Mesh | None,
    colour: Colour,
    centre: np.ndarray,
    axes: np.ndarray,
    pixel_mm: float,
    size: tuple[int, int],
) -> Image.Image:
    """Draw a plane through a part and the bone. Where they overlap it is magenta.

    Args:
        bone: The patient's bone, as a mask.
        mesh: The part.
        undercut: What was taken off the part so that it goes in, if anything.
        colour: The part's colour.
        centre: The LPS point (3,) in the middle of the picture.
        axes: LPS unit rows (3, 3): right, up and the plane's normal.
        pixel_mm: The width of a pixel.
        size: The picture's width and height in pixels.
    """
    width, height = 2 * np.array(size)  # drawn at twice the size, for smooth edges
    to_lps = np.eye(4)
    to_lps[:3, :3] = axes.T * (1, -1, 1) * pixel_mm / 2
    to_lps[:3, 3] = centre - to_lps[:3, :2] @ (width / 2, height / 2)
    plane = grids.empty_grid((1, height, width), to_lps)
    in_bone = grids.resample(bone, plane).voxels[0] > 0.5

    def inside(solid: Mesh) -> np.ndarray:
        model = Mesh(plane.to_ijk(solid.vertices), solid.triangles).to_polydata()
        return enclosed_voxels(model, (0, width - 1, 0, height - 1, 0, 0))[0]

    shades = in_bone + 2 * inside(mesh).view(np.uint8)
    if undercut:
        shades[inside(undercut) & (shades == 0)] = 4
    picture = Image.fromarray(shades)
    picture.putpalette([*BACKGROUND, *BONE, *colour, *OVERLAP, *UNDERCUT_COLOUR])
    return picture.convert("RGB").reduce(2)
