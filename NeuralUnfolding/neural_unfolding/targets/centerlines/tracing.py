"""Tracing a vessel, an airway or a rib through a scan, from clicks on it."""

from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import cKDTree

from neural_anatomy.core.hounsfield import FAT_HU
from neural_anatomy.core.lookup import is_inside, sample
from neural_anatomy.core.polylines import resample, step_lengths, unit_vectors
from neural_anatomy.core.sampling import block_mean, block_sizes
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_unfolding.targets.centerlines.centring import centre_paths
from neural_unfolding.targets.centerlines.rings import rings_around
from neural_unfolding.targets.centerlines.voxels import VoxelGraph, adjacency, neighbours, walk_back
from neural_unfolding.targets.target import Target

MAX_CLICKS = 200
CELLS_BETWEEN_CLICKS = 90  # the search grid is coarser between distant clicks
MARGIN_SPANS, MARGIN_CELLS = 0.7, 25
SOFT_TISSUE_HU, DENSE_HU = 40, 120
LEVELS = (0.4, 0.2)  # of the contrast at the clicks, tried in turn
GAP_CELLS = 2  # the search goes this far outside the structure, at a price
BULK_VOXELS, LEAST_BULK = 16, 0.25  # bulk is the mean likeness in a cube of so many voxels
BRIDGE_COST = 2.5  # of a mm across a long gap, in mm along the structure
STUMP_CELLS, STUMP_COSINE = 8, 0.5  # a stump's axis is taken this far back, and points this well
SECTION_VOXELS = 2.5  # the radius of the sections in which a gap is looked for
SOUND_POINTS = 7  # of the curve, to each side
GAP_SHARE, GAP_LIKENESS = 0.33, 0.3  # a gap is under this share of both sides, and this likeness
PREFERRED_CELLS, MAX_CELLS = 200_000, 1_500_000


@dataclass(frozen=True)
class IntensityRange:
    """The voxel values around the structure, in it, and at its most extreme."""

    background: float
    structure: float
    peak: float

    def likeness(self, values: Any) -> Any:
        """The values on a scale from 0 for the background to 1 for the structure."""
        return (values - self.background) / (self.structure - self.background)


def _values_around(volume: Volume, clicks: np.ndarray, radius: float) -> np.ndarray:
    """(clicks, samples) of the values near each click, NaN outside the scan."""
    grid = np.array(list(product(np.linspace(-1, 1, 9), repeat=3)))
    offsets = radius * grid[np.linalg.norm(grid, axis=1) <= 1]
    values, inside = sample(volume, clicks[:, None] + offsets, "linear")
    return np.where(inside, values, np.nan)


def _intensity_range(volume: Volume, clicks: np.ndarray) -> IntensityRange:
    size = volume.voxel_mm3 ** (1 / 3)
    core = _values_around(volume, clicks, 1.5 * size)
    # The wider ball is for an aorta or a trachea, which fills the narrow one.
    near, far = (_values_around(volume, clicks, voxels * size) for voxels in (10, 30))
    middle = np.nanmedian(core)
    background, wide = float(np.nanmedian(near)), float(np.nanmedian(far))
    if max(abs(middle - background), 2 * np.nanstd(core)) < abs(middle - wide) / 3:
        background = wide
    bright = middle > background
    own = float(np.nanpercentile(core, 75 if bright else 25, axis=1).mean())
    if bright and own > DENSE_HU and np.nanmin(far) < FAT_HU:
        # Lung beside a rib must not make muscle look bright.
        background = max(background, SOFT_TISSUE_HU)
    if own == background:
        raise InputError("Nothing stands out at the clicks: place them inside the structure.")
    wider = _values_around(volume, clicks, 3 * size)
    return IntensityRange(background, own, float(np.nanmax(wider) if bright else np.nanmin(wider)))


def _search_grid(volume: Volume, ends: np.ndarray, cell: float) -> Volume:
    """The volume around two clicks (2, 3), averaged in blocks about `cell` mm wide."""
    span = float(np.linalg.norm(ends[0] - ends[1]))
    factors = block_sizes(volume, cell)
    margin = max(MARGIN_SPANS * span, MARGIN_CELLS * volume.spacing.min()) / volume.spacing
    ijk, sizes = volume.to_ijk(ends), np.array(volume.voxels.shape[::-1])
    factors = np.minimum(factors, sizes)
    low = np.maximum(ijk.min(0) - margin, 0).astype(int)
    counts = (np.minimum(ijk.max(0) + margin + 1, sizes).astype(int) - low) // factors
    part = volume.crop(tuple(map(slice, low, low + counts * factors))[::-1])
    return block_mean(part, factors)


