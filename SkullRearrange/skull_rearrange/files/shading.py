"""Shaded parallel views of dense meshes, drawn from their vertices with no OpenGL."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import sparse

from neural_anatomy.files.drawing import BACKGROUND, Colour, direction_letter, draw_edge_letters

LIGHT = np.array([-0.35, -0.45, -0.82], np.float32)  # to the lamp: right, down, away on screen
SAME_SURFACE_MM = 1.5  # points this near the front of a pixel are blended into it


@dataclass(frozen=True, eq=False)
class PointCloud:
    """Surface points, no more than two pixels apart, in a frame whose axes point L, P and S."""

    points: np.ndarray  # (n, 3), millimetres
    normals: np.ndarray  # (n, 3), outward unit vectors
    colours: np.ndarray  # (n, 3), RGB from 0 to 255


class ShadedView:
    """A square parallel view, centred on the origin, that splats the nearest points of a surface.

    Args:
        points: (n, 3) millimetres, as in a `PointCloud`.
        normals: (n, 3) outward unit vectors.
        eye: The unit vector (3,) towards the viewer.
        up: The unit vector (3,) towards the picture's top, square to `eye`.
        side_mm: The width that the picture spans.
        pixels: Its width in pixels.
    """

    def __init__(
        self,
        points: np.ndarray,
        normals: np.ndarray,
        eye: np.ndarray,
        up: np.ndarray,
        side_mm: float,
        pixels: int,
    ) -> None:
        to_screen = np.array([np.cross(up, eye), -up, -eye], np.float32)
        self._pixels, self._facing = pixels, np.flatnonzero(normals @ to_screen[2] < 0.1)
        x, y, depth = to_screen @ points.take(self._facing, 0).T / np.float32(side_mm)
        x, y = (((along + 0.5) * pixels - 0.5).clip(0, pixels - 1.01) for along in (x, y))
        right, down = x - np.floor(x), y - np.floor(y)
        covered = (
            y.astype(int) * pixels + x.astype(int) + np.array([[0], [1], [pixels], [pixels + 1]])
        )
        weights = np.array([a * b for a in (1 - down, down) for b in (1 - right, right)]) + 1e-3

        front = np.full(pixels**2, np.inf, np.float32)
        np.minimum.at(front, covered.ravel(), np.tile(depth, 4))
        weights *= depth - np.float32(SAME_SURFACE_MM / side_mm) < front.take(covered)
        entries = weights.T.ravel(), covered.T.ravel(), np.arange(0, weights.size + 1, 4)
        self._splats = sparse.csc_matrix(entries, (pixels**2, len(depth)))
        self._totals = self._splats @ np.ones((len(depth), 1), np.float32)

        lit = (normals.take(self._facing, 0) @ (LIGHT @ to_screen)).clip(0)
        # Dimming with depth sets the far side of the skull apart where a defect shows it.
        self._brightness = (0.25 + 0.7 * lit + 0.1 * lit.clip(0.1) ** 20) * (1 - 1.65 * depth).clip(
            0.45, 1
        )

    def picture(
        self, colours: np.ndarray, contrast: float = 1, background: Colour = BACKGROUND
    ) -> Image.Image:
        """Draw the points in RGB colours (n, 3). `contrast` is from 0, for no shading, to 1."""
        brightness = 1 + contrast * (self._brightness - 1)
        sums = self._splats @ (colours.take(self._facing, 0) * brightness[:, None])
        rgb = np.where(
            self._totals > 0, sums / self._totals.clip(1e-9), np.array(background, np.float32)
        )
        return Image.fromarray(rgb.clip(0, 255).astype(np.uint8).reshape(self._pixels, -1, 3))


def mark_directions(image: Image.Image, right: np.ndarray, up: np.ndarray) -> None:
    """Letter the edges of a picture whose right and top lie along these directions."""
    left, right_letter, top, bottom = map(direction_letter, (-right, right, up, -up))
    draw_edge_letters(image, left=left, right=right_letter, top=top, bottom=bottom)
