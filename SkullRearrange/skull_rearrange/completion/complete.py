"""The complete stage: estimate the lost bone at 2 mm."""

from dataclasses import replace

import numpy as np
import torch

from neural_anatomy.core import grids
from neural_anatomy.core.devices import on_device
from neural_anatomy.core.volume import Volume, bounding_box, transform_points
from neural_anatomy.errors import InputError
from neural_anatomy.progress import Job, Progress
from skull_rearrange.bone.fields import smooth_occupancy
from skull_rearrange.bone.find_bone import take_out
from skull_rearrange.bone.head_frame import COARSE_MM, COARSE_SHAPE, COARSE_TO_HEAD, ORBIT_ROOF_MM
from skull_rearrange.bone.scanned_bone import ScannedBone
from skull_rearrange.bone.slice_interpolation import interpolate_slices
from skull_rearrange.completion.coarse_skull import CoarseSkull
from skull_rearrange.completion.estimate import estimate_lost
from skull_rearrange.completion.network_inputs import NetworkInputs
from skull_rearrange.completion.prepared import prepared
from skull_rearrange.completion.radial_profile import read_chart
from skull_rearrange.completion.remodelling.vault_map import VaultMap
from skull_rearrange.completion.remodelling.zones import find_remodelling
from skull_rearrange.completion.strands import find_strands
from skull_rearrange.completion.weights import Weights
from skull_rearrange.settings import CompleteSettings

LEAST_VAULT_SHARE = 0.3
LEAST_BASE_SHARE = 0.08


def complete_skull(
    scanned: ScannedBone, settings: CompleteSettings, weights: Weights
) -> Job[CoarseSkull]:
    """Estimate the lost bone of a scanned skull, on the coarse grid."""
    to_lps = np.linalg.inv(scanned.lps_to_head) @ COARSE_TO_HEAD
    placed = grids.empty_grid(COARSE_SHAPE, to_lps)

    def run(device: torch.device) -> Job[CoarseSkull]:
        yield Progress("Spanning the defect", 0)
        ready = prepared(weights, device)
        model, inputs, prior, fossa = ready.model, ready.inputs, ready.prior, ready.fossa
        cleaned, bone = scanned, _coarse_bone(scanned, device)
        _check_skull_base(inputs, bone)
        profile = inputs.profile(bone)
        if (strands := find_strands(inputs, prior, profile)) is not None:
            cleaned = _without(scanned, placed.with_voxels(strands.cpu().numpy()))
            bone = _coarse_bone(cleaned, device)
            profile = inputs.profile(bone)
        if profile.vault_share() < LEAST_VAULT_SHARE:
            raise InputError("Too little of the cranial vault is in the image to complete it.")
        vault = VaultMap(prior, profile)
        under_metal, under_loose = (
            vault.rays_through(transform_points(scanned.lps_to_head, points))
            for points in (cleaned.set_aside.hardware, cleaned.set_aside.loose)
        )
        remodelling = find_remodelling(vault, _in_scan(scanned, vault.points), under_metal)
        failures = cleaned.failures + remodelling.flap_failures(vault, under_loose)
        warnings = cleaned.warnings + remodelling.flap_warnings(vault)
        remodelled, new_bone = remodelling.zones(inputs)
        sound = bone * (1 - remodelled)

        yield Progress("Completing the skull", 0.3)
        network = model.networks["complete"]
        estimate = estimate_lost(
            network, inputs, prior, sound, inputs.profile(sound), remodelling.bounds(vault)
        )
        lost, band = estimate.lost, read_chart(estimate.uncertainty[None], inputs.uv)[0]
        band *= model.band_scale
        if not lost.isfinite().all():  # which would otherwise read as an intact skull
            raise InputError("The skull could not be completed: the estimate is not finite.")
        completed = (sound + lost).clamp(max=1)
        spanned = fossa.span(model.fossa, bone, completed, _in_scan(scanned, fossa.points))
        if spanned is not None:
            zone, shell, fossa_band = spanned
            sound, remodelled = sound * (1 - zone), torch.maximum(remodelled, zone)
            lost, band = lost.lerp(shell, zone), band.lerp(fossa_band, zone)

        def on_grid(values: torch.Tensor) -> Volume:
            return placed.with_voxels(values.cpu().numpy())

        return CoarseSkull(
            replace(cleaned, failures=failures, warnings=warnings),
            bone_share=on_grid(sound),
            lost_share=on_grid(lost),
            uncertainty=on_grid(band * float(placed.spacing.mean() / COARSE_MM)),
            remodelled=on_grid(remodelled),
            new_bone=on_grid(new_bone),
            device=device.type,
        )

    return (yield from on_device(settings.device, run))


def _check_skull_base(inputs: NetworkInputs, bone: torch.Tensor) -> None:
    """Any hollow shell resembles a vault. One that reaches down to the base must have a base."""
    height = inputs.points[..., 2]
    base = (inputs.mean_skull > 0.5) & (inputs.points[..., 0].abs() < 40) & (inputs.radius < 62)
    base &= height < ORBIT_ROOF_MM
    if (bone[height < height[base].min()] > 0.5).any() and bone[base].mean() < LEAST_BASE_SHARE:
        raise InputError("This is not a human skull: it has a vault's shape, but no skull base.")


def _in_scan(scanned: ScannedBone, points: np.ndarray) -> np.ndarray:
    """Whether points (..., 3) of the head's frame lie within the image."""
    mask = scanned.mask
    ijk = transform_points(np.linalg.inv(scanned.lps_to_head @ mask.ijk_to_lps), points)
    return ((ijk > 0) & (ijk < np.array(mask.voxels.shape[::-1]) - 1)).all(-1)


def _without(scanned: ScannedBone, region: Volume) -> ScannedBone:
    """The skull with its bone within a region set aside as loose."""
    mask = scanned.mask.with_voxels(scanned.mask.voxels.copy())
    loose = np.concatenate([scanned.set_aside.loose, take_out(mask, region)])
    return replace(scanned, mask=mask, set_aside=replace(scanned.set_aside, loose=loose))


def _coarse_bone(scanned: ScannedBone, device: torch.device) -> torch.Tensor:
    bone, lps_to_head = scanned.mask, scanned.lps_to_head
    head = grids.empty_grid(COARSE_SHAPE, np.linalg.inv(lps_to_head) @ COARSE_TO_HEAD)
    near = bone.crop(grids.box_around(bone, grids.corners(head), 0))
    near = interpolate_slices(near.crop(bounding_box(near.voxels, 4)))
    occupancy = smooth_occupancy(Volume(near.voxels, lps_to_head @ near.ijk_to_lps), device)
    return occupancy.on_grid(COARSE_SHAPE, COARSE_TO_HEAD)[0]
