"""Telling whether another volume is in register with the scan, by their mutual information."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from neural_anatomy.core.lookup import sample
from neural_anatomy.core.polylines import unit_vectors
from neural_anatomy.core.volume import Volume
from neural_unfolding.quality.appearance import is_featureless
from neural_unfolding.targets.target import Target, length_unit

PROBES = 6000
PROBE_UNITS = 8.0  # the sigma of the probes' scatter about the targets
BINS = 12
DIRECTIONS = unit_vectors(np.array([way for way in product((-1, 0, 1), repeat=3) if any(way)]))
STEP_UNITS = (8, 4, 4, 2, 1)  # of the search for a better shift
FAR_UNITS = 25.0  # two volumes this far out of register agree only by chance
LEAST_SHIFT_UNITS = 2.5
LEAST_GAIN = 1.1  # a shift must raise the mutual information by this factor,
LEAST_PEAK = 1.3  # and the best place must beat chance by this one


def _bins(values: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Each value's bin. The edges are quantiles of `like`, and its middle for a sparse mask."""
    edges = np.quantile(like, np.arange(1, BINS - 1) / (BINS - 1))
    return np.searchsorted(np.sort([*edges, (like.min() + like.max()) / 2]), values)


def _mutual_information(first: np.ndarray, second: np.ndarray) -> float:
    """Of two arrays of bin numbers, in nats."""
    joint = np.bincount(first * BINS + second, minlength=BINS**2).reshape(BINS, BINS) + 1e-9
    joint /= joint.sum()
    return float((joint * np.log(joint / np.outer(joint.sum(1), joint.sum(0)))).sum())


def register_warning(scan: Volume, other: Volume, targets: Sequence[Target]) -> str | None:
    """Say so if, around the targets, another volume matches the scan better when it is shifted.

    Args:
        scan: The volume that the targets belong to.
        other: A volume of any modality, on any grid.
        targets: In LPS mm.

    Returns:
        A sentence for the user, or None if nothing speaks against its place.
    """
    unit, random = length_unit(targets), np.random.default_rng(0)
    points = np.concatenate([target.samples(2 * unit) for target in targets])
    probes = random.choice(points, PROBES) + random.normal(0, PROBE_UNITS * unit, (PROBES, 3))
    (own, in_scan), (unmoved, in_other) = (sample(v, probes, "linear") for v in (scan, other))
    both = in_scan & in_other
    if both.mean() < 0.05 or is_featureless(scan) or is_featureless(other):
        return None
    probes, own, unmoved = probes[both], _bins(own[both], own[both]), unmoved[both]

    def agreement(shifts: np.ndarray) -> np.ndarray:
        values, inside = sample(other, probes + shifts[:, None], "linear")
        # Weighted by the overlap, or a shift could gain by leaving the hard probes outside.
        return inside.mean(1) * [
            _mutual_information(own[kept], bins[kept])
            for bins, kept in zip(_bins(values, unmoved), inside, strict=True)
        ]

    shift = np.zeros(3)
    best = here = agreement(shift[None])[0]
    for step in STEP_UNITS:
        tried = shift + step * unit * DIRECTIONS
        if (scores := agreement(tried)).max() > best:
            shift, best = tried[scores.argmax()], scores.max()
    if best <= LEAST_PEAK * agreement(FAR_UNITS * unit * DIRECTIONS).max():
        return "Out of register, or another patient's: it does not match the scan here."
    size = float(np.linalg.norm(shift))
    if size >= max(LEAST_SHIFT_UNITS * unit, other.spacing.min()) and best > LEAST_GAIN * here:
        return f"Out of register: it matches the scan better when moved by {size:.2g} mm."
    return None
