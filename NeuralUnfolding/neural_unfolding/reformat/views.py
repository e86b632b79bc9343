"""Turning a fitted sheet to a chosen view, by exact quarter turns."""

from dataclasses import replace
from itertools import product

import numpy as np

from neural_unfolding.fit.extrusion import extruded
from neural_unfolding.fit.orientation import (
    VIEWS,
)
from neural_unfolding.fit.result import Fit
from neural_unfolding.fit.sheet import Sheet

TURNS = [np.eye(2)[::swap] * signs for swap in (1, -1) for signs in product((1, -1), repeat=2)]


def _towards_fingertips(fit: Fit) -> np.ndarray:
    """The uv direction of the fingertips, which lie farther apart than the fingers' bases."""
    ends = np.array([p[[0, -1]] for t, p in zip(fit.targets, fit.uv, strict=True) if t.is_curve])
    if len(ends) < 2:
        return np.zeros(2)
    spans = ends[:, 1] - ends[:, 0]
    along, across = np.linalg.svd(spans, full_matrices=False)[2]
    ends = np.where((spans @ along > 0)[:, None, None], ends, ends[:, ::-1])
    first, last = (ends @ across).std(0)
    return along if last > first else -along


def turn_to(fit: Fit, view: str) -> Fit:
    """The same fit, as near to a view as quarter turns and turning it over bring it.

    A sheet that is free to turn about its curve is laid anew, to face the front or the side.

    Args:
        fit: It is returned itself if it needs no turn.
        view: "auto", "fingers-up", or one of VIEWS.
    """
    if view == "auto" or fit.vault_view:
        return fit
    if fit.is_free_to_turn and view in ("front", "left"):
        return extruded(fit, VIEWS[view][1])
    if view == "fingers-up":
        tips = _towards_fingertips(fit)
        turn = min((t for t in TURNS if np.linalg.det(t) > 0), key=lambda t: (tips @ t)[0])
    else:
        directions = fit.directions
        turn = max(TURNS, key=lambda t: np.sum(t.T @ directions * VIEWS[view]))
    if turn is TURNS[0]:
        return fit
    sheet = fit.sheet
    corners = np.array([sheet.origin, sheet.origin + sheet.cells * sheet.cell]) @ turn
    grid = sheet.coefficients if turn[0, 0] else sheet.coefficients.swapaxes(0, 1)
    down, right = turn.sum(0).astype(int)
    return replace(
        fit,
        sheet=Sheet(grid[::down, ::right].copy(), corners.min(0), sheet.cell),
        uv=tuple(uv @ turn for uv in fit.uv),
        rest_uv=None if fit.rest_uv is None else fit.rest_uv @ turn,
    )
