"""A job, and what to do in the scene once it has ended."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from neural_anatomy.progress import Job, Progress, drain


@dataclass(frozen=True)
class Task:
    """A job, and the `commit` that writes its result into the scene.

    Nothing else changes the scene, so a task that stops early leaves it as it was.
    """

    job: Job[Any]  # over copies: it may run on another thread
    commit: Callable[[Any], Any] = lambda result: result
    steer: Callable[[], object] | None = None  # hands the running job the newest choices

    def run(self, onProgress: Callable[[Progress], object] | None = None) -> Any:
        """Run the job to its end on this thread, and return what `commit` returns."""
        return self.commit(drain(self.job, onProgress))


def oneStep(stage: str, work: Callable[[], Any]) -> Job[Any]:
    """A job that reports `stage`, and then returns `work()`."""
    yield Progress(stage, 0.0)
    return work()
