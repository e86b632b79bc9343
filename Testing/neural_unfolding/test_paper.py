"""The published method, in short runs."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from neural_anatomy.progress import drain
from neural_unfolding import api
from neural_unfolding.fit.paper import losses, sampling
from neural_unfolding.fit.paper.solver import PaperSolver
from neural_unfolding.jobs import fitting

from .shapes import CPU, fit, line, ramp_volume

SHORT = replace(CPU, method="paper", steps=100, pairs=600)
ACROSS = np.linspace(-25, 25, 60)
DISH = [api.Target(str(z), np.c_[ACROSS, ACROSS**2 / 100, 0 * ACROSS + z]) for z in (-12, 0, 12)]


def miss(fitted):
    return api.apply_fit(fitted, ramp_volume()).review.figures["distance_mean_mm"]


def steps_taken(targets, settings):
    return sum(1 for _ in PaperSolver(targets, settings, torch.device("cpu")).start())


def test_the_field_bends_to_the_targets_and_is_shown_upright():
    review = api.apply_fit(fit(DISH, replace(SHORT, steps=200)), ramp_volume()).review
    assert review.figures["distance_mean_mm"] < 0.25
    assert review.letters == {"top": "S", "bottom": "I", "left": "R", "right": "L"}
    assert review.whole


@pytest.mark.parametrize(
    "variant",
    [{"regulariser": name} for name in ("fixed", "j1", "j2")]
    + [{"sampler": "uniform", "importance": "strict"}, {"sampler": "hybrid", "importance": "none"}],
)
def test_each_variant_gives_a_sheet_of_its_own(variant):
    short = replace(SHORT, steps=8)
    plain, varied = (fit(DISH, settings) for settings in (short, replace(short, **variant)))
    assert np.abs(plain.uv[0] - varied.uv[0]).max() > 0.01
    assert np.isfinite(varied.sheet.coefficients).all()


def test_the_losses_have_their_known_values():
    plane = torch.tensor([[[0.0, 0, 0]], [[3, 4, 0]]], requires_grad=True)
    assert losses.pair_errors(plane, 2 * plane).item() == pytest.approx(25)
    targets = torch.tensor([[0.0, 0, 1], [3, 4, 3]])
    assert losses.nearest_samples(plane[:, 0], targets)[1].tolist() == [1, 9]
    mirrored = plane * torch.tensor([2.0, 1, -1])
    assert losses.jacobian_errors(plane, mirrored, "j1").tolist() == [3, 3]
    assert losses.jacobian_errors(plane, mirrored, "j2").tolist() == [2, 2]
    assert losses.jacobian_errors(plane, 2 * plane, "j2").tolist() == [0, 0]


def test_importance_sampling_follows_the_map_and_pairs_span_every_scale():
    random = np.random.default_rng(0)
    weights = np.where(sampling.regular_grid(sampling.MAP_CELLS)[:, 0] > 0, 3.0, 1.0)
    uv = sampling.draw_uv("importance", 20_000, 0.0, weights, random)
    assert (uv[:, 0] > 0).mean() == pytest.approx(0.75, abs=0.01)
    spans = sampling.draw_partners(uv, np.array(sampling.PAIR_UNITS), random) - uv
    assert np.percentile(np.hypot(*spans.T), (0, 100)) == pytest.approx((0.5, 40), abs=0.05)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_the_gpu_agrees_with_the_cpu():
    fitted = fit(DISH, replace(SHORT, device="cuda"))
    assert fitted.device == "cuda"
    assert miss(fitted) == pytest.approx(miss(fit(DISH, SHORT)), abs=0.5)


def test_the_stopping_rule_ends_a_fit_that_no_longer_moves():
    flat = [line("flat", (0, 0, 0), (20, 0, 0), (20, 20, 0))]
    assert steps_taken(flat, replace(SHORT, steps=110, pairs=100, stop_movement=10)) == 100
    assert steps_taken(flat, replace(SHORT, steps=110, pairs=100, stop_movement=0)) == 110


def test_it_shows_its_sheet_and_takes_new_weights_without_starting_again(monkeypatch):
    monkeypatch.setattr(fitting, "SLICE_SECONDS", 0)
    live, seen = fitting.Fitting(DISH, SHORT), []
    job = live.run()
    assert isinstance(next(job).partial, api.Fit)
    live.update(DISH, replace(SHORT, target_weight=0.001))
    result = drain(job, seen.append)
    assert len(seen) == SHORT.steps - 1
    assert result.settings.target_weight == 0.001
    assert miss(result) > 2 * miss(fit(DISH, SHORT))
