"""Spanning defects of the posterior fossa, which lies below the shape prior's chart.

The head is turned upside down, so that the chart's middle is the foramen magnum. There the bone's
departure from the mean skull is carried across a defect by the fossa's own shape prior.
"""

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial import cKDTree

from skull_rearrange.bone.fields import blur, coarse_field, constant
from skull_rearrange.completion.fossa_prior import WIDEST_RIM_MM, FossaPopulation, span_fossa
from skull_rearrange.completion.network_inputs import NetworkInputs, ramp
from skull_rearrange.completion.radial_profile import (
    SOFTEN,
    RadialProfile,
    RayCaster,
    chart_uv,
    read_chart,
)

FRONT_MM, TOP_MM = 25.0, -35.0  # of the fossa in the head's frame: behind the ears, below the inion
LEAST_WALL_MM = 3.0  # of the mean skull along a ray, which leaves out the foramen magnum
SMALLEST_CELLS = 25  # about 150 sq mm
PRIOR_TOP_MM = 5.0  # the bone up to this height has a say
HALF_CELL_MM = 1.2  # the edge lies between the last empty ray and the first on bone
ROUNDED_MM = 2.7  # nearer to the edge, rounding and the scan's blur make the wall seem thin
DENSE_MM, SOUND_MM = 8.0, 30.0  # from the edge: every ray is used, and then one in four
BLEND_MM = 8.0  # beyond the rim
LAST_GUIDED_UV = 0.97  # the prior's chart ends at 1
BAND_DEVIATIONS = 1.64  # half the 90% band
WALL_REACH_MM = 6.0
THINNEST_MM = 2.5
FLOOR_PERCENTILE = 25


class PosteriorFossa:
    """The rays through the posterior fossa of the mean skull."""

    def __init__(self, inputs: NetworkInputs) -> None:
        self.inputs, mean_skull = inputs, coarse_field(inputs.mean_skull.flip(0))
        self.caster = RayCaster(mean_skull)
        # The mean skull is blurred, but keeps the middle and the thickness of the mean wall.
        shares = mean_skull.at(self.caster.points)[0].cpu().numpy()
        wall_mm, radii = shares.sum(-1), self.caster.points.norm(dim=-1).cpu().numpy()
        middle = (shares * radii).sum(-1) / wall_mm.clip(1e-3)
        self.mean = np.stack([middle + wall_mm / 2, middle - wall_mm / 2])
        # (row, column, 3) in the head's frame
        self.points = self.caster.middles.cpu().numpy() * (1, 1, -1)
        self.closed = (wall_mm > LEAST_WALL_MM) & (self.points[..., 1] > FRONT_MM)
        self.modelled = self.closed & (self.points[..., 2] < PRIOR_TOP_MM)
        self.off_chart = (
            chart_uv(torch.from_numpy(self.points)).norm(dim=-1).numpy() > LAST_GUIDED_UV
        )

    def profile(self, bone: torch.Tensor) -> RadialProfile:
        """The radii of bone fractions (z, y, x) on the coarse grid."""
        return self.caster.profile(coarse_field(bone.flip(0)))

    def span(
        self,
        population: FossaPopulation,
        bone: torch.Tensor,
        completed: torch.Tensor,
        scanned: np.ndarray,
    ) -> torch.Tensor | None:
        """Close what an estimate leaves open in the fossa.

        Args:
            population: The fossa's shape prior.
            bone: (z, y, x) fractions of the scanned bone on the coarse grid.
            completed: Likewise, of the skull that the network completed.
            scanned: A bool map of the `points` that lie within the scan.

        Returns:
            None if nothing is open. Else (3, z, y, x): the zone that is spanned, from 0 to 1, the
            bone fractions in it, and half the 90% band of the outer surface in millimetres.
        """
        own, whole = self.profile(bone), self.profile(completed)
        own_empty, whole_empty = (each.empty.cpu().numpy() > 0 for each in (own, whole))
        defects = self._defects(own_empty, whole_empty, scanned)
        if not defects.any():
            return None
        measured = torch.where(own.empty > 0, whole.radii, own.radii).cpu().numpy()
        from_edge_mm = cKDTree(self.points[defects]).query(self.points)[0] - HALF_CELL_MM
        sound = self.modelled & (from_edge_mm > ROUNDED_MM) & ~whole_empty & scanned
        lattice = (np.indices(sound.shape) % 2 == 0).all(0)
        far_enough = lattice & ((from_edge_mm < SOUND_MM) | defects[:, ::-1])
        seen = sound & ((from_edge_mm < DENSE_MM) | far_enough)
        if seen.sum() < SMALLEST_CELLS:
            return None
        near = from_edge_mm < WIDEST_RIM_MM + BLEND_MM
        span = span_fossa(population, self.points, measured - self.mean, from_edge_mm, seen, near)
        zone = (from_edge_mm <= span.rim_mm) & self.closed
        radii, band = self.mean.copy(), np.zeros(zone.shape)
        radii[:, near] += span.departures_mm
        band[near] = BAND_DEVIATIONS * span.deviation_mm
        # The rim has thick ridges, between which the fossa's floor is thin.
        thickest_mm = np.percentile(-np.diff(measured, axis=0)[0, seen], FLOOR_PERCENTILE)
        radii[1] = radii[0] - np.minimum(radii[0] - radii[1], thickest_mm).clip(THINNEST_MM)
        maps = blur(constant(np.stack([zone, *radii, band]), bone.device), SOFTEN)
        share, outer, inner, band_mm = read_chart(maps, self.inputs.uv).flip(1)
        depth, height = outer - self.inputs.radius, self.inputs.radius - inner
        share = (2 * share - 0.5).clamp(0, 1) * ramp(depth + WALL_REACH_MM)
        shell = (ramp(depth) - ramp(-height)).clamp(min=0)
        return torch.stack([share * ramp(height + WALL_REACH_MM), shell, band_mm])

    def _defects(
        self, own_empty: np.ndarray, whole_empty: np.ndarray, scanned: np.ndarray
    ) -> np.ndarray:
        """A bool map of the defects, from those of the rays that meet no bone and no estimate."""
        fossa = self.closed & (self.points[..., 2] < TOP_MM)
        # The network has no prior to follow there, so a defect that is mostly off its chart counts
        # however well it seems closed.
        labels, count = ndimage.label(
            ndimage.binary_opening(own_empty & self.closed, np.ones((3, 3)))
        )
        left_open = ndimage.binary_opening(whole_empty, np.ones((3, 3))) & fossa
        sizes, open_sizes, unguided_sizes = (
            np.bincount(labels[where & (labels > 0)], minlength=count + 1)
            for where in (self.closed, left_open, self.off_chart)
        )
        is_defect = (
            np.maximum(open_sizes, unguided_sizes * (2 * unguided_sizes > sizes)) >= SMALLEST_CELLS
        )
        is_defect[labels[~scanned]] = False
        return ndimage.binary_propagation(is_defect[labels] & fossa, mask=own_empty & fossa)
