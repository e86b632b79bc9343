"""A flat map of the rays from the head's centre through a patch of the vault."""

from dataclasses import dataclass

import numpy as np

from neural_anatomy.core.polylines import unit_vectors

FARTHEST = 4.0  # on the plane: 127 degrees from the middle


@dataclass(frozen=True, eq=False)
class RayMap:
    """Square cells on the plane that touches the unit sphere, in stereographic projection."""

    centre: np.ndarray  # LPS
    axes: np.ndarray  # unit rows: along the map's rows, along its columns, and through its middle
    step: float  # of a cell, on that plane
    low: np.ndarray  # the first cell's place on it
    shape: tuple[int, int]

    @classmethod
    def around(
        cls, centre: np.ndarray, points: np.ndarray, cell_mm: float, margin_mm: float
    ) -> "RayMap":
        """The map that holds the rays through LPS points (n, 3), and a margin around them."""
        offsets = points[:: len(points) // 20_000 + 1] - centre
        middle = unit_vectors(unit_vectors(offsets).mean(0))
        flat = offsets - np.outer(offsets @ middle, middle)
        length = np.linalg.eigh(np.cov(flat.T, bias=True) - np.outer(middle, middle))[1][:, -1]
        axes = np.array([length, np.cross(middle, length), middle])
        step = cell_mm / float(np.median(np.linalg.norm(offsets, axis=1)))
        uv = cls(centre, axes, 1.0, np.zeros(2), (0, 0)).locate(offsets + centre)[0]
        margin = margin_mm / cell_mm * step * (1 + (uv**2).sum(0) / 4)
        low = (uv - margin).min(1).clip(-FARTHEST, FARTHEST - 1)
        rows, columns = np.ceil(((uv + margin).max(1).clip(max=FARTHEST) - low) / step) + 1
        return cls(centre, axes, step, low, (int(rows), int(columns)))

    def locate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For LPS points (n, 3): their fractional row and column (2, n), and their radii."""
        along = self.axes @ (points - self.centre).T
        radii = np.sqrt((along**2).sum(0))
        plane = 2 * along[:2] / (radii + along[2]).clip(1e-6)
        return (plane - self.low[:, None]) / self.step, radii

    def rays_at(self, cells: np.ndarray) -> np.ndarray:
        """The LPS unit vectors (..., 3) of fractional rows and columns (2, ...)."""
        u, v = cells[0] * self.step + self.low[0], cells[1] * self.step + self.low[1]
        quarter = (u**2 + v**2) / 4
        return np.stack([u, v, 1 - quarter], -1) / (1 + quarter[..., None]) @ self.axes

    def rays(self) -> np.ndarray:
        """Each cell's LPS unit vector."""
        return self.rays_at(np.indices(self.shape))

    def lines(self) -> tuple[np.ndarray, np.ndarray]:
        """Where the rays start, and their unit vectors."""
        return self.centre, self.rays()

    def cell_angles(self) -> np.ndarray:
        """Each cell's width in radians."""
        plane = np.indices(self.shape) * self.step + self.low[:, None, None]
        return self.step / (1 + (plane**2).sum(0) / 4)

    def outermost(self, points: np.ndarray) -> np.ndarray:
        """A map of the greatest radius of the LPS points (n, 3) in each cell, or 0."""
        cells, radii = self.locate(points)
        outermost = np.zeros(self.shape)
        flat = np.ravel_multi_index(np.rint(cells).astype(int), self.shape, "clip")
        np.maximum.at(outermost.ravel(), flat, radii)
        return outermost


def exits(values: np.ndarray, radii: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """Where each ray leaves a solid: the radius of its cheapest fall through 0.5, or NaN.

    Args:
        values: (rays, steps) samples of the solid.
        radii: (rays, steps) millimetres along the ray, rising.
        cost: (rays, steps - 1) of leaving after each step. Infinity forbids it.
    """
    cost = np.where((values[:, :-1] > 0.5) & (values[:, 1:] <= 0.5), cost, np.inf)
    ray, step = np.arange(len(values)), cost.argmin(1)
    before, after = values[ray, step], values[ray, step + 1]
    share = (before - 0.5) / (before - after).clip(1e-6)
    found = radii[ray, step] + share * (radii[ray, step + 1] - radii[ray, step])
    return np.where(np.isfinite(cost[ray, step]), found, np.nan)
