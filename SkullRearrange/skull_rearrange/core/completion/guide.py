"""What the completion network is shown: the bone, its mirror image and the prior's estimate."""

import torch

from skull_rearrange.core.completion.grids import coarse_field, constant, grid_points
from skull_rearrange.core.completion.rays import (
    RayCaster,
    Survey,
    chart_places,
    enlarge,
    read_chart,
)
from skull_rearrange.core.head_frame import COARSE_SHAPE, COARSE_TO_HEAD

EDGE_MM = 0.8  # the standard deviation of a surface's blur on the coarse grid


class Guide:
    def __init__(self, mean_skull: torch.Tensor) -> None:
        self.mean_skull = mean_skull
        self.points = grid_points(COARSE_SHAPE, COARSE_TO_HEAD, mean_skull.device)
        self.radius = self.points.norm(dim=-1)
        self.places = chart_places(self.points)
        self.caster = RayCaster(coarse_field(mean_skull))

    def survey(self, bone: torch.Tensor) -> Survey:
        return self.caster.survey(coarse_field(bone))

    def survey_mended(self, bone: torch.Tensor, lost: torch.Tensor) -> Survey:
        return self.caster.survey_mended(coarse_field(torch.stack([bone, lost])))

    def channels(
        self,
        bone: torch.Tensor,
        survey: Survey,
        spanned: torch.Tensor,
        first: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """`first` is the network's first answer, if this is for its second."""
        maps = enlarge(torch.cat([spanned, survey.known[:1]]), 4)
        outer, inner, known = read_chart(maps, self.places)
        outside, inside = self.radius - outer, inner - self.radius
        shell = (ramp(-outside) - ramp(inside)).clamp(min=0)
        # Heads are not symmetric, so slide the mirror image along each ray onto the prior.
        stretch = 1 + (outer.flip(-1) - outer) / self.radius.clamp(min=20)
        twins = self.points * stretch[..., None] * constant([-1, 1, 1], bone.device)
        mirrored = coarse_field(bone).at(twins)[0]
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
