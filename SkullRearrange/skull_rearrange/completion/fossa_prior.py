"""The posterior fossa's shape prior: kriging of its outer and inner radii together.

Whether a rim has thinned or heaped up since surgery is hard to tell among the fossa's ridges. So
a span is made for each kind of rim, and each is weighted by how well it explains the bone.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, special
from scipy.spatial.distance import cdist

from skull_rearrange.completion.chart import matern

# The constants below are fitted to span defects cut in left-out training heads.
MODES_REACH_MM = 38.0  # a few hundred heads correlate distant places by chance
# Matérn terms for shapes that no head of the population has: the length in mm, the variance in
# mm^2, and the correlations with the other surface and with the mirror image.
TERMS = ((80.0, 0.3, 1.0, 0.0), (26.0, 1.2, 0.85, 0.9), (4.5, 0.25, 0.0, 0.0))
NOISE_MM = (0.12, 0.45)  # of the outer and the inner radius
EDGE_NOISE_MM, EDGE_MM = (1.0, 6.0), 4.0  # at the very edge, and how far that reaches
# Each kind of rim: its width, by how much it has risen at the edge, and its prior probability.
RIMS = (
    (EDGE_MM, 0.0, 0.5),
    (7.0, -2.0, 0.15),
    (10.0, -2.5, 0.2),
    (14.0, -3.5, 0.1),
    (8.0, 2.0, 0.05),
)
WIDEST_RIM_MM = max(width_mm for width_mm, _, _ in RIMS)
RISE_SPREAD, RISE_REACH_MM = 0.65, 35.0  # as a share of that rise, and along the rim


@dataclass(frozen=True, eq=False)
class FossaPopulation:
    """How heads depart from the mean skull along the fossa's rays, in millimetres."""

    mean: np.ndarray  # (surface, row, column)
    modes: np.ndarray  # (surface, mode, row, column), whose outer products sum to the covariance


@dataclass(frozen=True, eq=False)
class FossaSpan:
    """One head's departures from the mean skull, on the cells that were asked for."""

    departures_mm: np.ndarray  # (surface, cell)
    deviation_mm: np.ndarray  # (cell,): the outer surface's standard deviation
    rim_mm: float  # the width of the likeliest rim


def span_fossa(
    population: FossaPopulation,
    points: np.ndarray,
    departures_mm: np.ndarray,
    from_edge_mm: np.ndarray,
    seen: np.ndarray,
    wanted: np.ndarray,
) -> FossaSpan:
    """Predict the surfaces as they were before surgery.

    Args:
        population: The shape prior's statistics.
        points: (row, column, 3): where each ray meets the mean skull, in the head's frame.
        departures_mm: (surface, row, column): this head's radii less the mean skull's.
        from_edge_mm: A map of the distance from the defects.
        seen: A bool map of the cells whose radii are used.
        wanted: A bool map of the cells to predict.
    """
    count, asked = seen.sum(), wanted.sum()
    among_seen, across = (_covariance(population, points, each, seen) for each in (seen, wanted))
    at_edge = (1 - from_edge_mm[seen] / EDGE_MM).clip(0)
    noise_mm = np.hypot(np.reshape(NOISE_MM, (2, 1)), np.outer(EDGE_NOISE_MM, at_edge))
    among_seen += np.diag(noise_mm.ravel() ** 2)
    along_rim = matern(cdist(points[seen], points[seen]) / RISE_REACH_MM)
    residuals = (departures_mm - population.mean)[:, seen].ravel()
    variance = _covariance(population, points, wanted, wanted).diagonal()[:asked]

    spans, variances, evidence = [], [], []
    for width_mm, rise_mm, probability in RIMS:
        rise = rise_mm * (1 - from_edge_mm[seen] / width_mm).clip(0)
        system = among_seen.copy()
        system[:count, :count] += np.outer(rise, rise) * along_rim * RISE_SPREAD**2
        factor = linalg.cholesky(system, lower=True)
        whitened = linalg.solve_triangular(factor, residuals - np.pad(rise, (0, count)), lower=True)
        weights = linalg.solve_triangular(factor, across.T, lower=True)
        spans.append((whitened @ weights).reshape(2, -1))
        variances.append(variance - (weights[:, :asked] ** 2).sum(0))
        # The misfit counts only in proportion, since some heads are rougher than others.
        misfit = count * np.log(whitened @ whitened)
        evidence.append(np.log(probability) - misfit - np.log(factor.diagonal()).sum())
    shares = special.softmax(evidence)
    span = np.tensordot(shares, spans, 1)
    spread = shares @ (variances + (spans - span)[:, 0] ** 2)
    return FossaSpan(population.mean[:, wanted] + span, np.sqrt(spread), RIMS[shares.argmax()][0])


def _covariance(
    population: FossaPopulation, points: np.ndarray, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Between the cells of two bool maps, each in the order (surface, cell)."""
    direct, mirrored = (cdist(points[rows] * (side, 1, 1), points[columns]) for side in (1, -1))
    first, second = (
        np.concatenate(population.modes[..., each], 1).astype(float) for each in (rows, columns)
    )
    covariance = first.T @ second * np.tile(matern(direct / MODES_REACH_MM), (2, 2))
    for length_mm, variance, surfaces, sides in TERMS:
        near = variance * (matern(direct / length_mm) + sides * matern(mirrored / length_mm))
        covariance += np.block([[near, surfaces * near], [surfaces * near, near]])
    return covariance
