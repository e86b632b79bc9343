"""Vessel profiles and the default picture's cues, on lesions of known size."""

import csv
from dataclasses import replace

import numpy as np
import pytest

from neural_unfolding import api
from neural_unfolding.quality.cues import find_cues
from neural_unfolding.quality.profiles import measure_lumen
from neural_unfolding.reformat.axes import find_axes
from neural_unfolding.reformat.structures import Tube, find_tubes

from .lesions import rib, vessel


def profile_of(volume, fit):
    (profile,) = api.vessel_profiles(api.apply_fit(fit, volume), volume)
    return profile


@pytest.mark.parametrize("percent", [30, 50, 70])
@pytest.mark.parametrize(
    ("diameter", "shape", "turn"),
    [
        (3, "concentric", 0),
        (3, "eccentric", 40),
        (3, "plaque", 90),
        (4, "plaque", 0),
        (5, "slit", 20),
    ],
)
def test_a_stenosis_reads_within_ten_points(diameter, shape, turn, percent):
    narrowest = profile_of(*vessel(diameter, percent, shape, turn, seed=percent)).narrowest
    assert narrowest.percent == pytest.approx(percent, abs=10)
    assert abs(narrowest.point[0]) < 0.7 * diameter


@pytest.mark.parametrize("values", [(40, 400, 40), (30, -950, 30), (0, 3000, 0)])
def test_a_sound_vessel_or_airway_has_its_true_size_and_no_cue(values):
    volume, fit = vessel(4, 0, "concentric", values=values)
    profile = profile_of(volume, fit)
    assert np.r_[profile.least, profile.greatest] == pytest.approx(4, abs=0.25)
    assert profile.area == pytest.approx(4 * np.pi, rel=0.08)
    assert profile.narrowest.percent < 6
    assert not find_cues(fit, volume, find_tubes(fit, volume))


def test_an_occlusion_reads_as_closed():
    assert profile_of(*vessel(3, 100, "concentric")).narrowest.percent == 100


def test_a_slope_of_values_is_no_closed_vessel():
    matrix = np.diag([3.0, 3, 3, 1])
    matrix[:3, 3] = -75
    k, j, i = 3 * np.indices((51,) * 3, np.float32) - 75
    slope = api.Volume(7 * k - 3 * j - i, matrix)
    (axis,) = find_axes(vessel(4, 0, "concentric")[1])
    assert measure_lumen(slope, Tube(axis, "lumen", -1, 3.0)) is None
    assert measure_lumen(slope, Tube(axis, "lumen", 1, 3.0)) is None


def test_calcium_is_not_taken_for_lumen():
    volume, fit = vessel(5, 50, "plaque", values=(-40, 400, 1100))
    assert profile_of(volume, fit).narrowest.percent == pytest.approx(50, abs=12)


def test_profiles_are_written_as_a_plot_and_tables(tmp_path):
    volume, fit = vessel(4, 50, "concentric")
    fit = replace(fit, targets=(api.Target("=M1, right", fit.targets[0].points),))
    api.write_result(api.apply_fit(fit, volume), tmp_path, reading=api.Reading(volume))
    (summary,), rows = (
        list(csv.DictReader((tmp_path / name).read_text("utf-8-sig").splitlines()))
        for name in ("narrowest.csv", "profiles.csv")
    )
    assert summary["name"] == "'=M1, right"
    assert float(summary["area_stenosis_percent"]) == pytest.approx(75, abs=8)
    assert min(float(row["least_diameter_mm"]) for row in rows) == pytest.approx(2, abs=0.3)
    assert (tmp_path / "profiles.png").stat().st_size > 3000


def test_a_lumen_that_is_flattened_across_the_sheet_gets_a_cue():
    volume, fit = vessel(3, 50, "slit", turn=90)
    result = api.apply_fit(fit, volume)
    (cue,) = (sign for sign in result.review.signs if sign.kind == "lumen_cue")
    assert np.linalg.norm(cue.point) < 2
    assert cue.heading == pytest.approx((1, 0), abs=0.01)
    assert not result.broken


@pytest.mark.parametrize(
    ("lesion", "mm"),
    [("step inward", 2), ("step upward", 2), ("break", 2), ("buckle", 2), ("angulation", 7)],
)
def test_each_kind_of_fracture_gets_one_cue(lesion, mm):
    volume, fit, site = rib(lesion, mm, at=-8)
    (cue,) = find_cues(fit, volume, find_tubes(fit, volume))
    assert cue.kind == "rib_cue"
    assert np.linalg.norm(cue.point - site) < 6


@pytest.mark.parametrize(("slices", "noise"), [(1.25, 60), (3.0, 10), (5.0, 30)])
def test_a_sound_rib_gets_no_cue_and_no_profile(slices, noise):
    volume, fit, _ = rib(spacing=(1, 1, slices), noise=noise)
    result = api.apply_fit(fit, volume)
    assert not result.review.signs
    assert not api.vessel_profiles(result, volume)


def test_a_rib_is_known_without_its_name():
    volume, fit, _ = rib("step inward", name="Curve")
    assert len(find_cues(fit, volume, find_tubes(fit, volume))) == 1


def test_a_real_chest_has_at_most_two_cues(shared):
    case = shared / "data" / "unfolding" / "ribs-01"
    volume, ribs = (
        api.read_scan(case / "volume.nii.gz"),
        api.read_targets(case / "centerlines.mrk.json"),
    )
    signs = api.unfold(volume, ribs).review.signs
    assert sum(sign.kind == "rib_cue" for sign in signs) <= 2
