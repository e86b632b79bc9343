"""Marks that need the scan: vessels that look cut, curves off their anatomy, and false stumps."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from neural_anatomy.core.polylines import resample
from neural_anatomy.files.volumes import write_volume
from neural_unfolding import api
from neural_unfolding.command import main
from neural_unfolding.files.picture import draw_picture
from neural_unfolding.files.preview import SIGN_COLOURS, marks_legend
from neural_unfolding.quality.appearance import survey
from neural_unfolding.quality.marks import showing_folds
from neural_unfolding.quality.registration import register_warning
from neural_unfolding.quality.review import listed
from neural_unfolding.reformat.name_placement import place_all_names

from .shapes import CPU, line, made_fit, painted, ramp_volume
from .tubes import paint, scan_of


@pytest.fixture(scope="module")
def chest():
    return api.chest_phantom()


def moved(volume, shift):
    matrix = volume.ijk_to_lps.copy()
    matrix[:3, 3] += shift
    return api.Volume(volume.voxels, matrix)


def angiogram(*tubes, half=30.0):
    """A noisy CT of tubes, each given as its corners and its radius."""
    axes = [resample(np.array(corners, float), 0.4) for corners, _ in tubes]
    radii = np.repeat([radius for _, radius in tubes], [len(axis) for axis in axes])
    shares = painted(np.concatenate(axes), radii, half)
    voxels = 40 + 360 * ndimage.gaussian_filter(shares.voxels, 0.6)
    return shares.with_voxels(voxels + np.random.default_rng(0).normal(0, 15, voxels.shape))


def on_plane(volume, *targets):
    """The targets read out on the coronal plane y = 0."""
    uv = [target.points[:, [2, 0]] * (-1, 1) for target in targets]
    return api.apply_fit(made_fit(lambda d, r: (r, 0 * d, -d), targets, uv), volume)


def crossing(radius):
    """Two vessels that cross 1.9 mm apart, and lie in one plane away from the crossing."""
    along = np.linspace(-20, 20, 81)
    depth = 0.95 * np.exp(-((along / 8) ** 4))
    axes = np.c_[along, depth, 0 * along], np.c_[0 * along, -depth, along]
    targets = [api.Target(name, axis) for name, axis in zip("ab", axes, strict=True)]
    return angiogram(*((axis, radius) for axis in axes)), targets


@pytest.mark.parametrize(("radius", "looks_cut"), [(0.75, True), (2.0, False)])
def test_a_sheet_under_1_mm_away_is_marked_only_if_it_misses_the_vessel(radius, looks_cut):
    volume, targets = crossing(radius)
    result = on_plane(volume, *targets)
    assert result.review.figures["distance_max_mm"] < 1
    assert result.broken == (targets if looks_cut else [])
    for trace in result.review.traces:
        assert np.linalg.norm(trace.points[trace.faults["off"]], axis=1).max(initial=0) < 9


def test_vessels_that_cut_each_other_are_whole_on_further_sheets():
    axes = [(-20, 0.95, 0), (20, 0.95, 0)], [(0, -0.95, -20), (0, -0.95, 20)]
    volume = angiogram(*((axis, 0.75) for axis in axes))
    targets = [line(name, *axis) for name, axis in zip("ab", axes, strict=True)]
    result = api.unfold(volume, targets, CPU)
    assert len(result.fit.targets) == 2 and not result.broken
    for target in targets:
        traces = [(s, t) for s in result.sheets for t in s.review.traces if t.target is target]
        sheet, trace = next((s, t) for s, t in traces if t.whole)
        pixels = sheet.image.raster.to_pixels(trace.uv).T
        assert ndimage.map_coordinates(sheet.image.values, pixels, order=1).min() > 220


@pytest.mark.parametrize("shift", [(8, 0, 0), (0, 8, 0), (0, 0, -8), (15, -12, 20)])
def test_curves_on_a_shifted_scan_are_astray(chest, shift):
    volume, ribs = chest
    assert all(seen.astray for seen in survey(moved(volume, shift), ribs))


def test_curves_on_their_anatomy_are_not_astray_though_slightly_off(chest):
    volume, ribs = chest
    assert not any(seen.astray for seen in survey(moved(volume, (1, -1, 1)), ribs))


def test_one_curve_in_the_lung_is_astray_alone(chest):
    volume, ribs = chest
    stray = api.Target("Left rib 7", ribs[15].points * (0.88, 0.85, 1))
    assert [seen.astray for seen in survey(volume, [*ribs, stray])] == [False] * 24 + [True]


def test_a_scan_with_no_edges_is_not_judged():
    flat = ramp_volume().with_voxels(np.zeros((61, 61, 61)))
    for volume in (flat, ramp_volume()):
        assert survey(volume, [line("a", (-20, 0, 0), (20, 0, 0))]) == [None]


def test_a_plate_is_astray_beside_its_bone():
    points = np.mgrid[-20:21:2, 0:1, -20:21:2].reshape(3, -1).T
    plate = api.Target("plate", points, kind=api.TargetKind.SURFACE)
    voxels = np.full((60, 60, 60), -50.0)
    voxels[:, 27:34] = 900
    scan = moved(api.Volume(voxels, np.eye(4)), -30)
    assert not survey(scan, [plate])[0].astray
    assert survey(moved(scan, (0, 8, 0)), [plate])[0].astray


def test_a_saved_fit_on_a_shifted_scan_exits_with_3(tmp_path, capsys):
    vessel = line("vessel", (-20, 0, 0), (20, 0, 0))
    volume = angiogram((vessel.points, 1.5))
    api.write_result(on_plane(volume, vessel), tmp_path / "first")
    for shift, status in ((0, 0), (8, 3)):
        write_volume(moved(volume, (0, 0, shift)), tmp_path / "ct.nrrd")
        files = tmp_path / "ct.nrrd", "--fit", tmp_path / "first/fit.json", "-o", tmp_path / "out"
        assert main(list(map(str, files))) == status
    assert "On no structure in the scan: vessel." in capsys.readouterr().err
    assert not json.loads((tmp_path / "out/report.json").read_text())["whole"]


def test_targets_that_lie_mostly_outside_the_scan_are_refused():
    with pytest.raises(api.InputError, match=r"6\d% of the targets lies outside"):
        api.unfold(ramp_volume(), [api.Target("long", [(0, 0, 0), (0, 0, 90), (0, 0, 250)])])


@pytest.mark.parametrize("shift", [0, 4, 8, 40])
def test_another_modality_is_told_to_be_out_of_register(chest, shift):
    volume, ribs = chest
    other = volume.with_voxels(np.exp(-((volume.voxels / 200.0) ** 2)))  # only soft tissue shows
    warning = register_warning(volume, moved(other, (shift, 0, 0)), ribs)
    assert bool(warning) == bool(shift)
    if shift in (4, 8):
        assert float(warning.split()[-2]) == pytest.approx(shift, abs=1.5)


@pytest.mark.parametrize("radius", [1.0, 2.5])
@pytest.mark.parametrize("degrees", [None, 35, 90, 120])
@pytest.mark.parametrize("has_curve", [True, False])
def test_a_branch_that_leaves_the_sheet_is_marked_and_a_stump_is_not(radius, degrees, has_curve):
    trunk, branch = [(-40, 0, -14), (40, 0, -14)], [(0, 0, -14), (0, 0, 2)]
    onward = []
    if degrees:
        onward = [(0, 25 * np.sin(np.radians(degrees)), 2 + 25 * np.cos(np.radians(degrees)))]
    volume = angiogram((trunk, radius), (branch + onward, radius))
    targets = [line("trunk", (-25, 0, -14), (25, 0, -14))]
    targets += [line("branch", *branch)] if has_curve else []
    fit = on_plane(volume, *targets).fit
    result = api.apply_fit(fit, volume, api.ReadoutSettings(margin=28))
    assert len(result.review.signs) == bool(degrees) and not result.broken
    for sign in result.review.signs:
        assert np.linalg.norm(sign.point - branch[1]) < 2 * radius + 1.5
        assert sign.heading == pytest.approx((-1, 0), abs=0.3)


def test_a_stump_against_bone_does_not_go_on():
    vessel = [(-30, 0, 0), (0, 0, 0)]
    labels = paint(([(3.5, -15, 0), (3.5, 15, 0)], 2.5, 2), (vessel, 1.5))
    assert not on_plane(scan_of(labels, (-40, 350, 1400)), line("a", *vessel)).review.signs


def test_the_picture_shows_a_sign_and_its_legend_claims_only_the_targets():
    branch = [(-20, 0, 0), (0, 0, 0), (0, 20, 0)]
    result = on_plane(angiogram((branch, 1.5)), line("a", *branch[:2]))
    plain = replace(result, review=replace(result.review, signs=()))
    for sheet in (result, plain):
        pixels = np.array(draw_picture(sheet, (0, 400)))
        assert (pixels == SIGN_COLOURS["continues"]).all(-1).any() == (sheet is result)
    assert "The rest is not checked" in marks_legend(result)[0][0]


def test_a_warning_counts_the_names_that_do_not_fit_on_its_line():
    assert listed(["a", "b", "a"]) == "a, b"
    text = listed([f"Left rib {number}" for number in range(1, 25)])
    assert text == "Left rib 1, Left rib 2, Left rib 3, Left rib 4, Left rib 5 and 19 more"


def test_the_names_of_ribs_stand_in_order_in_two_columns():
    names, lines = [], []
    for word, side in (("Right", -1), ("Left", 1)):
        for number in range(1, 13):
            names.append(f"{word} rib {number}")
            end = 400 + side * (280 - 4 * (number - 7) ** 2), min(45 * number, 380)
            lines.append(np.linspace((400 + 20 * side, 25 * number), end, 30))
    tags = place_all_names(names, lines, [(70, 15)] * 24, (800, 400))
    corners = np.array([tag.corner for tag in tags]).reshape(2, 12, 2)
    assert (np.ptp(corners[..., 0], axis=1) == 0).all()
    assert corners[0, 0, 0] + 70 < 120 and corners[1, 0, 0] > 680
    assert (np.diff(corners[..., 1]) >= 15).all() and corners[..., 1].max() <= 385
    assert all((tag.anchor == rib[-1]).all() for tag, rib in zip(tags, lines, strict=True))


def test_the_left_a1_of_a_normal_circle_goes_on(shared):
    folder = shared / "data/unfolding/cow-01"
    targets = api.read_targets(folder / "centerlines.mrk.json")
    result = api.unfold(api.read_scan(folder / "volume.nii.gz"), targets, CPU)
    (a1,), (aca,) = (
        [t for t in result.review.traces if name in t.target.name] for name in ("L-ACA", "R-ACA")
    )
    lumen = ndimage.label(result.image.values > 90)[0]
    pixels = np.rint(result.image.raster.to_pixels(np.array([a1.uv[8], aca.uv[-20]]))).astype(int)
    is_joined = np.ptp(lumen[tuple(pixels.T)]) == 0
    gaps = [np.linalg.norm(sign.point - a1.points[0]) for sign in result.review.signs]
    assert is_joined or min(gaps) < 4


@pytest.mark.parametrize("seed", range(12))
def test_any_curve_in_any_scan_is_reviewed_at_any_scale(seed):
    random = np.random.default_rng(seed)
    blobs = ndimage.gaussian_filter(random.normal(size=random.integers(8, 40, 3)), seed % 3)
    voxels = (blobs > 0.1).astype(np.uint8) if seed % 2 else 2000 * blobs
    matrix = np.diag([*(80 / np.array(voxels.shape[::-1])), 1])
    ends = random.uniform(-30, 30, (3, 2, 3)) * (1, 0, 1) * random.choice([0.02, 1], (3, 1, 1))
    targets = [line(str(number), *pair) for number, pair in enumerate(ends)]
    result = on_plane(moved(api.Volume(voxels, matrix), -35), *targets)
    assert [t.target for t in result.review.traces if t.is_astray] == result.broken
    assert all(np.isfinite(sign.uv).all() for sign in result.review.signs)


def test_the_report_says_which_inputs_it_came_from(tmp_path):
    def inputs(volume, *corners):
        api.write_result(on_plane(volume, line("a", (-20, 0, 0), *corners)), tmp_path / "out")
        return json.loads((tmp_path / "out/report.json").read_text())["provenance"]["inputs"]

    scan, other = ramp_volume(), ramp_volume(50)
    first = inputs(scan, (20, 0, 0))
    assert first == inputs(scan, (20, 0, 0)) and list(first) == ["scan", "targets"]
    assert first["scan"] != inputs(other, (20, 0, 0))["scan"]
    assert first["targets"] != inputs(scan, (20, 0, 0), (20, 0, 9))["targets"]


def test_a_slab_marks_only_the_folds_that_change_what_it_shows():
    plain, folds = np.zeros((20, 20)), np.ones((20, 20), bool)
    plain[10] = 300
    slab = plain + 20
    slab[11:14, 5:8] = 300  # a false bulge
    kept = showing_folds(folds, slab, plain, (np.full(20, 10), np.arange(20)))
    assert (kept == (slab == 300)).all()
