"""Noticing a damaged image file. ITK makes up what is missing, and ignores checksums."""

import gzip
import math
import os
import re
import zlib
from io import BufferedIOBase
from itertools import takewhile
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from neural_anatomy.errors import InputError
from neural_anatomy.files.nifti import header_and_data

NIFTI_FLOATS = (16, 64)  # codes of the data type
PIECE_BYTES = 2**15  # a mask unpacks to a thousand times as much


def text_header(path: Path) -> tuple[dict[str, str], int]:
    """The fields of an NRRD or MetaImage file, by lower-case name, and where they end."""
    fields = {}
    with path.open("rb") as file:
        for line in takewhile(bytes.strip, file) if file.peek(4)[:4] == b"NRRD" else file:
            if found := re.match(r"([\w ]+?) *(?:: |=)(.*)", line.decode(errors="replace").strip()):
                fields[found[1].lower()] = found[2].strip()
            if "elementdatafile" in fields:
                break
        return fields, file.tell()


def check_text_format(path: Path, voxels: np.ndarray) -> None:
    """Check an NRRD or MetaImage file's compressed data against the `voxels` read from it.

    Raises:
        EOFError, zlib.error: The data is truncated or damaged.
    """
    fields, start = text_header(path)
    packing = fields.get("encoding") or fields.get("compresseddata", "")
    if packing.lower() not in ("gz", "gzip", "true"):
        return
    name = fields.get("data file") or fields.get("datafile") or fields.get("elementdatafile")
    if name and name.upper() != "LOCAL":
        path, start = path.parent / name, 0
    skips = (fields.get(key, "0") for key in ("line skip", "lineskip", "headersize"))
    is_plain = path.is_file() and set(skips) == {"0"}  # and not a list of files
    if is_plain and not _sums_agree(path, voxels):
        _check_streams(path, start, voxels.nbytes)


def check_nifti(path: Path, header: sitk.ImageFileReader, voxels: np.ndarray) -> None:
    """Check a NIfTI file's data against the `header` and `voxels` that ITK read from it.

    Raises:
        EOFError, zlib.error: The data is truncated or damaged.
        InputError: It holds NaN, which ITK turns into 0.
    """
    offset, bits, kind = (
        int(float(header.GetMetaData(key))) for key in ("vox_offset", "bitpix", "datatype")
    )
    counts = [int(header.GetMetaData(f"dim[{axis}]")) for axis in range(8)]
    left = math.prod(counts[1 : counts[0] + 1]) * bits // 8
    start, data = header_and_data(Path(header.GetFileName()))
    packed = data.suffix.lower() == ".gz"
    if not packed and kind not in NIFTI_FLOATS:
        if data.stat().st_size < offset + left:
            raise EOFError
        return
    with _unpacked(start) as file:  # it starts with the header's length, which is under 2^16
        order = "<" if any(file.read(2)) else ">"
    with _unpacked(data) as file:
        lead = file.read(offset)
        if packed and _sums_agree(data, voxels, lead):
            return
        while left:
            piece = file.read(wanted := min(left, 8 * PIECE_BYTES))
            if len(piece) < wanted:
                raise EOFError
            left -= wanted
            if (
                kind in NIFTI_FLOATS
                and not np.isfinite(np.frombuffer(piece, f"{order}f{bits // 8}")).all()
            ):
                raise InputError(f"{path} holds NaN or infinite values.")
        file.seek(0, os.SEEK_END)  # where gzip checks its sum


def _unpacked(path: Path) -> BufferedIOBase:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def check_written_nrrd(path: Path, length: int, packed: bool) -> None:
    """Check that a new NRRD file holds `length` bytes of voxels, compressed if `packed`.

    Raises:
        EOFError: The disk filled in the last few kilobytes, which ITK does not notice.
    """
    if packed:
        whole = int.from_bytes(_ending(path)[4:], "little") == length % 2**32
    else:
        whole = path.stat().st_size >= text_header(path)[1] + length
    if not whole:
        raise EOFError


def _ending(path: Path) -> bytes:
    """gzip ends with a CRC and the length, and zlib with an Adler sum."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 8, 0))
        return file.read()


def _sums_agree(path: Path, voxels: np.ndarray, lead: bytes = b"") -> bool:
    """Whether the file's checksum is that of the voxels, which saves unpacking it again.

    It is not if ITK has scaled or rearranged them.
    """
    ending = _ending(path)
    if zlib.crc32(voxels.data, zlib.crc32(lead)) == int.from_bytes(ending[:4], "little"):
        return True
    return zlib.adler32(voxels.data) == int.from_bytes(ending[4:], "big")


def _check_streams(path: Path, start: int, length: int) -> None:
    with path.open("rb") as file:
        file.seek(start)
        piece = b""
        while length > 0:  # gzip may hold several streams
            stream = zlib.decompressobj(32 + zlib.MAX_WBITS)
            while not stream.eof:
                if not (piece := piece or file.read(PIECE_BYTES)):
                    raise EOFError
                length -= len(stream.decompress(piece))
                piece = stream.unused_data
