"""Reading screws, handles and curves, and writing the screws so that a user can move them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from neural_anatomy.core.splines import slicer_spline
from neural_anatomy.errors import InputError
from neural_anatomy.files.markups import parse_file, store_markups, stored_markups
from skull_rearrange.checks.design import Design
from skull_rearrange.files.inputs import read_points
from skull_rearrange.implant.part import Part
from skull_rearrange.implant.part_edits import PartEdits
from skull_rearrange.part_settings import ShapeSettings

SCREWS = "screws.mrk.json"
Paths = Sequence[str | Path]


def read_edits(screws: Paths = (), handles: Paths = (), keep_away: Paths = ()) -> PartEdits:
    """Read lists of Slicer markups files (.mrk.json).

    Args:
        screws: Point lists. With none, the screws are proposed.
        handles: Point lists.
        keep_away: Open curves or lines.
    """
    curves = [curve for path in keep_away for curve in _read_open_curves(path)]
    return PartEdits(_points(screws) if screws else None, _points(handles), curves)


def _points(paths: Paths) -> np.ndarray:
    return np.vstack([np.empty((0, 3)), *map(read_points, paths)])


def _read_open_curves(path: str | Path) -> list[np.ndarray]:
    curves = [m.points for m in parse_file(path, stored_markups) if m.kind in ("Curve", "Line")]
    if not curves or min(map(len, curves)) < 2:
        raise InputError(f"{path} needs open curves, each with at least two placed points.")
    return [slicer_spline(points, closed=False) for points in curves]


def screw_figures(part: Part, settings: ShapeSettings) -> list[dict[str, Any]]:
    """The report's entry for each of a part's screws."""
    return [
        {
            "number": number,
            "point": screw.point.tolist(),
            "axis": screw.axis.tolist(),
            "length_mm": settings.screw_length_mm,
            "in_bone_mm": settings.bite_mm,
            "bone_mm": screw.bone_mm,
            "beside": [*screw.hazards, *(f"the {name} (estimated)" for name in screw.cautions)],
            "proposed": screw.proposed,
        }
        for number, screw in enumerate(part.screws, 1)
    ]


def write_screws(design: Design, folder: Path) -> None:
    """Write every part's screws, if there are any, as one Slicer point list."""
    points = [
        {
            "label": f"{implant.number}.{number}",
            "description": f"{screw.bone_mm:.1f} mm of bone",
            "position": screw.point.round(3).tolist(),
        }
        for implant in design.implants
        for number, screw in enumerate(implant.part.screws, 1)
    ]
    if points:
        markup = {"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": points}
        store_markups([markup], folder / SCREWS, indent=1)
