"""Long jobs are generators: they yield progress, return a result, and stop when closed."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from typing import TypeVar

Result = TypeVar("Result")


@dataclass(frozen=True)
class Progress:
    """What a job yields: the step that it is on, in words for the user, and how far it is."""

    stage: str
    fraction: float  # of the whole job, 0 to 1
    partial: object = None  # the result so far, where a job can show one


Job = Generator[Progress, None, Result]


def drain(job: Job[Result], on_progress: Callable[[Progress], object] | None = None) -> Result:
    """Run a job to its end and return its result. `on_progress` gets each Progress."""
    while True:
        try:
            progress = next(job)
        except StopIteration as finished:
            return finished.value
        if on_progress:
            on_progress(progress)


def relayed(job: Job[Result], change: Callable[[Progress], Progress]) -> Job[Result]:
    """Run a job, and yield `change(progress)` in place of each of its reports."""
    while True:
        try:
            progress = next(job)
        except StopIteration as finished:
            return finished.value
        yield change(progress)


def portion(job: Job[Result], start: float, end: float) -> Job[Result]:
    """Run a job as the part of a longer one from the fraction `start` to the fraction `end`."""
    return relayed(job, lambda step: replace(step, fraction=start + (end - start) * step.fraction))
