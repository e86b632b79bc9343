"""The head's contour as its sound bone alone suggests it, for checking a part's shape.

It owes nothing to the networks, the shape prior, the rim or the user's edits. The radii of sound
bone, well away from the defect, are carried across it by kriging.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, ndimage
from scipy.spatial.distance import cdist

from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume, transform_points
from skull_rearrange.bone.head_frame import COARSE_TO_HEAD, is_vault
from skull_rearrange.checks.inspection import tree_of
from skull_rearrange.completion.repair import Repair
from skull_rearrange.completion.weights import shipped_weights

RAYS = 1500  # over the whole sphere: about 7 mm apart on the vault
STEP_MM = 0.5
RADII_MM = np.arange(20, 120, STEP_MM)
MARROW_STEPS = 13  # a shorter gap along a ray lies within the wall
DOUBTED_MM = 10.0  # this near to lost bone, the rim may have changed
VAULT_RADIUS_MM = 75.0
# Matérn terms: length in mm, and variance in mm^2 of the symmetric and of the antisymmetric part.
TERMS = ((400.0, 400.0, 20.0), (70.0, 4.0, 0.6), (25.0, 0.25, 0.05))
MEAN_SKULL_VARIANCE = 0.25  # of the factor by which the head follows the mean skull's shape
NOISE_MM2 = 0.05
NEIGHBOURS = 7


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
    sound &= tree_of(lost).query(walls, distance_upper_bound=DOUBTED_MM)[0] > DOUBTED_MM
    rays, radii = rays[sound], radii[sound]

    in_head = transform_points(to_head, points)
    distances = np.linalg.norm(in_head, axis=1, keepdims=True)
    asked = in_head / distances
    if len(rays) < NEIGHBOURS:
        return Span(*np.zeros((2, len(points))), *np.full((2, len(points)), np.inf))
    typical, typical_asked = _mean_skull_radii(rays), _mean_skull_radii(asked)
    departures = radii - typical[:, None]
    level = np.median(departures, axis=0)
    # Sinuses, ridges and the arch of the cheek make some bone rough, and the same on both sides.
    around = tree_of(rays).query(rays, NEIGHBOURS)[1]
    rough = ((departures - np.median(departures[around], axis=1)) ** 2)[around].mean(1)
    rough_asked = np.maximum(
        *(rough[tree_of(rays).query(each)[1]] for each in (asked, asked * (-1, 1, 1)))
    )

    among, across = (
        _covariance(rays, typical, rays, typical),
        _covariance(rays, typical, asked, typical_asked),
    )
    own = _covariance(asked, typical_asked, asked, typical_asked, diagonal=True)
    spans, deviations = [], []
    for surface in (0, 1):
        factor = linalg.cholesky(among + np.diag(NOISE_MM2 + rough[:, surface]), lower=True)
        weights = linalg.solve_triangular(factor, across, lower=True)
        seen = linalg.solve_triangular(factor, departures[:, surface] - level[surface], lower=True)
        spans.append(typical_asked + level[surface] + seen @ weights - distances[:, 0])
        deviations.append(np.sqrt((own - (weights**2).sum(0)).clip(0) + rough_asked[:, surface]))
    to_mm = np.linalg.norm(asked @ np.linalg.inv(to_head)[:3, :3].T, axis=1)
    return Span(*(values * to_mm for values in (*spans, *deviations)))


def _spread_rays() -> np.ndarray:
    """Unit vectors through the vault, on a Fibonacci spiral."""
    up = 1 - (2 * np.arange(RAYS) + 1) / RAYS
    turn, across = np.arange(RAYS) * np.pi * (3 - 5**0.5), np.sqrt(1 - up**2)
    rays = np.column_stack([across * np.cos(turn), across * np.sin(turn), up])
    return rays[is_vault(rays)]


def _wall_radii(bone: Volume, rays: np.ndarray) -> np.ndarray:
    """(rays, 2): the outer and inner radius of the first wall that each ray meets, or NaN."""
    solid = values_at(bone, rays[:, None] * RADII_MM[:, None]) > 0.5
    solid = ndimage.grey_closing(solid, (1, MARROW_STEPS))
    entered = np.logical_or.accumulate(solid, axis=1)
    steps = np.column_stack([(entered & ~solid).argmax(1), solid.argmax(1)])
    return np.where(steps > 0, RADII_MM[steps] - STEP_MM / 2, np.nan)


def _mean_skull_radii(rays: np.ndarray) -> np.ndarray:
    """The radius at which most of the population has bone."""
    mean_skull = Volume(shipped_weights()["mean_skull"].astype(np.float32), COARSE_TO_HEAD)
    radii = RADII_MM[::2]
    weights = values_at(mean_skull, rays[:, None] * radii[:, None]).astype(float) ** 4 + 1e-12
    return weights @ radii / weights.sum(1)


def _covariance(
    rays: np.ndarray,
    radii: np.ndarray,
    other_rays: np.ndarray,
    other_radii: np.ndarray,
    diagonal: bool = False,
) -> np.ndarray:
    """Between two sets of rays, given the mean skull's radius on each. `diagonal` pairs them up."""
    shape, other_shape = radii - VAULT_RADIUS_MM, other_radii - VAULT_RADIUS_MM
    total = MEAN_SKULL_VARIANCE * (
        shape * other_shape if diagonal else np.outer(shape, other_shape)
    )
    for mirror in (1, -1):
        others = other_rays * (mirror, 1, 1)
        apart = np.linalg.norm(rays - others, axis=1) if diagonal else cdist(rays, others)
        for length_mm, symmetric, antisymmetric in TERMS:
            scaled = apart * (5**0.5 * VAULT_RADIUS_MM / length_mm)
            correlation = (1 + scaled + scaled**2 / 3) * np.exp(-scaled)
            total = total + (symmetric + mirror * antisymmetric) / 2 * correlation
    return total
