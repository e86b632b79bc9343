"""From a repaired skull to checked parts. Needs no torch, and never completes the skull again."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neural_anatomy.core.volume import Volume
from neural_anatomy.progress import Job, Progress
from skull_rearrange.checks.design import CHECKS_VERSION, Design, Implant
from skull_rearrange.checks.inlay import CheckResults, check_part
from skull_rearrange.checks.measures import surface_measures
from skull_rearrange.completion.repair import Defect, Repair
from skull_rearrange.implant.inlay import Material, shape_part
from skull_rearrange.implant.modifications import checked_trims
from skull_rearrange.implant.part import Part
from skull_rearrange.implant.seat import seat_of
from skull_rearrange.part_settings import ShapeSettings

MOST_RECUTS = 3
MOST_SLIVERS = 200  # more thin places than this are no slivers


def design_parts(
    repair: Repair,
    settings: ShapeSettings,
    trims: Sequence[np.ndarray] = (),
    soft_tissue: Volume | None = None,
) -> Job[Design]:
    """Shape and check a part for each defect. A second call with the same repair is quicker.

    Each Part is yielded as the `partial` of a step, before it is checked.

    Args:
        repair: The bone and its defects.
        settings: The parts' clearance, thickness, contour and holes.
        trims: Closed curves along which the parts are cut, each as LPS points (n, 3).
        soft_tissue: From `soft_tissue_of`, for the map of the tissue outside each part.
    """
    yield Progress("Finding the way in", 0)
    seats = [seat_of(defect, repair) for defect in repair.defects]
    trims = checked_trims(trims, [seat.surface for seat in seats if seat])
    implants, share = [], 0.7 / max(len(seats), 1)
    for number, (defect, seat) in enumerate(zip(repair.defects, seats, strict=True), 1):
        yield Progress(f"Shaping implant {number}", 0.3 + share * (number - 1))
        if not seat:
            continue
        material = Material.of(seat, settings, trims)
        if part := shape_part(material, np.empty((0, 3))):
            yield Progress(f"Checking implant {number}", 0.3 + share * (number - 0.5), part)
            part, results = _mended(part, material, defect, repair)
            measures = results.measures | surface_measures(part, material, defect, soft_tissue)
            implants.append(Implant(number, defect, part, results.checks, measures))
    return Design(repair, tuple(implants), settings, trims, soft_tissue)


def rechecked(design: Design) -> Design:
    """The design with the same parts, and the verdicts of today's checks."""
    implants = []
    for implant in design.implants:
        seat = seat_of(implant.defect, design.repair)
        assert seat, "an implant has lost bone"
        material = Material.of(seat, design.settings, design.trims)
        results = check_part(implant.part, material, implant.defect, design.repair)
        measures = results.measures | surface_measures(
            implant.part, material, implant.defect, design.soft_tissue
        )
        implants.append(
            Implant(implant.number, implant.defect, implant.part, results.checks, measures)
        )
    return replace(design, implants=tuple(implants), checks_version=CHECKS_VERSION)


def _mended(
    part: Part, material: Material, defect: Defect, repair: Repair
) -> tuple[Part, CheckResults]:
    """Check the part. If it has thin spikes or fins, cut them back for as long as that helps."""
    best = part, (results := check_part(part, material, defect, repair))
    for _ in range(MOST_RECUTS):
        if not 0 < len(results.thin_places) <= MOST_SLIVERS:
            break
        if not (recut := shape_part(material, np.vstack([part.slivers, results.thin_places]))):
            break
        part, results = recut, check_part(recut, material, defect, repair)
        if results.failed < best[1].failed:
            best = part, results
    return best
