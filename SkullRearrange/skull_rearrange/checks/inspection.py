"""A finished mesh beside the patient's bone, as every check measures it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from neural_anatomy.core.volume import Volume
from skull_rearrange.bone.bone_surface import BoneSurface
from skull_rearrange.completion.repair import Defect, Repair
from skull_rearrange.implant.inlay import Material
from skull_rearrange.implant.locator import Locator
from skull_rearrange.implant.outer_surface import OuterSurface, Projected
from skull_rearrange.implant.part import Part
from skull_rearrange.part_settings import ShapeSettings


@dataclass(frozen=True, eq=False)
class Inspection:
    """One part to check. Its material says only where to measure, and what the user asked for.

    Attributes:
        measures: What the checks have measured so far: millimetres at each vertex, or NaN.
        thin_places: LPS points around which the part could be cut back to mend what failed so far.
    """

    part: Part
    material: Material
    defect: Defect
    repair: Repair
    measures: dict[str, np.ndarray] = field(default_factory=dict)
    thin_places: list[np.ndarray] = field(default_factory=list)

    @property
    def surface(self) -> OuterSurface:
        """The restored outer surface, on whose cells the maps lie."""
        return self.material.seat.surface

    @property
    def settings(self) -> ShapeSettings:
        """What the part was made with."""
        return self.material.settings

    @cached_property
    def bone(self) -> Volume:
        """All that stays in the head near the part, loose bone and metal too."""
        seat = self.material.seat
        return seat.removable.what_stays(seat.bone, self.part.to_remove)

    @cached_property
    def near_bone(self) -> BoneSurface:
        """Distances to that bone, exact to 1 mm beyond the clearance."""
        return BoneSurface(self.bone, self.part.mesh.vertices, self.settings.clearance_mm + 1)

    @cached_property
    def normals(self) -> np.ndarray:
        """(vertices, 3) outward unit vectors."""
        return self.part.mesh.vertex_normals()

    @cached_property
    def locator(self) -> Locator:
        """Finds the part's triangles."""
        return Locator(self.part.mesh)

    @cached_property
    def projected(self) -> Projected:
        """The vertices, as seen from the surface."""
        return self.surface.project(self.part.mesh.vertices)

    @cached_property
    def top(self) -> np.ndarray:
        """A map of how far the part's outer face lies under the surface, or NaN beside it."""
        return self.surface.depth_of(self.part.mesh)


def tree_of(points: np.ndarray) -> cKDTree:
    """A k-d tree of points (n, 3) that is quick to build."""
    return cKDTree(points, balanced_tree=False, compact_nodes=False)


def one_in_each_cell(points: np.ndarray, cell_mm: float) -> np.ndarray:
    """The indices of an even sample of points (n, 3): the first in each cube of a grid."""
    cells = ((points - points.min(0)) / cell_mm).astype(np.intp)
    return np.unique(np.ravel_multi_index(tuple(cells.T), cells.max(0) + 1), return_index=True)[1]


def first_rise_mm(values: np.ndarray, depths_mm: np.ndarray) -> np.ndarray:
    """Where each row of samples (n, m) at evenly spaced depths (m,) first passes 0.5, or NaN."""
    solid = values > 0.5
    rows, step = np.arange(len(values)), solid.argmax(1)
    before, after = values[rows, (step - 1).clip(0)], values[rows, step]
    back = ((after - 0.5) / (after - before).clip(1e-6)).clip(0, 1) * (depths_mm[1] - depths_mm[0])
    return np.where(solid.any(1), depths_mm[step] - back, np.nan)
