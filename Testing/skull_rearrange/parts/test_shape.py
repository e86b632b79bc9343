from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from neural_anatomy.core.volume import Volume
from skull_rearrange.checks.verdicts import check_solid
from skull_rearrange.implant.inlay import solid_mesh
from Testing.skull_rearrange.parts import shells
from Testing.skull_rearrange.parts.shells import AXIS, CENTRE, INNER, OUTER, only_part


def to_cone_wall(points):
    radius = np.linalg.norm(points, axis=1)
    return radius * np.sin(np.radians(30) - np.arccos((points @ AXIS / radius).clip(-1, 1)))


def degrees_between(first, second):
    return np.degrees(np.arccos(min(first @ second, 1)))


@pytest.mark.parametrize("grid", shells.GRIDS)
def test_the_part_is_the_lost_cap_on_any_grid(grid):
    part = only_part(shells.design(shells.repair(axes=shells.GRIDS[grid])))
    cap = 2 * np.pi / 3 * (OUTER**3 - INNER**3) * (1 - np.cos(np.radians(30)))
    gap = np.pi * (OUTER + INNER) / 2 * (OUTER - INNER) * 0.5
    assert part.mesh.volume_mm3() == pytest.approx(cap - gap, rel=0.07)
    assert degrees_between(part.outward, AXIS) < 20  # the cone leaves 30 degrees free
    points = part.mesh.vertices - CENTRE
    radius = np.linalg.norm(points[to_cone_wall(points) > 4], axis=1)
    outer = radius[radius > (INNER + OUTER) / 2]
    assert outer.mean() == pytest.approx(OUTER, abs=0.12)
    assert outer.std() < (0.08 if grid == "thick slices" else 0.04)


@pytest.mark.parametrize("clearance_mm", [0.3, 0.5, 1.5, 3.0])
def test_the_wall_keeps_the_clearance(a_design, clearance_mm):
    mesh = only_part(shells.design(a_design.repair, clearance_mm=clearance_mm)).mesh
    points = mesh.vertices - CENTRE
    halfway = np.abs(np.linalg.norm(points, axis=1) - (INNER + OUTER) / 2) < 1
    assert np.median(to_cone_wall(points[halfway])) == pytest.approx(clearance_mm, abs=0.2)


def test_the_outer_face_runs_level_up_to_the_rim(a_design):
    points = only_part(a_design).mesh.vertices - CENTRE
    near_rim = np.linalg.norm(points[np.abs(to_cone_wall(points) - 1.7) < 0.2], axis=1)
    assert np.median(near_rim[near_rim > OUTER - 2]) == pytest.approx(OUTER, abs=0.1)


def test_a_slanted_plug_comes_out_along_its_bore():
    bore = shells.Rotation.from_rotvec(np.radians(30) * np.array([1, 2, 0]) / 5**0.5).apply(AXIS)

    def hole(points):
        return (shells.from_line(points, bore, OUTER * AXIS) < 9) & (points @ AXIS > 15)

    part = only_part(shells.design(shells.repair(hole)))
    assert degrees_between(part.outward, bore) < 6
    assert part.undercut_mm3 < 0.05 * part.mesh.volume_mm3()  # only the voxels' roughness


def test_an_undercut_is_taken_off_and_counted():
    def hole(points):
        radius = np.where(np.linalg.norm(points, axis=-1) > OUTER - 2.5, 12, 14)
        return (shells.from_line(points) < radius) & (points @ AXIS > 0)

    (implant,) = shells.design(shells.repair(hole)).implants
    assert shells.from_line(implant.part.mesh.vertices - CENTRE).max() < 12.5  # 13.5 if left on
    assert implant.part.undercut_mm3 == pytest.approx(np.pi * (13.5**2 - 11.5**2) * 2.2, rel=0.25)
    assert next(check for check in implant.checks if check.name == "insertion_mm").value == 0


