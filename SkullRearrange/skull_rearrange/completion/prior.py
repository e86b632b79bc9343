"""The shape prior: a Gaussian process over the radii of the vault's outer and inner surfaces.

Its covariance is the population's own. A few hundred heads give chance correlations between
distant places, so each band of detail is trusted only over its own reach, and across the midline
to the mirror image. It spans defects far wider than a small network can see across.
"""

from dataclasses import dataclass
from itertools import pairwise

import torch

from skull_rearrange.bone.fields import blur
from skull_rearrange.completion.chart import CHART, VAULT_RADIUS_MM, matern
from skull_rearrange.completion.radial_profile import SOFTEN, RadialProfile, chart_directions, grow

# The constants below are fitted to span defects cut in left-out training heads.
# From fine to broad: the blurs that a band has had, its gain, and its reach in mm.
BANDS = ((0, 0.75, 8.0), (2, 0.85, 33.0), (12, 0.6, 150.0))
# Variation beyond the population's: each term's length, its variance in mm^2 in the symmetric
# and in the antisymmetric part of a head, and the share of it that moves the outer surface too.
SMOOTH_TERMS = ((135, (1.0, 1.5), 1), (31, (0.33, 0.04), 1), (16, (0.035, 0.025), 0.1))
# A defect moves the alignment, and the population, aligned whole, shows no such error.
POSE_ERROR_MM = 2.0
LEAST_VARIANCE_MM2 = 0.0007
IGNORED_VARIANCE_MM2 = 1e6
# Every radius beside a defect is used, and a quarter of the rest: more are no more exact.
OBSERVATIONS = 2200


@dataclass(frozen=True, eq=False)
class Population:
    """The mean and modes of variation of the vault's outer and inner radii, in millimetres."""

    mean: torch.Tensor  # (surface, row, column)
    # (surface, mode, row, column). The outer products of their symmetric parts, and of their
    # antisymmetric parts, sum to the covariance.
    modes: torch.Tensor
    usable: torch.Tensor  # (row, column) 0/1: most heads have bone along this ray


@dataclass(frozen=True, eq=False)
class Posterior:
    """The shape prior conditioned on one head. `maps` holds its mean radii in millimetres."""

    maps: torch.Tensor  # (surface, row, column)
    observed: torch.Tensor  # indices into the covariance
    factor: torch.Tensor  # the Cholesky factor of their covariance
    whitened: torch.Tensor  # (n, 1): their departures from the mean, divided by that factor


