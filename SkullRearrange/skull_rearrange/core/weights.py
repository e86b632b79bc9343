"""Trained weights as named arrays. Needs no torch."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files

import numpy as np

Weights = Mapping[str, np.ndarray]


@cache
def shipped_weights() -> Weights:
    with (files("skull_rearrange") / "weights" / "skull-model.npz").open("rb") as file:
        return dict(np.load(file, allow_pickle=False))
