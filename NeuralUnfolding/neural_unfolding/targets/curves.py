"""Curves as 3D Slicer draws them from control points, and the reverse."""

import numpy as np
from scipy.spatial import cKDTree

from neural_anatomy.core.polylines import arc_lengths, interpolate, resample
from neural_anatomy.core.splines import STEPS, slicer_spline
from neural_unfolding.targets.target import Target

FEW_POINTS = 100
MAX_SPLINE_POINTS = 10_000
CLOSE_MM = 0.1
EDIT_TOLERANCE_MM = 0.25


def drawn_curve(
    name: str, points: np.ndarray, closed: bool = False, bridged: np.ndarray | None = None
) -> Target:
    """The curve that Slicer draws through control points.

    Many points that already follow it closely are kept as they are.

    Args:
        name: Of the target.
        points: (n, 3) control points in LPS mm.
        closed: Whether the curve returns to its first point.
        bridged: (n,) True at the control points that span a gap in the anatomy.
    """
    flags = np.zeros(len(points), bool) if bridged is None else np.asarray(bridged, bool)
    if closed and len(points) > 1:
        points, flags = np.r_[points, points[:1]], np.r_[flags, flags[:1]]
    plain = Target(name, points, bridged=flags)
    if not 2 < len(points) <= MAX_SPLINE_POINTS or not plain.is_curve:
        return plain
    drawn = slicer_spline(np.asarray(points, float), closed)
    bulges = drawn[STEPS // 2 :: STEPS] - (points[1:] + points[:-1]) / 2
    if len(points) > FEW_POINTS:
        chords = np.diff(points, axis=0)
        across = np.linalg.norm(np.cross(bulges, chords), axis=1)
        if (across <= CLOSE_MM * np.linalg.norm(chords, axis=1)).all():
            return plain
    return Target(name, drawn, bridged=flags[np.rint(np.arange(len(drawn)) / STEPS).astype(int)])


def control_points(target: Target) -> Target:
    """As few evenly spaced points as Slicer needs to draw the curve again, for editing it.

    A closed curve still ends on its first point, and a bridge keeps its place and length.
    """
    if not target.is_curve:
        return target
    arc = arc_lengths(target.points)
    tolerance = min(EDIT_TOLERANCE_MM, arc[-1] / 100)
    tree = cKDTree(resample(target.points, max(tolerance / 2, arc[-1] / 100_000)))
    edges, count = _edges(arc, target.bridged), 4
    while count < len(arc):
        at = np.linspace(0, arc[-1], count)
        points = interpolate(at, arc, target.points)
        flags = np.interp(at, arc, target.bridged) >= 0.5
        if tree.query(slicer_spline(points, False))[0].max() >= tolerance:
            count += max(1, count // 3)
        elif (
            len(own := _edges(at, flags)) == len(edges)
            and (np.abs(own - edges) < 2 * tolerance).all()
        ):
            return Target(target.name, points, bridged=flags)
        else:  # slightly more points fall elsewhere on each bridge
            count += 1 + count // 100
    return target


def _edges(arc: np.ndarray, flags: np.ndarray) -> np.ndarray:
    """How far along a curve each bridge starts and ends."""
    return ((arc[1:] + arc[:-1]) / 2)[flags[1:] != flags[:-1]]
