"""Sampling and smoothing fields in torch.

Tensors are indexed [channel, z, y, x], and points are (x, y, z).
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from neural_anatomy.core.sampling import downsampled
from neural_anatomy.core.volume import Volume, bounding_box
from skull_rearrange.bone.head_frame import COARSE_SHAPE, COARSE_TO_HEAD

SMOOTH_VARIANCE_MM2 = 0.65


def constant(values: object, device: torch.device) -> torch.Tensor:
    """A float32 copy that does not make the host wait for the GPU."""
    return torch.from_numpy(np.array(values, np.float32)).to(device, non_blocking=True)


def transform(matrix: np.ndarray, points: torch.Tensor) -> torch.Tensor:
    """Apply a 4x4 affine matrix to a tensor of points (..., 3)."""
    affine = constant(matrix[:3], points.device)
    x, y, z = points.unsqueeze(-1).unbind(-2)
    return affine[:, 3].addcmul(x, affine[:, 0]).addcmul_(y, affine[:, 1]).addcmul_(z, affine[:, 2])


def grid_points(shape: tuple[int, ...], matrix: np.ndarray, device: torch.device) -> torch.Tensor:
    """Where `matrix` takes each voxel of a grid, as (z, y, x, 3)."""
    affine = constant(matrix[:3], device)
    k, j, i = (torch.arange(size, device=device)[:, None] for size in shape)
    rows = affine[:, 3] + (k * affine[:, 2])[:, None] + j * affine[:, 1]
    return rows[:, :, None] + i * affine[:, 0]


@dataclass(frozen=True, eq=False)
class Field:
    """Values (channel, k, j, i) on a grid that `to_space` places. They are zero outside it."""

    values: torch.Tensor
    to_space: np.ndarray

    def moved(self, matrix: np.ndarray) -> "Field":
        """The same field, moved in space by a 4x4 affine matrix."""
        return Field(self.values, matrix @ self.to_space)

    def at(self, points: torch.Tensor) -> torch.Tensor:
        """Trilinear values at points (..., 3), as (channel, ...)."""
        return self._sample(transform(self._to_unit(), points))

    def on_grid(self, shape: tuple[int, ...], matrix: np.ndarray) -> torch.Tensor:
        """Resample to (channel, *shape) on the grid that the 4x4 `matrix` places in space."""
        return self._sample(grid_points(shape, self._to_unit() @ matrix, self.values.device))

    def _to_unit(self) -> np.ndarray:
        size = np.array(self.values.shape[:0:-1])
        to_unit = np.diag([*(2 / size), 1])
        to_unit[:3, 3] = 1 / size - 1
        return to_unit @ np.linalg.inv(self.to_space)

    def _sample(self, unit: torch.Tensor) -> torch.Tensor:
        # On the CPU grid_sample shares out only its batch among threads.
        parts = 1 if unit.is_cuda else int(np.gcd(unit[..., 0].numel(), 4))
        values = self.values.expand(parts, *self.values.shape)
        found = functional.grid_sample(
            values, unit.reshape(parts, 1, 1, -1, 3), align_corners=False
        )
        return found.transpose(0, 1).reshape(-1, *unit.shape[:-1])


def coarse_field(values: torch.Tensor) -> Field:
    """Values (z, y, x) or (channel, z, y, x) as a field on the 2 mm grid of the head's frame."""
    return Field(values.reshape(-1, *COARSE_SHAPE), COARSE_TO_HEAD)


def blur(values: torch.Tensor, shares: tuple[float, ...], repeats: int = 1) -> torch.Tensor:
    """Smooth the last axes with the kernel [s, 1 - 2s, s], one s of `shares` for each axis."""
    for _ in range(repeats):
        for axis, share in enumerate(shares, start=-len(shares)):
            length = values.shape[axis] - 1
            flow = values.diff(dim=axis)
            values = values.clone()
            values.narrow(axis, 0, length).add_(flow, alpha=share)
            values.narrow(axis, 1, length).sub_(flow, alpha=share)
    return values


def smooth_occupancy(mask: Volume, device: torch.device) -> Field:
    """A mask's filled fraction, blurred alike for any voxel size, for sampling every 2 mm."""
    blocks = downsampled(mask, 1.0)
    width = blocks.spacing
    # A block and the trilinear reading already spread a point by width^2 / 4.
    shares = ((SMOOTH_VARIANCE_MM2 - width**2 / 4) / (2 * width**2)).clip(0, 1 / 3)
    return Field(
        blur(constant(blocks.voxels[None], device), tuple(shares[::-1])), blocks.ijk_to_lps
    )


def tight(bone: Volume) -> Volume:
    """A contiguous copy of a mask's bounding box, with a margin of up to four voxels."""
    cropped = bone.crop(bounding_box(bone.voxels, 4))
    return cropped.with_voxels(np.ascontiguousarray(cropped.voxels))
