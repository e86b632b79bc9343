"""The placed points in 3D Slicer's markups files (.mrk.json), in LPS millimetres."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from neural_anatomy.core.volume import MAX_POINTS, check_points
from neural_anatomy.errors import InputError, check_is_file, encodable
from neural_anatomy.files.formats import refuse_unread_format

SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/"
    "Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"
)
MAX_BYTES = 500 * 2**20
TO_LPS = {"LPS": (1, 1, 1), "RAS": (-1, -1, 1)}
TO_MM = {"nm": 1e-6, "um": 1e-3, "mm": 1.0, "cm": 10.0, "m": 1e3, "[in_i]": 25.4}  # UCUM codes
STATUSES = ("defined", "undefined", "preview", "missing")

Parsed = TypeVar("Parsed")


@dataclass(frozen=True, eq=False)
class StoredMarkup:
    """One markup of a file, with its placed control points and the description of each."""

    name: str
    kind: str  # Slicer's name for it, such as ClosedCurve
    points: np.ndarray  # (n, 3), and n may be 0
    descriptions: list[str]


def parse_file(path: str | Path, parse: Callable[[Path], Parsed]) -> Parsed:
    """Parse a file of points that is within the limit, and name the file in any error."""
    path = Path(path)
    check_is_file(path)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB.")
    try:
        return parse(path)
    except InputError as error:
        refuse_unread_format(path)
        raise InputError(f"{path}: {error}") from error


def check_count(points: int) -> None:
    """Refuse a file with more points than the limit."""
    if points > MAX_POINTS:
        raise InputError(f"it has more points than the limit of {MAX_POINTS}.")


def stored_markups(path: Path) -> list[StoredMarkup]:
    """Read the markups of a .mrk.json file, in LPS mm. One without a name takes the file's."""
    stem = path.stem.removesuffix(".mrk")
    content = path.read_bytes()
    check_count(content.count(b'"position"'))  # parsing takes ten times the file's memory
    try:
        stored = json.loads(content)["markups"]
        names = [stem] if len(stored) == 1 else [f"{stem} {n + 1}" for n in range(len(stored))]
        return list(map(_markup, stored, names))
    except InputError:
        raise
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
        OverflowError,
    ) as error:
        raise InputError("it is not a valid Slicer markups file (.mrk.json).") from error


def _markup(stored: dict[str, Any], fallback_name: str) -> StoredMarkup:
    name = encodable(str(stored.get("name") or fallback_name))
    system, units = stored.get("coordinateSystem", "LPS"), stored.get("coordinateUnits", "mm")
    units = units[0] if isinstance(units, list) else units  # a coded term starts with its value
    if system not in TO_LPS or units not in TO_MM:
        raise InputError(
            f"'{name}' is in {system} {units}, and only LPS or RAS in {', '.join(TO_MM)} is read."
        )
    placed = []
    for point in stored.get("controlPoints", []):
        if (status := point.get("positionStatus", "defined")) not in STATUSES:
            raise InputError(f"'{name}' has a point with the unknown positionStatus {status!r}.")
        if status == "defined":
            placed.append(point)
    points = np.array([point["position"] for point in placed] or np.empty((0, 3)), float)
    if points.shape != (len(placed), 3):
        raise InputError(f"'{name}' needs points of shape (n, 3), not {points.shape}.")
    points *= np.multiply(TO_LPS[system], TO_MM[units])
    check_points(points, f"'{name}'")
    descriptions = [point.get("description", "") for point in placed]
    return StoredMarkup(name, str(stored["type"]), points, descriptions)


def store_markups(markups: list[dict[str, Any]], path: Path, indent: int | None = None) -> None:
    """Write a .mrk.json file of markups, each a dictionary with Slicer's own keys."""
    text = json.dumps({"@schema": SCHEMA, "markups": markups}, indent=indent)
    path.write_text(text, encoding="utf-8")
