"""The DICOM files in a folder, their headers, and where each frame lies in the patient."""

import struct
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.dataset import Dataset
from pydicom.errors import BytesLengthException

from neural_anatomy.errors import InputError, check_is_file
from neural_anatomy.files.formats import is_dicom

MAX_FILES, MAX_UNPACKED_BYTES = 50_000, 8 * 2**30
CONTOURS = {  # by modality: the name, and the Slicer extension that imports it
    "SEG": ("a DICOM segmentation (SEG)", "QuantitativeReporting"),
    "RTSTRUCT": ("a DICOM structure set (RTSTRUCT)", "SlicerRT"),
}
DAMAGE = (
    ValueError,
    TypeError,
    AttributeError,
    LookupError,
    OverflowError,
    EOFError,
    NotImplementedError,
    BytesLengthException,
    struct.error,
    zlib.error,
    OSError,
)


@dataclass(frozen=True, eq=False)
class DicomFile:
    """A DICOM file's header, without its pixels."""

    path: Path
    header: Dataset
    pixel_bytes: int  # all that follows the header


@dataclass(frozen=True, eq=False)
class Plane:
    """The geometry of one frame, in LPS millimetres, and its values' slope and intercept."""

    frame: int
    corner: np.ndarray  # the first pixel's centre, in LPS
    axes: np.ndarray  # (2, 3): the LPS steps to the next column and to the next row
    thickness: float
    rescale: tuple[float, float]

    @property
    def normal(self) -> np.ndarray:
        """The (3,) unit vector across the frame."""
        across = np.cross(self.axes[0], self.axes[1])
        return across / np.linalg.norm(across)


@contextmanager
def parsing(name: Path | str) -> Iterator[None]:
    """Turn pydicom's errors into an InputError about `name`.

    It parses a value only when that is asked for, so any use of a header may find damage.
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # its remarks on values that break the standard
            yield
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(f"{name} is a damaged or unreadable DICOM file.") from error


def is_whole_folder(path: Path) -> bool:
    """Whether the path stands for a folder: it is one, or is its DICOMDIR."""
    return path.is_dir() or path.name.upper() == "DICOMDIR"


def dicom_files(path: Path, pattern: str = "**/*") -> list[DicomFile]:
    """Read the header of one file, or of those that match `pattern` in a folder.

    Files that are not DICOM are left out.
    """
    if not path.is_dir():
        check_is_file(path)
    if not is_whole_folder(path):
        return _read(path)
    folder, files = path if path.is_dir() else path.parent, []
    for file in filter(Path.is_file, folder.glob(pattern)):
        files.append(file)
        if len(files) > MAX_FILES:
            raise InputError(f"{folder} has over {MAX_FILES} files: name the series' own folder.")
    return [found for file in sorted(files) for found in _read(file)]


def _read(path: Path) -> list[DicomFile]:
    with parsing(path), path.open("rb") as stream:
        if not is_dicom(first := stream.read(132)):
            return []
        stream.seek(0)
        try:
            header = pydicom.dcmread(stream, stop_before_pixels=True, force=True)
        except DAMAGE:
            if first.endswith(b"DICM"):
                raise
            return []  # another kind of file, which happens to start like a tag
        return [DicomFile(path, header, path.stat().st_size - stream.tell())]


@contextmanager
def unzipped(path: Path) -> Iterator[Path]:
    """Give a temporary folder with an archive's files. Errors name them within the archive."""
    with tempfile.TemporaryDirectory() as folder:
        try:
            with zipfile.ZipFile(path) as archive:
                sizes = [member.file_size for member in archive.infolist()]
                if len(sizes) > MAX_FILES or sum(sizes) > MAX_UNPACKED_BYTES:
                    raise InputError(f"{path} is over the limit: unpack it, and name one series.")
                archive.extractall(folder)
        except InputError:
            raise
        except RuntimeError as error:
            raise InputError(f"{path} has a password or a rare compression: unpack it.") from error
        except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
            raise InputError(f"{path} is a damaged or incomplete zip archive.") from error
        except OSError as error:
            raise InputError(f"{path} could not be unpacked: {error.strerror}.") from error
        try:
            yield Path(folder)
        except InputError as error:
            raise InputError(str(error).replace(folder, str(path))) from error


def refuse_contours(files: Sequence[DicomFile], path: Path) -> None:
    """Say how to convert a segmentation or a structure set, if there is one among the files."""
    for file in files:
        with parsing(file.path):
            known = CONTOURS.get(str(file.header.get("Modality")))
        if known:
            raise InputError(
                f"{path} {'is' if file.path == path else 'holds'} {known[0]}, which is not read: "
                f"import it into 3D Slicer with the {known[1]} extension, and save it as .seg.nrrd."
            )


def planes_of(header: Dataset) -> list[Plane]:
    """The geometry of each frame whose position, orientation and pixel spacing are stated."""
    frames = header.get("PerFrameFunctionalGroupsSequence") or [Dataset()]
    return list(filter(None, (_plane(header, *frame) for frame in enumerate(frames))))


def _plane(header: Dataset, frame: int, own: Dataset) -> Plane | None:
    groups = [own, *(header.get("SharedFunctionalGroupsSequence") or ())]

    def value(sequence: str, keyword: str, default: Any = None) -> Any:
        holders = [item for group in groups for item in group.get(sequence + "Sequence") or ()]
        found = (holder.get(keyword) for holder in (*holders, header))
        return next((one for one in found if one not in (None, "")), default)

    corner = value("PlanePosition", "ImagePositionPatient")
    directions = value("PlaneOrientation", "ImageOrientationPatient")
    spacing = value("PixelMeasures", "PixelSpacing")
    if not (corner and directions and spacing):
        return None
    corner = np.array(corner, float).reshape(3)
    axes = np.array(directions, float).reshape(2, 3) * np.array(spacing, float).reshape(2, 1)[::-1]
    if not (np.isfinite([corner, *axes]).all() and np.cross(axes[0], axes[1]).any()):
        raise ValueError
    thickness = float(value("PixelMeasures", "SliceThickness", 0))
    slope = float(value("PixelValueTransformation", "RescaleSlope", 1))
    intercept = float(value("PixelValueTransformation", "RescaleIntercept", 0))
    return Plane(frame, corner, axes, thickness, (slope, intercept))
