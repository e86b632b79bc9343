"""The vault as seen from its centre: the radii of its outer and inner surface along each ray.

The rays are the cells (row, column) of `chart`.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.nn import functional

from skull_rearrange.bone.fields import Field, blur, constant
from skull_rearrange.bone.head_frame import ORBIT_ROOF_MM
from skull_rearrange.completion.chart import (
    CHART,
    CHART_RADIUS,
    OVERSAMPLING,
    VAULT_RADIUS_MM,
    rays_to_uv,
)

WINDOW_MM = 16  # either side of the population's bone
BONE_PEAK = 0.3
SOFTEN = (0.25, 0.25)  # one blur on the chart
# Fitted with the prior's constants. A slanted rim can cut the inner surface far from any defect.
RIM_NOISE_MM = (0.1, 30.0)
ROUGHNESS_GAIN, COMPLETED_ROUGHNESS_GAIN = 2.5, 0.2
ESTIMATE_NOISE_MM = 0.35  # of a radius that is half seen and half estimated
MOST_ESTIMATED = 0.9


def chart_directions(cells: int, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Unit rays (row, column, 3), and which of them lie within the chart's disc."""
    line = ((torch.arange(cells, device=device) + 0.5) * 2 / cells - 1) * CHART_RADIUS
    v, u = torch.meshgrid(line, line, indexing="ij")
    squared = u**2 + v**2
    shrink = (1 - squared / 4).clamp(min=0.1).sqrt()
    rays = torch.stack([u * shrink, v * shrink, 1 - squared / 2], -1)
    return functional.normalize(rays, dim=-1), squared < CHART_RADIUS**2


def chart_uv(points: torch.Tensor) -> torch.Tensor:
    """Where each point's ray lies on the chart, as (column, row) from -1 to 1."""
    return rays_to_uv(functional.normalize(points, dim=-1))


def read_chart(maps: torch.Tensor, uv: torch.Tensor) -> torch.Tensor:
    """Values of maps (channel, row, column) at chart uv (..., 2), as (channel, ...)."""
    found = functional.grid_sample(
        maps[None], uv.reshape(1, 1, -1, 2), padding_mode="border", align_corners=False
    )
    return found.reshape(-1, *uv.shape[:-1])


def enlarge(maps: torch.Tensor, factor: int) -> torch.Tensor:
    """Upsample maps (channel, row, column) by a whole factor, bicubically."""
    return functional.interpolate(maps[None], scale_factor=factor, mode="bicubic")[0]


def grow(mask: torch.Tensor, cells: int) -> torch.Tensor:
    """Dilate a 0/1 float chart."""
    return functional.max_pool2d(mask[None], 2 * cells + 1, 1, cells)[0]


@dataclass(frozen=True, eq=False)
class RadialProfile:
    """One head's outer and inner radii on the chart, and how reliable each is."""

    maps: torch.Tensor  # (surface, row, column): the outer and the inner radius in mm
    known: torch.Tensor  # 0/1, likewise: the radius was measured
    empty: torch.Tensor  # 0/1 on the oversampled chart: the ray meets no bone
    variance: torch.Tensor  # mm^2 of each radius, where its surface is smooth
    roughness_gain: float
    radii: torch.Tensor  # as `maps`, on the oversampled chart

    def noise(self, roughness: torch.Tensor) -> torch.Tensor:
        """Each radius's variance in mm^2, given each surface's roughness."""
        own = roughness * (1 + 2 * roughness)
        return self.variance + self.roughness_gain * own + 0.01 * roughness.flip(0)

    @property
    def vault(self) -> torch.Tensor:
        """Bool on the oversampled chart: the ray passes above the orbits."""
        return (
            chart_directions(len(self.empty), self.empty.device)[0][..., 2] * VAULT_RADIUS_MM
            > ORBIT_ROOF_MM
        )

    def vault_share(self) -> float:
        """The share of the rays through the vault that meet bone."""
        return 1 - float(self.empty[self.vault].mean())

    def defects(self, margin_cells: int = 4) -> torch.Tensor:
        """0/1 on the oversampled chart: in and beside any defect in the vault over 10 mm wide."""
        wide = 1 - grow(1 - self.empty, 1)
        return grow(wide * self.vault, margin_cells)


