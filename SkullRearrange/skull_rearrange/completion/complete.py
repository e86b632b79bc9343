"""The complete stage: find the skull and its pose, and estimate the lost bone at 2 mm."""

import numpy as np
import torch

from neural_anatomy.core import grids
from neural_anatomy.core.devices import on_device
from neural_anatomy.core.hounsfield import is_ct
from neural_anatomy.core.volume import Volume, bounding_box, transform_points
from neural_anatomy.errors import InputError
from neural_anatomy.progress import Job, Progress
from skull_rearrange.bone.alignment import POINTS, Aligner, Pose
from skull_rearrange.bone.fields import smooth_occupancy
from skull_rearrange.bone.head_frame import COARSE_SHAPE, COARSE_TO_HEAD, ORBIT_ROOF_MM
from skull_rearrange.bone.morphology import dilate
from skull_rearrange.bone.segmentation import Pieces, bone_of, metal_in
from skull_rearrange.bone.slice_interpolation import interpolate_slices
from skull_rearrange.completion.coarse_skull import CoarseSkull
from skull_rearrange.completion.estimate import estimate_lost
from skull_rearrange.completion.model import Model
from skull_rearrange.completion.network_inputs import NetworkInputs
from skull_rearrange.completion.prior import ShapePrior
from skull_rearrange.completion.radial_profile import read_chart
from skull_rearrange.completion.strands import find_strands
from skull_rearrange.completion.weights import Weights
from skull_rearrange.settings import CompleteSettings

SMALLEST_SKULL_MM3 = 30_000
SIZES = (0.55, 1.35)  # of the mean adult head: from a newborn's to a very large one
LEAST_LIKENESS = 0.42
LEAST_VAULT_SHARE = 0.3
LEAST_BASE_SHARE = 0.08
METAL_FLOOR_MM = -30  # below this, teeth and the petrous bone may be as dense as metal


def complete_skull(scan: Volume, settings: CompleteSettings, weights: Weights) -> Job[CoarseSkull]:
    """Register the skull in a CT or mask, remove foreign bodies and estimate the lost bone."""
    yield Progress("Finding the skull", 0)
    dense, from_ct = bone_of(scan), is_ct(scan)
    mean_skull = torch.from_numpy(weights["mean_skull"]).float()
    pieces = Pieces.of(dense)
    skull, pose = _find_skull(pieces, Aligner(mean_skull))
    placed = Volume(mean_skull.numpy(), pose.head_to_lps @ COARSE_TO_HEAD)
    strays = pieces.strays(skull, placed, pose.lps_to_head)
    foreign = [_take_out(dense, strays.with_voxels(dilate(strays.voxels, 1)))]
    if from_ct:
        foreign += (_take_out(dense, metal, pose) for metal in metal_in(scan))
    del pieces, strays

    def run(device: torch.device) -> Job[CoarseSkull]:
        yield Progress("Spanning the defect", 0.3)
        model = Model.from_arrays(weights, device)
        inputs = NetworkInputs(model.mean_skull)
        bone = _coarse_bone(dense, pose, device)
        _check_skull_base(inputs, bone)
        profile, prior = inputs.profile(bone), ShapePrior(model.population)
        if (strands := find_strands(inputs, prior, profile)) is not None:
            foreign.append(_take_out(dense, placed.with_voxels(strands.cpu().numpy())))
            bone = _coarse_bone(dense, pose, device)
            profile = inputs.profile(bone)
        if profile.vault_share() < LEAST_VAULT_SHARE:
            raise InputError("Too little of the cranial vault is in the image to complete it.")
        yield Progress("Completing the skull", 0.5)
        estimate = estimate_lost(model.networks["complete"], inputs, prior, bone, profile)
        band = read_chart(estimate.uncertainty[None], inputs.uv)[0] * model.band_scale
        if not estimate.lost.isfinite().all():  # which would otherwise read as an intact skull
            raise InputError("The skull could not be completed: the estimate is not finite.")
        fields = bone, estimate.lost, band * float(pose.size.mean())
        bone_share, lost_share, uncertainty = (placed.with_voxels(f.cpu().numpy()) for f in fields)
        points = np.concatenate(foreign)
        return CoarseSkull(
            dense,
            pose.lps_to_head,
            bone_share,
            lost_share,
            uncertainty,
            points,
            device.type,
            from_ct,
        )

    return (yield from on_device(settings.device, run))


def _find_skull(pieces: Pieces, aligner: Aligner) -> tuple[int, Pose]:
    """The largest piece that is a skull: a table or a head holder may be larger still."""
    reasons = []
    for label in np.argsort(-pieces.volumes_mm3)[:3]:
        if (volume_mm3 := pieces.volumes_mm3[label]) < SMALLEST_SKULL_MM3:
            reasons.append(f"its largest piece is only {volume_mm3 / 1000:.3g} cubic centimetres")
            break
        pose = aligner.align(pieces.points(label, POINTS))
        if pose.likeness < LEAST_LIKENESS:
            reasons.append("in no pose does it have a skull's shape")
        elif not SIZES[0] < (size := pose.size.mean()) < SIZES[1]:
            reasons.append(f"it is {size:.2g} times an adult's size, so check the voxel spacing")
        else:
            return int(label), pose
    raise InputError(f"This is not a human skull: {reasons[0]}.")


def _check_skull_base(inputs: NetworkInputs, bone: torch.Tensor) -> None:
    """Any hollow shell resembles a vault. One that reaches down to the base must have a base."""
    height = inputs.points[..., 2]
    base = (inputs.mean_skull > 0.5) & (inputs.points[..., 0].abs() < 40) & (inputs.radius < 62)
    base &= height < ORBIT_ROOF_MM
    if (bone[height < height[base].min()] > 0.5).any() and bone[base].mean() < LEAST_BASE_SHARE:
        raise InputError("This is not a human skull: it has a vault's shape, but no skull base.")


def _take_out(bone: Volume, region: Volume, above_jaw_of: Pose | None = None) -> np.ndarray:
    """Clear the bone within a region, in place, and return its voxels' LPS centres."""
    if not region.voxels.any():
        return np.empty((0, 3))
    corners = grids.corners(region.crop(bounding_box(region.voxels)))
    near = bone.crop(grids.box_around(bone, corners, 3))
    taken = []
    for k in range(len(near.voxels)):
        plane = near.crop((slice(k, k + 1), slice(None), slice(None)))
        points = plane.centres(plane.voxels)
        ijk = np.rint(region.to_ijk(points)).astype(int)
        inside = ((ijk >= 0) & (ijk < region.voxels.shape[::-1])).all(1)
        inside[inside] = region.voxels[tuple(ijk[inside].T[::-1])]
        if above_jaw_of:
            inside &= transform_points(above_jaw_of.lps_to_head, points)[:, 2] > METAL_FLOOR_MM
        plane.voxels[plane.voxels.copy()] = ~inside
        taken.append(points[inside].astype(np.float32))
    return np.concatenate(taken)


def _coarse_bone(bone: Volume, pose: Pose, device: torch.device) -> torch.Tensor:
    head = grids.empty_grid(COARSE_SHAPE, pose.head_to_lps @ COARSE_TO_HEAD)
    near = bone.crop(grids.box_around(bone, grids.corners(head), 0))
    near = interpolate_slices(near.crop(bounding_box(near.voxels, 4)))
    occupancy = smooth_occupancy(Volume(near.voxels, pose.lps_to_head @ near.ijk_to_lps), device)
    return occupancy.on_grid(COARSE_SHAPE, COARSE_TO_HEAD)[0]
