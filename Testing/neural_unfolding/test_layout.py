"""Anatomy keeps its place: what is near in the patient is near in the image, on its own side."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import cKDTree

from neural_anatomy.core.segmentation import Segment, Segmentation
from neural_anatomy.core.volume import Volume
from neural_anatomy.progress import drain
from neural_unfolding import api
from neural_unfolding.api import Fit, Target
from neural_unfolding.fit.graph import FIT_NODES, build_graphs
from neural_unfolding.fit.orientation import edge_letters, unmet_view
from neural_unfolding.fit.partings import find_partings
from neural_unfolding.reading_settings import CenterlineSettings
from neural_unfolding.reformat.views import turn_to
from neural_unfolding.targets.segments import centerlines_job

from .shapes import arches, fit, line, ramp_volume, ring_with_branches

LEVELS = 10


def chest_radius(z):
    """A dome, which no sheet unrolls: its upper ribs pull away from the spine."""
    return 125 * np.sqrt(1 - (z / 235).clip(0, 0.95) ** 2)


def ribs(sides=(1, -1), levels=range(LEVELS)):
    """Each side's ribs from the top, each from its head, with the back of the chest at y = 125."""
    curves = []
    for side in sides:
        for level in levels:
            share = np.linspace(0, 1, 80)
            z = 205 - 23 * level - 35 * share
            start = np.arcsin(20 / chest_radius(z[0]))
            angle, radius = start + (2.5 - start) * share, chest_radius(z)
            curves.append(np.c_[side * radius * np.sin(angle), radius * np.cos(angle), z])
    return [Target(f"curve {n}", curve) for n, curve in enumerate(curves)]


def cage_of(targets):
    return build_graphs(targets, 1.0, FIT_NODES)[0].cage


def gap(fitted, first, second):
    """The mm between two nodes, each (target, index), in the image and in the patient."""
    return tuple(
        np.linalg.norm(rows[first[0]][first[1]] - rows[second[0]][second[1]])
        for rows in (fitted.uv, fitted.nodes)
    )


