"""A skull from a mask, a CT, chosen segments or a closed surface."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.segmentation import Segment, Segmentation
from neural_anatomy.core.volume import check_points
from neural_anatomy.errors import InputError
from neural_anatomy.files.markups import TO_LPS, parse_file
from neural_anatomy.files.scan import Scan, check_size
from neural_anatomy.files.segmentations import (
    cropped_away,
    lists_segments,
    mask_files,
    mask_name,
    read_segmentation,
)
from neural_anatomy.files.volumes import read_scan
from skull_rearrange.bone.closing import closed, triangles_of
from skull_rearrange.bone.solids import check_span, solid_mask

SURFACES = (".stl", ".vtp", ".vtk", ".ply", ".obj")


def read_skull(path: str | Path, segments: Sequence[str] = (), series: str = "") -> Scan:
    """Read a skull as a volume. A closed surface is filled on a grid of 0.5 mm.

    Args:
        path: An image file, a segmentation, a folder of masks, a surface model, or DICOM.
        segments: The skull's segments, by name, pattern or value. They are joined.
        series: The series to take from a DICOM folder, by number, description or UID.
    """
    path = Path(path)
    if path.suffix.lower() in SURFACES:
        if segments or series:
            raise InputError(f"{path} is a surface, and has no segments or series to choose.")
        return parse_file(path, _surface)
    if not (segments or lists_segments(path)):
        return read_scan(path, series)
    return _masks(path, segments) if path.is_dir() else _segments(path, segments)


def read_lesion(path: str | Path, segments: Sequence[str] = ()) -> Scan:
    """Read a lesion's mask, or join the segments that are chosen by name, pattern or value."""
    path = Path(path)
    if not (segments or lists_segments(path)):
        return read_scan(path)
    return _segments(path, segments, "the lesion with --lesion-segment")


def _surface(path: Path) -> Scan:
    from neural_anatomy.files.polydata import read_polydata  # VTK's readers are slow to load

    model, system = read_polydata(path)
    mesh = triangles_of(model)
    if not len(mesh.triangles):
        raise InputError("it holds no surface.")
    check_points(mesh.vertices, "it")
    check_span(mesh)
    surface = closed(Mesh(mesh.vertices * TO_LPS[system], mesh.triangles))
    mask = solid_mask(surface.mesh, surface.cut_ends)
    return Scan(mask.voxels, mask.ijk_to_lps, surface.notes)


def _masks(folder: Path, terms: Sequence[str]) -> Scan:
    """The union of the masks in a folder whose names the terms choose. No other is read."""
    files = mask_files(folder)
    names = (Segment(mask_name(file), index + 1, 0, (0, 0, 0)) for index, file in enumerate(files))
    chosen = Segmentation((), tuple(names)).choose(terms).segments
    masks = (_segments(files[segment.value - 1], ["*"]) for segment in chosen)
    union = next(masks)
    for mask in masks:
        is_same_shape = mask.voxels.shape == union.voxels.shape
        if not (is_same_shape and np.allclose(mask.ijk_to_lps, union.ijk_to_lps, atol=1e-3)):
            raise InputError(f"The chosen masks in {folder} lie on different grids.")
        np.logical_or(union.voxels, mask.voxels, out=union.voxels)
    return union


def _segments(path: Path, terms: Sequence[str], how: str = "the skull with --segment") -> Scan:
    found = read_segmentation(path)
    if not terms and len(found.segments) > 1:
        raise InputError(f"{path} has several segments: choose {how} from {found.listed()}.")
    notes, found = found.notes, found.choose(terms or ["*"])
    mask = found.mask(found.segments[0])
    for segment in found.segments[1:]:
        np.logical_or(mask.voxels, found.mask(segment).voxels, out=mask.voxels)
    if not mask.voxels.any():
        raise InputError(f"In {path}, {found.listed()} is empty.")
    # The lost bone may lie beyond what is left of the skull, to which Slicer can crop a file.
    widths, shift = cropped_away(path), np.eye(4)
    if not widths.any():
        return Scan(mask.voxels, mask.ijk_to_lps, notes)
    check_size((widths.sum(1) + mask.voxels.shape[::-1]).tolist(), path)
    shift[:3, 3] = -widths[:, 0]
    return Scan(np.pad(mask.voxels, widths[::-1]), mask.ijk_to_lps @ shift, notes)
