"""The sheet's own energy on one grid: strain, point pairs and bending, with their derivatives.

Samples lie on a regular grid, so every sum over them is a pair of small matrix products.
Coefficients have shape (3, rows, columns).
"""

import numpy as np
import torch
from torch import Tensor

from neural_unfolding.fit.sheet import Sheet, basis

GAUSS_POINTS = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)
PEAK_STRAIN = 0.04  # above this, the penalty grows with the fourth power
PAIR_UNITS = (10.0, 20.0, 40.0)
PAIR_WEIGHT = 0.01


def banded_products(first: Tensor, second: Tensor, lowest: int) -> Tensor:
    """Row (i, a) holds first[:, i] * second[:, i + a] for a from `lowest` to 3."""
    shifted = torch.nn.functional.pad(second.T, (0, 0, -lowest, 3)).unfold(0, 4 - lowest, 1)
    return (first.T[:, None] * shifted.transpose(1, 2)).flatten(0, 1)


class Axis:
    """The samples and basis matrices along one side of the grid."""

    def __init__(self, cells: int, cell: float, lowest: int, device: torch.device) -> None:
        def tensor(values: np.ndarray) -> Tensor:
            return torch.tensor(values, dtype=torch.float32, device=device)

        at = (np.arange(cells)[:, None] + GAUSS_POINTS).ravel()
        self.samples = at * cell
        self.bases = [tensor(basis(at, cells, order) / cell**order) for order in range(3)]
        self.value, self.slope, _ = self.bases
        self.products = {
            (one, other): banded_products(self.bases[one], self.bases[other], lowest)
            for one, other in ((0, 0), (0, 1), (1, 0), (1, 1), (2, 2))
        }
        # Pairs start in every cell, and span each of the scales.
        spans = {min(max(round(2 * units / cell), 1), len(at) - 1) for units in PAIR_UNITS}
        self.ends = np.array(
            [(s, s + k) for k in sorted(spans) for s in range(0, len(at) - k, 2)]
        ).T
        apart = tensor(self.samples[self.ends[1]] - self.samples[self.ends[0]])
        self.chords = (self.value[self.ends[1]] - self.value[self.ends[0]]) / apart[:, None]
        self.lines = self.value[::2].contiguous()


