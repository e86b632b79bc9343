"""The lost share of each coarse voxel, from the prior and the network in turn."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage
from torch import nn

from neural_anatomy.core.volume import bounding_box
from skull_rearrange.bone.head_frame import COARSE_MM
from skull_rearrange.completion.model import channels_last, inference_arithmetic
from skull_rearrange.completion.network_inputs import NetworkInputs
from skull_rearrange.completion.networks import CompletionNetwork
from skull_rearrange.completion.prior import ShapePrior
from skull_rearrange.completion.radial_profile import RadialProfile, grow
from skull_rearrange.completion.regions import FAINT_SHARE, SMALLEST_REGION_MM3

LEAST_UNCERTAINTY_MM = 0.05
MARGIN_VOXELS = 4  # the least that the second pass sees around the first one's answer
UNCERTAIN_CELLS = 3  # around a defect. Further off, the surface was measured
BEYOND_BOUND_MM, BOUND_NOISE_MM = 0.5, 0.8  # vague enough to give a level, and no slope


@dataclass(frozen=True, eq=False)
class Estimate:
    """The fraction of each coarse voxel that is lost bone, and the uncertainty of its surface."""

    lost: torch.Tensor  # (z, y, x)
    uncertainty: torch.Tensor  # on the chart: in proportion to the outer surface's expected error


def estimate_lost(
    network: nn.Module,
    inputs: NetworkInputs,
    prior: ShapePrior,
    bone: torch.Tensor,
    profile: RadialProfile,
    least_radii: torch.Tensor | None = None,
) -> Estimate:
    """Predict the lost bone in two passes of the shape prior and the completion network.

    The first pass ignores rays that graze the rim, although they are the most informative. Its
    prediction shows which of their surfaces are the patient's own, and the second pass uses those.

    Args:
        network: The completion network.
        inputs: Builds the network's input channels.
        prior: The population's shape prior.
        bone: (z, y, x) bone fractions on the coarse grid.
        profile: The radial profile of `bone`.
        least_radii: (row, column) millimetres that the outer surface is known to reach, or 0.
    """
    posterior = prior.condition(profile)
    if least_radii is not None and (too_low := least_radii > posterior.maps[0]).any():
        bounds = least_radii * too_low
        posterior = prior.condition(_raised(profile, bounds))
    else:
        bounds = torch.zeros_like(profile.maps[0])
    first = _predict(network, inputs.channels(bone, profile, posterior.maps))
    posterior = prior.condition(_raised(inputs.completed_profile(bone, first), bounds))
    channels = inputs.channels(bone, profile, posterior.maps, first)
    lost = first.clone()
    if box := _around_lost(first):
        lost[box] = _predict(network, channels[(slice(None), *box)].flip(-1)).flip(-1)
    wanted = grow(1 - profile.known[0], UNCERTAIN_CELLS)
    return Estimate(lost, prior.deviation(posterior, wanted) + LEAST_UNCERTAINTY_MM)


def _around_lost(lost: torch.Tensor) -> tuple[slice, ...] | None:
    """A box that the network can take, about all that could become a defect."""
    shares = lost.cpu().numpy()
    faint = shares > FAINT_SHARE
    labels = ndimage.label(faint, np.ones((3, 3, 3)))[0][faint]
    faint[faint.copy()] = (
        np.bincount(labels, shares[faint])[labels] * COARSE_MM**3 > SMALLEST_REGION_MM3 / 2
    )
    if not faint.any():
        return None
    step = CompletionNetwork.STRIDE  # keeps its coarser levels where they were trained
    return tuple(
        slice(side.start // step * step, -(-side.stop // step) * step)
        for side in bounding_box(faint, MARGIN_VOXELS)
    )


def _raised(profile: RadialProfile, bounds: torch.Tensor) -> RadialProfile:
    """The profile with a vague outer radius a little beyond each bound that is not 0."""
    given = torch.stack([bounds > 0, torch.zeros_like(bounds, dtype=torch.bool)])
    return replace(
        profile,
        maps=torch.where(given, bounds + BEYOND_BOUND_MM, profile.maps),
        known=torch.where(given, 1.0, profile.known),
        variance=torch.where(given, BOUND_NOISE_MM**2, profile.variance),
    )


def _predict(network: nn.Module, channels: torch.Tensor) -> torch.Tensor:
    with inference_arithmetic(channels.device):
        return network(channels_last(channels[None]))[0, 0].sigmoid()
