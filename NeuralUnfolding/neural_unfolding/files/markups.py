"""3D Slicer's markups files (.mrk.json)."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from neural_anatomy.files.markups import store_markups, stored_markups
from neural_unfolding.targets.markups import KINDS, Markup

BRIDGED = "bridged"  # the description of a control point that spans a gap


def parse_markups(path: Path) -> list[Markup]:
    """The markups in a file, in LPS mm. Those with no placed point are left out."""
    return [
        Markup(one.name, one.kind, one.points, np.array([d == BRIDGED for d in one.descriptions]))
        for one in stored_markups(path)
        if len(one.points) or one.kind not in KINDS
    ]


def write_markups(markups: Sequence[Markup], path: str | Path) -> None:
    """Write markups as LPS mm. A bridged control point gets the description BRIDGED."""
    stored = []
    for markup in markups:
        points = [{"position": point} for point in markup.points.tolist()]
        for index in np.flatnonzero(False if markup.bridged is None else markup.bridged):
            points[index]["description"] = BRIDGED
        header = {"type": markup.kind, "name": markup.name, "coordinateSystem": "LPS"}
        stored.append(header | {"controlPoints": points})
    store_markups(stored, Path(path))
