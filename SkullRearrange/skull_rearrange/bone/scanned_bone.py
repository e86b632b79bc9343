"""What the bone stage hands to the completion. Needs no torch."""

from dataclasses import dataclass, field

import numpy as np

from neural_anatomy.core.volume import Volume
from skull_rearrange.bone.cut import Cut


def no_points() -> np.ndarray:
    """An empty list of points, of shape (0, 3)."""
    return np.empty((0, 3), np.float32)


@dataclass(frozen=True, eq=False)
class Resection:
    """One planned cut, and what it takes out. Both volumes are crops of the input's grid."""

    cut: Cut
    removed: Volume  # bool: the bone, loose pieces and hardware that come out
    present: Volume  # as `ScannedBone.fraction`: all that is there before the cut, metal included
    saw_mm: float  # the width of the saw's cut


@dataclass(frozen=True, eq=False)
class SetAside:
    """What is dense but not the skull that stays. Each array is the LPS centres of its voxels."""

    hardware: np.ndarray = field(default_factory=no_points)  # plates, screws, staples and mesh
    loose: np.ndarray = field(default_factory=no_points)  # islands of bone, wires, a head holder
    catheters: np.ndarray = field(default_factory=no_points)  # these stay, and get a notch
    resections: tuple[Resection, ...] = ()


@dataclass(frozen=True, eq=False)
class ScannedBone:
    """The patient's skull as scanned, and the head's pose."""

    mask: Volume  # bool, on the input's grid, without what was set aside
    lps_to_head: np.ndarray  # see `head_frame`
    from_ct: bool
    set_aside: SetAside = field(default_factory=SetAside)
    # From a CT, or once it is resected: how much of each voxel is bone, as uint8 with 255 for all
    # of it, on a crop of the input's grid. Its half level is the bone's surface, between voxels.
    fraction: Volume | None = None
    warnings: tuple[str, ...] = ()
    failures: tuple[str, ...] = ()  # reasons why no part from this scan may pass
