"""Finding the defects, with the new bone or the flap that lies sunken in them."""

import numpy as np
from scipy import ndimage
from scipy.spatial import Delaunay

from skull_rearrange.completion.remodelling.vault_map import (
    CELL_MM2,
    SQUARE,
    VaultMap,
    oversampled,
    pieces_holding,
    pieces_over,
)

STEP_SLOPE = 0.45  # against the mean head: a step of 2.3 mm within two cells
SMALLEST_SEED_MM2 = 100.0  # of an opening, a saw line or a step
GROUP_MM = 30.0  # seeds this near each other may belong to one flap
DOUBTED_MM = 20.0  # this near an opening or a step, bone is judged and does not judge
SUNKEN_MM, DEEPLY_SUNKEN_MM = 1.0, 2.0  # beyond one and two deviations of the span
THINNED_SHARE = 0.6  # of the span's wall
WIDEST_BEVEL_MM = 10.0  # sunken bone that stays this near the opening is only a slanted cut
SPUR_MM = 25.0  # unless it juts in, so that a disc of this radius on the bone cannot reach it
SMALLEST_SUNKEN_MM2 = 50.0
DEEP_SHARE = 0.3  # of a tongue or a flap, at least
TONGUE_REACH_MM = 12.0  # from its deep part
SMALLEST_FLAP_MM2 = 1200.0
FLAP_SHARE = 0.5  # of a defect. Bone that covers more is a flap
NARROWEST_DEFECT_MM = 8.0  # the radius of the largest disc within it: more than a burr hole's


def find_defects(vault: VaultMap, scanned: np.ndarray) -> tuple[np.ndarray, ...]:
    """Find the vault's wide openings, together with any sunken bone in or beside them.

    Args:
        vault: The head.
        scanned: A bool map of the rays along which the skull would lie within the scan.

    Returns:
        A bool map of the defects, one of the flaps that lie low but are otherwise sound, and the
        radii (surface, row, column) that distant bone suggests.
    """
    opening = ndimage.binary_opening(vault.empty, SQUARE) & vault.in_vault
    opening = pieces_holding(ndimage.binary_dilation(opening) & vault.empty, opening)
    opening &= ~pieces_holding(opening, ~scanned)
    saw_lines = (_steps(vault) | vault.empty & vault.smooth) & scanned
    seeds = pieces_over(opening | saw_lines, SMALLEST_SEED_MM2)
    if not seeds.any():
        return seeds, seeds, vault.mean
    low, deep, thinned, span = _sunken(vault, opening, seeds)
    large = pieces_over(low, SMALLEST_FLAP_MM2)
    flaps = _pieces_with(_pieces_with(large, deep, DEEP_SHARE), deep | thinned, FLAP_SHARE)
    # A tapered rim lies low all round, and may be deep in one place, but it is the patient's own.
    tongues = _pieces_with(low & (vault.mm_from(deep & low) < TONGUE_REACH_MM), deep, DEEP_SHARE)
    # A burr hole's crater is no defect, but a flap is one even if it leaves no opening.
    wide = pieces_holding(opening, vault.mm_from(~opening) > NARROWEST_DEFECT_MM)
    defects = pieces_holding(opening | tongues | flaps, wide | flaps)
    if flaps.any():
        defects |= _whole_flaps(vault, seeds | low, flaps)
    defects = ndimage.binary_fill_holes(defects)
    return defects, large & ~pieces_holding(large | defects, defects), span


def _pieces_with(region: np.ndarray, marked: np.ndarray, share: float) -> np.ndarray:
    """The connected pieces of a region of which more than a share is marked."""
    labels = ndimage.label(region, SQUARE)[0].ravel()
    enough = np.bincount(labels, marked.ravel()) > share * np.bincount(labels)
    return region & enough[labels].reshape(region.shape)


def _whole_flaps(vault: VaultMap, changed: np.ndarray, flaps: np.ndarray) -> np.ndarray:
    """A resorbed flap's openings and remnants as one region, by morphological closing."""
    pieces = pieces_holding(vault.mm_from(changed) < GROUP_MM / 2, flaps) & changed
    closed = pieces | (vault.mm_from(vault.mm_from(pieces) > GROUP_MM) > GROUP_MM)
    return closed if vault.empty[closed].mean() < 1 - FLAP_SHARE else flaps


def _steps(vault: VaultMap) -> np.ndarray:
    """Ledges in the smooth vault, as around a flap that has sunk."""
    departure = vault.radii[0] - vault.mean[0]
    rise, run = np.gradient(departure), np.gradient(vault.points, axis=(0, 1))
    slope = np.hypot(*(rise / np.linalg.norm(run, axis=-1).clip(0.1)))
    return (slope > STEP_SLOPE) & vault.smooth & ~ndimage.binary_dilation(vault.empty)


def _sunken(vault: VaultMap, opening: np.ndarray, seeds: np.ndarray) -> tuple[np.ndarray, ...]:
    """Maps of the low bone, the deep bone and the thinned bone, and the span they lie under."""
    from_opening_mm = vault.mm_from(opening)
    juts_in = vault.mm_from(from_opening_mm > SPUR_MM) > SPUR_MM + 1
    beyond_bevel = juts_in | (from_opening_mm > WIDEST_BEVEL_MM)
    for _ in range(3):  # sunken bone that was trusted at first pulls the span down with it
        from_seeds_mm = vault.mm_from(_convex_hulls(vault, seeds))
        posterior = vault.span_without(from_seeds_mm < DOUBTED_MM)
        span = oversampled(posterior.maps)
        wanted = vault.cells_with(from_seeds_mm < 1.5 * DOUBTED_MM)
        deviation = oversampled(vault.prior.deviation(posterior, wanted)[None])[0]
        depth = span[0] - vault.radii[0]
        thinned = vault.radii[0] - vault.radii[1] < THINNED_SHARE * (span[0] - span[1])
        low = (depth > np.where(thinned, 0, SUNKEN_MM + deviation)) & ~vault.empty & vault.smooth
        deep = low & beyond_bevel & (thinned | (depth > DEEPLY_SUNKEN_MM + 2 * deviation))
        labels = ndimage.label(low)[0]
        is_sunken = np.bincount(labels.ravel(), deep.ravel()) * CELL_MM2 >= SMALLEST_SUNKEN_MM2
        sunken = is_sunken[labels]
        if from_seeds_mm[sunken].max(initial=0) < DOUBTED_MM / 2:
            break
        seeds = seeds | sunken
    return sunken, deep, thinned, span


def _convex_hulls(vault: VaultMap, region: np.ndarray) -> np.ndarray:
    """The hull of each group of nearby cells. It covers a flap of which only the edge shows."""
    labels, count = ndimage.label(vault.mm_from(region) < GROUP_MM / 2)
    cells, hulls = np.moveaxis(np.indices(region.shape), 0, -1), region.copy()
    for label in range(1, count + 1):
        group = region & (labels == label)
        outline = cells[group & ~ndimage.binary_erosion(group)]
        if len(outline) > 3:
            hulls |= Delaunay(outline, qhull_options="QJ").find_simplex(cells) >= 0
    return hulls
