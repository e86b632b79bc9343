import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from neural_anatomy.core import grids
from neural_anatomy.core.meshes import contour
from neural_anatomy.core.sampling import block_mean
from neural_anatomy.core.volume import Volume, transform_points
from neural_anatomy.files.volumes import read_scan
from neural_anatomy.progress import drain
from skull_rearrange.bone.catheters import without_catheters
from skull_rearrange.bone.find_bone import find_bone
from skull_rearrange.bone.hardware import without_hardware
from skull_rearrange.bone.head_pose import head_figures
from skull_rearrange.bone.segmentation import bone_fraction
from skull_rearrange.completion.weights import shipped_weights
from skull_rearrange.settings import BoneSettings
from Testing.neural_anatomy.scanner import as_ct

# The left side of a round head: bone from 64 to 70 mm, with a defect 50 mm across.
GRID = grids.grid_around(np.array([[15, -40, -25], [78, 40, 55]]), np.eye(3), 0.7, 0)
X, Y, Z = GRID.centres(~GRID.voxels).T.reshape(3, *GRID.voxels.shape) - [[[[0]]], [[[0]]], [[[15]]]]
RADIUS, OFF_AXIS = np.sqrt(X**2 + Y**2 + Z**2), np.hypot(Y, Z)
TO_HEAD = np.eye(4) - 15 * np.outer(np.eye(4)[2], np.eye(4)[3])


def filled(*lengths_mm):
    share = np.prod([np.clip(mm / 0.7 + 0.5, 0, 1) for mm in lengths_mm], axis=0)
    return ndimage.gaussian_filter(share, 0.7)


BONE = 35 + 1400 * filled(70 - RADIUS, RADIUS - 64, OFF_AXIS - 25)
SCREW = filled(0.8 - np.hypot(Y - 31 * X / 63, Z), 71 - RADIUS, RADIUS - 62)
BARS = np.maximum(0.8 - np.abs(Y % 4 - 2), 0.8 - np.abs(Z % 4 - 2))


def plate(thickness_mm, *lengths_mm):
    return thickness_mm / 0.7 * filled(0.35 - np.abs(RADIUS - 70.3), *lengths_mm).clip(0)


def scanned(hounsfield, slices=1):
    ct = block_mean(GRID.with_voxels(hounsfield.clip(None, 3071)), np.array([1, 1, slices]))
    return ct.with_voxels(ct.voxels.astype(np.int16))


def found(scan, **settings):
    return drain(find_bone(scan, shipped_weights()["mean_skull"], BoneSettings(**settings)))


@pytest.mark.parametrize("slices", [1, 2])
@pytest.mark.parametrize("kind", ["strap", "mesh", "faint mesh", "thick plate", "wire"])
def test_metal_goes_and_the_bone_under_it_stays(kind, slices):
    metal = {
        "strap": lambda: np.maximum(plate(0.6, 1.8 - np.abs(Z), 9 - np.abs(Y - 25)), SCREW),
        "mesh": lambda: plate(0.7, BARS, 33 - OFF_AXIS),
        "faint mesh": lambda: plate(0.3, BARS, 30 - OFF_AXIS),
        "thick plate": lambda: filled(RADIUS - 70, 72 - RADIUS, 32 - OFF_AXIS),
        "wire": lambda: filled(0.6 - np.hypot(RADIUS - 70.6, Z), 35 - OFF_AXIS),
    }[kind]()
    ct, truth = scanned(BONE + 8000 * metal, slices), scanned(BONE, slices).voxels >= 200
    glow = (ct.voxels >= 200) & ~truth
    hardware = without_hardware(ct, TO_HEAD, 200)
    bone = ct.voxels >= 200
    assert len(hardware) > 0.9 * glow.sum() > 100
    assert (bone & ~ndimage.binary_dilation(truth)).sum() < 0.01 * glow.sum()
    assert (ndimage.binary_erosion(truth, iterations=2) & ~bone).sum() < 0.002 * glow.sum()


@pytest.mark.parametrize("thickness_mm", [0.8, 1.5, 6])
def test_dense_or_thin_bone_is_no_metal(thickness_mm):
    noise = np.random.default_rng(0).normal(0, 40, RADIUS.shape)
    ct = scanned(35 + noise + 1900 * filled(70 - RADIUS, RADIUS - 70 + thickness_mm, OFF_AXIS - 9))
    assert not len(without_hardware(ct, TO_HEAD, 200))


def test_a_sharp_kernels_bright_edges_are_no_metal():
    soft = BONE - 1035 * filled(RADIUS - 75) + np.random.default_rng(0).normal(0, 15, RADIUS.shape)
    ct = scanned(soft + 2 * (soft - ndimage.gaussian_filter(soft, 1.5)))
    assert ct.voxels.max() > 2100
    assert not len(without_hardware(ct, TO_HEAD, 200))


