"""Finding the rims that have thinned or heaped up. Each test gives a bool map."""

from dataclasses import replace

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial import cKDTree

from skull_rearrange.completion.prior import IGNORED_VARIANCE_MM2
from skull_rearrange.completion.remodelling.vault_map import (
    OBSERVATIONS,
    SQUARE,
    VaultMap,
    each_piece,
    oversampled,
)

TAPER_WIDTHS_MM = (8.0, 11.0, 15.0, 20.0, 26.0)
TAPER_MARGIN_MM = 4.0
STRETCH_MM = 50.0  # along the rim, to either side
WHOLE_RIM_DEVIATIONS, STRETCH_DEVIATIONS = 4.5, 5.5  # fresh cuts reach 3.5 along the whole rim
BEVEL_MM, BEVEL_WIDTH_MM, BEVEL_LENGTH_MM = 1.2, 7.0, 25.0  # a slanted cut: usual depth, and extent
INNER_BEVEL_MM = 10.0  # a slanted cut can take the inner table this far
PARTIAL_CELL_MM = 0.15  # the noise of a cell of which only one ray meets bone
EDGE_RING_MM = (3.0, 5.5)  # from the edge: just beyond the scan's blur
HEALED_OUTER_MM = 0.1  # three quarters of that ring lie so far off the contour, to one side
HEALED_INNER_MM = 1.5  # or half of it has thinned so much from the inside
HEALED_BAND_MM = 11.0


def tapered_rims(vault: VaultMap, defects: np.ndarray, span: np.ndarray) -> np.ndarray:
    """Where the outer table slopes down or up to a defect's edge, more than sound bone does.

    Ramps of several widths, along the whole rim and along stretches of it, are matched to the
    radii. The shape prior is the noise of that match, and so is a slanted cut at the very edge.
    """
    on_bone = ~ndimage.binary_dilation(defects | vault.empty, SQUARE)
    share = vault.pooled(on_bone[None])
    maps = vault.pooled(span) + vault.pooled((vault.radii - span) * on_bone) / share.clamp(0.1)
    variance = vault.profile.variance + PARTIAL_CELL_MM**2 * (1 - share)
    variance[1] += vault.cells_with(vault.mm_from(defects) < INNER_BEVEL_MM) * IGNORED_VARIANCE_MM2
    known = (share > 0).float().expand_as(maps)
    profile = replace(vault.profile, maps=maps, known=known, variance=variance)
    posterior = vault.prior.condition(profile, OBSERVATIONS)

    def whitened(changes_mm: np.ndarray) -> np.ndarray:
        outer = vault.pooled(changes_mm * on_bone) / share.clamp(0.1)
        both = torch.stack([outer, 0 * outer], 1)
        return vault.prior.whiten(posterior, both).cpu().numpy().astype(float)

    seen, tapers = posterior.whitened[:, 0].cpu().numpy(), np.zeros_like(defects)
    for defect in each_piece(defects):
        edge = vault.points[defect & ~ndimage.binary_erosion(defect, border_value=1)]
        from_edge_mm, nearest = cKDTree(edge).query(vault.points)
        from_edge_mm -= 1  # the edge lies between the last empty ray and the first on bone
        ramps = (1 - from_edge_mm / np.array(TAPER_WIDTHS_MM)[:, None, None]).clip(0, 1)
        stretches = np.vstack([np.ones(len(edge)), _windows(edge, STRETCH_MM)])[:, nearest]
        templates = whitened((stretches[:, None] * ramps).reshape(-1, *defect.shape))
        bevel = BEVEL_MM * (1 - from_edge_mm / BEVEL_WIDTH_MM).clip(0, 1)
        bevels = whitened(_windows(edge, BEVEL_LENGTH_MM)[:, nearest] * bevel)
        system = bevels.T @ bevels + np.eye(bevels.shape[1])
        filters = templates - bevels @ np.linalg.solve(system, bevels.T @ templates)
        scores = np.abs(seen @ filters) / np.sqrt((filters * templates).sum(0).clip(1e-9))
        for index, by_width in enumerate(scores.reshape(len(stretches), -1)):
            if by_width.max() > (STRETCH_DEVIATIONS if index else WHOLE_RIM_DEVIATIONS):
                reach_mm = TAPER_WIDTHS_MM[by_width.argmax()] + TAPER_MARGIN_MM
                tapers |= (from_edge_mm < reach_mm) & (stretches[index] > 0.3)
    return tapers


def faintly_changed_rims(vault: VaultMap, defects: np.ndarray) -> np.ndarray:
    """A band all round each defect whose last millimetres leave the contour nearly everywhere.

    That finds a taper too short or too faint to be clear at any one place. A fresh cut that is
    aslant leaves the contour too, but only on some of its sides.
    """
    span = vault.span_without(vault.mm_from(defects) < BEVEL_WIDTH_MM)
    outer, inner = vault.radii - oversampled(span.maps)
    healed = np.zeros_like(defects)
    for from_edge_mm in map(vault.mm_from, each_piece(defects)):
        ring = (from_edge_mm > EDGE_RING_MM[0]) & (from_edge_mm < EDGE_RING_MM[1])
        if (ring := ring & vault.smooth & ~vault.empty & ~defects).any():
            low, high = np.percentile(outer[ring], (25, 75))
            if max(low, -high) > HEALED_OUTER_MM or np.median(inner[ring]) > HEALED_INNER_MM:
                healed |= from_edge_mm < HEALED_BAND_MM
    return healed


def _windows(edge: np.ndarray, length_mm: float) -> np.ndarray:
    """(count, n): overlapping Gaussian weights of that reach, along an edge's points (n, 3)."""
    to_knots, nearest_mm = [], np.full(len(edge), np.inf)
    while nearest_mm.max() > 0.7 * length_mm:  # farthest-point sampling
        to_knots.append(np.linalg.norm(edge - edge[nearest_mm.argmax()], axis=1))
        nearest_mm = np.minimum(nearest_mm, to_knots[-1])
    return np.exp(-((np.array(to_knots) / length_mm) ** 2))
