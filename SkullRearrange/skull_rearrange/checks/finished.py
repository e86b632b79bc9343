"""Every check of a finished part, whatever its kind."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from neural_anatomy.core.meshes import Mesh
from skull_rearrange.checks import fixation
from skull_rearrange.checks.inlay import CheckResults, check_part
from skull_rearrange.checks.inspection import tree_of
from skull_rearrange.checks.onlay import check_onlay
from skull_rearrange.checks.verdicts import Check, check_crossings, check_solid
from skull_rearrange.completion.repair import Defect, Repair
from skull_rearrange.implant.inlay import Material
from skull_rearrange.implant.part import Part


def check_finished(
    part: Part,
    material: Material,
    defect: Defect,
    repair: Repair,
    plain: CheckResults | None = None,
) -> CheckResults:
    """Check an onlay, or an inlay with its fixation and engraving.

    An inlay's body must pass as a plain inlay does, and what was added has checks of its own.

    Args:
        part, material, defect, repair: As for `check_part`.
        plain: The results of `check_part` for an inlay's body, if they are known.
    """
    settings, seated = material.settings, fixation.Seated(part, material, defect, repair)
    if not settings.is_onlay:
        body = replace(part, mesh=part.body or part.mesh)
        plain = plain or check_part(body, material, defect, repair)
        nearest = tree_of(part.body.vertices).query(part.mesh.vertices)[1] if part.body else ...
        seated.measures.update({name: mm[nearest] for name, mm in plain.measures.items()})
    with ThreadPoolExecutor(1) as beside:
        is_new = settings.is_onlay or part.body
        of_mesh = beside.submit(_check_mesh, part, material) if is_new else None
        of_fixation = _check_fixation(seated)
    results = CheckResults.of(seated, (*(of_mesh.result() if of_mesh else ()), *of_fixation))
    # Where both were checked, the finished mesh's verdict stands in place of the body's.
    by_name = {check.name: check for each in (plain, results) if each for check in each.checks}
    return replace(results, checks=tuple(by_name.values()))


def _check_fixation(seated: fixation.Seated) -> list[Check]:
    material, settings, checks = seated.material, seated.settings, list[Check]()
    if settings.is_onlay:
        checks += check_onlay(seated)
    if material.wider:
        on_bone = replace(seated, material=material.wider)  # it adds to the same measures
        checks += fixation.check_seat(on_bone)
        if settings.has_screws:
            checks += *fixation.check_tabs(on_bone), *fixation.check_screws(on_bone)
    if settings.fixation == "sutures":
        checks += fixation.check_sutures(seated)
    if settings.engrave:
        checks.append(fixation.check_engraving(seated))
    if material.edits.keep_away:
        checks.append(fixation.check_keep_away(seated))
    return checks


def _check_mesh(part: Part, material: Material) -> tuple[Check, Check]:
    """Crossings are not sought among the engraving's many triangles, whose wall is checked."""
    vertices, triangles = part.mesh.vertices, part.mesh.triangles
    if material.label:
        triangles = triangles[(material.label.outside_mm(vertices) > 0)[triangles].any(1)]
    return check_solid(part.mesh), check_crossings(Mesh(vertices, triangles), part.ijk_to_lps)
