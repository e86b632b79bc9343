"""The whole job: fit, read out, review. Only the fit loads torch."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.progress import Job, Progress, portion
from neural_unfolding.fit.image_loss import Images, check_images
from neural_unfolding.fit.result import Fit
from neural_unfolding.quality.review import SWAP_HINT, Review, review, shares_inside
from neural_unfolding.reformat.flat_image import FlatImage, read_out
from neural_unfolding.settings import FitSettings, ReadoutSettings
from neural_unfolding.targets.target import Target, check_targets, same_targets


@dataclass(frozen=True, eq=False)
class Unfolding:
    fit: Fit
    image: FlatImage
    review: Review
    settings: ReadoutSettings
    seconds: dict[str, float]
    further: tuple["Unfolding", ...] = ()  # more sheets, for the targets that this one marks

    @property
    def sheets(self) -> tuple["Unfolding", ...]:
        return (self, *self.further)

    @property
    def broken(self) -> list[Target]:
        """The targets that no sheet shows whole."""
        traces = [trace for sheet in self.sheets for trace in sheet.review.traces]
        whole = [trace.target for trace in traces if trace.whole]
        return [t for t in self.fit.targets if not any(same_targets([t], [w]) for w in whole)]

    @property
    def warnings(self) -> list[str]:
        if not self.further:
            return self.review.warnings
        return [
            f"Sheet {number}: {warning}"
            for number, sheet in enumerate(self.sheets, start=1)
            for warning in sheet.review.warnings
        ]


def check_inputs(volume: Volume, targets: Sequence[Target]) -> None:
    check_targets(targets)
    share, swapped = shares_inside(volume, targets)
    if (share < 0.5 and swapped > 0.95) or (not share and swapped > 0.5):
        raise InputError(f"{1 - share:.0%} of the targets lies outside the volume, {SWAP_HINT}")
    if not share:
        raise InputError(
            "Every target lies outside the volume: check that they come from this scan."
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
    mask: Volume | None = None,
    bone: Volume | None = None,
) -> Job[Unfolding]:
    settings, images = fit_settings or FitSettings(), Images(volume, mask, bone)
    check_inputs(volume, targets)
    check_images(images, settings.image_loss)
    yield Progress("Loading torch", 0.0)
    from neural_unfolding.jobs.fitting import Fitting

    start = time.perf_counter()
    done = 0.5 if settings.second_sheet else 0.85
    fit = yield from portion(Fitting(targets, settings, images=images).run(), 0.1, done)
    seconds = time.perf_counter() - start
    yield Progress("Reading the scan out", done, fit)
    unfolding = apply_fit(fit, volume, readout_settings)
    unfolding.seconds["fit"] = seconds
    if settings.second_sheet:
        return (yield from portion(second_sheet_job(unfolding, images), done, 1.0))
    return unfolding


def second_sheet_job(first: Unfolding, images: Images) -> Job[Unfolding]:
    """The same unfolding, with its marked targets fitted again on `further` sheets."""
    from neural_unfolding.jobs.sheets import fit_marked

    start = time.perf_counter()
    fits = yield from fit_marked(first.fit, images)
    further = tuple(apply_fit(fit, images.volume, first.settings) for fit in fits)
    seconds = first.seconds | {"further_sheets": time.perf_counter() - start}
    return replace(first, seconds=seconds, further=further)
