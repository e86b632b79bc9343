from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from neural_anatomy.files.volumes import read_volume
from skull_rearrange.api import reshape, save
from skull_rearrange.bone.scanned_bone import SetAside
from skull_rearrange.bone.soft_tissue import greys_of
from skull_rearrange.checks.verdicts import Check
from skull_rearrange.files.preview import CUT_HEIGHT, TILE, SharedPictures
from skull_rearrange.files.removal import SET_ASIDE_COLOUR, TO_REMOVE_COLOUR


def ball(design, centre, radius_mm):
    bone = design.repair.bone
    points = bone.centres(np.ones_like(bone.voxels))
    return points[np.linalg.norm(points - centre, axis=1) < radius_mm]


def count(picture, colour):
    return (np.abs(np.asarray(picture, int) - colour).max(-1) < 30).sum()


def test_what_must_come_out_is_written_measured_and_shown(a_design, tmp_path):
    (implant,), repair = a_design.implants, a_design.repair
    vertices = implant.part.mesh.vertices
    taken, left = (ball(a_design, vertices[index], 4) for index in (0, -1))
    design = replace(
        a_design,
        repair=replace(repair, set_aside=SetAside(np.r_[taken, left])),
        implants=(replace(implant, part=replace(implant.part, to_remove=np.r_[taken, taken])),),
    )
    report = save(design, tmp_path)
    mask = read_volume(tmp_path / "to-remove.nrrd")
    assert mask.voxels.shape == repair.bone.voxels.shape
    np.testing.assert_allclose(mask.centres(mask.voxels), taken, atol=1e-3)
    assert report["to_remove_mm3"] == pytest.approx(4 / 3 * np.pi * 4**3, rel=0.05)
    assert report["implants"][0]["to_remove_mm3"] == report["to_remove_mm3"]
    assert report["set_aside_mm3"]["hardware"] == pytest.approx(2 * report["to_remove_mm3"], 0.1)
    assert [(one["number"], one["has_part"]) for one in report["defects"]] == [(1, True)]
    as_scanned = np.asarray(Image.open(tmp_path / "preview.png"))[-CUT_HEIGHT - TILE : -CUT_HEIGHT]
    assert count(as_scanned, TO_REMOVE_COLOUR) > 20 and count(as_scanned, SET_ASIDE_COLOUR) > 20


def test_the_cut_goes_through_a_failure_over_the_ct(a_design):
    (implant,), bone = a_design.implants, a_design.repair.bone
    vertices = implant.part.mesh.vertices
    place = vertices[vertices[:, 1].argmax()] * 1.08  # outside the part and the bone
    ct = bone.with_voxels(np.where(bone.voxels, 600, -1000))
    ct.voxels[tuple(np.rint(ct.to_ijk(ball(a_design, place, 2))).astype(int).T[::-1])] = 3000
    failed = replace(implant, checks=(Check("step", 2, 1, False, "Too high.", tuple(place)),))
    design = replace(a_design, implants=(failed,), ct_greys=greys_of(ct, bone))
    assert min(SharedPictures.of(design).cuts[0].getpixel((TILE // 2, CUT_HEIGHT // 2))) > 200


def test_the_report_says_how_much_the_user_erased(a_design):
    missing = a_design.repair.missing_bone
    points, voxels = missing.centres(missing.voxels), missing.voxels.copy()
    voxels[missing.voxels] = kept = points[:, 0] < np.percentile(points[:, 0], 90)
    edits = reshape(a_design, missing_bone=missing.with_voxels(voxels)).provenance.edits
    assert edits[1].startswith(
        f"{(~kept).sum() * missing.voxel_mm3 / 1000:.2f} ml of it was erased"
    )
