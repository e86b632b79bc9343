"""Spin, cross-sections, straightened views and the comb, on anatomy whose shape is known."""

import json

import numpy as np
import pytest
from scipy import ndimage

from neural_anatomy.files.volumes import read_volume
from neural_unfolding import api
from neural_unfolding.reformat.flat_image import read_out

from .lesions import rib, vessel
from .shapes import RAMP, line, made_fit, ramp_volume


def two_lines(backwards=False):
    """Two level curves on a coronal sheet, 24 mm apart, in a scan that tells each position."""
    way = -1 if backwards else 1
    curves = [
        line("a", (-20, 0, 12), (20, 0, 12)),
        line("b", (-20 * way, 0, -12), (20 * way, 0, -12)),
    ]
    uv = [curve.points[:, [2, 0]] * (-1, 1) for curve in curves]
    volume = ramp_volume()
    return api.apply_fit(made_fit(lambda d, r: (r, 0 * d, -d), curves, uv), volume), volume


def flat_at(result, down, right, depth=0.0):
    return np.r_[(np.array([down, right]) - result.image.raster.origin)[::-1], depth]


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("degrees", [30, 90, -135, 180])
def test_each_strip_turns_about_its_own_curve_and_all_the_same_way(backwards, degrees):
    mapping = api.flat_map(result := two_lines(backwards)[0], degrees)
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    for height in (12, -12):
        point = mapping.to_patient(flat_at(result, 4 - height, 7, depth=1))[0]
        expected = 7, 4 * sine + cosine, height - 4 * cosine + sine
        assert point == pytest.approx(expected, abs=0.01)


def test_the_spun_picture_its_mapping_and_its_exports_agree(tmp_path):
    result, volume = two_lines()
    view = api.ViewSettings(depth=3, spin=50)
    mark = api.Markup("spot", "Fiducial", np.array([[5.0, 3.0, 10.0]]))
    reading = api.Reading(volume, view, others=[volume], markups=[mark])
    api.write_result(result, tmp_path, None, reading, api.Filing(api.FilingSettings(stack=3)))
    slab, positions, other, stack = (
        read_volume(tmp_path / f"{name}.nrrd").voxels
        for name in ("slab", "slab-positions", "other1", "stack")
    )
    for values in (slab[0], other[0], stack[-1]):
        assert np.abs(values - positions[0] @ RAMP).max() < 0.01
    mapping = api.flat_map(result, view.spin)
    pixels = np.random.default_rng(0).integers(0, slab.shape[1:], (300, 2))
    flat = np.c_[pixels[:, ::-1] * result.image.raster.pixel, np.full(300, 3)]
    assert np.abs(mapping.to_patient(flat) - positions[0][tuple(pixels.T)]).max() < 0.001
    (entry,) = json.loads((tmp_path / "report.json").read_text())["markups"]
    assert mapping.to_patient(np.array(entry["flat"])) == pytest.approx(mark.points, abs=0.05)
    assert entry["flat"][0][2] == pytest.approx(3 * np.cos(0.873) - 2 * np.sin(0.873), abs=0.05)


def test_a_line_across_a_seam_has_a_true_distance_and_no_length():
    mapping = api.flat_map(result := two_lines()[0], 90)

    def measure(first, last):
        ends = np.array([flat_at(result, first, 0), flat_at(result, last, 0)])
        return mapping.measure(api.Markup("line", "Line", ends))

    assert measure(-15, -9) == pytest.approx({"length_mm": 6, "distance_mm": 6}, abs=0.01)
    assert measure(-7, 7) == pytest.approx({"distance_mm": 26}, abs=0.01)


def test_points_alone_cannot_be_spun():
    points = api.Target("spots", [(-9, 0, 0), (9, 0, 0), (0, 0, 9)], ordered=False)
    fit = made_fit(lambda d, r: (r, 0 * d, -d), [points], [points.points[:, [2, 0]] * (-1, 1)])
    layers = api.Reading(volume := ramp_volume()).layers(api.apply_fit(fit, volume))
    assert layers.sections(np.zeros(3)) is None
    with pytest.raises(api.InputError, match="Only curves"):
        layers.slab(api.ViewSettings(spin=10))


