"""A continuous sheet: a cubic B-spline from uv (down, right) to points in the patient.

The uv and the points share one unit: millimetres in a `Fit`, and the fit's unit in a solver.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse

from neural_anatomy.core.polylines import unit_vectors

# Rows are powers of the position in a cell, and columns are the cell's four coefficients.
CUBIC = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6
FIRST_DERIVATIVE = np.r_[CUBIC[1:] * [[1], [2], [3]], np.zeros((1, 4))]
SECOND_DERIVATIVE = np.r_[FIRST_DERIVATIVE[1:] * [[1], [2], [3]], np.zeros((1, 4))]
VALUES_AND_SLOPES = np.r_[CUBIC.T, FIRST_DERIVATIVE.T]
CHUNK = 4000  # points whose coefficients fit in the processor's cache
TABLE_DEPTH_MM = 3.0  # where layers follow a bone, its faces lie at this depth to each side


def local_basis(at: np.ndarray, cells: int | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The four B-spline basis functions that are non-zero at each position.

    Args:
        at: (...) positions, in cells. Beyond its cells, the spline runs on straight.
        cells: How many cells the spline has. It broadcasts against `at`.

    Returns:
        The first coefficient's index (...), and (2, 4, ...): the four weights, and their slopes.
    """
    inside = np.minimum(np.maximum(at, 0), cells)
    first = np.minimum(inside.astype(np.intp), cells - 1)
    t = (inside - first).ravel()
    powers = np.array([np.ones_like(t), t, t * t, t * t * t])
    weights = (VALUES_AND_SLOPES @ powers).reshape(2, 4, *at.shape)
    weights[0] += (at - inside) * weights[1]
    return first, weights


def basis(at: np.ndarray, cells: int, derivative: int = 0) -> np.ndarray:
    """The (n, cells + 3) matrix that evaluates a spline, or its first or second derivative.

    The n positions `at`, and the derivatives, are measured in cells.
    """
    first, local = local_basis(at, cells)
    if derivative < 2:
        weights = local[derivative].T
    else:
        weights = np.vander(at - first, 4, True) @ SECOND_DERIVATIVE
        weights[(at < 0) | (at > cells)] = 0
    matrix = np.zeros((len(at), cells + 3))
    np.put_along_axis(matrix, first[:, None] + np.arange(4), weights, 1)
    return matrix


