"""Onlays, tabs, sutures, screws and engraving, on a spherical skull."""

from dataclasses import replace

import numpy as np
import pytest

from neural_anatomy.errors import InputError
from neural_anatomy.progress import drain
from skull_rearrange.checks.finished import check_finished
from skull_rearrange.checks.prints import mould
from skull_rearrange.files.part_edits import SCREWS, read_edits, write_screws
from skull_rearrange.files.stored import design_from_bytes, design_to_bytes
from skull_rearrange.implant.part_edits import PartEdits
from skull_rearrange.implant.sinuses import outside_bands_mm, over_a_sinus
from skull_rearrange.jobs.design import design_parts, rechecked
from skull_rearrange.part_settings import PRESETS, ShapeSettings

from . import shells
from .shells import CENTRE, INNER, OUTER, only_part

AXIS = np.array([0.9, 0.1, 0.42]) / np.linalg.norm([0.9, 0.1, 0.42])  # clear of most sinuses
RIM_DEGREES = 28


def a_cone(points):
    return shells.cone(points, AXIS, RIM_DEGREES)


def on_bone(from_rim_mm):
    """24 points round the defect."""
    return shells.circle(RIM_DEGREES + np.degrees(from_rim_mm / OUTER), AXIS)


def from_rim_mm(points):
    rays = (points - CENTRE) / np.linalg.norm(points - CENTRE, axis=1, keepdims=True)
    return OUTER * (np.arccos((rays @ AXIS).clip(max=1)) - np.radians(RIM_DEGREES))


def radii(points):
    return np.linalg.norm(points - CENTRE, axis=1)


def design(repair, screws=None, **settings):
    return drain(design_parts(repair, ShapeSettings(**settings), edits=PartEdits(screws)))


def failed(design):
    return {check.name for check in design.implants[0].checks if not check.passed}


@pytest.fixture(scope="module")
def repair():
    return shells.repair(a_cone)


@pytest.fixture(scope="module")
def onlay(repair):
    return design(repair, fixation="onlay", flange_mm=8, hole_mm=2, hole_margin_mm=3)


def test_an_onlay_is_an_even_sheet_with_its_flange_on_the_bone(onlay):
    part = only_part(onlay)
    inner, outer = shells.faces(part.mesh, 99, AXIS)
    assert np.percentile(inner, [1, 99]) == pytest.approx(OUTER, abs=0.2)
    assert outer.mean() - inner.mean() == pytest.approx(0.6, abs=0.02)
    assert 8 < from_rim_mm(part.mesh.vertices).max() < 10.5  # the rounded edge does not count
    assert len(part.holes) >= 3
    assert shells.solid(part.mesh).genus() == len(part.holes) + len(part.screws)


def test_screws_are_even_off_the_sinuses_and_know_the_bone_under_them(onlay):
    screws = only_part(onlay).screws
    points = np.array([screw.point for screw in screws])
    steps = np.linalg.norm(points - np.roll(points, 1, 0), axis=1)
    assert len(screws) == 4 and steps.max() < 1.3 * steps.min()
    assert [screw.bone_mm for screw in screws] == pytest.approx([OUTER - INNER] * 4, abs=0.4)
    assert not over_a_sinus(points, onlay.repair.lps_to_head).any()


def test_a_flange_that_stands_off_or_presses_in_fails(onlay):
    (implant,), material = onlay.implants, onlay.materials()[1]
    for move_mm, name in ((0.6, "seat_mm"), (-0.6, "press_mm")):
        mesh = replace(implant.part.mesh, vertices=implant.part.mesh.vertices + move_mm * AXIS)
        moved = replace(implant.part, mesh=mesh)
        assert name in check_finished(moved, material, implant.defect, onlay.repair).failed


def test_a_screw_that_would_pierce_fails_and_is_never_proposed(repair):
    assert not design(repair, fixation="onlay", screw_length_mm=7).implants[0].part.screws
    placed = design(repair, on_bone(5)[::6], fixation="onlay", screw_length_mm=7)
    assert failed(placed) == {"screw_tip_mm"}
    assert shells.values(placed)["screw_tip_mm"] == pytest.approx(5 - 6.4, abs=0.4)


def test_screws_on_one_side_or_off_the_flange_fail(repair):
    screws = np.vstack([on_bone(5)[:7:3], on_bone(10)[9]])
    assert failed(design(repair, screws, fixation="onlay")) == {"unfixed_degrees", "round_hole_mm"}


