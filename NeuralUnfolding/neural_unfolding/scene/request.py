"""The scene's choices as a request to the pipeline, and the pipeline's output as scene images."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

from neural_anatomy.progress import Job, Progress, relayed
from neural_anatomy.scene.nodes import Node
from neural_anatomy.scene.sources import Source
from neural_unfolding.fit.image_loss import Images
from neural_unfolding.fit.result import Fit
from neural_unfolding.jobs.pipeline import Pipeline, Request
from neural_unfolding.scene.pictures import Picture, draft, picture
from neural_unfolding.settings import FitSettings, ReadoutSettings
from neural_unfolding.targets.target import Target


@dataclass(frozen=True)
class FitChoices:
    """The nodes and settings chosen at one moment. No voxel is copied until `request`."""

    scan: Source
    mask: Source | None
    bone: Source | None
    nodes: list[Node]
    targets: list[Target]  # of those nodes
    fit: FitSettings
    readout: ReadoutSettings
    view: str
    surfaces: Sequence[Target] = ()
    surfacesNote: dict | None = None  # which names their finding

    @property
    def settings(self) -> dict[str, Any]:
        return asdict(self.fit) | asdict(self.readout) | {"view": self.view}

    def request(self) -> Request:
        """Copies for the worker thread. Call this on the main thread."""
        mask, bone = (source.volume if source else None for source in (self.mask, self.bone))
        images = Images(self.scan.volume, mask, bone)
        return Request(images, [*self.targets, *self.surfaces], self.fit, self.readout, self.view)


class SceneRun:
    """The pipeline, run on the scene's choices. `fits` and `resumeFrom` are as in `Pipeline`."""

    def __init__(
        self, choices: FitChoices, fits: Sequence[Fit] = (), resumeFrom: Fit | None = None
    ) -> None:
        request, self._newest = choices.request(), choices
        self._choicesOf = WeakKeyDictionary({request: choices})
        self._pipeline = Pipeline(request, _renamed(fits, choices.targets), resumeFrom)

    def steer(self, choices: FitChoices) -> None:
        """Hand the running fit newer choices, from the main thread."""
        if choices != self._newest:
            request, self._newest = choices.request(), choices
            self._choicesOf[request] = choices
            self._pipeline.steer(request)

    def job(self) -> Job[tuple[FitChoices, Picture]]:
        """Yield a `Draft` of each sheet so far. Return the picture, and the choices it meets."""
        unfolding = yield from relayed(self._pipeline.run(), self._withDraft)
        choices = self._choicesOf[self._pipeline.request]
        return choices, picture(unfolding, self._pipeline.fits, choices.view)

    def _withDraft(self, progress: Progress) -> Progress:
        fit, request = progress.partial, self._pipeline.request
        if not isinstance(fit, Fit):
            return progress
        coarse = draft(fit, request.images.volume, request.readout, request.view)
        return replace(progress, partial=coarse)


def _renamed(fits: Sequence[Fit], targets: list[Target]) -> list[Fit]:
    """The fits, with the names and bridges that the same targets have now."""
    if not (fits and targets):
        return list(fits)
    pairs = zip(fits[0].targets, targets, strict=True)
    now = {old.points.tobytes(): new for old, new in pairs}
    return [
        replace(fit, targets=tuple(now.get(t.points.tobytes(), t) for t in fit.targets))
        for fit in fits
    ]
