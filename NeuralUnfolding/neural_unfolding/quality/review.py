"""How well an unfolding shows its targets: figures, marks and warnings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neural_anatomy.core.lookup import is_inside
from neural_anatomy.core.volume import Volume
from neural_unfolding.fit.orientation import edge_letters
from neural_unfolding.fit.partings import Parting, find_partings
from neural_unfolding.fit.result import Fit
from neural_unfolding.quality.continuing import find_continuing
from neural_unfolding.quality.marks import FAULTS, Trace, find_folds, find_repeats
from neural_unfolding.quality.parted import parted_signs
from neural_unfolding.quality.signs import Sign
from neural_unfolding.reformat.flat_image import PIXEL_MM, FlatImage
from neural_unfolding.targets.target import Target, length_unit

ZONE_UNITS = 10.0  # distortion is measured this far from the targets,
VESSEL_UNITS = 3.0  # and width error this far
LISTED_CHARACTERS = 60  # of names in a warning. The rest are counted.
REFITTED = "Torn or missed curves are shown again on further sheets."
SWAP_HINT = (
    "but swapping RAS and LPS would put them inside: "
    "check the coordinate system that their file states."
)


def listed(names: Sequence[str]) -> str:
    """The names that fit on a line, each once, and the count of the rest."""
    names = list(dict.fromkeys(names))
    ends = np.cumsum([len(name) + 2 for name in names])
    count = max(1, int(np.searchsorted(ends, LISTED_CHARACTERS + 2, "right")))
    return ", ".join(names[:count]) + (f" and {len(names) - count} more" if names[count:] else "")


@dataclass(frozen=True, eq=False)
class Review:
    """The marks and figures of one flat image."""

    traces: tuple[Trace, ...]
    folds: np.ndarray  # a mask of the image's pixels
    letters: dict[str, str]  # the patient's direction at the top, bottom, left and right
    figures: dict[str, float]
    repeats: np.ndarray  # a mask of the pixels that show a target a second time
    fits_swapped: bool = False  # whether swapping RAS and LPS would put the targets in the scan
    signs: tuple[Sign, ...] = ()
    partings: tuple[Parting, ...] = ()
    refitted: bool = False  # whether further sheets hold curves that this one breaks

    @property
    def whole(self) -> bool:
        """Whether the sheet holds every target, unbroken and on its anatomy."""
        return all(trace.whole for trace in self.traces)

    @property
    def sign_kinds(self) -> list[str]:
        """The keys of SIGNS that the image has."""
        return list(dict.fromkeys(sign.kind for sign in self.signs))

    @property
    def warnings(self) -> list[str]:
        """A sentence for the user on each kind of mark that the image has."""
        warnings = []
        for fault, words in FAULTS.items():
            names = listed([t.target.name for t in self.traces if t.faults[fault].any()])
            if names and fault == "astray":
                warnings.append(f"{words.capitalize()}: {names}.")
                warnings.append("Check that the curves are this scan's, and in register with it.")
            elif names:
                warnings.append(f"Partly {words}: {names}.")
        if self.refitted:
            warnings.append(REFITTED)
        if self.fits_swapped:
            warnings.append(f"Some targets lie outside the scan, {SWAP_HINT}")
        if self.folds.any():
            warnings.append("The sheet folds where marked, and may show anatomy twice beside it.")
        if self.repeats.any():
            warnings.append("A target is shown a second time where marked.")
        if self.partings:
            gaps = [f"{' and '.join(p.names)} ({p.true_mm:.0f} mm)" for p in self.partings]
            warnings.append(f"Shown apart, but near in the patient: {listed(gaps)}.")
        return warnings


def measure(traces: tuple[Trace, ...], image: FlatImage, unit: float) -> dict[str, float]:
    """Measure the distance to the targets, the distortion and the width error.

    Distortion is the error in the length of a pixel's edge, scaled to 0.5 mm pixels as in the
    paper. Width error is the 95th percentile of the stretch in the worst direction.

    Args:
        traces: From `trace_targets`.
        image: The flat image of the same fit.
        unit: Millimetres in the fit's unit.

    Returns:
        The report's figures, whose names end in their units.
    """
    raster = image.raster
    uv = np.concatenate([trace.uv for trace in traces])
    zone = raster.near(uv, max(ZONE_UNITS * unit, raster.pixel))
    errors = []
    for points, near in ((image.positions, zone), (image.positions.swapaxes(0, 1), zone.T)):
        steps = points[1:] - points[:-1]
        edges = np.sqrt(np.einsum("ijc,ijc->ij", steps, steps)[near[1:] & near[:-1]])
        errors.append(np.abs(edges / raster.pixel - 1) * PIXEL_MM)
    distortion = np.concatenate(errors)
    distances = np.concatenate([trace.distances for trace in traces])
    widths = np.abs(image.distortion[raster.near(uv, VESSEL_UNITS * unit)])
    return {
        "distance_mean_mm": float(distances.mean()),
        "distance_max_mm": float(distances.max()),
        "distortion_mean_mm": float(distortion.mean()),
        "distortion_max_mm": float(distortion.max()),
        "width_error_percent": float(np.percentile(widths, 95)),
    }


def shares_inside(volume: Volume, targets: Sequence[Target]) -> tuple[float, float]:
    """The share of the targets that is in the scan: as given, and with RAS and LPS swapped."""
    spacing = sum(target.length for target in targets) / 2000
    points = np.concatenate([target.samples(spacing) for target in targets])
    own, swapped = (is_inside(volume, points * (sign, sign, 1)).mean() for sign in (1, -1))
    return float(own), float(swapped)


def review(fit: Fit, image: FlatImage, volume: Volume, traces: tuple[Trace, ...]) -> Review:
    """Mark and measure a flat image.

    Args:
        fit: The sheet and its targets.
        image: Read out of `volume` along `fit`.
        volume: The scan.
        traces: From `trace_targets`.
    """
    unit = length_unit(fit.targets)
    own, swapped = shares_inside(volume, fit.targets)
    partings = find_partings(fit)
    signs = [sign for parting in partings for sign in parted_signs(parting)]
    return Review(
        traces,
        folds=find_folds(fit, image),
        letters=edge_letters(fit.directions),
        figures=measure(traces, image, unit),
        repeats=find_repeats(traces, image, unit),
        fits_swapped=own < 0.95 < swapped,
        signs=(*find_continuing(fit, traces, image.raster, volume), *signs),
        partings=tuple(partings),
    )
