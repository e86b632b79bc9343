"""The fossa's shape prior, on heads whose radii are known."""

import numpy as np
import pytest
import torch
from scipy.spatial import cKDTree

from skull_rearrange.completion.fossa_prior import FossaPopulation, span_fossa
from skull_rearrange.completion.network_inputs import NetworkInputs, ramp
from skull_rearrange.completion.posterior_fossa import PosteriorFossa
from skull_rearrange.completion.weights import shipped_weights, upgraded
from skull_rearrange.files.inputs import read_weights
from skull_rearrange.training.fossa_population import fossa_population


@pytest.fixture(scope="module")
def fossa():
    return PosteriorFossa(NetworkInputs(torch.from_numpy(shipped_weights()["mean_skull"]).float()))


def population_of(weights):
    return FossaPopulation(weights["fossa.mean"], weights["fossa.modes"])


def spanned(fossa, population, departures, taper_mm=0.0):
    """A defect 40 mm wide, whose rim has thinned by so much. Returns the span and its errors."""
    rays = fossa.points / np.linalg.norm(fossa.points, axis=-1, keepdims=True)
    defect = rays @ (0, 0.74, -0.673) > np.cos(20 / 80)
    from_edge_mm = cKDTree(fossa.points[defect]).query(fossa.points)[0] - 1.2
    measured = departures.copy()
    measured[0] -= taper_mm * (1 - from_edge_mm / 10).clip(0, 1)
    seen = fossa.modelled & (from_edge_mm > 2.7) & (from_edge_mm < 16)
    span = span_fossa(population, fossa.points, measured, from_edge_mm, seen, defect)
    return span, span.departures_mm[0] - departures[0, defect]


@pytest.mark.parametrize("seed", range(3))
def test_a_tapered_rim_is_recognised_and_does_not_sink_the_span(fossa, seed):
    population = population_of(shipped_weights())
    weights = np.random.default_rng(seed).normal(size=population.modes.shape[1])
    head = population.mean + np.tensordot(weights, population.modes.astype(float), (0, 1))
    (fresh, fresh_mm), (healed, healed_mm) = (spanned(fossa, population, head, mm) for mm in (0, 3))
    assert fresh.rim_mm < 5 < healed.rim_mm
    assert abs(healed_mm.mean() - fresh_mm.mean()) < 1
    assert (np.abs(healed_mm) < 2 * healed.deviation_mm).mean() > 0.85
    assert healed.deviation_mm.mean() > fresh.deviation_mm.mean()


def test_the_population_holds_the_mean_and_spread_of_its_heads(fossa):
    radius, cell = fossa.inputs.radius, (84, 56)
    middle = fossa.mean[:, *cell].mean()
    shells = [ramp(middle + mm + 3 - radius) - ramp(middle + mm - 3 - radius) for mm in (-1, 3)]
    population = fossa_population(fossa, shells)
    assert (fossa.mean + population.mean)[:, *cell] == pytest.approx(
        [middle + 4, middle - 2], abs=0.2
    )
    assert np.linalg.norm(population.modes[0, :, *cell]) == pytest.approx(2, abs=0.1)


def test_weights_of_version_2_open_and_borrow_the_fossas_prior(tmp_path):
    stored = {name: values for name, values in shipped_weights().items() if "fossa" not in name}
    np.savez(tmp_path / "own.npz", **stored | {"version": np.array(2)})
    weights = read_weights(tmp_path / "own.npz")
    assert all(np.array_equal(weights[name], stored[name]) for name in stored)
    assert upgraded(weights) is weights
    assert np.array_equal(weights["fossa.modes"], shipped_weights()["fossa.modes"])
