"""Noticing a damaged image file. ITK makes up what is missing, and ignores checksums."""

import gzip
import math
import re
import zlib
from itertools import takewhile
from pathlib import Path

import numpy as np
import SimpleITK as sitk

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
    """Raises EOFError or zlib.error if the compressed voxels of NRRD or MetaImage are damaged."""
    fields, start = text_header(path)
    packing = fields.get("encoding") or fields.get("compresseddata", "")
    if packing.lower() not in ("gz", "gzip", "true"):
        return
    name = fields.get("data file") or fields.get("datafile") or fields.get("elementdatafile")
    if name and name.upper() != "LOCAL":
        path, start = path.parent / name, 0
    skips = (fields.get(key, "0") for key in ("line skip", "lineskip", "headersize"))
    if path.is_file() and set(skips) == {"0"}:  # and not a list of files
        _check_packed(path, start, b"", voxels, voxels.nbytes)


def check_nifti(path: Path, header: sitk.ImageFileReader, voxels: np.ndarray) -> None:
    """Raises EOFError or zlib.error if the file, or the .img beside an .hdr, is damaged."""
    offset, bits = (int(float(header.GetMetaData(key))) for key in ("vox_offset", "bitpix"))
    counts = [int(header.GetMetaData(f"dim[{axis}]")) for axis in range(8)]
    length = offset + math.prod(counts[1 : counts[0] + 1]) * bits // 8
    if pair := re.fullmatch(r"(.*)\.hdr(\.gz)?", path.name, re.IGNORECASE):
        beside = (path.with_name(pair[1] + end) for end in (".img", ".IMG", ".img.gz", ".IMG.GZ"))
        path = next(filter(Path.is_file, beside), path)
    if path.suffix.lower() == ".gz":
        with gzip.open(path) as unpacked:
            _check_packed(path, 0, unpacked.read(offset), voxels, length)
    elif path.stat().st_size < length:
        raise EOFError


def check_written_nrrd(path: Path, length: int, packed: bool) -> None:
    """Raises EOFError if the disk filled in the last few kilobytes, which ITK does not notice."""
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


def _check_packed(path: Path, start: int, lead: bytes, voxels: np.ndarray, length: int) -> None:
    """A sum of the voxels saves unpacking again, unless ITK has scaled or rearranged them."""
    ending = _ending(path)
    if zlib.crc32(voxels.data, zlib.crc32(lead)) == int.from_bytes(ending[:4], "little"):
        return
    if zlib.adler32(voxels.data) == int.from_bytes(ending[4:], "big"):
        return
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
