"""Trained weights as named arrays. Needs no torch."""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files

import numpy as np

from neural_anatomy.errors import InputError

Weights = Mapping[str, np.ndarray]
WEIGHTS_VERSION = 3
SMALL_ARRAY = 20_000
STEPS_PER_DEVIATION = 8
STEM = "complete.stem.weight"


def upgraded(weights: Weights) -> Weights:
    """Weights of any released version, in today's form."""
    if weights.get("version") not in range(1, WEIGHTS_VERSION + 1):
        raise InputError("These are not SkullRearrange weights that this version can read.")
    for upgrade in (_with_inner_radii, _with_shipped_fossa)[int(weights["version"]) - 1 :]:
        weights = {**upgrade(weights), "version": np.array(WEIGHTS_VERSION)}
    return weights


def _with_shipped_fossa(weights: Weights) -> Weights:
    """Version 2 had no statistics of the posterior fossa. Without any, its span would seem sure."""
    return {**weights, **{name: shipped_weights()[name] for name in ("fossa.mean", "fossa.modes")}}


def _with_inner_radii(weights: Weights) -> Weights:
    """Version 1 held the outer radius and the thickness, each with modes of its own."""
    radius, thickness = weights["population.mean"]
    moves, thickenings = weights["population.modes"]
    modes = [np.concatenate([moves, 0 * thickenings]), np.concatenate([moves, -thickenings])]
    return {
        **weights,
        "population.mean": np.stack([radius, radius - thickness]),
        "population.modes": np.stack(modes),
        STEM: widened_stem(weights[STEM]),
    }


def widened_stem(values: np.ndarray) -> np.ndarray:
    """Add a zero input channel, for the first pass's prediction, to version 1's first kernel."""
    return np.pad(values, [(0, 0), (0, 1), (0, 0), (0, 0), (0, 0)])


def compacted(weights: Weights) -> dict[str, np.ndarray]:
    """Quantise the large arrays, which shrinks the file by 40% and moves Dice by 0.0001."""
    return {
        name: _rounded(values) if values.ndim > 3 and values.size > SMALL_ARRAY else values
        for name, values in weights.items()
    }


def _rounded(values: np.ndarray) -> np.ndarray:
    exact = values.astype(np.float32)
    steps = STEPS_PER_DEVIATION * (1 if values.ndim == 5 else 8)  # a mode's detail is faint
    step = 2 ** np.floor(np.log2(exact.std() / steps + 1e-9))
    return (np.rint(exact / step) * step + 0).astype(values.dtype)  # adding 0 makes -0 into 0


@cache
def shipped_weights() -> Weights:
    """The weights that come with the package, read once."""
    with (files("skull_rearrange") / "weights" / "skull-model.npz").open("rb") as file:
        return dict(np.load(file, allow_pickle=False))
