"""Engraving a label, the side and an arrow on a part's outer face.

The letters are finer than the part's mesh, which is therefore refined under them. The inner face
is raised by their depth, so that the wall loses nothing.
"""

import textwrap
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.polylines import unit_vectors
from neural_anatomy.core.volume import transform_points
from skull_rearrange.bone.head_pose import head_axes
from skull_rearrange.completion.defects import side_of
from skull_rearrange.implant import maps
from skull_rearrange.implant.sculpting import bell
from skull_rearrange.implant.seat import Seat
from skull_rearrange.implant.subdivision import edges_of, split_edges, unique_edges
from skull_rearrange.implant.triangles import highest

DEPTH_MM, SHEET_DEPTH_MM = 0.4, 0.2
LETTER_HEIGHTS_MM = (5.0, 4.0, 3.0)  # the largest that fits is taken
LINE_LETTERS = 14
PIXEL_MM = 0.1
FINEST_EDGE_MM = 0.25
BORDER_MM = 2.5  # around the letters, over which the inner face comes back down
FROM_RIM_MM = 2.0
ARROW = np.array(
    [(0.5, 1.15), (0.05, 0.55), (0.95, 0.55), (0.4, -0.1), (0.6, -0.1), (0.6, 0.55), (0.4, 0.55)]
)
ARROW_TRIANGLES = np.array([(0, 1, 2), (3, 4, 5), (3, 5, 6)])


@dataclass(frozen=True, eq=False)
class Label:
    """Letters, and their place on a part."""

    text: str  # as it reads, with the arrow
    centre: np.ndarray  # LPS, on the outer face
    axes: np.ndarray  # unit rows: to the reader's right, up, and towards the reader
    strokes: np.ndarray  # [right, up] from 0 to 1, in pixels of PIXEL_MM

    def outside_mm(self, points: np.ndarray) -> np.ndarray:
        """How far LPS points (..., 3) lie outside the letters' box, as the reader sees them."""
        local = (points - self.centre) @ self.axes.T
        half_mm = np.array([*np.array(self.strokes.shape) * PIXEL_MM / 2, 30])
        return np.linalg.norm((np.abs(local) - half_mm).clip(0), axis=-1)

    def read(self, picture: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The values at LPS points (n, 3) of a picture that lies as `strokes` does."""
        pixels = (points - self.centre) @ self.axes[:2].T / PIXEL_MM + np.array(picture.shape) / 2
        return maps.read(picture, pixels.T) * (self.outside_mm(points) == 0)


def place_label(seat: Seat, lift: np.ndarray, kept: np.ndarray, label: str) -> Label | None:
    """Lay out the label, the side and an arrow in the middle of a part, or None if they cannot fit.

    The arrow points to the top of the head or, on the crown, to the front. A word says which.
    """
    surface = seat.surface
    bare = surface.defect & np.isnan(surface.bone_height_mm) & (surface.wall_mm > 0) & (kept > 0)
    inside_mm, points = surface.mm_from(~bare), surface.points + surface.lines * lift[..., None]
    middle = np.unravel_index(ndimage.gaussian_filter(inside_mm, 5).argmax(), bare.shape)
    normal, (_, back, top) = surface.normals[middle], head_axes(seat.lps_to_head)
    word, way = ("FRONT", -back) if abs(normal @ top) > 0.8 else ("UP", top)
    up = unit_vectors(way - normal * (way @ normal))
    side = side_of(transform_points(seat.lps_to_head, seat.lost_points.mean(0))).upper()
    lines = [*textwrap.wrap(label, LINE_LETTERS), side, word]
    text, axes = " / ".join(lines) + " (arrow)", np.array([np.cross(up, normal), up, normal])
    for height_mm in LETTER_HEIGHTS_MM:
        placed = Label(text, points[middle], axes, _strokes(lines, height_mm))
        if inside_mm[placed.outside_mm(points) < BORDER_MM].min() > FROM_RIM_MM:
            return placed
    return None


def _strokes(lines: list[str], height_mm: float) -> np.ndarray:
    """A picture of centred lines of text, with an arrow before the last."""
    # Only this needs VTK's fonts, which take a moment to load.
    from vtkmodules.vtkRenderingFreeType import vtkVectorText

    places, triangles = np.empty((0, 2)), np.empty((0, 3), int)
    for row, line in enumerate(lines):
        source = vtkVectorText()
        source.SetText(line)
        source.Update()
        letters = Mesh.from_polydata(source.GetOutput())
        xy, corners = letters.vertices[:, :2], letters.triangles
        if row == len(lines) - 1:
            xy, corners = (
                np.vstack([xy, ARROW - (1.1, 0)]),
                np.vstack([corners, ARROW_TRIANGLES + len(xy)]),
            )
        triangles = np.vstack([triangles, corners + len(places)])
        places = np.vstack([places, xy - ((xy[:, 0].min() + xy[:, 0].max()) / 2, 1.5 * row)])
    border = 10  # pixels
    pixels = (places - places.min(0)) * height_mm / PIXEL_MM + border
    shape = tuple(pixels.max(0).astype(int) + border)
    inked = np.isfinite(highest(pixels.T, np.ones(len(pixels)), triangles, shape))
    bold = ndimage.binary_dilation(inked, iterations=1)
    return (1.2 * ndimage.gaussian_filter(bold.astype(np.float32), 1.2)).clip(0, 1)


def engrave(mesh: Mesh, label: Label, depth_mm: float) -> Mesh:
    """The mesh with the label sunk into its outer face, and its inner face raised as much."""
    vertices, triangles, normal = mesh.vertices.astype(float), mesh.triangles, label.axes[2]
    facing = mesh.vertex_normals() @ normal
    pad = bell(label.outside_mm(vertices) / BORDER_MM) * (facing < 0)
    vertices = np.column_stack([vertices - np.outer(depth_mm * pad, normal), facing])
    near_strokes = ndimage.maximum_filter(label.strokes, 9)
    for _ in range(3):
        edges = edges_of(triangles)
        edges = edges[
            ((vertices[:, 3] > 0) & (label.outside_mm(vertices[:, :3]) < 1))[edges].all(1)
        ]
        start, end = vertices[edges.T, :3]
        coarse = np.linalg.norm(end - start, axis=1) > FINEST_EDGE_MM
        coarse &= label.read(near_strokes, (start + end) / 2) > 0.05
        vertices, triangles = split_edges(vertices, triangles, unique_edges(edges[coarse]))
    points = vertices[:, :3]
    sunk_mm = depth_mm * label.read(label.strokes, points) * (vertices[:, 3] > 0)
    return Mesh((points - np.outer(sunk_mm, normal)).astype(np.float32), triangles)
