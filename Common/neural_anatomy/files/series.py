"""A DICOM series to a volume. pydicom reads the geometry, and SimpleITK decodes all but plain CT.

ITK's own series reader is not used: it puts tilted and uneven slices on an upright, even grid.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.dataset import Dataset

from neural_anatomy.errors import InputError, check_name
from neural_anatomy.files.dicom import (
    DicomFile,
    Plane,
    dicom_files,
    is_whole_folder,
    parsing,
    planes_of,
    refuse_contours,
    unzipped,
)
from neural_anatomy.files.formats import is_zip
from neural_anatomy.files.quiet import held_stderr
from neural_anatomy.files.scan import Scan, check_size
from neural_anatomy.files.volumes import shared_array

LISTED = 12
ROUNDING_MM = 0.11  # some scanners write positions to a tenth of a millimetre
MOST_STRAYS = 3  # reference pictures that scanners put across a series
# Slices are missing where a step is this many times those around it, and they do not meet.
MISSING_STEP_RATIO = 1.5
NOT_SCANS = ("SEG", "RTDOSE", "RTIMAGE")
PIXEL_DATA_STARTS = {  # its tag, and then its type where that is stated
    pydicom.uid.ImplicitVRLittleEndian: b"\xe0\x7f\x10\0",
    pydicom.uid.ExplicitVRLittleEndian: b"\xe0\x7f\x10\0OW\0\0",
}
END_OF_FRAGMENTS = b"\xfe\xff\xdd\xe0\0\0\0\0"


@dataclass(frozen=True, eq=False)
class Slice(Plane):
    """A frame's geometry, with the file that holds its pixels."""

    file: Path
    header: Dataset
    pixel_bytes: int

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return self.header.Rows, self.header.Columns


def series_of(header: Dataset) -> tuple[str, ...]:
    """What the files of one series have in common: its UID and the patient's ID."""
    return tuple(str(header.get(key)) for key in ("SeriesInstanceUID", "PatientID"))


def read_series(path: Path, choice: str = "") -> Scan:
    """Read one DICOM series, with any gantry tilt as a shear. Uneven slices are interpolated.

    Args:
        path: A folder or zip archive, searched at any depth, or one file, which stands for its
            own series.
        choice: The series' number, description or UID, if the folder has several.
    """
    if path.is_file() and is_zip(path):
        with unzipped(path) as folder:
            return read_series(folder, choice)
    with parsing(f"One file in {path}"):
        series = _find(path, choice)
        slices, notes = _one_stack(_without_repeats(series), path)
    first, last = slices[0], slices[-1]
    depths = np.array([one.corner for one in slices]) @ first.normal
    _check_steps(slices, depths, path)
    even = np.linspace(depths[0], depths[-1], len(depths))
    steps = np.diff(depths)
    if uneven := np.abs(depths - even).max() > min(ROUNDING_MM, steps.min() / 4):
        count = round(np.ptp(depths) / np.quantile(steps, 0.1, method="lower")) + 1
        even = np.linspace(depths[0], depths[-1], count)
        notes.append(
            f"The DICOM slices are {steps.min():.3g} to {steps.max():.3g} mm apart, "
            f"and were interpolated to {even[1] - even[0]:.3g} mm."
        )
    check_size((max(len(even), len(slices)), *first.shape), path)
    with parsing(f"One file in {path}"):
        voxels = decode(slices)
    if uneven:
        voxels = _interpolated(voxels, np.interp(even, depths, np.arange(len(depths))))
    if any(one.header.get("LossyImageCompression") == "01" for one in slices):
        notes.append("The DICOM images have been compressed with loss.")
    ijk_to_lps = np.eye(4)
    step = (last.corner - first.corner) / (len(even) - 1)  # with the gantry's tilt, as a shear
    ijk_to_lps[:3] = np.column_stack([*first.axes, step, first.corner])
    headers = {one.file: one.header for one in slices}
    thickest = max(float(steps.max()) if uneven else 0.0, *(one.thickness for one in slices))
    return Scan(voxels, ijk_to_lps, tuple(notes), tuple(headers.values()), thickest)


