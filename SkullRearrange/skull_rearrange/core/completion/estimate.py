"""The lost share of each coarse voxel, from the prior and the network in turn."""

from dataclasses import dataclass

import torch
from torch import nn

from skull_rearrange.core.completion.guide import Guide
from skull_rearrange.core.completion.model import channels_last, exact_arithmetic
from skull_rearrange.core.completion.prior import ShapePrior
from skull_rearrange.core.completion.rays import Survey

LEAST_DOUBT_MM = 0.05


@dataclass(frozen=True, eq=False)
class Estimate:
    lost: torch.Tensor  # (z, y, x)
    doubt: torch.Tensor  # on the chart: in proportion to the outer surface's expected error


def estimate_lost(
    network: nn.Module, guide: Guide, prior: ShapePrior, bone: torch.Tensor, survey: Survey
) -> Estimate:
    """The first prior has to leave out the rays that graze the rim, which would tell it the most.

    The first answer shows which of their surfaces are the patient's own, for the second to use.
    """
    first = _answer(network, guide.channels(bone, survey, prior.condition(survey).maps))
    posterior = prior.condition(guide.survey_mended(bone, first))
    channels = guide.channels(bone, survey, posterior.maps, first)
    lost = _answer(network, channels.flip(-1)).flip(-1)
    return Estimate(lost, prior.deviation(posterior) + LEAST_DOUBT_MM)


def _answer(network: nn.Module, channels: torch.Tensor) -> torch.Tensor:
    with exact_arithmetic():
        return network(channels_last(channels[None]))[0, 0].sigmoid()
