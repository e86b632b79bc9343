"""What the completion network is shown: the bone, its mirror image and the prior's estimate."""

import torch

from skull_rearrange.bone.fields import coarse_field, constant, grid_points
from skull_rearrange.bone.head_frame import COARSE_SHAPE, COARSE_TO_HEAD
from skull_rearrange.completion.radial_profile import (
    RadialProfile,
    RayCaster,
    chart_uv,
    enlarge,
    read_chart,
)

EDGE_MM = 0.8  # the standard deviation of a surface's blur on the coarse grid


class NetworkInputs:
    """Builds the completion network's inputs on the coarse grid of a mean skull (z, y, x)."""

    def __init__(self, mean_skull: torch.Tensor) -> None:
        self.mean_skull = mean_skull
        self.points = grid_points(COARSE_SHAPE, COARSE_TO_HEAD, mean_skull.device)
        self.radius = self.points.norm(dim=-1)
        self.uv = chart_uv(self.points)
        self.caster = RayCaster(coarse_field(mean_skull))

    def profile(self, bone: torch.Tensor) -> RadialProfile:
        """The radial profile of bone fractions (z, y, x)."""
        return self.caster.profile(coarse_field(bone))

    def completed_profile(self, bone: torch.Tensor, lost: torch.Tensor) -> RadialProfile:
        """The radial profile of the bone and the predicted lost bone together, each (z, y, x)."""
        return self.caster.completed_profile(coarse_field(torch.stack([bone, lost])))

    def channels(
        self,
        bone: torch.Tensor,
        profile: RadialProfile,
        spanned: torch.Tensor,
        first: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """Stack the network's input channels, as (9, z, y, x).

        Args:
            bone: (z, y, x) bone fractions.
            profile: The radial profile of `bone`.
            spanned: (2, row, column) outer and inner radii in millimetres, from the shape prior.
            first: (z, y, x) the first pass's prediction, if this is the second pass.
        """
        maps = enlarge(torch.cat([spanned, profile.known[:1]]), 4)
        outer, inner, known = read_chart(maps, self.uv)
        outside, inside = self.radius - outer, inner - self.radius
        shell = (ramp(-outside) - ramp(inside)).clamp(min=0)
        # Heads are not symmetric, so slide the mirror image along each ray onto the prior.
        stretch = 1 + (outer.flip(-1) - outer) / self.radius.clamp(min=20)
        mirror_points = self.points * stretch[..., None] * constant([-1, 1, 1], bone.device)
        mirrored = coarse_field(bone).at(mirror_points)[0]
        return torch.stack(
            [
                bone,
                mirrored,
                shell,
                torch.tanh(outside / 6),
                torch.tanh(inside / 6),
                self.mean_skull,
                shell * (1 - known.flip(-1)),
                (shell - bone) * (1 - known),
                torch.zeros_like(bone) if first is None else first,
            ]
        )


def ramp(depth_mm: torch.Tensor) -> torch.Tensor:
    """The filled share of a coarse voxel that lies this far inside a flat surface."""
    return torch.sigmoid(depth_mm * (1.7 / EDGE_MM))