class RayCaster:
    """Measures bone along rays from the head's centre, within 16 mm of the mean skull."""

    def __init__(self, mean_skull: Field) -> None:
        device = mean_skull.values.device
        rays = chart_directions(CHART * OVERSAMPLING, device)[0][:, :, None]
        radii = torch.arange(40.0, 100, device=device)
        # Nearer bone counts for more, so that the skull base wins over the face behind it.
        samples = mean_skull.at(rays * radii[:, None])[0] * radii**-0.5
        weights = (samples / samples.amax(-1, keepdim=True).clamp(min=1e-6)) ** 6 + 1e-9
        middle = (weights * radii).sum(-1) / weights.sum(-1)
        self.start = blur(middle, (1 / 3, 1 / 3), 4) - WINDOW_MM
        self.rim_noise = constant(RIM_NOISE_MM, device)[:, None, None]
        self.steps = constant(np.arange(2 * WINDOW_MM) + 0.5, device)
        self.middles = rays[:, :, 0] * (self.start[..., None] + WINDOW_MM)  # (row, column, 3)
        self.points = rays * (self.start[..., None] + self.steps)[..., None]

    def profile(self, bone: Field) -> RadialProfile:
        """Measure the outer and inner radii of a field of bone fractions in the head's frame."""
        return self._measure(bone.at(self.points)[0])[0]

    def completed_profile(self, bone_and_lost: Field) -> RadialProfile:
        """Measure the completed skull, from a field with the channels bone and lost bone.

        A radius's variance grows with the fraction of its surface that is predicted, not scanned.
        """
        bone, lost = bone_and_lost.at(self.points)
        whole = (bone + lost).clamp(max=1)
        profile, depths = self._measure(whole)
        at_surface = (1 - (self.steps - depths[..., None]).abs()).clamp(min=0)
        estimated = (at_surface * lost).sum(-1) / (at_surface * (bone + lost)).sum(-1).clamp(
            min=1e-3
        )
        estimated = functional.avg_pool2d(estimated, OVERSAMPLING).clamp(max=MOST_ESTIMATED)
        return replace(
            profile,
            known=profile.known * (estimated < MOST_ESTIMATED),
            variance=profile.variance + (ESTIMATE_NOISE_MM * estimated / (1 - estimated)) ** 2,
            roughness_gain=COMPLETED_ROUGHNESS_GAIN,
        )

    def _measure(self, samples: torch.Tensor) -> tuple[RadialProfile, torch.Tensor]:
        """The profile, and each surface's distance in mm from the start of its oversampled ray."""
        peak = samples.amax(-1)
        # Bone runs from the first rise to half the peak to the last fall, across any sinus.
        solid = (2 * samples / peak[..., None].clamp(min=BONE_PEAK) - 0.5).clamp(0, 1)
        inner = 2 * WINDOW_MM - solid.cummax(-1).values.sum(-1)
        outer = solid.flip(-1).cummax(-1).values.sum(-1)
        depths = torch.stack([outer, inner])
        empty = (peak < BONE_PEAK).float()
        # Rays beside a defect may cross a slanted rim, and so only a part of the wall.
        grazing = functional.max_pool2d(grow(empty, 1)[None], OVERSAMPLING)
        variance = (self.rim_noise * blur(grazing, SOFTEN)) ** 2
        radii = self.start + depths
        maps = functional.avg_pool2d(radii, OVERSAMPLING)
        known = 1 - grazing.expand_as(maps)
        return RadialProfile(maps, known, empty, variance, ROUGHNESS_GAIN, radii), depths
