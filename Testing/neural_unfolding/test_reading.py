"""Layers, views, mapping and names, on sheets whose shape is known."""

from itertools import combinations

import numpy as np
import pytest
from scipy import ndimage

from neural_anatomy.core.lookup import sample
from neural_unfolding import api
from neural_unfolding.reformat.mapping import markup_on_sheet
from neural_unfolding.reformat.name_placement import place_names
from neural_unfolding.reformat.views import TURNS, turn_to

from .shapes import RAMP, line, made_fit, ramp_volume
from .tubes import paint, scan_of, segmented

CURVE = line("curve", (-20, 0, 0), (20, 0, 0))
ALONG = CURVE.points[:, [1, 0]]
RADIUS = 12


def coronal(volume):
    return api.apply_fit(made_fit(lambda d, r: (r, 0 * d, -d), [CURVE], [ALONG]), volume)


def rolled():
    """Three quarters of a turn round the head-foot axis, which is 12 mm behind the sheet."""

    def surface(down, right):
        return RADIUS * np.sin(right / RADIUS), -RADIUS * np.cos(right / RADIUS), -down

    curve = api.Target("arc", np.transpose(surface(*ALONG.T)))
    return api.apply_fit(made_fit(surface, [curve], [ALONG]), ramp_volume())


def layers_of(volume, **reading):
    return api.Reading(volume, **reading).layers(coronal(volume))


@pytest.mark.parametrize("shape", [(5, 6, 7), (1, 2, 3)])
def test_sampling_agrees_with_scipy(shape):
    rng = np.random.default_rng(0)
    voxels, points = rng.integers(0, 255, shape, np.uint8), rng.uniform(-1, 7, (20_000, 3))
    values, inside = sample(api.Volume(voxels, np.eye(4)), points, "linear")
    expected = ndimage.map_coordinates(voxels, points.T[::-1], float, order=1, mode="nearest")
    assert np.abs(values - expected)[inside].max() < 1e-3


@pytest.mark.parametrize(("projection", "depth"), [("maximum", 0), ("mean", 6), ("minimum", 12)])
def test_a_slab_shows_the_depth_that_it_should(projection, depth):
    """Seen from the front, deeper is farther back, where the ramp falls."""
    layers = layers_of(ramp_volume())
    view = api.ViewSettings(depth=6, slab=12, projection=projection)
    expected = (layers.image.positions + np.array([0, depth, 0])) @ RAMP
    assert np.abs(layers.slab(view).values - expected).max() < 0.01
    assert layers.depth_at(3, 4, view) == pytest.approx(depth)


def test_a_slab_ignores_what_is_outside_the_scan():
    volume = scan_of(paint((CURVE.points, 1)), (500, 500))
    slab = layers_of(volume).slab(api.ViewSettings(slab=30, projection="mean"))
    assert slab.values[slab.inside] == pytest.approx(500, abs=30)
    assert slab.inside.any() and not slab.inside[0].any()


@pytest.mark.parametrize(("depth", "folded"), [(-15, False), (6, False), (12, True), (21, True)])
def test_layers_past_the_centre_of_curvature_are_marked(depth, folded):
    layers = api.Reading(ramp_volume()).layers(rolled())
    assert (layers.slab(api.ViewSettings(depth=depth)).folds == folded).all()


@pytest.mark.parametrize("labelled", [False, True])
def test_bone_is_left_out_of_a_slab_but_calcium_on_the_vessel_stays(labelled):
    bone, plaque = [(0, 6, -9), (0, 6, 9)], [(12, 0, 1), (12.1, 0, 1)]
    labels = paint((CURVE.points, 1.5), (bone, 2, 2), (plaque, 1.2, 3))
    given = labels.with_voxels((labels.voxels == 2).view(np.uint8)) if labelled else None
    layers = layers_of(scan_of(labels, (-60, 300, 1200, 1400)), bone=given)
    uv = [(0, 0), (-6, 0), (-1, 12)]
    pixels = tuple(np.rint(layers.image.raster.to_pixels(np.array(uv))).astype(int).T)
    plain, hidden = (
        layers.slab(api.ViewSettings(slab=18, hide_bone=hide)).values[pixels]
        for hide in (False, True)
    )
    assert plain[:2].min() > 1000
    assert hidden[:2] == pytest.approx((300, -40), abs=50)
    assert hidden[2] == plain[2] > 700


