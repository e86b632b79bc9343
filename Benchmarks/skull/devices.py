"""Completion and rearrangement on the CPU and on a GPU, with torch, scipy and numpy alone.

python Benchmarks/skull/devices.py PACK.npz HEAD...

Each HEAD is the index of a packed head that has a hole of its own.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch

from neural_anatomy.core.volume import Volume, blocks_to_voxels, bounding_box
from neural_anatomy.progress import drain
from skull_rearrange.bone.fields import Field, smooth_occupancy
from skull_rearrange.bone.head_frame import COARSE_SHAPE, COARSE_TO_HEAD
from skull_rearrange.completion.estimate import estimate_lost
from skull_rearrange.completion.model import Model
from skull_rearrange.completion.network_inputs import NetworkInputs
from skull_rearrange.completion.prior import ShapePrior
from skull_rearrange.completion.rearrange import rearrange
from skull_rearrange.completion.weights import shipped_weights
from skull_rearrange.training.pack import Pack


def missing_bone(mask: torch.Tensor, to_head: np.ndarray) -> np.ndarray:
    """On the fine grid over the whole head."""
    model = Model.from_arrays(shipped_weights(), mask.device)
    inputs = NetworkInputs(model.mean_skull)
    bone = smooth_occupancy(Volume(mask.cpu().numpy(), to_head), mask.device).on_grid(
        COARSE_SHAPE, COARSE_TO_HEAD
    )[0]
    network, prior = model.networks["complete"], ShapePrior(model.population)
    lost = estimate_lost(network, inputs, prior, bone, inputs.profile(bone)).lost
    box = bounding_box((lost > 0.3).cpu().numpy(), 4)
    fine_box = tuple(slice(3 * side.start, 3 * side.stop) for side in box)
    to_coarse = blocks_to_voxels(np.full(3, 1 / 3))
    to_coarse[:3, 3] += [side.start for side in box[::-1]]
    result = np.zeros(3 * np.array(COARSE_SHAPE), bool)
    fine = Field(mask[None].float(), to_head).on_grid(
        result[fine_box].shape, COARSE_TO_HEAD @ to_coarse
    )
    shares = torch.stack([bone[box], lost[box]]).cpu().numpy()
    result[fine_box] = drain(rearrange(model, fine[0].cpu().numpy(), shares))[1] > 0.5
    return result


def main(path: str, *heads: str) -> None:
    with Path(path).open("rb") as file:
        pack = Pack.load(file)
    for index in map(int, heads):
        head, found = pack.heads[index], []
        for device in ["cpu", "cuda"][: 1 + torch.cuda.is_available()]:
            mask, start = head.mask(torch.device(device)), time.perf_counter()
            found.append(missing_bone(mask, pack.lps_to_head[index] @ head.ijk_to_lps))
            print(f"head {index}, {device}: {time.perf_counter() - start:.2f} s")
        if len(found) == 2:
            print(f"Dice {2 * (found[0] & found[1]).sum() / np.sum(found):.5f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
