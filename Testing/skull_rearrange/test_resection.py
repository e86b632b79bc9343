"""Resection and its guide, on a spherical vault and on the built-in skull with a tumour."""

import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.files.volumes import read_scan, write_volume
from skull_rearrange.bone.cut import Cut
from skull_rearrange.bone.outlines import outline_of_flap, outlines_around
from skull_rearrange.bone.resection import resect
from skull_rearrange.bone.scanned_bone import ScannedBone, SetAside
from skull_rearrange.checks.cut import cut_warnings
from skull_rearrange.checks.guide import check_fit, checked_guide
from skull_rearrange.command import main
from skull_rearrange.completion.sample import whole_sample_skull
from skull_rearrange.files.inputs import read_closed_curves
from skull_rearrange.files.outlines import write_outlines
from skull_rearrange.settings import ResectSettings

INNER, OUTER = 66.0, 73.0
AXIS = np.array([2.0, 0.0, 1.5]) / 2.5
TO_LPS = np.eye(4)
TO_LPS[:3, :3] = Rotation.from_rotvec([0.1, 0.05, 0]).as_matrix() * (1, -1, 1.25)
TO_LPS[:3, 3] = -TO_LPS[:3, :3] @ (88, 88, 70)
GRID = Volume(np.ones((141, 177, 177), bool), TO_LPS)
POINTS = GRID.centres(GRID.voxels).astype(np.float32).reshape(*GRID.voxels.shape, 3)
RADIUS = np.linalg.norm(POINTS, axis=-1)
WALL = (RADIUS > INNER) & (RADIUS < OUTER)


def degrees_from(points, axis=AXIS):
    cosines = points @ axis / np.linalg.norm(points, axis=-1).clip(1e-6)
    return np.degrees(np.arccos(cosines.clip(-1, 1)))


DEGREES = degrees_from(POINTS)
LUMP = (np.abs(RADIUS - 70) < 22 * np.cos(np.radians(5 * DEGREES))) & (DEGREES < 18)


def circle(degrees, axis=AXIS, radius=OUTER):
    axis = np.divide(axis, np.linalg.norm(axis))
    start = Rotation.from_rotvec(degrees * _square_to(axis), degrees=True).apply(axis)
    turns = np.linspace(0, 2 * np.pi, 48, endpoint=False)[:, None]
    return radius * Rotation.from_rotvec(turns * axis).apply(start)


def _square_to(axis):
    across = np.cross(axis, (0.1, 0.9, 0.3))
    return across / np.linalg.norm(across)


def scanned(voxels, **aside):
    points = {kind: GRID.centres(where) for kind, where in aside.items()}
    return ScannedBone(GRID.with_voxels(voxels), np.eye(4), False, SetAside(**points))


def resected(skull, *outlines, **settings):
    return resect(skull, outlines, ResectSettings(**settings))


@pytest.mark.parametrize("radius", [OUTER - 9, OUTER, OUTER + 6])
def test_nothing_ringed_stays_and_the_walls_open_outward(radius):
    skull = scanned(WALL | LUMP)
    after = resected(skull, circle(25, radius=radius)[::-1])
    (resection,) = after.set_aside.resections
    assert not after.mask.voxels[DEGREES < 25].any()
    assert np.array_equal(after.mask.voxels[DEGREES > 27], WALL[DEGREES > 27])
    assert resection.removed.voxels.sum() == skull.mask.voxels.sum() - after.mask.voxels.sum()
    inner, outer = (resection.cut.inside_mm(circle(25, radius=r)) for r in (INNER, OUTER))
    assert inner.min() > -0.1 and inner.max() < 0.6
    assert np.degrees(np.arcsin((outer - inner) / (OUTER - INNER))) == pytest.approx(10, abs=1)


def test_an_arch_over_the_cut_stays_and_a_strap_across_it_comes_out_whole():
    in_plane = np.abs(POINTS[..., 1]) < 3
    arch = in_plane & (RADIUS > OUTER) & (RADIUS < 86) & (DEGREES < 40)
    arch &= (RADIUS > 82) | (DEGREES > 35)
    strap = (np.abs(POINTS @ (0.6, 0, -0.8)) < 2) & (np.abs(RADIUS - 74) < 1) & (POINTS[..., 1] > 0)
    strap &= np.abs(DEGREES - 25) < 6
    after = resected(scanned(WALL | arch, hardware=strap), circle(25))
    assert after.mask.voxels[arch].all()
    assert "is not resected" in after.warnings[0]
    assert values_at(after.set_aside.resections[0].removed, POINTS[strap]).min() > 0.99


@pytest.mark.parametrize(
    ("outline", "cause"),
    [
        (circle(25) + 200, "does not lie on"),
        (circle(25)[:2], "three points"),
        (circle(25) * np.nan, "finite"),
        (circle(2), "less than 10 mm"),
        (circle(90), "half of the head"),
    ],
)
def test_an_outline_that_rings_no_patch_is_refused(outline, cause):
    with pytest.raises(InputError, match=cause):
        Cut.along(outline, GRID.with_voxels(WALL), np.eye(4))


