"""The head's soft tissue and its grey values, from its CT."""

import numpy as np

from neural_anatomy.core import grids
from neural_anatomy.core.hounsfield import check_hounsfield, is_ct
from neural_anatomy.core.sampling import downsampled, values_at
from neural_anatomy.core.volume import Volume, bounding_box
from neural_anatomy.errors import InputError

TISSUE_HU = -300  # between air and fat
TISSUE_STEP_MM = 1.0
GREY_WINDOW_HU = (-300, 2000)
GREY_STEP_MM = 0.8
GREY_MARGIN_MM = 15.0
LEAST_BONE_HU = 100
LEAST_MATCH = 0.8  # share of the skull's mask that is bone in the CT


def soft_tissue_of(ct: Volume, bone: Volume) -> Volume:
    """A bool mask, on a grid of about 1 mm, of all that is denser than air in a CT.

    Raises InputError unless the CT is in Hounsfield units and matches the mask `bone`.
    """
    check_hounsfield(ct, "the CT")
    if not is_ct(ct):
        raise InputError("The CT is not in Hounsfield units: it needs both air and bone.")
    sparse = bone.crop((slice(None, None, 4),) * 3)
    if np.mean(values_at(ct, sparse.centres(sparse.voxels)) > LEAST_BONE_HU) < LEAST_MATCH:
        raise InputError("The CT does not show bone where the skull is: give the skull's own CT.")
    share = downsampled(ct, TISSUE_STEP_MM, above=TISSUE_HU)
    tissue = share.with_voxels(share.voxels > 0.5)
    return tissue.crop(bounding_box(tissue.voxels, 1))


def greys_of(ct: Volume, bone: Volume) -> Volume:
    """The CT around the mask `bone`, in a bone window as uint8, small enough to be stored."""
    corners = grids.corners(bone.crop(bounding_box(bone.voxels)))
    head = downsampled(ct.crop(grids.box_around(ct, corners, GREY_MARGIN_MM)), GREY_STEP_MM)
    low, high = GREY_WINDOW_HU
    greys = head.voxels  # worked on in place, since it is large
    greys -= low
    greys *= 255 / (high - low)
    return head.with_voxels(greys.clip(0, 255, out=greys).astype(np.uint8))
