"""The population's statistics for the shape prior, from heads that may themselves have defects."""

from dataclasses import replace

import numpy as np
import torch
from torch.nn import functional

from skull_rearrange.bone.fields import blur
from skull_rearrange.completion.chart import CHART, OVERSAMPLING
from skull_rearrange.completion.prior import Population, ShapePrior, mirror_parts, roughness
from skull_rearrange.completion.radial_profile import (
    COMPLETED_ROUGHNESS_GAIN,
    RadialProfile,
    chart_directions,
)

USABLE_SHARE = 0.3
SAME_PERSON_MM = 0.6  # median difference in both radii together
SHIPPED_MODES = 96
FOLDS = 8
RIM_CELLS = 7  # of the oversampled chart: a slanted wall or a burr hole reaches this far


class Cohort:
    """Every head's radii, with a cross-validated shape prior that was fitted without that head."""

    def __init__(self, profiles: list[RadialProfile]) -> None:
        self.profiles = list(map(_clear_of_defects, profiles))
        known = torch.stack([profile.known for profile in self.profiles])
        measured = torch.stack([profile.maps for profile in profiles])
        counts, sums = known.sum(0), (measured * known).sum(0)
        counts, sums = counts + counts.flip(-1), sums + sums.flip(-1)
        self.usable = (counts[0] / (2 * len(profiles)) > USABLE_SHARE).float()
        # Rays that few heads have bone along borrow from their neighbours.
        nearby = blur(sums, (1 / 3, 1 / 3), 60) / blur(counts, (1 / 3, 1 / 3), 60).clamp(min=1e-6)
        self.mean = (sums + nearby) / (counts + 1)
        inside = chart_directions(CHART, known.device)[1] * self.usable
        # Near 1 on the vault, and near 0 at the orbits and the base.
        self.smoothness = inside / (1 + 4 * roughness(measured - self.mean, known).mean((0, 1)))
        # Defects are filled without the other heads, which would otherwise leak into every fold.
        self.maps = self._spanned([ShapePrior(self._population(self.mean[None]))] * len(profiles))
        self.people = np.array([self._first_scan_of(maps) for maps in self.maps])
        self.folds = self.people % FOLDS
        priors = {fold: ShapePrior(self._without(fold)) for fold in set(self.folds)}
        self.priors = [priors[fold] for fold in self.folds]

    def summary(self) -> Population:
        """The whole population, cut to its main modes."""
        population = self._population(self._spanned(self.priors))
        modes = 0 * population.modes[:, :SHIPPED_MODES]
        for part in mirror_parts(population.modes):
            vectors = (part * self.smoothness.sqrt()).transpose(0, 1).flatten(1).double()
            mixtures = torch.linalg.eigh(vectors @ vectors.T).eigenvectors[:, -SHIPPED_MODES:]
            modes += torch.einsum("hm,shrc->smrc", mixtures.float(), part)
        return replace(population, modes=modes)

    def _spanned(self, priors: list[ShapePrior]) -> torch.Tensor:
        return torch.stack(
            [
                profile.maps.where(profile.known > 0, prior.condition(profile).maps)
                for profile, prior in zip(self.profiles, priors, strict=True)
            ]
        )

    def _first_scan_of(self, maps: torch.Tensor) -> int:
        differences = (self.maps - maps).abs().sum(1)[:, self.smoothness > 0].median(1).values
        return int((differences < SAME_PERSON_MM).int().argmax())

    def _without(self, fold: int) -> Population:
        others = self.folds != fold
        return self._population(self.maps[others] if others.any() else self.maps)

    def _population(self, maps: torch.Tensor) -> Population:
        mean = mirror_parts(maps.mean(0))[0]
        return Population(mean, (maps - mean).transpose(0, 1) / len(maps) ** 0.5, self.usable)


def _clear_of_defects(profile: RadialProfile) -> RadialProfile:
    known = profile.known * (
        1 - functional.max_pool2d(profile.defects(RIM_CELLS)[None], OVERSAMPLING)
    )
    return replace(profile, known=known, roughness_gain=COMPLETED_ROUGHNESS_GAIN)
