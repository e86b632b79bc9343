"""The mould, the bone print and thinning, judged by independent mesh libraries."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh
from manifold3d import Error

from neural_anatomy.core.meshes import Mesh
from skull_rearrange.api import save
from skull_rearrange.checks.prints import bone_print, check_release, mould
from skull_rearrange.implant.decimation import mesh_for_export
from skull_rearrange.implant.locator import Locator
from Testing.skull_rearrange.parts import shells
from Testing.skull_rearrange.parts.shells import CENTRE, INNER, OUTER, solid


@pytest.fixture(scope="module")
def a_mould(a_design):
    return mould(a_design, a_design.implants[0])


def overlap_mm3(first, second):
    return (first ^ second).volume()


@pytest.mark.parametrize("grid", ["oblique", "left-handed"])
def test_every_exported_file_is_a_valid_solid(tmp_path, grid):
    design = shells.design(shells.repair(axes=shells.GRIDS[grid]), hole_mm=2, hole_margin_mm=4)
    assert save(design, tmp_path, mould=True, bone_print=True)["passed"]
    files = sorted(tmp_path.glob("*.stl"))
    assert [path.stem for path in files] == [
        "bone-1",
        "implant-1",
        "mould-inner-1",
        "mould-outer-1",
    ]
    for path in files:
        read = trimesh.load_mesh(path)
        assert read.is_volume
        assert read.body_count == 1
        assert solid(Mesh(read.vertices, read.faces)).status() == Error.NoError


def test_the_closed_mould_holds_the_part_and_nothing_more(a_design, a_mould):
    inner, outer = (solid(half.mesh) for half in a_mould)
    part = solid(a_design.implants[0].part.mesh)
    assert overlap_mm3(inner, outer) < 0.005 * part.volume()
    assert overlap_mm3(inner, part) + overlap_mm3(outer, part) < 0.005 * part.volume()
    # The mould is nowhere farther from the part than the vent's radius, and mostly touches it.
    vertices = a_design.implants[0].part.mesh.vertices[::7]
    gaps_mm = np.min([Locator(half.mesh).distances_mm(vertices) for half in a_mould], 0)
    assert np.percentile(gaps_mm, 95) < 0.1
    assert gaps_mm.max() < 1.6


def test_the_halves_part_freely_and_their_keys_hold_them_in_line(a_design, a_mould):
    inner, outer = (solid(half.mesh) for half in a_mould)
    part = a_design.implants[0].part
    cast = solid(part.mesh)
    for mm in (1, 4):
        assert overlap_mm3(outer.translate(mm * part.outward), inner + cast) < 2
        assert overlap_mm3(cast.translate(mm * part.outward), inner) < 2
    # Lifted by 2 mm the faces are apart, so only the keys can stop a slide.
    for aside in part.ijk_to_lps[:3, :2].T / 0.7:
        assert overlap_mm3(outer.translate(2 * part.outward + 3 * aside), inner) > 20


def test_a_half_pulled_aslant_is_found_to_hook(a_design, a_mould):
    assert not check_release(a_mould[1].mesh, np.array([0.0, 0, 1])).passed


def test_the_mould_of_a_failed_part_is_named_as_failed(a_design, tmp_path):
    doubtful = replace(a_design, repair=replace(a_design.repair, failures=("Not a skull.",)))
    save(doubtful, tmp_path, mould=True)
    assert [path.stem.endswith("FAILED") for path in tmp_path.glob("*.stl")] == [True] * 3


def test_the_part_goes_into_the_printed_bone(a_design):
    (implant,) = a_design.implants
    mesh = bone_print(a_design, implant).mesh
    bone, part = solid(mesh), solid(implant.part.mesh)
    assert bone.genus() == 1  # a ring
    assert bone.min_gap(part, 1) == pytest.approx(0.45, abs=0.15)
    assert all(
        overlap_mm3(bone, part.translate(mm * implant.part.outward)) == 0 for mm in (1, 3, 6)
    )
    radii = np.linalg.norm(mesh.vertices - CENTRE, axis=1)
    assert np.percentile(radii, [10, 90]) == pytest.approx([INNER, OUTER], abs=0.2)


def test_thinning_keeps_a_solid_within_a_twentieth_of_a_millimetre(a_design):
    part = a_design.implants[0].part
    thinned = mesh_for_export(part, most := int(0.75 * len(part.mesh.triangles)))
    assert len(thinned.triangles) <= most
    assert solid(thinned).volume() == pytest.approx(part.mesh.volume_mm3(), rel=0.005)
    middles = thinned.vertices[thinned.triangles].mean(1)
    assert Locator(part.mesh).distances_mm(middles).max() < 0.05