def series_files(path: Path) -> list[DicomFile]:
    """The DICOM files in a folder, or a single slice's with those of its series beside it."""
    files = dicom_files(path)
    if is_whole_folder(path) or len(files) != 1 or len(slices_of(files[0])) != 1:
        return files
    own = series_of(files[0].header)
    return [file for file in dicom_files(path.parent, "*") if series_of(file.header) == own]


def _find(path: Path, choice: str) -> list[Slice]:
    """The chosen series. Of a file's copies the longest counts."""
    files, damaged = series_files(path), []
    grouped: dict[tuple[str, ...], dict[tuple, Slice]] = defaultdict(dict)
    for file in sorted(files, key=lambda file: -file.pixel_bytes):
        image, own = str(file.header.get("SOPInstanceUID") or file.path), series_of(file.header)
        try:
            for one in slices_of(file):
                grouped[own].setdefault((image, one.frame, *one.corner), one)
        except InputError as error:
            if not file.header.get("SeriesInstanceUID"):
                raise
            damaged.append((own, error))
    found = [list(series.values()) for series in grouped.values() if len(series) > 1]
    if not found:
        if damaged:
            raise damaged[0][1]
        refuse_contours(files, path)
        hint = "" if files else " Unpack any archive within it, or name one image file."
        raise InputError(
            f"{path} holds no DICOM series of several slices with their positions.{hint}"
        )
    found.sort(key=lambda series: min(one.file for one in series))
    chosen = _choose(found, choice, path)
    uid = series_of(chosen[0].header)[0]
    for own, damage in damaged:  # in another series it does no harm, but a cut may end its UID
        if uid.startswith(own[0]):
            raise damage
    return chosen


def _without_repeats(series: Sequence[Slice]) -> list[Slice]:
    """An image that was exported twice has another UID, but the same place and values."""
    at_place = defaultdict(list)
    for one in series:
        at_place[*one.corner, *one.axes.flat, *one.shape].append(one)
    kept = []
    for first, *others in at_place.values():
        is_repeated = all(np.array_equal(decode([first]), decode([one])) for one in others)
        if not is_repeated:  # phases or echoes, which are refused, so decode no more
            return list(series)
        kept.append(first)
    return kept


def slices_of(file: DicomFile) -> list[Slice]:
    """A file's slices. A localiser, a report or a screenshot has none."""
    header = file.header
    with parsing(file.path):
        kind = header.file_meta.get("MediaStorageSOPClassUID")
        is_scan = kind and "Image Storage" in kind.name and "Capture" not in kind.name
        if is_scan and not (file.pixel_bytes or _is_deflated(header)):
            raise EOFError
        if (
            not header.get("Rows")
            or header.get("SamplesPerPixel", 1) != 1
            or header.get("Modality") in NOT_SCANS
            or "LOCALIZER" in (header.get("ImageType") or ())
        ):
            return []
        planes = planes_of(header)
    check_name(file.path)
    return [
        Slice(**vars(plane), file=file.path, header=header, pixel_bytes=file.pixel_bytes)
        for plane in planes
    ]


def _is_deflated(header: Dataset) -> bool:
    """Whether the whole file is compressed, so that its size says nothing of its pixels."""
    return header.file_meta.get("TransferSyntaxUID") == pydicom.uid.DeflatedExplicitVRLittleEndian


def _choose(found: Sequence[list[Slice]], choice: str, path: Path) -> list[Slice]:
    wanted = choice.strip().casefold()
    chosen = [s for s in found if not wanted or wanted in map(str.casefold, _names(s[0].header))]
    # A table may hold the number 4 as 4.0.
    chosen = chosen or [s for s in found if wanted == f"{_names(s[0].header)[0]}.0"]
    if len(chosen) == 1:
        return chosen[0]
    listed = "; ".join(map(_describe, (chosen or found)[:LISTED]))
    problem = f"{len(chosen)} DICOM series" if chosen else f"no DICOM series '{choice}'"
    raise InputError(
        f"{path} holds {problem}: choose one with --series and its number or description, "
        f"or name one of its files. There are: {listed}."
    )


