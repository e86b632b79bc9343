"""Labelmaps and 3D Slicer's .seg.nrrd files to segmentations."""

import colorsys
import re
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path

import numpy as np

from neural_anatomy.core.segmentation import Segment, Segmentation, planes_by_value
from neural_anatomy.core.volume import Volume, bounding_box, slabs
from neural_anatomy.errors import InputError
from neural_anatomy.files.formats import refuse_unread_format
from neural_anatomy.files.nifti import label_names
from neural_anatomy.files.volumes import read_header, read_volume

IMAGE_ENDING = re.compile(r"(\.seg)?\.(nrrd|nhdr|nii|nii\.gz|mha|mhd)$", re.IGNORECASE)
FEW_SEGMENTS, MAX_SEGMENTS = 30, 500
WHOLE_WITHIN = 0.01  # labels that were stored as scaled 16-bit numbers are this near whole ones


def read_segmentation(*paths: str | Path) -> Segmentation:
    """Read labelmaps and .seg.nrrd files as one segmentation.

    Args:
        paths: The files, or folders of them. With several, such as a mask for each rib, each is
            cropped to its content. A file with one unnamed label gives it the file's name.
    """
    layers: list[Volume] = []
    segments: list[Segment] = []
    notes: list[str] = []
    files = [file for path in paths for file in mask_files(Path(path))]
    for path in files:
        volume = read_volume(path)
        notes += volume.notes
        planes = np.moveaxis(volume.voxels, 3, 0) if volume.voxels.ndim == 4 else [volume.voxels]
        own = [volume.with_voxels(_as_labels(plane, path)) for plane in planes]
        found = _described(path, len(own)) or _numbered(
            path, own, len(segments), stored_names(path)
        )
        segments += [replace(segment, layer=segment.layer + len(layers)) for segment in found]
        layers += map(_cropped, own) if len(files) > 1 else own
    if not segments:
        raise InputError(f"{', '.join(map(str, paths))}: every voxel is 0, so there is no segment.")
    return Segmentation(tuple(layers), tuple(segments), tuple(dict.fromkeys(notes)))


def mask_files(path: Path) -> list[Path]:
    """The image files in a folder, with their numbers in order, or else the one file."""
    if not path.is_dir():
        return [path]
    # Names that start with a dot are what macOS adds to each file.
    files = [file for file in path.glob("[!.]*") if IMAGE_ENDING.search(file.name)]
    if not files:
        for file in sorted(filter(Path.is_file, path.glob("[!.]*")))[:1]:
            refuse_unread_format(file)
        raise InputError(f"{path} holds no masks in NRRD, NIfTI or MetaImage.")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(9), file.name))


def mask_name(path: Path) -> str:
    """The name of the segment in a file of one label."""
    return IMAGE_ENDING.sub("", path.name)


def stored_names(path: Path) -> dict[int, str]:
    """The names by label value that a NIfTI file carries. Any other path has none."""
    return label_names(path) if ".nii" in path.name.lower() and path.is_file() else {}


def numbered_segments(labelmap: Volume, name: str) -> Segmentation:
    """Make a segment of each non-zero value of a labelmap. A single one is called `name`."""
    layers = [labelmap.with_voxels(_as_labels(labelmap.voxels, Path(name)))]
    return Segmentation(tuple(layers), tuple(_numbered(Path(name), layers, 0, {})))


def lists_segments(path: Path) -> bool:
    """Whether this is one of Slicer's segmentation files, whatever its name."""
    return path.suffix.lower() in (".nrrd", ".nhdr") and "Segment0_ID" in read_header(path)


def cropped_away(path: Path) -> np.ndarray:
    """Measure how far Slicer cropped a .seg.nrrd file from its scan's grid.

    Returns:
        (3, 2) counts of the voxels left out before and after, along i, j and k.
    """
    header = read_header(path)
    parameters = header.get("Segmentation_ConversionParameters", "")
    stored = re.search(r"Reference image geometry\|([^|]+)", parameters)
    try:
        numbers = np.array(stored[1].strip(";").split(";") if stored else [], float)
        first, last = numbers[16:].astype(int).reshape(3, 2).T
        offset = np.array(header["Segmentation_ReferenceImageExtentOffset"].split(), int)
        size = np.array(header["size"].split(), int)
        return np.column_stack([offset - first, last + 1 - offset - size]).clip(0)
    except (ValueError, KeyError):  # other programs write no such geometry
        return np.zeros((3, 2), int)


def _cropped(layer: Volume) -> Volume:
    box = bounding_box(layer.voxels, 1) if layer.voxels.any() else (slice(0, 1),) * 3
    part = layer.crop(box)
    return part.with_voxels(part.voxels.copy())


def _as_labels(voxels: np.ndarray, path: Path) -> np.ndarray:
    if voxels.dtype.kind != "c" and voxels.min() > -0.5 and (most := voxels.max()) < 2**32 - 1:
        kind = np.min_scalar_type(round(float(most)))
        if voxels.dtype.kind != "f":
            return voxels.astype(kind, order="C", copy=False)
        labels = np.empty(voxels.shape, kind)
        for box in slabs(voxels.shape):
            labels[box] = whole = np.rint(voxels[box])
            if np.abs(whole - voxels[box]).max() > WHOLE_WITHIN:
                break
        else:
            return labels
    raise InputError(f"{path} is not a labelmap: it holds negative or fractional values, or NaN.")


def _described(path: Path, layers: int) -> list[Segment]:
    """The segments that Slicer lists in the header. Its older files give each a layer."""
    header = read_header(path)
    segments = []
    try:
        for index in takewhile(lambda n: f"Segment{n}_ID" in header, count()):
            key = f"Segment{index}_"
            name = header.get(key + "Name") or header[key + "ID"]
            shares = header.get(key + "Color", "0.5 0.5 0.5").split()
            red, green, blue = (round(255 * float(share)) for share in shares)
            value = int(header.get(key + "LabelValue", 1))
            layer = range(layers)[int(header.get(key + "Layer", index))]
            name = name.encode(errors="replace").decode()
            segments.append(Segment(name, value, layer, (red, green, blue)))
    except (ValueError, IndexError, OverflowError) as error:
        raise InputError(f"{path} has a damaged list of segments.") from error
    return segments


def _numbered(
    path: Path, layers: list[Volume], earlier: int, names: dict[int, str]
) -> list[Segment]:
    if len(layers) > 1:
        raise InputError(f"{path} has several values a voxel, but names no segments.")
    voxels = layers[0].voxels
    values = sorted(planes_by_value(voxels))
    if len(values) > MAX_SEGMENTS or (len(values) > FEW_SEGMENTS and _is_speckled(voxels)):
        raise InputError(f"{path} holds {len(values)} mingled values: it is not a labelmap.")
    unnamed = {value: f"Label {value}" if len(values) > 1 else mask_name(path) for value in values}
    names = unnamed | names
    return [Segment(names[value], value, 0, _colour(earlier + value)) for value in values]


def _is_speckled(voxels: np.ndarray) -> bool:
    """In an 8-bit scan, unlike a labelmap, most voxels differ from the next one."""
    rows = voxels[::3, ::3]
    both = (rows[..., 1:] > 0) & (rows[..., :-1] > 0)
    return bool(np.count_nonzero(both & (rows[..., 1:] != rows[..., :-1])) > both.sum() / 2)


def _colour(index: int) -> tuple[int, int, int]:
    """Hues a golden angle apart, so that neighbouring values differ."""
    red, green, blue = (round(255 * c) for c in colorsys.hsv_to_rgb(index * 0.382 % 1, 0.6, 0.95))
    return red, green, blue
