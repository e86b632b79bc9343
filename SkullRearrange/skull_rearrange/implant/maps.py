"""Arithmetic on maps: 2D arrays with one value for each cell of a surface."""

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData

from neural_anatomy.core.meshes import enclosed_voxels

CELL_MM = 1.0  # in the middle of a map; cells shrink towards its edges
FAR_CELLS = 1000.0


def nearest_cells(uv: np.ndarray, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The whole rows and columns nearest to fractional ones (2, n), within a map."""
    rows, columns = np.rint(uv.clip(0, np.array(shape)[:, None] - 1)).astype(int)
    return rows, columns


def read(values: np.ndarray, uv: np.ndarray, order: int = 1) -> np.ndarray:
    """A map's values at fractional rows and columns (2, ...), by a spline of this order."""
    return ndimage.map_coordinates(values, uv, np.float32, order=order, mode="nearest")


def cells_from(region: np.ndarray) -> np.ndarray:
    """Each cell's distance from the nearest cell of a region, in cells."""
    if not region.any():
        return np.full(region.shape, FAR_CELLS)
    return ndimage.distance_transform_edt(~region)


def cells_inside(region: np.ndarray) -> np.ndarray:
    """The smoothed signed distance in cells from a bool map's outline, positive inside."""
    signed = np.where(region, cells_from(~region) - 0.5, 0.5 - cells_from(region))
    return ndimage.gaussian_filter(signed, 1.0)


def nearest_fill(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Every cell takes the value of the nearest known one."""
    nearest = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
    return values[tuple(nearest)]


def local_mean(values: np.ndarray, known: np.ndarray, sigma: float) -> np.ndarray:
    """The Gaussian mean of the known cells, and NaN where none is near."""
    weight = ndimage.gaussian_filter(known.astype(float), sigma)
    total = ndimage.gaussian_filter(np.where(known, values, 0.0), sigma)
    return total / np.where(weight > 1e-3, weight, np.nan)


def smoothed(values: np.ndarray, known: np.ndarray, sigma_mm: float) -> np.ndarray:
    """Smooth, then add the smoothed remainder: slice steps go, and the brow keeps its height."""
    smooth = local_mean(values, known, sigma_mm / CELL_MM)
    smooth += local_mean(values - smooth, known, sigma_mm / CELL_MM)
    return np.where(np.isfinite(smooth), smooth, values)


def solve_poisson(
    values: np.ndarray, free: np.ndarray, load: np.ndarray | float = 0.0
) -> np.ndarray:
    """The values, with the free cells solved so that their Laplacian is minus `load`.

    With no load this is harmonic interpolation, like a soap film held by the other cells.
    """
    if not free.any():
        return values

    def second_difference(size: int) -> sparse.spmatrix:
        first = sparse.diags([-1.0, 1.0], [0, 1], (size - 1, size))
        return first.T @ first

    laplacian = sparse.kronsum(*map(second_difference, free.shape[::-1]), "csr")[free.ravel()]
    spanned = np.where(free, 0.0, values)
    pull = np.broadcast_to(load, free.shape)[free] - laplacian @ spanned.ravel()
    spanned[free] = spsolve(laplacian[:, free.ravel()].tocsc(), pull)
    return spanned


def inside_outline(segments: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A bool map of the cells that closed outlines ring an odd number of times.

    Args:
        segments: (n, 2, 2) in any order: the fractional row and column of both ends of each.
        shape: The map's rows and columns.
    """
    ends = np.pad(segments.reshape(-1, 2)[:, ::-1].round(4), [(0, 0), (0, 1)])
    points, lines, outline = vtkPoints(), vtkCellArray(), vtkPolyData()
    points.SetData(numpy_to_vtk(ends, deep=True))
    lines.SetData(2, numpy_to_vtkIdTypeArray(np.arange(len(ends), dtype=np.int64), deep=True))
    outline.SetPoints(points)
    outline.SetLines(lines)
    return enclosed_voxels(outline, (0, shape[1] - 1, 0, shape[0] - 1, 0, 0))[0]
