"""Image files (NRRD, NIfTI, MetaImage) to volumes and back, and any scan to a volume."""

import gzip
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from neural_anatomy.core.volume import Volume, check_grid, check_scan
from neural_anatomy.errors import InputError, check_is_file
from neural_anatomy.files import damage
from neural_anatomy.files.quiet import held_stderr
from neural_anatomy.files.scan import Scan, check_size

NIFTI = "NiftiImageIO"
READERS = (NIFTI, "NrrdImageIO", "MetaImageIO")  # ITK's others guess, or read a cut file as whole
META_AXES = {"transformmatrix", "orientation", "rotation"}
NRRD_PATIENT = re.compile(r"[lr][ap]s|.*superior", re.IGNORECASE)  # unlike scanner-xyz
NIFTI_TO_MM = {1: 1e3, 3: 1e-3}  # by the code for metres and micrometres
ALLOW_SHEAR = "ITK_NIFTI_SFORM_PERMISSIVE"
UNORIENTED = "The file does not store its orientation: check left and right against the patient."


class _Pixels:
    """Lends an image's memory to numpy and keeps it alive. A copy would double the peak."""

    def __init__(self, image: sitk.Image) -> None:
        self._image = image
        layout = sitk.GetArrayViewFromImage(image).__array_interface__
        self.__array_interface__ = layout | {"data": (layout["data"][0], False)}


@contextmanager
def _opened(path: Path) -> Iterator[sitk.ImageFileReader]:
    """A reader that has read the header."""
    check_is_file(path)
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    refusal = InputError(f"{path} is damaged, or is not NRRD, NIfTI or MetaImage.")
    with held_stderr():
        # Inside Slicer this process has other readers, which must stay as they were.
        is_ours, warns = ALLOW_SHEAR not in os.environ, sitk.ProcessObject.GetGlobalWarningDisplay()
        os.environ.setdefault(ALLOW_SHEAR, "1")
        sitk.ProcessObject.SetGlobalWarningDisplay(False)
        try:
            if (kind := reader.GetImageIOFromFileName(str(path))) not in READERS:
                raise refusal
            reader.SetImageIO(kind)
            reader.ReadImageInformation()
            yield reader
        except (RuntimeError, EOFError, gzip.BadGzipFile, zlib.error) as error:
            if "allocate memory" in str(error):
                raise MemoryError from error
            raise refusal from error
        finally:
            sitk.ProcessObject.SetGlobalWarningDisplay(warns)
            if is_ours:
                os.environ.pop(ALLOW_SHEAR, None)


def read_header(path: Path) -> dict[str, str]:
    """Read an image file's header fields, and its `size` along i, j and k, as text."""
    with _opened(path) as reader:
        fields = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
        return fields | {"size": " ".join(map(str, reader.GetSize()))}


