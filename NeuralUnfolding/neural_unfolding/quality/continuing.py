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
from neural_anatomy.core.lookup import is_inside, sample
from neural_anatomy.core.polylines import unit_vectors
from neural_anatomy.core.volume import Volume
from neural_unfolding.fit.result import Fit
from neural_unfolding.quality.marks import Trace
from neural_unfolding.quality.signs import Sign
from neural_unfolding.reformat.flat_image import PIXEL_MM, Raster
from neural_unfolding.reformat.structures import find_tubes
from neural_unfolding.targets.centerlines.rings import rings_around
from neural_unfolding.targets.centerlines.voxels import adjacency, neighbours, shortest_paths
from neural_unfolding.targets.target import length_unit

# A bone ends at a joint or in cartilage, which no reader takes for an occlusion.
BONE_NAME = re.compile(
    r"(?<![a-z])(rib|spine|vertebrae?|bone|finger|thumb|mandible|pelvis)s?(?![a-z])", re.IGNORECASE
)
MAX_PIXELS = 400_000  # a larger image is searched on a coarser grid
NEAR_UNITS = 30.0  # ends are looked for this far from the curves
MAX_TIPS = 150
# These are shares of the contrast of the curves' vessels.
EDGE_SHARES = (0.25, 0.6)  # ends are looked for at two levels, for faint vessels and bright ones
LEAST_SHARE = 0.35  # a fainter end does not catch the eye
BONE_SHARE = 1.6
LEAST_TEXTURES = 5.0  # an end stands out by this many median deviations of what is around it
LENGTH_UNITS = np.arange(2.0, 50.0)  # how far back from a tip a tube is looked for
LEAST_SLENDERNESS = 1.1  # an end is this many times as long as it is wide,
LOOSE_SLENDERNESS, LOOSE_UNITS = 5.0, 10.0  # or this, and this long, if no curve joins it
ONWARD_UNITS = 4.0  # a vessel goes on if it reaches this far beyond its own width
PATCH = np.moveaxis(np.mgrid[-10:14, -13:14, -13:14], 0, -1) / 13  # where it is followed
MOST_TUBE_SHARE = 0.14  # of that patch. What fills more is an organ or a plate of bone.


@dataclass(frozen=True)
class Lumen:
    """What the curves' vessels look like. Values are times the polarity, so lumen is high."""

    polarity: int
    background: float
    contrast: float
    bone: float

    def read(self, volume: Volume, points: np.ndarray) -> np.ndarray:
        """The values (...) at LPS points (..., 3), which are the background's outside the scan."""
        values, inside = sample(volume, points, "linear")
        return np.where(inside, self.polarity * values, self.background)

    def holds(self, values: np.ndarray, edge: float) -> np.ndarray:
        """A mask of a grid's values above `edge`, but for bone and its blurred rim."""
        return (values > edge) & ~ndimage.binary_dilation(values > self.bone, iterations=2)


@dataclass(frozen=True, eq=False)
class End:
    """Where a tube ends in the image, in uv mm."""

    tip: np.ndarray
    head: np.ndarray  # the middle of its last stretch
    base: np.ndarray  # its middle a little farther back
    width: float

    @property
    def heading(self) -> np.ndarray:
        """A unit vector out of the end."""
        return unit_vectors(self.head - self.base)


def _lumen(fit: Fit, traces: Sequence[Trace], volume: Volume) -> Lumen | None:
    """What the vessels look like. It is None if none is clear, or if most targets are bones."""
    vessels = [t for t in traces if t.target.is_curve and not BONE_NAME.search(t.target.name)]
    if len(vessels) >= len(traces) / 2:
        bones = [t.axis.target for t in find_tubes(fit, volume) if t.is_bone]
        vessels = [trace for trace in vessels if trace.target not in bones]
    seen = [t.appearance for t in vessels if t.appearance and t.appearance.is_clear]
    if not seen or len(vessels) < len(traces) / 2:
        return None
    polarity = 1 if sum(each.polarity * len(each.contrast) for each in seen) >= 0 else -1
    seen = [each for each in seen if each.polarity == polarity]
    background = polarity * np.concatenate([each.background for each in seen])
    contrast = np.concatenate([each.contrast for each in seen])
    bone = np.percentile(background + BONE_SHARE * contrast, 95)
    bone = bone if polarity > 0 and is_ct(volume) else np.inf
    return Lumen(polarity, float(np.median(background)), float(np.median(contrast)), bone)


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
    joined, areas = np.unique(pieces[raster.nearest(curves)]), np.bincount(pieces.ravel())
    mask = mask & (areas > max(LOOSE_UNITS * (unit / raster.pixel) ** 2 / 2, 1))[pieces]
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
        yield End(uv[tip], head, base.mean(0), width)