def mirror_parts(maps: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Split maps (..., row, column) into symmetric and antisymmetric parts about the midline."""
    return (maps + maps.flip(-1)) / 2, (maps - maps.flip(-1)) / 2


def roughness(maps: torch.Tensor, known: torch.Tensor) -> torch.Tensor:
    """The local variance in mm^2 of fine detail, such as sinuses, in maps (..., row, column)."""
    support = blur(known, SOFTEN).clamp(min=1e-3)

    def local_mean(values: torch.Tensor) -> torch.Tensor:
        return blur(values * known, SOFTEN) / support

    detail = maps - local_mean(maps)
    return local_mean((detail - local_mean(detail)) ** 2)


def pose_modes(radii: torch.Tensor) -> torch.Tensor:
    """How surfaces (surface, row, column) move under each of the 12 small affine changes."""
    rays = chart_directions(CHART, radii.device)[0].movedim(-1, 0)
    points = radii[:, None] * rays
    normals = torch.linalg.cross(*torch.gradient(points, dim=(2, 3)), dim=1)
    slopes = (normals / (normals * rays).sum(1, keepdim=True)).nan_to_num().clamp(-2, 2)
    positions = torch.cat([points / VAULT_RADIUS_MM, torch.ones_like(radii[:, None])], 1)
    return (blur(slopes, SOFTEN, 2)[:, :, None] * positions[:, None]).flatten(1, 2) * POSE_ERROR_MM


class ShapePrior:
    """A Gaussian process that predicts a head's missing radii from its measured ones."""

    def __init__(self, population: Population) -> None:
        self.population, device = population, population.mean.device
        rays, inside = chart_directions(CHART, device)
        cells = torch.arange(CHART**2, device=device).view(CHART, CHART)
        left = inside & (cells % CHART >= CHART // 2)
        self.cells = torch.cat([cells[left], cells.flip(1)[left]])
        rays = rays.flatten(0, 1)
        self.nearest = (rays @ rays[self.cells].T).argmax(1)
        self.lattice = ((cells % 2 == 0) & (cells // CHART % 2 == 0)).float()
        self.covariance = self._covariance(rays[self.cells] * VAULT_RADIUS_MM)

    def _covariance(self, places: torch.Tensor) -> torch.Tensor:
        """Over (surface, side, ray). Each mirror part needs only the left side's rays."""
        count = len(places) // 2
        direct, across = (
            torch.cdist(places[:count], side, compute_mode="donot_use_mm_for_euclid_dist")
            for side in places.chunk(2)
        )
        levels = [blur(self.population.modes, SOFTEN, blurs) for blurs, _, _ in BANDS]
        bands = [level - broader for level, broader in pairwise(levels)] + levels[-1:]
        # Each as (mirror part, surface, mode, ray).
        pose, *bands = (
            self._from_chart(torch.stack(mirror_parts(modes)))[..., :count].contiguous()
            for modes in (pose_modes(self.population.mean), *bands)
        )
        tapers = [matern(direct / reach).mul_(gain**2) for _, gain, reach in BANDS]
        smooth = [[matern(each / term[0]) for each in (direct, across)] for term in SMOOTH_TERMS]

        whole = places.new_empty(2, 2, count, 2, 2, count)
        parts, products = places.new_empty(2, count, count), places.new_empty(count, count)
        for first, second in ((0, 0), (0, 1), (1, 1)):  # one pair of surfaces fits in the cache
            for index, (part, sign) in enumerate(zip(parts, (1, -1), strict=True)):
                torch.mm(pose[index, first].T, pose[index, second], out=part)
                for band, taper in zip(bands, tapers, strict=True):
                    torch.mm(band[index, first].T, band[index, second], out=products)
                    part.addcmul_(products, taper)
                for (near, mirrored), (_, variances, outer) in zip(
                    smooth, SMOOTH_TERMS, strict=True
                ):
                    variance = variances[index] * ((outer, outer**2), (outer**2, 1))[first][second]
                    part.add_(near, alpha=variance).add_(mirrored, alpha=sign * variance)
            block = whole[first, :, :, second]
            block[1, :, 1] = torch.add(*parts, out=block[0, :, 0])
            block[1, :, 0] = torch.sub(*parts, out=block[0, :, 1])
        whole[1, :, :, 0] = whole[0, :, :, 1].permute(2, 3, 0, 1)
        return whole.view(4 * count, 4 * count)

    def condition(self, profile: RadialProfile, observations: int = OBSERVATIONS) -> Posterior:
        """The posterior radii along every ray, by Gaussian process regression on the known ones."""
        known = profile.known * self.population.usable
        residuals = (profile.maps - self.population.mean) * known
        noise = profile.noise(roughness(residuals, known)) + LEAST_VARIANCE_MM2
        noise = noise + IGNORED_VARIANCE_MM2 * (1 - known)
        observed = self._by_priority(known)[-observations:]
        rows = self.covariance[observed]
        system = rows.index_select(1, observed)
        system.diagonal().add_(self._from_chart(noise).flatten()[observed])
        factor = torch.linalg.cholesky_ex(system).L
        seen = self._from_chart(residuals).flatten()[observed, None]
        half = torch.linalg.solve_triangular(factor, seen, upper=False)
        shifts = torch.linalg.solve_triangular(factor.mT, half, upper=True)[:, 0] @ rows
        maps = self.population.mean + self._to_chart(shifts.view(2, -1))
        return Posterior(maps, observed, factor, half)

    def deviation(self, posterior: Posterior, wanted: torch.Tensor) -> torch.Tensor:
        """The outer radius's standard deviation in mm, on the cells (row, column) that are 1."""
        cells = self._from_chart(wanted).nonzero()[:, 0]
        across = self.covariance[cells].index_select(1, posterior.observed).T
        explained = torch.linalg.solve_triangular(posterior.factor, across, upper=False)
        variance = torch.zeros_like(self.cells, dtype=across.dtype)
        variance[cells] = self.covariance.diagonal()[cells] - explained.square_().sum(0)
        return self._to_chart(variance.clamp(min=0).sqrt())

    def whiten(self, posterior: Posterior, changes: torch.Tensor) -> torch.Tensor:
        """What changes of the radii (count, surface, row, column) would add to `whitened`.

        Returns:
            (n, count), in standard deviations of what sound heads and the scan's noise show.
        """
        seen = self._from_chart(changes).flatten(1)[:, posterior.observed].T
        return torch.linalg.solve_triangular(posterior.factor, seen, upper=False)

    def _by_priority(self, known: torch.Tensor) -> torch.Tensor:
        """Indices of all the radii, with the most informative last."""
        gaps = self.population.usable - known.amin(0)
        gap_interiors = 1 - grow(1 - gaps, 1)  # which leaves out pinholes
        nearness = sum(grow(gap_interiors, cells) for cells in (2, 3, 4, 6))
        priority = known * (1 + 5 * self.lattice + nearness + 0.5 * gaps.flip(-1))
        return self._from_chart(priority).flatten().argsort(stable=True)

    def _from_chart(self, maps: torch.Tensor) -> torch.Tensor:
        return maps.flatten(-2)[..., self.cells]

    def _to_chart(self, values: torch.Tensor) -> torch.Tensor:
        return values[..., self.nearest].unflatten(-1, (CHART, CHART))
