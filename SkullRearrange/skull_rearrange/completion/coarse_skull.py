"""What the complete stage hands to the refine stage. Needs no torch."""

from dataclasses import dataclass

import numpy as np

from neural_anatomy.core.volume import Volume


@dataclass(frozen=True, eq=False)
class CoarseSkull:
    """The patient's bone and pose, with the fractions of bone and lost bone in each 2 mm voxel."""

    bone: Volume  # bool, on the input's grid, without anything foreign
    lps_to_head: np.ndarray
    # Float32, on one grid of about 2 mm that follows the head's frame.
    bone_share: Volume
    lost_share: Volume
    uncertainty: Volume  # mm: half the 90% band of the outer surface
    foreign: np.ndarray  # the LPS centres of the voxels that were taken out of the bone
    device: str
    from_ct: bool
