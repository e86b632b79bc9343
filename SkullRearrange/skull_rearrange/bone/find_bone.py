"""The bone stage: find the skull in a scan, its pose, and what is not a part of it."""

import numpy as np
import torch

from neural_anatomy.core import grids
from neural_anatomy.core.hounsfield import is_ct
from neural_anatomy.core.volume import Volume, bounding_box, transform_points
from neural_anatomy.errors import InputError
from neural_anatomy.progress import Job, Progress
from skull_rearrange.bone.alignment import POINTS, Aligner, Pose
from skull_rearrange.bone.head_frame import COARSE_TO_HEAD
from skull_rearrange.bone.morphology import dilate
from skull_rearrange.bone.scanned_bone import ScannedBone, SetAside, no_points
from skull_rearrange.bone.segmentation import Pieces, bone_of, metal_in

SMALLEST_SKULL_MM3 = 30_000
SIZES = (0.55, 1.35)  # of the mean adult head: from a newborn's to a very large one
LEAST_LIKENESS = 0.42
METAL_FLOOR_MM = -30  # below this, teeth and the petrous bone may be as dense as metal
STATED_SLICE_MM, THICKEST_SLICE_MM = 1.25, 3.0


def find_bone(scan: Volume, mean_skull: np.ndarray) -> Job[ScannedBone]:
    """Segment the skull in a CT or mask, register it, and set foreign bodies aside.

    Args:
        scan: A mask, or a CT in Hounsfield units.
        mean_skull: (z, y, x) on the coarse grid: the share of the population with bone there.
    """
    yield Progress("Finding the skull", 0)
    dense, from_ct = bone_of(scan), is_ct(scan)
    placed = torch.from_numpy(mean_skull).float()
    pieces = Pieces.of(dense)
    skull, pose = _find_skull(pieces, Aligner(placed))
    strays = pieces.strays(
        skull, Volume(placed.numpy(), pose.head_to_lps @ COARSE_TO_HEAD), pose.lps_to_head
    )
    loose = take_out(dense, strays.with_voxels(dilate(strays.voxels, 1)))
    metal = [take_out(dense, each, pose) for each in metal_in(scan)] if from_ct else []
    set_aside = SetAside(np.concatenate([no_points(), *metal]), loose)
    warnings, failures = [], []
    slice_mm = round(float(scan.spacing.max()), 2)
    if slice_mm > THICKEST_SLICE_MM:
        failures.append(f"Slices of {slice_mm:g} mm are too thick for a part: 3 mm is the limit.")
    elif slice_mm > STATED_SLICE_MM:
        warnings.append(f"Slices of {slice_mm:g} mm, over 1.25 mm, make the rim less exact.")
    return ScannedBone(
        dense, pose.lps_to_head, from_ct, set_aside, None, tuple(warnings), tuple(failures)
    )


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


def take_out(bone: Volume, region: Volume, above_jaw_of: Pose | None = None) -> np.ndarray:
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
