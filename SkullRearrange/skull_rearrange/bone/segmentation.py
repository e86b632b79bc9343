"""From a mask or a CT to bone, and telling the skull from what merely lies near it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from neural_anatomy.core.hounsfield import check_hounsfield, is_ct
from neural_anatomy.core.sampling import downsampled, values_at
from neural_anatomy.core.threads import map_in_threads
from neural_anatomy.core.volume import Volume, bounding_box, slabs, transform_points
from neural_anatomy.errors import InputError
from skull_rearrange.bone.morphology import dilate
from skull_rearrange.settings import BONE_HU

NOT_IN_HU = "If it is a CT, its values may be shifted, scaled or windowed."
THREADS = 2
PIECE_STEP_MM = 1.0
ATTACHED_MM = 3  # a fragment this near the skull is taken as a part of it
SMALLEST_FLAP_MM3 = 8000


def bone_of(scan: Volume, role: str = "image", threshold_hu: int = BONE_HU) -> Volume:
    """A CT's voxels that are as dense as bone, or a mask's filled voxels."""
    check_hounsfield(scan, f"the {role}")
    voxels = scan.voxels
    if is_ct(scan):
        dense = voxels >= threshold_hu
        if not dense.any():
            raise InputError(
                f"The {role} holds no skull: nothing in it reaches {threshold_hu} HU. {NOT_IN_HU}"
            )
        return scan.with_voxels(dense)
    low, high = float(voxels.min()), float(voxels.max())
    if low == high:
        raise InputError(f"The {role} holds no skull: every voxel is {low:g}.")
    middle = (low + high) / 2
    filled = voxels > (middle if voxels.dtype.kind == "f" else math.floor(middle))  # no conversion
    is_fraction = low >= 0 and high <= 1
    if not is_fraction and not all(((s == low) | (s == high)).all() for s in voxels):
        raise InputError(
            f"The {role} has several values from {low:g} to {high:g}, so it is neither a mask nor "
            "a CT in Hounsfield units: choose the skull's segment. " + NOT_IN_HU
        )
    return scan.with_voxels(filled)


def bone_fraction(ct: Volume, bone: np.ndarray, threshold_hu: float) -> Volume:
    """How much of each voxel is bone, as uint8, with the half level where the CT crosses over.

    Args:
        ct: Hounsfield units.
        bone: Bool [k, j, i]: those of the voxels that reach the threshold which are bone.
        threshold_hu: Where bone begins.
    """
    fraction, (_, height, width) = np.empty(bone.shape, np.uint8), bone.shape
    strides = (1, width, width * height)

    def fill(slab: tuple[slice, ...]) -> None:
        first = max(slab[0].start - 1, 0)  # with a plane to either side
        hu, is_bone = (each[first : slab[0].stop + 1].ravel() for each in (ct.voxels, bone))
        at_surface = np.zeros_like(is_bone)
        for stride in strides:
            differs = is_bone[stride:] != is_bone[:-stride]
            at_surface[stride:] |= differs
            at_surface[:-stride] |= differs
        indices = np.flatnonzero(at_surface)

        def excess_hu(at: np.ndarray) -> np.ndarray:
            excess = hu.take(at, mode="clip") - np.float32(threshold_hu)
            # What was set aside reads as far from bone.
            return np.where(is_bone.take(at, mode="clip") == (excess >= 0), excess, -threshold_hu)

        # Both voxels of a crossing are scaled by the jump between them, which keeps its place.
        own, jump = excess_hu(indices), np.ones(len(indices), np.float32)
        for step in np.outer((-1, 1), strides).flat:
            other = excess_hu(indices + step)
            jump = np.maximum(jump, np.abs(other - own) * ((other >= 0) != (own >= 0)))
        shares = is_bone * np.uint8(255)
        was_set_aside = (hu[indices] >= threshold_hu) & ~is_bone[indices]
        shares[indices] = np.floor(128 + 128 * own / jump).clip(0, 255) * ~was_set_aside
        planes = shares.reshape(-1, height, width)[slab[0].start - first :]
        fraction[slab] = planes[: len(fraction[slab])]

    list(map_in_threads(fill, slabs(bone.shape), THREADS))
    return ct.with_voxels(fraction)


@dataclass(frozen=True, eq=False)
class Pieces:
    """The bone's connected pieces, on a grid of about 1 mm."""

    labels: Volume
    shares: np.ndarray
    volumes_mm3: np.ndarray  # by label; 0 for the background

    @classmethod
    def of(cls, bone: Volume) -> "Pieces":
        """Label the connected components of a bool bone mask."""
        blocks = downsampled(bone.crop(bounding_box(bone.voxels)), PIECE_STEP_MM)
        filled = blocks.voxels > 0
        labels = ndimage.label(filled)[0]
        volumes_mm3 = np.bincount(labels[filled], blocks.voxels[filled]) * blocks.voxel_mm3
        return cls(blocks.with_voxels(labels), blocks.voxels, volumes_mm3)

    def points(self, label: int, count: int) -> np.ndarray:
        """A repeatable sample of a piece in LPS, even by volume, in random order."""
        indices = np.flatnonzero(self.labels.voxels == label)
        shares = self.shares.ravel()[indices].astype(float)
        chosen = np.random.default_rng(0).choice(indices, count, p=shares / shares.sum())
        return self.labels.centres_at(chosen)

    def label_at(self, points: np.ndarray) -> int:
        """The piece on which most of some LPS points (n, 3) lie."""
        kji = np.rint(self.labels.to_ijk(points)).astype(int).T[::-1]
        labels = self.labels.voxels.take(np.ravel_multi_index(kji, self.shares.shape, "clip"))
        return int(np.bincount(labels[labels > 0]).argmax())

    def strays(self, skull: int, mean_skull: Volume, lps_to_head: np.ndarray) -> Volume:
        """The pieces around the vault that are neither skull nor a bone flap in its place."""
        labels = self.labels.voxels
        others = (labels > 0) & (labels != skull)
        owners, points = labels[others], self.labels.centres(others)
        counts = np.bincount(owners, minlength=len(self.volumes_mm3)).clip(1)

        def mean(values: np.ndarray) -> np.ndarray:
            return np.bincount(owners, values, len(counts)) / counts

        x, y, z = transform_points(lps_to_head, points).T
        in_face_or_neck = mean((z < -35) & (y < 60) & (np.abs(x) < 70)) > 0.8
        in_place = mean(values_at(mean_skull, points)) > 0.25
        reach = np.rint(ATTACHED_MM / self.labels.spacing[::-1]).astype(int)
        attached = mean(dilate(labels == skull, reach)[others]) > 0.1
        stray = ~(in_face_or_neck | attached | in_place & (self.volumes_mm3 > SMALLEST_FLAP_MM3))
        stray[[0, skull]] = False
        return self.labels.with_voxels(stray[labels])
