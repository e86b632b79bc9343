"""A skull from a mask, a CT, chosen segments or a closed surface."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.files.markups import TO_LPS, parse_file
from neural_anatomy.files.scan import Scan, check_size
from neural_anatomy.files.segmentations import cropped_away, lists_segments, read_segmentation
from neural_anatomy.files.volumes import read_notes, read_scan
from skull_rearrange.bone.solids import solid_mask

SURFACES = (".stl", ".vtp", ".vtk")


def read_skull(path: str | Path, segments: Sequence[str] = (), series: str = "") -> Scan:
    """Read a skull as a volume. A closed surface is filled on a grid of 0.5 mm.

    Args:
        path: An image file, a segmentation, a surface model or a DICOM folder.
        segments: The skull's segments, by name, pattern or value. They are joined.
        series: The series to take from a DICOM folder, by number, description or UID.
    """
    path = Path(path)
    if path.suffix.lower() in SURFACES:
        if segments or series:
            raise InputError(f"{path} is a surface, and has no segments or series to choose.")
        mask = parse_file(path, _surface)
        return Scan(mask.voxels, mask.ijk_to_lps)
    if not (segments or lists_segments(path)):
        return read_scan(path, series)
    if path.is_dir():
        raise InputError(f"{path} is a folder, and has no segments to choose.")
    mask = _segments(path, segments)
    return Scan(mask.voxels, mask.ijk_to_lps, read_notes(path))


def _surface(path: Path) -> Volume:
    from neural_anatomy.files.polydata import read_polydata  # VTK's readers are slow to load

    model, system = read_polydata(path)
    if model.GetPolys().IsHomogeneous() != 3 or model.GetNumberOfStrips():
        raise InputError("it is not a surface of triangles.")
    mesh = Mesh.from_polydata(model)
    return solid_mask(Mesh(mesh.vertices * TO_LPS[system], mesh.triangles))


def _segments(path: Path, terms: Sequence[str]) -> Volume:
    found = read_segmentation(path)
    if not terms and len(found.segments) > 1:
        raise InputError(
            f"{path} has several segments: choose the skull with --segment from {found.listed()}."
        )
    found = found.choose(terms or ["*"])
    mask = found.mask(found.segments[0])
    for segment in found.segments[1:]:
        np.logical_or(mask.voxels, found.mask(segment).voxels, out=mask.voxels)
    if not mask.voxels.any():
        raise InputError(f"In {path}, {found.listed()} is empty.")
    # The lost bone may lie beyond what is left of the skull, to which Slicer can crop a file.
    widths, shift = cropped_away(path), np.eye(4)
    if not widths.any():
        return mask
    check_size((widths.sum(1) + mask.voxels.shape[::-1]).tolist(), path)
    shift[:3, 3] = -widths[:, 0]
    return Volume(np.pad(mask.voxels, widths[::-1]), mask.ijk_to_lps @ shift)
