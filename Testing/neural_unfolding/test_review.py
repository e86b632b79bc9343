"""Read-out and marks, on sheets whose faults are known."""

import numpy as np
import pytest

from neural_unfolding.api import InputError, ReadoutSettings, Target, apply_fit
from neural_unfolding.files.preview import FAULT_COLOURS, FOLD, REPEAT, draw_preview
from neural_unfolding.reformat.flat_image import Raster

from .shapes import RAMP, fit, line, made_fit, ramp_volume

CURVE = line("curve", (-20, 0, 0), (20, 0, 0))
ALONG = CURVE.points[:, [1, 0]]


def coronal(down, right):
    return right, 0 * down, -down


def unfolded(surface, targets=(CURVE,), uv=(ALONG,), **settings):
    return apply_fit(made_fit(surface, targets, uv), ramp_volume(), ReadoutSettings(**settings))


def marked(result, fault):
    """The x of each marked sample."""
    return np.concatenate([t.points[t.faults[fault], 0] for t in result.review.traces])


def shows(result, colour):
    """Whether the plain panel, above the key, has the colour."""
    pixels = np.array(draw_preview(result))
    return (pixels[:-110, : pixels.shape[1] // 2] == colour).all(-1).any()


@pytest.mark.parametrize("pixel", [0.5, 0.13, 2.0])
def test_each_pixel_shows_the_scan_at_its_position(pixel):
    result = unfolded(coronal, pixel=pixel)
    image = result.image
    assert image.values == pytest.approx(image.positions @ RAMP, abs=1e-3)
    assert np.diff(image.positions[0, :, 0]) == pytest.approx(pixel, abs=1e-4)
    assert image.positions[0, 0, 0] <= -30 and image.positions[-1, -1, 0] >= 30
    assert result.review.letters == {"top": "S", "bottom": "I", "left": "R", "right": "L"}
    assert result.review.warnings == []
    assert not any(shows(result, colour) for colour in (*FAULT_COLOURS.values(), FOLD))


def test_nearest_reads_only_values_that_the_volume_has():
    values = unfolded(coronal, interpolation="nearest").image.values
    assert np.isin(values, ramp_volume().voxels).all()


@pytest.mark.parametrize(("factor", "percent"), [(0.8, 25), (1.25, -20), (0.9, 100 / 9)])
def test_distortion_is_signed_and_marked_above_15_percent(factor, percent):
    result = unfolded(lambda down, right: (right, 0 * down, -factor * down))
    assert result.image.distortion == pytest.approx(percent, abs=0.01)
    assert shows(result, FAULT_COLOURS["width"]) == (abs(percent) > 15)


def test_a_stretch_off_the_sheet_is_marked():
    result = unfolded(lambda down, right: (right, 2 * np.exp(-((right / 8) ** 2)), -down))
    assert marked(result, "off")[[0, -1]] == pytest.approx((-6.5, 6.5), abs=0.6)
    assert not result.review.whole
    assert shows(result, FAULT_COLOURS["off"])


def test_a_tear_is_marked_even_where_every_point_is_on_the_sheet():
    def pleated(down, right):
        return right - right.clip(-4, 4), 6 * np.cos(right.clip(-4, 4) * np.pi / 8), -down

    curve = Target("curve", np.c_[np.linspace(-19.75, 19.75, 80), np.zeros((80, 2))])
    uv = curve.points[:, [1, 0]] + np.sign(curve.points[:, :1]) * (0, 4)
    result = unfolded(pleated, [curve], [uv])
    assert len(marked(result, "torn")) and np.abs(marked(result, "torn")).max() < 2.5
    assert not len(marked(result, "off"))
    assert not result.review.whole
    assert shows(result, FAULT_COLOURS["torn"])


def test_a_parted_junction_and_the_fold_between_are_marked():
    branch = line("branch", (0, 0, 0), (0, 0, -10))
    uv = [ALONG - (10, 0), np.c_[10 - branch.points[:, 2], np.zeros(len(branch.points))]]
    result = unfolded(lambda d, r: (r, 0 * d, 10 - np.abs(d)), [CURVE, branch], uv)
    assert marked(result, "torn") == pytest.approx([0, 0], abs=0.3)
    rows = np.flatnonzero(result.review.folds.all(1))
    assert len(rows) and np.abs(result.image.raster.axes[0][rows]).max() < 2
    assert shows(result, FOLD)


def test_what_lies_outside_the_scan_is_marked_or_refused():
    result = apply_fit(fit([line("long", (0, 0, 0), (0, 0, 120))]), ramp_volume())
    trace = result.review.traces[0]
    assert trace.points[trace.faults["outside"], 2].min() == pytest.approx(91.5, abs=0.6)
    assert not result.image.inside[0].any() and result.image.inside[-1].all()
    with pytest.raises(InputError, match="outside the volume"):
        unfolded(coronal, [Target("far", CURVE.points + 900)])


def test_too_many_pixels_are_refused():
    with pytest.raises(InputError, match="larger pixel"):
        unfolded(coronal, pixel=0.001)


def test_a_curve_that_is_shown_twice_is_marked_at_its_second_showing():
    turn = 20 / (2 * np.pi)  # a tube, which comes round again 20 mm down the image
    result = apply_fit(
        made_fit(
            lambda d, r: (r, turn * (1 - np.cos(d / turn)), -turn * np.sin(d / turn)),
            [CURVE],
            [ALONG],
        ),
        ramp_volume(),
        ReadoutSettings(margin=25),
    )
    rows = result.image.raster.axes[0][result.review.repeats.any(1)]
    assert len(rows) and np.abs(rows) == pytest.approx(20, abs=1.6)
    assert shows(result, REPEAT)


@pytest.mark.parametrize("reach", [0.2, 0.5, 2.6, 10.0, 45.0, 70.0])
def test_the_pixels_near_some_points_are_those_of_the_distance_map(reach):
    raster = Raster(np.array([-3.0, 2.0]), 0.5, (60, 170))
    uv = np.random.default_rng(0).uniform(-5, 40, (6, 2))
    assert np.array_equal(raster.near(uv, reach), raster.distances_to(uv) <= reach)
