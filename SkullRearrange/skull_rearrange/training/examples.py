"""Training examples: a blended, moved head with a synthetic defect, coarse and in fine patches."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch.nn import functional

from neural_anatomy.core.sampling import block_mean
from neural_anatomy.core.volume import Volume
from skull_rearrange.bone.fields import (
    Field,
    blur,
    coarse_field,
    constant,
    grid_points,
    smooth_occupancy,
    transform,
)
from skull_rearrange.bone.head_frame import COARSE_MM, COARSE_SHAPE, COARSE_TO_HEAD, FINE_MM
from skull_rearrange.completion.network_inputs import NetworkInputs, ramp
from skull_rearrange.completion.radial_profile import RadialProfile, chart_uv, read_chart
from skull_rearrange.training.blending import Blender
from skull_rearrange.training.defects import DefectMaker
from skull_rearrange.training.pack import Pack
from skull_rearrange.training.population import RIM_CELLS, Cohort

PATCH = 72  # fine voxels
FINE_BLUR = 0.17  # with the pooling, as much as `smooth_occupancy` blurs a scan
HELD_OUT_EVERY = 10  # of the whole heads: they calibrate the uncertainty, and are never trained on


@dataclass(frozen=True, eq=False)
class Example:
    """One training example: inputs, targets and loss weights, for the head and for a fine patch."""

    head: int
    profile: RadialProfile  # of the example as it was made, before any mirroring
    channels: torch.Tensor  # the completion network's input
    lost: torch.Tensor  # (1, z, y, x)
    weight: torch.Tensor  # zero where the truth is not on record
    patch_centre: torch.Tensor  # (3,)
    patch_bone: torch.Tensor  # (1, z, y, x)
    patch_truth: torch.Tensor  # (2, z, y, x): the whole skull and the lost bone
    patch_weight: torch.Tensor

    def mirrored(self) -> "Example":
        """The example flipped left to right."""
        flipped = {n: v.flip(-1) for n, v in vars(self).items() if isinstance(v, torch.Tensor)}
        centre = self.patch_centre * constant([-1, 1, 1], self.lost.device)
        return replace(self, **flipped | {"patch_centre": centre})  # type: ignore[arg-type]


class ExampleMaker:
    """Generates augmented training examples from a pack of heads."""

    def __init__(self, pack: Pack, device: torch.device) -> None:
        self.device = device
        self.inputs = NetworkInputs(constant(pack.mean_skull, device))
        self.masks = [head.mask(device) for head in pack.heads]
        self.to_head = pack.lps_to_head @ np.stack([head.ijk_to_lps for head in pack.heads])
        self.smooth = [
            smooth_occupancy(Volume(mask.cpu().numpy(), to_head), device)
            for mask, to_head in zip(self.masks, self.to_head, strict=True)
        ]
        profiles = [
            self.inputs.profile(field.on_grid(COARSE_SHAPE, COARSE_TO_HEAD))
            for field in self.smooth
        ]
        self.cohort = Cohort(profiles)
        self.defects = [profile.defects(RIM_CELLS) for profile in profiles]
        self.whole = np.array([profile.vault_share() > 0.98 for profile in profiles])
        self.held_out = np.flatnonzero(self.whole)[HELD_OUT_EVERY - 1 :: HELD_OUT_EVERY]
        self.taught = ~np.isin(self.cohort.people, self.cohort.people[self.held_out])
        self.blender = Blender(self.cohort, self.whole & self.taught)
        to_patch = np.diag([FINE_MM] * 3 + [1.0])
        to_patch[:3, 3] = -FINE_MM * (PATCH - 1) / 2
        self.patch_offsets = grid_points((PATCH,) * 3, to_patch, device)

    def make(self, head: int, random: np.random.Generator) -> Example:
        """Warp the head with this index, cut a random defect in it and sample a fine patch."""
        maker, points = DefectMaker(self.inputs.points, random), self.inputs.points
        source = self._move(random)
        if self.taught[head]:
            source = self.blender.blend(head, source, random)
        wall = maker.any(box_share=0.33 if self.whole[head] else 0.03)
        mask = Field(self.masks[head].float()[None], self.to_head[head])
        whole = self.smooth[head].at(source)[0]
        seen_mask, seen = mask, whole
        if random.random() < 0.12:
            scan = coarser_scan(Volume(self.masks[head].cpu().numpy(), self.to_head[head]), random)
            seen_mask = Field(constant(scan.voxels[None], self.device), scan.ijk_to_lps)
            seen = smooth_occupancy(scan, self.device).at(source)[0]
        if random.random() < 0.25:  # a healed rim: round and thin
            depth = blur(whole, (1 / 3,) * 3, 3)
            peak = functional.max_pool3d(depth[None], 5, 1, 2)[0].clamp(min=0.05)
            wall = wall - random.uniform(3, 14) * (1 - depth / peak).clamp(max=0.6)
        scanned = self._scanned(random)
        cut = lost_share_of_bone(mask, source, wall)
        bone, lost = seen * (1 - cut) * scanned, whole * cut * scanned
        defect = read_chart(self.defects[head][None], chart_uv(source))[0]
        weight = (1 - defect) * ((scanned > 0.5) | (wall > 0))
        profile = self.inputs.profile(bone)
        spanned = self.cohort.priors[head].condition(profile).maps

        # The patch goes on lost bone, most often at the rim.
        cumulative_weight = (lost * weight * (1 + 2 * (wall > -5))).flatten().cumsum(0)
        chosen = torch.searchsorted(cumulative_weight, cumulative_weight[-1:] * random.random())
        centre = points.flatten(0, 2)[chosen.clamp(max=len(cumulative_weight) - 1)][0]
        centre = centre + constant(random.uniform(-6, 6, 3), self.device)
        fields = coarse_field(torch.stack([*source.unbind(-1), wall, scanned, weight]))
        found = fields.at(self.patch_offsets + centre)
        fine_source, (fine_wall, fine_scanned, fine_weight) = found[:3].movedim(0, -1), found[3:]
        fine_whole, fine_seen = (
            field.at(fine_source)[0] * (fine_scanned > 0.5) for field in (mask, seen_mask)
        )
        # Roughen the cut, as voxels do in a real scan.
        grain = blur(torch.randn_like(fine_wall), (0.2,) * 3) * random.uniform(0, 0.6)
        fine_cut = (0.5 - (fine_wall + grain) / FINE_MM).clamp(0, 1)
        return Example(
            head,
            profile,
            self.inputs.channels(bone, profile, spanned),
            lost[None],
            weight[None],
            centre,
            (fine_seen * (1 - fine_cut))[None],
            torch.stack([fine_whole, fine_whole * fine_cut]),
            (fine_weight > 0.99)[None].float(),
        )

    def second_pass(self, example: Example, first: torch.Tensor) -> Example:
        """The example with second-pass inputs, from the first pass's prediction (z, y, x)."""
        bone = example.channels[0]
        completed = self.inputs.completed_profile(bone, first)
        spanned = self.cohort.priors[example.head].condition(completed).maps
        return replace(
            example, channels=self.inputs.channels(bone, example.profile, spanned, first)
        )

    def _move(self, random: np.random.Generator) -> torch.Tensor:
        """Randomly misalign the grid, since an intact head's pose would reveal the lost bone."""
        matrix = np.eye(4)
        matrix[:3, :3] = Rotation.from_rotvec(random.normal(0, [0.025, 0.012, 0.012])).as_matrix()
        matrix[:3, :3] *= np.exp(random.normal(0, 0.015, 3))
        matrix[:3, 3] = random.normal(0, [1.0, 1.2, 1.2])
        matrix[0] *= random.choice([-1, 1])
        return transform(matrix, self.inputs.points)

    def _scanned(self, random: np.random.Generator) -> torch.Tensor:
        """1 above the lower edge of a scan, which is no defect."""
        floor = random.uniform(-75, -20) if random.random() < 0.2 else -200
        _, y, z = self.inputs.points.unbind(-1)
        return ramp(z - floor - y * random.normal(-0.1, 0.15))


