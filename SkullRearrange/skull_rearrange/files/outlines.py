"""Closed curves as a Slicer markups file, which `--resect` reads again."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from neural_anatomy.files.markups import store_markups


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
    store_markups(markups, path)
