"""The lost share of each coarse voxel, from the prior and the network in turn."""

from dataclasses import replace

import torch
from torch.nn import functional

from skull_rearrange.core.completion.grids import blur
from skull_rearrange.core.completion.guide import SHELL_CHANNEL, Guide
from skull_rearrange.core.completion.model import Model, exact_arithmetic
from skull_rearrange.core.completion.rays import OVERSAMPLING, Survey

RIM_EMPTY_SHARE = 0.6  # a chart cell that is less empty than this lies on the rim
NOTCH_REACH_VOXELS = 5
THIRDS = (1 / 3,) * 3


def estimate_lost(
    model: Model, guide: Guide, bone: torch.Tensor, survey: Survey, spanned: torch.Tensor
) -> torch.Tensor:
    """The mean of two answers, the second for the mirrored head and with a better prior.

    The first prior has to leave out the rays that graze the rim, which would tell it the most.
    The first answer makes their walls whole, so the second prior can use them.
    """
    first = _answer(model, guide.channels(bone, survey, spanned))
    mended = guide.survey((bone + first).clamp(max=1))
    on_rim = functional.avg_pool2d(survey.empty[None], OVERSAMPLING)[0] < RIM_EMPTY_SHARE
    mended = replace(mended, known=torch.maximum(survey.known, on_rim * mended.known))
    channels = guide.channels(bone, survey, guide.prior.span(mended, model.population))
    lost = (first + _answer(model, channels.flip(-1)).flip(-1)) / 2
    return lost + _notches(guide, bone, lost, channels[SHELL_CHANNEL])


def _answer(model: Model, channels: torch.Tensor) -> torch.Tensor:
    batch = channels[None].contiguous(memory_format=torch.channels_last_3d)
    with exact_arithmetic():
        return model.networks["complete"](batch)[0, 0].sigmoid()


def _notches(
    guide: Guide, bone: torch.Tensor, lost: torch.Tensor, shell: torch.Tensor
) -> torch.Tensor:
    """Burr holes on the rim, which the network tends to leave open: voids in the prior's wall."""
    _, y, z = guide.points.unbind(-1)
    solid_wall = (z > 0) & ((y > -55) | (z > 25))  # clear of the sinuses and the mastoid cells
    void = (shell - bone - lost).clamp(min=0) * solid_wall
    beside_rim = _within(lost > 0.5, NOTCH_REACH_VOXELS) & _within(bone > 0.5, 3)
    return void * _within((blur(void, THIRDS) > 0.35) & beside_rim, 2)


def _within(mask: torch.Tensor, voxels: int) -> torch.Tensor:
    return blur(mask.float(), THIRDS, voxels) > 1e-6
