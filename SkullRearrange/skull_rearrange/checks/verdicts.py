"""One check's verdict, and the checks that every printed solid gets."""

from dataclasses import dataclass, replace

import numpy as np

from neural_anatomy.core.meshes import Mesh
from skull_rearrange.implant.triangles import crossings

DIRECTIONS = (("left of", "right of"), ("behind", "in front of"), ("above", "below"))
NEAR_MM = 5.0


@dataclass(frozen=True)
class Check:
    """One measurement, its limit and whether it passed."""

    name: str
    value: float | None  # None where there was nothing to measure
    limit: float
    passed: bool
    message: str  # what was measured, in one sentence
    place: tuple[float, ...] | None = None  # the worst place, as an LPS point
    # For a table. Designs that were stored by release 0.1.0 have none of these.
    title: str = ""
    unit: str = ""
    is_maximum: bool = True  # the limit is the most that passes, and not the least


@dataclass(frozen=True)
class Criterion:
    """What a check measures, and what a user can do if it fails."""

    name: str  # in the report
    title: str  # a noun phrase, which " is 0.69 mm" completes
    unit: str
    advice: str = ""

    def at_most(self, value: float, limit: float, place: np.ndarray | None = None) -> Check:
        """A check that `value` does not exceed `limit`. `place` is the worst LPS point (3,)."""
        return self._check(value, limit, place, is_maximum=True)

    def at_least(self, value: float, limit: float, place: np.ndarray | None = None) -> Check:
        """A check that `value` reaches `limit`. `place` is the worst LPS point (3,)."""
        return self._check(value, limit, place, is_maximum=False)

    def unmeasured(self, limit: float, reason: str) -> Check:
        """A failed check, for a part on which the measure has no value."""
        return Check(self.name, None, limit, False, reason, None, self.title, self.unit)

    def _check(
        self, value: float, limit: float, place: np.ndarray | None, is_maximum: bool
    ) -> Check:
        passed = bool(value <= limit if is_maximum else value >= limit)
        shown = rounded_to_fail(value, is_maximum)
        unit = self.unit if self.unit == "%" else f" {self.unit}"
        bound = "limit" if is_maximum else "least"
        message = f"{self.title} is {shown:.2f}{unit} ({bound} {limit:.2f}{unit})."
        if not passed and self.advice:
            message += f" {self.advice}"
        where = None if place is None else tuple(map(float, place))
        figures = float(value), float(limit), passed
        return Check(self.name, *figures, message, where, self.title, self.unit, is_maximum)


def rounded_to_fail(value: float, is_maximum: bool) -> float:
    """Two decimals, rounded towards failing, so that a failure never reads as the limit."""
    return float((np.ceil if is_maximum else np.floor)(round(100 * value, 6)) / 100 + 0)


def with_whereabouts(check: Check, middle: np.ndarray, lps_to_head: np.ndarray) -> Check:
    """A failed check whose message also says where its place is, from a part's LPS middle (3,)."""
    if check.passed or check.place is None:
        return check
    offset = lps_to_head[:3, :3] @ (check.place - middle)
    words = [
        f"{abs(mm):.0f} mm {positive if mm > 0 else negative}"
        for mm, (positive, negative) in zip(offset, DIRECTIONS, strict=True)
        if abs(mm) >= NEAR_MM
    ]
    where = " and ".join(words) + " the part's middle" if words else "at the part's middle"
    return replace(check, message=f"{check.message} The worst place is {where}.")


def check_solid(mesh: Mesh) -> Check:
    """Check that the mesh is one closed, outward-facing solid."""
    faults = mesh.solid_faults()
    verdict = "is not" if faults else "is"
    message = f"The mesh {verdict} one closed solid."
    return Check("solid", faults, 0, not faults, message, title="Faults of the solid")


def check_crossings(mesh: Mesh, ijk_to_lps: np.ndarray) -> Check:
    """Check that the mesh does not intersect itself. `ijk_to_lps` is its marching cubes grid."""
    count = crossings(mesh, ijk_to_lps)
    verdict = f"crosses itself in {count} places" if count else "does not cross itself"
    message = f"The mesh {verdict}."
    return Check("self_intersections", count, 0, not count, message, title="Self-intersections")
