"""Handles, the temple, curves to keep away from, and one part over a strip of bone."""

import numpy as np
import pytest
from scipy.spatial import cKDTree

from neural_anatomy.errors import InputError
from neural_anatomy.progress import drain
from skull_rearrange.implant.part_edits import PartEdits
from skull_rearrange.implant.sculpting import TEMPLE, sculpt
from skull_rearrange.implant.seat import seat_of
from skull_rearrange.jobs.design import design_parts
from skull_rearrange.part_settings import ShapeSettings

from . import shells
from .shells import AXIS, CENTRE, OUTER, only_part


def design(repair, edits=None, **settings):
    return drain(design_parts(repair, ShapeSettings(**settings), edits=PartEdits(**edits or {})))


@pytest.fixture(scope="module")
def repair():
    return shells.repair()


@pytest.mark.parametrize("move_mm", [3, -2])
def test_the_outer_face_goes_through_a_handle_and_the_rim_stays(repair, move_mm):
    made = design(repair, {"handles": [CENTRE + (OUTER + move_mm) * AXIS]})
    part = only_part(made)
    assert shells.faces(part.mesh, 1)[1].mean() == pytest.approx(OUTER + move_mm, abs=0.2)
    assert shells.values(made)["rim_step_mm"] < 0.25
    assert f"by {abs(move_mm)}.0 mm" in part.notes[0] and not part.warnings


def test_a_handle_that_asks_for_a_spike_gets_less_and_says_so(repair):
    seat = seat_of(repair.defects[0], repair)
    made = sculpt(seat, ShapeSettings(), CENTRE + np.array([(OUTER + 20) * AXIS]))
    assert 5 < made.lift.max() < 7 and "too steep" in made.warnings[0]
    with pytest.raises(InputError, match="Handle 1 lies over no defect"):
        design(repair, {"handles": [CENTRE - OUTER * AXIS]})


def test_the_temple_is_filled_only_where_the_part_reaches_it():
    for scale, towards, peak_mm in ((2, TEMPLE * (-1, 1, 1), 4), (2, np.array([0, 1, 1]), 0)):
        axis = towards / np.linalg.norm(towards)
        repair = shells.repair(lambda points, axis=axis: shells.cone(points, axis, 35))
        repair.lps_to_head[:3] *= scale  # the shell is half a head's size
        seat = seat_of(repair.defects[0], repair)
        made = sculpt(seat, ShapeSettings(temple_mm=4), np.empty((0, 3)))
        assert made.lift.max() == pytest.approx(peak_mm, abs=0.1)
        assert not made.lift[seat.surface.mm_from(~seat.surface.defect) < 2].any()
        assert bool(made.warnings) == (not peak_mm)


@pytest.mark.parametrize("fixation", ["none", "onlay"])
def test_a_part_keeps_away_from_a_curve(repair, fixation):
    arc = shells.circle(28)[:5]
    part = only_part(design(repair, {"keep_away": [arc]}, fixation=fixation))
    assert cKDTree(part.mesh.vertices).query(arc)[0].min() == pytest.approx(3, abs=0.5)


@pytest.mark.parametrize("fixation", ["none", "onlay"])
def test_one_part_spans_a_strip_of_bone(fixation):
    top = np.array([0.0, 0, 1])
    repair = shells.repair(lambda p: shells.cone(p, top, 42) & (np.abs(p[..., 0]) > 4))
    assert len(repair.defects) == 2
    made = design(repair, fixation=fixation, bridge_mm=12)
    points = only_part(made).mesh.vertices - CENTRE
    assert made.implants[0].closes == (1, 2)
    assert points[:, 0].min() < -20 and points[:, 0].max() > 20
    on_strip = np.linalg.norm(points[np.abs(points[:, 0]) < 3], axis=1)
    assert on_strip.min() == pytest.approx(OUTER, abs=0.25)
