"""What the shape and check stages return. Needs no torch."""

from dataclasses import dataclass, field

import numpy as np

from neural_anatomy.core.provenance import Provenance
from neural_anatomy.core.volume import Volume
from skull_rearrange.checks.guide import Guide
from skull_rearrange.checks.verdicts import Check
from skull_rearrange.completion.repair import Defect, Repair
from skull_rearrange.implant.bridging import JoinedDefect
from skull_rearrange.implant.inlay import Material
from skull_rearrange.implant.materials import materials_for
from skull_rearrange.implant.part import Part
from skull_rearrange.implant.part_edits import NO_EDITS, PartEdits
from skull_rearrange.part_settings import ShapeSettings

CHECKS_VERSION = 2  # raised with any new or stricter check, so that stored designs get it


@dataclass(frozen=True, eq=False)
class Implant:
    """One defect's part, with its checks and per-vertex measures."""

    number: int  # of its defect, from 1
    defect: Defect
    part: Part
    checks: tuple[Check, ...]
    # Millimetres at each vertex of the part, or NaN. See files/colour_maps.py.
    measures: dict[str, np.ndarray] = field(default_factory=dict)
    # Of the rim, where release 0.1.0 could not measure gap and step. Today's checks leave none.
    unchecked_percent: float = 0.0

    @property
    def closes(self) -> tuple[int, ...]:
        """The numbers of the repair's defects that the part is for."""
        return self.defect.numbers if isinstance(self.defect, JoinedDefect) else (self.number,)


@dataclass(frozen=True, eq=False)
class Design:
    """The implants for a repair, with the settings and trims that shaped them."""

    repair: Repair
    implants: tuple[Implant, ...]  # one for each defect that can hold a part
    settings: ShapeSettings
    trims: tuple[np.ndarray, ...] = ()  # closed curves, as LPS points
    soft_tissue: Volume | None = None  # bool, from the CT: all that is denser than air
    provenance: Provenance = field(default_factory=Provenance)
    ct_greys: Volume | None = None  # from `greys_of`: the CT that the cuts are drawn over
    checks_version: int = CHECKS_VERSION  # of the checks that gave the implants' verdicts
    guides: tuple[Guide, ...] = ()  # one for each resection
    edits: PartEdits = NO_EDITS

    def materials(self) -> dict[int, Material]:
        """What each implant was made from, by its number."""
        defects = {implant.number: implant.defect for implant in self.implants}
        return materials_for(defects, self.repair, self.settings, self.trims, self.edits)

    def passes(self, implant: Implant) -> bool:
        """Whether the implant passed every check and the repair has no failure."""
        return not self.repair.failures and all(check.passed for check in implant.checks)

    @property
    def warnings(self) -> tuple[str, ...]:
        """Messages about what could not be made as asked, about screws, and about the scan."""
        undrilled = [
            f"Implant {implant.number} has no room for a hole that far from its rim."
            for implant in self.implants
            if self.settings.hole_mm and not len(implant.part.holes)
        ]
        of_parts = [
            f"Implant {implant.number}: {message}"
            for implant in self.implants
            for message in implant.part.warnings
        ]
        return (*undrilled, *of_parts, *self.repair.warnings)

    @property
    def failures(self) -> tuple[str, ...]:
        """Every reason not to rely on this design. There is none for an intact skull."""
        failed_checks = [
            f"Implant {implant.number}: {check.message}"
            for implant in self.implants
            for check in implant.checks
            if not check.passed
        ]
        failed_checks += [
            f"Guide {guide.number}: {check.message}"
            for guide in self.guides
            for check in guide.checks
            if not check.passed
        ]
        with_parts = {number for implant in self.implants for number in implant.closes}
        without_parts = [
            f"Defect {number} has no part: it is too narrow or too thin, or bone covers it."
            for number in range(1, len(self.repair.defects) + 1)
            if number not in with_parts
        ]
        return (*self.repair.failures, *failed_checks, *without_parts)
