"""The bone stage: find the skull in a scan, its pose, and what is not a part of it."""

from itertools import chain

import numpy as np
import torch

from neural_anatomy.core import grids
from neural_anatomy.core.hounsfield import is_ct
from neural_anatomy.core.volume import Volume, bounding_box, transform_points
from neural_anatomy.errors import InputError
from neural_anatomy.progress import Job, Progress
from skull_rearrange.bone.alignment import POINTS, Aligner, Pose
from skull_rearrange.bone.catheters import without_catheters
from skull_rearrange.bone.hardware import without_hardware
from skull_rearrange.bone.head_frame import COARSE_TO_HEAD
from skull_rearrange.bone.head_pose import ADVICE, header_faults, slice_axis
from skull_rearrange.bone.head_search import head_boxes
from skull_rearrange.bone.morphology import dilate
from skull_rearrange.bone.scanned_bone import ScannedBone, SetAside, no_points
from skull_rearrange.bone.segmentation import Pieces, bone_fraction, bone_of
from skull_rearrange.settings import BoneSettings

SMALLEST_SKULL_MM3 = 30_000
SIZES = (0.55, 1.35)  # of the mean adult head: from a newborn's to a very large one
LEAST_LIKENESS = 0.42
USUAL_LIKENESS = 0.54  # below this, a wrong slice spacing may have misled the registration
CLEAR_GAIN = 0.05  # in likeness
LARGEST_HEAD_MM = 300  # bone that spans more than this is searched for the head
STATED_SLICE_MM, THICKEST_SLICE_MM = 1.25, 3.0


def find_bone(
    scan: Volume, mean_skull: np.ndarray, settings: BoneSettings | None = None
) -> Job[ScannedBone]:
    """Segment the skull in a CT or mask, register it, and set foreign bodies aside.

    Args:
        scan: A mask, or a CT in Hounsfield units, of the head or of more.
        mean_skull: (z, y, x) on the coarse grid: the share of the population with bone there.
        settings: A CT's threshold, and whether the header is known to be right.
    """
    yield Progress("Finding the skull", 0)
    settings = settings or BoneSettings()
    threshold_hu, placed = settings.threshold_hu, torch.from_numpy(mean_skull).float()
    mask, from_ct = bone_of(scan, threshold_hu=threshold_hu), is_ct(scan)
    box, pieces, skull, pose = _find_head(mask, Aligner(placed))
    head = mask.crop(box)  # a view, through which the mask is changed
    for axis, side in enumerate(box):
        planes = mask.voxels.swapaxes(0, axis)
        planes[: side.start] = planes[side.stop :] = False

    hardware = catheters = no_points()
    if from_ct:
        yield Progress("Telling metal from bone", 0.6)
        ct = head.with_voxels(scan.voxels[box].copy())
        catheters = without_catheters(ct, pose.lps_to_head, threshold_hu)
        hardware = without_hardware(ct, pose.lps_to_head, threshold_hu)
        if len(hardware) or len(catheters):  # what they held to the skull is now loose
            np.greater_equal(ct.voxels, threshold_hu, out=head.voxels)
            on_skull, pieces = pieces.points(skull, 100), Pieces.of(head)
            skull = pieces.label_at(on_skull)
    strays = pieces.strays(
        skull, Volume(placed.numpy(), pose.head_to_lps @ COARSE_TO_HEAD), pose.lps_to_head
    )
    loose = take_out(head, strays.with_voxels(dilate(strays.voxels, 1)))
    fraction = bone_fraction(ct, head.voxels, threshold_hu) if from_ct else None

    warnings, failures = [], []
    for fault in header_faults(pose.lps_to_head, scan):
        if settings.trust_header:
            warnings.append(f"{fault} You have said that the header is right.")
        else:
            failures.append(f"{fault} {ADVICE}")
    slice_mm = round(scan.slice_mm, 2)
    if slice_mm > THICKEST_SLICE_MM:
        failures.append(f"Slices of {slice_mm:g} mm are too thick for a part: 3 mm is the limit.")
    elif slice_mm > STATED_SLICE_MM:
        warnings.append(f"Slices of {slice_mm:g} mm, over 1.25 mm, make the rim less exact.")
    set_aside = SetAside(hardware, loose, catheters)
    return ScannedBone(
        mask, pose.lps_to_head, from_ct, set_aside, fraction, tuple(warnings), tuple(failures)
    )


def _find_head(bone: Volume, aligner: Aligner) -> tuple[tuple[slice, ...], Pieces, int, Pose]:
    """The box that holds the head, the pieces of bone in it, the skull's label, and its pose."""
    whole = bounding_box(bone.voxels, 2)
    is_large = max(bone.spacing[::-1] * bone.voxels[whole].shape) > LARGEST_HEAD_MM
    refusals = []
    # A small child's head, neck and shoulders span no more than an adult's head.
    for box in head_boxes(bone) if is_large else chain([whole], head_boxes(bone)):
        if bone.voxels[box].any():
            pieces = Pieces.of(bone.crop(box))
            try:
                return box, pieces, *_find_skull(pieces, aligner, bone)
            except InputError as refusal:
                refusals.append(str(refusal))
    if is_large:  # a skull whose voxels are far too large is refused for its size
        pieces = Pieces.of(bone)
        return whole, pieces, *_find_skull(pieces, aligner, bone)
    raise InputError(refusals[0])


def _find_skull(pieces: Pieces, aligner: Aligner, bone: Volume) -> tuple[int, Pose]:
    """The largest piece that is a skull: a table or a head holder may be larger still."""
    reasons = []
    for label in np.argsort(-pieces.volumes_mm3)[:3]:
        if (volume_mm3 := pieces.volumes_mm3[label]) < SMALLEST_SKULL_MM3:
            reasons.append(f"its largest piece is only {volume_mm3 / 1000:.3g} cubic centimetres")
            break
        pose = _best_pose(pieces.points(label, POINTS), aligner, bone)
        if pose.likeness < LEAST_LIKENESS:
            reasons.append("in no pose does it have a skull's shape")
        elif not SIZES[0] < (size := pose.size.mean()) < SIZES[1]:
            reasons.append(f"it is {size:.2g} times an adult's size, so check the voxel spacing")
        else:
            return int(label), pose
    raise InputError(f"This is not a human skull: {reasons[0]}.")


def _best_pose(points: np.ndarray, aligner: Aligner, bone: Volume) -> Pose:
    """Register LPS points (n, 3). A poor fit is tried again with other spacings of the slices."""
    pose = aligner.align(points)
    for factor in (0.72, 1.4):
        if pose.likeness >= USUAL_LIKENESS:
            break
        respaced = bone.ijk_to_lps * np.where(np.arange(4) == slice_axis(bone), factor, 1)
        stretch = respaced @ np.linalg.inv(bone.ijk_to_lps)
        other = aligner.align(transform_points(stretch, points), any_pose=False)
        if other.likeness > pose.likeness + CLEAR_GAIN:
            pose = Pose(other.lps_to_head @ stretch, other.likeness)
    return pose


def take_out(bone: Volume, region: Volume) -> np.ndarray:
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
        plane.voxels[plane.voxels.copy()] = ~inside
        taken.append(points[inside].astype(np.float32))
    return np.concatenate(taken)
