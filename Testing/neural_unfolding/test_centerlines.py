import numpy as np
import pytest
from scipy.spatial import cKDTree

from neural_anatomy.core.polylines import step_lengths
from neural_anatomy.files.segmentations import numbered_segments
from neural_unfolding import api
from neural_unfolding.targets.centerlines.voxels import voxel_graph
from neural_unfolding.targets.curves import drawn_curve
from neural_unfolding.targets.target import find_junctions

from .tubes import arc, distances, paint, scan_of, segmented

TRUNK = [(-25, 0, 0), (25, 0, 0)]


def curves(*tubes, names=("vessel",), **settings):
    chosen = api.CenterlineSettings(**settings)
    return api.find_centerlines(segmented(paint(*tubes), *names), (), chosen).targets


@pytest.mark.parametrize("seed", range(3))
def test_a_bent_tube_gives_one_curve_along_its_axis(seed):
    rng = np.random.default_rng(seed)
    axis = arc(rng.uniform(12, 20), 0, 200) @ np.linalg.qr(rng.normal(size=(3, 3)))[0]
    (curve,) = curves((axis, rng.uniform(1.2, 2.5)))
    assert distances([axis], [curve]).mean() < 0.25


@pytest.mark.parametrize("branch", [[], [([(12, 0, 0), (30, 0, 0)], 1.2)]])
def test_a_loop_stays_closed(branch):
    found = curves((arc(12), 1.5), *branch)
    assert distances([arc(12)], found).max() < 1
    assert sum(step_lengths(c.points).sum() for c in found) == pytest.approx(
        76 + 19 * len(branch), abs=5
    )
    assert len(find_junctions(found, 1.0)) >= len(found)


def test_a_short_link_between_two_branches_is_kept():
    fork = [
        (20, -3, 0),
        (0, -3, 0),
        (-10, -10, 0),
        (-20, 0, 0),
        (-10, 10, 0),
        (0, 3, 0),
        (20, 3, 0),
    ]
    found = curves((fork, 1.5), ([(5, -3, 0), (5, 3, 0)], 0.9))
    assert distances([[(5, -2, 0), (5, 2, 0)]], found).max() < 1


def test_a_vessel_is_not_joined_across_a_gap():
    found = curves(([(-25, 0, 0), (-3, 0, 0)], 1.5), ([(3, 0, 0), (25, 0, 0)], 1.5))
    assert [curve.name for curve in found] == ["vessel", "vessel (2)"]
    assert min(np.abs(curve.points[:, 0]).min() for curve in found) > 1.2
    assert not any(curve.bridged.any() for curve in found)


@pytest.mark.parametrize("radius", [1.5, 2.5, 4])
@pytest.mark.parametrize(("diameters", "count"), [(1.05, 2), (0.3, 1)])
def test_a_stump_longer_than_its_parents_diameter_is_kept(radius, diameters, count):
    tip = radius + 2 * radius * diameters
    found = curves((TRUNK, radius), ([(0, 0, 0), (0, tip - 1, 0)], 1))
    assert len(found) == count
    if count == 2:
        assert found[1].points[[0, -1], 1] == pytest.approx((0, tip), abs=1)


def test_touching_segments_keep_their_names_and_are_joined():
    branch = ([(0, 0, 0), (6, 20, 0)], 1.5, 2)
    found = curves(branch, (TRUNK, 4, 1), names=("aorta", "renal"))
    assert [curve.name for curve in found] == ["aorta", "renal"]
    assert [junction[::2] for junction in find_junctions(found, 1.0)] == [(1, 0)]


