"""One check's verdict, and the checks that every printed solid gets."""

from dataclasses import dataclass

import numpy as np

from neural_anatomy.core.meshes import Mesh
from skull_rearrange.implant.triangles import crossings


@dataclass(frozen=True)
class Check:
    """One measurement, its limit and whether it passed."""

    name: str
    value: float | None  # None where there was nothing to measure
    limit: float
    passed: bool
    message: str  # what was measured, in one sentence
    place: tuple[float, ...] | None = None  # the worst place, as an LPS point


def at_most(name: str, value: float, limit: float, sentence: str) -> Check:
    """A check that `value` does not exceed `limit`.

    `sentence` is formatted with the value and the limit. The value is rounded up to two decimals,
    so that a failure never reads as the limit.
    """
    shown = np.ceil(round(100 * value, 6)) / 100
    return Check(name, float(value), limit, bool(value <= limit), sentence.format(shown, limit))


def at_least(name: str, value: float, limit: float, sentence: str) -> Check:
    """A check that `value` reaches `limit`, as `at_most` but with the value rounded down."""
    shown = np.floor(round(100 * value, 6)) / 100
    return Check(name, float(value), limit, bool(value >= limit), sentence.format(shown, limit))


def check_solid(mesh: Mesh) -> Check:
    """Check that the mesh is one closed, outward-facing solid."""
    faults = mesh.solid_faults()
    verdict = "is not" if faults else "is"
    return Check("solid", faults, 0, not faults, f"The mesh {verdict} one closed solid.")


def check_crossings(mesh: Mesh, ijk_to_lps: np.ndarray) -> Check:
    """Check that the mesh does not intersect itself. `ijk_to_lps` is its marching cubes grid."""
    count = crossings(mesh, ijk_to_lps)
    verdict = f"crosses itself in {count} places" if count else "does not cross itself"
    return Check("self_intersections", count, 0, not count, f"The mesh {verdict}.")