def _names(header: Dataset) -> list[str]:
    keywords = ("SeriesNumber", "SeriesDescription", "SeriesInstanceUID")
    return ["" if header.get(key) is None else str(header.get(key)).strip() for key in keywords]


def _describe(series: Sequence[Slice]) -> str:
    number, description, _uid = _names(series[0].header)
    return f"{number} '{description}' ({len(series)} slices, such as {series[0].file.name})"


def _one_stack(series: Sequence[Slice], path: Path) -> tuple[list[Slice], list[str]]:
    """The parallel slices in order, and a note on any picture that was left out."""
    every = np.array([one.axes for one in series])
    typical = series[int(np.abs(every - np.median(every, 0)).sum((1, 2)).argmin())]
    drifts_mm = np.abs(every - typical.axes).max((1, 2)) * max(typical.shape)
    alike = (drifts_mm < ROUNDING_MM) & [one.shape == typical.shape for one in series]
    stack = [one for one, fits in zip(series, alike, strict=True) if fits]
    strays = [one for one, fits in zip(series, alike, strict=True) if not fits]
    if (
        len(strays) > MOST_STRAYS
        or len(stack) < 2
        or any(abs(one.normal @ typical.normal) > 0.8 for one in strays)
    ):
        raise InputError(
            f"The slices in {path} differ in size or tilt, such as {typical.file.name} and "
            f"{strays[0].file.name}: put one stack of them in a folder of its own."
        )
    notes = [f"Pictures that lie across the DICOM series were left out: {len(strays)}."]
    normal = typical.normal
    return sorted(stack, key=lambda one: float(one.corner @ normal)), notes if strays else []


def _check_steps(slices: Sequence[Slice], depths: np.ndarray, path: Path) -> None:
    """Refuse repeated, missing or shifted slices. `depths` are in mm along their normal."""

    def pair(index: int) -> str:
        return f"{slices[index].file.name} and {slices[index + 1].file.name}"

    steps = np.diff(depths)
    if steps.min() < 1e-3:
        raise InputError(
            f"{path} has several images at one place, such as {pair(int(steps.argmin()))}: "
            "put one phase or echo in a folder of its own."
        )
    for index in np.flatnonzero(steps > MISSING_STEP_RATIO * steps.min()).tolist():
        sides = steps[max(index - 3, 0) : index], steps[index + 1 : index + 4]
        around = max(float(np.median(side)) for side in sides if len(side))
        thickness = (slices[index].thickness + slices[index + 1].thickness) / 2
        if steps[index] > max(MISSING_STEP_RATIO * around, thickness + ROUNDING_MM):
            raise InputError(
                f"Slices are missing from {path}: {pair(index)} are {steps[index]:.3g} mm apart, "
                f"and those around them {around:.3g} mm."
            )
    corners = np.array([one.corner for one in slices])
    line = corners[0] + np.outer((depths - depths[0]) / np.ptp(depths), corners[-1] - corners[0])
    if (shift := np.linalg.norm(corners - line, axis=1).max()) > 2 * ROUNDING_MM:
        raise InputError(f"The slices in {path} are shifted up to {shift:.3g} mm from one stack.")


def decode(slices: Sequence[Slice]) -> np.ndarray:
    """Decode the pixels, in the scan's units: int16 where that holds them, or else float32."""
    by_file = defaultdict(list)
    for index, one in enumerate(slices):
        by_file[one.file].append(index)
    voxels: np.ndarray = np.empty((len(slices), *slices[0].shape), np.int16)
    for file, indices in by_file.items():
        if len({slices[index].rescale for index in indices}) > 1:
            raise InputError(f"{file} scales each frame differently: export it as single slices.")
        frames = _frames(slices[indices[0]])
        for index in indices:
            frame = frames[slices[index].frame]
            fits = frame.dtype == np.int16 or np.array_equal(frame.astype(np.int16), frame)
            if voxels.dtype == np.int16 and not fits:
                voxels = voxels.astype(np.float32)
            voxels[index] = frame
    return voxels


