"""Telling a CT from other images."""

from neural_anatomy.core.volume import Volume, slabs

FAT_HU = -30


def is_ct(scan: Volume) -> bool:
    """Whether a volume is in Hounsfield units.

    A CT holds fat or air, whereas MR, PET and masks have no values well below zero. The first
    slab nearly always settles it.
    """
    voxels = scan.voxels
    if voxels.dtype.kind in "bu":
        return False
    return any(voxels[box].min() < FAT_HU for box in slabs(voxels.shape))
