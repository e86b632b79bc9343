import json

import numpy as np
import pytest
import torch

from neural_anatomy.core.volume import Volume
from neural_anatomy.files.volumes import write_volume
from skull_rearrange.core.completion.model import Model
from skull_rearrange.core.training import trainer
from skull_rearrange.core.training.optimiser import Optimiser
from skull_rearrange.core.training.pack import Head
from skull_rearrange.train_command import main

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
