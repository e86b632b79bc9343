"""Writes NIfTI files as other programs do, with any header."""

import gzip
import struct

import SimpleITK as sitk

OFFSETS = {"pixdim": 80, "scale": 112, "units": 123, "codes": 252, "sform": 280}
LAYOUTS = {"pixdim": "<3f", "scale": "<2f", "units": "<B", "codes": "<2h", "sform": "<12f"}


def write_nifti(path, voxels, names=None, packed=None, **fields):
    """Without `fields`, the qform and the sform both put voxel i, j, k at LPS i, j, k."""
    sitk.WriteImage(sitk.GetImageFromArray(voxels), plain := path.with_name("plain-copy.nii"))
    content = bytearray(plain.read_bytes())
    plain.unlink()
    for name, values in fields.items():
        struct.pack_into(LAYOUTS[name], content, OFFSETS[name], *values)
    if names:
        rows = "".join(f'<Label Key="{v}"><![CDATA[{name}]]></Label>' for v, name in names.items())
        table = f"<CaretExtension><LabelTable>{rows}</LabelTable></CaretExtension>".encode()
        table += bytes(-(len(table) + 8) % 16)
        content[348:352] = struct.pack("<3i", 1, len(table) + 8, 0) + table
        struct.pack_into("<f", content, 108, 360 + len(table))
    packed = path.suffix == ".gz" if packed is None else packed
    path.write_bytes(gzip.compress(content) if packed else content)
    return path
