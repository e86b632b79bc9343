"""What the readers of images return, and the limit that they keep."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError

if TYPE_CHECKING:
    from pydicom.dataset import Dataset

MAX_VALUES = 1024 * 1024 * 2048


@dataclass(frozen=True, eq=False)
class Scan(Volume):
    """A volume read from a file, with what the reader has to say about it."""

    notes: tuple[str, ...] = ()  # what was assumed or changed in reading; they hold no path
    dicom: tuple["Dataset", ...] = ()  # the headers of the series, if it is one
    thickest_slice_mm: float = 0.0  # before any interpolation, where the files tell

    @property
    def slice_mm(self) -> float:
        """How thick the thickest slices were as scanned, which may be more than their spacing."""
        return max(super().slice_mm, self.thickest_slice_mm)


def check_size(shape: Sequence[int], path: Path) -> None:
    """Refuse an image of this shape if it is over the limit, before its voxels are read."""
    if math.prod(shape) > MAX_VALUES:
        raise InputError(f"{path} is larger than the limit of 1024 x 1024 x 2048 voxels.")
