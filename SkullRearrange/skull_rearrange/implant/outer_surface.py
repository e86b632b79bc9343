"""The restored skull's outer surface over one defect and its rim: all that shaping and checks see.

The surface is a grid of cells about 1 mm wide. Each cell has a point, a normal, and a line along
which points in space are projected onto it. An array with one value a cell is called a map.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from neural_anatomy.core.meshes import Mesh
from skull_rearrange.implant import maps
from skull_rearrange.implant.triangles import highest

LEAST_FACING = 0.45  # cosine between a cell's line and its normal: a steeper surface is no wall


class Projection(Protocol):
    """Lines that do not cross near the surface, one for each cell."""

    def locate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For LPS points (n, 3): the row and column (2, n) of their line, and the mm along it."""

    def lines(self) -> tuple[np.ndarray, np.ndarray]:
        """Where each cell's line starts in LPS, and its outward unit vector (rows, columns, 3)."""


@dataclass(frozen=True, eq=False)
class OuterSurface:
    """The outer surface as a height along each projection line. Every array is a map."""

    projection: Projection
    height_mm: np.ndarray  # along the cell's line
    cell_mm: np.ndarray  # the cell's width, across its line
    bone_height_mm: np.ndarray  # of the patient's own bone at or under the surface, or NaN
    defect: np.ndarray  # no bone lies at or just under the surface: the defect seen from outside
    vault: np.ndarray  # not the orbits or the base, where a skull has openings of its own
    wall_mm: np.ndarray  # how far inside the region where the surface is that of a wall
    rim_mm: np.ndarray  # how far inside the region that a part may take
    remodelled: np.ndarray  # the bone here has thinned, heaped up or grown since surgery
    grown: np.ndarray  # all the bone here is new, and may be removed

    @cached_property
    def lines(self) -> np.ndarray:
        """(rows, columns, 3): the outward unit vector of each cell's line."""
        return self.projection.lines()[1]

    @cached_property
    def points(self) -> np.ndarray:
        """(rows, columns, 3) in LPS."""
        return self.projection.lines()[0] + self.lines * self.height_mm[..., None]

    @cached_property
    def normals(self) -> np.ndarray:
        """(rows, columns, 3) outward unit vectors."""
        normals = np.cross(*np.gradient(self.points, axis=(0, 1)))
        return normals / np.linalg.norm(normals, axis=-1, keepdims=True)

    @cached_property
    def facing(self) -> np.ndarray:
        """The cosine between each cell's line and its normal."""
        return (self.normals * self.lines).sum(-1)

    def project(self, points: np.ndarray) -> "Projected":
        """The depth, the normal and the distance to the rim at LPS points (n, 3)."""
        return Projected(self, *self.projection.locate(points))

    def depth_of(self, mesh: Mesh) -> np.ndarray:
        """A map of how far a mesh's outermost face lies under the surface, or NaN beside it."""
        top = highest(*self.projection.locate(mesh.vertices), mesh.triangles, self.defect.shape)
        return (self.height_mm - top) * self.facing

    def area_mm2(self, region: np.ndarray) -> float:
        """The area of a bool map's true cells."""
        return float((self.cell_mm**2 / self.facing.clip(LEAST_FACING))[region].sum())

    def mm_from(self, region: np.ndarray) -> np.ndarray:
        """A map of the distance from a bool map's true cells."""
        return maps.cells_from(region) * self.cell_mm


@dataclass(frozen=True, eq=False)
class Projected:
    """Points in space, as seen from the surface. Each result has one value a point."""

    surface: OuterSurface
    uv: np.ndarray  # (2, n): fractional row and column
    height_mm: np.ndarray

    def read(self, values: np.ndarray) -> np.ndarray:
        """Interpolate a map."""
        return maps.read(values, self.uv)

    @property
    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The nearest row and column, with which to index a map."""
        return maps.nearest_cells(self.uv, self.surface.defect.shape)

    @property
    def depth_mm(self) -> np.ndarray:
        """Under the surface, along its normal. It is negative outside the head."""
        return (self.read(self.surface.height_mm) - self.height_mm) * self.read(self.surface.facing)

    @property
    def normals(self) -> np.ndarray:
        """(n, 3): the surface's outward unit vectors."""
        return self.surface.normals[self.cells]

    @property
    def lines(self) -> np.ndarray:
        """(n, 3): the outward unit vectors along which the points were projected."""
        return np.stack([self.read(along) for along in np.moveaxis(self.surface.lines, -1, 0)], 1)

    @property
    def rim_mm(self) -> np.ndarray:
        """Along the surface to the rim: positive within the defect."""
        return self.read(self.surface.rim_mm)

    def marked(self) -> np.ndarray:
        """A bool map of the cells that hold a point."""
        marked = np.zeros(self.surface.defect.shape, bool)
        marked[self.cells] = True
        return marked
