import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from skull_rearrange.completion.sample import without_flap

from .conftest import dice, repair

ALL = slice(None)


def test_the_flap_comes_back_on_its_side(repaired, holed, flap):
    (defect,) = repaired.defects
    assert dice(repaired.missing_bone.voxels, flap) > 0.93
    assert not (repaired.missing_bone.voxels & holed.voxels).any()
    assert np.array_equal(repaired.bone.voxels, holed.voxels)
    assert defect.side == "left"
    assert defect.volume_mm3 == pytest.approx(flap.sum() * holed.voxel_mm3, rel=0.1)
    assert not repaired.warnings + repaired.failures


def test_the_area_is_that_of_the_outer_face(repaired, holed, flap):
    outer_radius = np.linalg.norm(holed.centres(flap), axis=1).mean() + 3
    cap = 2 * np.pi * outer_radius**2 * (1 - np.cos(np.radians(32)))
    assert repaired.defects[0].area_mm2 == pytest.approx(cap, rel=0.08)


def test_an_intact_skull_has_nothing_to_repair(whole):
    result = repair(whole)
    assert not result.defects
    assert not result.missing_bone.voxels.any()


def test_a_second_defect_is_kept_and_a_burr_hole_only_listed(holed):
    skull = without_flap(without_flap(holed, (-0.8, 0.3, 0.5), 15), (-0.3, -0.6, 0.7), 5.5)
    result = repair(skull)
    assert [defect.side for defect in result.defects] == ["left", "right"]
    (gap,) = result.small_gaps
    assert 80 < gap.area_mm2 < 250


def test_a_burr_hole_on_the_rim_is_filled_with_the_flap(whole):
    flap_only = without_flap(whole, (0, 0.6, 0.8), 28)
    notched = without_flap(flap_only, (0.5, 0.52, 0.693), 4)
    notch = flap_only.voxels & ~notched.voxels
    assert repair(notched).missing_bone.voxels[notch].mean() > 0.8


def test_a_turned_small_head_on_a_left_handed_grid_gives_the_same_flap(repaired, holed):
    moved = np.eye(4)
    moved[:3, :3] = 0.75 * Rotation.random(None, np.random.default_rng(3)).as_matrix()
    moved[:3, 3] = 300, -40, 900
    reordered = holed.voxels.transpose(1, 0, 2)
    result = repair(Volume(reordered, moved @ holed.ijk_to_lps[:, [0, 2, 1, 3]]))
    assert result.defects[0].side == "left"
    assert dice(result.missing_bone.voxels.transpose(1, 0, 2), repaired.missing_bone.voxels) > 0.97


@pytest.mark.parametrize(("step", "fails"), [(4, False), (5, True)])
def test_thick_slices_are_stated_and_fail_over_3_mm(holed, flap, step, fails):
    result = repair(holed.crop((slice(None, None, step), ALL, ALL)))
    assert dice(result.missing_bone.voxels, flap[::step]) > 0.88
    assert f"{0.7 * step:.1f} mm" in (result.failures if fails else result.warnings)[0]
    assert bool(result.failures) == fails


def test_a_vault_cut_off_by_the_scan_is_named_and_not_repaired(whole):
    result = repair(whole.crop((slice(185), ALL, ALL)))
    assert not result.defects
    assert "cuts off" in result.warnings[0]


def test_a_defect_that_runs_off_the_scan_fails(holed):
    assert "edge of the scan" in repair(holed.crop((slice(185), ALL, ALL))).failures[0]


def test_a_ct_after_surgery_gives_the_clean_flap(holed, flap, repaired):
    points = holed.centres(np.ones(flap.shape, bool)).astype(np.float32)
    points = points.reshape(*flap.shape, 3)
    x, y, z = np.moveaxis(points, -1, 0)
    lost = points[flap]
    middle = lost[np.linalg.norm(lost - lost.mean(0), axis=1).argmin()]
    rim = lost[lost[:, 1].argmin()]
    holder = (np.abs(np.hypot(x, y) - 100) < 2) & (y > 60)
    drain_tube = (np.hypot(x - middle[0] + 3, z - middle[2] + 2) < 1.6) & (y > middle[1]) & (y < 60)
    island = np.linalg.norm(points - middle + (0, 15, 0), axis=-1) < 4
    staple = np.linalg.norm((points - rim) / (1.2, 7, 1.2), axis=-1) < 1
    hounsfield = np.where(np.linalg.norm(points / (75, 97, 76), axis=-1) < 1, 30, -1000)
    hounsfield[holder | drain_tube] = 500
    hounsfield[holed.voxels | island] = 1200
    hounsfield[staple & ~holed.voxels] = 3071
    result = repair(holed.with_voxels(hounsfield.astype(np.int16)))
    assert len(result.defects) == 1
    assert dice(result.missing_bone.voxels, repaired.missing_bone.voxels) > 0.97
    assert not result.bone.voxels[holder | island].any()
    assert result.bone.voxels[(drain_tube | staple) & flap].mean() < 0.2
    assert len(result.set_aside.hardware) and len(result.set_aside.loose)


def test_a_masks_loose_piece_far_from_the_defect_is_kept(holed):
    voxels = holed.voxels.copy()
    voxels[150:156, 150:156, 2:8] = True
    result = repair(holed.with_voxels(voxels))
    assert np.array_equal(result.bone.voxels, voxels)
    assert not result.warnings


def hollow_ball():
    radius = np.linalg.norm(np.indices((90, 90, 90)) - 44.5, axis=0)
    return Volume((radius > 35) & (radius < 38), np.diag([2.0, 2, 2, 1]))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda skull: skull.with_voxels(np.zeros((9, 9, 9))), "no skull"),
        (lambda skull: skull.with_voxels(np.arange(27).reshape(3, 3, 3)), "neither a mask"),
        (lambda skull: skull.with_voxels(np.pad(np.ones((150,) * 3, bool), 2)), "shape"),
        (lambda skull: hollow_ball(), "shape"),
        (lambda skull: Volume(skull.voxels, skull.ijk_to_lps * [2, 2, 2, 1]), "spacing"),
        (lambda skull: Volume(skull.voxels, skull.ijk_to_lps / [10, 10, 10, 1]), "only"),
    ],
)
def test_what_is_not_a_skull_is_refused_with_the_reason(whole, make, cause):
    with pytest.raises(InputError, match=cause):
        repair(make(whole))
