"""The Cholesky factor of a matrix that couples spline coefficients up to three cells apart.

The coefficients are numbered by rows, or by columns if that makes the band narrower. Those that are
not free are left out, so the cost follows the anatomy.
"""

import numpy as np
from scipy.linalg import lapack

REACH = 3


def _neighbours(free: np.ndarray, by_columns: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row and column of each free coefficient in order, and its (4, 7) neighbours' numbers.

    A neighbour that is not free has the number -1.
    """
    row, column = np.nonzero(free.T)[::-1] if by_columns else np.nonzero(free)
    number = np.pad(np.full(free.shape, -1), ((0, REACH), (REACH, REACH)), constant_values=-1)
    number[row, column + REACH] = np.arange(len(row))
    return row, column, np.lib.stride_tricks.sliding_window_view(number, (4, 7))[row, column]


def _widest_gap(numbering: tuple[np.ndarray, np.ndarray, np.ndarray]) -> int:
    """The most by which the numbers of two coupled coefficients differ."""
    others = numbering[2]
    return int(np.abs(others - np.arange(len(others))[:, None, None])[others >= 0].max())


class BandedSystem:
    """A symmetric linear system in the sheet's coefficients, in single precision.

    Its matrix comes as "stencils" of shape (3 * 3, rows, 4, columns, 7). Entry [3c + d, i, a, j, b]
    couples component c at (i, j) with d at (i + a, j + b - 3).

    Args:
        free: (rows, columns) mask of the coefficients that may move.
    """

    def __init__(self, free: np.ndarray) -> None:
        rows, columns = free.shape
        numbering = min((_neighbours(free, turned) for turned in (False, True)), key=_widest_gap)
        row, column, others = numbering
        self.band = 3 * _widest_gap(numbering) + 3
        is_once = others >= 0
        is_once[:, 0, :REACH] = False  # a pair within one row is in the stencils twice
        one, down, right = np.nonzero(is_once)
        self.source = ((row[one] * 4 + down) * columns + column[one]) * 7 + right
        c, d = np.divmod(np.arange(9)[:, None], 3)
        first, second = 3 * one + c, 3 * others[one, down, right] + d
        self.slots = np.minimum(first, second) * self.band + np.abs(first - second)
        self.unknowns = ((row * columns + column)[:, None] + np.arange(3) * rows * columns).ravel()
        self.lower = np.zeros((len(self.unknowns), self.band), np.float32)

    def factor(self, stencils: np.ndarray) -> bool:
        """Factor the stencils' matrix. False if it is not positive definite at this precision."""
        self.lower.fill(0)
        self.lower.ravel()[self.slots] = stencils.reshape(9, -1).take(self.source, 1)
        failed = lapack.spbtrf(self.lower.T, lower=True, overwrite_ab=True)[1]
        return not failed and bool(np.isfinite(self.lower[:, 0]).all())

    def solve(self, right_side: np.ndarray) -> np.ndarray:
        """Solve for a right side (3, rows, columns). Fixed coefficients get zero."""
        answer = np.zeros(right_side.shape, np.float32)
        solved = lapack.spbtrs(self.lower.T, right_side.take(self.unknowns), lower=True)[0]
        answer.put(self.unknowns, solved)
        return answer
