"""Every check of an inlay."""

from dataclasses import dataclass

import numpy as np

from skull_rearrange.checks.fit import check_clearance, check_insertion, check_openings, check_walls
from skull_rearrange.checks.inspection import Inspection
from skull_rearrange.checks.rim import check_rim
from skull_rearrange.checks.shape import check_shape
from skull_rearrange.checks.verdicts import Check, check_crossings, check_solid, with_whereabouts
from skull_rearrange.completion.repair import Defect, Repair
from skull_rearrange.implant.inlay import Material
from skull_rearrange.implant.part import Part


@dataclass(frozen=True, eq=False)
class CheckResults:
    """The verdicts on one part, and what was measured for them."""

    checks: tuple[Check, ...]
    measures: dict[str, np.ndarray]  # millimetres at each vertex, or NaN
    thin_places: np.ndarray  # LPS points inside the walls and edges that failed

    @property
    def failed(self) -> set[str]:
        """The names of the checks that failed."""
        return {check.name for check in self.checks if not check.passed}


def check_part(part: Part, material: Material, defect: Defect, repair: Repair) -> CheckResults:
    """Measure a finished mesh against the patient's bone.

    Args:
        part: The part to check, however it was made.
        material: Says where to measure, and which contour and trimming the user asked for.
        defect: The one of the repair's defects that the part is to close.
        repair: The patient's bone.
    """
    inspection = Inspection(part, material, defect, repair)
    checks = (
        check_solid(part.mesh),
        check_crossings(part.mesh, part.ijk_to_lps),
        check_clearance(inspection),
        check_insertion(inspection),
        *check_rim(inspection),
        *check_walls(inspection),
        *check_openings(inspection),
        *check_shape(inspection),
    )
    middle = part.mesh.vertices.mean(0)
    return CheckResults(
        tuple(with_whereabouts(check, middle, repair.lps_to_head) for check in checks),
        {name: mm.astype(np.float32) for name, mm in inspection.measures.items()},
        np.reshape(inspection.thin_places, (-1, 3)),
    )
