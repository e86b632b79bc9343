"""Labelmaps that steer an image loss."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from neural_anatomy.core.volume import Volume, slabs
from neural_anatomy.errors import InputError
from neural_anatomy.files.segmentations import WHOLE_WITHIN
from neural_anatomy.files.volumes import read_scan


def read_mask(path: str | Path, labels: Sequence[int] | None = None) -> Volume:
    """A uint8 volume on the file's grid: 1 where it holds one of `labels`, or else any but 0."""
    volume = read_scan(path)
    inside = np.empty(volume.voxels.shape, bool)
    for box in slabs(inside.shape):
        part = volume.voxels[box]
        if part.dtype.kind == "f":
            part = np.where(np.abs(part - np.rint(part)) <= WHOLE_WITHIN, np.rint(part), part)
        inside[box] = np.isin(part, labels, kind="sort") if labels else part != 0
    if not inside.any():
        wanted = f"the label {' or '.join(map(str, labels))}" if labels else "a label"
        raise InputError(f"No voxel of {path} has {wanted}.")
    return volume.with_voxels(inside.view(np.uint8))
