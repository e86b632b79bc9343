"""Pictures of a cut through a part and the bone around it."""

import numpy as np
from PIL import Image

from neural_anatomy.core.volume import Volume
from neural_anatomy.files.drawing import BACKGROUND, Colour
from skull_rearrange.core.mesh import Mesh
from skull_rearrange.jobs import grids

BONE: Colour = (232, 222, 200)


def section_picture(
    bone: Volume,
    mesh: Mesh,
    colour: Colour,
    centre: np.ndarray,
    axes: np.ndarray,
    pixel_mm: float,
    size: tuple[int, int],
) -> Image.Image:
    """The plane through an LPS point. The unit rows of `axes` are right, up and the normal."""
    width, height = 2 * np.array(size)  # drawn at twice the size, for smooth edges
    to_lps = np.eye(4)
    to_lps[:3, :3] = axes.T * (1, -1, 1) * pixel_mm / 2
    to_lps[:3, 3] = centre - to_lps[:3, :2] @ (width / 2, height / 2)
    plane = grids.empty_grid((1, height, width), to_lps)
    in_bone = grids.resample(bone, plane).voxels[0] > 0.5
    in_part = _inside_outline(plane.to_ijk(mesh.section(centre, axes[2])), height, width)
    picture = Image.fromarray(in_bone + 2 * in_part.view(np.uint8))
    picture.putpalette([*BACKGROUND, *BONE, *colour, 255, 0, 255])  # magenta where they overlap
    return picture.convert("RGB").reduce(2)


def _inside_outline(segments: np.ndarray, height: int, width: int) -> np.ndarray:
    """The pixels that have an odd number of segments to their left."""
    (x0, x1), (y0, y1) = segments.T[:2]
    rows = np.arange(height)[:, None]
    row, crossed = np.nonzero((y0 <= rows) != (y1 <= rows))
    x = x0[crossed] + (x1 - x0)[crossed] * (row - y0[crossed]) / (y1 - y0)[crossed]
    crossings = np.zeros((height, width + 1), np.uint8)
    np.add.at(crossings, (row, np.ceil(x).clip(0, width).astype(int)), 1)
    return crossings.cumsum(1, dtype=np.uint8)[:, :width] % 2 == 1