def read_volume(path: str | Path) -> Scan:
    """Read a 3D NRRD, NIfTI or MetaImage file, with its whole matrix to LPS millimetres.

    The voxels are [k, j, i]. A vector image has its components on a fourth, last axis.
    """
    path = Path(path)
    with _opened(path) as reader:
        if reader.GetDimension() != 3:
            raise InputError(f"{path} is a {reader.GetDimension()}D image, not a 3D volume.")
        check_size((*reader.GetSize(), reader.GetNumberOfComponents()), path)
        image = reader.Execute()
        voxels = np.asarray(_Pixels(image))
        if is_nifti := reader.GetImageIO() == NIFTI:
            damage.check_nifti(path, reader, voxels)
        else:
            damage.check_text_format(path, voxels)
    ijk_to_lps = np.eye(4)
    ijk_to_lps[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    ijk_to_lps[:3, 3] = image.GetOrigin()
    if is_nifti and reader.GetMetaData("sform_code") != "0":
        ijk_to_lps = _with_shear(ijk_to_lps, reader)
    check_grid(ijk_to_lps, path)
    return Scan(voxels, ijk_to_lps, read_notes(path))


def read_notes(path: Path) -> tuple[str, ...]:
    """The sentences that tell the user what had to be assumed about an image file."""
    with _opened(path) as reader:
        if reader.GetImageIO() == NIFTI:
            placed = any(reader.GetMetaData(f"{form}form_code") != "0" for form in "qs")
            return () if placed else (UNORIENTED,)
    fields = damage.text_header(path)[0]
    placed = bool(NRRD_PATIENT.match(fields.get("space", "")) or META_AXES.intersection(fields))
    notes = [] if placed else [UNORIENTED]
    if units := set(re.findall(r'"([^" ]+)"', fields.get("space units", ""))) - {"mm"}:
        notes.append(f"The file's unit '{min(units)}' was read as a millimetre: check the sizes.")
    return tuple(notes)


def _with_shear(upright: np.ndarray, header: sitk.ImageFileReader) -> np.ndarray:
    """A tilted gantry's shear is in NIfTI's sform alone, and ITK sets such a grid upright."""
    rows = np.array([header.GetMetaData(f"srow_{axis}").split() for axis in "xyz"], float)
    products = rows[:, :3].T @ rows[:, :3]
    lengths = np.sqrt(products.diagonal())
    if (np.abs(np.triu(products, 1)) <= 1e-4 * np.outer(lengths, lengths)).all():
        return upright
    to_mm = NIFTI_TO_MM.get(int(header.GetMetaData("xyzt_units") or 0) & 7, 1)
    return np.vstack([rows * [[-to_mm], [-to_mm], [to_mm]], upright[3]])


def _is_dicom(path: Path) -> bool:
    check_is_file(path)
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def read_scan(path: str | Path, series: str = "") -> Scan:
    """Read a volume that is to be an input: one finite number a voxel, and several slices.

    Args:
        path: An image file, a DICOM folder, or one file of a DICOM series.
        series: The number, description or UID that chooses among a folder's series.

    Returns:
        Voxels indexed [k, j, i] in the file's own units, their 4x4 matrix to LPS millimetres,
        and `notes` on what had to be assumed.
    """
    path = Path(path)
    if path.is_dir() or _is_dicom(path):
        from neural_anatomy.files.series import read_series  # pydicom is slow to load

        volume = read_series(path, series)
    elif series:
        raise InputError(f"{path} is not DICOM, and has no series to choose.")
    else:
        volume = read_volume(path)
    check_scan(volume, path)
    return volume


def write_volume(volume: Volume, path: str | Path) -> None:
    """Write a [k, j, i] or [k, j, i, component] volume, in the format of the path's suffix.

    Use NRRD or MetaImage: NIfTI drops a grid's shear.
    """
    voxels = volume.voxels.view(np.uint8) if volume.voxels.dtype == bool else volume.voxels
    _write(sitk.GetImageFromArray(voxels, isVector=voxels.ndim == 4), volume, path)


def write_union(masks: Sequence[Volume], path: str | Path) -> None:
    """Write the union of bool masks on one grid, with no array beside the image's own."""
    image = sitk.Image(masks[0].voxels.shape[::-1], sitk.sitkUInt8)
    union = np.asarray(_Pixels(image)).view(bool)
    for mask in masks:
        union |= mask.voxels
    _write(image, masks[0], path)


def _write(image: sitk.Image, volume: Volume, path: str | Path) -> None:
    voxels = volume.voxels
    image.SetSpacing(volume.spacing.tolist())
    image.SetDirection((volume.ijk_to_lps[:3, :3] / volume.spacing).ravel().tolist())
    image.SetOrigin(volume.ijk_to_lps[:3, 3].tolist())
    packed = voxels.dtype.kind != "f"  # floats barely shrink, and compressing them is slow
    try:
        sitk.WriteImage(image, str(path), packed, compressionLevel=1)
        if Path(path).suffix == ".nrrd":
            damage.check_written_nrrd(Path(path), voxels.nbytes, packed)
    except (RuntimeError, EOFError) as error:
        raise OSError(
            f"{Path(path).name} could not be written, so the disk may be full."
        ) from error
