"""A flat map of the rays from the head's centre, and sums on maps.

The projection is stereographic, so a small circle of the skull is a circle on the map.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from skull_rearrange.implant.insertion import frame_around

CELL_MM = 1.0  # in the middle of the map; cells shrink towards its edges
FARTHEST = 4.0  # on the plane: 127 degrees from the middle
FAR_CELLS = 1000.0


@dataclass(frozen=True, eq=False)
class Chart:
    centre: np.ndarray  # LPS
    axes: np.ndarray  # unit rows: along the map's rows, along its columns, and through its middle
    step: float  # of a cell, on the plane that touches the unit sphere
    low: np.ndarray  # the first cell's place on that plane
    shape: tuple[int, int]

    @classmethod
    def around(cls, centre: np.ndarray, points: np.ndarray, margin_mm: float) -> "Chart":
        offsets = points[:: len(points) // 20_000 + 1] - centre
        radii = np.linalg.norm(offsets, axis=1)
        middle = (offsets / radii[:, None].clip(1e-6)).mean(0)
        axes = frame_around(middle / np.linalg.norm(middle), offsets)
        step = CELL_MM / float(np.median(radii))
        places = cls(centre, axes, 1.0, np.zeros(2), (0, 0)).locate(offsets + centre)[0]
        margin = margin_mm / CELL_MM * step * (1 + (places**2).sum(0) / 4)
        low = (places - margin).min(1).clip(-FARTHEST, FARTHEST - 1)
        rows, columns = np.ceil(((places + margin).max(1).clip(max=FARTHEST) - low) / step) + 1
        return cls(centre, axes, step, low, (int(rows), int(columns)))

    def locate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The places (2, n) of LPS points on the map, in cells, and their radii."""
        along = self.axes @ (points - self.centre).T
        radii = np.sqrt((along**2).sum(0))
        plane = 2 * along[:2] / (radii + along[2]).clip(1e-6)
        return (plane - self.low[:, None]) / self.step, radii

    def rays(self) -> np.ndarray:
        """Each cell's LPS unit vector."""
        u, v = self._plane()
        quarter = (u**2 + v**2) / 4
        return np.stack([u, v, 1 - quarter], -1) / (1 + quarter[..., None]) @ self.axes

    def cell_angles(self) -> np.ndarray:
        """Each cell's width in radians."""
        return self.step / (1 + (self._plane() ** 2).sum(0) / 4)

    def cells_at(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest row and column to each place."""
        rows, columns = np.rint(places.clip(0, np.array(self.shape)[:, None] - 1)).astype(int)
        return rows, columns

    def _plane(self) -> np.ndarray:
        return np.indices(self.shape) * self.step + self.low[:, None, None]


def read(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    return ndimage.map_coordinates(values, places, np.float32, order=1, mode="nearest")


def cells_from(region: np.ndarray) -> np.ndarray:
    """Each cell's distance from the nearest cell of a region, in cells."""
    if not region.any():
        return np.full(region.shape, FAR_CELLS)
    return ndimage.distance_transform_edt(~region)


def cells_inside(region: np.ndarray) -> np.ndarray:
    """The distance from a region's outline, without its stairs: positive inside."""
    signed = np.where(region, cells_from(~region) - 0.5, 0.5 - cells_from(region))
    return ndimage.gaussian_filter(signed, 1.0)


def spread(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Every cell takes the value of the nearest known one."""
    nearest = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
    return values[tuple(nearest)]


def local_mean(values: np.ndarray, known: np.ndarray, sigma: float) -> np.ndarray:
    """The Gaussian mean of the known cells, and NaN where none is near."""
    weight = ndimage.gaussian_filter(known.astype(float), sigma)
    total = ndimage.gaussian_filter(np.where(known, values, 0.0), sigma)
    return total / np.where(weight > 1e-3, weight, np.nan)


def membrane(values: np.ndarray, free: np.ndarray, load: np.ndarray | float = 0.0) -> np.ndarray:
    """The values, with the free cells spanned by a stretched skin that carries a load."""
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


def inside_outline(segments: np.ndarray, height: int, width: int) -> np.ndarray:
    """The cells that have an odd number of segments, of (x, y) ends, to their left."""
    (x0, x1), (y0, y1) = segments.T[:2]
    rows = np.arange(height)[:, None]
    row, crossed = np.nonzero((y0 <= rows) != (y1 <= rows))
    x = x0[crossed] + (x1 - x0)[crossed] * (row - y0[crossed]) / (y1 - y0)[crossed]
    crossings = np.zeros((height, width + 1), np.uint8)
    np.add.at(crossings, (row, np.ceil(x).clip(0, width).astype(int)), 1)
    return crossings.cumsum(1, dtype=np.uint8)[:, :width] % 2 == 1
