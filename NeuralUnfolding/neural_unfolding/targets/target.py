"""What the sheet must pass through: curves, points and surfaces, in LPS millimetres."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import cKDTree

from neural_anatomy.core.polylines import resample, step_lengths
from neural_anatomy.core.volume import MAX_POINTS, check_points
from neural_anatomy.errors import InputError

MAX_TARGETS = 500
MAX_LENGTH_UNITS = 100_000
MAX_EXTENT_MM = 2500.0
MIN_EXTENT_MM = 0.1
HUMAN_EXTENT_MM = 30.0  # lengths in the fit shrink with anatomy smaller than this
SPINE_NAME = "Spine"
JUNCTION_UNITS = 1.5  # a curve that ends this close to another branches from it


class TargetKind(Enum):
    """What a target's points describe."""

    CURVE = "curve"  # a polyline, in order. A closed one ends on its first point.
    POINTS = "points"  # landmarks, or a cloud in any order
    SURFACE = "surface"  # samples of the middle of a plate, in any order. It gets its own sheet.


@dataclass(frozen=True, eq=False, init=False)
class Target:
    """One named structure that the sheet must pass through.

    Args:
        name: Shown beside it in the image.
        points: (n, 3) LPS millimetres. A curve drops repeats, and becomes a point if one is left.
        ordered: True makes a curve and False a point list, unless `kind` is given.
        bridged: (n,) True at the points that span a gap in the anatomy. By default none does.
        kind: A curve, points or a surface.
        thickness: (n,) mm across a plate at each point of its surface. By default it has none.
    """

    name: str
    points: np.ndarray
    bridged: np.ndarray
    kind: TargetKind
    thickness: np.ndarray

    def __init__(
        self,
        name: str,
        points: ArrayLike,
        ordered: bool = True,
        bridged: ArrayLike | None = None,
        kind: TargetKind | None = None,
        thickness: ArrayLike = 0.0,
    ) -> None:
        kind = TargetKind(kind or ("curve" if ordered else "points"))
        points = np.array(points, float)
        if points.ndim != 2 or points.shape[1] != 3 or not len(points):
            raise InputError(f"'{name}' needs points of shape (n, 3), not {points.shape}.")
        check_points(points, f"'{name}'")
        bridged = np.array(bridged, bool)
        if not bridged.any():
            bridged = np.zeros(len(points), bool)
        if bridged.shape != (len(points),):
            raise InputError(f"'{name}' needs one bridged flag for each of its points.")
        if kind is TargetKind.CURVE:
            kept = np.r_[True, step_lengths(points) > 0]
            points, bridged = points[kept], bridged[kept]
            kind = kind if len(points) > 1 else TargetKind.POINTS
        if np.shape(thickness) not in ((), (len(points),)):
            raise InputError(f"'{name}' needs one thickness for each of its points.")
        thickness = np.full(len(points), thickness, float)
        vars(self).update(name=name, points=points, bridged=bridged, kind=kind, thickness=thickness)

    @property
    def is_curve(self) -> bool:
        """Whether the points follow one another along a polyline."""
        return self.kind is TargetKind.CURVE

    @property
    def is_surface(self) -> bool:
        """Whether the points sample the middle of a plate."""
        return self.kind is TargetKind.SURFACE

    ordered = is_curve  # so that each of the constructor's arguments can be read back

    @cached_property
    def length(self) -> float:
        """Millimetres along a curve. Points and surfaces have none."""
        return float(step_lengths(self.points).sum()) if self.is_curve else 0.0

    def samples(self, spacing: float) -> np.ndarray:
        """(n, 3) points at most `spacing` mm apart along a curve, or else the points themselves."""
        return resample(self.points, spacing) if self.is_curve else self.points


def same_targets(old: Sequence[Target], new: Sequence[Target]) -> bool:
    """Whether two lists hold targets of the same kinds and points, whatever their names."""
    return len(old) == len(new) and all(
        one.kind is other.kind and np.array_equal(one.points, other.points)
        for one, other in zip(old, new, strict=True)
    )


def extent(targets: Sequence[Target]) -> float:
    """The diameter in mm of the targets about their centre."""
    axes = np.concatenate([target.points.T for target in targets], 1).copy()  # rows are quicker
    axes -= axes.mean(1, keepdims=True)
    return 2 * float(np.sqrt(np.einsum("cn,cn->n", axes, axes).max()))


def length_unit(targets: Sequence[Target]) -> float:
    """The fit's unit in mm: 1 for human anatomy, and less in proportion for a smaller one.

    Every constant that ends in _UNITS is measured in it, so that a mouse unfolds as a person does.
    """
    return min(1.0, extent(targets) / HUMAN_EXTENT_MM)


def check_targets(targets: Sequence[Target]) -> None:
    """Raise InputError if the targets are too few, too many, too small or too large to fit."""
    if not targets:
        raise InputError("There is nothing to unfold: give at least one curve or point list.")
    count = sum(len(target.points) for target in targets)
    if len(targets) > MAX_TARGETS or count > MAX_POINTS:
        raise InputError(
            f"{len(targets)} targets with {count} points are too many: "
            f"the limits are {MAX_TARGETS} and {MAX_POINTS}."
        )
    size = extent(targets)
    if not size:
        raise InputError("There are too few points to unfold: give at least two that lie apart.")
    if not MIN_EXTENT_MM <= size <= MAX_EXTENT_MM:
        raise InputError(
            f"The targets span {size:.3g} mm, but must span "
            f"{MIN_EXTENT_MM:g} to {MAX_EXTENT_MM:g} mm: check their points and units."
        )
    length = sum(target.length for target in targets)
    if length > MAX_LENGTH_UNITS * length_unit(targets):
        raise InputError(
            f"The curves are {length:.0f} mm long, too much for one sheet: "
            "check that their points are in order, or give them as point lists."
        )


def find_junctions(targets: Sequence[Target], unit: float) -> list[tuple[int, int, int, float]]:
    """Find each curve end that meets another curve, or its own start.

    Args:
        targets: In mm.
        unit: Millimetres in the fit's unit.

    Returns:
        For each: the curve's index, its end (0 first, 1 last), the other curve's index, and the
        share of that one's length at which they meet.
    """
    curves = [index for index, target in enumerate(targets) if target.is_curve]
    if not curves:
        return []
    reach = JUNCTION_UNITS * unit
    ends = np.concatenate([targets[index].points[[0, -1]] for index in curves])
    junctions = []
    for other in curves:
        dense = resample(targets[other].points, reach / 3)
        gaps, nearest = cKDTree(dense).query(ends, distance_upper_bound=reach)
        for end in np.flatnonzero(np.isfinite(gaps)).tolist():
            if curves[end // 2] != other:
                share = nearest[end] / (len(dense) - 1)
                junctions.append((curves[end // 2], end % 2, other, share))
        if len(dense) > 12 and np.linalg.norm(dense[0] - dense[-1]) < reach:
            junctions.append((other, 0, other, 1.0))
    return junctions
