"""Giving each defect its seat, and each of the user's screws and handles to a part."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from neural_anatomy.errors import InputError
from skull_rearrange.completion.repair import Defect, Repair
from skull_rearrange.implant.bridging import JoinedDefect
from skull_rearrange.implant.footing import SURFACE_MARGIN_MM
from skull_rearrange.implant.inlay import Material
from skull_rearrange.implant.part_edits import PartEdits
from skull_rearrange.implant.screws import REACH_MM, from_defect_mm
from skull_rearrange.implant.sculpting import holds_handles
from skull_rearrange.implant.seat import Seat, seat_of
from skull_rearrange.part_settings import ShapeSettings


def seats_for(
    defects: Mapping[int, Defect], repair: Repair, settings: ShapeSettings
) -> dict[int, Seat]:
    """The seat of each defect that has lost bone. It is wider for what lies on the bone."""
    seats = {
        number: seat_of(defect, repair, SURFACE_MARGIN_MM)
        if settings.has_screws or isinstance(defect, JoinedDefect)
        else seat_of(defect, repair)
        for number, defect in defects.items()
    }
    return {number: seat for number, seat in seats.items() if seat}


def materials_for(
    defects: Mapping[int, Defect],
    repair: Repair,
    settings: ShapeSettings,
    trims: Sequence[np.ndarray],
    edits: PartEdits,
) -> dict[int, Material]:
    """The material of each of `seats_for`. Raises InputError for a point that is on no part."""
    if not (seats := seats_for(defects, repair, settings)):
        return {}
    held = np.any([holds_handles(seat.surface, edits.handles) for seat in seats.values()], 0)
    if not held.all():
        raise InputError(f"Handle {held.argmin() + 1} lies over no defect.")
    shares = [edits] * len(seats)
    if edits.screws is not None:
        if not settings.has_screws:
            raise InputError("Screws need tabs or an onlay: choose one as the fixation.")
        away_mm = np.array([from_defect_mm(seat.surface, edits.screws) for seat in seats.values()])
        if (stray := np.isinf(away_mm).all(0)).any():
            raise InputError(
                f"Screw {stray.argmax() + 1} is not on the bone within {REACH_MM:g} mm of a defect."
            )
        nearest = away_mm.argmin(0)
        shares = [replace(edits, screws=edits.screws[nearest == n]) for n in range(len(seats))]
    materials = {}
    for (number, seat), share in zip(seats.items(), shares, strict=True):
        defect = defects[number]
        pieces = len(defect.numbers) if isinstance(defect, JoinedDefect) else 1
        materials[number] = Material.of(seat, settings, trims, share, pieces)
    return materials
