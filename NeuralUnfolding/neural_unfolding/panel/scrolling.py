"""Keeping the flat image on the chosen layer, with no progress bar, and reading ahead of it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import slicer

from neural_anatomy.errors import InputError
from neural_anatomy.panel.runner import Runner
from neural_anatomy.scene.tasks import Task
from neural_unfolding.scene.viewing import DisplayChoices, Viewing


class Scroller:
    """Runs display tasks in the background. `onDone` is called when the panel should refresh.

    `error` says why the chosen layers are not the ones shown.
    """

    def __init__(self, viewing: Viewing, onDone: Callable[[], object]) -> None:
        self.viewing, self._onDone = viewing, onDone
        self.runner = Runner(lambda _progress: None, self._onResult, self._onError)
        self.error: BaseException | None = None
        self._task: Task | None = None
        self._asked: object = None  # the last sheet and choices, so that a failure is not repeated
        self._readAhead: object = None

    def stop(self) -> None:
        self.runner.cancel()
        self._task = self._asked = self._readAhead = self.error = None

    def update(self) -> None:
        """Start on the newest choices, after any task under way, so a long drag shows pictures."""
        if self._task:
            return
        try:
            self._startNext(self.viewing.choices())
        except InputError as error:
            self.error, self._asked = error, None

    def _startNext(self, choices: DisplayChoices) -> None:
        wanted = (self.viewing.workflow.mosaic(), choices)
        if self.viewing.isCurrent(choices):
            self.error = self._asked = None
            ahead = wanted[0], replace(choices, view=replace(choices.view, spin=0.0))
            if ahead != self._readAhead:  # a spin needs no other layers
                self._readAhead = ahead
                self.runner.start(self.viewing.readAheadJob(choices))
        elif wanted != self._asked:
            self.error, self._asked = None, wanted
            if self.runner.busy:  # the read-ahead is cut short
                self._readAhead = None
            self._task = self.viewing.displayTask(choices)
            self.runner.start(self._task.job)

    def _onResult(self, images: Any) -> None:
        task, self._task = self._task, None
        if task:
            with slicer.util.RenderBlocker():
                task.commit(images)
            self.update()  # during a drag, the worker reads on while the panel redraws
        self._onDone()

    def _onError(self, error: BaseException) -> None:
        self._task, self.error = None, error
        self._onDone()
        if not isinstance(error, InputError):
            raise error

    def scroll(self, layers: int) -> None:
        """Move the depth by a number of layers, away from the viewer if it is positive."""
        parameters, step = self.viewing.parameters, self.viewing.layerStep()
        low, high = parameters.fields["depth"].metadata["limits"]
        depth = (round(parameters["depth"] / step) + layers) * step
        if low <= depth <= high:
            parameters["depth"] = round(depth, 4)