@pytest.mark.parametrize("min_wall_mm", [2.0, 3.5])
def test_a_thin_wall_is_thickened_inward_to_the_minimum(min_wall_mm):
    thin = shells.repair(bone=lambda points: shells.wall(points, inner=OUTER - 1))
    design = shells.design(thin, min_wall_mm=min_wall_mm)
    inner, outer = shells.faces(only_part(design).mesh, 12)
    assert outer == pytest.approx(OUTER, abs=0.12)
    assert inner == pytest.approx(OUTER - min_wall_mm, abs=0.15)
    added = np.median(design.implants[0].measures["thickened"])
    assert added == pytest.approx(min_wall_mm - 1, abs=0.3)


def test_a_thick_wall_is_left_alone(a_design):
    assert np.percentile(a_design.implants[0].measures["thickened"], 99) == 0
    assert np.median(a_design.implants[0].measures["thickness"]) == pytest.approx(5, abs=0.15)


@pytest.mark.parametrize("aside_mm", [0, 12])
def test_a_pinhole_in_the_estimate_is_closed_level(aside_mm):
    """In the middle, and against the rim."""
    through = aside_mm * np.array([1, 2, 0]) / 5**0.5
    whole = shells.repair()
    pinhole = shells.mask(lambda points: shells.from_line(points, through=through) < 5).voxels
    lost = whole.missing_bone.with_voxels(whole.missing_bone.voxels & ~pinhole)
    repair = shells.with_missing_bone(replace(whole, missing_bone=lost, defects=()), lost)
    mesh = only_part(shells.design(repair)).mesh
    assert shells.solid(mesh).genus() == 0
    assert shells.faces(mesh, 14)[1] == pytest.approx(OUTER, abs=0.2)


def test_a_paper_thin_shelf_is_trimmed():
    def with_shelf(points):
        radius = np.linalg.norm(points, axis=-1)
        shelf = (np.abs(points @ np.array([1, 2, 0]) / 5**0.5) < 0.6) & (radius > 18)
        return shells.wall(points) | (shelf & (radius < OUTER) & shells.cone(points, degrees=20))

    mesh = only_part(shells.design(shells.repair(bone=with_shelf))).mesh
    assert np.linalg.norm(mesh.vertices - CENTRE, axis=1).min() > INNER - 2


def test_a_long_thinned_rim_gets_no_feather_edge_and_no_step():
    def hole(points):
        radius = np.linalg.norm(points, axis=-1)
        degrees = np.degrees(np.arccos((points @ AXIS / radius.clip(1e-6)).clip(-1, 1)))
        return (degrees < 22) | (radius > OUTER - 3 * (1 - (degrees - 22) / 22))

    points = only_part(shells.design(shells.repair(hole))).mesh.vertices - CENTRE
    degrees = np.degrees(np.arccos(points @ AXIS / np.linalg.norm(points, axis=1).clip(1)))
    assert 20 < degrees.max() < 33  # the lost bone thins out to 44 degrees


def test_three_millimetre_slices_leave_no_terraces():
    mesh = only_part(shells.design(shells.repair(axes=np.diag([0.6, 0.6, 3.0])))).mesh
    inner, outer = shells.faces(mesh, 12)
    assert max(inner.std(), outer.std()) < 0.15  # the mask's own faces have 0.6


def test_a_saw_line_gets_no_part_and_says_so():
    def slit(points):
        return shells.cone(points) & (np.abs(points[..., 1] + 11) < 0.7)

    design = shells.design(shells.repair(slit), clearance_mm=1.0)
    assert not design.implants
    assert "Defect 1 has no part" in design.failures[0]


@pytest.mark.parametrize("seed", range(12))
def test_any_field_gives_one_solid_whose_vertices_are_apart(seed):
    random = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(random.normal(size=(14, 15, 16)), seed % 3 / 2).round(1)
    ijk_to_lps = np.diag([0.7, 0.7, 0.7 * (-1) ** seed, 1])
    ijk_to_lps[:3, 3] = 900
    mesh = solid_mesh(Volume(field.astype(np.float32), ijk_to_lps))
    assert check_solid(mesh).passed
    assert len(np.unique(mesh.vertices, axis=0)) == len(mesh.vertices)
