"""The vault as seen from its centre: an outer radius and a thickness along each ray.

Rays lie on an equal-area chart (row, column), with the vertex in its middle, the back towards
higher rows and the left towards higher columns.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from skull_rearrange.core.completion.grids import Field, blur, constant

CHART = 56  # cells across: about 5 mm each on the vault
OVERSAMPLING = 2
CHART_RADIUS = 2 * np.sin(np.radians(128) / 2)  # reaches 128 degrees down from the vertex
WINDOW_MM = 16  # either side of the population's bone
BONE_PEAK = 0.3
VAULT_FLOOR = -0.2  # z of the lowest unit rays that pass above the orbits


def chart_directions(cells: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Unit rays (row, column, 3), and which of them lie within the chart's disc."""
    line = ((torch.arange(cells, device=device) + 0.5) * 2 / cells - 1) * CHART_RADIUS
    v, u = torch.meshgrid(line, line, indexing="ij")
    squared = u**2 + v**2
    shrink = (1 - squared / 4).clamp(min=0.1).sqrt()
    rays = torch.stack([u * shrink, v * shrink, 1 - squared / 2], -1)
    return functional.normalize(rays, dim=-1), squared < CHART_RADIUS**2


def chart_places(points: torch.Tensor) -> torch.Tensor:
    """Where each point's ray lies on the chart, as (column, row) from -1 to 1."""
    rays = functional.normalize(points, dim=-1)
    return rays[..., :2] * (2 / (1 + rays[..., 2:]).clamp(min=1e-3)).sqrt() / CHART_RADIUS


def read_chart(maps: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    """Values of maps (channel, row, column) at chart places (..., 2), as (channel, ...)."""
    found = functional.grid_sample(
        maps[None], places.reshape(1, 1, -1, 2), padding_mode="border", align_corners=False
    )
    return found.reshape(-1, *places.shape[:-1])


def enlarge(maps: torch.Tensor, factor: int) -> torch.Tensor:
    return functional.interpolate(maps[None], scale_factor=factor, mode="bicubic")[0]


def grow(mask: torch.Tensor, cells: int) -> torch.Tensor:
    """Dilate a 0/1 float chart."""
    return functional.max_pool2d(mask[None], 2 * cells + 1, 1, cells)[0]


@dataclass(frozen=True, eq=False)
class Survey:
    maps: torch.Tensor  # (2, row, column): outer radius and thickness in mm
    known: torch.Tensor  # 0/1: the ray crosses whole bone, clear of any rim
    empty: torch.Tensor  # 0/1 on the oversampled chart: the ray meets no bone

    @property
    def vault(self) -> torch.Tensor:
        """Bool on the oversampled chart: the ray passes above the orbits."""
        return chart_directions(len(self.empty), self.empty.device)[0][..., 2] > VAULT_FLOOR

    def vault_share(self) -> float:
        """The share of the rays through the vault that meet bone."""
        return 1 - float(self.empty[self.vault].mean())

    def holes(self) -> torch.Tensor:
        """0/1 on the oversampled chart: in and beside any hole in the vault over 10 mm wide."""
        wide = 1 - grow(1 - self.empty, 1)
        return grow(wide * self.vault, 4)


class RayCaster:
    def __init__(self, mean_skull: Field) -> None:
        device = mean_skull.values.device
        rays = chart_directions(CHART * OVERSAMPLING, device)[0][:, :, None]
        radii = torch.arange(40.0, 100, device=device)
        # Nearer bone counts for more, so that the skull base wins over the face behind it.
        profile = mean_skull.at(rays * radii[:, None])[0] * radii**-0.5
        weights = (profile / profile.amax(-1, keepdim=True).clamp(min=1e-6)) ** 6 + 1e-9
        middle = (weights * radii).sum(-1) / weights.sum(-1)
        self.start = blur(middle, (1 / 3, 1 / 3), 4) - WINDOW_MM
        steps = constant(np.arange(2 * WINDOW_MM) + 0.5, device)
        self.points = rays * (self.start[..., None] + steps)[..., None]

    def survey(self, bone: Field) -> Survey:
        profile = bone.at(self.points)[0]
        peak = profile.amax(-1)
        # Bone runs from the first rise to half the peak to the last fall, across any sinus.
        solid = (2 * profile / peak[..., None].clamp(min=BONE_PEAK) - 0.5).clamp(0, 1)
        inner = 2 * WINDOW_MM - solid.cummax(-1).values.sum(-1)
        outer = solid.flip(-1).cummax(-1).values.sum(-1)
        maps = torch.stack([self.start + outer, outer - inner])
        empty = (peak < BONE_PEAK).float()
        # Rays beside a hole may cross a slanted rim, and so only a part of the wall.
        doubtful = functional.max_pool2d(grow(empty, 1)[None], OVERSAMPLING)[0]
        return Survey(functional.avg_pool2d(maps, OVERSAMPLING), 1 - doubtful, empty)
