"""Trained weights as named arrays. Needs no torch."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files

import numpy as np

from neural_anatomy.errors import InputError

Weights = Mapping[str, np.ndarray]
WEIGHTS_VERSION = 2


def upgraded(weights: Weights) -> Weights:
    """Weights of any released version, in today's form."""
    if weights.get("version") == WEIGHTS_VERSION:
        return weights
    if weights.get("version") != 1:
        raise InputError("These are not SkullRearrange weights that this version can read.")
    # Version 1 held the outer radius and the thickness, each with modes of its own.
    radius, thickness = weights["population.mean"]
    moves, thickenings = weights["population.modes"]
    modes = [np.concatenate([moves, 0 * thickenings]), np.concatenate([moves, -thickenings])]
    return {
        **weights,
        "population.mean": np.stack([radius, radius - thickness]),
        "population.modes": np.stack(modes),
        "version": np.array(WEIGHTS_VERSION),
    }


@cache
def shipped_weights() -> Weights:
    with (files("skull_rearrange") / "weights" / "skull-model.npz").open("rb") as file:
        return dict(np.load(file, allow_pickle=False))
