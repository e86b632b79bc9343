"""The design as the user has it in the scene: less the defects left out, with parts as they lie."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.provenance import SAME_PLACE_MM
from skull_rearrange.checks.design import Design, Implant
from skull_rearrange.checks.verdicts import Check
from skull_rearrange.completion.defects import missing_bone_mask
from skull_rearrange.implant.bridging import JoinedDefect
from skull_rearrange.implant.materials import seats_for
from skull_rearrange.implant.sculpting import holds_handles

CHANGED = "It was moved or edited in the scene after its checks, which no longer hold."
CHANGED_TITLE = "Moved or edited after its checks"


def keptNumbers(design: Design, leftOut: Collection[int]) -> list[int]:
    """The numbers of the defects that are not left out."""
    return [number for number in range(1, len(design.repair.defects) + 1) if number not in leftOut]


def asChosen(design: Design, meshes: Mapping[int, Mesh], leftOut: Collection[int]) -> Design:
    """The design less some defects, with the scene's meshes, which are keyed by defect number."""
    implants = tuple(
        withSceneMesh(implant, mesh)
        for implant in design.implants
        if (mesh := meshes.get(implant.number)) and len(mesh.triangles)
    )
    return withoutDefects(replace(design, implants=implants), leftOut)


def withoutDefects(design: Design, leftOut: Collection[int]) -> Design:
    """The design less these defects, with the rest numbered from 1 again. Its mask stays."""
    kept = keptNumbers(design, leftOut)
    implants = tuple(
        _renumbered(implant, kept) for implant in design.implants if implant.number in kept
    )
    repair = replace(design.repair, defects=tuple(design.repair.defects[n - 1] for n in kept))
    edits = (*design.provenance.edits, *(f"Defect {number} was left out." for number in leftOut))
    provenance = replace(design.provenance, edits=edits)
    return replace(design, repair=repair, implants=implants, provenance=provenance)


def _renumbered(implant: Implant, kept: list[int]) -> Implant:
    numbers, defect = tuple(1 + kept.index(number) for number in implant.closes), implant.defect
    if isinstance(defect, JoinedDefect) and numbers != defect.numbers:
        defect = replace(defect, numbers=numbers)
    return replace(implant, number=numbers[0], defect=defect)


def withOwnMask(design: Design) -> Design:
    """The design with its mask of the missing bone made anew from its own defects."""
    repair = design.repair
    mask = missing_bone_mask(repair.bone, repair.defects)
    return replace(design, repair=replace(repair, missing_bone=mask))


def withOwnEdits(design: Design) -> Design:
    """The design without the user's screws and handles that were for parts now left out."""
    edits, defects = design.edits, {one.number: one.defect for one in design.implants}
    isHeld = np.zeros(len(edits.handles), bool)
    if len(edits.handles):
        for seat in seats_for(defects, design.repair, design.settings).values():
            isHeld |= holds_handles(seat.surface, edits.handles)
    own = np.array([screw.point for one in design.implants for screw in one.part.screws])
    screws = None if edits.screws is None else own
    return replace(design, edits=replace(edits, screws=screws, handles=edits.handles[isHeld]))


def withSceneMesh(implant: Implant, mesh: Mesh) -> Implant:
    """The implant with its model's mesh. One that is not the checked mesh fails."""
    checked = implant.part.mesh
    shapes = {(one.vertices.shape, one.triangles.shape) for one in (mesh, checked)}
    if len(shapes) == 1 and np.abs(mesh.vertices - checked.vertices).max() < SAME_PLACE_MM:
        return implant
    if mesh.volume_mm3() < 0:  # a mirror turns a mesh inside out
        mesh = Mesh(mesh.vertices, mesh.triangles[:, ::-1])
    checks = (*implant.checks, Check("unchanged", None, 0, False, CHANGED, title=CHANGED_TITLE))
    return replace(implant, part=replace(implant.part, mesh=mesh), checks=checks, measures={})
