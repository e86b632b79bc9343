"""Finding the bone that has changed since surgery, and so must not shape the estimate.

Months after a craniectomy the rim has thinned or heaped up, and new bone lies on the sunken dura.
The shape prior would carry the slope of such bone across the whole defect. Three tests find it,
each against the span from the sound bone further out. Maps are on the oversampled chart.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial import Delaunay, cKDTree
from torch.nn import functional

from skull_rearrange.bone.fields import blur, constant
from skull_rearrange.bone.head_frame import is_vault
from skull_rearrange.completion.chart import CHART
from skull_rearrange.completion.network_inputs import NetworkInputs, ramp
from skull_rearrange.completion.prior import IGNORED_VARIANCE_MM2, ShapePrior
from skull_rearrange.completion.radial_profile import (
    OVERSAMPLING,
    SOFTEN,
    RadialProfile,
    chart_directions,
    enlarge,
    read_chart,
)

CELL_MM2 = 6.0  # about, on the vault
OBSERVATIONS = 1500  # fewer than for the estimate, as these fits only compare
SMOOTH_MM = 0.3  # where heads have more fine detail than this, as at the orbits, steps are normal
STEP_SLOPE = 0.45  # against the mean head: a step of 2.3 mm within two cells
SMALLEST_SEED_MM2 = 100.0  # of an opening, a saw line or a step
GROUP_MM = 30.0  # seeds this near each other may belong to one flap
DOUBTED_MM = 20.0  # this near an opening or a step, bone is judged and does not judge
SUNKEN_MM, DEEPLY_SUNKEN_MM = 1.0, 2.0  # beyond one and two deviations of the span
THINNED_SHARE = 0.6  # of the span's wall
WIDEST_BEVEL_MM = 10.0  # sunken bone that stays this near the opening is only a slanted cut
SMALLEST_SUNKEN_MM2 = 100.0
SMALLEST_FLAP_MM2 = 1200.0
SUNKEN_MARGIN_MM = 6.0
NARROWEST_DEFECT_MM = 8.0  # the radius of the largest disc within it: more than a burr hole's
TAPER_WIDTHS_MM = (8.0, 11.0, 15.0, 20.0, 26.0)
TAPER_MARGIN_MM = 4.0
STRETCH_MM = 50.0
WHOLE_RIM_DEVIATIONS, STRETCH_DEVIATIONS = 4.5, 5.5  # fresh cuts reach 3.5 along the whole rim
BEVEL_MM, BEVEL_WIDTH_MM, BEVEL_LENGTH_MM = 1.2, 7.0, 25.0  # a slanted cut: usual depth, and extent
PARTIAL_CELL_MM = 0.15  # the noise of a cell of which only one ray meets bone
EDGE_RING_MM = (3.0, 5.5)  # from the edge: just beyond the scan's blur
HEALED_OUTER_MM = 0.1  # three quarters of that ring lie so far off the contour, to one side
HEALED_INNER_MM = 1.5  # or half of it has thinned so much from the inside
HEALED_BAND_MM = 11.0
WALL_REACH_MM = 6.0  # either side of the span, remodelled bone is set aside this far
SUNKEN_REACH_MM = 20.0  # and within a defect, this much deeper
FLAP_SHARE = 0.5
SMALLEST_MESH_MM2 = 400.0
MOST_POINTS = 50_000


@dataclass(frozen=True, eq=False)
class Remodelling:
    """Bool maps of the bone that does not follow the head's contour."""

    defects: np.ndarray  # with whatever bone lies in them
    sunken: np.ndarray  # new bone or a flap, well under the contour
    rim: np.ndarray  # thinned or heaped bone around a defect
    span: np.ndarray  # (surface, row, column): the radii in mm that the distant bone suggests

    def zones(self, inputs: NetworkInputs) -> torch.Tensor:
        """(2, z, y, x) from 0 to 1 on the coarse grid: all the remodelled bone, and the sunken."""
        # Bone too thin or too deep for a ray to meet may lie beside it, but not on a sound rim.
        changed, sunken = (
            region | ndimage.binary_dilation(region, iterations=3) & self.defects
            for region in (self.rim, self.sunken)
        )
        if self.sunken.any():
            sunken |= ndimage.binary_erosion(self.defects, iterations=3)
        maps = np.stack([changed | sunken, sunken, *self.span])
        maps = blur(constant(maps, inputs.radius.device), SOFTEN)
        changed, sunken, outer, inner = read_chart(maps, inputs.uv)
        deepest = inner - WALL_REACH_MM - SUNKEN_REACH_MM * sunken
        near = ramp(outer + WALL_REACH_MM - inputs.radius) * ramp(inputs.radius - deepest)
        zones = (2 * torch.stack([changed, sunken]) - 0.5).clamp(0, 1)
        return zones * near * (inputs.uv.norm(dim=-1) < 1)

    def flaps(self, loose: np.ndarray) -> list[tuple[np.ndarray, float]]:
        """The defects that are mostly covered by sunken bone, or by the loose bone of a bool map.

        Returns:
            For each, its bool map and the share of it that is covered.
        """
        labels, count = ndimage.label(self.defects, np.ones((3, 3)))
        defects = (labels == label for label in range(1, count + 1))
        large = (defect for defect in defects if defect.sum() * CELL_MM2 >= SMALLEST_FLAP_MM2)
        shares = ((defect, float((self.sunken | loose)[defect].mean())) for defect in large)
        return [(defect, share) for defect, share in shares if share > FLAP_SHARE]


