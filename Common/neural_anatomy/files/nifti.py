"""What ITK passes over in a NIfTI-1 file: its true name, its two placements, and label names."""

import re
import shutil
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from neural_anatomy.errors import InputError
from neural_anatomy.files.formats import head

HEADER_BYTES, MAX_EXTENSION_BYTES = 348, 2**22
ONE_FILE, MAGICS = b"n+1\0", (b"n+1\0", b"ni1\0")
UNITS = {1: ("metres", 1e3), 3: ("micrometres", 1e-3)}  # by their code, with their length in mm
LARGEST_VOXEL_MM = 100
SIZE_TOLERANCE, PLACE_TOLERANCE_MM = 0.01, 0.5
RESAVE = "find out which is right, and save the file again with that alone"


def header_and_data(path: Path) -> tuple[Path, Path]:
    """The two files of an .hdr and .img pair, given either, or else the one file twice."""
    if not (pair := re.fullmatch(r"(.*)\.(hdr|img)(\.gz)?", path.name, re.IGNORECASE)):
        return path, path

    def beside(ending: str) -> Path:
        endings = (ending, ending.upper(), f"{ending}.gz", f"{ending}.gz".upper())
        paths = [path.with_name(pair[1] + each) for each in endings]
        return path if path in paths else next(filter(Path.is_file, paths), path)

    return beside(".hdr"), beside(".img")


class Header:
    """The fields of a NIfTI-1 header that place the image. Other files have none."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._bytes, self.is_packed = head(header_and_data(path)[0], HEADER_BYTES)
        self.magic = self._bytes[344:]
        self._order = "<" if any(self._bytes[:2]) else ">"  # it starts with its length

    def numbers(self, layout: str, offset: int) -> np.ndarray:
        """The values of a `struct` layout at a byte offset."""
        return np.array(struct.unpack_from(self._order + layout, self._bytes, offset), float)

    @property
    def unit(self) -> tuple[str, float]:
        """The name of the unit of length, and its millimetres."""
        return UNITS.get(self._bytes[123] & 7, ("millimetres", 1.0))

    def forms(self) -> dict[str, np.ndarray]:
        """The stated "qform" and "sform", each a (3, 4) matrix from i, j, k to LPS millimetres."""
        forms: dict[str, np.ndarray] = {}
        if self.magic not in MAGICS:
            return forms
        has_qform, has_sform = self.numbers("2h", 252) > 0
        if has_qform:
            axis, pixdim = self.numbers("3f", 256), self.numbers("4f", 76)
            cross = np.cross(np.eye(3), axis)
            real = np.sqrt(max(1 - axis @ axis, 0))
            rotation = np.eye(3) + 2 * real * cross + 2 * cross @ cross  # of a unit quaternion
            steps = np.abs(pixdim[1:]) * (1, 1, -1 if pixdim[0] < 0 else 1)
            forms["qform"] = np.column_stack([rotation * steps, self.numbers("3f", 268)])
        if has_sform:
            forms["sform"] = self.numbers("12f", 280).reshape(3, 4)
        return {name: form * [[-1], [-1], [1]] * self.unit[1] for name, form in forms.items()}


def _is_shadowed(path: Path) -> bool:
    """Given `a.nii.gz`, ITK takes the voxels of any `a.nii` beside it."""
    return path.name.lower().endswith((".nii.gz", ".img.gz")) and path.with_suffix("").exists()


@contextmanager
def unmistakable(path: Path) -> Iterator[Path]:
    """The path, or a copy's where ITK would be misled by its ending or by a file beside it."""
    header = Header(path)
    ending = ".nii.gz" if header.is_packed else ".nii"
    is_misnamed = not path.name.endswith((ending, ending.upper()))
    if header.magic == ONE_FILE and (is_misnamed or _is_shadowed(path)):
        with tempfile.TemporaryDirectory() as folder:
            yield Path(shutil.copyfile(path, Path(folder, "image" + ending)))
    else:
        _refuse_shadowed(path.with_name(re.sub(r"\.hdr(?=\.gz$)", ".img", path.name)))
        yield path


def _refuse_shadowed(path: Path) -> None:
    if _is_shadowed(path):
        raise InputError(
            f"{path} would be read with the voxels of {path.stem} beside it: move one of them."
        )