@pytest.mark.parametrize("margin_mm", [0, 10])
def test_a_painted_lesion_keeps_its_margin_at_the_inner_table(margin_mm):
    (outline,) = outlines_around(GRID.with_voxels(LUMP), scanned(WALL | LUMP), margin_mm)
    margins_mm = np.radians(degrees_from(outline) - 18) * INNER
    assert margins_mm.min() > margin_mm - 0.3 and margins_mm.max() < margin_mm + 2.5


SAW_LINE = np.abs(DEGREES - 29.2) < 0.8
FLAPS = {
    "in its place": WALL & ~SAW_LINE,
    "healed in places": WALL & ~(SAW_LINE & (np.abs(POINTS[..., 1]) > 4)),
    "sunken and fused": np.where(DEGREES < 30, np.abs(RADIUS - 65.5) < 3.5, WALL),
    "plastic": WALL & (DEGREES > 30),
}


@pytest.mark.parametrize("kind", FLAPS)
def test_one_click_proposes_a_flaps_outline(kind):
    outline = outline_of_flap(circle(17)[5], scanned(FLAPS[kind]))
    beyond_mm = np.radians(degrees_from(outline) - 30) * OUTER
    assert beyond_mm.min() > 0 and beyond_mm.max() < 6


@pytest.mark.parametrize("voxels", [WALL, FLAPS["in its place"]])
def test_a_click_on_sound_bone_proposes_nothing(voxels):
    with pytest.raises(InputError, match="No saw line"):
        outline_of_flap(circle(60, (0, 0, 1))[0] * (0, 1, 1) + (-50, 0, 0), scanned(voxels))


def test_warnings_name_what_the_cut_crosses():
    sinus = (np.abs(RADIUS - 69.5) < 1.6) & (degrees_from(POINTS, np.array([0, -1.0, 0])) < 15)

    def warnings(axis, degrees):
        (resection,) = resected(scanned(WALL & ~sinus), circle(degrees, axis)).set_aside.resections
        return " ".join(cut_warnings(1, resection, np.eye(4)))

    assert not warnings(AXIS, 20)
    assert "superior sagittal" in warnings((0.2, 0, 1), 20)
    frontal, orbital = warnings((0.3, -1, 0.4), 22), warnings((0.6, -1, 0), 20)
    assert "frontal sinus" in frontal and "orbit" not in frontal
    assert "orbit" in orbital


def test_a_guide_on_a_sphere_has_no_one_place():
    (resection,) = resected(scanned(WALL), circle(20)).set_aside.resections
    assert [c.name for c in checked_guide(1, resection).checks if not c.passed] == ["guide_misfit"]


def test_the_guide_clears_the_tumour_and_its_slot_is_the_saws():
    skull = WALL | LUMP | (np.linalg.norm(POINTS - circle(20)[7], axis=-1) < 9)
    after = resected(scanned(skull), circle(30), saw_mm=2.4)
    (resection,) = after.set_aside.resections
    guide = checked_guide(1, resection)
    assert not [check.message for check in guide.checks if not check.passed]
    degrees, radii = degrees_from(guide.mesh.vertices), np.linalg.norm(guide.mesh.vertices, axis=1)
    true_mm = np.maximum(OUTER, 70 + 22 * np.cos(np.radians(5 * degrees.clip(max=18))))
    assert (radii - true_mm)[(degrees < 3) | (degrees > 19)].min() > -0.4  # a third of a slice
    inside_mm = resection.cut.inside_mm(guide.mesh.vertices)
    in_slot, on_faces = np.abs(inside_mm - 1.2) < 1.15, np.abs(np.abs(inside_mm - 1.2) - 1.3) < 0.1
    assert 0 < in_slot.sum() < 0.2 * on_faces.sum()  # only the bridges
    assert not check_fit(resection, [], after.mask).passed


def test_from_a_tumour_to_the_part_and_the_guide(tmp_path):
    whole = whole_sample_skull()
    points = whole.centres(np.ones(whole.voxels.shape, bool)).reshape(*whole.voxels.shape, 3)
    centres = points[whole.voxels]
    site = centres[degrees_from(centres) < 3].mean(0)
    tumour = np.linalg.norm(points - site, axis=-1) < 14
    write_volume(whole.with_voxels(whole.voxels | tumour), tmp_path / "skull.nrrd")
    write_outlines([circle(26, radius=np.linalg.norm(site))], tmp_path / "cut.mrk.json")
    flags = [f"--resect={tmp_path / 'cut.mrk.json'}", f"--output={tmp_path / 'out'}"]
    assert main([str(tmp_path / "skull.nrrd"), *flags]) == 0

    report = json.loads((tmp_path / "out/report.json").read_text())
    assert report["resections"][0]["guide"]["file"] == "guide-1.stl"
    assert read_scan(tmp_path / "out/to-remove.nrrd").voxels[tumour].all()
    lost = read_scan(tmp_path / "out/missing-bone.nrrd").voxels > 0
    assert (lost & whole.voxels).sum() > 0.85 * lost.sum()  # the tumour had no say
    (cut,) = read_closed_curves(tmp_path / "out/cuts.mrk.json")
    assert degrees_from(cut) == pytest.approx(26, abs=0.5)
