"""The paper's own networks, which have no shape prior, and their training.

    python Benchmarks/skull/paper_systems.py PACK.npz BASELINES.npz [MINUTES] [WIDTH]

They get the product's alignment and synthetic defects, so that only the method differs.
"""

import sys
import time
from itertools import count, pairwise
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from neural_anatomy.core.devices import choose_device
from skull_rearrange.core.completion.grids import coarse_field
from skull_rearrange.core.head_frame import COARSE_SHAPE
from skull_rearrange.core.training.examples import Example, ExampleMaker
from skull_rearrange.core.training.optimiser import Optimiser
from skull_rearrange.core.training.pack import Pack

PAPER_SHAPE = (64, 128, 128)
PATCH = slice(4, 68)  # four halvings need a multiple of 16
POOL = 200  # examples kept; one is renewed every few steps


def autoencoder(width: int) -> nn.Sequential:
    """5 x 5 x 5 convolutions, four halvings, and no skip connections."""
    widths = list(pairwise([1, width, 2 * width, 4 * width, 8 * width]))
    halving = [nn.Conv3d(a, b, 5, 2, 2) for a, b in widths]
    doubling = [nn.ConvTranspose3d(b, a, 5, 2, 2, 1) for a, b in widths[::-1]]
    layers = [part for layer in halving + doubling for part in (layer, nn.LeakyReLU(0.1))]
    return nn.Sequential(*layers[:-1], nn.Sigmoid())


def new_systems(width: int) -> nn.ModuleDict:
    systems = nn.ModuleDict({name: autoencoder(width) for name in ("coarse", "rearrange", "patch")})
    return systems.to(memory_format=torch.channels_last_3d)


def load_systems(path: Path) -> nn.ModuleDict:
    stored = {name: torch.from_numpy(values) for name, values in np.load(path).items()}
    systems = new_systems(len(stored["coarse.0.bias"]))
    systems.load_state_dict(stored)
    return systems.requires_grad_(False)


def complete(systems: nn.ModuleDict, bone: torch.Tensor) -> torch.Tensor:
    """From and to (batch, 1, z, y, x) on the coarse grid, by way of 128 x 128 x 64."""
    completed = systems["coarse"](functional.interpolate(bone, PAPER_SHAPE, mode="trilinear"))
    return functional.interpolate(completed, COARSE_SHAPE, mode="trilinear")


def dice_loss(found: torch.Tensor, true: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return 1 - 2 * (found * true * weight).sum() / ((found**2 + true**2) * weight).sum().add(1)


def loss(systems: nn.ModuleDict, example: Example, offsets: torch.Tensor) -> torch.Tensor:
    bone, inner = example.channels[None, :1], (..., PATCH, PATCH, PATCH)
    completed = complete(systems, bone)
    upsampled = coarse_field(completed.detach()).at(offsets + example.patch_centre)
    fine = example.patch_truth[0][inner], example.patch_weight[inner]
    return (
        dice_loss(completed, bone + example.lost, example.weight)
        + dice_loss(systems["rearrange"](upsampled[None][inner]), *fine)
        + dice_loss(systems["patch"](example.patch_bone[None][inner]), *fine)
    )


def main(pack: str, output: str, minutes: str = "10", width: str = "12") -> None:
    torch.manual_seed(0)
    device, random = choose_device("auto"), np.random.default_rng(0)
    with Path(pack).open("rb") as file:
        maker = ExampleMaker(Pack.load(file), device)
    systems = new_systems(int(width)).to(device)
    optimiser, pool, start = Optimiser(systems), [], time.perf_counter()
    for step in count():
        left = 1 - (time.perf_counter() - start) / (60 * float(minutes))
        if left <= 0:
            break
        if step % 4 == 0:
            pool = [*pool[-POOL:], maker.make(random.integers(len(maker.masks)), random)]
        example = pool[random.integers(len(pool))]
        error = loss(systems, example.mirrored() if step % 2 else example, maker.patch_offsets)
        error.backward()
        optimiser.step(3e-4 * min(left / 0.75, (step + 1) / 50, 1))
        if step % 100 == 0:
            print(f"step {step}: loss {error.item():.3f}", flush=True)
    np.savez(output, **{name: v.cpu().half().numpy() for name, v in systems.state_dict().items()})
    print(f"{step} steps on the {device.type}")


if __name__ == "__main__":
    main(*sys.argv[1:])
