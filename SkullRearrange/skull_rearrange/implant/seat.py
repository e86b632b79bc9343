"""What a defect's parts share whatever their settings. It is worked out once for each repair."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from scipy import ndimage, special

from neural_anatomy.core.volume import Volume, bounding_box
from skull_rearrange.completion.repair import Defect, Repair
from skull_rearrange.implant.insertion import best_direction, frame_around
from skull_rearrange.implant.obstacles import Removable, bone_near, without
from skull_rearrange.implant.outer_surface import OuterSurface
from skull_rearrange.implant.radial_surface import MARGIN_MM, outer_surface

SAMPLE_POINTS = 20_000
SMOOTHING_MM = 1.15  # also drops walls thinner than about 1.6 mm
SMOOTHING_SLICES = 0.8  # of thick slices, whose stair steps are wider
MISSING_GAIN = 3  # lets the body reach into the bone, so that the clearance alone sets the rim
FAR_MM = 4.0  # fields are cut off at this distance outside


@dataclass(frozen=True, eq=False)
class Seat:
    """A defect's geometry for shaping: its outer surface, axes and smoothed lost bone."""

    surface: OuterSurface
    axes: np.ndarray  # unit rows: the part's length, its width and its removal direction
    lost_points: np.ndarray  # a sample of the lost bone
    body: Volume  # millimetres inside the lost bone, plus FAR_MM
    completed: Volume
    bone: Volume  # from `obstacles.bone_near`
    removable: Removable
    catheters: np.ndarray  # LPS points
    lps_to_head: np.ndarray


_seats: WeakKeyDictionary[Repair, dict[tuple[Defect, float], Seat | None]] = WeakKeyDictionary()


def seat_of(defect: Defect, repair: Repair, margin_mm: float = MARGIN_MM) -> Seat | None:
    """The cached seat of one of a repair's defects, or None if it holds no lost bone.

    Its surface reaches `margin_mm` beyond the lost bone.
    """
    known = _seats.setdefault(repair, {})
    if (defect, margin_mm) not in known:
        known[defect, margin_mm] = _find_seat(defect, repair, margin_mm)
    return known[defect, margin_mm]


def _find_seat(defect: Defect, repair: Repair, margin_mm: float) -> Seat | None:
    inside = defect.missing.centres(defect.missing.voxels > 0.5)
    if not len(inside):
        return None
    sample = np.random.default_rng(0).choice(inside, SAMPLE_POINTS)
    with ThreadPoolExecutor(1) as beside:
        body = beside.submit(_smooth_body, defect, repair.bone)
        bone = bone_near(repair, sample)
        surface = outer_surface(defect, repair, bone, inside, margin_mm)
    removable, centre = (
        Removable.around(repair, bone, surface),
        np.linalg.inv(repair.lps_to_head)[:3, 3],
    )
    axes = frame_around(best_direction(without(bone, removable.grown), sample, centre), sample)
    return Seat(
        surface,
        axes,
        sample,
        body.result(),
        defect.completed,
        bone,
        removable,
        repair.set_aside.catheters,
        repair.lps_to_head,
    )


def _smooth_body(defect: Defect, bone: Volume) -> Volume:
    """The lost bone without the slices' stair steps.

    Its faces come from the completed skull, so that they run level into the bone. Blurring the
    missing bone alone would round off the rim.
    """
    spacing = defect.missing.spacing
    # How long one of the scan's voxels is along each axis of the defect's grid.
    voxel_mm = np.abs((defect.missing.ijk_to_lps[:3, :3] / spacing).T @ bone.ijk_to_lps[:3, :3])
    sigma = (np.maximum(SMOOTHING_MM, SMOOTHING_SLICES * voxel_mm.max(1)) / spacing)[::-1]
    box = bounding_box(defect.missing.voxels > 0.5, np.ceil(4 * sigma))
    missing, completed = (
        ndimage.gaussian_filter(field.voxels[box], sigma, output=np.float32, truncate=3)
        for field in (defect.missing, defect.completed)
    )
    body = np.minimum(completed, MISSING_GAIN * missing)
    near = body > 0.002
    field = np.zeros(body.shape, np.float32)
    field[near] = FAR_MM + SMOOTHING_MM * special.ndtri(body[near].clip(max=0.99))
    return defect.missing.crop(box).with_voxels(field)
