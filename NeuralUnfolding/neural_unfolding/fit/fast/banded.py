"""Cholesky factors of a matrix that couples spline coefficients up to three cells apart.

Three rows of coefficients form a block, or three columns of a wide sheet, which makes the matrix
block tridiagonal. Coefficients that are not free are left out, so the cost follows the anatomy.
"""

import numpy as np
import torch
from torch import Tensor

REACH = 3
WORTH_TURNING = 1e7  # the saving in `_factor_cost` (a few ms) that pays for blocks of columns


def _factor_cost(lines: np.ndarray) -> float:
    return float((np.bincount(lines // REACH) ** 3).sum())


class BandedSystem:
    """A symmetric linear system in the sheet's coefficients, solved by block Cholesky.

    Its matrix comes as "stencils" of shape (3 * 3, rows, 4, columns, 7). Entry [3c + d, i, a, j, b]
    couples component c at (i, j) with d at (i + a, j + b - 3).

    Args:
        free: (rows, columns) mask of the coefficients that may move.
        device: Where the factors are computed.
    """

    def __init__(self, free: np.ndarray, device: torch.device) -> None:
        rows, columns = free.shape
        row, column = np.nonzero(free)
        lines = row
        if _factor_cost(column) < _factor_cost(row) - WORTH_TURNING:
            column, row = np.nonzero(free.T)
            lines = column
        sizes = 3 * np.bincount(lines // REACH)
        self.sizes = sizes[sizes > 0].tolist()
        sizes = np.array(self.sizes)
        block = np.repeat(np.arange(len(sizes)), sizes // 3)
        within = 3 * np.arange(len(row)) - (np.cumsum(sizes) - sizes)[block]
        # A panel holds a block's own square, and under it its coupling to the next block.
        self.heights = (sizes + np.r_[sizes[1:], 0]).tolist()
        self.areas = (sizes * self.heights).tolist()
        starts = np.cumsum([0, *self.areas])

        number = np.pad(np.full(free.shape, -1), ((0, REACH), (REACH, REACH)), constant_values=-1)
        number[row, column + REACH] = np.arange(len(row))
        others = np.lib.stride_tricks.sliding_window_view(number, (4, 7))[row, column]
        is_once = others >= 0
        is_once[:, 0, :REACH] = False  # a pair within one row is in the stencils twice
        one, down, right = np.nonzero(is_once)
        source = ((row[one] * 4 + down) * columns + column[one]) * 7 + right
        other = others[one, down, right]
        first, second = np.minimum(one, other), np.maximum(one, other)
        own_block = block[first]
        height = np.array(self.heights)[own_block]
        slot = starts[own_block] + within[first] * height + within[second]
        slot += (block[second] - own_block) * sizes[own_block]
        c, d = np.divmod(np.arange(9)[:, None], 3)
        slots = slot + np.where(one == first, c * height + d, d * height + c)
        self.source = torch.as_tensor(source, device=device)
        self.slots = torch.as_tensor(slots.ravel(), device=device)
        unknowns = (row * columns + column)[:, None] + np.arange(3) * rows * columns
        self.unknowns = torch.as_tensor(unknowns.ravel(), device=device)
        self.factors: list[tuple[Tensor, Tensor]] = []

    def factor(self, stencils: Tensor) -> bool:
        """Factor the stencils' matrix. False if it is not positive definite at this precision."""
        storage = stencils.new_zeros(sum(self.areas))
        storage.index_copy_(0, self.slots, stencils.reshape(9, -1)[:, self.source].ravel())
        self.factors = []
        for panel, size in zip(storage.split(self.areas), self.sizes, strict=True):
            panel = panel.view(size, -1).T
            square = panel[:size]
            if self.factors:
                below = self.factors[-1][1]
                square = torch.addmm(square, below, below.T, alpha=-1)
            lower, failed = torch.linalg.cholesky_ex(square)
            if failed:
                return False
            below = torch.linalg.solve_triangular(lower.T, panel[size:], upper=True, left=False)
            self.factors.append((lower, below))
        return True

    def solve(self, right_side: Tensor) -> Tensor:
        """Solve for a right side (3, rows, columns). Fixed coefficients get zero."""
        parts = list(right_side.ravel()[self.unknowns, None].split(self.sizes))
        for index, (lower, _) in enumerate(self.factors):
            if index:
                parts[index].addmm_(self.factors[index - 1][1], parts[index - 1], alpha=-1)
            parts[index] = torch.linalg.solve_triangular(lower, parts[index], upper=False)
        for index, (lower, below) in reversed(list(enumerate(self.factors))):
            if len(below):
                parts[index].addmm_(below.T, parts[index + 1], alpha=-1)
            parts[index] = torch.linalg.solve_triangular(lower.T, parts[index], upper=True)
        answer = right_side.new_zeros(right_side.numel())
        return answer.index_copy_(0, self.unknowns, torch.cat(parts)[:, 0]).view(right_side.shape)
