import numpy as np
import pytest
from scipy.spatial.distance import pdist

from neural_anatomy.errors import InputError
from skull_rearrange.part_settings import ShapeSettings
from Testing.skull_rearrange.parts import shells
from Testing.skull_rearrange.parts.shells import AXIS, CENTRE, OUTER, only_part


@pytest.fixture(scope="module")
def a_wide_repair():
    return shells.repair(lambda points: shells.cone(points, degrees=50))


@pytest.mark.parametrize("thickness_mm", [2.0, 4.0, 8.0])
def test_uniform_thickness_is_measured_from_the_outer_surface(a_design, thickness_mm):
    mesh = only_part(shells.design(a_design.repair, thickness_mm=thickness_mm)).mesh
    inner, outer = shells.faces(mesh, 10)
    assert outer == pytest.approx(OUTER, abs=0.1)
    assert inner == pytest.approx(OUTER - thickness_mm, abs=0.12)


@pytest.mark.parametrize("contour_mm", [4.0, -4.0])
def test_the_contour_moves_the_middle_and_keeps_the_rim(a_wide_repair, contour_mm):
    design = shells.design(a_wide_repair, contour_mm=contour_mm, thickness_mm=2.0)
    inner, outer = shells.faces(only_part(design).mesh, 1.5)
    assert outer == pytest.approx(OUTER + contour_mm, abs=0.15)
    assert inner == pytest.approx(OUTER + contour_mm - 2, abs=0.2)
    assert shells.values(design)["rim_step_mm"] < 0.2


def test_a_curve_across_the_rim_trims_what_it_encloses(a_wide_repair):
    towards = (shells.circle(50)[0] - CENTRE) / OUTER
    mesh = only_part(shells.design(a_wide_repair, [shells.circle(25, towards)])).mesh
    points = mesh.vertices - CENTRE
    cosines = points @ towards / np.linalg.norm(points, axis=1)
    assert np.degrees(np.arccos(cosines.max())) == pytest.approx(25, abs=0.7)


def test_a_curve_around_most_of_the_part_keeps_what_it_encloses(a_wide_repair):
    towards = (shells.circle(12)[0] - CENTRE) / OUTER
    mesh = only_part(shells.design(a_wide_repair, [shells.circle(48, towards)])).mesh
    points = mesh.vertices - CENTRE
    cosines = points @ towards / np.linalg.norm(points, axis=1)
    assert np.degrees(np.arccos(cosines.min())) == pytest.approx(48, abs=0.7)


@pytest.mark.parametrize("curve", [shells.circle(10, -AXIS), shells.circle(10)[:2]])
def test_a_curve_that_cuts_nothing_is_refused(a_design, curve):
    with pytest.raises(InputError, match="Trim curve 1"):
        shells.design(a_design.repair, [curve])


@pytest.mark.parametrize(
    ("hole_mm", "spacing_mm", "margin_mm"), [(2, 10, 10), (1.5, 5, 3), (5, 12, 5)]
)
def test_holes_have_their_size_spacing_and_margin(a_wide_repair, hole_mm, spacing_mm, margin_mm):
    settings = {"hole_mm": hole_mm, "hole_spacing_mm": spacing_mm, "hole_margin_mm": margin_mm}
    part = only_part(shells.design(a_wide_repair, **settings))
    centres = part.holes[:, 0] - CENTRE
    assert shells.solid(part.mesh).genus() == len(centres) >= 7
    assert spacing_mm <= pdist(centres).min() < spacing_mm + 1
    to_rim_mm = OUTER * (np.radians(50) - np.arccos((centres @ AXIS / OUTER).clip(max=1))) - 0.5
    assert to_rim_mm.min() - hole_mm / 2 >= margin_mm - 0.3
    points = part.mesh.vertices - CENTRE
    halfway = points[np.abs(np.linalg.norm(points, axis=1) - OUTER + 2.5) < 1.5]
    from_axis = shells.from_line(halfway, part.holes[0, 1], centres[0])
    assert 2 * from_axis[from_axis < hole_mm].mean() == pytest.approx(hole_mm, abs=0.1)


@pytest.mark.parametrize(
    "settings", [{"thickness_mm": 1}, {"hole_mm": 0.5}, {"hole_mm": 4, "hole_spacing_mm": 5}]
)
def test_settings_that_contradict_the_least_wall_are_refused(settings):
    with pytest.raises(InputError, match=list(settings)[-1]):
        ShapeSettings(**settings)
