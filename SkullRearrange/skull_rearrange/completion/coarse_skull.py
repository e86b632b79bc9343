"""What the complete stage hands to the refine stage. Needs no torch."""

from dataclasses import dataclass

from neural_anatomy.core.volume import Volume
from skull_rearrange.bone.scanned_bone import ScannedBone


@dataclass(frozen=True, eq=False)
class CoarseSkull:
    """The patient's bone and pose, with the fractions of bone and lost bone in each 2 mm voxel."""

    scanned: ScannedBone
    # Float32, on one grid of about 2 mm that follows the head's frame.
    bone_share: Volume  # without the remodelled bone
    lost_share: Volume  # with what that bone once was
    uncertainty: Volume  # mm: half the 90% band of the outer surface
    remodelled: Volume  # see `Repair`
    new_bone: Volume
    device: str
