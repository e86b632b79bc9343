"""A flat chart of the rays from the head's centre.

The projection is stereographic, so a small circle of the skull is a circle on the map.
"""

from dataclasses import dataclass

import numpy as np

from skull_rearrange.implant.insertion import frame_around
from skull_rearrange.implant.maps import CELL_MM

FARTHEST = 4.0  # on the plane: 127 degrees from the middle


@dataclass(frozen=True, eq=False)
class Chart:
    """Square cells on the plane that touches the unit sphere at the chart's middle."""

    centre: np.ndarray  # LPS
    axes: np.ndarray  # unit rows: along the map's rows, along its columns, and through its middle
    step: float  # of a cell, on the plane that touches the unit sphere
    low: np.ndarray  # the first cell's place on that plane
    shape: tuple[int, int]

    @classmethod
    def around(cls, centre: np.ndarray, points: np.ndarray, margin_mm: float) -> "Chart":
        """The chart that holds the rays through LPS points (n, 3), and a margin around them."""
        offsets = points[:: len(points) // 20_000 + 1] - centre
        radii = np.linalg.norm(offsets, axis=1)
        middle = (offsets / radii[:, None].clip(1e-6)).mean(0)
        axes = frame_around(middle / np.linalg.norm(middle), offsets)
        step = CELL_MM / float(np.median(radii))
        uv = cls(centre, axes, 1.0, np.zeros(2), (0, 0)).locate(offsets + centre)[0]
        margin = margin_mm / CELL_MM * step * (1 + (uv**2).sum(0) / 4)
        low = (uv - margin).min(1).clip(-FARTHEST, FARTHEST - 1)
        rows, columns = np.ceil(((uv + margin).max(1).clip(max=FARTHEST) - low) / step) + 1
        return cls(centre, axes, step, low, (int(rows), int(columns)))

    def locate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For LPS points (n, 3): their fractional row and column (2, n), and their radii."""
        along = self.axes @ (points - self.centre).T
        radii = np.sqrt((along**2).sum(0))
        plane = 2 * along[:2] / (radii + along[2]).clip(1e-6)
        return (plane - self.low[:, None]) / self.step, radii

    def rays(self) -> np.ndarray:
        """Each cell's LPS unit vector."""
        u, v = self._plane()
        quarter = (u**2 + v**2) / 4
        return np.stack([u, v, 1 - quarter], -1) / (1 + quarter[..., None]) @ self.axes

    def lines(self) -> tuple[np.ndarray, np.ndarray]:
        """Where the rays start, and their unit vectors."""
        return self.centre, self.rays()

    def cell_angles(self) -> np.ndarray:
        """Each cell's width in radians."""
        return self.step / (1 + (self._plane() ** 2).sum(0) / 4)

    def _plane(self) -> np.ndarray:
        return np.indices(self.shape) * self.step + self.low[:, None, None]
