"""Moving fields between grids, and marching cubes."""

import itertools
from functools import reduce

import numpy as np
from scipy import ndimage
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import VTK_FLOAT
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D
from vtkmodules.vtkImagingCore import vtkImageReslice

from neural_anatomy.core.volume import Volume, blocks_to_voxels, slabs
from skull_rearrange.core.mesh import Mesh


def grid_around(points: np.ndarray, axes: np.ndarray, step_mm: float, margin_mm: float) -> Volume:
    """An empty grid that holds the points, with i, j and k along the unit rows of `axes`."""
    along = points @ axes.T
    low, high = along.min(0) - margin_mm, along.max(0) + margin_mm
    ijk_to_lps = np.eye(4)
    ijk_to_lps[:3] = axes.T @ np.column_stack([np.eye(3) * step_mm, low])
    return empty_grid(np.ceil((high - low) / step_mm).astype(int)[::-1] + 1, ijk_to_lps)


def empty_grid(shape: tuple[int, ...] | np.ndarray, ijk_to_lps: np.ndarray) -> Volume:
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
    """The slices of the voxels near some LPS points. They are never empty."""
    ijk, last = volume.to_ijk(points), np.array(volume.voxels.shape[::-1]) - 1
    margin = margin_mm * np.linalg.norm(np.linalg.inv(volume.ijk_to_lps)[:3, :3], axis=1) + 1
    low, high = (
        end.clip(0, last).astype(int) for end in (ijk.min(0) - margin, ijk.max(0) + margin)
    )
    return tuple(map(slice, low[::-1], high[::-1] + 2))


def padded(volume: Volume, voxels: int | np.ndarray = 1) -> Volume:
    """The volume inside a border of zeros, which is `voxels` wide along i, j and k."""
    width, shift = np.broadcast_to(voxels, 3), np.eye(4)
    shift[:3, 3] = -width
    return Volume(np.pad(volume.voxels, width[::-1, None]), volume.ijk_to_lps @ shift)


def binned(volume: Volume, step_mm: float, above: float | None = None) -> Volume:
    """In blocks of about `step_mm`, the share of true voxels or of those `above`, as float32."""
    sizes = np.round(step_mm / volume.spacing).clip(1, 6).astype(int)  # so that a sum fits a byte

    def counted(voxels: np.ndarray) -> np.ndarray:
        mask = voxels if above is None else voxels > above
        extra = -np.array(mask.shape) % sizes[::-1]
        sums = np.pad(mask.view(np.uint8), np.column_stack([0 * extra, extra]))
        for axis, size in enumerate(sizes[::-1]):
            along = sums.swapaxes(0, axis)
            sums = reduce(np.add, (along[start::size] for start in range(size))).swapaxes(0, axis)
        return sums

    boxes = slabs(volume.voxels.shape, int(sizes[2]))
    sums = np.concatenate([counted(volume.voxels[box]) for box in boxes])
    return Volume(sums * np.float32(1 / sizes.prod()), volume.ijk_to_lps @ blocks_to_voxels(sizes))


voxel_centres = Volume.centres


def values_at(volume: Volume, points: np.ndarray) -> np.ndarray:
    """Trilinear values at LPS points, and 0 outside."""
    kji = volume.to_ijk(points).T[::-1]
    return ndimage.map_coordinates(volume.voxels, kji, np.float32, order=1, mode="grid-constant")


def resample(volume: Volume, grid: Volume) -> Volume:
    """Trilinear float32 values on another grid, and 0 outside."""
    matrix = vtkMatrix4x4()
    # VTK is far quicker between parallel grids, but only if the matrix's zeros are exact.
    matrix.DeepCopy((np.linalg.inv(volume.ijk_to_lps) @ grid.ijk_to_lps).round(12).ravel())
    depth, height, width = grid.voxels.shape
    source = _as_vtk(volume.voxels)
    reslice = vtkImageReslice()
    reslice.SetInputData(source)
    reslice.SetResliceAxes(matrix)
    reslice.SetInterpolationModeToLinear()
    reslice.SetOutputScalarType(VTK_FLOAT)
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)
    reslice.SetOutputExtent(0, width - 1, 0, height - 1, 0, depth - 1)
    reslice.Update()
    values = vtk_to_numpy(reslice.GetOutput().GetPointData().GetScalars())
    return grid.with_voxels(values.reshape(grid.voxels.shape))


def contour(volume: Volume, level: float) -> Mesh:
    """The surface around the values above `level`. It is open where they reach the border."""
    source = _as_vtk(volume.voxels)
    cubes = vtkFlyingEdges3D()
    cubes.SetInputData(source)
    cubes.SetValue(0, level)
    cubes.ComputeNormalsOff()
    cubes.ComputeScalarsOff()
    cubes.Update()
    surface = cubes.GetOutput()
    if not surface.GetNumberOfPoints():
        return Mesh(np.empty((0, 3), np.float32), np.empty((0, 3), int))
    vertices = volume.to_lps(vtk_to_numpy(surface.GetPoints().GetData())).astype(np.float32)
    triangles = vtk_to_numpy(surface.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    mirrored = np.linalg.det(volume.ijk_to_lps) < 0
    return Mesh(vertices, np.array(triangles[:, ::-1] if mirrored else triangles))


def _as_vtk(voxels: np.ndarray) -> vtkImageData:
    voxels = voxels.view(np.uint8) if voxels.dtype == bool else voxels
    image = vtkImageData()
    image.SetDimensions(*voxels.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(np.ascontiguousarray(voxels).ravel()))
    return image
