"""The population's statistics for the posterior fossa, from heads that may have defects."""

from collections.abc import Iterable

import numpy as np
import torch
from scipy import ndimage

from skull_rearrange.completion.fossa_prior import FossaPopulation
from skull_rearrange.completion.posterior_fossa import TOP_MM, PosteriorFossa

SHIPPED_MODES = 128
RIM_CELLS = 3  # beside a head's own defect, which is higher than the fossa


def fossa_population(fossa: PosteriorFossa, heads: Iterable[torch.Tensor]) -> FossaPopulation:
    """The mean and main modes of some heads (z, y, x) on the coarse grid, and of their mirrors."""
    departures = np.stack([_departures(fossa, bone) for bone in heads])
    departures = np.concatenate([departures, departures[..., ::-1]]) * fossa.modelled
    mean = departures.mean(0)
    spread = (departures - mean) / len(departures) ** 0.5
    vectors = spread[..., fossa.modelled].reshape(len(spread), -1)
    mixtures = np.linalg.eigh(vectors @ vectors.T)[1][:, -SHIPPED_MODES:]
    return FossaPopulation(mean, np.tensordot(mixtures.T, spread, 1).swapaxes(0, 1))


def _departures(fossa: PosteriorFossa, bone: torch.Tensor) -> np.ndarray:
    """(surface, row, column). Where a ray meets no bone, the nearest that does stands in."""
    profile = fossa.profile(bone)
    empty = profile.empty.cpu().numpy() > 0
    defects = empty & fossa.closed & (fossa.points[..., 2] > TOP_MM)
    unknown = empty | ndimage.binary_dilation(defects, iterations=RIM_CELLS)
    rows, columns = ndimage.distance_transform_edt(unknown, return_indices=True)[1]
    return (profile.radii.cpu().numpy() - fossa.mean)[:, rows, columns]