class RemodellingFinder:
    """Compares one head's radial profile with the shape prior."""

    def __init__(self, prior: ShapePrior, profile: RadialProfile) -> None:
        self.prior, self.profile = prior, profile
        population = prior.population
        rays, in_disc = chart_directions(CHART * OVERSAMPLING, torch.device("cpu"))
        self.mean = _oversampled(population.mean)
        self.rays = rays.numpy()
        self.points = self.rays * self.mean[0, ..., None]
        self.vault = in_disc.numpy() & is_vault(self.points)
        self.radii, self.empty = profile.radii.cpu().numpy(), profile.empty.cpu().numpy() > 0
        detail = population.modes[0] - blur(population.modes[0], SOFTEN)
        self.smooth = self.vault & (_oversampled(detail.norm(dim=0)[None])[0] < SMOOTH_MM)

    def rays_through(self, points: np.ndarray) -> np.ndarray:
        """A bool map of the rays that meet points (n, 3) of the head's frame, near the vault."""
        points = points[:: len(points) // MOST_POINTS + 1]
        radii = np.linalg.norm(points, axis=1)
        rays = cKDTree(self.rays.reshape(-1, 3)).query(points / radii[:, None].clip(1))[1]
        met = np.zeros(self.empty.shape, bool)
        met.flat[rays[np.abs(self.mean[0].flat[rays] - radii) < SUNKEN_REACH_MM]] = True
        return met

    def find(self, scanned: np.ndarray, under_metal: np.ndarray) -> Remodelling:
        """Find the remodelled bone.

        Args:
            scanned: A bool map of the rays along which the skull would lie within the scan.
            under_metal: Of the rays that met hardware. Under a mesh, the rim cannot be seen well.
        """
        opening = ndimage.binary_opening(self.empty, np.ones((3, 3))) & self.vault
        opening = _holding(ndimage.binary_dilation(opening) & self.empty, opening)
        opening &= ~_holding(opening, ~scanned)
        nothing = np.zeros_like(opening)
        seeds = opening | (self._steps() | self.empty & self.smooth) & scanned
        seeds = _larger_than(seeds, SMALLEST_SEED_MM2)
        if not seeds.any():
            return Remodelling(nothing, nothing, nothing, self.mean)
        sunken, span = self._sunken(opening, seeds)
        # A burr hole's crater is no defect, but a flap is one even if it leaves no opening.
        wide = _holding(opening, self._mm_from(~opening) > NARROWEST_DEFECT_MM)
        flaps = _larger_than(sunken, SMALLEST_FLAP_MM2)
        defects = _holding(opening | sunken, wide | flaps)
        if flaps.any():  # a resorbed flap's openings and remnants are one defect
            pieces = _holding(self._mm_from(seeds | sunken) < GROUP_MM / 2, flaps) & (
                seeds | sunken
            )
            closed = self._mm_from(self._mm_from(pieces) > GROUP_MM) > GROUP_MM
            if self.empty[closed | pieces].mean() < 1 - FLAP_SHARE:
                defects |= closed
        defects = ndimage.binary_fill_holes(defects)
        if not defects.any():
            return Remodelling(nothing, nothing, nothing, span)
        sunken = _larger_than(defects & ~self.empty, 3 * CELL_MM2)
        rim = self._tapers(defects, span) | self._healed_rims(defects)
        rim |= self._mm_from(sunken) < SUNKEN_MARGIN_MM
        mesh = _larger_than(ndimage.binary_closing(under_metal, np.ones((3, 3))), SMALLEST_MESH_MM2)
        rim |= _holding(mesh, defects) & (self._mm_from(defects) < DOUBTED_MM)
        return Remodelling(defects, sunken, rim & ~self.empty & ~defects, span)

    def _mm_from(self, region: np.ndarray) -> np.ndarray:
        """The chart is stretched towards its edge, so distances are taken on the mean head."""
        outline = region & ~ndimage.binary_erosion(region, border_value=1)
        return np.where(region, 0, cKDTree(self.points[outline]).query(self.points)[0])

    def _steps(self) -> np.ndarray:
        """Long ledges in the smooth vault, as around a flap that has sunk."""
        departure = self.radii[0] - self.mean[0]
        rise, run = np.gradient(departure), np.gradient(self.points, axis=(0, 1))
        slope = np.hypot(*(rise / np.linalg.norm(run, axis=-1).clip(0.1)))
        steep = (slope > STEP_SLOPE) & self.smooth & ~ndimage.binary_dilation(self.empty)
        return steep

    def _sunken(self, opening: np.ndarray, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Wide bone that lies well under the span, and that span's radii (surface, row, column)."""
        beyond_bevel = self._mm_from(opening) > WIDEST_BEVEL_MM
        for _ in range(3):  # sunken bone that was trusted at first pulls the span down with it
            from_seeds_mm = self._mm_from(self._convex_hulls(seeds))
            trusted = 1 - self._cells_with(from_seeds_mm < DOUBTED_MM)
            profile = replace(self.profile, known=self.profile.known * trusted)
            posterior = self.prior.condition(profile, OBSERVATIONS)
            span = _oversampled(posterior.maps)
            deviation = _oversampled(self.prior.deviation(posterior)[None])[0]
            depth = span[0] - self.radii[0]
            thinned = self.radii[0] - self.radii[1] < THINNED_SHARE * (span[0] - span[1])
            low = (depth > np.where(thinned, 0, SUNKEN_MM + deviation)) & ~self.empty & self.smooth
            deep = low & beyond_bevel & (thinned | (depth > DEEPLY_SUNKEN_MM + 2 * deviation))
            labels = ndimage.label(low)[0]
            is_sunken = np.bincount(labels.ravel(), deep.ravel()) * CELL_MM2 >= SMALLEST_SUNKEN_MM2
            sunken = is_sunken[labels]
            if from_seeds_mm[sunken].max(initial=0) < DOUBTED_MM / 2:
                break
            seeds = seeds | sunken
        return sunken, span

    def _tapers(self, defects: np.ndarray, span: np.ndarray) -> np.ndarray:
        """Where the outer table slopes down or up to a defect's edge, more than sound bone does.

        Ramps of several widths, along the whole rim and along stretches of it, are matched to the
        radii. The shape prior is the noise of that match, and so is a slanted cut at the very edge.
        """
        on_bone = ~ndimage.binary_dilation(defects | self.empty, np.ones((3, 3)))
        share = self._pooled(on_bone[None])
        maps = self._pooled(span) + self._pooled((self.radii - span) * on_bone) / share.clamp(0.1)
        variance = self.profile.variance + PARTIAL_CELL_MM**2 * (1 - share)
        variance[1] += (
            self._cells_with(self._mm_from(defects) < WIDEST_BEVEL_MM) * IGNORED_VARIANCE_MM2
        )
        known = (share > 0).float().expand_as(maps)
        profile = replace(self.profile, maps=maps, known=known, variance=variance)
        posterior = self.prior.condition(profile, OBSERVATIONS)

        def whitened(changes_mm: np.ndarray) -> np.ndarray:
            outer = self._pooled(changes_mm * on_bone) / share.clamp(0.1)
            both = torch.stack([outer, 0 * outer], 1)
            return self.prior.whiten(posterior, both).cpu().numpy().astype(float)

        seen, tapers = posterior.whitened[:, 0].cpu().numpy(), np.zeros_like(defects)
        labels, count = ndimage.label(defects, np.ones((3, 3)))
        for defect in (labels == label for label in range(1, count + 1)):
            edge = self.points[defect & ~ndimage.binary_erosion(defect, border_value=1)]
            from_edge_mm, nearest = cKDTree(edge).query(self.points)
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

    def _healed_rims(self, defects: np.ndarray) -> np.ndarray:
        """A band all round each defect whose last millimetres leave the contour nearly everywhere.

        That finds a taper too short or too faint to be clear at any one place. A fresh cut that is
        aslant leaves the contour too, but only on some of its sides.
        """
        trusted = 1 - self._cells_with(self._mm_from(defects) < BEVEL_WIDTH_MM)
        profile = replace(self.profile, known=self.profile.known * trusted)
        outer, inner = self.radii - _oversampled(self.prior.condition(profile, OBSERVATIONS).maps)
        labels, count = ndimage.label(defects, np.ones((3, 3)))
        healed = np.zeros_like(defects)
        for from_edge_mm in (self._mm_from(labels == label) for label in range(1, count + 1)):
            ring = (from_edge_mm > EDGE_RING_MM[0]) & (from_edge_mm < EDGE_RING_MM[1])
            if (ring := ring & self.smooth & ~self.empty & ~defects).any():
                low, high = np.percentile(outer[ring], (25, 75))
                if max(low, -high) > HEALED_OUTER_MM or np.median(inner[ring]) > HEALED_INNER_MM:
                    healed |= from_edge_mm < HEALED_BAND_MM
        return healed

    def _convex_hulls(self, region: np.ndarray) -> np.ndarray:
        """The hull of each group of nearby cells. It covers a flap of which only the edge shows."""
        labels, count = ndimage.label(self._mm_from(region) < GROUP_MM / 2)
        cells, hulls = np.moveaxis(np.indices(region.shape), 0, -1), region.copy()
        for label in range(1, count + 1):
            group = region & (labels == label)
            outline = cells[group & ~ndimage.binary_erosion(group)]
            if len(outline) > 3:
                hulls |= Delaunay(outline, qhull_options="QJ").find_simplex(cells) >= 0
        return hulls

    def _pooled(self, maps: np.ndarray) -> torch.Tensor:
        """The means of oversampled maps (count, row, column) in the prior's cells."""
        return functional.avg_pool2d(constant(maps, self.profile.maps.device), OVERSAMPLING)

    def _cells_with(self, region: np.ndarray) -> torch.Tensor:
        """0/1 in the prior's cells: any of its rays is in the region."""
        return (self._pooled(region[None])[0] > 0).float()


def _oversampled(maps: torch.Tensor) -> np.ndarray:
    return enlarge(maps, OVERSAMPLING).cpu().numpy()


def _holding(region: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    """The connected pieces of a region that hold a seed."""
    return ndimage.binary_propagation(seeds & region, np.ones((3, 3)), region)


def _larger_than(region: np.ndarray, area_mm2: float) -> np.ndarray:
    """The connected pieces of a region that have at least this area."""
    labels = ndimage.label(region, np.ones((3, 3)))[0]
    return region & (np.bincount(labels.ravel()) * CELL_MM2 >= area_mm2)[labels]


def _windows(edge: np.ndarray, length_mm: float) -> np.ndarray:
    """(count, n): overlapping Gaussian weights of that reach, along an edge's points (n, 3)."""
    to_knots, nearest_mm = [], np.full(len(edge), np.inf)
    while nearest_mm.max() > 0.7 * length_mm:  # farthest-point sampling
        to_knots.append(np.linalg.norm(edge - edge[nearest_mm.argmax()], axis=1))
        nearest_mm = np.minimum(nearest_mm, to_knots[-1])
    return np.exp(-((np.array(to_knots) / length_mm) ** 2))
