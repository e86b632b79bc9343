"""The strain energy of the sheet on one grid, with its point-pair and bending terms.

Samples lie on a regular grid, so every sum over them is a pair of small matrix products.
Coefficients have shape (3, rows, columns), and lengths are in the fit's unit. A "stencil" is a
Hessian in the banded form that BandedSystem takes.
"""

import numpy as np
import torch
from torch import Tensor

from neural_unfolding.fit.sheet import Sheet, basis

# Two-point Gauss quadrature along each side of a cell.
GAUSS_POINTS = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)
PEAK_STRAIN = 0.04  # above this, the penalty grows with the fourth power
PAIR_UNITS = (10.0, 20.0, 40.0)
PAIR_WEIGHT = 0.01


def banded_products(first: Tensor, second: Tensor, lowest: int) -> Tensor:
    """Products of nearby columns, from two matrices of shape (samples, coefficients).

    Returns:
        A matrix whose row (i, a) is first[:, i] * second[:, i + a], for a from `lowest` to 3.
    """
    shifted = torch.nn.functional.pad(second.T, (0, 0, -lowest, 3)).unfold(0, 4 - lowest, 1)
    return (first.T[:, None] * shifted.transpose(1, 2)).flatten(0, 1)


class Axis:
    """The quadrature samples and basis matrices along one side of the grid.

    Args:
        cells: How many cells the side has.
        cell: Their size.
        lowest: The stencil's lowest offset along this side: 0 down, and -3 to the right.
        device: Where the matrices are kept.
    """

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
        pairs = [(s, s + k) for k in sorted(spans) for s in range(0, len(at) - k, 2)]
        self.ends = np.array(pairs).T
        apart = tensor(self.samples[self.ends[1]] - self.samples[self.ends[0]])
        self.chords = (self.value[self.ends[1]] - self.value[self.ends[0]]) / apart[:, None]
        self.lines = self.value[::2].contiguous()


class StrainEnergy:
    """How far a sheet on the grid of `sheet` is from keeping its lengths and staying flat."""

    def __init__(self, sheet: Sheet, device: torch.device) -> None:
        self.origin, self.cell, self.basis = sheet.origin, sheet.cell, sheet.basis
        self.device = device
        self.down = Axis(sheet.cells[0], sheet.cell, 0, device)
        self.right = Axis(sheet.cells[1], sheet.cell, -3, device)
        self.area = (sheet.cell / 2) ** 2  # of one sample

    def tensor(self, values: np.ndarray) -> Tensor:
        """An array as float32 on the device."""
        return torch.as_tensor(values.astype(np.float32), device=self.device)

    def distances(self, uv: np.ndarray, node_lengths: np.ndarray) -> np.ndarray:
        """The distance in the image from each sample to the nodes, as a soft minimum.

        A sum of Gaussians separates by axis, so this is one matrix product.

        Args:
            uv: (n, 2) of the nodes.
            node_lengths: (n,) the length of curve that each stands for.

        Returns:
            (samples down, samples right) distances.
        """
        width = max(2.5, self.cell / 4, float(np.median(node_lengths)) / 2)
        down, right = (
            np.exp(-np.minimum(((axis.samples[:, None] + start - at) / width) ** 2, 300))
            for axis, start, at in zip((self.down, self.right), self.origin, uv.T, strict=True)
        )
        total = torch.from_numpy(down * node_lengths) @ torch.from_numpy(right).T
        soft = width * np.sqrt(np.maximum(-np.log(total.numpy() / (width * np.sqrt(np.pi))), 0))
        return np.maximum(soft - self.cell / 8, 0)

    def set_weights(self, lengths: np.ndarray, bending: float) -> None:
        """Set the weight of distortion (samples down, samples right), and that of bending."""
        self.weights = self.tensor(lengths * self.area)
        self.bending = bending * self.area
        ends = lengths[self.down.ends], lengths.T[self.right.ends]
        means = (np.sqrt(np.prod(both[..., ::2], 0)) for both in ends)
        self.pair_weights = [self.tensor(4 * self.area * PAIR_WEIGHT * mean) for mean in means]

    def _strain(self, coefficients: Tensor) -> tuple[Tensor, ...]:
        """The tangents, the Green strain's three entries, and its squared size."""
        down = self.down.slope @ (coefficients @ self.right.value.T)
        right = self.down.value @ (coefficients @ self.right.slope.T)
        dd = (down * down).sum(0).sub_(1).mul_(0.5)
        rr = (right * right).sum(0).sub_(1).mul_(0.5)
        dr = (down * right).sum(0).mul_(0.5)
        return down, right, dd, rr, dr, (dd * dd).addcmul_(rr, rr).addcmul_(dr, dr, value=2)

    def evaluate(self, coefficients: Tensor) -> tuple[Tensor, Tensor]:
        """The scalar energy, and its gradient in the shape of the coefficients."""
        down, right, dd, rr, dr, norm2 = self._strain(coefficients)
        peak = self.weights * norm2 / PEAK_STRAIN**2
        energy = ((self.weights + peak / 2) * norm2).sum() / 2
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
        """The stencils of a positive semi-definite approximation to the strain's Hessian."""
        down, right, dd, rr, dr, norm2 = self._strain(coefficients)
        peak = norm2 / PEAK_STRAIN**2
        stiffness = self.weights * (1 + 2 * peak)
        # Tension stiffens a sheet against moving out of its plane. Compression is left out.
        stress, spread = self.weights * (1 + peak) / 2, norm2.sqrt()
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
        """The stencil, for one component, of bending and of Levenberg-Marquardt damping."""
        down, right = (
            [axis.products[order, order].sum(1) for order in range(3)]
            for axis in (self.down, self.right)
        )
        bends = down[2].outer(right[0]) + 2 * down[1].outer(right[1]) + down[0].outer(right[2])
        stencil = self.area * bending * bends
        stencil[::4, 3::7] += damping * self.cell**2
        return stencil

    def point_stencils(self, uv: np.ndarray, blocks: np.ndarray) -> Tensor:
        """The stencils of springs at (n, 2) uv, with stiffness `blocks` of (n, 9) or (n, 1)."""
        down, right = (self.tensor(self.basis(uv[:, axis], axis)) for axis in (0, 1))
        stiffness = self.tensor(blocks)
        stencils = stiffness.new_zeros(blocks.shape[1], 4 * down.shape[1], 7 * right.shape[1])
        # Springs in a few neighbouring rows touch only those rows' coefficients.
        rows = ((uv[:, 0] - self.origin[0]) / self.cell).clip(0, down.shape[1] - 4) // 8
        for strip in np.unique(rows).astype(int):
            chosen = torch.as_tensor(np.flatnonzero(rows == strip), device=self.device)
            near, across = down[chosen, 8 * strip : 8 * strip + 11], right[chosen]
            weighted = banded_products(near, near, 0) * stiffness[chosen].T[:, None]
            products = weighted @ banded_products(across, across, -3).T
            stencils[:, 32 * strip : 32 * strip + 44] += products
        return stencils
