"""Drains, wires and narrow plates that touch the rim, and so are not loose pieces."""

from dataclasses import replace

import torch
from torch.nn import functional

from skull_rearrange.completion.chart import OVERSAMPLING
from skull_rearrange.completion.network_inputs import NetworkInputs
from skull_rearrange.completion.prior import ShapePrior
from skull_rearrange.completion.radial_profile import RadialProfile, grow, read_chart

# In cells of the oversampled chart, about 2.5 mm each.
SHORTEST_CELLS = 3
OVERLAP_CELLS = 8  # how far a strand is followed over the bone
PROUD_MM = 2.0


def find_strands(
    inputs: NetworkInputs, prior: ShapePrior, profile: RadialProfile
) -> torch.Tensor | None:
    """Find structures under 7 mm wide that reach far into a defect, by opening the radial profile.

    Returns:
        A bool mask (z, y, x) around them on the coarse grid, or None if there are none.
    """
    solid = grow(1 - grow(profile.empty, 1), 1)
    narrow = (1 - profile.empty) * (1 - solid)
    strands = narrow * (1 - grow(solid, SHORTEST_CELLS)) * profile.vault
    if not strands.any():
        return None
    for _ in range(SHORTEST_CELLS + 1):
        strands = grow(strands, 1) * narrow
    across, beside = grow(strands, 1) * (1 - solid), grow(strands, OVERLAP_CELLS)
    known = profile.known * (1 - functional.max_pool2d(beside[None], OVERSAMPLING)[0])
    outer = prior.condition(replace(profile, known=known)).maps[:1]
    height = inputs.radius - read_chart(outer, inputs.uv)[0]
    in_defect, over_bone = read_chart(torch.stack([across, beside]), inputs.uv) > 0.5
    return in_defect & (height > -25) | over_bone & (height > PROUD_MM)
