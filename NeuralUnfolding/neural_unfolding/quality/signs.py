"""Arrowheads that point to single places on a flat image."""

from dataclasses import dataclass

import numpy as np

# Each kind of sign, with its words in the legend.
SIGNS = {
    "continues": "goes on outside the sheet",
    "parted": "lies next to what it points at",
    "rib_cue": "a rib may step, kink or break here: spin it",
    "lumen_cue": "a lumen may be flattened here: spin it",
}


@dataclass(frozen=True, eq=False)
class Sign:
    """One place that a reader should know about. It never makes a result fail."""

    kind: str  # a key of SIGNS
    name: str  # of the target that it is on, or nearest to
    point: np.ndarray  # (3,) LPS mm
    uv: np.ndarray  # (2,) mm: where the arrowhead's tip is drawn, clear of the anatomy
    heading: np.ndarray  # (2,) the unit uv direction in which it points