def test_overlaid_labels_are_never_mixed():
    labels = paint(([(-20, 0, 1), (20, 0, 1)], 2, 9), ([(-20, 0, -2), (20, 0, -2)], 2, 1))
    (shown,) = layers_of(ramp_volume()).segments(segmented(labels, "a"))
    assert np.unique(shown).tolist() == [0, 1, 9]


def test_flat_points_go_to_the_patient_and_back():
    result = rolled()
    mapping, size = api.flat_map(result), 0.5 * (np.array(result.image.raster.shape) - 1)
    flat = np.random.default_rng(0).uniform((0, 0, -15), (*size[::-1], 7), (200, 3))
    points = mapping.to_patient(flat)
    assert np.hypot(*points[:, :2].T) == pytest.approx(RADIUS - flat[:, 2], abs=0.05)
    back, shown = mapping.to_flat(points)
    assert shown.all() and np.abs(back - flat).max() < 0.02
    assert mapping.to_patient([3.5, 1, 0])[0] == pytest.approx(result.image.positions[2, 7])
    rest, missed = markup_on_sheet(mapping, api.Markup("a", "Line", [points[0], (0, -12, 50)]))
    assert (rest.kind, len(rest.points), missed) == ("Fiducial", 1, 1)


def test_lengths_and_angles_are_the_patients_not_the_images():
    quarter = np.pi * RADIUS / 2
    mapping, flat = api.flat_map(rolled()), [(5 + n * quarter, 5, 2) for n in range(3)]
    measured = mapping.measure(api.Markup("a", "Line", flat[::2]))
    assert measured == pytest.approx({"length_mm": 10 * np.pi, "distance_mm": 20}, rel=0.005)
    angle = mapping.measure(api.Markup("a", "Angle", flat))["angle_degrees"]
    assert angle == pytest.approx(90, abs=0.1)


@pytest.mark.parametrize("turn", TURNS)
def test_a_view_turns_any_sheet_upright_and_keeps_its_points(turn):
    def surface(*uv):
        down, right = np.tensordot(turn, uv, 1)
        return right, right * down / 100, -down

    fit = turn_to(made_fit(surface, [CURVE], [ALONG @ turn]), "front")
    assert fit.sheet.points(fit.uv[0]) == pytest.approx(CURVE.points, abs=1e-9)
    letters = api.apply_fit(fit, ramp_volume()).review.letters
    assert (letters["top"], letters["left"]) == ("S", "R")


def test_fingers_point_up_however_they_were_drawn():
    fingers = [
        line("f", *[(-20, 0, 2 * n), (20, 0, 8 * n)][::way]) for n, way in enumerate((1, -1, 1))
    ]
    uv = [f.points[:, [2, 0]] * (-1, 1) for f in fingers]
    fit = turn_to(made_fit(lambda d, r: (r, 0 * d, -d), fingers, uv), "fingers-up")
    assert api.apply_fit(fit, ramp_volume()).review.letters["top"] == "L"


@pytest.mark.parametrize("count", [12, 150])
def test_names_never_cover_each_other(count):
    rng = np.random.default_rng(0)
    lines = [np.linspace(*rng.uniform(0, 300, (2, 2)), 50) for _ in range(count)]
    tags = [tag for tag in place_names(lines, [(70, 15)] * count, (300, 300)) if tag]
    assert len(tags) == 12 if count == 12 else 20 < len(tags) < 80
    for one, other in combinations(tags, 2):
        assert (np.abs(one.corner - other.corner) >= (70, 15)).any()
    assert all((tag.corner >= 0).all() and (tag.corner + tag.size <= 300).all() for tag in tags)


def test_a_presets_window_is_only_for_ct():
    ct = ramp_volume()
    _, view, window = api.preset_settings("airways", ct)
    assert (view.projection, window.level) == ("minimum", -600)
    assert api.preset_settings("cerebral", ct.with_voxels(abs(ct.voxels)))[2].window == 0
