"""A part of the wrong shape fails, however well it fits the rim."""

from dataclasses import replace

import numpy as np
import pytest

from skull_rearrange.api import reshape
from skull_rearrange.bone.scanned_bone import SetAside
from skull_rearrange.jobs.design import rechecked
from Testing.skull_rearrange.parts import shells
from Testing.skull_rearrange.parts.shells import AXIS, CENTRE, INNER, OUTER


@pytest.fixture(scope="module")
def wide():
    return shells.design(shells.repair(lambda points: shells.cone(points, degrees=45)))


def failed(design):
    return {check.name: check for check in design.implants[0].checks if not check.passed}


def edited(design, outer_mm=0.0, inner_mm=0.0, width_mm=12.0):
    """With the middle of each face moved outward by so much."""

    def painted(points):
        radius = np.linalg.norm(points, axis=-1)
        bump = np.cos(np.pi / 2 * (shells.from_line(points) / width_mm).clip(max=1)) ** 2
        between = (radius < OUTER + outer_mm * bump) & (radius > INNER + inner_mm * bump)
        return between & shells.cone(points, degrees=45)

    return reshape(design, missing_bone=shells.mask(painted, np.eye(3) * 0.7, reach_mm=OUTER + 12))


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"outer_mm": -8, "inner_mm": -8, "width_mm": 20}, "contour_mm"),
        ({"outer_mm": 10, "width_mm": 8}, "contour_mm"),
        ({"inner_mm": -14}, "intrusion_mm"),
    ],
    ids=["dent", "horn", "lump"],
)
def test_a_slip_in_a_corrected_mask_fails_where_it_is(wide, change, name):
    check = failed(edited(wide, **change))[name]
    assert shells.from_line(np.array(check.place) - CENTRE) < 5
    assert 0.5 < check.value / abs(next(iter(change.values()))) < 1.1  # shaping smooths it


def test_a_groove_in_a_stored_design_fails_todays_checks(wide):
    (implant,) = wide.implants
    offsets = implant.part.mesh.vertices - CENTRE
    radii = np.linalg.norm(offsets, axis=1)
    depths = 2 * np.exp(-(((shells.from_line(offsets) - 16) / 2.5) ** 2)) * (radii > OUTER - 1)
    mesh = replace(implant.part.mesh, vertices=CENTRE + offsets * (1 - depths / radii)[:, None])
    stored = replace(wide, implants=(replace(implant, part=replace(implant.part, mesh=mesh)),))
    assert not stored.failures
    assert set(failed(rechecked(stored))) == {"groove_mm"}


@pytest.mark.parametrize(("band_mm", "failures"), [(2.2, set()), (2.6, {"uncertainty_mm"})])
def test_a_contour_that_the_bone_does_not_settle_fails(wide, band_mm, failures):
    (implant,) = wide.implants
    grid = implant.defect.missing
    defect = replace(implant.defect, uncertainty=grid.with_voxels(0 * grid.voxels + band_mm))
    assert (
        set(failed(rechecked(replace(wide, implants=(replace(implant, defect=defect),)))))
        == failures
    )


def with_set_aside(design, **masks):
    bone = design.repair.bone
    points = {name: bone.centres(shells.mask(inside).voxels) for name, inside in masks.items()}
    return shells.design(replace(design.repair, set_aside=SetAside(**points))), points


def test_a_plate_in_the_way_comes_out_whole_and_one_elsewhere_stays(wide):
    def plates(points):
        radius = np.linalg.norm(points, axis=-1)
        return (
            (radius > OUTER)
            & (radius < OUTER + 1)
            & (np.abs(points[..., 1]) < 2)
            & (shells.cone(points, degrees=55) | shells.cone(points, -AXIS, 30))
        )

    design, points = with_set_aside(wide, hardware=plates)
    part = shells.only_part(design)
    assert len(part.to_remove) == ((points["hardware"] - CENTRE) @ AXIS > 0).sum()
    assert part.mesh.volume_mm3() == pytest.approx(shells.only_part(wide).mesh.volume_mm3(), 0.01)


def test_a_catheter_gets_a_notch_from_the_nearest_edge(wide):
    through = (shells.circle(32)[0] - CENTRE) / OUTER

    def catheter(points):
        return (shells.from_line(points, through) < 1.3) & (points @ through > 10)

    design, _ = with_set_aside(wide, catheters=catheter)
    part = shells.only_part(design)
    assert shells.solid(part.mesh).genus() == 0
    assert 1.3 + 1 < shells.from_line(part.mesh.vertices - CENTRE, through).min() < 1.3 + 3