class StrainEnergy:
    def __init__(self, sheet: Sheet, device: torch.device) -> None:
        self.origin, self.cell, self.device = sheet.origin, sheet.cell, device
        self.down = Axis(sheet.cells[0], sheet.cell, 0, device)
        self.right = Axis(sheet.cells[1], sheet.cell, -3, device)
        self.area = (sheet.cell / 2) ** 2  # of one sample

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values.astype(np.float32), device=self.device)

    def distances(self, uv: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """From each sample to the nodes, in the image. A soft minimum, so one matrix product."""
        width = max(2.5, self.cell / 4, float(np.median(shares)) / 2)
        down, right = (
            np.exp(-np.minimum(((axis.samples[:, None] + start - at) / width) ** 2, 300))
            for axis, start, at in zip((self.down, self.right), self.origin, uv.T, strict=True)
        )
        total = torch.from_numpy(down * shares) @ torch.from_numpy(right).T
        soft = width * np.sqrt(np.maximum(-np.log(total.numpy() / (width * np.sqrt(np.pi))), 0))
        return np.maximum(soft - self.cell / 8, 0)

    def weigh(self, lengths: np.ndarray, bending: float) -> None:
        """Set the weight of distortion at each sample, and that of bending."""
        self.weights = self.tensor(lengths * self.area)
        self.bending = bending * self.area
        self.pair_weights = [
            self.tensor(
                4 * self.area * PAIR_WEIGHT * np.sqrt(np.prod(grid[axis.ends][..., ::2], 0))
            )
            for axis, grid in ((self.down, lengths), (self.right, lengths.T))
        ]

    def _strain(self, coefficients: Tensor) -> tuple[Tensor, ...]:
        """The tangents, the Green strain's three entries, and its squared size."""
        down = self.down.slope @ (coefficients @ self.right.value.T)
        right = self.down.value @ (coefficients @ self.right.slope.T)
        dd = (down * down).sum(0).sub_(1).mul_(0.5)
        rr = (right * right).sum(0).sub_(1).mul_(0.5)
        dr = (down * right).sum(0).mul_(0.5)
        return down, right, dd, rr, dr, (dd * dd).addcmul_(rr, rr).addcmul_(dr, dr, value=2)

    def evaluate(self, coefficients: Tensor) -> tuple[Tensor, Tensor]:
        """The energy and its gradient."""
        down, right, dd, rr, dr, size = self._strain(coefficients)
        peak = self.weights * size / PEAK_STRAIN**2
        energy = ((self.weights + peak / 2) * size).sum() / 2
        stiffness = self.weights + peak
        dd, rr, dr = dd * stiffness, rr * stiffness, dr * stiffness
        gradient = self.down.slope.T @ (down * dd).addcmul_(right, dr) @ self.right.value
        gradient += self.down.value.T @ (right * rr).addcmul_(down, dr) @ self.right.slope

        for along, across, weights, values, into in (
            (self.down, self.right, self.pair_weights[0], coefficients, gradient),
            (self.right, self.down, self.pair_weights[1], coefficients.mT, gradient.mT),
        ):
            chords = along.chords @ (values @ across.lines.T)
            lengths = (chords * chords).sum(0).add_(1e-8).sqrt_()
            forces = weights * (lengths - 1)
            energy += (forces * (lengths - 1)).sum() / 2
            into += along.chords.T @ (chords * (forces / lengths)) @ across.lines

        for order, count in enumerate((1, 2, 1)):
            rows, columns = self.down.bases[2 - order], self.right.bases[order]
            bends = rows @ (coefficients @ columns.T)
            energy += count * self.bending / 2 * torch.dot(bends.ravel(), bends.ravel())
            gradient.add_(rows.T @ bends @ columns, alpha=count * self.bending)
        return energy, gradient

    def stencils(self, coefficients: Tensor) -> Tensor:
        """A positive stand-in for the strain's Hessian, in the form that BandedSystem takes."""
        down, right, dd, rr, dr, size = self._strain(coefficients)
        peak = size / PEAK_STRAIN**2
        stiffness = self.weights * (1 + 2 * peak)
        # Tension stiffens a sheet against moving out of its plane. Compression is left out.
        stress, spread = self.weights * (1 + peak) / 2, size.sqrt()
        eye = torch.eye(3, device=self.device)[..., None, None]
        downs, rights = down[:, None] * down * stiffness, right[:, None] * right * stiffness
        mixed = right[:, None] * down * (stiffness / 2) + eye * (stress * dr)
        blocks = {
            (1, 1): downs + rights / 2 + eye * (stress * (dd + spread)),
            (0, 0): rights + downs / 2 + eye * (stress * (rr + spread)),
            (1, 0): mixed,
            (0, 1): mixed.transpose(0, 1),
        }
        halves = [self.down.products[key] @ block.flatten(0, 1) for key, block in blocks.items()]
        columns = [self.right.products[1 - one, 1 - other] for one, other in blocks]
        return torch.cat(halves, 2) @ torch.cat(columns, 1).T

    def smoothing_stencil(self, bending: float, damping: float) -> Tensor:
        """The Hessian, for one component, of bending and of a drag on every sample."""
        down, right = (
            [axis.products[order, order].sum(1) for order in range(3)]
            for axis in (self.down, self.right)
        )
        bends = down[2].outer(right[0]) + 2 * down[1].outer(right[1]) + down[0].outer(right[2])
        stencil = self.area * bending * bends
        stencil[::4, 3::7] += damping * self.cell**2
        return stencil

    def point_stencils(self, uv: np.ndarray, blocks: np.ndarray) -> Tensor:
        """The Hessian of springs at flat places, each with a row of `blocks` as its stiffness."""
        down, right = (
            self.tensor(basis((at - start) / self.cell, len(axis.samples) // 2))
            for axis, start, at in zip((self.down, self.right), self.origin, uv.T, strict=True)
        )
        stiffness = self.tensor(blocks)
        stencils = stiffness.new_zeros(blocks.shape[1], 4 * down.shape[1], 7 * right.shape[1])
        # Places in a few neighbouring rows touch only those rows' coefficients.
        rows = ((uv[:, 0] - self.origin[0]) / self.cell).clip(0, down.shape[1] - 4) // 8
        for strip in np.unique(rows).astype(int):
            chosen = torch.as_tensor(np.flatnonzero(rows == strip), device=self.device)
            near, across = down[chosen, 8 * strip : 8 * strip + 11], right[chosen]
            weighted = banded_products(near, near, 0) * stiffness[chosen].T[:, None]
            stencils[:, 32 * strip : 32 * strip + 44] += (
                weighted @ banded_products(across, across, -3).T
            )
        return stencils