def _frames(one: Slice) -> np.ndarray:
    """All frames of a slice's file, [frame, row, column], in the scan's units."""
    header = one.header
    frames = len(header.get("PerFrameFunctionalGroupsSequence") or [None])
    if int(header.get("NumberOfFrames") or 1) != frames:
        raise InputError(f"{one.file} has several frames, but not the position of each.")
    if (header.get("Modality"), header.get("PhotometricInterpretation")) == ("CT", "MONOCHROME1"):
        raise InputError(f"{one.file} is a CT with inverted greys: export it as MONOCHROME2.")
    # GDCM reads a truncated file with no more than a warning, and makes up the missing pixels.
    syntax = header.file_meta.get("TransferSyntaxUID")
    if syntax and syntax.is_transfer_syntax and syntax.is_compressed:
        with one.file.open("rb") as stream:
            stream.seek(-min(one.pixel_bytes, 2**16), 2)
            whole = END_OF_FRAGMENTS in stream.read()
    else:
        expected = frames * header.Rows * header.Columns * header.get("BitsAllocated", 16) // 8
        expected += 12 if syntax and syntax != pydicom.uid.ImplicitVRLittleEndian else 8  # the tag
        whole = one.pixel_bytes >= expected or _is_deflated(header)
    if not whole:
        raise InputError(f"{one.file} is truncated.")
    if frames == 1 and (plain := _plain_ct(one)) is not None:
        return plain
    try:
        with held_stderr() as decoder_log:
            image = sitk.ReadImage(str(one.file), imageIO="GDCMImageIO")
            if b"Corrupt JPEG" in decoder_log():  # its only sign that it has made pixels up
                raise InputError(f"The JPEG data in {one.file} is damaged.")
    except RuntimeError as error:
        kind = syntax.name if syntax else "an unknown form"
        raise InputError(f"The pixels of {one.file}, in {kind}, cannot be decoded.") from error
    if image.GetSize()[::-1] != (frames, *one.shape):
        raise InputError(f"The pixels of {one.file} do not have the size that its header gives.")
    return shared_array(image)


def _plain_ct(one: Slice) -> np.ndarray | None:
    """The usual uncompressed CT slice, in a third of GDCM's time. Any other gives None."""
    header, (slope, intercept) = one.header, one.rescale
    start = PIXEL_DATA_STARTS.get(header.file_meta.get("TransferSyntaxUID"))
    spare_bits = 16 - header.get("BitsStored", 0)
    stated = [header.get(key) for key in ("Modality", "BitsAllocated", "HighBit")]
    if not start or stated != ["CT", 16, 15 - spare_bits] or slope != 1 or intercept % 1:
        return None
    count = math.prod(one.shape)
    with one.file.open("rb") as stream:
        stream.seek(-one.pixel_bytes, 2)
        if stream.read(len(start) + 4) != start + (2 * count).to_bytes(4, "little"):
            return None
        stored = np.fromfile(stream, "<i2" if header.PixelRepresentation else "<u2", count)
    stored = stored << spare_bits >> spare_bits  # those bits may hold an overlay
    if not -(2**15) <= stored.min() + intercept <= stored.max() + intercept < 2**15:
        return None
    return (stored + np.int32(intercept)).astype(np.int16).reshape(1, *one.shape)


def _interpolated(voxels: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """Interpolate [k, j, i] voxels linearly at fractional slice indices."""
    result = np.empty((len(indices), *voxels.shape[1:]), voxels.dtype)
    for plane, index in zip(result, indices.tolist(), strict=True):
        below = min(int(index), len(voxels) - 2)
        low, high = voxels[below : below + 2].astype(np.float32)
        mixed = low + (index - below) * (high - low)
        plane[:] = mixed if voxels.dtype.kind == "f" else np.rint(mixed)
    return result
