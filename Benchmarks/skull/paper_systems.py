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
from skull_rearrange.bone.fields import coarse_field, constant
from skull_rearrange.bone.head_frame import COARSE_SHAPE
from skull_rearrange.training.examples import Example, ExampleMaker
from skull_rearrange.training.optimiser import Optimiser
from skull_rearrange.training.pack import Pack
from skull_rearrange.training.trainer import stack

PAPER_SHAPE = (64, 128, 128)
PATCH = slice(4, 68)  # four halvings need a multiple of 16
POOL = 200  # examples kept; one is renewed every step
BATCH = 3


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
    return functional.interpolate(completed.float(), COARSE_SHAPE, mode="trilinear")


def dice_loss(found: torch.Tensor, true: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return 1 - 2 * (found * true * weight).sum() / ((found**2 + true**2) * weight).sum().add(1)


def random_patch(maker: ExampleMaker, random: np.random.Generator) -> torch.Tensor:
    """From anywhere in a head, so that the patch-wise network also meets air and sound bone."""
    centre = constant(random.uniform(-1, 1, 3) * [70, 95, 70], maker.device)
    head = maker.smooth[random.choice(np.flatnonzero(maker.whole))]
    return (head.at(maker.patch_offsets + centre) > 0.5).float()


def loss(
    systems: nn.ModuleDict, examples: list[Example], offsets: torch.Tensor, sound: torch.Tensor
) -> torch.Tensor:
    bone, inner = stack(examples, "channels")[:, :1], (..., PATCH, PATCH, PATCH)
    completed = complete(systems, bone)
    upsampled = torch.stack(
        [
            coarse_field(skull.detach()).at(offsets + example.patch_centre)
            for skull, example in zip(completed, examples, strict=True)
        ]
    )
    truth, weight = stack(examples, "patch_truth")[:, :1], stack(examples, "patch_weight")
    holed, whole, weights = (
        torch.cat(pair)[inner]
        for pair in (
            (stack(examples, "patch_bone"), sound),
            (truth, sound),
            (weight, torch.ones_like(sound)),
        )
    )
    return (
        dice_loss(completed, bone + stack(examples, "lost"), stack(examples, "weight"))
        + dice_loss(systems["rearrange"](upsampled[inner]), truth[inner], weight[inner])
        + dice_loss(systems["patch"](holed), whole, weights)
    )


def main(pack: str, output: str, minutes: str = "10", width: str = "12") -> None:
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    device, random = choose_device("auto"), np.random.default_rng(0)
    with Path(pack).open("rb") as file:
        maker = ExampleMaker(Pack.load(file), device)
    systems = new_systems(int(width)).to(device)
    optimiser, pool, start = Optimiser(systems), [], time.perf_counter()
    for step in count():
        left = 1 - (time.perf_counter() - start) / (60 * float(minutes))
        if left <= 0:
            break
        pool = [*pool[-POOL:], maker.make(random.integers(len(maker.masks)), random)]
        chosen = [pool[index] for index in random.integers(len(pool), size=BATCH)]
        batch = [example.mirrored() if step % 2 else example for example in chosen]
        sound = torch.stack([random_patch(maker, random) for _ in batch])
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            error = loss(systems, batch, maker.patch_offsets, sound)
        error.backward()
        optimiser.step(3e-4 * min(left / 0.75, (step + 1) / 50, 1))
        if step % 100 == 0:
            print(f"step {step}: loss {error.item():.3f}", flush=True)
    np.savez(output, **{name: v.cpu().half().numpy() for name, v in systems.state_dict().items()})
    print(f"{step} steps on the {device.type}")


if __name__ == "__main__":
    main(*sys.argv[1:])
