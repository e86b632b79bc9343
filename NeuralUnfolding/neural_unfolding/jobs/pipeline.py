"""The pipeline that the library, the command and the panel all run: fit, read out, review.

Only the paper's method loads torch. Targets come from `jobs.targets`.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from neural_anatomy.core.threads import one_blas_thread
from neural_anatomy.errors import InputError
from neural_anatomy.progress import Job, Progress, portion, relayed
from neural_unfolding.fit.image_loss import Images, check_images
from neural_unfolding.fit.result import Fit
from neural_unfolding.fit.surfaces import surface_fits
from neural_unfolding.jobs.fitting import Fitting
from neural_unfolding.jobs.sheets import further_sheets_job
from neural_unfolding.jobs.unfolding import Unfolding, read_out_sheets, with_further_sheets
from neural_unfolding.quality.coverage import check_coverage
from neural_unfolding.settings import FitSettings, ReadoutSettings
from neural_unfolding.targets.target import Target


def loss_with_mask(image_loss: str) -> str:
    """The image loss to use once a mask is given. A mask turns its own loss on."""
    if image_loss == "intensity":
        raise InputError("A mask turns the mask loss on, so the intensity loss cannot be on too.")
    return "mask"


@dataclass(frozen=True, eq=False)
class Request:
    """All that one unfolding depends on.

    Args:
        images: The scan, with any mask and bone. A mask turns the mask loss on.
        targets: What the sheet must pass through, in LPS mm.
        fit: The solver's settings.
        readout: The pixel size, margin and interpolation.
        view: The side that the sheets are seen from, as in `ViewSettings.view`.
    """

    images: Images
    targets: Sequence[Target]
    fit: FitSettings = field(default_factory=FitSettings)
    readout: ReadoutSettings = field(default_factory=ReadoutSettings)
    view: str = "auto"

    def __post_init__(self) -> None:
        check_coverage(self.images.volume, self.targets)
        if self.images.mask:
            loss = loss_with_mask(self.fit.image_loss)
            object.__setattr__(self, "fit", replace(self.fit, image_loss=loss))
        check_images(self.images, self.fit.image_loss)

    @property
    def curves(self) -> list[Target]:
        """The curves and point lists, which share the first sheet."""
        return [target for target in self.targets if not target.is_surface]

    @property
    def surfaces(self) -> list[Target]:
        """The surfaces, each of which gets its own sheet."""
        return [target for target in self.targets if target.is_surface]


class Pipeline:
    """One run from a request to its unfolding.

    Args:
        request: What to unfold.
        fits: Finished sheets of these targets. With them, the run only reads out.
        resume_from: An earlier sheet for the solver to go on from.

    Attributes:
        request: The request that the run has taken up. In the end, the one that its result meets.
        fits: In the end, each sheet as the solver left it, before it was turned to the view.
    """

    def __init__(
        self, request: Request, fits: Sequence[Fit] = (), resume_from: Fit | None = None
    ) -> None:
        self.request = self._newest = request
        self.fits, self._resume_from = list(fits), resume_from

    def steer(self, request: Request) -> None:
        """Hand the solver a newer request, from any thread. It is too late once the fit ends."""
        self._newest = request

    def run(self) -> Job[Unfolding]:
        """Run each stage. A progress report's `partial` is the first sheet so far, or None."""
        with one_blas_thread():
            return (yield from self._stages())

    def _stages(self) -> Job[Unfolding]:
        seconds, is_new = {}, not self.fits
        if is_new:
            seconds["fit"] = yield from portion(self._fit_sheets(), 0.0, 0.8)
        yield Progress("Reading the scan out", 0.8, self.fits[0] if is_new else None)
        request = self.request
        volume, readout, view = request.images.volume, request.readout, request.view
        unfolding = read_out_sheets(self.fits, volume, readout, view)
        if is_new and request.fit.second_sheet and request.curves and not unfolding.review.whole:
            start = time.perf_counter()
            further = yield from portion(further_sheets_job(unfolding, request.images), 0.85, 1.0)
            self.fits += further
            unfolding = with_further_sheets(unfolding, further, volume, view)
            seconds["further_sheets"] = time.perf_counter() - start
        return replace(unfolding, seconds=unfolding.seconds | seconds, images=request.images)

    def _fit_sheets(self) -> Job[float]:
        """Fill `fits` with the curves' sheet and then each surface's. Returns the seconds taken."""
        seconds, share = 0.0, 1 / (1 + len(self.request.surfaces)) if self.request.curves else 0.0
        if self.request.curves:
            seconds = yield from portion(self._fit_first_sheet(), 0.0, share)
        start, request = time.perf_counter(), self.request
        ends = np.linspace(share, 1.0, len(request.surfaces) + 1).tolist()
        for surface, *span in zip(request.surfaces, ends, ends[1:], strict=False):
            self.fits += yield from portion(surface_fits(surface, request.fit), *span)
        return seconds + time.perf_counter() - start

    def _fit_first_sheet(self) -> Job[float]:
        """Put the first sheet into `fits`, and return the seconds that the solver took."""
        yield Progress("Starting the fit", 0.0)
        start, request = time.perf_counter(), self.request
        fitting = Fitting(request.curves, request.fit, self._resume_from, request.images)

        def take_newest(progress: Progress) -> Progress:
            # This runs on the job's own thread, so `request` is always what the solver was given.
            if (newest := self._newest) is not self.request and newest.curves:
                self.request = newest
                fitting.update(newest.curves, newest.fit, newest.images)
            return progress

        fit = yield from relayed(fitting.run(), take_newest)
        # A target that was only renamed needed no new fit.
        self.fits = [replace(fit, targets=tuple(self.request.curves))]
        return time.perf_counter() - start
