"""Laying a plate flat: an Isomap layout, and then a sheet that is as rigid as it can be.

Each round is one linear least-squares problem in the sheet's coefficients, with three terms: the
distance to the plate's middle along the sheet's normal, the tangents' departure from the nearest
orthonormal pair, and bending. Lengths here are in the fit's unit.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import solveh_banded
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import cKDTree

from neural_anatomy.progress import Job, Progress
from neural_unfolding.fit.orientation import upright_rotation
from neural_unfolding.fit.sheet import Sheet, grid_around, normals_of
from neural_unfolding.settings import FitSettings
from neural_unfolding.targets.surfaces.clouds import cloud_normals, neighbour_graph

LANDMARKS = 40
BORDER_UNITS = 12.0
# For each grid: its cells, the points that it is fitted to, its rounds, and its share of the pull.
GRIDS = ((150, 1000, 8, 0.1), (600, 2500, 5, 0.5), (1800, 6000, 4, 1.0))
AXIAL_COSINE = 0.8  # an oblique plate, such as a hip bone, keeps the head up
TARGET_WEIGHT = 1.0
# The share of the pull that acts along the sheet. Points that slid freely would let a dome split
# open, and the split would look like a fracture.
SLIDING_WEIGHT = 0.02
CROSSWISE_WEIGHT = 0.08  # of the pull, for a part that stands square to the sheet
BENDING_WEIGHT = 12.0
SURROUND_WEIGHT = 0.25  # of the distortion, beside the plate


class _Samples(NamedTuple):
    points: np.ndarray  # (n, 3)
    normals: np.ndarray  # (n, 3), to either side
    slack: np.ndarray  # (n,) how far from each point the sheet is still inside the plate


def isomap(points: np.ndarray) -> np.ndarray:
    """(n, 2) uv that best keep the distances along a connected cloud (n, 3) to its landmarks."""
    graph, distances, landmarks = neighbour_graph(points), [], []
    nearest = np.linalg.norm(points - points.mean(0), axis=1)
    for _ in range(min(LANDMARKS, len(points))):
        landmarks.append(int(nearest.argmax()))
        distances.append(dijkstra(graph, False, landmarks[-1]))
        nearest = np.min(distances, 0)
    squares = np.square(distances)
    centred = squares - squares[:, landmarks].mean(1, keepdims=True)
    gram = -(centred[:, landmarks] - centred[:, landmarks].mean(0)) / 2
    spreads, axes = np.linalg.eigh(gram)
    return -centred.T @ axes[:, -2:] / (2 * np.sqrt(spreads[-2:].clip(1e-6 * spreads[-1])))


def _solve(matrix: sparse.spmatrix, right: np.ndarray) -> np.ndarray:
    """Solve a banded positive definite system."""
    lower = sparse.tril(matrix, format="coo")
    bands = np.zeros(((lower.row - lower.col).max() + 1, matrix.shape[0]), order="F")
    bands[lower.row - lower.col, lower.col] = lower.data
    return solveh_banded(bands, right, overwrite_ab=True, lower=True, check_finite=False)


class _Grid:
    """The terms that depend only on the grid of `sheet`, and on the plate's (n, 2) uv on it."""

    def __init__(self, sheet: Sheet, uv: np.ndarray, settings: FitSettings) -> None:
        axes = [
            start + sheet.cell * (np.arange(2 * cells) + 0.5) / 2
            for start, cells in zip(sheet.origin, sheet.cells, strict=True)
        ]

        def derivative(*orders: int) -> sparse.csr_matrix:
            down, right = (sparse.csr_matrix(sheet.basis(axes[a], a, orders[a])) for a in (0, 1))
            return sparse.kron(down, right, "csr")

        samples = np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, 2)
        on_plate = np.isfinite(cKDTree(uv).query(samples, distance_upper_bound=sheet.cell)[0])
        area = (sheet.cell / 2) ** 2
        self.plate_area = area * np.count_nonzero(on_plate)
        weights = area * settings.distortion_weight * np.where(on_plate, 1, SURROUND_WEIGHT)
        self.tangents = sparse.vstack([derivative(1, 0), derivative(0, 1)], "csr")
        self.weighted = self.tangents.T @ sparse.diags(np.tile(weights, 2))
        bends = sparse.vstack([derivative(2, 0), np.sqrt(2) * derivative(1, 1), derivative(0, 2)])
        self.bending = area * BENDING_WEIGHT * settings.smoothness * bends.T @ bends
        self.stiffness = self.weighted @ self.tangents + self.bending

    def rigid_forces(self, sheet: Sheet) -> np.ndarray:
        """(coefficients, 3): the pull of the tangents towards their nearest orthonormal pair."""
        down, right = (self.tangents @ sheet.coefficients.reshape(-1, 3)).reshape(2, -1, 3)
        normals = normals_of(np.stack([down, down, right], 1))
        down = down + np.cross(right, normals)
        down /= np.linalg.norm(down, axis=1, keepdims=True).clip(1e-9)
        return self.weighted @ np.r_[down, np.cross(normals, down)]