def check_as_loaded(path: Path) -> None:
    """Refuse a NIfTI file that Slicer may have misread. Any other path passes."""
    if path.is_file() and path.name.lower().endswith((".nii", ".nii.gz")):
        _refuse_shadowed(path)
        placement_notes(Header(path))


def placement_notes(header: Header, as_read: np.ndarray | None = None) -> list[str]:
    """Check that a header places its image in one way.

    Args:
        header: The file's header.
        as_read: The 4x4 matrix that ITK made of it.

    Returns:
        Notes on differences that change neither the side nor the size.

    Raises:
        InputError: It contradicts itself, so that programs differ on the side or the size.
    """
    if header.magic not in MAGICS:
        return []
    path, forms, (unit, to_mm) = header.path, header.forms(), header.unit
    pixdim = np.abs(header.numbers("3f", 80)) * to_mm
    if to_mm > 1 and pixdim.max() > LARGEST_VOXEL_MM:
        raise InputError(
            f"{path} gives its unit as metres, which makes a voxel {pixdim.max():g} mm long: "
            "correct its xyzt_units."
        )
    for name, form in forms.items():
        if not np.isfinite(form).all() or not np.linalg.det(form[:, :3]):
            raise InputError(f"{path} has no valid spacing, direction and origin in its {name}.")
        if not _has_steps(form, pixdim):
            own, stated = (" x ".join(f"{mm:.3g}" for mm in one) for one in (_steps(form), pixdim))
            other = "qform" if "qform" in forms else "pixdim"
            raise InputError(
                f"The sform and the {other} of {path} disagree on the voxel size, with {own} and "
                f"{stated} mm: {RESAVE}."
            )
    placed = forms if as_read is None else forms | {"signs of pixdim": as_read[:3]}
    for (first, one), (second, two) in combinations(placed.items(), 2):
        cosines = (one * two)[:, :3].sum(0) / _steps(one) / _steps(two)
        if cosines.min() < np.sqrt(0.5):
            raise InputError(
                f"The {first} and the {second} of {path} disagree on the orientation, so left and "
                f"right depend on the program that reads it: {RESAVE}."
            )
    notes = [] if to_mm == 1 else [f"The file gives its lengths in {unit}: check the sizes."]
    if len(forms) == 2 and not is_sheared(forms["sform"]):
        ijk = np.vstack([np.c_[np.zeros(3), np.diag(header.numbers("3h", 42))], np.ones(4)])
        apart = np.linalg.norm((forms["qform"] - forms["sform"]) @ ijk, axis=0).max()
        if apart > PLACE_TOLERANCE_MM:
            notes.append(
                f"The file's qform and sform disagree on its place by {apart:.3g} mm, though not "
                "on side or size: other programs may show the result shifted."
            )
    return notes


def is_sheared(form: np.ndarray) -> bool:
    """Whether the axes of a (3, 4) matrix are not at right angles, as with a tilted gantry."""
    products = np.abs(np.triu(form[:, :3].T @ form[:, :3], 1))
    return bool((products > 1e-4 * np.outer(_steps(form), _steps(form))).any())


def _steps(form: np.ndarray) -> np.ndarray:
    return np.linalg.norm(form[:, :3], axis=0)


def _has_steps(form: np.ndarray, pixdim: np.ndarray) -> bool:
    """On a sheared grid, pixdim may be the step along an axis or the one between planes."""
    between = 1 / np.linalg.norm(np.linalg.inv(form[:, :3]), axis=1)
    low, high = between * (1 - SIZE_TOLERANCE), _steps(form) * (1 + SIZE_TOLERANCE)
    return bool(((low <= pixdim) & (pixdim <= high)).all())


def label_names(path: Path) -> dict[int, str]:
    """The names by value in a label table after the header, as TotalSegmentator writes it."""
    header = Header(path)
    if header.magic != ONE_FILE or not (end := header.numbers("f", 108)[0]) > HEADER_BYTES:
        return {}
    extensions = head(path, int(min(end, MAX_EXTENSION_BYTES)))[0]
    start, stop = extensions.find(b"<LabelTable"), extensions.find(b"</LabelTable>")
    if not 0 <= start < stop:
        return {}
    try:
        table = ElementTree.fromstring(extensions[start:stop] + b"</LabelTable>")
        names = {int(label.attrib["Key"]): (label.text or "").strip() for label in table}
    except (ElementTree.ParseError, KeyError, ValueError) as error:
        raise InputError(f"{path} has a damaged table of label names.") from error
    return {value: name for value, name in names.items() if name}
