"""From a repaired skull to checked parts. Needs no torch, and never completes the skull again."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from neural_anatomy.core.volume import Volume
from neural_anatomy.progress import Job, Progress
from skull_rearrange.checks.design import CHECKS_VERSION, Design, Implant
from skull_rearrange.checks.finished import check_finished
from skull_rearrange.checks.inlay import CheckResults, check_part
from skull_rearrange.checks.measures import surface_measures
from skull_rearrange.checks.shape import span_maps
from skull_rearrange.completion.repair import Defect, Repair
from skull_rearrange.implant.bridging import defects_to_close
from skull_rearrange.implant.engraving import DEPTH_MM, SHEET_DEPTH_MM, engrave
from skull_rearrange.implant.inlay import Material, shape_part
from skull_rearrange.implant.materials import materials_for, seats_for
from skull_rearrange.implant.modifications import checked_trims
from skull_rearrange.implant.onlay import shape_onlay
from skull_rearrange.implant.part import Part
from skull_rearrange.implant.part_edits import NO_EDITS, PartEdits
from skull_rearrange.implant.tabs import with_fixation
from skull_rearrange.part_settings import ShapeSettings

MOST_RECUTS = 5
MOST_SLIVERS = 200  # more thin places than this are no slivers


def design_parts(
    repair: Repair,
    settings: ShapeSettings,
    trims: Sequence[np.ndarray] = (),
    soft_tissue: Volume | None = None,
    edits: PartEdits = NO_EDITS,
) -> Job[Design]:
    """Shape and check a part for each defect. A second call with the same repair is quicker.

    Each Part is yielded as the `partial` of a step, before it is checked.

    Args:
        repair: The bone and its defects.
        settings: The parts' clearance, thickness, contour, holes and fixation.
        trims: Closed curves along which the parts are cut, each as LPS points (n, 3).
        soft_tissue: From `soft_tissue_of`, for the tissue outside each part, and air cells.
        edits: The user's screws, handles and curves to keep away from.
    """
    yield Progress("Finding the way in", 0)
    defects = defects_to_close(repair, settings.bridge_mm)
    seats = seats_for(defects, repair, settings).values()
    trims = checked_trims(trims, [seat.surface for seat in seats])
    materials = materials_for(defects, repair, settings, trims, edits)
    implants, share = [], 0.7 / max(len(materials), 1)
    for index, (number, material) in enumerate(materials.items()):
        yield Progress(f"Shaping implant {number}", 0.3 + share * index)
        with ThreadPoolExecutor(1) as beside:  # an error there is raised again by the checks
            beside.submit(span_maps, material.seat, repair)
            if settings.is_onlay:
                part = shape_onlay(material, soft_tissue)
            else:
                part = shape_part(material, np.empty((0, 3)))
        if not part:
            continue
        yield Progress(f"Checking implant {number}", 0.3 + share * (index + 0.5), part)
        plain = None
        if not settings.is_onlay:
            part, plain = _mended(part, material, defects[number], repair)
            part = with_fixation(part, material, soft_tissue)
        part = _finished(part, material)
        results = check_finished(part, material, defects[number], repair, plain)
        measures = results.measures | surface_measures(part, material, defects[number], soft_tissue)
        implants.append(Implant(number, defects[number], part, results.checks, measures))
    return Design(repair, tuple(implants), settings, trims, soft_tissue, edits=edits)


def rechecked(design: Design) -> Design:
    """The design with the same parts, and the verdicts of today's checks."""
    implants, materials = [], design.materials()
    for implant in design.implants:
        part, defect, material = implant.part, implant.defect, materials[implant.number]
        results = check_finished(part, material, defect, design.repair)
        measures = results.measures | surface_measures(part, material, defect, design.soft_tissue)
        implants.append(Implant(implant.number, defect, part, results.checks, measures))
    return replace(design, implants=tuple(implants), checks_version=CHECKS_VERSION)


def _finished(part: Part, material: Material) -> Part:
    """The part with its engraving, and with the notes and warnings for the report."""
    settings, notes = material.settings, [*material.notes]
    if label := material.label:
        depth_mm = SHEET_DEPTH_MM if settings.is_onlay else DEPTH_MM
        body = None if settings.is_onlay else part.body or part.mesh
        part = replace(part, mesh=engrave(part.mesh, label, depth_mm), body=body)
        notes.append(f"It is engraved, {depth_mm:g} mm deep: {label.text}.")
    if curves := len(material.edits.keep_away):
        notes.append(f"It keeps {settings.keep_away_mm:g} mm away from {curves} curve(s).")
    if material.pieces > 1:
        notes.append(f"It spans the bone between {material.pieces} defects.")
    cautions = [
        f"Screw {number} lies over the estimated place of the {' and the '.join(screw.cautions)}."
        for number, screw in enumerate(part.screws, 1)
        if screw.cautions
    ]
    return replace(part, notes=tuple(notes), warnings=(*material.warnings, *cautions))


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
