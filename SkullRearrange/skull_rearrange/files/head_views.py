"""Shaded views of the head with its parts, all at one scale, for the preview and the report."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.files.drawing import BACKGROUND, Colour
from skull_rearrange.bone.head_pose import head_axes
from skull_rearrange.checks.design import Design
from skull_rearrange.files.shading import SAME_SURFACE_MM, PointCloud, ShadedView
from skull_rearrange.files.surfaces import (
    BONE,
    GUIDE_COLOUR,
    marked_surfaces,
    part_colour,
    scanned_bone,
    smooth_surface,
)
from skull_rearrange.implant.sinuses import over_a_sinus

TILE = 440  # pixels
SKULL_STEP_MM = 1.0
PIXEL_MM = 0.75
SINUS_COLOUR: Colour = (190, 170, 225)
LEFT, BACK, UP = np.eye(3)


@dataclass(frozen=True, eq=False)
class HeadViews:
    """A design's surfaces as points, in the head's upright axes and centred on the skull."""

    to_head: np.ndarray  # the rotation from LPS
    middle: np.ndarray  # in LPS
    side_mm: float
    skull: PointCloud
    parts: tuple[PointCloud, ...]
    marked: tuple[PointCloud, ...]  # what must come out, and what was set aside
    guides: tuple[PointCloud, ...]

    @classmethod
    def of(cls, design: Design) -> "HeadViews":
        """Mesh the skull and what is marked on it."""
        to_head = head_axes(design.repair.lps_to_head)
        skull = smooth_surface(scanned_bone(design.repair), SKULL_STEP_MM)
        meshes = [skull, *(implant.part.mesh for implant in design.implants)]
        upright = to_head @ np.concatenate([mesh.vertices[::5] for mesh in meshes]).T
        low, high = upright.min(1), upright.max(1)
        middle = (low + high) / 2 @ to_head

        def cloud(mesh: Mesh, colour: Colour) -> PointCloud:
            turn = to_head.T.astype(np.float32)
            points = (mesh.vertices - middle.astype(np.float32)) @ turn
            colours = np.full(points.shape, colour, np.uint8)
            return PointCloud(points, mesh.vertex_normals().astype(np.float32) @ turn, colours)

        return cls(
            to_head,
            middle,
            1.2 * (high - low).max(),
            cloud(skull, BONE),
            tuple(cloud(one.part.mesh, part_colour(design, one)) for one in design.implants),
            tuple(cloud(*surface) for surface in marked_surfaces(design).values()),
            tuple(cloud(guide.mesh, GUIDE_COLOUR) for guide in design.guides),
        )

    def with_sinuses(self, lps_to_head: np.ndarray) -> "HeadViews":
        """The same, with the skull tinted over the estimated venous sinuses."""
        colours = self.skull.colours.copy()
        outer = np.flatnonzero((self.skull.points * self.skull.normals).sum(1) > 0)
        places = self.skull.points[outer] @ self.to_head + self.middle
        # One answer serves the vertices in a cube of 1.5 mm.
        cubes = np.rint(places / 1.5).astype(np.int64) @ (1, 2**20, 2**40)
        _, first, owners = np.unique(cubes, return_index=True, return_inverse=True)
        colours[outer[over_a_sinus(places[first], lps_to_head)[owners]]] = SINUS_COLOUR
        return replace(self, skull=replace(self.skull, colours=colours))

    def picture(
        self,
        others: Iterable[PointCloud],
        eye: np.ndarray,
        up: np.ndarray,
        background: Colour = BACKGROUND,
    ) -> Image.Image:
        """A tile of the skull and other clouds. `eye` and `up` are unit vectors of the head's."""
        # Set back, or the skull would show through a thin flange.
        skull = replace(self.skull, points=self.skull.points - np.float32(SAME_SURFACE_MM * eye))
        arrays = ((one.points, one.normals, one.colours) for one in (skull, *others))
        points, normals, colours = map(np.concatenate, zip(*arrays, strict=True))
        pixels = int(self.side_mm / PIXEL_MM) + 2
        view = ShadedView(points, normals, eye, up, self.side_mm, pixels)
        return view.picture(colours, background=background).resize(
            (TILE, TILE), Image.Resampling.BICUBIC
        )

    def pixel_of(self, point: np.ndarray, eye: np.ndarray, up: np.ndarray) -> np.ndarray:
        """Where an LPS point (3,) lies on such a tile: x, y, and millimetres towards the eye."""
        place = self.to_head @ (point - self.middle)
        on_screen = np.array([np.cross(up, eye), -up]) @ place * TILE / self.side_mm + TILE / 2
        return np.r_[on_screen, place @ eye]


def upright_for(eye: np.ndarray) -> np.ndarray:
    """The picture's top for a view from a unit vector of the head's: up, or else the front."""
    up = -BACK if abs(eye[2]) > 0.8 else UP
    return (up - eye * (up @ eye)) / np.sqrt(1 - (up @ eye) ** 2)
