"""The head's contour as its sound bone alone suggests it, for checking a part's shape.

It owes nothing to the networks, the rim, the shaping or the user's edits. The radii of sound bone,
well away from the defect, are carried across it by kriging with the population's covariance.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.spatial.distance import cdist

from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.sphere import sphere_directions
from neural_anatomy.core.volume import Volume, transform_points
from skull_rearrange.bone.head_frame import COARSE_TO_HEAD, is_vault
from skull_rearrange.checks.inspection import tree_of
from skull_rearrange.completion.chart import CHART, VAULT_RADIUS_MM, matern, rays_to_uv
from skull_rearrange.completion.repair import Repair
from skull_rearrange.completion.weights import shipped_weights

RAYS = 1500  # over the whole sphere: about 7 mm apart on the vault
STEP_MM = 0.5
RADII_MM = np.arange(20, 120, STEP_MM)
WINDOW_MM = 16.0  # either side of the mean skull, as when the population was measured
DOUBTED_MM = 15.0  # this near to lost bone, the rim may have changed
# Matérn terms: length in mm, and variance in mm^2 of the symmetric and of the antisymmetric part.
TERMS = ((400.0, 400.0, 20.0), (100.0, 2.0, 1.5), (30.0, 0.4, 0.06))
MODES_GAIN, MODES_REACH_MM = 0.6, 120.0  # a few hundred heads correlate distant places by chance
OFF_CHART_MM, OFF_CHART_REACH_MM = 2.5, 25.0  # below the chart, only the mean skull is known
FADE = (0.85, 0.98)  # of the chart's radius: where the population gives way to the mean skull
MEAN_SHAPE_VARIANCE = 0.002  # of the factor by which the head follows the mean shape
NOISE_MM2 = 0.05
NEIGHBOURS = 7
HALF_WALL_MM = (3.0, 8.0)  # the least and the most


@dataclass(frozen=True, eq=False)
class Span:
    """Millimetres along rays from the head's centre, for each of some points."""

    outer_mm: np.ndarray  # from the point out to the outer surface
    inner_mm: np.ndarray  # and to the inner one
    outer_deviation_mm: np.ndarray  # what the span may be wrong by, as one standard deviation
    inner_deviation_mm: np.ndarray


def sound_span(repair: Repair, lost: np.ndarray, points: np.ndarray) -> Span:
    """Span a defect from the sound bone of the whole vault.

    Args:
        repair: Gives the patient's bone and the head's frame.
        lost: (m, 3) LPS points of the defect, near which the bone is not trusted.
        points: (n, 3) LPS points, on whose rays the span is wanted.
    """
    to_head = repair.lps_to_head
    rays = _spread_rays()
    radii = _wall_radii(Volume(repair.bone.voxels, to_head @ repair.bone.ijk_to_lps), rays)
    walls = transform_points(np.linalg.inv(to_head), rays * np.nan_to_num(radii[:, :1] - 1))
    sound = np.isfinite(radii).all(1) & ~repair.is_remodelled(walls)
    # By direction, since a ray through the defect may meet other bone, far under it.
    lost_rays = transform_points(to_head, lost)
    lost_rays /= np.linalg.norm(lost_rays, axis=1, keepdims=True)
    sound &= VAULT_RADIUS_MM * tree_of(lost_rays).query(rays)[0] > DOUBTED_MM
    rays, radii = rays[sound], radii[sound]

    in_head = transform_points(to_head, points)
    distances = np.linalg.norm(in_head, axis=1, keepdims=True)
    asked = in_head / distances
    if len(rays) < NEIGHBOURS:
        return Span(*np.zeros((2, len(points))), *np.full((2, len(points)), np.inf))
    spans, deviations = np.empty((2, 2, len(points)))
    every, known = np.vstack([rays, asked]), len(rays)
    around, to_known = tree_of(rays).query(rays, NEIGHBOURS)[1], tree_of(rays)
    nearest = [to_known.query(each)[1] for each in (asked, asked * (-1, 1, 1))]
    for surface, (typical, covariance, variance) in enumerate(_population(every, known)):
        departures = radii[:, surface] - typical[:known]
        level = np.median(departures)
        # Sinuses, ridges and the arch of the cheek make bone rough, and alike on both sides.
        rough = ((departures - np.median(departures[around], axis=1)) ** 2)[around].mean(1)
        factor = linalg.cholesky(covariance[:, :known] + np.diag(NOISE_MM2 + rough), lower=True)
        weights = linalg.solve_triangular(factor, covariance[:, known:], lower=True)
        seen = linalg.solve_triangular(factor, departures - level, lower=True)
        spans[surface] = typical[known:] + level + seen @ weights - distances[:, 0]
        unexplained = (variance[known:] - (weights**2).sum(0)).clip(0)
        deviations[surface] = np.sqrt(unexplained + rough[nearest].min(0))
    to_mm = np.linalg.norm(asked @ np.linalg.inv(to_head)[:3, :3].T, axis=1)
    return Span(*(values * to_mm for values in (*spans, *deviations)))


