"""Vessels that seem to end in the flat image, but go on in the scan outside the sheet.

The ends are found in the image, so a vessel needs no curve. Each is then followed in the scan.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import cKDTree

from neural_anatomy.core.hounsfield import is_ct
from neural_anatomy.core.lookup import sample
from neural_anatomy.core.polylines import unit_vectors
from neural_anatomy.core.volume import Volume
from neural_unfolding.fit.result import Fit
from neural_unfolding.quality.marks import Trace
from neural_unfolding.quality.signs import Sign
from neural_unfolding.reformat.flat_image import PIXEL_MM, Raster
from neural_unfolding.targets.centerlines.voxels import adjacency, neighbours, shortest_paths
from neural_unfolding.targets.target import length_unit

# A bone ends at a joint or in cartilage, which no reader takes for an occlusion.
BONE_NAME = re.compile(r"(?<![a-z])(ribs?|spine|vertebrae?|bones?)(?![a-z])", re.IGNORECASE)
MAX_PIXELS = 150_000  # a larger image is searched on a coarser grid
MAX_TIPS = 400
LUMEN_SHARE, BONE_SHARE = 0.45, 1.6  # of the contrast: a vessel's edge, and what is too dense
LENGTH_UNITS = np.arange(2.0, 50.0)  # how far back from a tip a tube is looked for
LEAST_SLENDERNESS = 1.1  # an end is this many times as long as it is wide,
LOOSE_SLENDERNESS, LOOSE_UNITS = 5.0, 10.0  # or this, and this long, if no curve joins it
ONWARD_UNITS = 4.0  # a vessel goes on if it reaches this far beyond its own width
PATCH_STEPS = 14  # from the middle of the patch in which it is followed, to its edge
MOST_TUBE_SHARE = 0.12  # of that patch. What fills more is an organ or a plate of bone.


@dataclass(frozen=True)
class Lumen:
    """The values that the curves' vessels have."""

    polarity: int
    edge: float  # times the polarity, as is `bone`
    bone: float

    def holds(self, values: np.ndarray) -> np.ndarray:
        """A mask of the values on a grid that are lumen. The blurred rim of bone is not."""
        signed = self.polarity * values
        return (signed > self.edge) & ~ndimage.binary_dilation(signed > self.bone, iterations=2)


@dataclass(frozen=True, eq=False)
class End:
    """Where a tube ends in the image, in uv mm."""

    tip: np.ndarray
    head: np.ndarray  # the middle of its last stretch
    heading: np.ndarray  # a unit vector out of the end
    width: float


def _lumen(traces: Sequence[Trace], volume: Volume) -> Lumen | None:
    seen = [t.appearance for t in traces if t.appearance and t.appearance.is_clear]
    if not seen:
        return None
    polarity = 1 if sum(each.polarity * len(each.contrast) for each in seen) >= 0 else -1
    seen = [each for each in seen if each.polarity == polarity]
    background = polarity * np.concatenate([each.background for each in seen])
    contrast = np.concatenate([each.contrast for each in seen])
    edge = np.percentile(background + LUMEN_SHARE * contrast, 40)
    bone = np.percentile(background + BONE_SHARE * contrast, 95)
    return Lumen(polarity, edge, bone if polarity > 0 and is_ct(volume) else np.inf)


def _tips(links: sparse.csr_matrix, starts: np.ndarray) -> np.ndarray:
    """The pixels that lie farther along the mask from `starts` than all within two steps."""
    distances = highest = shortest_paths(links, starts)[0]
    for _ in range(2):
        around = np.maximum.reduceat(highest[links.indices], links.indptr[:-1])
        highest = np.maximum(highest, around)
    return np.flatnonzero(distances == highest)


