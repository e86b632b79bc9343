"""The whole job: fit, read out, review. Only the fit loads torch."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.progress import Job, Progress, portion
from neural_unfolding.core.fit import Fit
from neural_unfolding.core.readout import FlatImage, is_inside, read_out
from neural_unfolding.core.review import Review, review
from neural_unfolding.core.targets import Target, check_targets
from neural_unfolding.settings import FitSettings, ReadoutSettings


@dataclass(frozen=True, eq=False)
class Unfolding:
    fit: Fit
    image: FlatImage
    review: Review
    settings: ReadoutSettings
    seconds: dict[str, float]


def check_inputs(volume: Volume, targets: Sequence[Target]) -> None:
    check_targets(targets)
    if not any(is_inside(volume, target.points).any() for target in targets):
        raise InputError(
            "Every target lies outside the volume: check that they come from this scan, "
            "and that their coordinate system (LPS or RAS) is right."
        )


def apply_fit(fit: Fit, volume: Volume, settings: ReadoutSettings | None = None) -> Unfolding:
    """Read a volume out along an existing fit, at any pixel size."""
    settings = settings or ReadoutSettings()
    check_inputs(volume, fit.targets)
    start = time.perf_counter()
    image = read_out(fit, volume, settings)
    read = time.perf_counter()
    reviewed = review(fit, image, volume)
    seconds = {"readout": read - start, "review": time.perf_counter() - read}
    return Unfolding(fit, image, reviewed, settings, seconds)


def unfolding_job(
    volume: Volume,
    targets: Sequence[Target],
    fit_settings: FitSettings | None = None,
    readout_settings: ReadoutSettings | None = None,
) -> Job[Unfolding]:
    check_inputs(volume, targets)
    yield Progress("Loading torch", 0.0)
    from neural_unfolding.jobs.fitting import Fitting

    start = time.perf_counter()
    fit = yield from portion(Fitting(targets, fit_settings or FitSettings()).run(), 0.1, 0.85)
    seconds = time.perf_counter() - start
    yield Progress("Reading the scan out", 0.85, fit)
    unfolding = apply_fit(fit, volume, readout_settings)
    unfolding.seconds["fit"] = seconds
    return unfolding