def test_screws_keep_off_an_air_cell_and_an_old_hole(onlay):
    cell, hole = (screw.point - CENTRE for screw in onlay.implants[0].part.screws[:2])

    def bone(points):
        air = np.linalg.norm((points - cell * 32.5 / OUTER), axis=-1) < 1.6
        drilled = (shells.from_line(points, hole / OUTER) < 1.2) & (points @ hole > 0)
        return shells.wall(points) & ~air & ~drilled

    repair = shells.repair(a_cone, bone=bone)
    proposed = only_part(design(repair, fixation="onlay", flange_mm=8)).screws
    for place in (cell, hole):
        assert min(np.linalg.norm(screw.point - CENTRE - place) for screw in proposed) > 3
    placed = design(repair, CENTRE + np.array([cell, hole]), fixation="onlay").implants[0].part
    assert "an air cell" in placed.screws[0].hazards
    assert "an old screw hole" in placed.screws[1].hazards


def test_tabs_lie_on_the_bone_at_the_users_screws_and_are_stored(repair, tmp_path):
    wanted = on_bone(6)[1::8]
    made = design(repair, wanted, fixation="tabs")
    part = only_part(made)
    assert np.array([screw.point for screw in part.screws]) == pytest.approx(wanted, abs=0.3)
    assert shells.solid(part.mesh).genus() == 3
    tabs = radii(part.mesh.vertices[from_rim_mm(part.mesh.vertices) > 2])
    assert (tabs.min(), tabs.max()) == pytest.approx((OUTER, OUTER + 2.1), abs=0.25)
    again = rechecked(design_from_bytes(design_to_bytes(made)))
    assert shells.values(again) == pytest.approx(shells.values(made), abs=0.05)
    write_screws(made, tmp_path)
    assert read_edits([tmp_path / SCREWS]).screws == pytest.approx(wanted, abs=0.3)


def test_suture_holes_come_in_pairs_near_the_rim(repair):
    part = only_part(design(repair, fixation="sutures"))
    centres = part.sutures[:, 0]
    assert shells.solid(part.mesh).genus() == len(centres) == 8
    assert np.linalg.norm(centres[::2] - centres[1::2], axis=1) == pytest.approx(6, abs=0.6)
    assert from_rim_mm(centres) == pytest.approx(-5.5, abs=1.5)


@pytest.mark.parametrize(("fixation", "wall_mm"), [("none", 2.0), ("onlay", 0.6)])
def test_engraving_leaves_the_least_wall(repair, fixation, wall_mm):
    made = design(repair, fixation=fixation, thickness_mm=2, engrave=True, label="A7")
    part = only_part(made)
    outer = shells.faces(part.mesh, 8, AXIS)[1]
    assert np.ptp(np.percentile(outer, [5, 95])) > 0.17
    assert shells.values(made)["engraved_wall_mm"] == pytest.approx(wall_mm, abs=0.15)
    assert "A7 / LEFT / UP" in part.notes[0]


def test_a_label_that_cannot_fit_fails(repair):
    assert failed(design(repair, engrave=True, label="W" * 40)) == {"engraved_wall_mm"}


def test_the_bands_lie_over_the_midline_and_behind_the_ears():
    points = np.array([(0, 0, 68.0), (60, 35, -42), (-45, 65, -42), (65, 0, 10)])
    inside = {name: mm < 0 for name, mm in outside_bands_mm(points, np.eye(4)).items()}
    assert inside["superior sagittal sinus"].tolist() == [True, False, False, False]
    assert inside["left sigmoid sinus"].tolist() == [False, True, False, False]
    assert inside["right transverse sinus"].tolist() == [False, False, True, False]


def test_presets_set_a_fixation_and_can_be_changed():
    assert {ShapeSettings.preset(name).fixation for name in PRESETS} == {"tabs", "sutures", "onlay"}
    assert ShapeSettings.preset("peek", thickness_mm=3).thickness_mm == 3


def test_what_cannot_be_made_is_refused(repair, onlay):
    with pytest.raises(InputError, match="screw_length_mm"):
        ShapeSettings(fixation="tabs", screw_length_mm=3)
    with pytest.raises(InputError, match="ASCII"):
        ShapeSettings(engrave=True, label="Müller")
    with pytest.raises(InputError, match="Screw 1 is not on the bone"):
        design(repair, [CENTRE], fixation="onlay")
    with pytest.raises(InputError, match="tabs or an onlay"):
        design(repair, on_bone(5))
    with pytest.raises(InputError, match="cannot be cast"):
        mould(onlay, onlay.implants[0])
