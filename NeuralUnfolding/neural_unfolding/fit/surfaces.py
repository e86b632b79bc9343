"""Sheets for surface targets, each of which is laid flat on its own."""

import numpy as np

from neural_anatomy.errors import InputError
from neural_anatomy.progress import Job, portion
from neural_unfolding.fit.plate import flatten_plate
from neural_unfolding.fit.result import Fit
from neural_unfolding.fit.sheet import Sheet
from neural_unfolding.settings import FitSettings
from neural_unfolding.targets.surfaces.clouds import LEAST_POINTS, neighbour_reach, patches
from neural_unfolding.targets.surfaces.vault import VaultView
from neural_unfolding.targets.surfaces.wall_maps import STEP_MM
from neural_unfolding.targets.target import Target, length_unit

WHOLE_SHARE = 0.95  # a surface is whole if this much of it is on its sheets
AIMED_SHARE = 0.97  # leaves room for the points that the review finds torn
LEAST_SLACK_UNITS = 1.0
MOST_SHEETS = 4
LEAST_PART_SHARE = 0.015


def vault_fit(target: VaultView, settings: FitSettings) -> Fit:
    """The sheet of one standard view, whose grid of points is its control net."""
    grid = target.grid
    # Micrometres are fine enough, and keep the stored fit short.
    sheet = Sheet(grid.middle.round(3), np.full(2, STEP_MM), STEP_MM, grid.thickness.round(2))
    uv = STEP_MM * np.argwhere(grid.own)
    return Fit(sheet, (target,), (target.points,), (uv,), settings, "cpu", vault_view=grid.view)


def _plate_fit(target: Target, settings: FitSettings) -> Job[Fit]:
    unit, centre = length_unit([target]), target.points.mean(0)
    points = (target.points - centre) / unit
    sheet, uv = yield from flatten_plate(points, slack(target) / unit, settings)
    return Fit(
        sheet.scaled(unit, centre), (target,), (target.points,), (uv * unit,), settings, "cpu"
    )


def slack(target: Target) -> np.ndarray:
    """The (n,) mm by which a sheet may miss each point of a surface, and still be in the plate."""
    return np.maximum(target.thickness / 2, LEAST_SLACK_UNITS * length_unit([target]))


def surface_fits(target: Target, settings: FitSettings) -> Job[list[Fit]]:
    """Lay one surface flat.

    Returns:
        Its sheet. If that holds less than AIMED_SHARE of it, further sheets follow for the largest
        parts that branch off, such as the spine of a scapula.
    """
    if isinstance(target, VaultView):
        return [vault_fit(target, settings)]
    if len(target.points) < LEAST_POINTS:
        raise InputError(f"The surface '{target.name}' needs at least {LEAST_POINTS} points.")
    points, slacks = target.points, slack(target)
    reach = neighbour_reach(points)
    fits, part, chosen, missed = [], target, np.arange(len(points)), np.ones(len(points), bool)
    for number in range(1, MOST_SHEETS + 1):
        fit = yield from portion(_plate_fit(part, settings), 1 - 2 / 2**number, 1 - 1 / 2**number)
        fits.append(fit)
        distances = np.linalg.norm(fit.sheet.points(fit.uv[0]) - part.points, axis=1)
        missed[chosen] = distances > slacks[chosen]
        if missed.mean() <= 1 - AIMED_SHARE or not settings.second_sheet:
            break
        chosen = np.flatnonzero(missed)[patches(points[missed], reach)[0]]
        if len(chosen) < max(LEAST_POINTS, LEAST_PART_SHARE * len(points)):
            break
        name, thickness = f"{target.name}, part {number + 1}", target.thickness[chosen]
        part = Target(name, points[chosen], kind=target.kind, thickness=thickness)
    return fits