@pytest.mark.parametrize("with_spine", [False, True])
def test_ribs_hang_from_the_spine_in_level_pairs_outside_the_lung(with_spine):
    targets = ribs()
    if with_spine:
        targets.append(
            Target("column", [rib.points[0] * (0, 1, 1) - (0, 8, 0) for rib in ribs([1])])
        )
    fitted = fit(targets)
    heads = np.array([uv[0] for uv in fitted.uv[: 2 * LEVELS]]).reshape(2, LEVELS, 2)
    assert np.abs(heads[0, :, 0] - heads[1, :, 0]).max() < 3
    assert (heads[0, :, 1] > heads[1, :, 1]).all() and (np.diff(heads[..., 0]) > 0).all()
    for level in range(1, LEVELS):
        for other in (level - 1, level + LEVELS):
            assert np.ptp(gap(fitted, (level, 0), (other, 0))) < 7
    upper, lower = (np.array([uv[len(uv) // 2] for uv in fitted.uv[n : n + 8]]) for n in (1, 2))
    between = fitted.sheet.points(np.concatenate([upper + s * (lower - upper) for s in (0.3, 0.7)]))
    assert (np.hypot(*between.T[:2]) - chest_radius(between[:, 2])).min() > -1.5
    assert find_partings(fitted) == []


@pytest.mark.parametrize(
    ("sides", "levels"), [((1, -1), range(LEVELS)), ([-1], range(LEVELS)), ((1, -1), range(6, 9))]
)
def test_ribs_are_known_by_their_shape_in_any_order_and_direction(sides, levels):
    random = np.random.default_rng(0)
    given = ribs(sides, levels)
    order = random.permutation(len(given))
    cage = cage_of([Target("", given[n].points[:: random.choice([1, -1])]) for n in order])
    heads = np.concatenate([cage.points[[rib[0] for rib in side]] for side in cage.sides])
    assert heads == pytest.approx(np.array([rib.points[0] for rib in given]))


def test_vessels_are_not_taken_for_ribs():
    angle = np.linspace(0, 2.2, 60)
    fan = [
        Target("", np.c_[60 * np.sin(angle), 60 * np.cos(angle), slope * angle])
        for slope in (-20, -7, 7, 20)
    ]
    assert cage_of(fan) is cage_of(ring_with_branches()) is cage_of(arches()) is None


def circle_of_willis(occluded=False):
    """No communicating arteries join its three pieces. The carotids rise steeply into it."""
    curves = []
    for s in (1, -1):
        fork = (14 * s, 0, 0)
        curves += [
            line("ICA", (15 * s, 7, -24), (13 * s, 2, -12), fork),
            line("ACA", fork, (1.5 * s, -8, 2), (2.5 * s, -18, 10), (2.5 * s, -24, 20)),
            line("MCA", fork, (34 * s, -2, 1), (44 * s, 4, 8)),
            line("PCA", (0, 12, -2), (10 * s, 12, 0), (18 * s, 30, 3)),
        ]
    if occluded:
        curves[2] = line("MCA", (24, -1, 0.5), (34, -2, 1), (44, 4, 8))
        curves.append(line("stump", (14, 0, 0), (16, -0.2, 0.1)))
    return [*curves, line("BA", (0, 12, -2), (0, 18, -26))]


@pytest.fixture(scope="module")
def circle():
    return fit(circle_of_willis())


def test_an_open_circle_of_willis_keeps_its_shape(circle):
    assert edge_letters(circle.directions)["right"] == "L"
    left, right = (cKDTree(circle.uv[n]) for n in (1, 5))
    assert left.query(right.data)[0].min() == pytest.approx(3, abs=1.5)
    assert find_partings(circle) == []
    assert circle.uv[2][-1, 1] > circle.uv[0][:, 1].max() > circle.uv[8][:, 1].max()
    assert circle.uv[1][-1, 0] < circle.uv[2][0, 0] < circle.uv[8][0, 0] < circle.uv[8][-1, 0]


def test_an_occlusion_keeps_its_size_and_the_carotid_stays_clear_of_it():
    fitted = fit(circle_of_willis(occluded=True))
    shown, true = gap(fitted, (8, -1), (2, 0))
    assert shown == pytest.approx(true, abs=0.7) and true == pytest.approx(8, abs=0.1)
    assert cKDTree(fitted.uv[2]).query(fitted.uv[0][0])[0] > 15


@pytest.fixture(scope="module")
def cropped():
    """The circle as a thin slab of an angiogram holds it."""
    return fit([Target(t.name, t.points[t.points[:, 2] > -12]) for t in circle_of_willis()])


@pytest.mark.parametrize("seed", range(2))
def test_curves_moved_by_a_fifth_of_a_millimetre_give_the_same_picture(cropped, seed):
    random, moved = np.random.default_rng(seed), []
    for target in cropped.targets:
        noise = ndimage.gaussian_filter1d(random.normal(size=target.points.shape), 6, axis=0)
        moved.append(Target(target.name, target.points + 0.2 * noise / np.sqrt(3) / noise.std()))
    before, after = (np.array([uv.mean(0) for uv in f.uv]) for f in (cropped, fit(moved)))
    shifts = after - before
    assert np.linalg.norm(shifts - np.median(shifts, 0), axis=1).max() < 3


def test_curves_that_must_be_parted_are_marked():
    crossing = [line("over", (-25, 0, 2), (25, 0, 2)), line("under", (0, -25, -2), (0, 25, -2))]
    review = api.apply_fit(fit(crossing), ramp_volume()).review
    (parting,) = review.partings
    assert parting.true_mm == pytest.approx(4, abs=0.3) and parting.shown_mm > 20
    assert [sign.name for sign in review.signs if sign.kind == "parted"] == ["over", "under"]
    assert any("over and under (4 mm)" in warning for warning in review.warnings)


def test_a_view_that_the_sheet_does_not_face_is_said(circle):
    assert unmet_view(circle.directions, "feet") is unmet_view(circle.directions, "auto") is None
    assert "cannot be seen from the left" in unmet_view(circle.directions, "left")


def spine_centre(z):
    """With a lordosis, and a scoliosis that would turn a freely fitted sheet oblique."""
    return np.stack([10 * np.sin(z / 50), 14 * np.sin(z / 50), z], -1)


def vertebrae(names, merged=False):
    """Bodies 30 mm apart, each with a canal, an arch and a spinous process behind it."""
    matrix = np.diag([2.0, 2.0, 2.0, 1.0])
    matrix[:3, 3] = (-50, -50, -20)
    empty = Volume(np.zeros((95, 70, 50), np.uint8), matrix)
    points = empty.to_lps(np.moveaxis(np.indices(empty.voxels.shape)[::-1], 0, -1))
    for level in range(6):
        x, y, z = np.moveaxis(points - spine_centre(30.0 * level), -1, 0)
        body = (np.hypot(x, y) < 18) & (abs(z) < 12)
        arch = (abs(np.hypot(x, y - 26) - 12) < 3) | ((abs(x) < 3) & (y > 38) & (y < 62))
        empty.voxels[body | (arch & (abs(z) < 6))] = 1 if merged else level + 1
    segments = (
        Segment(name, value=n, layer=0, colour=(1, 1, 1)) for n, name in enumerate(names, 1)
    )
    return Segmentation((empty,), tuple(segments))


@pytest.mark.parametrize(
    ("names", "structure"),
    [
        ([f"Label {n}" for n in range(1, 7)], "bone"),
        (["L5", "L4", "L3", "L2", "L1", "T12"], "auto"),
        (["Spine"], "auto"),
    ],
)
def test_vertebrae_give_one_curve_through_their_bodies(names, structure):
    labels = vertebrae(names, merged=len(names) == 1)
    (spine,) = drain(centerlines_job(labels, (), CenterlineSettings(structure))).targets
    assert spine.name == "Spine" and np.ptp(spine.points[:, 2]) > 135
    assert np.linalg.norm(spine.points - spine_centre(spine.points[:, 2]), axis=1).max() < 3


def test_a_lone_spine_is_seen_squarely_from_the_side_or_the_front():
    side = fit([Target("Spine", spine_centre(np.arange(150.0)))])
    front = turn_to(Fit.from_stored(side.to_stored()), "front")
    for fitted, across in ((side, (0, 1, 0)), (front, (1, 0, 0))):
        result = api.apply_fit(fitted, ramp_volume(200))
        steps = np.diff(result.image.positions, axis=1) / result.image.raster.pixel
        assert np.abs(steps - across).max() < 1e-3
        assert result.review.letters["top"] == "S" and result.image.values.shape[1] > 280
        assert result.review.figures["distance_max_mm"] < 0.05
        assert result.review.figures["distortion_max_mm"] < 0.005
