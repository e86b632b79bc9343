"""Warnings about what a planned cut crosses."""

import numpy as np

from neural_anatomy.core.polylines import unit_vectors
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import transform_points
from skull_rearrange.bone.cut import CELL_MM, THICKEST_WALL_MM
from skull_rearrange.bone.head_frame import is_vault
from skull_rearrange.bone.scanned_bone import Resection
from skull_rearrange.implant.sinuses import outside_bands_mm

SHORTEST_MM = 2.0  # of the cut
HOLLOW_MM = 1.5  # between the tables
ORBIT_MARGIN_MM = 3.0
RAY_STEP_MM = 0.3
# Boxes in the head's frame, for the left side. Elsewhere a hollow in the wall is marrow.
AIR_SINUSES = {
    "frontal sinus": ((0, -110, -40), (45, -55, 20)),
    "mastoid air cells": ((35, -10, -90), (90, 50, -28)),
}


def cut_warnings(number: int, resection: Resection, lps_to_head: np.ndarray) -> list[str]:
    """A sentence for each venous sinus, air sinus or orbit that a cut, with its number, crosses."""
    outline = resection.cut.outline
    head = transform_points(lps_to_head, outline)
    hollow, left = _is_hollow(resection), np.column_stack([np.abs(head[:, 0]), head[:, 1:]])
    crossed = {
        f"the estimated band over the {name}": (mm < 0, "A venogram shows its true course.")
        for name, mm in outside_bands_mm(outline, lps_to_head).items()
    }
    for name, (low, high) in AIR_SINUSES.items():
        within = ((left >= low) & (left <= high)).all(1)
        crossed[f"a hollow where the {name} would be"] = hollow & within, "Plan to seal it."
    orbit = ~is_vault(head - (0, 0, ORBIT_MARGIN_MM)) & (head[:, 1] < -left[:, 0])
    crossed["the orbit or its rim"] = orbit, "The part does not rebuild the orbit's walls."
    return [
        f"Cut {number} crosses {name} for {where.sum() * CELL_MM:.0f} mm. {advice}"
        for name, (where, advice) in crossed.items()
        if where.sum() * CELL_MM >= SHORTEST_MM
    ]


def _is_hollow(resection: Resection) -> np.ndarray:
    """For each point of the outline, whether a gap lies between two layers of bone under it."""
    cut = resection.cut
    depths = np.arange(-2, THICKEST_WALL_MM, RAY_STEP_MM)[:, None]
    points = cut.outline[:, None] - unit_vectors(cut.outline - cut.centre)[:, None] * depths
    solid = values_at(resection.present, points) > 127
    under_bone = np.logical_or.accumulate(solid, 1)
    over_bone = np.logical_or.accumulate(solid[:, ::-1], 1)[:, ::-1]
    return (~solid & under_bone & over_bone).sum(1) * RAY_STEP_MM >= HOLLOW_MM
