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
    """If the first `sheet` breaks a target, fit those that it marks again, without the others.

    They are tried on one sheet. If they break each other there too, those that were only wrong
    in width are dropped, and then the worse half of the broken ones waits for the next sheet.
    """
    first = sheet.fit
    traces = [t for t in sheet.review.traces if not (t.is_astray or t.faults["outside"].all())]
    broken = [trace.target for trace in traces if not trace.whole]
    if not broken:
        return []
    chosen = [trace.target for trace in traces if not trace.whole or trace.faults["width"].any()]
    fits: list[Fit] = []
    for attempt in range(MAX_FITS):
        if not chosen or extent(chosen) < MIN_EXTENT_MM or len(fits) == MAX_FURTHER_SHEETS:
            break
        fit = first
        if len(chosen) < len(first.targets):
            job = relayed(Fitting(chosen, first.settings, images=images).run(), _without_draft)
            fit = yield from portion(job, 1 - 0.5**attempt, 1 - 0.5 ** (attempt + 1))
        misses = _misses(fit, sheet, images)
        if len(chosen) > 1 and attempt < MAX_FITS - 1 and (misses or fit is first):
            set_aside = [target for target in chosen if target not in broken]
            if not set_aside:  # the worse half of the culprits waits for the next sheet
                culprits = sorted(misses or chosen, key=lambda target: -misses.get(target, 0))
                set_aside = culprits[: max(1, len(culprits) // 2)]
            chosen = [target for target in chosen if target not in set_aside]
            continue
        if fit is not first:
            fits.append(fit)
        chosen = broken = [target for target in broken if target not in chosen]
    return fits


def _without_draft(progress: Progress) -> Progress:
    """A further sheet's draft would replace the first sheet in a live view."""
    return Progress("Fitting the marked curves again", progress.fraction)
