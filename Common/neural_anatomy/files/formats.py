"""Knowing a file by its first bytes, and naming the sound formats that are not read."""

import gzip
import re
import zlib
from pathlib import Path

from neural_anatomy.errors import InputError, check_is_file

HEAD_BYTES = 1024
GZIP, ZIP = b"\x1f\x8b", b"PK\3\4"
# Without a preamble, a DICOM file starts with an early tag of the group 2 or 8.
BARE_DICOM = re.compile(rb"[\x02\x08]\0[\0-\x20]\0([A-Z]{2}.\0|.\0\0\0)", re.DOTALL)

AS_NRRD = "open it in 3D Slicer, and save it as NRRD"
AS_STL = "export it as STL from the program that made it"
UNPACK = "unpack it, and name the file or DICOM folder within"
BY_ENDING = {
    ".mrb": ("a Slicer scene", "open it in 3D Slicer, and use the panel or save its data"),
    ".mrml": ("a Slicer scene", "open it in 3D Slicer, and use the panel or save its data"),
    ".npz": ("a NumPy archive", "save it as NRRD or NIfTI, with its spacing and orientation"),
    ".xlsx": ("a workbook", "save it as CSV UTF-8"),
    ".mgz": ("a FreeSurfer image", AS_NRRD),
    ".mgh": ("a FreeSurfer image", AS_NRRD),
    ".gipl": ("a GIPL image", AS_NRRD),
    ".vti": ("a VTK image", AS_NRRD),
    ".vtm": ("a segmentation of surfaces", AS_NRRD),
    ".mcs": ("a Mimics project", AS_STL),
    **dict.fromkeys(
        (".3mf", ".glb", ".gltf", ".off", ".wrl", ".step", ".stp", ".iges", ".igs", ".vtu"),
        ("a model in another format than STL, PLY, OBJ or VTK polydata", AS_STL),
    ),
}
BY_CONTENT = {
    rb".{4}n[+i]2\0": ("NIfTI-2", "save it as NIfTI-1, as with nibabel's Nifti1Image.from_image"),
    rb"II[*+]\0|MM\0[*+]": ("a TIFF image", f"{AS_NRRD} with its true spacing"),
    rb"\x89PNG|\xff\xd8\xff": ("a picture with no place in the patient", "give the DICOM series"),
    rb"CDF[\x01\x02]|\x89HDF": ("MINC or HDF5", AS_NRRD),
    rb"\x93NUMPY": ("a NumPy array", BY_ENDING[".npz"][1]),
    rb"# vtk DataFile.*DATASET STRUCTURED_POINTS": ("a VTK image", AS_NRRD),
    rb"# vtk DataFile.*DATASET UNSTRUCTURED_GRID": ("a volumetric VTK mesh", AS_STL),
    rb"PK\x03\x04|7z\xbc\xaf|Rar!|BZh\d|\xfd7zXZ|.{257}ustar": ("an archive", UNPACK),
}


def head(path: Path, size: int = HEAD_BYTES) -> tuple[bytes, bool]:
    """A file's first bytes, unpacked if it is gzip, and whether it is."""
    check_is_file(path)
    with path.open("rb") as file:
        first = file.read(size)
    if not first.startswith(GZIP):
        return first, False
    try:
        with gzip.open(path) as unpacked:
            return unpacked.read(size), True
    except (EOFError, gzip.BadGzipFile, zlib.error):
        return b"", True


def is_dicom(first: bytes) -> bool:
    """Whether a file that starts with these 132 bytes or more is DICOM."""
    return first[128:132] == b"DICM" or bool(BARE_DICOM.match(first))


def is_zip(path: Path) -> bool:
    """Whether this is a zip archive, and no format that is built on one."""
    return head(path)[0].startswith(ZIP) and path.suffix.lower() not in BY_ENDING


def refuse_unread_format(path: Path) -> None:
    """If a file that could not be read has a known format, say which, and how to convert it."""
    first, is_packed = head(path)
    if is_dicom(first) and not is_packed:
        from neural_anatomy.files.dicom import dicom_files, refuse_contours  # pydicom is slow

        refuse_contours(dicom_files(path), path)
        raise InputError(f"{path} is DICOM, which is read only as a scan: {AS_NRRD}.")
    matches = (known for start, known in BY_CONTENT.items() if re.match(start, first, re.DOTALL))
    known = BY_ENDING.get(path.suffix.lower()) or next(matches, None)
    if is_packed and first and not known and not path.name.lower().endswith((".nii.gz", ".img.gz")):
        known = "compressed with gzip", UNPACK
    if known:
        raise InputError(f"{path} is {known[0]}, which is not read: {known[1]}.")
