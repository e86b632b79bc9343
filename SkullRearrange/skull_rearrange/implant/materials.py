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
from skull_rearrange.implant.radial_surface import MARGIN_MM
from skull_rearrange.implant.screws import REACH_MM, from_defect_mm
from skull_rearrange.implant.sculpting import holds_handles
from skull_rearrange.implant.seat import Seat, seat_of
from skull_rearrange.part_settings import ShapeSettings


def seats_for(
    defects: Mapping[int, Defect], repair: Repair, settings: ShapeSettings
) -> dict[int, Seat]:
    """The seat of each defect that has lost bone. An onlay's is wide enough for its flange."""
    margin_mm = SURFACE_MARGIN_MM if settings.is_onlay else MARGIN_MM
    seats = {number: seat_of(defect, repair, margin_mm) for number, defect in defects.items()}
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
    if edits.screws is not None and not settings.has_screws:
        raise InputError("Screws need tabs or an onlay: choose one as the fixation.")
    pieces = {
        number: len(defect.numbers) if isinstance(defect, JoinedDefect) else 1
        for number, defect in defects.items()
    }
    wide = {
        number: seat_of(defects[number], repair, SURFACE_MARGIN_MM) or seat
        for number, seat in seats.items()
        if settings.has_screws or pieces[number] > 1
    }
    materials, shares = {}, _shared_screws(edits, wide)
    for number, seat in seats.items():
        asked = settings, trims, shares.get(number, edits), pieces[number]
        materials[number] = Material.of(seat, *asked)
        if wide.get(number, seat) is not seat:
            materials[number] = replace(materials[number], wider=Material.of(wide[number], *asked))
    return materials


def _shared_screws(edits: PartEdits, seats: Mapping[int, Seat]) -> dict[int, PartEdits]:
    """For each seat, the edits with the user's screws that lie nearest to its defect."""
    if edits.screws is None:
        return {}
    away_mm = np.array([from_defect_mm(seat.surface, edits.screws) for seat in seats.values()])
    if (stray := np.isinf(away_mm).all(0)).any():
        raise InputError(
            f"Screw {stray.argmax() + 1} is not on the bone within {REACH_MM:g} mm of a defect."
        )
    return {
        number: replace(edits, screws=edits.screws[away_mm.argmin(0) == index])
        for index, number in enumerate(seats)
    }
