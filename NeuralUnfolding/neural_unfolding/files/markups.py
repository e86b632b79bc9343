"""3D Slicer's markups files (.mrk.json)."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from neural_anatomy.errors import InputError
from neural_unfolding.core.markups import KINDS, Markup

SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/"
    "Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"
)
TO_LPS = {"LPS": (1, 1, 1), "RAS": (-1, -1, 1)}
TO_MM = {"nm": 1e-6, "um": 1e-3, "mm": 1.0, "cm": 10.0, "m": 1e3, "[in_i]": 25.4}  # UCUM codes
STATUSES = ("defined", "undefined", "preview", "missing")
BRIDGED = "bridged"  # the description of a control point that spans a gap


def parse_markups(content: bytes, stem: str) -> list[Markup]:
    """Markups with no placed point are left out."""
    try:
        stored = json.loads(content)["markups"]
        names = [stem] if len(stored) == 1 else [f"{stem} {n + 1}" for n in range(len(stored))]
        return [markup for markup in map(_markup, stored, names) if markup]
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError("it is not a valid Slicer markups file (.mrk.json).") from error


def _markup(stored: dict[str, Any], fallback_name: str) -> Markup | None:
    kind, name = stored["type"], str(stored.get("name") or fallback_name)
    system, units = stored.get("coordinateSystem", "LPS"), stored.get("coordinateUnits", "mm")
    units = units[0] if isinstance(units, list) else units  # a coded term starts with its value
    if system not in TO_LPS or units not in TO_MM:
        raise InputError(
            f"'{name}' is in {system} {units}, and only LPS or RAS in {', '.join(TO_MM)} is read."
        )
    for point in stored.get("controlPoints", []):
        if (status := point.get("positionStatus", "defined")) not in STATUSES:
            raise InputError(f"'{name}' has a point with the unknown positionStatus {status!r}.")
    placed = [
        point
        for point in stored.get("controlPoints", [])
        if point.get("positionStatus", "defined") == "defined"
    ]
    if not placed and kind in KINDS:
        return None
    points = Markup(name, kind, np.array([point["position"] for point in placed], float)).points
    bridged = np.array([point.get("description") == BRIDGED for point in placed])
    return Markup(name, kind, points * TO_LPS[system] * TO_MM[units], bridged)


def write_markups(markups: Sequence[Markup], path: str | Path) -> None:
    stored = []
    for markup in markups:
        points = [{"position": point} for point in markup.points.tolist()]
        for index in np.flatnonzero(False if markup.bridged is None else markup.bridged):
            points[index]["description"] = BRIDGED
        stored.append(
            {
                "type": markup.kind,
                "name": markup.name,
                "coordinateSystem": "LPS",
                "controlPoints": points,
            }
        )
    Path(path).write_text(json.dumps({"@schema": SCHEMA, "markups": stored}), encoding="utf-8")
