"""Telling a CT from other images, and from a CT whose values are no longer Hounsfield units."""

from dataclasses import dataclass

import numpy as np

from neural_anatomy.core.volume import Volume, slabs
from neural_anatomy.errors import InputError

FAT_HU = -30
AIR_HU, TISSUE_HU = (-1100, -850), (-130, 130)  # where a histogram's two peaks may lie
AIR_TO_TISSUE_HU = (880, 1150)
BONE_MEDIAN_HU = (480, 1300)
WITHOUT_AIR_HU = (-300, 130)  # the lowest peak of a CT that was cropped or windowed
USUAL_SHIFTS = (1024, -1024, 2048, 32768)  # an intercept left out or added twice, and a lost sign
SAMPLES_AN_AXIS, BINS = 48, 128
LEAST_PEAK_SHARE = 0.03


def is_ct(scan: Volume) -> bool:
    """Whether a volume is in Hounsfield units.

    A CT holds fat or air, whereas MR, PET and masks have no values well below zero. The first
    slab nearly always settles it.
    """
    voxels = scan.voxels
    if voxels.dtype.kind in "bu":
        return False
    return any(voxels[box].min() < FAT_HU for box in slabs(voxels.shape))


@dataclass(frozen=True)
class Levels:
    """The values that air, soft tissue and bone seem to have in an image."""

    air: float
    tissue: float
    bone: float

    @property
    def are_shifted(self) -> bool:
        """Whether air and tissue are as far apart as in a CT."""
        return _within(self.tissue - self.air, AIR_TO_TISSUE_HU)

    def describe(self) -> str:
        """What is wrong with them, to follow "The values"."""
        found = f"air is near {self.air:.4g} and soft tissue near {self.tissue:.4g}"
        if not self.are_shifted:
            return f"look like a CT's that were scaled, and not like Hounsfield units: {found}"
        shift = self.tissue - 30
        shift = next((usual for usual in USUAL_SHIFTS if abs(usual - shift) < 90), round(shift, -1))
        way = "high" if shift > 0 else "low"
        return f"look shifted, {abs(shift):g} too {way} for Hounsfield units: {found}"


def wrong_levels(scan: Volume) -> Levels | None:
    """The levels of an image that has a CT's histogram, but not in Hounsfield units.

    On any scale, that is a peak of air, a peak of soft tissue, and a thin tail of bone above it.
    """
    steps = [max(size // SAMPLES_AN_AXIS, 1) for size in scan.voxels.shape]
    values = np.sort(scan.voxels[:: steps[0], :: steps[1], :: steps[2]].astype(np.float32), None)
    distinct = np.count_nonzero(np.diff(values))
    if distinct < 2 or not np.isfinite(values[[0, -1]]).all():
        return None
    peaks, found, may_be_hounsfield = _peaks(values), [], False
    for index, tissue in enumerate(peaks):
        for air in peaks[:index]:
            contrast = tissue - air
            body = values[np.searchsorted(values, tissue - 0.2 * contrast) :]
            bone = body[np.searchsorted(body, tissue + 0.2 * contrast) :]
            middle = float(bone[len(bone) // 2]) if len(bone) else tissue
            narrow = np.count_nonzero(np.abs(body - tissue) < 0.1 * contrast) > 0.45 * len(body)
            levels = Levels(air, tissue, middle)
            if _within(tissue, TISSUE_HU):
                if _within(air, AIR_HU):
                    return None
                # The lowest value may be padding or a window's end, and no air.
                may_be_hounsfield |= air == values[0] and _within(middle, BONE_MEDIAN_HU)
            has_tail = len(bone) > 0.005 * len(body) and middle - tissue < 1.35 * contrast
            if narrow and has_tail and (levels.are_shifted or distinct > BINS / 2):
                found.append(levels)
    best = max(found, key=lambda one: (one.are_shifted, one.tissue, one.air), default=None)
    if best is None or best.are_shifted:
        return best
    is_cropped = values[0] < FAT_HU and values[-1] > 200 and _within(best.air, WITHOUT_AIR_HU)
    return None if may_be_hounsfield or is_cropped else best


def check_hounsfield(scan: Volume, name: str) -> None:
    """Raise InputError, citing `name`, if this looks like a CT with shifted or scaled values."""
    if levels := wrong_levels(scan):
        raise InputError(
            f"The values of {name} {levels.describe()}. Give the DICOM series, or convert it "
            "again with its rescale slope and intercept."
        )


def shift_notes(scan: Volume) -> tuple[str, ...]:
    """A note if this looks like a CT with shifted values. One with scaled values may be MR."""
    levels = wrong_levels(scan)
    if levels is None or not levels.are_shifted:
        return ()
    return (f"If this is a CT, its values {levels.describe()}. Windows in HU will not suit it.",)


def _peaks(values: np.ndarray) -> list[float]:
    """The modes of sorted values, from the lowest. Padding far below must not widen the bins."""
    lowest = np.searchsorted(values, values[0], "right")
    rest = values[lowest:]
    edges = np.linspace(rest[0], rest[int(0.999 * len(rest))], BINS + 1)
    starts = np.r_[np.searchsorted(rest, edges[:-1]), np.searchsorted(rest, edges[-1], "right")]
    least = LEAST_PEAK_SHARE * len(values)
    peaks = [float(values[0])] if lowest > least / 3 else []
    counts = np.diff(starts)
    for index in range(BINS):
        first, last = max(index - 2, 0), min(index + 3, BINS)
        if first + counts[first:last].argmax() == index and counts[first:last].sum() > least:
            peaks.append(float(rest[(starts[index] + starts[index + 1]) // 2]))
    return peaks


def _within(value: float, limits: tuple[float, float]) -> bool:
    return limits[0] <= value <= limits[1]