def test_a_catheter_is_followed_out_and_a_calcification_is_left():
    tube = filled(1.4 - np.hypot(Y - (X - 20) ** 2 / 250, Z), X - 20, 76 - X)
    lump = filled(1.4 - np.hypot(X - 25, Z + 10), 7 - np.abs(Y))
    ct = scanned(BONE + 900 * (tube + lump))
    points = without_catheters(ct, np.eye(4), 200)
    assert points[:, 0].min() < 22 and points[:, 0].max() > 74
    np.testing.assert_array_equal(ct.voxels >= 200, scanned(BONE + 900 * lump).voxels >= 200)


@pytest.mark.parametrize("threshold_hu", [200, 700])
def test_the_fractions_half_level_is_the_thresholds_crossing(threshold_hu):
    ct = scanned(np.interp(RADIUS, (59, 62), (1500, 0)))
    fraction = bone_fraction(ct, ct.voxels >= threshold_hu, threshold_hu)
    np.testing.assert_array_equal(fraction.voxels > 127, ct.voxels >= threshold_hu)
    surface = contour(fraction.with_voxels(fraction.voxels / np.float32(255)), 0.5).vertices
    errors = np.linalg.norm(transform_points(TO_HEAD, surface), axis=1) - 62 + threshold_hu / 500
    assert np.percentile(np.abs(errors), 95) < 0.06


@pytest.fixture(scope="module")
def small(holed):
    return holed.crop((slice(None, None, 2),) * 3)


@pytest.mark.parametrize(
    ("scales", "cause"),
    [
        ((1, 1, -1), "upside down"),
        ((1, -1, 1), "back to front"),
        ((1, 1, 4 / 3), "too long across the slices"),
        ((1, 1, 3 / 4), "too short across the slices"),
    ],
)
def test_a_wrong_header_fails_with_its_cause(small, scales, cause):
    (failure,) = found(Volume(small.voxels, np.diag([*scales, 1]) @ small.ijk_to_lps)).failures
    assert cause in failure and "--trust-header" in failure


def test_a_user_may_vouch_for_the_header(small):
    bone = found(Volume(small.voxels, np.diag([1, 1, -1, 1]) @ small.ijk_to_lps), trust_header=True)
    assert not bone.failures and "upside down" in bone.warnings[0]


def test_the_threshold_is_the_users(small):
    ct = as_ct(small)
    bone = found(ct, threshold_hu=500).mask.voxels
    assert ct.voxels[bone].min() >= 500 and bone.sum() > 0.95 * (ct.voxels >= 500).sum()


def test_the_head_is_found_on_a_body(small):
    body = grids.padded(small, np.array([60, 0, 200]))
    x, y, z = body.centres(np.ones_like(body.voxels)).astype(np.float32).T
    spine = (np.hypot(x, y - 15) < 22) & (z < -66)
    ribs = (np.abs(np.hypot(x / 1.4, y) - 100) < 6) & (z < -190) & (z % 25 < 12)
    body.voxels.ravel()[spine | ribs | (np.abs(y - 15) < 12) & (np.abs(z + 195) < 12)] = True
    bone = found(body)
    assert not bone.failures
    assert np.abs(bone.lps_to_head[:3, 3]).max() < 2
    assert bone.mask.centres(bone.mask.voxels)[:, 2].min() > -180


def test_the_pose_is_told_in_the_patients_terms():
    for axis, name, sign in (("x", "pitch", -1), ("y", "roll", 1), ("z", "yaw", 1)):
        head_to_lps = np.eye(4)
        head_to_lps[:3, :3] = 0.5 * Rotation.from_euler(axis, 20, degrees=True).as_matrix()
        figures = head_figures(np.linalg.inv(head_to_lps))
        assert (figures[f"{name}_degrees"], figures["width_mm"]) == (20 * sign, 68)


@pytest.mark.parametrize("name", ["headneck", "visible-female", "invesalius-0051", "cq500-005"])
def test_a_real_head_is_found_and_loses_no_bone_as_metal(shared, name):
    bone = found(read_scan(shared / f"data/skulls/unscored/{name}-ct.nii.gz"))
    assert not (bone.failures or len(bone.set_aside.hardware) or len(bone.set_aside.catheters))


def test_the_bones_fraction_does_not_depend_on_the_slabs(monkeypatch):
    hu = np.random.default_rng(0).normal(200, 400, (12, 9, 10)).astype(np.int16)
    ct, bone = Volume(hu, np.eye(4)), hu >= 200
    at_once = bone_fraction(ct, bone, 200).voxels
    monkeypatch.setattr("neural_anatomy.core.volume.SLAB_VOXELS", 2 * hu[0].size)
    assert np.array_equal(bone_fraction(ct, bone, 200).voxels, at_once)
    assert np.array_equal(at_once > 127, bone)
