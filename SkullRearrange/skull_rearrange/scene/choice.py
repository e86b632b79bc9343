"""The design as the user has it in the scene: less the defects left out, with parts as they lie."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.provenance import SAME_PLACE_MM
from skull_rearrange.checks.design import Design, Implant
from skull_rearrange.checks.verdicts import Check
from skull_rearrange.completion.defects import missing_bone_mask

CHANGED = "It was moved or edited in the scene after its checks, which no longer hold."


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
        replace(implant, number=1 + kept.index(implant.number))
        for implant in design.implants
        if implant.number in kept
    )
    repair = replace(design.repair, defects=tuple(design.repair.defects[n - 1] for n in kept))
    edits = (*design.provenance.edits, *(f"Defect {number} was left out." for number in leftOut))
    provenance = replace(design.provenance, edits=edits)
    return replace(design, repair=repair, implants=implants, provenance=provenance)


def withOwnMask(design: Design) -> Design:
    """The design with its mask of the missing bone made anew from its own defects."""
    repair = design.repair
    mask = missing_bone_mask(repair.bone, repair.defects)
    return replace(design, repair=replace(repair, missing_bone=mask))


def withSceneMesh(implant: Implant, mesh: Mesh) -> Implant:
    """The implant with its model's mesh. One that is not the checked mesh fails."""
    checked = implant.part.mesh
    shapes = {(one.vertices.shape, one.triangles.shape) for one in (mesh, checked)}
    if len(shapes) == 1 and np.abs(mesh.vertices - checked.vertices).max() < SAME_PLACE_MM:
        return implant
    if mesh.volume_mm3() < 0:  # a mirror turns a mesh inside out
        mesh = Mesh(mesh.vertices, mesh.triangles[:, ::-1])
    checks = (*implant.checks, Check("unchanged", None, 0, False, CHANGED))
    return replace(implant, part=replace(implant.part, mesh=mesh), checks=checks, measures={})
