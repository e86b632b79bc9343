"""From a mask or a CT to bone, and telling the skull from what merely lies near it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from neural_anatomy.core.volume import Volume, bounding_box, transform_points
from neural_anatomy.errors import InputError
from skull_rearrange.core.filters import dilate
from skull_rearrange.jobs import grids

BONE_HU = 200
METAL_HU = 2800
BLOOM_MM = 1.0  # how far metal's glow passes for bone
PIECE_STEP_MM = 1.0
ATTACHED_MM = 3  # a fragment this near the skull is taken as a part of it
SMALLEST_FLAP_MM3 = 8000


def is_ct(scan: Volume) -> bool:
    return bool(scan.voxels.min() < -500 and scan.voxels.max() > BONE_HU)


def bone_of(scan: Volume) -> Volume:
    """A CT's voxels that are as dense as bone, or a mask's filled voxels."""
    voxels = scan.voxels
    low, high = float(voxels.min()), float(voxels.max())
    if low == high:
        raise InputError(f"The image holds no skull: every voxel is {low:g}.")
    if is_ct(scan):
        return scan.with_voxels(voxels >= BONE_HU)
    filled = voxels > (low + high) / 2
    is_fraction = low >= 0 and high <= 1
    if not is_fraction and not all(((s == low) | (s == high)).all() for s in voxels):
        raise InputError(
            f"The image has several values from {low:g} to {high:g}, so it is neither a mask nor "
            "a CT in Hounsfield units: choose the skull's segment."
        )
    return scan.with_voxels(filled)


def metal_in(scan: Volume) -> np.ndarray | None:
    """Plates, screws and staples with their glow, if the scan is a CT that has any."""
    if scan.voxels.max() < METAL_HU or not is_ct(scan):
        return None
    return dilate(scan.voxels >= METAL_HU, np.rint(BLOOM_MM / scan.spacing[::-1]).astype(int))


@dataclass(frozen=True, eq=False)
class Pieces:
    """The bone's connected pieces, on a grid of about 1 mm."""

    labels: Volume
    shares: np.ndarray
    volumes_mm3: np.ndarray  # by label; 0 for the background

    @classmethod
    def of(cls, bone: Volume) -> "Pieces":
        blocks = grids.binned(bone.crop(bounding_box(bone.voxels)), PIECE_STEP_MM)
        filled = blocks.voxels > 0
        labels = ndimage.label(filled)[0]
        volumes_mm3 = np.bincount(labels[filled], blocks.voxels[filled]) * blocks.voxel_mm3
        return cls(blocks.with_voxels(labels), blocks.voxels, volumes_mm3)

    def points(self, label: int, count: int) -> np.ndarray:
        """A repeatable sample of a piece in LPS, even by volume, in random order."""
        indices = np.flatnonzero(self.labels.voxels == label)
        shares = self.shares.ravel()[indices].astype(float)
        chosen = np.random.default_rng(0).choice(indices, count, p=shares / shares.sum())
        return self.labels.to_lps(np.stack(np.unravel_index(chosen, self.shares.shape)[::-1], 1))

    def strays(self, skull: int, mean_skull: Volume, lps_to_head: np.ndarray) -> Volume:
        """The pieces around the vault that are neither skull nor a bone flap in its place."""
        labels = self.labels.voxels
        others = (labels > 0) & (labels != skull)
        owners, points = labels[others], grids.voxel_centres(self.labels, others)
        counts = np.bincount(owners, minlength=len(self.volumes_mm3)).clip(1)

        def mean(values: np.ndarray) -> np.ndarray:
            return np.bincount(owners, values, len(counts)) / counts

        x, y, z = transform_points(lps_to_head, points).T
        in_face_or_neck = mean((z < -35) & (y < 60) & (np.abs(x) < 70)) > 0.8
        in_place = mean(grids.values_at(mean_skull, points)) > 0.25
        reach = np.rint(ATTACHED_MM / self.labels.spacing[::-1]).astype(int)
        attached = mean(dilate(labels == skull, reach)[others]) > 0.1
        stray = ~(in_face_or_neck | attached | in_place & (self.volumes_mm3 > SMALLEST_FLAP_MM3))
        stray[[0, skull]] = False
        return self.labels.with_voxels(stray[labels])
