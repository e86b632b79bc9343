"""Each check fails for the fault that it is there to find."""

from dataclasses import replace

import numpy as np
import pytest

from skull_rearrange.core.mesh import Mesh
from skull_rearrange.jobs.check import check_part, check_solid
from Testing.skull_rearrange.parts import shells
from Testing.skull_rearrange.parts.shells import AXIS


def failed(design, **changes):
    (implant,) = design.implants
    part = replace(implant.part, **changes)
    checks = check_part(part, implant.defect, design.repair.bone, design.settings)
    return {check.name for check in checks if not check.passed}


def moved(design, shift):
    mesh = design.implants[0].part.mesh
    return replace(mesh, vertices=mesh.vertices + shift)


def test_a_good_part_passes(a_design):
    assert failed(a_design) == set()


def test_a_part_pressed_into_the_bone_fails(a_design):
    assert "clearance_mm" in failed(a_design, mesh=moved(a_design, -1.5 * AXIS))


def test_a_part_that_stands_proud_fails(a_design):
    assert "rim_gap_mm" in failed(a_design, mesh=moved(a_design, 4 * AXIS))


def test_a_part_drawn_out_through_the_bone_fails(a_design):
    assert failed(a_design, outward=np.array([1, 2, 0]) / 5**0.5) == {"insertion_mm"}


def test_a_part_that_leaves_the_middle_open_fails(a_design):
    ring = shells.mask(lambda p: shells.wall(p) & shells.cone(p) & (shells.from_line(p) > 10))
    (implant,) = shells.design(shells.with_missing_bone(a_design.repair, ring)).implants
    assert failed(a_design, mesh=implant.part.mesh) == {"covered_percent"}


def test_a_part_that_meets_no_bone_fails(a_design):
    ball = shells.mask(lambda points: np.linalg.norm(points - 15 * AXIS, axis=-1) < 6)
    design = shells.design(shells.with_missing_bone(a_design.repair, ball))
    assert any("does not meet the bone" in failure for failure in design.failures)


CORNERS = np.array([[0.0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]])
FACES = np.array([[0, 2, 1], [0, 1, 3], [0, 3, 2], [1, 2, 3]])


def test_a_tetrahedron_is_a_solid_of_the_known_volume():
    assert check_solid(Mesh(CORNERS, FACES)).passed
    assert Mesh(CORNERS + 9, FACES).volume_mm3() == pytest.approx(1 / 6)


@pytest.mark.parametrize(
    "mesh",
    [
        Mesh(CORNERS, FACES[1:]),
        Mesh(CORNERS, FACES[:, ::-1]),
        Mesh(CORNERS, np.vstack([FACES[0, ::-1], FACES[1:]])),
        Mesh(CORNERS, np.vstack([FACES, FACES])),
        Mesh(np.vstack([CORNERS, CORNERS + 2]), np.vstack([FACES, FACES + 4])),
    ],
    ids=["open", "inside out", "one face turned", "doubled", "two pieces"],
)
def test_a_broken_mesh_is_no_solid(mesh):
    assert not check_solid(mesh).passed
