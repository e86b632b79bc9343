"""Running a fit as a job that can be watched, cancelled, and steered while it runs."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

import numpy as np
import torch

from neural_anatomy.core.devices import on_device
from neural_anatomy.progress import Job, Progress
from neural_unfolding.core.fast.solver import FastSolver
from neural_unfolding.core.fit import Fit
from neural_unfolding.core.targets import Target, check_targets, extent
from neural_unfolding.settings import FitSettings

SLICE_SECONDS = 0.05
LONGEST_MOVE = 0.25  # of the targets' extent: a curve that moved farther is fitted afresh


class Solver(Protocol):
    """A method. `start` and `resume` pause often, and only advance inside `working`."""

    settings: FitSettings
    fraction: float

    def start(self) -> Iterator[None]: ...
    def resume(self, earlier: Fit) -> Iterator[None]: ...
    def working(self) -> AbstractContextManager[None]: ...
    def fit(self) -> Fit | None: ...


SOLVERS: dict[str, Callable[[Sequence[Target], FitSettings, torch.device], Solver]] = {
    "fast": FastSolver
}


def can_resume(earlier: Fit, targets: Sequence[Target], settings: FitSettings) -> bool:
    """Whether these are the earlier targets, at most edited, and the method is the same."""

    def outline(target: Target) -> np.ndarray:
        ends = target.points[[0, -1]] * target.ordered
        return np.array([target.points.min(0), target.points.max(0), *ends])

    reach = LONGEST_MOVE * extent(earlier.targets)
    return (
        settings.method == earlier.settings.method
        and len(targets) == len(earlier.targets)
        and all(
            old.ordered == new.ordered and np.abs(outline(old) - outline(new)).max() < reach
            for old, new in zip(earlier.targets, targets, strict=True)
        )
    )


def advance(solver: Solver, work: Iterator[None]) -> bool:
    """Work for one slice of time. False once the work is done."""
    deadline = time.perf_counter() + SLICE_SECONDS
    with solver.working():
        return any(time.perf_counter() > deadline for _ in work)


class Fitting:
    """A fit that goes on from where it is when its targets or settings change.

    `update` may be called from any thread, during `run` or between runs.
    """

    def __init__(
        self, targets: Sequence[Target], settings: FitSettings, earlier: Fit | None = None
    ) -> None:
        self.fit = earlier
        self.update(targets, settings)

    def update(self, targets: Sequence[Target], settings: FitSettings) -> None:
        check_targets(targets)
        self._request = (tuple(targets), settings)

    def run(self) -> Job[Fit]:
        """Fit until settled on the newest request. Each `partial` is the Fit so far, or None."""
        return on_device(self._request[1].device, self._run)

    def _run(self, device: torch.device) -> Job[Fit]:
        while True:
            targets, settings = request = self._request
            solver = SOLVERS[settings.method](targets, settings, device)
            earlier = self.fit if self.fit and can_resume(self.fit, targets, settings) else None
            work = solver.resume(earlier) if earlier else solver.start()
            while advance(solver, work):
                partial = solver.fit()
                if earlier:
                    self.fit = partial or earlier
                yield Progress("Fitting the sheet", solver.fraction, partial)
                newest = self._request[1]
                if newest.method != settings.method or (earlier and self._request is not request):
                    break
                solver.settings = newest  # a first fit finishes before it takes new targets
            else:
                self.fit = solver.fit()
                if self.fit and self._request is request:
                    return self.fit
                yield Progress("Fitting the sheet", solver.fraction, self.fit)
