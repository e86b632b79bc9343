"""Further sheets, for the targets that the first sheet tears or misses."""

from neural_anatomy.progress import Job, Progress, portion, relayed
from neural_unfolding.fit.image_loss import Images
from neural_unfolding.fit.result import Fit
from neural_unfolding.jobs.fitting import Fitting
from neural_unfolding.jobs.unfolding import Unfolding
from neural_unfolding.quality.marks import trace_targets
from neural_unfolding.targets.target import MIN_EXTENT_MM, Target, extent

MAX_FITS = 8
MAX_FURTHER_SHEETS = 3


def _misses(fit: Fit, first: Unfolding, images: Images) -> dict[Target, int]:
    """How many samples of each broken target are torn or off the sheet."""
    traces = trace_targets(fit, images.volume, first.appearances(fit.targets))
    return {trace.target: trace.missed.sum() for trace in traces if trace.missed.any()}


def further_sheets_job(sheet: Unfolding, images: Images) -> Job[list[Fit]]:
    """Fit the targets that the first `sheet` tears or misses again, without the others.

    They are tried on one sheet. If they break each other there too, the worse half of the broken
    ones waits for the next sheet.
    """
    first = sheet.fit
    chosen = waiting = [
        trace.target
        for trace in sheet.review.traces
        if trace.missed.any() and not (trace.is_astray or trace.faults["outside"].all())
    ]
    fits: list[Fit] = []
    for attempt in range(MAX_FITS):
        if not chosen or extent(chosen) < MIN_EXTENT_MM or len(fits) == MAX_FURTHER_SHEETS:
            break
        fit = first
        if len(chosen) < len(first.targets):
            job = relayed(Fitting(chosen, first.settings, images=images).run(), _without_draft)
            fit = yield from portion(job, 1 - 0.5**attempt, 1 - 0.5 ** (attempt + 1))
        misses = _misses(fit, sheet, images)
        if misses and len(chosen) > 1 and attempt < MAX_FITS - 1:
            worse = sorted(misses, key=lambda target: -misses[target])[: max(1, len(misses) // 2)]
            chosen = [target for target in chosen if target not in worse]
            continue
        if fit is not first:
            fits.append(fit)
        chosen = waiting = [target for target in waiting if target not in chosen]
    return fits


def _without_draft(progress: Progress) -> Progress:
    """A further sheet's draft would replace the first sheet in a live view."""
    return Progress("Fitting the marked curves again", progress.fraction)
