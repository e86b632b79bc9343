"""The pipeline's result, and the stages that make it from fitted sheets."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property

from neural_anatomy.core.provenance import Provenance, curves_fingerprint, image_fingerprint
from neural_anatomy.core.threads import one_blas_thread
from neural_anatomy.core.volume import Volume
from neural_unfolding.fit.image_loss import Images
from neural_unfolding.fit.orientation import unmet_view
from neural_unfolding.fit.result import Fit
from neural_unfolding.fit.surfaces import WHOLE_SHARE
from neural_unfolding.quality.appearance import Appearance, survey
from neural_unfolding.quality.coverage import check_coverage
from neural_unfolding.quality.cues import find_cues
from neural_unfolding.quality.marks import trace_targets
from neural_unfolding.quality.review import Review, review
from neural_unfolding.quality.surfaces import shown_shares
from neural_unfolding.reformat.comb import without_comb
from neural_unfolding.reformat.flat_image import FlatImage, read_out
from neural_unfolding.reformat.structures import find_tubes
from neural_unfolding.reformat.views import turn_to
from neural_unfolding.settings import ReadoutSettings
from neural_unfolding.targets.target import Target, same_targets


@dataclass(frozen=True, eq=False)
class Unfolding:
    """A fitted sheet, the scan's flat image on it, and the review of that image."""

    fit: Fit
    image: FlatImage
    review: Review
    settings: ReadoutSettings
    seconds: dict[str, float]  # by stage
    further: tuple["Unfolding", ...] = ()  # more sheets: for surfaces, and for what this one marks
    view: str = "auto"  # the side that was asked for
    images: Images | None = None  # what it was made from

    @property
    def sheets(self) -> tuple["Unfolding", ...]:
        """This sheet, and then the further ones."""
        return (self, *self.further)

    @property
    def broken(self) -> list[Target]:
        """The targets that no sheet shows whole, or that lie on no structure in the scan."""
        traces = [trace for sheet in self.sheets for trace in sheet.review.traces]
        whole = [trace.target for trace in traces if trace.whole]
        curves = [target for target in self.fit.targets if not target.is_surface]
        broken = [t for t in curves if not any(same_targets([t], [w]) for w in whole)]
        return broken + [t for t, share in self.surface_shares.items() if share < WHOLE_SHARE]

    @cached_property
    def surface_shares(self) -> dict[Target, float]:
        """For each surface, the share of it that the sheets show between them."""
        return shown_shares([trace for sheet in self.sheets for trace in sheet.review.traces])

    @property
    def targets(self) -> list[Target]:
        """The targets of all sheets, each once: the curves and points, and then the surfaces."""
        return [*(t for t in self.fit.targets if not t.is_surface), *self.surface_shares]

    @property
    def provenance(self) -> Provenance:
        """The release, and the fingerprints of the targets, the scan and any masks."""
        images = self.images
        named = {"scan": images.volume, "mask": images.mask, "bone": images.bone} if images else {}
        fingerprints = {name: image_fingerprint(image) for name, image in named.items() if image}
        fingerprints["targets"] = curves_fingerprint([target.points for target in self.targets])
        return Provenance(fingerprints=fingerprints)

    def appearances(self, targets: Sequence[Target]) -> list[Appearance | None]:
        """How the scan looks along some of this sheet's targets, or along copies of them."""
        traces = self.review.traces
        return [
            next((t.appearance for t in traces if same_targets([t.target], [target])), None)
            for target in targets
        ]

    @property
    def warnings(self) -> list[str]:
        """The warnings of every sheet, numbered if there are several sheets."""
        unmet = None if self.fit.vault_view else unmet_view(self.fit.directions, self.view)
        warnings = [unmet] if unmet else []
        if not self.further:
            return warnings + self.review.warnings
        return warnings + [
            f"Sheet {number}: {warning}"
            for number, sheet in enumerate(self.sheets, start=1)
            for warning in sheet.review.warnings
        ]


@one_blas_thread()
def read_out_sheets(
    fits: Sequence[Fit], volume: Volume, settings: ReadoutSettings, view: str = "auto"
) -> Unfolding:
    """Turn each sheet to a view, sample the volume on it, and review the image.

    Args:
        fits: The first sheet, and then any further ones.
        volume: The scan, or any volume in register with it.
        settings: The pixel size, margin and interpolation.
        view: The side that the sheets are seen from, as in `ViewSettings.view`.
    """
    first, *further = fits
    check_coverage(
        volume, [*first.targets, *(t for f in further for t in f.targets if t.is_surface)]
    )
    sheet = _read_out_sheet(turn_to(first, view), volume, settings, survey(volume, first.targets))
    return with_further_sheets(
        replace(sheet, view=view, images=Images(volume)), further, volume, view
    )


def with_further_sheets(
    first: Unfolding, fits: Sequence[Fit], volume: Volume, view: str
) -> Unfolding:
    """Add sheets to the `first` one and its further ones, read out as that was."""
    further = []
    for fit in fits:
        # Curves were judged all together on the first sheet, where a few alone could mislead.
        is_surface = fit.targets[0].is_surface
        seen = survey(volume, fit.targets) if is_surface else first.appearances(fit.targets)
        further.append(_read_out_sheet(turn_to(fit, view), volume, first.settings, seen))
    further = [*first.further, *further]
    refitted = any(not sheet.fit.targets[0].is_surface for sheet in further)
    return replace(first, review=replace(first.review, refitted=refitted), further=tuple(further))


def _read_out_sheet(
    fit: Fit, volume: Volume, settings: ReadoutSettings, appearances: Sequence[Appearance | None]
) -> Unfolding:
    start = time.perf_counter()
    with ThreadPoolExecutor(1) as beside:
        tubes = beside.submit(find_tubes, fit, volume)
        cues = beside.submit(lambda: find_cues(fit, volume, tubes.result()))
        image = read_out(fit, volume, settings)
        if settings.interpolation == "linear":
            image = without_comb(image, tubes.result(), volume)
        read = time.perf_counter()
        traces = trace_targets(fit, volume, appearances, tubes.result())
        reviewed = review(fit, image, volume, traces)
    astray = {trace.target.name for trace in reviewed.traces if trace.is_astray}
    signs = (*reviewed.signs, *(cue for cue in cues.result() if cue.name not in astray))
    seconds = {"readout": read - start, "review": time.perf_counter() - read}
    return Unfolding(fit, image, replace(reviewed, signs=signs), settings, seconds)
