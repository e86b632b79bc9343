"""From a mask or a CT to bone, and telling the skull from what merely lies near it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from neural_anatomy.core import grids
from neural_anatomy.core.hounsfield import is_ct
from neural_anatomy.core.sampling import downsampled, values_at
from neural_anatomy.core.volume import Volume, bounding_box, slabs, transform_points
from neural_anatomy.errors import InputError
from skull_rearrange.bone.morphology import dilate

BONE_HU = 200
METAL_HU = 2800
BLOOM_MM = 1.0  # how far metal's glow passes for bone
PIECE_STEP_MM = 1.0
ATTACHED_MM = 3  # a fragment this near the skull is taken as a part of it
SMALLEST_FLAP_MM3 = 8000


def bone_of(scan: Volume, role: str = "image") -> Volume:
    """A CT's voxels that are as dense as bone, or a mask's filled voxels."""
    voxels = scan.voxels
    if is_ct(scan):
        dense = voxels >= BONE_HU
        if not dense.any():
            raise InputError(f"The {role} holds no skull: nothing in it reaches {BONE_HU} HU.")
        return scan.with_voxels(dense)
    low, high = float(voxels.min()), float(voxels.max())
    if low == high:
        raise InputError(f"The {role} holds no skull: every voxel is {low:g}.")
    filled = voxels > (low + high) / 2
    is_fraction = low >= 0 and high <= 1
    if not is_fraction and not all(((s == low) | (s == high)).all() for s in voxels):
        raise InputError(
            f"The {role} has several values from {low:g} to {high:g}, so it is neither a mask nor "
            "a CT in Hounsfield units: choose the skull's segment."
        )
    return scan.with_voxels(filled)


def metal_in(ct: Volume) -> Iterator[Volume]:
    """Small masks that together hold a CT's plates, screws and staples, with their glow."""
    reach = np.rint(BLOOM_MM / ct.spacing[::-1]).astype(int)
    for box in slabs(ct.voxels.shape, 2 * int(reach[0]) + 1):
        slab = ct.crop(box)
        if slab.voxels.max() >= METAL_HU:
            metal = slab.with_voxels(slab.voxels >= METAL_HU)
            metal = grids.padded(metal.crop(bounding_box(metal.voxels)), reach[::-1])
            yield metal.with_voxels(dilate(metal.voxels, reach))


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
        return self.labels.to_lps(np.stack(np.unravel_index(chosen, self.shares.shape)[::-1], 1))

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
