"""The strain energy of the sheet on one grid, with its point-pair and bending terms.

Samples lie on a regular grid, so every sum over them is a pair of small matrix products.
Coefficients are float32 of shape (3, rows, columns), and lengths are in the fit's unit. A "stencil"
is a Hessian in the banded form that BandedSystem takes.
"""

from itertools import product

import numpy as np
from scipy import sparse

from neural_unfolding.fit.sheet import Sheet, basis, local_basis

# Two-point Gauss quadrature along each side of a cell.
GAUSS_POINTS = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)
PEAK_STRAIN = 0.04  # above this, the penalty grows with the fourth power
PAIR_UNITS = (10.0, 20.0, 40.0)
PAIR_WEIGHT = 0.01


def single(values: np.ndarray) -> np.ndarray:
    """A float32 copy, in C order."""
    return values.astype(np.float32, order="C")


def _inner(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The inner products of two fields of vectors, whose first axis is the component."""
    return np.einsum("c...,c...->...", first, second)


def banded_products(first: np.ndarray, second: np.ndarray, lowest: int) -> np.ndarray:
    """Products of nearby columns, from two matrices of shape (samples, coefficients).

    Returns:
        A matrix whose row (i, a) is first[:, i] * second[:, i + a], for a from `lowest` to 3.
    """
    padded = np.pad(second.T, ((-lowest, 3), (0, 0)))
    shifted = np.lib.stride_tricks.sliding_window_view(padded, 4 - lowest, 0)
    return (first.T[:, None] * shifted.swapaxes(1, 2)).reshape(-1, len(first))


class Axis:
    """The quadrature samples and basis matrices along one side of the grid.

    Args:
        cells: How many cells the side has.
        cell: Their size.
        lowest: The stencil's lowest offset along this side: 0 down, and -3 to the right.
    """

    def __init__(self, cells: int, cell: float, lowest: int) -> None:
        at = (np.arange(cells)[:, None] + GAUSS_POINTS).ravel()
        self.samples = at * cell
        self.bases = [single(basis(at, cells, order) / cell**order) for order in range(3)]
        self.value, self.slope, _ = self.bases
        self.integrals = [banded_products(one, one, lowest).sum(1) for one in self.bases]
        # Value with value, value with slope, slope with value, and slope with slope.
        self.pairs = [
            sparse.csr_matrix(banded_products(one, other, lowest))
            for one, other in product((self.value, self.slope), repeat=2)
        ]
        self.all_pairs = sparse.hstack(self.pairs, "csr")
        # Pairs start in every cell, and span each of the scales.
        spans = {min(max(round(2 * units / cell), 1), len(at) - 1) for units in PAIR_UNITS}
        pairs = [(s, s + k) for k in sorted(spans) for s in range(0, len(at) - k, 2)]
        self.ends = np.array(pairs).T
        apart = single(self.samples[self.ends[1]] - self.samples[self.ends[0]])
        self.chords = (self.value[self.ends[1]] - self.value[self.ends[0]]) / apart[:, None]
        self.lines = self.value[::2].copy()


class StrainEnergy:
    """How far a sheet on the grid of `sheet` is from keeping its lengths and staying flat."""

    def __init__(self, sheet: Sheet) -> None:
        self.origin, self.cell, self.cells = sheet.origin, float(sheet.cell), sheet.cells
        self.down = Axis(sheet.cells[0], sheet.cell, 0)
        self.right = Axis(sheet.cells[1], sheet.cell, -3)
        self.area = (self.cell / 2) ** 2  # of one sample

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
        total = (down * node_lengths) @ right.T
        soft = width * np.sqrt(np.maximum(-np.log(total / (width * np.sqrt(np.pi))), 0))
        return np.maximum(soft - self.cell / 8, 0)

    def set_weights(self, lengths: np.ndarray, bending: float) -> None:
        """Set the weight of distortion (samples down, samples right), and that of bending."""
        self.weights = single(lengths * self.area)
        self.bending = float(bending) * self.area
        ends = lengths[self.down.ends], lengths.T[self.right.ends]
        means = (np.sqrt(np.prod(both[..., ::2], 0)) for both in ends)
        self.pair_weights = [single(4 * self.area * PAIR_WEIGHT * mean) for mean in means]

    def _strain(self, coefficients: np.ndarray) -> tuple[np.ndarray, ...]:
        """The tangents, the Green strain's three entries, and its squared size."""
        down = self.down.slope @ (coefficients @ self.right.value.T)
        right = self.down.value @ (coefficients @ self.right.slope.T)
        dd, rr = (_inner(down, down) - 1) / 2, (_inner(right, right) - 1) / 2
        dr = _inner(down, right) / 2
        return down, right, dd, rr, dr, dd * dd + rr * rr + 2 * dr * dr

    def evaluate(self, coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        """The energy, and its gradient in the shape of the coefficients."""
        down, right, dd, rr, dr, norm2 = self._strain(coefficients)
        peak = self.weights * norm2 / PEAK_STRAIN**2
        energy = float(((self.weights + peak / 2) * norm2).sum()) / 2
        stiffness = self.weights + peak
        dd, rr, dr = dd * stiffness, rr * stiffness, dr * stiffness
        gradient = self.down.slope.T @ (down * dd + right * dr) @ self.right.value
        gradient += self.down.value.T @ (right * rr + down * dr) @ self.right.slope

        turned = coefficients.swapaxes(1, 2), gradient.swapaxes(1, 2)
        for along, across, weights, values, into in (
            (self.down, self.right, self.pair_weights[0], coefficients, gradient),
            (self.right, self.down, self.pair_weights[1], *turned),
        ):
            chords = along.chords @ (values @ across.lines.T)
            lengths = np.sqrt(_inner(chords, chords) + 1e-8)
            forces = weights * (lengths - 1)
            energy += float((forces * (lengths - 1)).sum()) / 2
            into += along.chords.T @ (chords * (forces / lengths)) @ across.lines

        for order, count in enumerate((1, 2, 1)):
            rows, columns = self.down.bases[2 - order], self.right.bases[order]
            bends = rows @ (coefficients @ columns.T)
            energy += count * self.bending / 2 * float(np.vdot(bends, bends))
            gradient += count * self.bending * (rows.T @ bends @ columns)
        return energy, gradient

    def stencils(self, coefficients: np.ndarray) -> np.ndarray:
        """The stencils of a positive semi-definite approximation to the strain's Hessian."""
        down, right, dd, rr, dr, norm2 = self._strain(coefficients)
        peak = norm2 / PEAK_STRAIN**2
        stiffness = self.weights * (1 + 2 * peak)
        # Tension stiffens a sheet against moving out of its plane. Compression is left out.
        stress, spread = self.weights * (1 + peak) / 2, np.sqrt(norm2)
        downs, rights = down[:, None] * down * stiffness, right[:, None] * right * stiffness
        # One block for each pair of derivatives down, in the order of `Axis.pairs`.
        blocks = np.empty((4, 3, 3, *stiffness.shape), np.float32)
        blocks[0], blocks[3] = rights + downs / 2, downs + rights / 2
        blocks[2] = right[:, None] * down * (stiffness / 2)
        blocks[1] = blocks[2].swapaxes(0, 1)
        blocks = blocks.reshape(4, 9, *stiffness.shape)
        blocks[:, ::4] += (stress * np.array([rr + spread, dr, dr, dd + spread]))[:, None]
        stencils = []
        for block in blocks.swapaxes(0, 1):
            halves = [pair @ part for pair, part in zip(self.down.pairs, block, strict=True)]
            # A tangent has its slope along one axis and its value along the other, hence reversed.
            stencils.append((self.right.all_pairs @ np.hstack(halves[::-1]).T).T)
        return np.array(stencils)

    def smoothing_stencil(self, bending: float, damping: float) -> np.ndarray:
        """The stencil, for one component, of bending and of Levenberg-Marquardt damping."""
        down, right = self.down.integrals, self.right.integrals
        bends = np.c_[down[2], 2 * down[1], down[0]] @ right
        stencil = self.area * float(bending) * bends
        stencil[::4, 3::7] += damping * self.cell**2
        return stencil

    def point_stencils(self, uv: np.ndarray, blocks: np.ndarray) -> np.ndarray:
        """The stencils of springs at (n, 2) uv, with stiffness `blocks` of (n, 9) or (n, 1)."""
        first, weights = local_basis((uv - self.origin) / self.cell, self.cells)
        rows, columns = self.cells + 3
        # A spring couples each two of its 4 x 4 coefficients: (i, j) with (k, m), where k >= i.
        (i, k), (j, m) = np.triu_indices(4), np.divmod(np.arange(16), 4)
        down, right = single(weights[0].T)
        products = np.einsum("np,nq->npq", down[:, i] * down[:, k], right[:, j] * right[:, m])
        offsets = (4 * i + k - i)[:, None] * 7 * columns + 7 * j + m - j + 3
        slots = np.add.outer(first @ [28 * columns, 7], offsets.ravel(), dtype=np.int32)
        starts = np.arange(len(uv) + 1, dtype=np.int32) * offsets.size
        shape = 28 * rows * columns, len(uv)
        to_stencils = sparse.csc_matrix((products.ravel(), slots.ravel(), starts), shape)
        return (to_stencils @ single(blocks)).T.reshape(-1, 4 * rows, 7 * columns)
