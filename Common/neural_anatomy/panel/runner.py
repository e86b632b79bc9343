"""Running a job beside the application's event loop.

PythonQt keeps the interpreter's lock while the application idles, so a Python thread only runs
while the main thread waits for it. A timer therefore waits on the worker for a moment each tick.
"""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import qt

from neural_anatomy.progress import Job, Progress

WAIT_SECONDS = 0.02


class Runner:
    """Runs one job at a time. The callbacks are called on the main thread."""

    def __init__(
        self,
        onProgress: Callable[[Progress], object],
        onResult: Callable[[Any], object],
        onError: Callable[[BaseException], object],
    ) -> None:
        self._onProgress, self._onResult, self._onError = onProgress, onResult, onError
        self._worker = ThreadPoolExecutor(1, "NeuralAnatomy")
        self._job: Job[Any] | None = None
        self._step: Future[Any] | None = None
        self._timer = qt.QTimer()
        self._timer.connect("timeout()", self._tick)

    @property
    def busy(self) -> bool:
        """Whether a job is running."""
        return self._job is not None

    def start(self, job: Job[Any]) -> None:
        """Start a job, and cancel any other."""
        self.cancel()
        self._job, self._step = job, self._worker.submit(next, job)
        self._timer.start(0)

    def cancel(self) -> None:
        """Stop the job. No callback follows, though the step under way runs to its end."""
        if self._job is not None:
            self._step = self._worker.submit(self._job.close)
            self._job = None

    def close(self) -> None:
        """Cancel the job, and wait for the worker thread to end."""
        self.cancel()
        self._timer.stop()
        self._worker.shutdown()

    def _tick(self) -> None:
        step = self._step
        if step is not None and not wait([step], WAIT_SECONDS).done:
            return
        if step is None or self._job is None:
            self._timer.stop()
        elif (error := step.exception()) is None:
            self._step = self._worker.submit(next, self._job)
            self._onProgress(step.result())
        else:
            self._job = self._step = None
            if isinstance(error, StopIteration):
                self._onResult(error.value)
            else:
                self._onError(error)
