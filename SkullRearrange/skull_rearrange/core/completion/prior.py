"""The shape prior: a Gaussian process over the vault's outer radius and thickness.

Its covariance is the population's own, plus smooth terms, some of them tied to the mirror image.
It spans holes far wider than a small network can see across.
"""

from dataclasses import dataclass

import torch

from skull_rearrange.core.completion.grids import blur, constant
from skull_rearrange.core.completion.rays import CHART, Survey, chart_directions

VAULT_RADIUS_MM = 75.0
IGNORED_VARIANCE_MM2 = 1e6
# Rows: outer radius, thickness. Fitted to span holes cut in left-out training heads.
POPULATION_WEIGHT = (1.5, 0.4)
# Each smooth term: its length, and the deviations tied to the mirror image and free of it, in mm.
SMOOTH_TERMS = (((40, 0.8, 0.4), (25, 0.55, 0.5)), ((400, 0.2, 0.15), (20, 0.45, 0.18)))
NOISE_MM = (0.05, 0.07)
ROUGHNESS_NOISE = (2.2, 7.0)  # mm of noise for each mm of local roughness


@dataclass(frozen=True, eq=False)
class Population:
    mean: torch.Tensor  # (2, row, column)
    modes: torch.Tensor  # (2, mode, row, column); their outer products sum to the covariance
    usable: torch.Tensor  # (row, column) 0/1: most heads have bone along this ray


@dataclass(frozen=True, eq=False)
class Posterior:
    maps: torch.Tensor
    covariance: torch.Tensor  # before the survey
    factors: list[torch.Tensor]  # Cholesky factors of the survey's covariance


def roughness(survey: Survey) -> torch.Tensor:
    """The mean square, in mm^2, of what is finer than the chart: sinuses, ridges, a head holder."""

    def local_mean(values: torch.Tensor) -> torch.Tensor:
        shares = (0.25, 0.25)
        return blur(values * survey.known, shares) / blur(survey.known, shares).clamp(min=1e-3)

    detail = survey.maps - local_mean(survey.maps)
    return local_mean((detail - local_mean(detail)) ** 2).sum(0)


class ShapePrior:
    def __init__(self, device: torch.device) -> None:
        rays, inside = chart_directions(CHART, device)
        self.inside = inside.flatten().nonzero()[:, 0]
        self.nearest = (rays.flatten(0, 1) @ rays[inside].T).argmax(1)
        rays = rays[inside] * VAULT_RADIUS_MM
        mirrored = rays * constant([-1, 1, 1], device)
        self.smooth = torch.zeros(2, len(rays), len(rays), device=device)
        direct, across = (
            torch.cdist(rays, other, compute_mode="donot_use_mm_for_euclid_dist")
            for other in (rays, mirrored)
        )
        for covariance, terms in zip(self.smooth, SMOOTH_TERMS, strict=True):
            for length, tied, free in terms:
                covariance.add_(matern(direct / length), alpha=tied**2 + free**2)
                covariance.add_(matern(across / length), alpha=tied**2)

    def span(self, survey: Survey, population: Population) -> torch.Tensor:
        """The likeliest outer radius and thickness along every ray, as (2, row, column)."""
        return self.condition(survey, population).maps

    def deviation(self, posterior: Posterior) -> torch.Tensor:
        """The outer radius's standard deviation in mm, as (row, column)."""
        covariance = posterior.covariance[0]
        explained = torch.linalg.solve_triangular(posterior.factors[0], covariance, upper=False)
        variance = covariance.diagonal() - explained.square().sum(0)
        return self._to_chart(variance.clamp(min=0).sqrt())

    def condition(self, survey: Survey, population: Population) -> Posterior:
        device = self.smooth.device
        modes = self._from_chart(population.modes)
        weighted = modes * constant(POPULATION_WEIGHT, device)[:, None, None]
        covariance = self.smooth.baddbmm(weighted.mT, modes)
        # Unknown rays stay in the system with a huge variance: its size is then fixed for the GPU.
        known = self._from_chart(survey.known * population.usable)
        floor, gain = constant([NOISE_MM, ROUGHNESS_NOISE], device)[..., None] ** 2
        noise = floor + gain * self._from_chart(roughness(survey))
        system = covariance.clone()
        system.diagonal(dim1=1, dim2=2).add_(noise + IGNORED_VARIANCE_MM2 * (1 - known))
        factors = [torch.linalg.cholesky_ex(matrix).L for matrix in system]
        residuals = self._from_chart(survey.maps - population.mean) * known
        shifts = []
        for matrix, factor, residual in zip(covariance, factors, residuals, strict=True):
            half = torch.linalg.solve_triangular(factor, residual[:, None], upper=False)
            shifts.append(matrix @ torch.linalg.solve_triangular(factor.mT, half, upper=True)[:, 0])
        return Posterior(population.mean + self._to_chart(torch.stack(shifts)), covariance, factors)

    def _from_chart(self, maps: torch.Tensor) -> torch.Tensor:
        return maps.flatten(-2)[..., self.inside]

    def _to_chart(self, values: torch.Tensor) -> torch.Tensor:
        return values[..., self.nearest].unflatten(-1, (CHART, CHART))


def matern(distance: torch.Tensor) -> torch.Tensor:
    """The Matérn 3/2 correlation at a distance in length scales."""
    scaled = 3**0.5 * distance
    return (1 + scaled) * torch.exp(-scaled)
