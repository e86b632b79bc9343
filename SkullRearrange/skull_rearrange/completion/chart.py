"""The equal-area chart on which the population's radii are kept. Needs no torch.

The vertex is in its middle, the back towards higher rows and the left towards higher columns.
"""

from typing import Any

import numpy as np

CHART = 56  # cells across: about 5 mm each on the vault
OVERSAMPLING = 2  # rays across a cell
CHART_RADIUS = 2 * np.sin(np.radians(128) / 2)  # reaches 128 degrees down from the vertex
VAULT_RADIUS_MM = 75.0


def rays_to_uv(rays: Any) -> Any:
    """Where unit rays (..., 3) lie, as (column, row) from -1 to 1, in numpy or torch as given."""
    return rays[..., :2] * (2 / (1 + rays[..., 2:]).clip(1e-3)) ** 0.5 / CHART_RADIUS


def matern(distance: Any) -> Any:
    """The Matérn 5/2 correlation at distances in length scales, in numpy or torch as given."""
    scaled = (5**0.5 * distance).clip(None, 30)  # smaller values would slow a CPU down
    decay = np.exp(-scaled) if isinstance(scaled, np.ndarray) else (-scaled).exp_()
    values = scaled / 3  # in place from here, since the arrays are large
    values += 1
    values *= scaled
    values += 1
    values *= decay
    return values
