"""Sheets for surface targets, each of which is laid flat on its own. It needs no torch."""

import numpy as np

from neural_unfolding.fit.result import Fit
from neural_unfolding.fit.sheet import Sheet
from neural_unfolding.settings import FitSettings
from neural_unfolding.targets.surfaces.vault import STEP_MM, VaultView


def vault_fit(target: VaultView, settings: FitSettings) -> Fit:
    """The sheet of one standard view, whose grid of points is its control net."""
    grid = target.grid
    # Micrometres are fine enough, and keep the stored fit short.
    sheet = Sheet(grid.middle.round(3), np.full(2, STEP_MM), STEP_MM, grid.thickness.round(2))
    uv = STEP_MM * np.argwhere(grid.own)
    return Fit(sheet, (target,), (target.points,), (uv,), settings, "cpu", vault_view=grid.view)
