"""Running a fit as a job that can be watched, cancelled, and steered while it runs."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple, Protocol

from neural_anatomy.core.volume import Volume
from neural_anatomy.progress import Job, Progress
from neural_unfolding.fit.fast.solver import FastSolver
from neural_unfolding.fit.image_loss import Images, attraction_map, check_images
from neural_unfolding.fit.result import Fit, can_resume
from neural_unfolding.settings import FitSettings
from neural_unfolding.targets.target import Target, check_targets, same_targets

SLICE_SECONDS = 0.05


class FitInputs(NamedTuple):
    targets: tuple[Target, ...]
    settings: FitSettings
    images: Images | None


class Solver(Protocol):
    """A fitting method. `start` and `resume` pause often, and only advance inside `working`."""

    fraction: float

    def adopt(self, settings: FitSettings) -> bool:
        """Give a running `start` new settings. True if its result will then meet them."""

    def start(self) -> Iterator[None]: ...
    def resume(self, earlier: Fit) -> Iterator[None]: ...
    def working(self) -> AbstractContextManager[None]: ...
    def fit(self) -> Fit | None: ...


def same_data(old: FitInputs, new: FitInputs) -> bool:
    """Whether two sets of inputs differ at most in their settings."""
    same_images = old.images == new.images or new.settings.image_loss == "none"
    return same_images and same_targets(old.targets, new.targets)


def advance(solver: Solver, work: Iterator[None]) -> bool:
    """Run the solver's `work` for one slice of time. Returns False once it is done."""
    deadline = time.perf_counter() + SLICE_SECONDS
    with solver.working():
        return any(time.perf_counter() > deadline for _ in work)


class Fitting:
    """A fit that goes on from where it is when its targets or settings change.

    The paper's method takes new weights as it runs, and otherwise starts again.

    Args:
        targets: Curves and point lists, in LPS mm.
        settings: The method, its weights and the image loss.
        earlier: A fit to go on from, if these are its targets with at most small edits.
        images: The scan, and any mask and bone. Only an image loss needs them.
    """

    def __init__(
        self,
        targets: Sequence[Target],
        settings: FitSettings,
        earlier: Fit | None = None,
        images: Images | None = None,
    ) -> None:
        self.fit = earlier
        self._images = images
        self._attraction_maps: dict[tuple[Images | None, str], Volume | None] = {}
        self.update(targets, settings)

    def update(
        self, targets: Sequence[Target], settings: FitSettings, images: Images | None = None
    ) -> None:
        """Change the inputs, from any thread and at any time. Without `images`, the last stay."""
        check_targets(targets)
        check_images(images or self._images, settings.image_loss)
        self._images = images or self._images
        self._inputs = FitInputs(tuple(targets), settings, self._images)

    def run(self) -> Job[Fit]:
        """Fit until the newest inputs are met. Each `partial` is the Fit so far, or None."""
        while True:  # the only place where a fit restarts
            targets, settings, images = inputs = self._inputs
            earlier = self.fit if self.fit and can_resume(self.fit, targets, settings) else None
            key = (images, settings.image_loss)
            if not earlier or key not in self._attraction_maps:
                self._attraction_maps = {key: attraction_map(*key, targets)}
            attraction = self._attraction_maps[key]
            if settings.method == "paper":
                job = self._train(inputs, attraction)
            else:
                job = self._solve(FastSolver(targets, settings, attraction), inputs, earlier)
            if fit := (yield from job):
                return fit

    def _train(self, inputs: FitInputs, attraction: Volume | None) -> Job[Fit | None]:
        """The paper's method, which is all that needs torch."""
        from neural_anatomy.core.devices import on_device
        from neural_unfolding.fit.paper.solver import PaperSolver

        solver = partial(PaperSolver, inputs.targets, inputs.settings, attraction=attraction)
        return on_device(inputs.settings.device, lambda device: self._solve(solver(device), inputs))

    def _solve(
        self, solver: Solver, inputs: FitInputs, earlier: Fit | None = None
    ) -> Job[Fit | None]:
        """Run a solver. Returns its fit, or None if newer inputs need another run."""
        method = inputs.settings.method
        work = solver.resume(earlier) if earlier else solver.start()
        while advance(solver, work):
            draft = solver.fit()
            if earlier:
                self.fit = draft or earlier
            yield Progress("Fitting the sheet", solver.fraction, draft)
            if (newest := self._inputs) is inputs:
                continue
            if earlier or newest.settings.method != method:
                return None
            if solver.adopt(newest.settings) and same_data(inputs, newest):
                inputs = newest
            elif method == "paper":  # a first fast fit finishes, and then resumes
                return None
        self.fit = solver.fit()
        if self._inputs is inputs:
            return self.fit
        yield Progress("Fitting the sheet", solver.fraction, self.fit)
        return None
