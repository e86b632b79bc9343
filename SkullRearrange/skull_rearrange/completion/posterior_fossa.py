"""Spanning defects of the posterior fossa, which lies below the shape prior's chart.

The head is turned upside down, so that the chart's middle is the foramen magnum. There the bone's
departure from the mean skull is carried across a defect by a thin-plate spline.
"""

import numpy as np
import torch
from scipy import ndimage
from scipy.interpolate import RBFInterpolator

from skull_rearrange.bone.fields import blur, coarse_field, constant
from skull_rearrange.completion.network_inputs import NetworkInputs, ramp
from skull_rearrange.completion.radial_profile import SOFTEN, RayCaster, chart_uv, read_chart

FRONT_MM, TOP_MM = 25.0, -35.0  # of the fossa in the head's frame: behind the ears, below the inion
LEAST_WALL_MM = 3.0  # of the mean skull along a ray, which leaves out the foramen magnum
SMALLEST_CELLS = 25  # about 150 sq mm
RIM_CELLS, SOUND_CELLS = 1.5, 7  # a healed rim is spanned too, from the bone up to this far off
LAST_GUIDED_UV = 0.97  # the prior's chart ends at 1
SMOOTHING = 0.3
UNCERTAINTY_MM, UNCERTAINTY_PER_CELL_MM = 0.6, 0.25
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
        self.off_chart = (
            chart_uv(torch.from_numpy(self.points)).norm(dim=-1).numpy() > LAST_GUIDED_UV
        )

    def span(
        self, bone: torch.Tensor, completed: torch.Tensor, scanned: np.ndarray
    ) -> torch.Tensor | None:
        """Close what an estimate leaves open in the fossa.

        Args:
            bone: (z, y, x) fractions of the scanned bone on the coarse grid.
            completed: Likewise, of the skull that the network completed.
            scanned: A bool map of the `points` that lie within the scan.

        Returns:
            None if nothing is open. Else (3, z, y, x): the zone that is spanned, from 0 to 1, the
            bone fractions in it, and half the 90% band of the outer surface in millimetres.
        """
        own, whole = (self.caster.profile(coarse_field(each.flip(0))) for each in (bone, completed))
        own_empty = own.empty.cpu().numpy() > 0
        measured = torch.where(own.empty > 0, whole.radii, own.radii).cpu().numpy()
        fossa = self.closed & (self.points[..., 2] < TOP_MM)
        # The network has no prior to follow there, so a defect that is mostly off its chart counts
        # however well it seems closed.
        labels, count = ndimage.label(
            ndimage.binary_opening(own_empty & self.closed, np.ones((3, 3)))
        )
        left_open = ndimage.binary_opening(whole.empty.cpu().numpy() > 0, np.ones((3, 3))) & fossa
        sizes, open_sizes, unguided_sizes = (
            np.bincount(labels[where & (labels > 0)], minlength=count + 1)
            for where in (self.closed, left_open, self.off_chart)
        )
        is_defect = (
            np.maximum(open_sizes, unguided_sizes * (2 * unguided_sizes > sizes)) >= SMALLEST_CELLS
        )
        is_defect[labels[~scanned]] = False
        if not is_defect.any():
            return None
        defects = ndimage.binary_propagation(is_defect[labels] & fossa, mask=own_empty & fossa)
        from_defects = ndimage.distance_transform_edt(~defects)
        zone = (from_defects <= RIM_CELLS) & self.closed
        near = from_defects <= SOUND_CELLS
        sound = near & ~zone & self.closed & (whole.empty.cpu().numpy() == 0)
        if sound.sum() < SMALLEST_CELLS:
            return None
        departures = (measured - self.mean)[:, sound].T
        spline = RBFInterpolator(np.argwhere(sound), departures, smoothing=SMOOTHING)
        radii = self.mean.copy()
        radii[:, near] += spline(np.argwhere(near)).T
        # The rim has thick ridges, between which the fossa's floor is thin.
        thickest_mm = np.percentile(-np.diff(measured, axis=0)[0, sound], FLOOR_PERCENTILE)
        radii[1] = radii[0] - np.minimum(radii[0] - radii[1], thickest_mm).clip(THINNEST_MM)
        band = UNCERTAINTY_MM + UNCERTAINTY_PER_CELL_MM * ndimage.distance_transform_edt(~sound)
        maps = blur(constant(np.stack([zone, *radii, band]), bone.device), SOFTEN)
        share, outer, inner, band_mm = read_chart(maps, self.inputs.uv).flip(1)
        depth, height = outer - self.inputs.radius, self.inputs.radius - inner
        share = (2 * share - 0.5).clamp(0, 1) * ramp(depth + WALL_REACH_MM)
        shell = (ramp(depth) - ramp(-height)).clamp(min=0)
        return torch.stack([share * ramp(height + WALL_REACH_MM), shell, band_mm])