def _ends(mask: np.ndarray, raster: Raster, curves: np.ndarray, unit: float) -> Iterator[End]:
    """The ends of the tubes in a mask of the raster's pixels. `curves` are (n, 2) uv mm."""
    pieces = ndimage.label(mask, np.ones((3, 3)))[0]
    on_curves = np.rint(raster.to_pixels(curves)).astype(int).clip(0, np.array(mask.shape) - 1)
    joined, areas = np.unique(pieces[tuple(on_curves.T)]), np.bincount(pieces.ravel())
    mask = mask & (areas * raster.pixel**2 > LOOSE_UNITS * unit**2 / 2)[pieces]
    if not mask.any():
        return
    pieces, uv = pieces[mask], raster.to_uv(np.argwhere(mask))
    links = adjacency(*neighbours(raster.volume(mask))[1:])
    # Each piece is swept from its first pixel and from its last, as either may itself be a tip.
    first, last = (np.unique(order, return_index=True)[1] for order in (pieces, pieces[::-1]))
    tips = np.union1d(_tips(links, first), _tips(links, len(pieces) - 1 - last))
    tips = tips[np.argsort(cKDTree(curves).query(uv[tips])[0], kind="stable")[:MAX_TIPS]]
    lengths, band = LENGTH_UNITS * unit, max(unit, 2 * raster.pixel)
    for tip in tips:
        along = dijkstra(links, indices=tip, limit=lengths[-1] + band)
        near = np.flatnonzero(np.isfinite(along))
        along, ordered = along[near], np.sort(along[near])
        widths = np.diff(np.searchsorted(ordered, [lengths, lengths + band]), axis=0)[0]
        widths = widths * raster.pixel**2 / band
        slender = (widths > 0) & (lengths >= LEAST_SLENDERNESS * widths)
        if not slender.any():
            continue
        length, width = lengths[slender][0], widths[slender][0]
        if pieces[tip] not in joined and ordered[-1] < max(
            LOOSE_UNITS * unit, LOOSE_SLENDERNESS * widths.max()
        ):
            continue
        base = uv[near[(along >= length) & (along < length + band)]]
        if np.linalg.norm(base.std(0)) > width / 2:  # the mask runs on to both sides
            continue
        head = uv[near[along <= max(width, band)]].mean(0)
        yield End(uv[tip], head, unit_vectors(base.mean(0) - head) * -1, width)


def _goes_on(end: End, fit: Fit, volume: Volume, lumen: Lumen, on_curve: bool) -> bool:
    """Whether the lumen runs on from an end in the scan, in any direction but backwards."""
    point, *tangents = fit.sheet.frames(end.head[None])[0]
    ahead, normal = unit_vectors(np.array([end.heading @ tangents, np.cross(*tangents)]))
    reach = end.width + ONWARD_UNITS * length_unit(fit.targets) + volume.spacing.max() / 2
    behind = round(PATCH_STEPS * end.width / 2 / reach)
    across = slice(-PATCH_STEPS, PATCH_STEPS + 1)
    steps = np.moveaxis(np.mgrid[-behind : PATCH_STEPS + 1, across, across], 0, -1)
    axes = np.array([ahead, normal, np.cross(ahead, normal)]) * reach / PATCH_STEPS
    values, inside = sample(volume, point + steps @ axes, "linear")
    radii = np.linalg.norm(steps, axis=-1)
    pieces = ndimage.label(lumen.holds(values) & inside & (radii <= PATCH_STEPS))[0]
    own = pieces == (pieces[behind, PATCH_STEPS, PATCH_STEPS] or -1)
    onward = own & (radii > PATCH_STEPS - 1) & (steps[..., 0] >= 0)
    return bool(onward.any() and (on_curve or own.mean() < MOST_TUBE_SHARE))


def find_continuing(
    fit: Fit, traces: Sequence[Trace], raster: Raster, volume: Volume
) -> list[Sign]:
    """Find where a vessel or an airway leaves the sheet, and would pass for a stump.

    Args:
        fit: The sheet and its targets.
        traces: From `trace_targets`. The scan's values along them say what a vessel looks like.
        raster: The flat image's pixels.
        volume: The scan.

    Returns:
        A sign beyond each such end, which points the way that the vessel was heading.
    """
    if any(BONE_NAME.search(trace.target.name) for trace in traces):
        return []
    if not (lumen := _lumen(traces, volume)):
        return []
    unit, size = length_unit(fit.targets), np.array(raster.shape) * raster.pixel
    pixel = max(min(PIXEL_MM * unit, raster.pixel), np.sqrt(size.prod() / MAX_PIXELS))
    rows, columns = np.maximum(size / pixel, 1).astype(int)
    grid = Raster(raster.origin, pixel, (rows, columns))
    values, inside = sample(volume, fit.sheet.grid(*grid.axes), "linear")
    at_edge = ~ndimage.binary_erosion(inside, iterations=3)  # where a reader sees why it ends
    curves = np.concatenate([trace.uv for trace in traces])
    owners = [trace.target.name for trace in traces for _ in trace.uv]
    tree, signs = cKDTree(curves), []
    for end in _ends(lumen.holds(values) & inside, grid, curves, unit):
        gap, nearest = tree.query(end.head)
        uv = end.tip + 2 * unit * end.heading
        if (
            not at_edge[tuple(np.rint(grid.to_pixels(end.tip)).astype(int))]
            and all(np.linalg.norm(sign.uv - uv) > end.width + 2 * unit for sign in signs)
            and _goes_on(end, fit, volume, lumen, on_curve=gap < end.width + 2 * unit)
        ):
            point = fit.sheet.points(end.tip[None])[0]
            signs.append(Sign("continues", owners[nearest], point, uv, end.heading))
    return signs
