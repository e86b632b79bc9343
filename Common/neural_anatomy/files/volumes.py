"""Image files (NRRD, NIfTI, MetaImage) to volumes and back."""

import gzip
import math
import os
import zlib
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError

MAX_VALUES = 1024 * 1024 * 2048


def read_volume(path: str | Path) -> Volume:
    """Read a 3D image. A vector image has its components on a fourth, last axis."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        if reader.GetDimension() != 3:
            raise InputError(f"{path} is a {reader.GetDimension()}D image, not a 3D volume.")
        if math.prod(reader.GetSize()) * reader.GetNumberOfComponents() > MAX_VALUES:
            raise InputError(f"{path} is larger than the limit of 1024 x 1024 x 2048 voxels.")
        if path.name.lower().endswith((".nii", ".nii.gz")):
            _check_nifti_length(path, reader)
        image = reader.Execute()
    except (RuntimeError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged, or is not NRRD, NIfTI or MetaImage.") from error
    ijk_to_lps = np.eye(4)
    ijk_to_lps[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    ijk_to_lps[:3, 3] = image.GetOrigin()
    return Volume(sitk.GetArrayFromImage(image), ijk_to_lps)


def _check_nifti_length(path: Path, header: sitk.ImageFileReader) -> None:
    """ITK reads a truncated NIfTI file without complaint, and makes up the missing voxels."""
    offset, bits = (int(float(header.GetMetaData(key))) for key in ("vox_offset", "bitpix"))
    counts = [int(header.GetMetaData(f"dim[{axis}]")) for axis in range(8)]
    expected = offset + math.prod(counts[1 : counts[0] + 1]) * bits // 8
    length = path.stat().st_size
    if path.suffix.lower() == ".gz":
        with path.open("rb") as file:
            file.seek(-4, os.SEEK_END)
            if int.from_bytes(file.read(), "little") == expected % 2**32:  # gzip's own count
                return
        with gzip.open(path) as unpacked:
            length = unpacked.seek(0, os.SEEK_END)
    if length < expected:
        raise EOFError


def read_scan(path: str | Path) -> Volume:
    """Read a volume that is to be an input: one finite number a voxel, and several slices."""
    volume = read_volume(path)
    voxels = volume.voxels
    if voxels.ndim != 3 or voxels.dtype.kind == "c":
        raise InputError(f"{path} has several values a voxel, and only one is expected.")
    if min(voxels.shape) < 2:
        raise InputError(f"{path} is a single slice, not a 3D volume.")
    if not np.isfinite([voxels.min(), voxels.max()]).all():
        raise InputError(f"{path} holds NaN or infinite values.")
    return volume


def write_volume(volume: Volume, path: str | Path) -> None:
    """Write a scalar or vector volume. Use NRRD or MetaImage: NIfTI drops a grid's shear."""
    voxels = volume.voxels.view(np.uint8) if volume.voxels.dtype == bool else volume.voxels
    image = sitk.GetImageFromArray(voxels, isVector=voxels.ndim == 4)
    image.SetSpacing(volume.spacing.tolist())
    image.SetDirection((volume.ijk_to_lps[:3, :3] / volume.spacing).ravel().tolist())
    image.SetOrigin(volume.ijk_to_lps[:3, 3].tolist())
    try:
        # Floats barely shrink, and compressing them is slow.
        sitk.WriteImage(image, str(path), voxels.dtype.kind != "f", compressionLevel=1)
    except RuntimeError as error:
        raise OSError(f"{path} could not be written.") from error
