"""Shaded parallel views of dense meshes, drawn from their vertices with no OpenGL."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from neural_anatomy.files.drawing import BACKGROUND, Colour, direction_letter, draw_edge_letters

LIGHT = np.array([-0.35, -0.45, -0.82])  # towards the lamp: right, down and away on the screen
SAME_SURFACE_MM = 1.5  # points this near the front of a pixel are blended into it


@dataclass(frozen=True, eq=False)
class PointCloud:
    """Surface points, no more than two pixels apart, in a frame whose axes point L, P and S."""

    points: np.ndarray  # (n, 3), millimetres
    normals: np.ndarray  # (n, 3), outward unit vectors
    colours: np.ndarray  # (n, 3), RGB from 0 to 255


def shaded_view(
    cloud: PointCloud,
    eye: np.ndarray,
    up: np.ndarray,
    side_mm: float,
    pixels: int,
    contrast: float = 1,
    background: Colour = BACKGROUND,
) -> Image.Image:
    """Draw a square parallel view, centred on the origin, by splatting the nearest points.

    Args:
        cloud: The surface, in millimetres.
        eye: The unit vector (3,) towards the viewer.
        up: The unit vector (3,) towards the picture's top, square to `eye`.
        side_mm: The width that the picture spans.
        pixels: Its width in pixels.
        contrast: The strength of the shading, from 0 for flat colours to 1.
        background: The colour around the surface.
    """
    to_screen = np.array([np.cross(up, eye), -up, -eye], np.float32)
    facing = np.flatnonzero(cloud.normals @ eye > -0.1)
    x, y, depth = to_screen @ cloud.points[facing].T
    x, y = ((along / side_mm + 0.5) * pixels - 0.5 for along in (x, y))
    x, y = x.clip(0, pixels - 1.01), y.clip(0, pixels - 1.01)
    right, down = x % 1, y % 1
    covered = y.astype(int) * pixels + x.astype(int) + np.array([[0], [1], [pixels], [pixels + 1]])
    weights = np.array([a * b for a in (1 - down, down) for b in (1 - right, right)]) + 1e-3

    front = np.full(pixels**2, np.inf, np.float32)
    np.minimum.at(front, covered.ravel(), np.tile(depth, 4))
    corner, seen = np.nonzero(depth < front[covered] + SAME_SURFACE_MM)
    covered, weights = covered[corner, seen], weights[corner, seen]

    lit = (cloud.normals[facing] @ (LIGHT @ to_screen)).clip(0)
    # Dimming with depth sets the far side of the skull apart where a defect shows it.
    brightness = (0.25 + 0.7 * lit + 0.1 * lit**20) * np.interp(depth, (0, side_mm / 3), (1, 0.45))
    brightness = 1 + contrast * (brightness - 1)
    shades = (cloud.colours[facing].T * brightness)[:, seen]
    total = np.bincount(covered, weights, pixels**2)[:, None]
    sums = np.stack([np.bincount(covered, weights * shade, pixels**2) for shade in shades], 1)
    colours = np.where(total > 0, sums / total.clip(1e-9), background)
    return Image.fromarray(colours.clip(0, 255).astype(np.uint8).reshape(pixels, pixels, 3))


def mark_directions(image: Image.Image, right: np.ndarray, up: np.ndarray) -> None:
    """Letter the edges of a picture whose right and top lie along these directions."""
    left, right_letter, top, bottom = map(direction_letter, (-right, right, up, -up))
    draw_edge_letters(image, left=left, right=right_letter, top=top, bottom=bottom)
