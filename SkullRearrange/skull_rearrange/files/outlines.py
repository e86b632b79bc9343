"""Closed curves as a Slicer markups file, which `--resect` reads again."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/"
    "Schema/markups-schema-v1.0.3.json#"
)


def write_outlines(outlines: Sequence[np.ndarray], path: Path) -> None:
    """Write closed curves, each given by its LPS control points (n, 3)."""
    markups = [
        {
            "type": "ClosedCurve",
            "name": f"Cut {number}",
            "coordinateSystem": "LPS",
            "controlPoints": [{"position": point} for point in outline.round(2).tolist()],
        }
        for number, outline in enumerate(outlines, 1)
    ]
    path.write_text(json.dumps({"@schema": SCHEMA, "markups": markups}), encoding="utf-8")
