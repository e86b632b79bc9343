"""A whole rib must show no gap: found curves keep to it, and a curve that leaves it is marked."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import cKDTree

from neural_unfolding import api
from neural_unfolding.files.preview import marks_legend
from neural_unfolding.quality.marks import FAULTS
from neural_unfolding.targets.ribcage.centring import centred
from neural_unfolding.targets.ribcage.chest import DENSE_HU, SOFT_HU

RADIUS = 90.0  # a level rib curves round the z axis, and is 5 mm thick and 13 mm high
ALONG = np.arange(-80, 80.1, 2)


def curve(outward=0.0, height=0.0):
    angle, radius = ALONG / RADIUS, RADIUS + outward
    return np.c_[radius * np.cos(angle), radius * np.sin(angle), np.full_like(angle, height)]


def bump(mm, half_length):
    return mm * np.cos(np.pi / 2 * (ALONG / half_length).clip(-1, 1)) ** 2


def rib(along, out, up):
    return np.hypot(out / 2.5, up / 6.5) < 1


def scan(bone, voxel=1.0):
    """A CT of `bone`, a mask in mm along the rib, outwards from it and upwards."""
    z, y, x = np.ogrid[-30:30:voxel, -90:90:voxel, 30:120:voxel]
    solid = bone(RADIUS * np.arctan2(y, x), np.hypot(x, y) - RADIUS, z)
    voxels = ndimage.gaussian_filter(40 + 900.0 * solid, 0.7 / voxel)
    voxels[..., :5] = -1000
    voxels += np.random.default_rng(0).normal(0, 15, voxels.shape)
    matrix = np.diag([voxel] * 3 + [1])
    matrix[:3, 3] = 30, -90, -30
    return api.Volume(voxels.astype(np.float32), matrix)


def centred_in(bone, track):
    volume = scan(bone)
    blurred = ndimage.gaussian_filter(volume.voxels.clip(SOFT_HU) - SOFT_HU, 0.9)  # as 2 mm voxels
    return centred(volume.with_voxels(blurred.clip(max=DENSE_HU - SOFT_HU)), track, 7)


def unfolded(bone, points):
    """The unfolding of a bone between two whole ribs, which make the sheet a chest wall."""
    volume = scan(lambda along, out, up: bone(along, out, up) | rib(along, out, np.abs(up) - 21))
    curves = {7: points, 6: curve(height=21), 8: curve(height=-21)}
    return api.unfold(volume, [api.Target(f"Left rib {n}", each) for n, each in curves.items()])


@pytest.mark.parametrize(("length", "side"), [(16, 1), (30, 1), (50, 1), (30, -1)])
def test_a_bone_that_nearly_touches_a_rib_does_not_draw_its_curve_off(length, side):
    def with_plate(along, out, up):
        plate = (np.abs(along) < length / 2) & (np.abs(side * out - 7.5) < 3.5) & (up > -6)
        return rib(along, out, up) | plate

    points = centred_in(with_plate, curve(-1.0, 2.0))
    assert np.abs(np.hypot(*points.T[:2]) - RADIUS)[15:-5].max() < 0.8


def test_a_curve_lies_in_a_thin_curved_rib_and_not_on_its_hollow_face():
    def blade(along, out, up):
        return (np.abs(out + up**2 / 22) < 1.3) & (np.abs(up) < 7)

    points = centred_in(blade, curve())
    assert np.abs(np.hypot(*points.T[:2]) - RADIUS)[20:-10].max() < 0.5


def test_a_centred_curve_keeps_to_both_fragments_of_a_displaced_fracture():
    track = curve(np.interp(ALONG, [-3, 3], [0, -10]))
    points = centred_in(lambda along, out, up: rib(along, out + 10 * (along > 0), up), track)
    assert cKDTree(points).query(track[np.abs(ALONG) > 12])[0].max() < 1.5


@pytest.mark.parametrize(("mm", "half_length"), [(3.5, 15), (-5, 20), (7, 30)])
def test_a_curve_that_leaves_a_whole_bone_is_marked_there(mm, half_length):
    result = unfolded(rib, curve(bump(mm, half_length)))
    trace, *others = result.review.traces
    assert not any(other.faults["beside"].any() for other in others)
    marked = trace.points[trace.faults["beside"], 1]
    assert -half_length < marked.min() < 0 < marked.max() < half_length
    assert FAULTS["beside"] in dict(marks_legend(result))


def test_a_curve_that_passes_from_cortex_into_marrow_has_not_left_its_bone():
    def hollow(along, out, up):
        return (np.hypot(out / 5, up / 7) < 1) & (np.hypot(out / 3, up / 5.5) > 1)

    trace = unfolded(hollow, curve(bump(4, 20) - 4)).review.traces[0]
    assert not trace.faults["beside"].any()


TRUE_FINDINGS = {
    "narrowing": (lambda a, o, u: rib(a, o, u * (1 + 1.5 * np.exp(-((a / 12) ** 2)))), curve()),
    "hairline": (lambda a, o, u: rib(a, o, u) & (np.abs(a) > 1.2), curve()),
    "gap": (lambda a, o, u: rib(a, o, u) & (np.abs(a) > 8), curve()),
    "gap, with a curve that strays": (
        lambda a, o, u: rib(a, o, u) & (np.abs(a) > 1.5),
        curve(bump(5, 20)),
    ),
    "lesion that spares a cortex": (
        lambda a, o, u: rib(a, o, u) & ((np.abs(a) > 8) | (o > 1)),
        curve(),
    ),
    "lesion in the middle": (
        lambda a, o, u: rib(a, o, u) & (np.hypot(a / 8, np.hypot(o / 1.5, u / 5)) > 1),
        curve(),
    ),
    "gap beside another bone": (
        lambda a, o, u: (rib(a, o, u) & (np.abs(a) > 6)) | (rib(a, o - 7, u) & (np.abs(a) < 9)),
        curve(),
    ),
    "displaced fragment": (lambda a, o, u: rib(a, o + 4 * (np.abs(a) < 10), u), curve()),
    "step": (
        lambda a, o, u: rib(a, o + 10 * (a > 0), u),
        curve(np.interp(ALONG, [-8, 8], [0, -10])),
    ),
}


@pytest.mark.parametrize("finding", TRUE_FINDINGS)
def test_a_true_finding_is_not_put_down_to_the_curve(finding):
    trace = unfolded(*TRUE_FINDINGS[finding]).review.traces[0]
    assert not trace.faults["beside"].any()
