"""One head's vault as maps, with the distances and regions that the tests for remodelling use."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial import cKDTree
from torch.nn import functional

from skull_rearrange.bone.fields import blur, constant
from skull_rearrange.bone.head_frame import is_vault
from skull_rearrange.completion.chart import CHART, OVERSAMPLING
from skull_rearrange.completion.prior import Posterior, ShapePrior
from skull_rearrange.completion.radial_profile import (
    SOFTEN,
    RadialProfile,
    chart_directions,
    enlarge,
)

CELL_MM2 = 6.0  # about, on the vault
OBSERVATIONS = 1500  # fewer than for the estimate, as these fits only compare
SMOOTH_MM = 0.3  # where heads have more fine detail than this, as at the orbits, steps are normal
MOST_POINTS = 50_000
NEAR_VAULT_MM = 20.0
SQUARE = np.ones((3, 3), bool)


class VaultMap:
    """A head's radial profile beside the shape prior.

    Attributes:
        points: (row, column, 3): the mean head's outer surface, in the head's frame.
        mean, radii: (surface, row, column): the population's and this head's, in millimetres.
        empty: The ray meets no bone.
        in_vault: It misses the orbits and the base.
        smooth: It also meets the part of the vault that has no ridges or hollows.
    """

    def __init__(self, prior: ShapePrior, profile: RadialProfile) -> None:
        self.prior, self.profile = prior, profile
        population = prior.population
        rays, in_disc = chart_directions(CHART * OVERSAMPLING, torch.device("cpu"))
        self.mean = oversampled(population.mean)
        self.rays = rays.numpy()
        self.points = self.rays * self.mean[0, ..., None]
        self.in_vault = in_disc.numpy() & is_vault(self.points)
        self.radii, self.empty = profile.radii.cpu().numpy(), profile.empty.cpu().numpy() > 0
        detail = population.modes[0] - blur(population.modes[0], SOFTEN)
        self.smooth = self.in_vault & (oversampled(detail.norm(dim=0)[None])[0] < SMOOTH_MM)

    def rays_through(self, points: np.ndarray) -> np.ndarray:
        """A bool map of the rays that meet points (n, 3) of the head's frame, near the vault."""
        points = points[:: len(points) // MOST_POINTS + 1]
        radii = np.linalg.norm(points, axis=1)
        rays = cKDTree(self.rays.reshape(-1, 3)).query(points / radii[:, None].clip(1))[1]
        met = np.zeros(self.empty.shape, bool)
        met.flat[rays[np.abs(self.mean[0].flat[rays] - radii) < NEAR_VAULT_MM]] = True
        return met

    def mm_from(self, region: np.ndarray) -> np.ndarray:
        """Millimetres from a bool map's region, on the mean head, since the chart is stretched."""
        outline = region & ~ndimage.binary_erosion(region, border_value=1)
        from_region_mm = np.zeros(region.shape)
        from_region_mm[~region] = cKDTree(self.points[outline]).query(
            self.points[~region], workers=2
        )[0]
        return from_region_mm

    def span_without(self, doubted: np.ndarray) -> Posterior:
        """The shape prior, fitted to the bone outside a bool map's region."""
        known = self.profile.known * (1 - self.cells_with(doubted))
        return self.prior.condition(replace(self.profile, known=known), OBSERVATIONS)

    def pooled(self, maps: np.ndarray) -> torch.Tensor:
        """The means of oversampled maps (count, row, column) in the prior's cells."""
        return functional.avg_pool2d(constant(maps, self.profile.maps.device), OVERSAMPLING)

    def cells_with(self, region: np.ndarray) -> torch.Tensor:
        """0/1 in the prior's cells: any of its rays is in the region."""
        return (self.pooled(region[None])[0] > 0).float()


def oversampled(maps: torch.Tensor) -> np.ndarray:
    """Maps (count, row, column) from the prior's cells to the oversampled chart."""
    return enlarge(maps, OVERSAMPLING).cpu().numpy()


def pieces_holding(region: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The connected pieces of a region that hold a seed."""
    return ndimage.binary_propagation(seeds & region, SQUARE, region)


def pieces_over(region: np.ndarray, area_mm2: float) -> np.ndarray:
    """The connected pieces of a region that have at least this area."""
    labels = ndimage.label(region, SQUARE)[0]
    return region & (np.bincount(labels.ravel()) * CELL_MM2 >= area_mm2)[labels]


def each_piece(region: np.ndarray) -> Iterator[np.ndarray]:
    """A bool map for each connected piece of a region."""
    labels, count = ndimage.label(region, SQUARE)
    return (labels == label for label in range(1, count + 1))
