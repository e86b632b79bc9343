"""Reading and writing 3D Slicer's markups files (.mrk.json)."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from neural_anatomy.errors import InputError
from neural_unfolding.core.targets import Target, smooth_curve

MAX_BYTES = 500 * 2**20
SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/"
    "Modules/Loadable/Markups/Resources/Schema/markups-schema-v1.0.3.json#"
)
TO_LPS = {"LPS": (1, 1, 1), "RAS": (-1, -1, 1)}
TO_MM = {"mm": 1.0, "um": 1e-3}
KINDS = ("Curve", "ClosedCurve", "Line", "Fiducial")


def read_targets(*paths: str | Path) -> list[Target]:
    """Every curve, line and point list in the files. Markups with no placed point are left out."""
    return [target for path in paths for target in _read_markups(Path(path))]


def _read_markups(path: Path) -> list[Target]:
    if not path.is_file():
        raise InputError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB.")
    stem = path.name.removesuffix(".json").removesuffix(".mrk")
    try:
        markups = json.loads(path.read_bytes())["markups"]
        names = [stem] if len(markups) == 1 else [f"{stem} {n + 1}" for n in range(len(markups))]
        targets = [target for target in map(_target, markups, names) if target]
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is not a valid Slicer markups file (.mrk.json).") from error
    if not targets:
        raise InputError(f"{path} holds no placed points.")
    return targets


def _target(markup: dict[str, Any], fallback_name: str) -> Target | None:
    kind, name = markup["type"], str(markup.get("name") or fallback_name)
    if kind not in KINDS:
        raise InputError(f"'{name}' is of the type {kind}, not a curve, a line or a point list.")
    system, units = markup.get("coordinateSystem", "LPS"), markup.get("coordinateUnits", "mm")
    units = units[0] if isinstance(units, list) else units  # a coded term starts with its value
    if system not in TO_LPS or units not in TO_MM:
        raise InputError(
            f"'{name}' is in {system} {units}, and only LPS or RAS in mm or um is read."
        )
    placed = [
        point["position"]
        for point in markup.get("controlPoints", [])
        if point.get("positionStatus", "defined") == "defined"
    ]
    if not placed:
        return None
    target = Target(name, np.array(placed, float) * TO_MM[units], kind != "Fiducial")
    points = target.points * TO_LPS[system]
    if target.ordered:
        points = smooth_curve(points, closed=kind == "ClosedCurve")
    return Target(name, points, target.ordered)


def write_targets(targets: Sequence[Target], path: str | Path) -> None:
    markups = [
        {
            "type": "Curve" if target.ordered else "Fiducial",
            "name": target.name,
            "coordinateSystem": "LPS",
            "controlPoints": [{"position": point} for point in target.points.tolist()],
        }
        for target in targets
    ]
    Path(path).write_text(json.dumps({"@schema": SCHEMA, "markups": markups}), encoding="utf-8")
