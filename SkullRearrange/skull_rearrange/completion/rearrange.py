"""Learned voxel rearrangement over a region of any size."""

import numpy as np
import torch
from torch.nn import functional

from neural_anatomy.progress import Job, Progress
from skull_rearrange.completion.model import Model, channels_last, inference_arithmetic
from skull_rearrange.completion.networks import RearrangementNetwork

SLAB_VOXELS = 6_000_000  # bounds the memory
SOLID_SHARE = 0.56  # about 0.2 mm inside a flat surface
SHARPNESS = 3.0  # about as steep an edge as the network's own
LEAST_LOST_SHARE = 0.08


def upsample(shares: torch.Tensor) -> torch.Tensor:
    """From (channel, z, y, x) on the coarse grid to the fine grid."""
    return functional.interpolate(shares[None], scale_factor=3, mode="trilinear")[0]


def rearrange(model: Model, bone: np.ndarray, shares: np.ndarray) -> Job[np.ndarray]:
    """Run the rearrangement network in slabs, which overlap by its receptive field.

    Args:
        model: Holds the network.
        bone: (z, y, x) bone fractions on the fine grid.
        shares: (2, z / 3, y / 3, x / 3) coarse fractions of bone and of lost bone.

    Returns:
        The whole skull and the lost bone, as (2, z, y, x) from 0 to 1.
    """
    stride, reach = RearrangementNetwork.STRIDE, RearrangementNetwork.REACH
    device = model.mean_skull.device
    sizes = [-(-size // stride) * stride for size in bone.shape]
    channels = torch.empty(1, 3, *sizes, device=device)
    inner = channels[0, :, : bone.shape[0], : bone.shape[1], : bone.shape[2]]
    inner[0], inner[1:] = torch.from_numpy(bone), upsample(torch.from_numpy(shares).to(device))
    for axis, size in enumerate(bone.shape, 2):  # the last plane fills up the stride
        planes = channels.movedim(axis, 0)
        planes[size:] = planes[size - 1]
    fields = torch.empty(2, *bone.shape)
    depth = max(SLAB_VOXELS // bone[0].size // stride, 1) * stride
    for start in range(0, len(bone), depth):
        yield Progress("Rearranging voxels", start / len(bone))
        low, slab = max(start - reach, 0), fields[:, start : start + depth]
        with inference_arithmetic(device):
            logits = model.networks["rearrange"](
                channels_last(channels[:, :, low : start + depth + reach])
            )
        slab[:] = logits[0, :, start - low :][:, : slab.shape[1], : bone.shape[1], : bone.shape[2]]
    return _fill_grooves(fields.sigmoid_().numpy(), *inner.cpu().numpy())


def _fill_grooves(
    fields: np.ndarray, bone: np.ndarray, coarse_bone: np.ndarray, coarse_lost: np.ndarray
) -> np.ndarray:
    """Restore what is solid in the coarse skull: the network can cut a groove by a sharp rim."""
    near = coarse_lost > LEAST_LOST_SHARE  # pores in sound bone stay open
    lost = coarse_lost[near]
    solid = (0.5 + (coarse_bone[near] + lost - SOLID_SHARE) * SHARPNESS).clip(0, 1)
    solid *= (lost / LEAST_LOST_SHARE - 1).clip(0, 1)
    for field, least in zip(fields, (solid, solid - bone[near]), strict=True):
        field[near] = np.maximum(field[near], least)
    return fields
