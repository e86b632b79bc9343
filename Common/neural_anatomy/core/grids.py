"""Making voxel grids, and moving volumes between them."""

import itertools

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import VTK_FLOAT
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkImagingCore import vtkImageReslice

from neural_anatomy.core.sampling import array_indices
from neural_anatomy.core.volume import Volume


def grid_around(points: np.ndarray, axes: np.ndarray, step_mm: float, margin_mm: float) -> Volume:
    """An empty isotropic grid that encloses some points.

    Args:
        points: (n, 3) LPS millimetres.
        axes: (3, 3) orthonormal rows: the directions of i, j and k.
        step_mm: The voxel size.
        margin_mm: The space left on every side of the points.
    """
    along = axes @ points.T  # numpy finds the extremes of long rows far quicker
    low, high = along.min(1) - margin_mm, along.max(1) + margin_mm
    ijk_to_lps = np.eye(4)
    ijk_to_lps[:3] = axes.T @ np.column_stack([np.eye(3) * step_mm, low])
    return empty_grid(np.ceil((high - low) / step_mm).astype(int)[::-1] + 1, ijk_to_lps)


def empty_grid(shape: tuple[int, ...] | np.ndarray, ijk_to_lps: np.ndarray) -> Volume:
    """A grid of the shape (k, j, i) that takes no memory."""
    return Volume(np.broadcast_to(False, tuple(shape)), ijk_to_lps)


def finer_grid(volume: Volume, step_mm: float) -> Volume:
    """An empty grid that splits the voxels evenly into steps of at most `step_mm`."""
    splits = np.ceil(volume.spacing / step_mm - 1e-6).astype(int)
    return empty_grid(volume.voxels.shape * splits[::-1], volume.ijk_to_lps / [*splits, 1])


def corners(volume: Volume) -> np.ndarray:
    """The LPS centres of the eight corner voxels."""
    ends = [(0, size - 1) for size in volume.voxels.shape[::-1]]
    return volume.to_lps(np.array(list(itertools.product(*ends))))


def box_around(volume: Volume, points: np.ndarray, margin_mm: float) -> tuple[slice, ...]:
    """The (k, j, i) slices, never empty, that hold LPS points (n, 3) and a margin around them."""
    ijk, last = array_indices(volume, points)[::-1], np.array(volume.voxels.shape[::-1]) - 1
    margin = margin_mm * np.linalg.norm(np.linalg.inv(volume.ijk_to_lps)[:3, :3], axis=1) + 1
    low, high = (
        end.clip(0, last).astype(int) for end in (ijk.min(1) - margin, ijk.max(1) + margin)
    )
    return tuple(map(slice, low[::-1], high[::-1] + 2))


def padded(volume: Volume, voxels: int | np.ndarray = 1) -> Volume:
    """The volume inside a border of zeros, which is `voxels` wide along i, j and k."""
    width, shift = np.broadcast_to(voxels, 3), np.eye(4)
    shift[:3, 3] = -width
    return Volume(np.pad(volume.voxels, width[::-1, None]), volume.ijk_to_lps @ shift)


def resample(volume: Volume, grid: Volume, outside: float = 0.0) -> Volume:
    """Trilinear float32 values on another grid, and the value `outside` beyond the volume."""
    matrix = vtkMatrix4x4()
    # VTK is far quicker between parallel grids, but only if the matrix's zeros are exact.
    matrix.DeepCopy((np.linalg.inv(volume.ijk_to_lps) @ grid.ijk_to_lps).round(12).ravel())
    depth, height, width = grid.voxels.shape
    source = to_image_data(volume.voxels)
    reslice = vtkImageReslice()
    reslice.SetInputData(source)
    reslice.SetResliceAxes(matrix)
    reslice.SetInterpolationModeToLinear()
    reslice.SetOutputScalarType(VTK_FLOAT)
    reslice.SetBackgroundLevel(outside)
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)
    reslice.SetOutputExtent(0, width - 1, 0, height - 1, 0, depth - 1)
    reslice.Update()
    values = vtk_to_numpy(reslice.GetOutput().GetPointData().GetScalars())
    return grid.with_voxels(values.reshape(grid.voxels.shape))


def to_image_data(voxels: np.ndarray) -> vtkImageData:
    """An array [k, j, i] as a VTK image with unit spacing, which may share its memory."""
    voxels = voxels.view(np.uint8) if voxels.dtype == bool else voxels
    image = vtkImageData()
    image.SetDimensions(*voxels.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(np.ascontiguousarray(voxels).ravel()))
    return image