def _gaps(volume: Volume, curve: np.ndarray, intensities: IntensityRange) -> np.ndarray:
    """Which of a curve's (n, 3) points have no structure around them, as at a break.

    Whole sections are judged, against their neighbours, since marrow and faint bone are no gap.
    """
    radii = np.linspace(0.2, 1, 3) * SECTION_VOXELS * volume.voxel_mm3 ** (1 / 3)
    values = sample(volume, rings_around(curve, radii), "linear")[0]
    sections = np.percentile(intensities.likeness(values), 85, axis=(1, 2))
    stretches = sliding_window_view(np.pad(sections, SOUND_POINTS, "edge"), SOUND_POINTS)
    medians = np.median(stretches, axis=1)
    sound = np.minimum(medians[: len(curve)], medians[-len(curve) :])
    return sections < np.minimum(GAP_SHARE * sound, GAP_LIKENESS)


def _stumps(grid: Volume, sides: list[np.ndarray], ends: np.ndarray) -> np.ndarray | None:
    """The two points (2, 3) between which to bridge two pieces of a structure.

    It is None if neither piece ends there, as with two vessels that run side by side.

    Args:
        grid: The search grid.
        sides: For each click, the (n, 3) cells of its piece.
        ends: The two clicks.
    """
    spans, facing = cKDTree(sides[1]).query(sides[0], eps=0.1)
    pairs = np.stack([sides[0], sides[1][facing]], 1)
    best = (BRIDGE_COST * spans + np.linalg.norm(pairs - ends, axis=2).sum(1)).argmin()
    stumps, reach = pairs[best], STUMP_CELLS * grid.voxel_mm3 ** (1 / 3)
    for cells, stump, other in zip(sides, stumps, stumps[::-1], strict=True):
        behind = cells[np.linalg.norm(cells - stump, axis=1) < reach] - stump
        depths = behind @ unit_vectors(stump - other)
        if depths.std() >= STUMP_COSINE * np.linalg.norm(behind.std(0)):
            return stumps
    return None


def _trace_leg(
    volume: Volume,
    ends: np.ndarray,
    intensities: IntensityRange,
    cell: float,
    budget: int = PREFERRED_CELLS,
    may_bridge: bool = True,
) -> tuple[np.ndarray, np.ndarray] | None:
    """The cheapest path between two clicks, and a mask of its points that span a gap.

    It is None if nothing joins them. A search of more than `budget` cells is run on a coarser grid.
    """
    grid = _search_grid(volume, ends, cell)
    contrast = intensities.structure - intensities.background
    likeness, ceiling = (
        intensities.likeness(grid.voxels),
        1.5 * intensities.likeness(intensities.peak),
    )
    cells = np.rint(grid.to_ijk(ends))[:, ::-1].clip(0, np.array(likeness.shape) - 1).astype(int)
    # A heart or a liver may look like the structure, but is far bulkier than it is at the clicks.
    window = np.rint(BULK_VOXELS * volume.voxel_mm3 ** (1 / 3) / grid.spacing[::-1]).astype(int)
    bulk = ndimage.uniform_filter(likeness.clip(0, 1), window.clip(1))
    usual = max(bulk[tuple(cells.T)].max(), LEAST_BULK)
    is_thin_and_bright = usual < 2 * LEAST_BULK and contrast > 0
    bulk = bulk - usual if is_thin_and_bright else np.zeros_like(bulk)
    for level in LEVELS:
        region = (likeness > level) & (bulk < LEAST_BULK)
        region[tuple(cells.T)] = True
        parts = ndimage.label(ndimage.binary_dilation(region, iterations=GAP_CELLS))[0]
        if parts[tuple(cells[0])] == parts[tuple(cells[1])]:
            break
    else:
        if not may_bridge:
            return None
        solid = region & (likeness > LEVELS[0])
        solid[tuple(cells.T)] = True
        sides = [grid.centres(solid & (parts == parts[tuple(at)])) for at in cells]
        return _bridged_leg(volume, ends, _stumps(grid, sides, ends), intensities, cell)
    region = parts == parts[tuple(cells[0])]
    if (excess := np.count_nonzero(region) / budget) > 1:
        coarser = grid.voxel_mm3 ** (1 / 3) * max(excess ** (1 / 3), 1.5)
        if budget == MAX_CELLS:
            return None
        return _trace_leg(volume, ends, intensities, coarser, MAX_CELLS, may_bridge)
    points, table, steps = neighbours(grid.with_voxels(region))
    own = likeness[region]
    shares, too_bright = np.pad(own.clip(0, 1), (0, 1)), np.pad(own > ceiling, (0, 1))
    # The mean likeness around each cell: itself 8 times, and its 26 neighbours once.
    fill = (shares[:-1] * 8 + np.einsum("nc->n", shares.take(table))) / 34
    # Bone beside a vessel is too bright, and its blurred edge looks just like the vessel.
    costs = 1 + 8 * too_bright.take(table).any(1)
    costs = costs / (0.005 + fill * (own / 0.7).clip(0, 1) ** 2)
    costs *= 1 + 20 * bulk[region].clip(0)
    size, coarsest = grid.voxel_mm3 ** (1 / 3), float(grid.spacing.max())
    search = VoxelGraph(points, np.zeros(len(points)), adjacency(table, steps), size, coarsest)
    first, last = (int(np.linalg.norm(points - end, axis=1).argmin()) for end in ends)
    previous = dijkstra(search.weighted(costs), indices=last, return_predecessors=True)[1]
    path = walk_back(previous, first)
    if len(path) < 4:
        return ends, np.zeros(2, bool)

    dark = np.flatnonzero(own <= level)
    if len(dark):
        search.radii[path] = cKDTree(points[dark], balanced_tree=False).query(points[path])[0]
    weights = (own.clip(0, 1) - level).clip(0) * (own <= ceiling)
    (curve,) = centre_paths(search, [path], 1.0, weights=weights + 1e-6)
    return curve, _gaps(volume, curve, intensities)