def _spread_rays() -> np.ndarray:
    """Unit vectors through the vault, on a Fibonacci spiral."""
    rays = sphere_directions(RAYS)
    return rays[is_vault(rays)]


def _wall_radii(bone: Volume, rays: np.ndarray) -> np.ndarray:
    """(rays, 2): the outer and inner radius of the wall on each ray, across any sinus, or NaN."""
    solid = values_at(bone, rays[:, None] * RADII_MM[:, None]) > 0.5
    # Where it can, take the wall that the population has, and not an orbit's roof before it.
    usual = solid & (np.abs(RADII_MM - _mean_skull_wall(rays)[0][:, None]) < WINDOW_MM)
    solid = np.where(usual.any(1, keepdims=True), usual, solid)
    first = solid.argmax(1)
    solid &= RADII_MM[first, None] + 2 * WINDOW_MM > RADII_MM
    steps = np.column_stack([-solid[:, ::-1].argmax(1) % len(RADII_MM), first])
    return np.where(steps > 0, RADII_MM[steps] - STEP_MM / 2, np.nan)


def _mean_skull_wall(rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The radius at which most of the population has bone, and half the mean wall there."""
    mean_skull = Volume(shipped_weights()["mean_skull"].astype(np.float32), COARSE_TO_HEAD)
    radii = RADII_MM[::2]
    shares = values_at(mean_skull, rays[:, None] * radii[:, None]).astype(float)
    weights = shares**4 + 1e-12
    middle = weights @ radii / weights.sum(1)
    in_wall = np.abs(radii - middle[:, None]) < WINDOW_MM
    return middle, ((shares * in_wall).sum(1) * STEP_MM).clip(*HALF_WALL_MM)


def _population(rays: np.ndarray, known: int) -> Iterator[tuple[np.ndarray, ...]]:
    """For the outer and then the inner surface: the population's statistics on unit rays (n, 3).

    Yields:
        The mean radius (n,), the covariance (known, n) of the first rays with all, and the
        variance (n,).
    """
    weights, mirrored = shipped_weights(), rays * (-1, 1, 1)
    direct, across = (VAULT_RADIUS_MM * cdist(rays[:known], each) for each in (rays, mirrored))
    from_mirror = VAULT_RADIUS_MM * np.linalg.norm(rays - mirrored, axis=1)
    on_chart = np.interp(np.linalg.norm(rays_to_uv(rays), axis=1), FADE, (1, 0))
    off_chart = OFF_CHART_MM * (1 - on_chart)
    smooth = _smooth_covariance(direct, across)
    smooth += np.outer(off_chart[:known], off_chart) * matern(direct / OFF_CHART_REACH_MM)
    smooth_variance = _smooth_covariance(np.zeros(len(rays)), from_mirror) + off_chart**2
    taper = matern(np.minimum(direct, across) / MODES_REACH_MM)
    middle, half_wall_mm = _mean_skull_wall(rays)

    here_and_there = [_chart_reader(at) for at in (rays, mirrored)]

    for surface, way in enumerate((1, -1)):
        mean = here_and_there[0] @ weights["population.mean"][surface].ravel()
        mean = on_chart * mean + (1 - on_chart) * (middle + way * half_wall_mm)
        maps = weights["population.modes"][surface].reshape(-1, CHART**2).T.astype(np.float32)
        here, there = (reader @ maps for reader in here_and_there)
        modes = np.hstack([here + there, here - there]) * (MODES_GAIN / 2 * on_chart[:, None])
        shape = (mean - VAULT_RADIUS_MM) * MEAN_SHAPE_VARIANCE**0.5
        covariance = smooth + modes[:known] @ modes.T * taper + np.outer(shape[:known], shape)
        yield mean, covariance, smooth_variance + (modes**2).sum(1) + shape**2


def _chart_reader(rays: np.ndarray) -> sparse.csr_matrix:
    """The matrix that interpolates flattened maps of the chart, bilinearly, on unit rays (n, 3)."""
    cells = ((rays_to_uv(rays) + 1) * CHART / 2 - 0.5).clip(0, CHART - 1.001)
    corners = cells.astype(int)[:, None] + [(0, 0), (1, 0), (0, 1), (1, 1)]
    weights = (1 - np.abs(corners - cells[:, None])).prod(2)
    starts = np.arange(0, weights.size + 1, 4)
    return sparse.csr_matrix(
        (weights.ravel(), (corners @ (1, CHART)).ravel(), starts), (len(rays), CHART**2)
    )


def _smooth_covariance(direct_mm: np.ndarray, across_mm: np.ndarray) -> np.ndarray:
    """Of places this far from each other, and from each other's mirror image."""
    total = np.zeros(direct_mm.shape)
    for length_mm, symmetric, antisymmetric in TERMS:
        total += (symmetric + antisymmetric) / 2 * matern(direct_mm / length_mm)
        total += (symmetric - antisymmetric) / 2 * matern(across_mm / length_mm)
    return total