def test_a_stenosis_across_the_sheet_shows_when_spun_and_in_cross_section():
    volume, fit = vessel(4, 50, "slit", turn=90)
    layers = api.Reading(volume).layers(result := api.apply_fit(fit, volume))
    column = round(result.image.raster.to_pixels(np.zeros(2))[1])

    def width(values, pixel):
        return ((values - 40) / 360).clip(0).sum() * pixel

    wide, narrow = (layers.slab(api.ViewSettings(spin=s)).values[8:-8, column] for s in (0, 90))
    assert (width(wide, 0.5), width(narrow, 0.5)) == pytest.approx((4, 2), abs=0.4)
    sections = layers.sections(np.array([0.0, 1.0, 1.0]), spin=90)
    assert (sections.name, sections.along) == ("artery", pytest.approx(24, abs=0.3))
    cut, ribbon = sections.cross_section, sections.straightened
    middle = cut.values[80, 55:-55], cut.values[55:-55, 80]
    assert [width(each, cut.pixel) for each in middle] == pytest.approx((4, 2), abs=0.4)
    assert width(ribbon.values[28:-28, round(sections.column)], 0.5) == pytest.approx(2, abs=0.4)
    assert layers.sections(np.array([0.0, 30.0, 0.0])) is None


def test_a_kink_that_the_curve_follows_stays_a_kink():
    """The curve and the sheet both dip by 7 mm, so the flat image shows a straight bone."""

    def surface(down, right):
        return right, 7 * (1 - np.abs(right) / 25).clip(0), -down

    right = np.linspace(-39, 39, 157)
    curve = api.Target("bone", np.transpose(surface(0 * right, right)))
    result = api.apply_fit(made_fit(surface, [curve], [np.c_[0 * right, right]]), ramp_volume())
    layers, apex = api.Reading(ramp_volume()).layers(result), curve.points[78]
    ribbon = layers.sections(apex, spin=90).straightened
    for positions in (layers.positions(spin=90), ribbon.positions):
        gaps = np.linalg.norm(positions[:, :, None] - curve.points[[48, 78, 108]], axis=-1)
        rows = gaps.min(1).argmin(0) * 0.5
        assert gaps.min((0, 1)).max() < 0.4
        assert rows[1] - rows[[0, 2]].mean() > 2.4  # of 4.2 mm


def along_cortex(result, values):
    """The values on the rib's upper cortex, each half mm over its middle 100 mm."""
    right = np.arange(-50, 50, 0.5)
    rows, columns = result.image.raster.to_pixels(np.c_[-0.5 * right - 6.3, right]).T
    return ndimage.map_coordinates(values, [rows, columns], order=1)


def test_thick_slices_leave_no_comb_on_the_cortex_and_a_break_keeps_its_contrast():
    thick = {"slope": 0.5, "spacing": (0.7, 0.7, 3.0), "noise": 0, "blur": (0, 0.5, 0.5)}
    volume, fit, _ = rib(**thick)
    result = api.apply_fit(fit, volume)
    plain = read_out(fit, volume, result.settings).values
    assert along_cortex(result, result.image.values).std() < along_cortex(result, plain).std() / 2
    layers = api.Reading(volume).layers(result)
    assert layers.slab(api.ViewSettings()).values == pytest.approx(result.image.values, abs=0.1)

    view, broken = api.ViewSettings(spin=90), rib("break", **thick)[0]
    other = api.Reading(broken).layers(api.apply_fit(fit, broken))
    unfiltered = layers.layer(0, 90) - other.layer(0, 90)
    filtered = layers.slab(view).values - other.slab(view).values
    assert filtered.max() > 0.95 * np.nanmax(unfiltered) > 400


def test_the_abdominal_window_holds_an_enhanced_aorta_and_the_fat_around_it():
    window = api.preset_settings("abdominal", rib()[0])[2]
    assert window.level - window.window / 2 <= -150
    assert window.level + window.window / 2 >= 650


@pytest.mark.parametrize("seed", range(6))
def test_any_curves_in_any_scan_can_be_spun_cut_and_measured(seed):
    """Stubs, rings and curves that leave the scan, in noise, at pixels of any size."""
    rng = np.random.default_rng(seed)
    angle = np.linspace(0, 2 * np.pi, 60)
    ends = rng.uniform(-12, 12, (2, 3)) * (1, 0, 1)
    curves = [
        api.Target("ring", rng.uniform(1, 9) * np.c_[np.cos(angle), 0 * angle, np.sin(angle)]),
        line("rib stub", ends[0], ends[0] + (rng.uniform(0.01, 2), 0, 0)),
        line("rib", ends[1], ends[1] + (24, 0, 28)),
    ]
    uv = [curve.points[:, [2, 0]] * (-1, 1) for curve in curves]
    fit = made_fit(lambda d, r: (r, 0 * d, -d), curves, uv)
    volume = ramp_volume(20)
    volume = volume.with_voxels(rng.normal(0, 300, volume.voxels.shape))
    result = api.apply_fit(fit, volume, api.ReadoutSettings(pixel=(0.3, 1, 10)[seed % 3]))
    layers, view = api.Reading(volume).layers(result), api.ViewSettings(slab=3, spin=77)
    assert np.isfinite(layers.slab(view).values).all()
    for curve in curves:
        assert np.isfinite(layers.sections(curve.points[0], 77).straightened.positions).all()
    assert not api.vessel_profiles(result, volume)
