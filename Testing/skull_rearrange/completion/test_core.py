import numpy as np
import pytest
import torch
from scipy import ndimage

from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.progress import drain
from skull_rearrange.bone.fields import Field, coarse_field, smooth_occupancy, transform
from skull_rearrange.completion import rearrange
from skull_rearrange.completion.chart import CHART
from skull_rearrange.completion.model import Model
from skull_rearrange.completion.network_inputs import NetworkInputs, ramp
from skull_rearrange.completion.prior import ShapePrior
from skull_rearrange.completion.radial_profile import chart_directions, chart_uv
from skull_rearrange.completion.weights import shipped_weights

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def model():
    return Model.from_arrays(shipped_weights(), CPU)


@pytest.fixture(scope="module")
def inputs(model):
    return NetworkInputs(model.mean_skull)


@pytest.fixture(scope="module")
def prior(model):
    return ShapePrior(model.population)


@pytest.fixture(scope="module")
def bone(model):
    return (model.mean_skull - 0.3).clamp(0, 0.3) / 0.3


@pytest.mark.parametrize("seed", range(5))
def test_a_field_returns_its_own_voxels_under_any_matrix(seed):
    random = np.random.default_rng(seed)
    matrix = np.vstack([np.eye(3, 4) + random.normal(0, 0.25, (3, 4)), [0, 0, 0, 1]])
    values = torch.from_numpy(random.random((2, *random.integers(3, 9, 3)), np.float32))
    assert torch.allclose(
        Field(values, matrix).on_grid(values.shape[1:], matrix), values, atol=1e-4
    )


@pytest.mark.parametrize("spacing", [0.3, 0.45, 0.7, 1.2])
def test_smoothing_leaves_a_surface_where_it_is(spacing):
    mask = torch.zeros(41, 41, 41, dtype=torch.bool)
    mask[:, :, :21] = True
    field = smooth_occupancy(Volume(mask.numpy(), np.diag([spacing] * 3 + [1])), mask.device)
    assert field.at(torch.tensor([20.5, 20, 20]) * spacing).item() == pytest.approx(0.5, abs=0.03)


def test_the_chart_and_its_inverse_agree():
    rays, inside = chart_directions(CHART, CPU)
    line = (torch.arange(CHART) + 0.5) * 2 / CHART - 1
    places = torch.stack(torch.meshgrid(line, line, indexing="xy"), -1)
    assert torch.allclose(chart_uv(rays * 70)[inside], places[inside], atol=1e-4)


def test_rays_measure_a_shell(inputs):
    shell = ramp(70 - inputs.radius) - ramp(64 - inputs.radius)
    outer, inner = inputs.caster.profile(coarse_field(shell)).maps[:, 22:34, 18:38]
    assert (outer - 70).abs().max() < 0.25  # an eighth of a voxel
    assert (outer - inner - 6).abs().max() < 0.3


def test_the_prior_spans_a_hole_and_doubts_its_middle(inputs, prior, bone):
    hole = (inputs.points - torch.tensor([30.0, 10, 55])).norm(dim=-1) < 40
    whole, holed = inputs.profile(bone), inputs.profile(bone * ~hole)
    posterior = prior.condition(holed)
    spanned = whole.known[0] > holed.known[0]
    assert spanned.sum() > 150
    assert (posterior.maps - whole.maps)[0][spanned].abs().mean() < 0.4
    uncertainty = prior.deviation(posterior, torch.ones(CHART, CHART))
    assert uncertainty[spanned].max() > 3 * uncertainty[holed.known[0] > 0].median()


@pytest.mark.parametrize("seed", range(3))
def test_an_error_of_alignment_does_not_bend_the_span(inputs, prior, bone, seed):
    def span_error(matrix):
        moved = coarse_field(bone).at(transform(matrix, inputs.points))[0]
        whole, holed = inputs.profile(moved), inputs.profile(moved * ~hole)
        lost = (whole.known > holed.known)[0]
        return (prior.condition(holed).maps - whole.maps)[0][lost].mean()

    hole = (inputs.points - torch.tensor([60.0, 0, 35])).norm(dim=-1) < 50
    error = np.eye(4)
    error[:3] += np.random.default_rng(seed).normal(0, [0.015] * 3 + [1.5], (3, 4))
    assert abs(span_error(error) - span_error(np.eye(4))) < 0.15


def test_a_mended_survey_trusts_only_the_surfaces_that_were_seen(inputs):
    shell = ramp(70 - inputs.radius) - ramp(62 - inputs.radius)
    lost = shell * (inputs.radius < 66) * (inputs.points[..., 2] > 50)  # the inner table alone
    profile = inputs.completed_profile(shell - lost, lost)
    top = (..., slice(24, 32), slice(24, 32))
    assert profile.known[0][top].all()
    assert not profile.known[1][top].any()
    assert profile.variance[0][top].max() < 1e-4


def test_slabs_join_without_a_line(model, monkeypatch):
    random = np.random.default_rng(0)
    shares, bone = (
        random.random((2, 41, 5, 6), np.float32),
        random.random((123, 15, 18), np.float32),
    )
    at_once = drain(rearrange.rearrange(model, bone, shares))
    monkeypatch.setattr(rearrange, "SLAB_VOXELS", 20 * 15 * 18)
    assert np.abs(drain(rearrange.rearrange(model, bone, shares)) - at_once).max() < 1e-4


@pytest.mark.parametrize("wall", [23, 24, 25])
def test_a_sharp_rim_gets_no_groove(model, wall):
    """The coarse shares put the wall at voxel 24, and the bone may end a voxel off it."""
    z, _, x = np.indices((30, 24, 48))
    plate = np.abs(z - 14.5) < 6
    shares = np.stack([plate & (x < 24), plate & (x >= 24)]).astype(np.float32)
    shares = ndimage.gaussian_filter(shares, (0, 1.2, 0, 1.2))[:, 1::3, 1::3, 1::3]
    bone = (plate & (x < wall)).astype(np.float32)
    completed, lost = drain(rearrange.rearrange(model, bone, shares)) > 0.5
    assert completed[9:21].all()
    assert lost[9:21, :, wall:].all()


def test_damaged_weights_are_refused():
    damaged = {**shipped_weights(), "complete.head.bias": np.array([np.nan])}
    with pytest.raises(InputError, match="damaged"):
        Model.from_arrays(damaged, CPU)


def test_shipped_weights_are_plain_half_precision_arrays(model):
    stored = shipped_weights()
    assert all(stored[name].dtype == np.float16 for name in model.networks.state_dict())
    assert all(np.array_equal(values, stored[name]) for name, values in model.to_arrays().items())


def test_the_quick_form_of_the_last_layer_is_the_transposed_convolution(model):
    network = model.networks["rearrange"]
    features = torch.randn(2, 24, 5, 6, 7, generator=torch.Generator().manual_seed(0))
    assert torch.allclose(network._head(features), network.head(features), atol=1e-4)


def test_the_priors_covariance_is_symmetric_and_the_same_in_the_mirror(prior):
    blocks = prior.covariance.view(2, 2, -1, 2, 2, len(prior.cells) // 2)
    assert torch.allclose(prior.covariance, prior.covariance.T, atol=1e-4)
    assert torch.equal(blocks, blocks.flip(1, 4))
