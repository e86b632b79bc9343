"""The choices of one moment, copied out of the scene, and the job that meets them."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from neural_anatomy.core.volume import Volume
from neural_anatomy.progress import Job, Progress, portion, relayed
from neural_anatomy.scene.nodes import Node
from neural_anatomy.scene.sources import Source
from neural_unfolding.fit.image_loss import Images, check_images
from neural_unfolding.fit.result import Fit
from neural_unfolding.jobs.reading import turned
from neural_unfolding.jobs.unfolding import apply_fit, check_inputs, second_sheet_job
from neural_unfolding.reformat.views import turn_to
from neural_unfolding.scene.pictures import Draft, Picture, draft, picture
from neural_unfolding.settings import FitSettings, ReadoutSettings
from neural_unfolding.targets.target import Target, same_targets


@dataclass(frozen=True)
class Request:
    scan: Source
    mask: Source | None
    bone: Source | None
    nodes: list[Node]
    targets: list[Target]
    fit: FitSettings
    readout: ReadoutSettings
    view: str

    @property
    def sources(self) -> tuple[Source | None, ...]:
        return self.scan, self.mask, self.bone

    @property
    def settings(self) -> dict[str, Any]:
        return asdict(self.fit) | asdict(self.readout) | {"view": self.view}


def readAgain(fits: Sequence[Fit], volume: Volume, settings: ReadoutSettings, view: str) -> Picture:
    """Every sheet of an earlier result, with no new fit."""
    first, *further = (apply_fit(turn_to(fit, view), volume, settings) for fit in fits)
    return picture(replace(first, further=tuple(further)), fits, view)


def _renamed(fits: Sequence[Fit], targets: list[Target]) -> list[Fit]:
    """With the names and bridges that the same targets have now."""
    pairs = zip(fits[0].targets, targets, strict=True)
    now = {old.points.tobytes(): new for old, new in pairs}
    return [
        replace(fit, targets=tuple(now.get(t.points.tobytes(), t) for t in fit.targets))
        for fit in fits
    ]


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
        if old and old[0].sources == request.sources:
            images = old[1]  # the same object, by which the fit knows that nothing changed
        else:
            mask, bone = (source.volume if source else None for source in request.sources[1:])
            images = Images(request.scan.volume, mask, bone)
        check_inputs(images.volume, request.targets)
        check_images(images, request.fit.image_loss)
        self._newest = request, images
        if self._fitting:
            self._fitting.update(request.targets, request.fit, images)

    @property
    def newest(self) -> tuple[Request, Images]:
        assert self._newest
        return self._newest

    def reading(self, fits: Sequence[Fit]) -> Job[tuple[Request, Picture]]:
        request, images = self.newest
        yield Progress("Reading the scan out", 0.5)
        return request, readAgain(
            _renamed(fits, request.targets), images.volume, request.readout, request.view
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
            yield Progress("Reading the scan out", 0.85, self._draft(fit))
            unfolding = apply_fit(
                replace(fit, targets=tuple(request.targets)), images.volume, request.readout
            )
            if request.fit.second_sheet and self.newest is taken:
                further = self._drafts(second_sheet_job(unfolding, images), isShown=False)
                unfolding = yield from portion(further, 0.85, 1)
            if self.newest is taken:
                fits = [sheet.fit for sheet in unfolding.sheets]
                return request, picture(
                    turned(unfolding, images.volume, request.view), fits, request.view
                )

    def _draft(self, fit: Fit) -> Draft:
        request, images = self.newest
        return draft(fit, images.volume, request.readout, request.view)

    def _drafts(self, job: Job[Any], isShown: bool = True) -> Job[Any]:
        """The job, with a picture in place of each fit so far."""

        def drafted(progress: Progress) -> Progress:
            fit = progress.partial
            shown = isShown and isinstance(fit, Fit) and self._draft(fit)
            return replace(progress, partial=shown or None)

        return relayed(job, drafted)
