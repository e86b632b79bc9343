"""Each check fails for the fault that it is there to find."""

from dataclasses import replace

import numpy as np
import pytest

from neural_anatomy.core.meshes import Mesh
from skull_rearrange.checks.inlay import check_part
from skull_rearrange.checks.rim import STEP
from skull_rearrange.checks.verdicts import check_solid
from skull_rearrange.implant.inlay import Material, fitted_field, solid_mesh
from skull_rearrange.implant.seat import seat_of
from skull_rearrange.implant.triangles import crossings
from Testing.skull_rearrange.parts import shells
from Testing.skull_rearrange.parts.shells import AXIS, OUTER


def checked(design, **changes):
    (implant,) = design.implants
    material = Material.of(seat_of(implant.defect, design.repair), design.settings, ())
    part = replace(implant.part, **changes)
    checks = check_part(part, material, implant.defect, design.repair).checks
    return {check.name: check for check in checks}


def failed(design, **changes):
    return {name for name, check in checked(design, **changes).items() if not check.passed}


def cut(design, room_mm):
    """The part, less all where a function of the offset from the centre is negative."""
    repair = design.repair
    material = Material.of(seat_of(repair.defects[0], repair), design.settings, ())
    field = fitted_field(material, ())[0]
    offsets = field.centres(np.ones(field.voxels.shape, bool)) - shells.CENTRE
    room = room_mm(offsets).reshape(field.voxels.shape)
    return solid_mesh(field.with_voxels(np.minimum(field.voxels, room, dtype=np.float32)))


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


@pytest.mark.parametrize("step_mm", [0.8, -0.8, -2.0])
def test_a_step_at_the_rim_fails_and_is_measured(a_design, step_mm):
    mesh = a_design.implants[0].part.mesh
    stepped = shells.CENTRE + (mesh.vertices - shells.CENTRE) * (1 + step_mm / OUTER)
    check = checked(a_design, mesh=replace(mesh, vertices=stepped))["rim_step_mm"]
    assert (check.passed, check.value) == (False, pytest.approx(abs(step_mm), abs=0.15))


@pytest.fixture(scope="module")
def a_brow():
    """The lower third of this defect lies where a skull has its orbits."""
    return shells.design(shells.repair(lambda points: shells.cone(points, np.array([0, -1.0, 0]))))


def test_the_rim_is_measured_at_the_orbits_too(a_brow):
    (implant,) = a_brow.implants
    assert not a_brow.failures + a_brow.warnings
    heights = (implant.part.mesh.vertices - shells.CENTRE)[:, 2]
    assert np.nanmax(np.abs(implant.measures["step"][heights < -12])) < 0.3
    assert np.isfinite(implant.measures["gap"][heights < -15]).mean() > 0.9


@pytest.mark.parametrize("step_mm", [1.0, -1.0, 3.0])
def test_a_step_at_the_orbits_fails_and_is_measured(a_brow, step_mm):
    mesh = a_brow.implants[0].part.mesh
    offsets = mesh.vertices - shells.CENTRE
    lift_mm = step_mm * np.interp(
        offsets[:, 2:] / np.linalg.norm(offsets, axis=1)[:, None], (-0.36, -0.24), (1, 0)
    )
    stepped = replace(mesh, vertices=shells.CENTRE + offsets * (1 + lift_mm / OUTER))
    check = checked(a_brow, mesh=stepped)["rim_step_mm"]
    assert (check.passed, check.value) == (False, pytest.approx(abs(step_mm), abs=0.25))
    assert check.place[2] - shells.CENTRE[2] < -10 and "below the part's middle" in check.message


def test_a_gap_at_the_orbits_fails(a_brow):
    assert "rim_gap_mm" in failed(a_brow, mesh=cut(a_brow, lambda points: points[:, 2] + 12))


def test_a_failure_gives_its_value_beside_its_limit():
    check = STEP.at_most(0.6812, 0.5)
    assert "is 0.69 mm (limit 0.50 mm). Correct" in check.message


def test_a_gap_along_a_fifth_of_the_rim_fails(a_design):
    mesh = cut(a_design, lambda points: 13 - points @ np.array([1, 2, 0]) / 5**0.5)
    assert "rim_gap_mm" in failed(a_design, mesh=mesh)


@pytest.mark.parametrize("radius_mm", [1, 6])
def test_a_hole_through_the_part_fails_and_is_measured(a_design, radius_mm):
    mesh = cut(a_design, lambda points: shells.from_line(points) - radius_mm)
    check = checked(a_design, mesh=mesh)["opening_mm2"]
    assert (check.passed, check.value) == (
        False,
        pytest.approx(np.pi * radius_mm**2, rel=0.15, abs=2),
    )


@pytest.mark.parametrize("radius_mm", [3, 9])
def test_a_thin_place_fails_and_is_measured(a_design, radius_mm):
    def dent(points):
        thin = np.linalg.norm(points, axis=1) - (OUTER - 1.3)
        return np.maximum(thin, shells.from_line(points) - radius_mm)

    checks = checked(a_design, mesh=cut(a_design, dent))
    assert [name for name, check in checks.items() if not check.passed] == ["wall_mm"]
    assert checks["wall_mm"].value == pytest.approx(1.3, abs=0.15)


def test_a_knife_edge_fails(a_design):
    def wedge(points):
        return np.linalg.norm(points, axis=1) - OUTER + 0.4 * (16.5 - shells.from_line(points))

    assert "edge_mm" in failed(a_design, mesh=cut(a_design, wedge))


def test_a_vertex_pushed_through_the_other_face_fails(a_design):
    mesh = a_design.implants[0].part.mesh
    vertices = mesh.vertices.copy()
    vertices[(vertices @ AXIS).argmax()] -= 7 * AXIS
    assert "self_intersections" in failed(a_design, mesh=replace(mesh, vertices=vertices))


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


@pytest.mark.parametrize("cell", [0.13, 0.5, 9])
def test_crossings_are_counted_alike_on_any_grid(cell):
    def pair(shift):
        mesh = Mesh(np.vstack([CORNERS, CORNERS + shift]), np.vstack([FACES, FACES + 4]))
        return crossings(mesh, np.diag([cell, cell, cell, 1]))

    # Three faces of the second pass through the first's slanted one.
    assert (pair(np.array([0.2, 0.21, 0.23])), pair(0.34)) == (3, 0)