@pytest.mark.parametrize("gap", [0, 4])
def test_a_displaced_fracture_is_one_curve_that_keeps_its_step(gap):
    labels = paint(
        ([(-40, 0, 0), (40, 0, 0)], 3), ([(-9, 9, 5), (9, 9, 5)], 1, 0), spacing=(1, 1, 1)
    )
    middle = labels.voxels.shape[2] // 2
    labels.voxels[..., :middle] = np.roll(labels.voxels[..., :middle], 5, axis=0)
    labels.voxels[..., middle - gap // 2 : middle + gap // 2] = 0
    (rib,) = api.find_centerlines(segmented(labels, "left rib 4")).targets
    x, _, z = rib.points[::-1].T
    x = x - labels.to_lps(np.array([middle - 0.5, 0, 0]))[0]
    near = 3 if gap else 5
    assert np.interp((-near, near), x, z) == pytest.approx((0, 5), abs=0.7)
    assert rib.bridged.any() == bool(gap)
    assert (np.abs(x[rib.bridged[::-1]]) < 3).all()


def test_ribs_in_one_segment_are_not_joined_to_their_neighbours():
    tubes = [(arc(30, 0, 120) + np.array([0, 0, z]), 2.5) for z in (0, 10)]
    assert [curve.name for curve in curves(*tubes, names=["ribs"])] == ["ribs", "ribs (2)"]


def test_a_forked_bone_is_reported():
    forked = segmented(paint((TRUNK, 2), ([(0, 0, 0), (0, 20, 0)], 2)), "rib")
    assert "no curve" in api.find_centerlines(forked).notes[0]


def test_few_control_points_draw_the_same_curve_with_its_bridge():
    found = api.find_centerlines(api.chest_segments(), ["right rib 5", "*left*9"])
    assert [(t.name, t.bridged.any()) for t in found.targets] == [
        ("Right rib 5", True),
        ("Left rib 9", False),
    ]
    for target in found.targets:
        few = api.control_points(target)
        again = drawn_curve("", few.points, bridged=few.bridged)
        assert distances([again], [target]).max() < 0.3
        assert again.bridged.any() == target.bridged.any()
    assert len(few.points) < 30


def test_rib_values_are_named_only_if_they_lie_like_ribs():
    def names(left):
        tubes = [
            ([(5 * side, 0, -6 * n), (15 * side, 0, -6 * n)], 1.5, first + n)
            for first, side in ((92, left), (104, -left))
            for n in range(3)
        ]
        segments = tuple(api.Segment(f"Label {t[2]}", t[2], 0, (0, 0, 0)) for t in tubes)
        found = api.find_centerlines(api.Segmentation((paint(*tubes),), segments))
        return [target.name for target in found.targets]

    assert names(1)[::3] == ["Left rib 1", "Right rib 1"]
    assert names(-1)[::3] == ["Label 92", "Label 104"]


def test_an_empty_segment_is_refused():
    with pytest.raises(api.InputError, match=r"'other'.*empty"):
        api.find_centerlines(segmented(paint((TRUNK, 1)), "vessel", "other"), ["other"])


@pytest.mark.parametrize("values", [(40, 350, 1200), (0, -950, 300)])
def test_two_clicks_follow_a_bend_and_not_the_bone_across_it(values):
    axis = arc(15, 0, 180)
    scan = scan_of(paint(([(-12, 4, 0), (12, 4, 0)], 2.5, 2), (axis, 1.5)), values)
    traced = api.trace_clicks(scan, axis[[0, -1]] + 0.4)
    assert distances([traced], [axis]).mean() < 0.5
    assert not traced.bridged.any()


def test_clicks_that_nothing_joins_are_refused():
    scan = scan_of(paint((TRUNK, 1.5), (np.add(TRUNK, (0, 20, 0)), 1.5)), (40, 350))
    with pytest.raises(api.InputError, match="clicks 2 and 3"):
        api.trace_clicks(scan, [(-20, 0, 0), (0, 0, 0), (0, 20, 0)])
    with pytest.raises(api.InputError, match=r"Click 2 .* outside"):
        api.trace_clicks(scan, [(0, 0, 0), (0, 0, 90)])


@pytest.mark.parametrize("case", ["ribs-01", "cow-01", "cow-03", "aorta-01", "airway-02"])
def test_real_labels_give_the_supplied_curves(shared, case):
    folder = shared / "data/unfolding" / case
    found = api.find_centerlines(api.read_segmentation(folder / "labels.nii.gz")).targets
    supplied = api.read_targets(folder / "centerlines.mrk.json")
    assert distances(supplied, found).mean() < 1.5
    if case == "ribs-01":
        by_name = {"{1} rib {2}".format(*t.name.split("_")): t for t in supplied}
        assert len(found) == 24
        for rib in found:
            assert distances([rib], [by_name[rib.name.lower()]]).mean() < 2.5


@pytest.mark.parametrize(("case", "chosen"), [("cow-01", 0), ("cow-07", 0), ("ribs-01", 5)])
def test_two_clicks_trace_real_anatomy(shared, case, chosen):
    folder = shared / "data/unfolding" / case
    scan, supplied = (
        api.read_scan(folder / "volume.nii.gz"),
        api.read_targets(folder / "centerlines.mrk.json"),
    )
    for curve in supplied[chosen :: 1 + 2 * chosen]:
        traced = api.trace_clicks(scan, curve.points[[0, -1]])
        assert distances([traced], [curve]).mean() < (1.5 if chosen else 0.6)


@pytest.mark.parametrize("seed", range(3))
def test_each_voxel_in_reach_finds_the_curves_nearest_point(seed):
    random = np.random.default_rng(seed)
    matrix = np.vstack([random.normal(size=(3, 4)) * (1, 1, 1, 100), [0, 0, 0, 1]])
    voxels = voxel_graph(api.Volume(random.random((40, 30, 35)) < 0.2, matrix))
    curve = voxels.points[0] + random.normal(0, 2, (300, 3)).cumsum(0)
    gaps, expected = cKDTree(curve).query(voxels.points)
    near, owners = voxels.nearest(curve, 8.0)
    assert (gaps < 8).any() and np.isin(np.flatnonzero(gaps < 8), near).all()
    assert (owners == expected[near])[gaps[near] < 8].all()


def test_a_bones_closed_marrow_counts_as_bone():
    k, j, i = np.indices((60, 21, 21))
    solid = (np.hypot(j - 10, i - 10) < 8) & (abs(k - 30) < 28)
    marrow = (np.hypot(j - 10, i - 12) < 4) & (abs(k - 30) < 24)
    (whole,), (hollow,) = (
        api.find_centerlines(
            numbered_segments(api.Volume(mask.view("u1"), np.eye(4)), "rib")
        ).targets
        for mask in (solid, solid & ~marrow)
    )
    np.testing.assert_array_equal(hollow.points, whole.points)
