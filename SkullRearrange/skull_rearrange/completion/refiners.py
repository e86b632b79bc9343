"""The four methods of upsampling the coarse skull: learned, spline, hash and kdtree."""

from collections.abc import Callable

import numpy as np
import torch

from neural_anatomy.core import grids
from neural_anatomy.core.devices import on_device
from neural_anatomy.core.volume import Volume, bounding_box, transform_points
from neural_anatomy.errors import InputError
from neural_anatomy.progress import Job, Progress
from skull_rearrange.bone.head_frame import FINE_MM
from skull_rearrange.bone.segmentation import bone_of
from skull_rearrange.completion.coarse_skull import CoarseSkull
from skull_rearrange.completion.prepared import prepared
from skull_rearrange.completion.rearrange import rearrange, upsample
from skull_rearrange.completion.synthesis.pyramid import climb_pyramid, resize, template_levels
from skull_rearrange.completion.weights import Weights
from skull_rearrange.settings import RefineSettings

TEMPLATE_REACH_MM = 125  # half the side of the cube that is read, from the template's top down

# From fine bone (z, y, x) and the coarse shares of bone and lost bone (2, z, y, x),
# to the whole skull and the lost bone on the fine grid (2, z, y, x).
Refiner = Callable[[np.ndarray, np.ndarray], Job[np.ndarray]]


def choose_refiner(
    coarse: CoarseSkull, settings: RefineSettings, weights: Weights, template: Volume | None
) -> Refiner:
    """The upsampling method that `settings.refine` names.

    Hash and kdtree match patches against `template`, a CT or mask of a skull, or against the
    patient's own bone if it is None. The other methods refuse a template.
    """

    def learned(bone: np.ndarray, shares: np.ndarray) -> Job[np.ndarray]:
        return on_device(
            "cpu" if coarse.device == "cpu" else "auto",
            lambda device: rearrange(prepared(weights, device).model, bone, shares),
        )

    def spline(bone: np.ndarray, shares: np.ndarray) -> Job[np.ndarray]:
        yield Progress("Interpolating", 0)
        return _subtract(resize(shares.sum(0), bone.shape, 3), bone, shares)

    def synthesis(bone: np.ndarray, shares: np.ndarray) -> Job[np.ndarray]:
        yield Progress("Synthesising", 0)
        completed = climb_pyramid(shares.sum(0), bone.shape, levels, settings.refine)
        return _subtract(completed, bone, shares)

    if settings.refine in ("learned", "spline"):
        if template is not None:
            raise InputError("A template is used only where refine is hash or kdtree.")
        return learned if settings.refine == "learned" else spline
    source = coarse.scanned.mask if template is None else bone_of(template, "template")
    levels = template_levels(
        fine_template(source, coarse.scanned.lps_to_head), settings.neighbourhood
    )
    return synthesis


def fine_template(bone: Volume, lps_to_head: np.ndarray) -> np.ndarray:
    """A skull's mask with the fine grid's axes and voxel size."""
    bone = bone.crop(bounding_box(bone.voxels))
    corners = transform_points(lps_to_head, grids.corners(bone))
    middle = corners.mean(0)
    middle[2] = corners[:, 2].max() - TEMPLATE_REACH_MM
    corners = corners.clip(middle - TEMPLATE_REACH_MM, middle + TEMPLATE_REACH_MM)
    grid = grids.grid_around(corners, np.eye(3), FINE_MM, 2)
    fine = grids.resample(Volume(bone.voxels, lps_to_head @ bone.ijk_to_lps), grid).voxels > 0.5
    if not fine.any():
        raise InputError("The template holds no skull.")
    return np.ascontiguousarray(fine[bounding_box(fine, 3)])


def _subtract(completed: np.ndarray, bone: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The whole skull and the lost bone, without the slivers that lie on sound bone."""
    coarse_bone, coarse_lost = upsample(torch.from_numpy(shares)).numpy()
    within = (2 * coarse_lost / (coarse_bone + coarse_lost + 1e-3)).clip(0, 1)
    missing = np.minimum(np.minimum(completed, 1 - bone), within).clip(0, 1)
    return np.stack([np.maximum(completed * within, missing + bone).clip(0, 1), missing])
