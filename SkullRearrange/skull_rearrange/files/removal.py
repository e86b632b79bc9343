"""What must come out of the patient, and what was set aside, as masks, volumes and sentences."""

from weakref import WeakKeyDictionary

import numpy as np

from neural_anatomy.core import grids
from neural_anatomy.core.sampling import array_indices
from neural_anatomy.core.volume import Volume, transform_points
from neural_anatomy.files.drawing import Colour
from skull_rearrange.bone.head_frame import within_vault
from skull_rearrange.bone.scanned_bone import ScannedBone
from skull_rearrange.checks.design import Design
from skull_rearrange.completion.repair import Repair

TO_REMOVE_COLOUR: Colour = (150, 215, 50)
SET_ASIDE_COLOUR: Colour = (40, 190, 190)


def to_remove(design: Design) -> np.ndarray:
    """The LPS centres (n, 3) of the voxels that are resected, or in any part's way."""
    resected = (one.removed for one in design.repair.set_aside.resections)
    points = [mask.centres(mask.voxels) for mask in resected]
    return np.concatenate([np.empty((0, 3)), *points, *(i.part.to_remove for i in design.implants)])


def set_aside(repair: Repair | ScannedBone) -> dict[str, np.ndarray]:
    """LPS points (n, 3) by kind. Loose things outside the vault, such as a holder, are left out."""
    found = repair.set_aside
    loose = found.loose[within_vault(transform_points(repair.lps_to_head, found.loose))]
    return {"hardware": found.hardware, "catheters": found.catheters, "loose": loose}


def all_set_aside(repair: Repair | ScannedBone) -> np.ndarray:
    """The LPS points (n, 3) of `set_aside`, of every kind."""
    return np.concatenate(list(set_aside(repair).values()))


def mask_of(points: np.ndarray, grid: Volume) -> Volume:
    """A bool mask of the voxels of a grid whose LPS centres (n, 3) are given."""
    voxels = np.zeros(grid.voxels.shape, bool)
    kji = np.rint(array_indices(grid, points)).astype(int)
    voxels.ravel()[np.ravel_multi_index(kji, voxels.shape, "clip")] = True
    return grid.with_voxels(voxels)


def tight_mask_of(points: np.ndarray, grid: Volume) -> Volume | None:
    """`mask_of` on the crop of the grid that holds the points, or None without points."""
    return mask_of(points, grid.crop(grids.box_around(grid, points, 1))) if len(points) else None


_masks: WeakKeyDictionary[Design, Volume | None] = WeakKeyDictionary()


def removal_mask(design: Design) -> Volume | None:
    """`tight_mask_of` all that must come out. It is made once, for every picture and sentence."""
    if design not in _masks:
        _masks[design] = tight_mask_of(to_remove(design), design.repair.bone)
    return _masks[design]


def removal_mm3(design: Design) -> float:
    """The volume of all that must come out."""
    return _filled_mm3(removal_mask(design))


def volume_mm3(points: np.ndarray, grid: Volume) -> float:
    """The volume of the voxels with these LPS centres (n, 3), each counted once."""
    return _filled_mm3(tight_mask_of(points, grid))


def _filled_mm3(mask: Volume | None) -> float:
    return np.count_nonzero(mask.voxels) * mask.voxel_mm3 if mask else 0.0


def removal_sentence(design: Design) -> str:
    """Says how much must come out, or is empty."""
    if not (mm3 := removal_mm3(design)):
        return ""
    return f"{_amount(mm3)} of bone or metal (green) must come out before the part goes in."


def set_aside_sentence(repair: Repair) -> str:
    """Lists what the scan shows as dense but was not taken as bone, or is empty."""
    names = {"hardware": "metal with its glow", "catheters": "catheter", "loose": "loose pieces"}
    listed = [
        f"{_amount(len(points) * repair.bone.voxel_mm3)} of {names[kind]}"
        for kind, points in set_aside(repair).items()
        if len(points)
    ]
    return f"Set aside as not the skull (turquoise): {', '.join(listed)}." if listed else ""


def _amount(mm3: float) -> str:
    return f"{mm3 / 1000:.1f} ml" if mm3 >= 100 else f"{np.ceil(mm3):.0f} cubic mm"