@dataclass(frozen=True, eq=False)
class Sheet:
    """A bicubic B-spline surface on a grid of square cells."""

    coefficients: np.ndarray  # (rows, columns, 3)
    origin: np.ndarray  # the uv of the first cell's corner
    cell: float  # the side of a cell
    # (rows, columns) coefficients of the thickness of a bone that the layers follow, if they do
    thickness: np.ndarray | None = None

    @property
    def cells(self) -> np.ndarray:
        """How many cells there are down and to the right."""
        return np.array(self.coefficients.shape[:2]) - 3

    def scaled(self, factor: float, shift: np.ndarray | float = 0.0) -> "Sheet":
        """The sheet with its uv and points times `factor`, and its points then shifted."""
        return Sheet(self.coefficients * factor + shift, self.origin * factor, self.cell * factor)

    def local_basis(self, uv: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The 4 x 4 coefficients that each of the (n, 2) uv depends on.

        Returns:
            Their flat indices (4, 4, n), and the basis down and to the right, each (2, 4, n): its
            values, and its slopes for each cell.
        """
        at = np.ascontiguousarray(uv.T - self.origin[:, None]) / self.cell
        first, weights = local_basis(at, self.cells[:, None])
        columns = self.coefficients.shape[1]
        offsets = np.arange(4)[:, None, None] * columns + np.arange(4)[:, None]
        return first[0] * columns + first[1] + offsets, weights[:, :, 0], weights[:, :, 1]

    def support(self, uv: np.ndarray) -> sparse.csr_matrix:
        """The matrix (n, coefficients) that takes the coefficients to the points at (n, 2) uv."""
        indices, down, right = self.local_basis(uv)
        weights, shape = down[0][:, None] * right[0], (len(uv), self.coefficients.size // 3)
        starts = np.arange(0, indices.size + 1, 16, dtype=np.int32)
        columns = indices.T.astype(np.int32, order="C").ravel()
        return sparse.csr_matrix((weights.T.ravel(), columns, starts), shape)

    def frames(self, uv: np.ndarray) -> np.ndarray:
        """(n, 3, 3): for each of the (n, 2) uv, its point and the tangents down and right."""
        frames = np.empty((len(uv), 3, 3))
        components = np.ascontiguousarray(self.coefficients.reshape(-1, 3).T)
        for start in range(0, len(uv), CHUNK):
            indices, down, right = self.local_basis(uv[start : start + CHUNK])
            rows = np.einsum("cijn,kjn->kcin", components.take(indices, 1), right)
            chunk = frames[start : start + CHUNK].transpose(1, 2, 0)
            chunk[0] = np.einsum("cin,in->cn", rows[0], down[0])
            chunk[1:] = np.einsum("kcin,kin->kcn", rows, down[::-1]) / self.cell
        return frames

    def points(self, uv: np.ndarray) -> np.ndarray:
        """The (n, 3) points at (n, 2) uv."""
        return self.frames(uv)[:, 0]

    def basis(self, at: np.ndarray, axis: int, order: int = 0) -> np.ndarray:
        """The matrix (n, coefficients) of a derivative at n coordinates along axis 0 or 1 of uv."""
        at = (at - self.origin[axis]) / self.cell
        return basis(at, self.cells[axis], order) / self.cell**order

    def grid(
        self, down: np.ndarray, right: np.ndarray, derivative: tuple[int, int] = (0, 0)
    ) -> np.ndarray:
        """Evaluate the sheet on a grid, which is far quicker than `points`.

        Args:
            down: (rows,) first coordinates.
            right: (columns,) second coordinates.
            derivative: Its order down and to the right. (0, 0) gives the points.

        Returns:
            (rows, columns, 3) vectors.
        """
        return next(self.bands(down, right, len(down), derivative))

    def bands(
        self, down: np.ndarray, right: np.ndarray, height: int, derivative: tuple[int, int] = (0, 0)
    ) -> Iterator[np.ndarray]:
        """The result of `grid` from the top, in parts of `height` rows."""
        rows, columns = self.basis(down, 0, derivative[0]), self.basis(right, 1, derivative[1])
        across = np.moveaxis(self.coefficients, -1, 0) @ columns.T
        for band in np.split(rows, range(height, len(rows), height)):
            used = band.any(0)
            yield np.moveaxis(band[:, used] @ across[:, used], 0, -1)

    def thickness_at(self, uv: np.ndarray) -> np.ndarray | None:
        """The (...) thickness of the bone that the layers follow at (..., 2) uv, or None."""
        if self.thickness is None:
            return None
        at = np.moveaxis(uv - self.origin, -1, 0) / self.cell + 1
        return ndimage.map_coordinates(self.thickness, at, prefilter=False, mode="nearest")

    def project(self, points: np.ndarray, uv: np.ndarray, steps: int = 8) -> np.ndarray:
        """Find where the sheet is locally nearest to points, by damped Gauss-Newton steps.

        Args:
            points: (n, 3) points near the sheet.
            uv: (n, 2) where the search starts.
            steps: How many to take.

        Returns:
            (n, 2) uv.
        """
        for _ in range(steps):
            frames = self.frames(uv)
            residuals, tangents = points - frames[:, 0], frames[:, 1:]
            damping = 1e-3 + np.linalg.norm(residuals, axis=1) / self.cell
            metric = tangents @ tangents.swapaxes(1, 2) + damping[:, None, None] * np.eye(2)
            uv = uv + np.linalg.solve(metric, tangents @ residuals[..., None])[..., 0]
        return uv

    def regrid(
        self, origin: np.ndarray, cells: np.ndarray, cell: float, turn: np.ndarray
    ) -> "Sheet":
        """This surface on a grid from `grid_around`. New uv are the old times the 2x2 `turn`."""
        return sheet_through(lambda uv: self.points(uv @ turn.T), origin, cells, cell)


def layer_offset(depth: np.ndarray | float, thickness: np.ndarray | None) -> np.ndarray | float:
    """The mm along the sheet's normal at which the layer of a `depth` lies.

    That is the depth itself, unless layers follow a bone of a `thickness` in mm. They then share
    the bone evenly up to TABLE_DEPTH_MM, and go on in true millimetres beyond its faces.
    """
    if thickness is None:
        return depth
    return depth + (thickness / 2 - TABLE_DEPTH_MM) * np.clip(depth / TABLE_DEPTH_MM, -1, 1)


def sheet_through(
    surface: Callable[[np.ndarray], np.ndarray], origin: np.ndarray, cells: np.ndarray, cell: float
) -> Sheet:
    """Fit a sheet to a surface by least squares.

    Args:
        surface: Takes uv (n, 2) to points (n, 3).
        origin: (2,) the uv of the grid's corner.
        cells: (2,) how many cells it has down and to the right.
        cell: Their size.
    """
    samples = [np.linspace(0, count, count + count // 2 + 4) for count in cells]
    uv = np.stack(np.meshgrid(*samples, indexing="ij"), -1) * cell + origin
    points = surface(uv.reshape(-1, 2)).T.reshape(3, *uv.shape[:2])
    rows, columns = (np.linalg.solve(b.T @ b, b.T) for b in map(basis, samples, cells))
    return Sheet(np.moveaxis(rows @ points @ columns.T, 0, -1).copy(), origin, cell)


def grid_around(uv: np.ndarray, cell: float, border: float) -> tuple[np.ndarray, np.ndarray, float]:
    """The origin, cell counts and cell size of a grid that covers (n, 2) uv and a border."""
    low, high = uv.min(0) - border, uv.max(0) + border
    cells = np.maximum(np.ceil((high - low) / cell), 2).astype(int)
    return (low + high - cells * cell) / 2, cells, cell


def normals_of(frames: np.ndarray) -> np.ndarray:
    """(n, 3) unit normals, towards the viewer, from the (n, 3, 3) result of `Sheet.frames`."""
    return unit_vectors(np.cross(frames[:, 1], frames[:, 2]))
