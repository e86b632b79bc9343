"""Checking a stored fit's sheet and targets, before anything relies on them."""

from collections.abc import Sequence

import numpy as np

from neural_anatomy.core.volume import FARTHEST_MM
from neural_anatomy.errors import encodable
from neural_unfolding.fit.sheet import Sheet
from neural_unfolding.targets.target import Target, check_targets

SMALLEST_CELL_MM = 1e-6


def check_sound(
    sheet: Sheet,
    targets: Sequence[Target],
    nodes: Sequence[np.ndarray],
    uv: Sequence[np.ndarray],
    rest_uv: np.ndarray | None,
) -> None:
    """Raise ValueError, with the cause as a clause, unless these parts make a `Fit`."""
    if not all(isinstance(t.name, str) and encodable(t.name) == t.name for t in targets):
        raise ValueError("a target's name is not text")
    check_targets(targets)
    numbers = [sheet.coefficients, sheet.origin, sheet.cell, sheet.thickness, rest_uv, *nodes, *uv]
    numbers += [target.thickness for target in targets]
    if not all((np.abs(each) < FARTHEST_MM).all() for each in numbers if each is not None):
        raise ValueError("it holds a length that is not a finite number within a kilometre")
    if sheet.origin.shape != (2,) or sheet.cell < SMALLEST_CELL_MM:
        raise ValueError("its sheet is damaged")
    for target, own in zip(targets, uv, strict=True):
        if len(own) < (2 if target.is_curve else 1):
            raise ValueError(f"'{target.name}' has no place on the sheet")
        # The sheet runs on straight beyond its cells, but no fit leaves its targets far out there.
        if (np.abs((own - sheet.origin) / sheet.cell / sheet.cells - 0.5) > 1.5).any():
            raise ValueError(f"'{target.name}' lies far off the sheet")
