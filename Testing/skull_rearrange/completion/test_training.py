import json

import numpy as np
import pytest
import torch

from neural_anatomy.core import grids
from neural_anatomy.core.volume import Volume
from neural_anatomy.files.volumes import write_volume
from skull_rearrange.bone.fields import Field, constant, grid_points, smooth_occupancy
from skull_rearrange.bone.head_frame import COARSE_SHAPE, COARSE_TO_HEAD
from skull_rearrange.completion.model import Model
from skull_rearrange.completion.network_inputs import NetworkInputs, ramp
from skull_rearrange.completion.weights import STEM, shipped_weights
from skull_rearrange.train_command import main
from skull_rearrange.training import trainer
from skull_rearrange.training.blending import Blender
from skull_rearrange.training.examples import lost_share_of_bone
from skull_rearrange.training.optimiser import Optimiser
from skull_rearrange.training.pack import Head
from skull_rearrange.training.population import Cohort

CPU = torch.device("cpu")


@pytest.mark.parametrize("seed", range(8))
def test_a_packed_mask_comes_back_exactly(seed):
    random = np.random.default_rng(seed)
    mask = random.random(random.integers(2, 12, 3)) < random.random()
    assert np.array_equal(Head.of(Volume(mask, np.eye(4))).mask(CPU).numpy(), mask)


def test_the_optimiser_learns_a_known_map():
    torch.manual_seed(0)
    network, inputs = torch.nn.Conv3d(16, 16, 1), torch.randn(1, 16, 6, 6, 6)
    optimiser = Optimiser(network)
    for step in range(200):
        error = (network(inputs) - inputs.flip(1) - 0.5).square().mean()
        error.backward()
        optimiser.step(0.05 * (1 - step / 200))
    assert error < 0.01


def test_a_gradient_that_is_not_finite_spoils_no_weight():
    network = torch.nn.Conv3d(16, 16, 1)
    network(torch.full((1, 16, 2, 2, 2), torch.nan)).sum().backward()
    Optimiser(network).step(0.01)
    assert all(values.isfinite().all() for values in network.parameters())


def test_training_from_a_folder_resumes_and_writes_usable_weights(whole, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "FRESH_EXAMPLES", 1)
    monkeypatch.setattr(trainer, "DEFECTS_PER_HELD_OUT", 1)
    skulls, run = tmp_path / "skulls", tmp_path / "run"
    skulls.mkdir()
    write_volume(whole.crop((slice(None, None, 2),) * 3), skulls / "a.nrrd")
    write_volume(whole.crop((slice(170, 200),) * 3), skulls / "a-implant.nrrd")

    def train(minutes):
        assert main([str(skulls), "-o", str(run), "--minutes", minutes, "--device", "cpu"]) == 0
        return json.loads((run / "training.json").read_text()), dict(np.load(run / "weights.npz"))

    figures, weights = train("1e-6")
    assert (figures["steps"], figures["heads"]) == (1, 1)
    assert Model.from_arrays(weights, CPU).networks["complete"].head.weight.any()
    figures, resumed = train("0")
    assert figures["steps"] == 1
    assert np.array_equal(resumed["complete.head.weight"], weights["complete.head.weight"])

    # A version 1 checkpoint: no number, and a stem with a channel fewer.
    state = torch.load(run / "checkpoint.pt")
    del state["version"]
    for tensors in (state["networks"], *state["optimiser"]["adam"]["state"].values()):
        tensors |= {n: v[:, :8] for n, v in tensors.items() if v.shape == (16, 9, 3, 3, 3)}
    torch.save(state, run / "checkpoint.pt")
    figures, upgraded = train(str(state["clock"][1] / 60 + 1e-6))
    assert figures["steps"] == 2
    assert np.allclose(upgraded[STEM][:, :8], weights[STEM][:, :8], atol=1e-3)


@pytest.fixture(scope="module")
def shells():
    """Surveys of round heads of several sizes. The last is a second scan of the first."""
    inputs = NetworkInputs(torch.from_numpy(shipped_weights()["mean_skull"]).float())
    radii = [68, 70, 72, 68.1]
    profiles = [
        inputs.profile(ramp(r - inputs.radius) - ramp(r - 6 - inputs.radius)) for r in radii
    ]
    return Cohort(profiles)


def test_a_head_is_spanned_by_a_prior_that_knows_no_scan_of_that_person(shells):
    assert shells.people.tolist() == [0, 1, 2, 0]
    assert shells.priors[3].population.mean[0, 28, 28] == pytest.approx(71, abs=0.2)


def test_blending_moves_the_wall_to_a_donors_and_keeps_its_thickness(shells, monkeypatch):
    monkeypatch.setattr(shells, "folds", np.zeros(4, int))
    blender = Blender(shells, donors=np.array([False, False, True, False]))
    surfaces = torch.tensor([[0, 0, 68.0], [0, 0, 62.0]])
    random = np.random.default_rng(0)
    moves = torch.stack([(surfaces - blender.blend(0, surfaces, random))[:, 2] for _ in range(40)])
    assert (moves[:, 0] - moves[:, 1]).abs().max() < 0.1
    # The mean is 69.5: a full turn takes 1.5 off, and adds the donor's 2.5, or its opposite.
    assert moves.max() == pytest.approx(4, abs=1.2)
    assert moves.min() == pytest.approx(-1.4, abs=1.2)


def test_an_example_is_cut_as_a_scan_would_show_it():
    """A slab 6 mm thick, cut at a slant of 30 degrees."""
    grid = grids.grid_around(np.array([[-30, -8, -12], [30, 8, 12]]), np.eye(3), 0.25, 0.1)
    x, _, z = grid.centres(~grid.voxels).T.reshape(3, *grid.voxels.shape)
    slab = np.abs(z - 0.4) < 3
    whole, scanned = (
        smooth_occupancy(grid.with_voxels(bone), CPU).on_grid(COARSE_SHAPE, COARSE_TO_HEAD)[0]
        for bone in (slab, slab & (x / 2 + 0.866 * z > 0))
    )
    points = grid_points(COARSE_SHAPE, COARSE_TO_HEAD, CPU)
    wall = points @ torch.tensor([0.5, 0, 0.866])
    share = lost_share_of_bone(Field(constant(slab[None], CPU), grid.ijk_to_lps), points, wall)
    error, blurred_first = (
        (whole * (1 - cut) - scanned).abs().max() for cut in (share, ramp(-wall))
    )
    assert error < 0.07 and blurred_first > 0.15