def lost_share_of_bone(mask: Field, source: torch.Tensor, wall: torch.Tensor) -> torch.Tensor:
    """The share of each coarse voxel's bone that a defect takes.

    A scan blurs the cut skull. Cutting the blurred one instead gives other values beside a slanted
    rim, so the cut is made at twice the resolution.

    Args:
        mask: The whole skull, unblurred.
        source: (z, y, x, 3): where each coarse voxel lies in `mask`.
        wall: (z, y, x) millimetres to the defect's wall, negative inside it.
    """
    coarse = torch.stack([*source.unbind(-1), wall])[None]
    fine = functional.interpolate(coarse, scale_factor=2, mode="trilinear")[0]
    bone = mask.at(fine[:3].movedim(0, -1))[0]
    both = torch.stack([bone, bone * (0.5 - 2 * fine[3] / COARSE_MM).clamp(0, 1)])
    whole, lost = functional.avg_pool3d(blur(both, (FINE_BLUR,) * 3), 2)
    return (lost + 1e-3 * ramp(-wall)) / (whole + 1e-3)


def coarser_scan(mask: Volume, random: np.random.Generator) -> Volume:
    """A bool mask as a scan with thicker slices, and perhaps larger pixels, would give it."""
    pixel = random.choice([1, 1, 2])
    blocks = block_mean(mask, np.array([pixel, pixel, random.integers(2, 6)]))
    return blocks.with_voxels(blocks.voxels > random.uniform(0.45, 0.55))
