"""What the sheet must pass through: curves and unordered points, in LPS millimetres."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial import cKDTree

from neural_anatomy.core.volume import MAX_POINTS, check_points
from neural_anatomy.errors import InputError

MAX_TARGETS = 500
MAX_LENGTH_UNITS = 100_000
MAX_EXTENT_MM = 2500.0
MIN_EXTENT_MM = 0.1
HUMAN_EXTENT_MM = 30.0  # lengths in the fit shrink with anatomy smaller than this
JUNCTION_UNITS = 1.5  # a curve that ends this close to another branches from it


@dataclass(frozen=True, eq=False)
class Target:
    """A polyline, or loose points if not `ordered`. A closed curve ends on its first point."""

    name: str
    points: np.ndarray  # (n, 3)
    ordered: bool = True
    # (n,) True at the points that span a gap in the anatomy. Left out, none does.
    bridged: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))

    def __post_init__(self) -> None:
        points = np.array(self.points, float)
        if points.ndim != 2 or points.shape[1] != 3 or not len(points):
            raise InputError(f"'{self.name}' needs points of shape (n, 3), not {points.shape}.")
        check_points(points, f"'{self.name}'")
        bridged = np.array(self.bridged, bool)
        if not np.any(bridged):
            bridged = np.zeros(len(points), bool)
        if bridged.shape != (len(points),):
            raise InputError(f"'{self.name}' needs one bridged flag for each of its points.")
        if self.ordered:
            kept = np.r_[True, step_lengths(points) > 0]
            points, bridged = points[kept], bridged[kept]
        object.__setattr__(self, "bridged", bridged)
        object.__setattr__(self, "points", points)
        object.__setattr__(self, "ordered", bool(self.ordered and len(points) > 1))


def step_lengths(points: np.ndarray) -> np.ndarray:
    return np.linalg.norm(np.diff(points, axis=0), axis=1)


def arc_lengths(points: np.ndarray) -> np.ndarray:
    return np.r_[0, np.cumsum(step_lengths(points))]


def interpolate(at: np.ndarray, known: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.stack([np.interp(at, known, column) for column in rows.T], -1)


def resample(points: np.ndarray, spacing: float) -> np.ndarray:
    """Evenly spaced points along a polyline, both ends included, at most `spacing` apart."""
    arc = arc_lengths(points)
    count = int(np.ceil(arc[-1] / spacing - 1e-6)) + 1
    return interpolate(np.linspace(0, arc[-1], max(count, 2)), arc, points)


def same_targets(old: Sequence[Target], new: Sequence[Target]) -> bool:
    return len(old) == len(new) and all(
        one.ordered == other.ordered and np.array_equal(one.points, other.points)
        for one, other in zip(old, new, strict=True)
    )


def extent(targets: Sequence[Target]) -> float:
    """The diameter of the targets about their centre."""
    points = np.concatenate([target.points for target in targets])
    return 2 * float(np.linalg.norm(points - points.mean(0), axis=1).max())


def length_unit(targets: Sequence[Target]) -> float:
    """Millimetres in the unit of every length that the fit assumes: 1 for human anatomy."""
    return min(1.0, extent(targets) / HUMAN_EXTENT_MM)


def check_targets(targets: Sequence[Target]) -> None:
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
    length = sum(step_lengths(target.points).sum() for target in targets if target.ordered)
    if length > MAX_LENGTH_UNITS * length_unit(targets):
        raise InputError(
            f"The curves are {length:.0f} mm long, too much for one sheet: "
            "check that their points are in order, or give them as point lists."
        )


def find_junctions(targets: Sequence[Target], unit: float) -> list[tuple[int, int, int, float]]:
    """Each end that meets a curve: (curve, end as 0 or 1, other curve, share along the other)."""
    curves = [index for index, target in enumerate(targets) if target.ordered]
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
                junctions.append(
                    (curves[end // 2], end % 2, other, nearest[end] / (len(dense) - 1))
                )
        if len(dense) > 12 and np.linalg.norm(dense[0] - dense[-1]) < reach:
            junctions.append((other, 0, other, 1.0))
    return junctions
