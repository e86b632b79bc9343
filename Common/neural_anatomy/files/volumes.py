"""Image files (NRRD, NIfTI, MetaImage) to volumes and back, and any scan to a volume."""

import gzip
import math
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from neural_anatomy.core.volume import Volume, check_grid, check_scan
from neural_anatomy.errors import InputError, check_name
from neural_anatomy.files import damage, formats, nifti
from neural_anatomy.files.markups import TO_MM
from neural_anatomy.files.quiet import held_stderr
from neural_anatomy.files.scan import Scan, check_size

NIFTI = "NiftiImageIO"
READERS = (NIFTI, "NrrdImageIO", "MetaImageIO")  # ITK's others guess, or read a cut file as whole
META_AXES = {"transformmatrix", "orientation", "rotation"}
NRRD_TO_MM = TO_MM | {
    "millimeters": 1.0,
    "millimeter": 1.0,
    "microns": 1e-3,
    "micron": 1e-3,
    "µm": 1e-3,
}
NRRD_PATIENT = re.compile(r"[lr][ap]s|.*superior", re.IGNORECASE)  # unlike scanner-xyz
MOST_PACKING = 1100  # gzip cannot shrink data by more
ALLOW_SHEAR = "ITK_NIFTI_SFORM_PERMISSIVE"
UNORIENTED = "The file does not store its orientation: check left and right against the patient."


class _Pixels:
    """Lends an image's memory to numpy and keeps it alive. A copy would double the peak."""

    def __init__(self, image: sitk.Image) -> None:
        self._image = image
        layout = sitk.GetArrayViewFromImage(image).__array_interface__
        self.__array_interface__ = layout | {"data": (layout["data"][0], False)}


def shared_array(image: sitk.Image) -> np.ndarray:
    """An image's voxels [k, j, i], without a copy."""
    return np.asarray(_Pixels(image))


@contextmanager
def _opened(path: Path) -> Iterator[sitk.ImageFileReader]:
    """A reader that has read the header."""
    reader = sitk.ImageFileReader()
    refusal = InputError(f"{path} is damaged, or is not NRRD, NIfTI or MetaImage.")
    with nifti.unmistakable(path) as source, held_stderr():
        reader.SetFileName(str(source))
        # Inside Slicer this process has other readers, which must stay as they were.
        is_ours, warns = ALLOW_SHEAR not in os.environ, sitk.ProcessObject.GetGlobalWarningDisplay()
        os.environ.setdefault(ALLOW_SHEAR, "1")
        sitk.ProcessObject.SetGlobalWarningDisplay(False)
        try:
            if (kind := reader.GetImageIOFromFileName(str(source))) not in READERS:
                formats.refuse_unread_format(path)
                raise refusal
            reader.SetImageIO(kind)
            reader.ReadImageInformation()
            yield reader
        except (RuntimeError, EOFError, gzip.BadGzipFile, zlib.error) as error:
            if "allocate memory" in str(error):
                raise MemoryError from error
            formats.refuse_unread_format(path)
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
        if ".nii" in path.name and math.prod(reader.GetSize()) > MOST_PACKING * path.stat().st_size:
            raise EOFError  # before ITK makes up gigabytes
        image = reader.Execute()
        voxels = shared_array(image)
        ijk_to_lps = np.eye(4)
        ijk_to_lps[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
        ijk_to_lps[:3, 3] = image.GetOrigin()
        check_grid(ijk_to_lps, path)
        if reader.GetImageIO() != NIFTI:
            damage.check_text_format(path, voxels)
            return _in_millimetres(voxels, ijk_to_lps, path)
        damage.check_nifti(path, reader, voxels)
        header = nifti.Header(path)
        notes, forms = nifti.placement_notes(header, ijk_to_lps), header.forms()
    if "sform" in forms and nifti.is_sheared(forms["sform"]):  # ITK sets such a grid upright
        ijk_to_lps[:3] = forms["sform"]
    return Scan(voxels, ijk_to_lps, tuple(notes) if forms else (*notes, UNORIENTED))


def _in_millimetres(voxels: np.ndarray, ijk_to_lps: np.ndarray, path: Path) -> Scan:
    """An NRRD or MetaImage scan, with notes on what was assumed. ITK ignores NRRD's units."""
    fields = damage.text_header(path)[0]
    placed = bool(NRRD_PATIENT.match(fields.get("space", "")) or META_AXES.intersection(fields))
    notes = [] if placed else [UNORIENTED]
    units = set(re.findall(r'"([^" ]+)"', fields.get("space units", "").lower())) or {"mm"}
    if len(units) > 1 or (unit := units.pop()) not in NRRD_TO_MM:
        raise InputError(f"{path} has the space units {fields['space units']}: save it in mm.")
    if (to_mm := NRRD_TO_MM[unit]) != 1:
        notes.append(f"The file's unit '{unit}' was converted to millimetres.")
    return Scan(voxels, np.diag([to_mm, to_mm, to_mm, 1]) @ ijk_to_lps, tuple(notes))


def _is_dicom(path: Path) -> bool:
    first, is_packed = formats.head(path)
    return not is_packed and (formats.is_dicom(first) or formats.is_zip(path))


def read_scan(path: str | Path, series: str = "") -> Scan:
    """Read a volume that is to be an input: one finite number a voxel, and several slices.

    Args:
        path: An image file, a DICOM folder or its zip archive, or one file of a DICOM series.
        series: The number, description or UID that chooses among a folder's series.

    Returns:
        Voxels indexed [k, j, i] in the file's own units, their 4x4 matrix to LPS millimetres,
        and `notes` on what had to be assumed.
    """
    path = Path(path)
    check_name(path)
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
    union = shared_array(image).view(bool)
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
