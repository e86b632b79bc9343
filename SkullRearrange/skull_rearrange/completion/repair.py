"""What the complete and refine stages hand to the shape stage. Needs no torch."""

from dataclasses import dataclass, field

import numpy as np

from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume
from skull_rearrange.bone.scanned_bone import SetAside

PATH_MM = 30.0  # this far out, a part is free of the skull and can be moved any way


@dataclass(frozen=True, eq=False)
class Defect:
    """One region of lost bone. Its fields are float32 from 0 to 1, with the surface at 0.5."""

    missing: Volume  # the lost bone
    completed: Volume  # the lost bone and the bone around it, with no seam between them
    area_mm2: float
    volume_mm3: float
    side: str  # "left", "right" or "midline"
    uncertainty: Volume | None = None  # mm: half the 90% band of the outer surface, on its own grid


@dataclass(frozen=True, eq=False)
class EditedDefect(Defect):
    """A defect from the user's own mask."""

    # LPS points of lost bone that the user erased. The part does not close over them again.
    erased: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))


@dataclass(frozen=True, eq=False)
class Repair:
    """A completed skull: the patient's bone, its defects and the head's pose."""

    bone: Volume  # bool, on the input's grid: the patient's own bone
    missing_bone: Volume  # bool, on the input's grid: every defect's lost bone
    defects: tuple[Defect, ...]  # largest first
    # Takes LPS to the head's frame: x left, y back, z up, origin in the middle of the cranial
    # cavity, scaled along each axis to the mean head. The plane x = 0 is the midline.
    lps_to_head: np.ndarray
    device: str = "cpu"
    warnings: tuple[str, ...] = ()
    failures: tuple[str, ...] = ()  # reasons why no part from this scan may pass
    small_gaps: tuple[Defect, ...] = ()  # such as burr holes: listed, but not in `missing_bone`
    set_aside: SetAside = field(default_factory=SetAside)
    bone_fraction: Volume | None = None  # as `ScannedBone.fraction`
    # Zones from 0 to 1 on a coarse grid, or None where there is no such bone. The first holds all
    # the bone that has changed since surgery, and so had no say in the contour: a thinned or heaped
    # rim, and new bone. The second holds only the new bone, which may be removed.
    remodelled: Volume | None = None
    new_bone: Volume | None = None

    def is_remodelled(self, points: np.ndarray) -> np.ndarray:
        """Whether LPS points (..., 3) lie in the zone of remodelled bone."""
        if self.remodelled is None:
            return np.zeros(points.shape[:-1], bool)
        return values_at(self.remodelled, points) > 0.5
