"""A 3D image and its place in the patient."""

from dataclasses import dataclass

import numpy as np

from neural_anatomy.errors import InputError

MAX_POINTS = 500_000
FARTHEST_MM = 1e6
SLAB_VOXELS = 2**22


def transform_points(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply a 4x4 affine matrix to points of shape (..., 3)."""
    moved = points @ np.ascontiguousarray(matrix[:3, :3].T)
    moved += matrix[:3, 3]
    return moved


def blocks_to_voxels(sizes: np.ndarray) -> np.ndarray:
    """The 4x4 matrix from a grid of blocks, each `sizes` voxels along i, j and k, to the voxels."""
    matrix = np.diag([*sizes, 1.0])
    matrix[:3, 3] = (sizes - 1) / 2
    return matrix


@dataclass(frozen=True, eq=False)
class Volume:
    """A 3D image with its position in the patient.

    `voxels` is indexed [k, j, i], and the 4x4 `ijk_to_lps` takes (i, j, k, 1) to LPS millimetres.
    The grid may be oblique, sheared or left-handed.
    """

    voxels: np.ndarray
    ijk_to_lps: np.ndarray

    @property
    def spacing(self) -> np.ndarray:
        """Millimetres a voxel along i, j and k: the reverse of the array's axis order."""
        return np.linalg.norm(self.ijk_to_lps[:3, :3], axis=0)

    @property
    def slice_mm(self) -> float:
        """How thick the thickest slices were as scanned: here, the longest side of a voxel."""
        return float(self.spacing.max())

    @property
    def voxel_mm3(self) -> float:
        """The volume of one voxel in cubic millimetres."""
        return float(abs(np.linalg.det(self.ijk_to_lps[:3, :3])))

    def to_lps(self, ijk: np.ndarray) -> np.ndarray:
        """Convert voxel coordinates (..., 3), ordered i, j, k, to LPS millimetres."""
        return transform_points(self.ijk_to_lps, ijk)

    def to_ijk(self, lps: np.ndarray) -> np.ndarray:
        """Convert LPS millimetres (..., 3) to fractional voxel coordinates, ordered i, j, k."""
        return transform_points(np.linalg.inv(self.ijk_to_lps), lps)

    def centres(self, where: np.ndarray) -> np.ndarray:
        """The LPS points of the true voxels of `where`, in the order of `voxels[where]`."""
        return self.with_voxels(where).centres_at(np.flatnonzero(where))

    def centres_at(self, indices: np.ndarray) -> np.ndarray:
        """The LPS centres (n, 3) of voxels, from their indices (n,) into the flattened array."""
        _, height, width = self.voxels.shape[:3]
        rows = indices // width
        planes = rows // height
        ijk = [indices - rows * width, rows - planes * height, planes, np.ones_like(planes)]
        return np.array(ijk, float).T @ self.ijk_to_lps[:3].T

    def with_voxels(self, voxels: np.ndarray) -> "Volume":
        """A volume with other voxels [k, j, i] on the same grid."""
        return Volume(voxels, self.ijk_to_lps)

    def crop(self, box: tuple[slice, ...]) -> "Volume":
        """A view of the voxels in `box` (k, j, i slices), each at its old place in the patient."""
        ranges = [side.indices(size) for side, size in zip(box, self.voxels.shape, strict=False)]
        start, _, step = np.array(ranges[::-1]).T
        new_to_old = np.diag([*step, 1.0])
        new_to_old[:3, 3] = start
        return Volume(self.voxels[box], self.ijk_to_lps @ new_to_old)


def check_scan(volume: Volume, name: object) -> None:
    """Raise InputError, citing `name`, unless this is a finite scalar 3D image on a valid grid."""
    voxels, matrix = volume.voxels, volume.ijk_to_lps
    if voxels.ndim > 3 or voxels.dtype.kind == "c":
        raise InputError(f"{name} has several values a voxel, and only one is expected.")
    if voxels.ndim < 3 or min(voxels.shape) < 2:
        raise InputError(f"{name} is a single slice, not a 3D volume.")
    check_grid(matrix, name)
    if voxels.dtype.kind == "f" and not np.isfinite([voxels.min(), voxels.max()]).all():
        raise InputError(f"{name} holds NaN or infinite values.")


def check_grid(ijk_to_lps: np.ndarray, name: object) -> None:
    """Raise InputError, citing `name`, unless the matrix is 4x4, finite and invertible."""
    if (
        ijk_to_lps.shape != (4, 4)
        or not np.isfinite(ijk_to_lps).all()
        or not np.linalg.det(ijk_to_lps)
    ):
        raise InputError(f"{name} has no valid spacing, direction and origin.")


def check_points(points: np.ndarray, name: str) -> None:
    """Raise InputError, citing `name`, unless all coordinates (mm) are finite and under 1 km."""
    if not (np.abs(points) < FARTHEST_MM).all():
        raise InputError(f"{name} has a point that is not a finite number within a kilometre.")


def slabs(shape: tuple[int, ...], multiple: int = 1) -> list[tuple[slice, ...]]:
    """Split a shape (k, j, i) along k into boxes, to keep temporary arrays small.

    Each box but the last has a multiple of `multiple` planes.
    """
    planes = max(SLAB_VOXELS // (shape[1] * shape[2] * multiple), 1) * multiple
    return [np.s_[k : k + planes, :, :] for k in range(0, shape[0], planes)]


def bounding_box(mask: np.ndarray, margin: int | np.ndarray = 0) -> tuple[slice, ...]:
    """The slices that hold a non-empty 3D mask, with a margin in voxels (k, j, i)."""
    in_plane = np.asarray(mask.any(0))
    filled = [np.flatnonzero(line) for line in (mask.any((1, 2)), in_plane.any(1), in_plane.any(0))]
    return tuple(
        slice(max(int(line[0] - extra), 0), min(int(line[-1] + extra) + 1, size))
        for line, extra, size in zip(filled, np.broadcast_to(margin, 3), mask.shape, strict=True)
    )