def _bridged_leg(
    volume: Volume,
    ends: np.ndarray,
    stumps: np.ndarray | None,
    intensities: IntensityRange,
    cell: float,
) -> tuple[np.ndarray, np.ndarray] | None:
    """As `_trace_leg`, but from each click to its stump, and straight across between those."""
    if stumps is None:
        return None
    before, after = (
        _trace_leg(volume, np.array(pair), intensities, cell, may_bridge=False)
        for pair in ((ends[0], stumps[0]), (stumps[1], ends[1]))
    )
    if before is None or after is None:
        return None
    bridge = resample(np.array([before[0][-1], after[0][0]]), volume.spacing.min() / 2)[1:-1]
    return np.r_[before[0], bridge, after[0]], np.r_[
        before[1], np.ones(len(bridge), bool), after[1]
    ]


def _bending(curve: np.ndarray) -> float:
    """The sum of the squared turns along a curve, which is least for one smooth structure."""
    steps = unit_vectors(np.diff(resample(curve, step_lengths(curve).sum() / 30), axis=0))
    return float((np.diff(steps, axis=0) ** 2).sum())


def _best_leg(volume: Volume, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Trace between two clicks, and again as for a fainter structure if that meets a gap.

    A rib's calcified tip is far brighter than its shaft. Judged by the tip, a sound shaft is a gap,
    and a jump to a brighter neighbour is cheaper.
    """
    seen = _intensity_range(volume, ends)
    cell = float(np.linalg.norm(ends[0] - ends[1])) / CELLS_BETWEEN_CLICKS
    leg = _trace_leg(volume, ends, seen, cell)
    if leg is None or not leg[1].any():
        return leg
    fainter = replace(seen, structure=(seen.structure + seen.background) / 2)
    again = _trace_leg(volume, ends, fainter, cell, may_bridge=False)
    return again if again and _bending(again[0]) < _bending(leg[0]) / 2 else leg


def trace_clicks(volume: Volume, clicks: np.ndarray, name: str = "Traced") -> Target:
    """Trace a structure through clicks, by shortest paths over voxels that look like theirs.

    Args:
        volume: The scan.
        clicks: (n, 3) LPS mm, in their order along the structure.
        name: Of the curve.

    Returns:
        The curve. Where it crosses a gap, it is `bridged`.
    """
    clicks = Target(name, clicks).points
    if not 2 <= len(clicks) <= MAX_CLICKS:
        raise InputError(f"'{name}' needs 2 to {MAX_CLICKS} clicks to trace, not {len(clicks)}.")
    if not (inside := is_inside(volume, clicks)).all():
        raise InputError(f"Click {inside.argmin() + 1} of '{name}' is outside the scan.")
    legs = []
    for number, ends in enumerate(map(np.array, pairwise(clicks)), start=1):
        leg = _best_leg(volume, ends)
        if leg is None:
            raise InputError(
                f"No one structure joins clicks {number} and {number + 1} of '{name}': "
                "add a click between them, or draw the curve."
            )
        legs.append(leg)
    points, bridged = map(np.concatenate, zip(*legs, strict=True))
    return Target(name, points, bridged=bridged)