def _with_coefficients(sheet: Sheet, values: np.ndarray) -> Sheet:
    return Sheet(values.reshape(sheet.coefficients.shape), sheet.origin, sheet.cell)


def _round(sheet: Sheet, grid: _Grid, plate: _Samples, uv: np.ndarray, pull: float) -> Sheet:
    """One step towards the samples of a plate, at their (n, 2) uv."""
    points, facing, slack = plate
    frames, design = sheet.frames(uv), sheet.support(uv)
    normals, misses = normals_of(frames), np.linalg.norm(frames[:, 0] - points, axis=1)
    # These weights let go of a ridge that branches off, which the sheet would reach by a pleat.
    weights = pull * grid.plate_area / len(points) * (slack / (slack**2 + misses**2 / 4)) ** 2
    weights *= np.einsum("nc,nc->n", normals, facing) ** 2 + CROSSWISE_WEIGHT
    across = sparse.csr_matrix(
        (
            (design.data.reshape(-1, 16, 1) * normals[:, None]).ravel(),
            (3 * design.indices[:, None] + np.arange(3)).ravel(),
            3 * design.indptr,
        ),
        (len(points), 3 * design.shape[1]),
    )
    normal_pull = across.T @ sparse.diags(weights)
    sliding = SLIDING_WEIGHT * design.T @ sparse.diags(weights)
    matrix = normal_pull @ across + sparse.kron(grid.stiffness + sliding @ design, sparse.eye(3))
    forces = (grid.rigid_forces(sheet) + sliding @ points).ravel()
    forces += normal_pull @ np.einsum("nc,nc->n", normals, points)
    return _with_coefficients(sheet, _solve(matrix, forces))


def _grid_for(uv: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray, float]:
    area = np.prod(np.ptp(uv, axis=0) + 2 * BORDER_UNITS)
    return grid_around(uv, max(float(np.sqrt(area / cells)), 2.0), BORDER_UNITS)


def flatten_plate(
    points: np.ndarray, slack: np.ndarray, settings: FitSettings
) -> Job[tuple[Sheet, np.ndarray]]:
    """Fit an upright sheet through the middle of a plate.

    Args:
        points: (n, 3) samples of the middle, about the origin.
        slack: (n,) how far from each the sheet is still inside the plate.
        settings: The weights of the three terms.

    Returns:
        The sheet, and the (n, 2) uv of the points.
    """
    uv = isomap(points)
    origin, cells, cell = _grid_for(uv, GRIDS[0][0])
    sheet = Sheet(np.zeros((*cells + 3, 3)), origin, cell)
    design, grid = sheet.support(uv), _Grid(sheet, uv, FitSettings())
    bending = grid.bending * cell**2 * len(points) / grid.plate_area / 10
    sheet = _with_coefficients(sheet, _solve(design.T @ design + bending, design.T @ points))
    normals = cloud_normals(points)
    order = np.random.default_rng(0).permutation(len(points))
    for level, (count, used, rounds, strength) in enumerate(GRIDS):
        turn = upright_rotation(sheet, uv, AXIAL_COSINE)
        uv = uv @ turn
        sheet = sheet.regrid(*_grid_for(uv, count), turn)
        grid, some = _Grid(sheet, uv, settings), order[:used]
        pull = TARGET_WEIGHT * settings.target_weight * strength
        for done in range(rounds):
            yield Progress("Laying the plate flat", (level + done / rounds) / len(GRIDS))
            sheet = _round(
                sheet, grid, _Samples(points[some], normals[some], slack[some]), uv[some], pull
            )
        uv = sheet.project(points, uv)
    return sheet, uv
