"""Every check of a plain inlay."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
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

    @classmethod
    def of(cls, inspection: Inspection, checks: Iterable[Check]) -> "CheckResults":
        """The checks, with where each failure lies, and what the inspection has gathered."""
        middle, lps_to_head = inspection.part.mesh.vertices.mean(0), inspection.repair.lps_to_head
        return cls(
            tuple(with_whereabouts(check, middle, lps_to_head) for check in checks),
            {name: mm.astype(np.float32) for name, mm in inspection.measures.items()},
            np.reshape(inspection.thin_places, (-1, 3)),
        )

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
    with ThreadPoolExecutor(1) as beside:  # these cast no rays, which only one thread may do
        shape = beside.submit(check_shape, inspection)
        solid = beside.submit(check_solid, part.mesh)
        crossings = beside.submit(check_crossings, part.mesh, part.ijk_to_lps)
        insertion = beside.submit(check_insertion, inspection)
        clearance = check_clearance(inspection)
        fit = (*check_rim(inspection), *check_walls(inspection), *check_openings(inspection))
    checks = (
        solid.result(),
        crossings.result(),
        clearance,
        insertion.result(),
        *fit,
        *shape.result(),
    )
    return CheckResults.of(inspection, checks)
