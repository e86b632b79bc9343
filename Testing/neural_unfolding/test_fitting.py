import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from neural_anatomy.core.threads import blas_threads
from neural_anatomy.progress import drain
from neural_unfolding.api import Fit, InputError, Target, apply_fit
from neural_unfolding.jobs import fitting
from neural_unfolding.jobs.fitting import Fitting
from neural_unfolding.targets.target import TargetKind

from .shapes import CPU, arches, fit, line, ramp_volume, ring_with_branches


@pytest.fixture(scope="module")
def ring():
    return fit(ring_with_branches())


def reviewed(fitted, half=60.0):
    return apply_fit(fitted, ramp_volume(half)).review


def moved(first, second):
    a, b = (np.concatenate(f.uv) for f in (first, second))
    return np.linalg.norm(a - a.mean(0) - b + b.mean(0), axis=1).max()


def test_a_cylinder_unrolls_to_parallel_lines_of_true_length():
    fitted = fit(arches())
    for uv in fitted.uv:
        assert uv[-1, 1] - uv[0, 1] == pytest.approx(np.pi * 30, rel=0.01)
        assert np.ptp(uv[:, 0]) < 1
    assert fitted.uv[0][:, 0].mean() - fitted.uv[2][:, 0].mean() == pytest.approx(30, 0.02)
    assert reviewed(fitted).figures["distance_max_mm"] < 0.1


def test_a_loop_and_its_junctions_stay_closed(ring):
    loop = ring.uv[0]
    assert np.linalg.norm(loop[0] - loop[-1]) < 0.2
    for branch in ring.uv[1:]:
        assert np.linalg.norm(loop - branch[0], axis=1).min() < 0.7
    assert reviewed(ring).warnings == []


def test_a_fit_is_repeatable_and_leaves_the_threads_as_they_were(ring):
    threads = blas_threads()
    again = fit(ring_with_branches())
    assert np.array_equal(again.sheet.coefficients, ring.sheet.coefficients)
    assert blas_threads() == threads


def test_a_small_change_of_input_gives_a_small_change_of_picture(ring):
    turn = Rotation.from_euler("xz", (2, 1), degrees=True)
    nudged = [Target(t.name, turn.apply(t.points) + 500) for t in ring_with_branches()]
    assert moved(ring, fit(nudged)) < 1.5


@pytest.mark.parametrize("seed", range(6))
def test_the_image_is_never_mirrored(seed):
    """Seen from the front, the feet or the left, right x down points away from the reader."""
    turn = Rotation.random(random_state=seed)
    corners = [[(0, 0, 0), (40, 0, 0)], [(0, 0, 0), (0, 25, 0)], [(20, 0, 0), (20, 12, 0)]]
    fitted = fit([line(str(n), *turn.apply(pair)) for n, pair in enumerate(corners)])
    _, down, right = fitted.sheet.frames(fitted.uv[0]).mean(0)
    away = np.cross(right, down)
    if abs(away[0]) > 0.85:
        assert away[0] < 0 and right[1] > 0 and down[2] < 0
    elif abs(away[2]) > abs(away[1]):
        assert away[2] > 0 and right[0] > 0 and down[1] > 0
    else:
        assert away[1] > 0 and right[0] > 0 and down[2] < 0


@pytest.mark.parametrize("end", [(80, 0, 0), (0, 0, 80), (0, 80, 0), (3, 2, 1)])
def test_one_straight_curve_gives_a_plane(end):
    review = reviewed(fit([Target("straight", [(0, 0, 0), end])]))
    assert review.figures["distance_max_mm"] < 0.01
    assert review.figures["width_error_percent"] < 1
    assert (review.letters["top"] == "S") or end[2] < 80


@pytest.mark.parametrize("scale", [0.05, 12])
def test_the_fit_scales_from_a_mouse_to_a_leg(scale):
    fitted = fit([Target(t.name, t.points * scale) for t in ring_with_branches()])
    review = reviewed(fitted, 60 * scale)
    assert review.whole
    assert max(abs(trace.length_error) for trace in review.traces) < 0.03


def test_unordered_points_unroll_as_curves_do():
    points = np.random.default_rng(0).permutation(np.concatenate([t.points for t in arches()]))
    fitted = fit([Target("cloud", points, ordered=False)])
    assert reviewed(fitted).warnings == []
    assert np.ptp(fitted.uv[0], axis=0) == pytest.approx((30, np.pi * 30), rel=0.04)


def test_a_few_landmarks_all_lie_on_the_sheet():
    points = np.random.default_rng(1).uniform(-25, 25, (7, 3)) * (1, 1, 0.4)
    review = reviewed(fit([Target(str(n), [point]) for n, point in enumerate(points)]))
    assert review.figures["distance_max_mm"] < 0.2


def test_curves_that_cross_at_different_depths_are_both_shown():
    crossing = [line("over", (-20, 0, 4), (20, 0, 4)), line("under", (0, -20, -4), (0, 8, -4))]
    assert reviewed(fit(crossing)).whole


def test_new_weights_change_the_fit_and_the_old_ones_bring_it_back(ring):
    live = Fitting(ring.targets, replace(CPU, target_weight=0.002), ring)
    loose = drain(live.run())
    live.update(ring.targets, CPU)
    back = drain(live.run())
    before, during, after = (reviewed(f).figures["distance_mean_mm"] for f in (ring, loose, back))
    assert during > 5 * before
    assert after < 1.3 * before
    assert moved(ring, back) < 0.1


@pytest.mark.parametrize("resumed", [False, True])
def test_a_point_moved_during_a_run_ends_on_the_sheet(ring, resumed, monkeypatch):
    monkeypatch.setattr(fitting, "SLICE_SECONDS", 0)
    *others, last = ring.targets
    lift = np.linspace(0, 1, len(last.points))[:, None] ** 2 * (0, 0, 5)
    edited = [*others, Target(last.name, last.points + lift)]
    live = Fitting(ring.targets, CPU, ring if resumed else None)
    job = live.run()
    next(job)
    live.update(edited, CPU)
    result = drain(job)
    tip = result.sheet.points(result.uv[-1][-1:])[0]
    assert tip == pytest.approx(edited[-1].points[-1], abs=0.2)
    assert np.abs(result.uv[0] - ring.uv[0]).max() < 2


def test_a_stored_fit_comes_back_exactly(ring):
    stored = json.loads(json.dumps(ring.to_stored()))
    assert Fit.from_stored(stored).to_stored() == ring.to_stored()
    with pytest.raises(InputError, match="version 99"):
        Fit.from_stored(stored | {"version": 99})


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        ([(1, 2, 3)], "too few points"),
        ([(0, 0, 0), (9000, 0, 0)], "units"),
        ([(0, 0, np.nan)], "finite"),
        ([(0, 0), (1, 1)], "shape"),
    ],
)
def test_bad_targets_are_refused(points, cause):
    with pytest.raises(InputError, match=cause):
        fit([Target("bad", points)])


def test_a_surface_is_unrolled_and_keeps_its_kind_when_stored():
    angle, height = np.mgrid[-1:1:20j, 0:30:10j].reshape(2, -1)
    points = np.c_[30 * np.sin(angle), 30 * np.cos(angle), height]
    fitted = fit([Target("wall", points, kind=TargetKind.SURFACE)])
    assert np.linalg.norm(fitted.sheet.points(fitted.uv[0]) - fitted.nodes[0], axis=1).max() < 0.3
    assert np.ptp(fitted.uv[0], axis=0) == pytest.approx([30, 60], abs=1.5)
    assert Fit.from_stored(fitted.to_stored()).targets[0].kind is TargetKind.SURFACE
