"""The lost share of each coarse voxel, from the prior and the network in turn."""

from dataclasses import dataclass

import torch
from torch import nn

from skull_rearrange.completion.model import channels_last, exact_arithmetic
from skull_rearrange.completion.network_inputs import NetworkInputs
from skull_rearrange.completion.prior import ShapePrior
from skull_rearrange.completion.radial_profile import RadialProfile

LEAST_UNCERTAINTY_MM = 0.05


@dataclass(frozen=True, eq=False)
class Estimate:
    lost: torch.Tensor  # (z, y, x)
    uncertainty: torch.Tensor  # on the chart: in proportion to the outer surface's expected error


def estimate_lost(
    network: nn.Module,
    inputs: NetworkInputs,
    prior: ShapePrior,
    bone: torch.Tensor,
    profile: RadialProfile,
) -> Estimate:
    """The first prior has to leave out the rays that graze the rim, which would tell it the most.

    The first answer shows which of their surfaces are the patient's own, for the second to use.
    """
    first = _answer(network, inputs.channels(bone, profile, prior.condition(profile).maps))
    posterior = prior.condition(inputs.completed_profile(bone, first))
    channels = inputs.channels(bone, profile, posterior.maps, first)
    lost = _answer(network, channels.flip(-1)).flip(-1)
    return Estimate(lost, prior.deviation(posterior) + LEAST_UNCERTAINTY_MM)


def _answer(network: nn.Module, channels: torch.Tensor) -> torch.Tensor:
    with exact_arithmetic():
        return network(channels_last(channels[None]))[0, 0].sigmoid()
