"""The population's statistics for the shape prior, from heads that may themselves have holes."""

import torch

from skull_rearrange.core.completion.grids import blur
from skull_rearrange.core.completion.prior import Population, ShapePrior
from skull_rearrange.core.completion.rays import Survey

USABLE_SHARE = 0.3
SAME_PERSON_MM = 0.6  # median difference in outer radius and thickness together
SHIPPED_MODES = 96


class Cohort:
    """Every head's maps, with its holes spanned from the others."""

    def __init__(self, surveys: list[Survey], prior: ShapePrior) -> None:
        known = torch.stack([survey.known for survey in surveys])[:, None]
        measured = torch.stack([survey.maps for survey in surveys])
        counts, sums = known.sum(0), (measured * known).sum(0)
        counts, sums = counts + counts.flip(-1), sums + sums.flip(-1)
        self.presence = counts[0] / (2 * len(surveys))
        self.usable = (self.presence > USABLE_SHARE).float()
        # Rays that few heads have bone along borrow from their neighbours.
        nearby = blur(sums, (1 / 3, 1 / 3), 60) / blur(counts, (1 / 3, 1 / 3), 60).clamp(min=1e-6)
        mean = (sums + nearby) / (counts + 1)
        smooth_only = Population(mean, torch.zeros_like(mean)[:, None], self.usable)
        self.maps = torch.stack([prior.span(survey, smooth_only) for survey in surveys])
        self.maps = torch.stack(
            [prior.span(survey, self.without(index)) for index, survey in enumerate(surveys)]
        )

    def without(self, index: int) -> Population:
        """The population as it is for a stranger. With the head in it, spanning would be recall."""
        differences = (self.maps - self.maps[index]).abs().sum(1)[:, self.usable > 0]
        others = differences.median(1).values > SAME_PERSON_MM
        return self._population(self.maps[others] if others.any() else self.maps)

    def summary(self) -> Population:
        """The whole population, cut to its main modes."""
        population = self._population(self.maps)
        modes = population.modes.flatten(2)
        mixtures = torch.linalg.eigh(modes.double() @ modes.double().mT).eigenvectors.float()
        main = mixtures[..., -SHIPPED_MODES:].mT @ modes
        return Population(population.mean, main.unflatten(2, self.usable.shape), self.usable)

    def _population(self, maps: torch.Tensor) -> Population:
        both = torch.cat([maps, maps.flip(-1)])
        mean = both.mean(0)
        return Population(mean, (both - mean).transpose(0, 1) / len(both) ** 0.5, self.usable)
