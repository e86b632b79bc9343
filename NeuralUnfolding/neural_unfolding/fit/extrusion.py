"""The sheet through a lone upright curve that is seen squarely from the front or the side.

One curve leaves the sheet free to turn about it. Sweeping the curve along a fixed direction gives a
generalised cylinder, which unrolls with no distortion at all.
"""

from dataclasses import replace

import numpy as np
import scipy  # which loads `interpolate`, slow to import, only when it is used

from neural_anatomy.core.polylines import arc_lengths, unit_vectors
from neural_unfolding.fit.result import Fit
from neural_unfolding.fit.sheet import grid_around, sheet_through
from neural_unfolding.targets.target import length_unit

UPRIGHT_COSINE = 0.2  # no step of the curve is nearer to level than this
BORDER_UNITS = 14.0
CELLS = 150  # at most, along the curve
SMALLEST_CELL_UNITS = 2.0


def is_lone_upright_curve(fit: Fit) -> bool:
    """Whether a fit follows nothing but one curve, which runs down the body as the spine does."""
    if len(fit.targets) > 1 or not fit.targets[0].is_curve or fit.settings.image_loss != "none":
        return False
    rises = unit_vectors(np.diff(fit.nodes[0], axis=0))[:, 2]
    return bool(max(rises.min(), -rises.max()) > UPRIGHT_COSINE)


def extruded(fit: Fit, across: np.ndarray) -> Fit:
    """The fit of a lone upright curve, on a new sheet with the head at the top.

    Args:
        fit: For which `is_lone_upright_curve` holds.
        across: (3,) the level LPS unit vector that runs to the right in the image.
    """
    (nodes,), unit = fit.nodes, length_unit(fit.targets)
    profile = nodes - np.outer(nodes @ across, across)
    down = arc_lengths(profile) * np.sign(nodes[0, 2] - nodes[-1, 2])
    order = np.argsort(down)
    spline = scipy.interpolate.CubicSpline(down[order], profile[order], bc_type="natural")

    def surface(uv: np.ndarray) -> np.ndarray:
        within = uv[:, 0].clip(down.min(), down.max())
        return (
            spline(within) + (uv[:, :1] - within[:, None]) * spline(within, 1) + uv[:, 1:] * across
        )

    uv = np.c_[down, nodes @ across]
    cell = max(np.ptp(down) / CELLS, SMALLEST_CELL_UNITS * unit)
    sheet = sheet_through(surface, *grid_around(uv, cell, BORDER_UNITS * unit))
    return replace(fit, sheet=sheet, uv=(uv,), rest_uv=None)
