"""The choices of one moment, copied out of the scene, and the job that meets them."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

from neural_anatomy.progress import Job, Progress, portion
from neural_anatomy.scene.nodes import Node
from neural_anatomy.scene.sources import Source
from neural_unfolding.core.fit import Fit
from neural_unfolding.core.reward import Images, check_images
from neural_unfolding.core.targets import Target, same_targets
from neural_unfolding.jobs.unfolding import Unfolding, apply_fit, check_inputs, second_sheet_job
from neural_unfolding.scene.atlas import Atlas
from neural_unfolding.scene.pictures import Picture, draft, picture
from neural_unfolding.settings import FitSettings, ReadoutSettings


@dataclass(frozen=True)
class Request:
    scan: Source
    mask: Source | None
    nodes: list[Node]
    targets: list[Target]
    fit: FitSettings
    readout: ReadoutSettings

    @property
    def settings(self) -> dict[str, Any]:
        return asdict(self.fit) | asdict(self.readout)


def readAgain(atlas: Atlas, images: Images, settings: ReadoutSettings) -> Unfolding:
    """Every sheet of an earlier result, with no new fit."""
    first, *further = (apply_fit(page.fit, images.volume, settings) for page in atlas.pages)
    return replace(first, further=tuple(further))


def _renamed(atlas: Atlas, targets: list[Target]) -> Atlas:
    """With the names that the same targets have now."""
    pairs = zip(atlas.pages[0].fit.targets, targets, strict=True)
    names = {old.points.tobytes(): new.name for old, new in pairs}

    def renamed(fit: Fit) -> Fit:
        named = (replace(t, name=names.get(t.points.tobytes(), t.name)) for t in fit.targets)
        return replace(fit, targets=tuple(named))

    return Atlas([replace(page, fit=renamed(page.fit)) for page in atlas.pages])


class Run:
    """One job. `steer` runs on the main thread, and the job reads what it leaves."""

    def __init__(self, request: Request) -> None:
        self._fitting: Any = None
        self._newest: tuple[Request, Images] | None = None
        self.steer(request)

    def steer(self, request: Request) -> None:
        old = self._newest
        if old and old[0] == request:
            return
        if old and (old[0].scan, old[0].mask) == (request.scan, request.mask):
            images = old[1]  # the same object, by which the fit knows that nothing changed
        else:
            images = Images(request.scan.volume, request.mask.volume if request.mask else None)
        check_inputs(images.volume, request.targets)
        check_images(images, request.fit.image_loss)
        self._newest = request, images
        if self._fitting:
            self._fitting.update(request.targets, request.fit, images)

    @property
    def newest(self) -> tuple[Request, Images]:
        assert self._newest
        return self._newest

    def reading(self, atlas: Atlas) -> Job[tuple[Request, Picture]]:
        request, images = self.newest
        yield Progress("Reading the scan out", 0.5)
        return request, picture(
            readAgain(_renamed(atlas, request.targets), images, request.readout)
        )

    def fitting(
        self, earlier: Fit | None, requireTorch: Callable[[], object]
    ) -> Job[tuple[Request, Picture]]:
        requireTorch()
        from neural_unfolding.jobs.fitting import Fitting

        request, images = self.newest
        self._fitting = Fitting(request.targets, request.fit, earlier, images)
        return self._fitAndRead()

    def _fitAndRead(self) -> Job[tuple[Request, Picture]]:
        fit: Fit | None = None
        fitted = None  # the images that `fit` was drawn to
        while True:
            request, images = taken = self.newest
            if (
                fit is None
                or fit.settings != request.fit
                or not same_targets(fit.targets, request.targets)
                or (request.fit.image_loss != "none" and images is not fitted)
            ):
                self._fitting.update(request.targets, request.fit, images)
                fit = yield from portion(self._drafts(self._fitting.run()), 0, 0.85)
                fitted = images
            if self.newest is not taken:
                continue
            yield Progress("Reading the scan out", 0.85, draft(fit, images.volume, request.readout))
            unfolding = apply_fit(
                replace(fit, targets=tuple(request.targets)), images.volume, request.readout
            )
            if request.fit.second_sheet and self.newest is taken:
                further = self._drafts(second_sheet_job(unfolding, images), isShown=False)
                unfolding = yield from portion(further, 0.85, 1)
            if self.newest is taken:
                return request, picture(unfolding)

    def _drafts(self, job: Job[Any], isShown: bool = True) -> Job[Any]:
        """The job, with a picture in place of each fit so far."""
        while True:
            try:
                progress = next(job)
            except StopIteration as finished:
                return finished.value
            request, images = self.newest
            fit = progress.partial
            shown = isShown and isinstance(fit, Fit) and draft(fit, images.volume, request.readout)
            yield replace(progress, partial=shown or None)
