"""Markups as users place them: control points, before any curve is drawn through them."""

from dataclasses import dataclass

import numpy as np

from neural_anatomy.errors import InputError
from neural_unfolding.targets.curves import drawn_curve
from neural_unfolding.targets.target import Target

KINDS = ("Curve", "ClosedCurve", "Line", "Angle", "Fiducial")  # Slicer's names


@dataclass(frozen=True, eq=False)
class Markup:
    """A named markup of one of KINDS, in LPS or flat millimetres."""

    name: str
    kind: str
    points: np.ndarray  # (n, 3)
    bridged: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(
                f"'{self.name}' is of the type {self.kind}, not a curve, a line or a point list."
            )
        object.__setattr__(self, "points", Target(self.name, self.points, ordered=False).points)

    def target(self) -> Target:
        """The target that the markup draws: a spline, a straight polyline, or points."""
        if self.kind.endswith("Curve"):
            return drawn_curve(self.name, self.points, self.kind == "ClosedCurve", self.bridged)
        if self.kind == "Fiducial" or self.bridged is None:
            return Target(self.name, self.points, self.kind != "Fiducial")
        return Target(self.name, self.points, bridged=self.bridged)


def markup_of(target: Target) -> Markup:
    """A markup with a target's own points. A curve that ends on its start becomes closed."""
    points, bridged = target.points, target.bridged
    if (
        target.is_curve
        and len(points) > 3
        and np.allclose(points[0], points[-1], rtol=0, atol=1e-9)
    ):
        return Markup(target.name, "ClosedCurve", points[:-1], bridged[:-1])
    return Markup(target.name, "Curve" if target.is_curve else "Fiducial", points, bridged)