def _edge_level(end: End, fit: Fit, volume: Volume, lumen: Lumen) -> float | None:
    """The value at the wall of an end's vessel. It is None if the image shows no vessel ending.

    A threshold alone also gives ends on the rims of organs, and where a vessel only dims.
    """
    unit = length_unit(fit.targets)
    beyond = end.tip + unit * np.arange(0, 3, 0.5)[:, None] * end.heading
    points = fit.sheet.points(np.r_[np.linspace(end.base, end.head, 4), beyond])
    values = lumen.read(volume, points)
    radius = np.array([end.width + unit + volume.spacing.max() / 2])
    rings = lumen.read(volume, rings_around(points[:4], radius)[:2])
    own, around = values[:4].max(), np.percentile(rings, 70)
    edge, texture = around + (own - around) / 3, np.median(np.abs(rings - np.median(rings)))
    is_clear = own - around > max(LEAST_SHARE * lumen.contrast, LEAST_TEXTURES * texture)
    return float(edge) if is_clear and values[4:].min() < edge else None


def _goes_on(end: End, fit: Fit, volume: Volume, lumen: Lumen, on_curve: bool) -> bool:
    """Whether the lumen runs on from an end in the scan, in any direction but backwards."""
    if (edge := _edge_level(end, fit, volume, lumen)) is None:
        return False
    point, *tangents = fit.sheet.frames(end.head[None])[0]
    ahead, normal = unit_vectors(np.array([end.heading @ tangents, np.cross(*tangents)]))
    reach = end.width + ONWARD_UNITS * length_unit(fit.targets) + volume.spacing.max() / 2
    axes = np.array([ahead, normal, np.cross(ahead, normal)])
    offsets = PATCH * reach
    forward, deep = offsets[..., 0], np.abs(offsets[..., 1])
    radii = np.linalg.norm(offsets, axis=-1)
    # The vessel came along the sheet. A wedge about that is left out, and it may turn back beside.
    is_open = (radii <= reach) & (-forward <= np.maximum(deep, end.width / 2))
    values = lumen.read(volume, point + offsets @ axes)
    pieces = ndimage.label(lumen.holds(values, edge) & is_open)[0]
    at_head = pieces[radii <= max(end.width / 2, reach / 20)]
    own = np.isin(pieces, at_head[at_head > 0])
    onward = own & (radii > 0.92 * reach) & (-forward <= deep)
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
    if not (lumen := _lumen(fit, traces, volume)):
        return []
    unit, size = length_unit(fit.targets), np.array(raster.shape) * raster.pixel
    voxel = volume.voxel_mm3 ** (1 / 3)
    pixel = max(min(PIXEL_MM * unit, voxel), 0.6 * voxel, np.sqrt(size.prod() / MAX_PIXELS))
    rows, columns = np.maximum(size / pixel, 1).astype(int)
    grid = Raster(raster.origin, pixel, (rows, columns))
    positions = fit.sheet.grid(*grid.axes)
    values = lumen.read(volume, positions)
    # At the edge of the image or of the scan, a reader sees why a vessel ends.
    at_edge = ~ndimage.binary_erosion(is_inside(volume, positions), iterations=3)
    curves = np.concatenate([trace.uv for trace in traces])
    owners = [trace.target.name for trace in traces for _ in trace.uv]
    tree = cKDTree(curves)
    signs: list[Sign] = []
    near = grid.distances_to(curves) < NEAR_UNITS * unit
    edges = (lumen.background + share * lumen.contrast for share in EDGE_SHARES)
    masks = (lumen.holds(values, edge) & near for edge in edges)
    for end in (end for mask in masks for end in _ends(mask, grid, curves, unit)):
        gap, nearest = tree.query(end.head)
        uv = end.tip + 2.5 * unit * end.heading
        if (
            not at_edge[grid.nearest(end.tip)]
            and all(np.linalg.norm(sign.uv - uv) > end.width + 3 * unit for sign in signs)
            and _goes_on(end, fit, volume, lumen, on_curve=gap < end.width + 2 * unit)
        ):
            point = fit.sheet.points(end.tip[None])[0]
            signs.append(Sign("continues", owners[nearest], point, uv, end.heading))
    return signs
