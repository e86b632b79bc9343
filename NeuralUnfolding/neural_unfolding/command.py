"""neural-unfold: curves or segments and a scan in, a flat image out."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from neural_anatomy.cohort_command import Outcome, add_cohort, input_paths, run_cohort
from neural_anatomy.command import (
    Parser,
    add_series,
    add_settings,
    run_command,
    run_with_bar,
    settings_from,
)
from neural_anatomy.errors import InputError
from neural_anatomy.files.folders import check_inputs_kept, check_result_folder
from neural_unfolding.reading_settings import (
    PRESETS,
    CenterlineSettings,
    FilingSettings,
    ViewSettings,
)
from neural_unfolding.settings import ExportSettings, FitSettings, ReadoutSettings

MASKS = {
    "mask": "the organ to show; it turns the mask loss on",
    "bone": "what the intensity loss and --hide-bone leave out; on CT, bone is found without it",
}
REPEATED = {
    "segment": ("NAME", "segments to unfold: a name, a pattern such as '*rib*', or values, 92-115"),
    "trace": ("FILE", "markups whose points are clicks along a vessel or rib, to trace"),
    "overlay": ("FILE", "segments to draw in their colours"),
    "overlay-segment": ("NAME", "which of those, as for --segment"),
    "other": ("FILE", "another registered volume to read out on the same sheet"),
    "markups": ("FILE", "markups in the patient, to show on the flat image"),
    "flat-markups": ("FILE", "markups on the flat image of --fit, to map back and measure"),
}
SERVES = {"mask_label": "mask", "bone_label": "bone", "level": "window"}
NEEDS = {"flat_markups": "fit", "overlay_segment": "overlay"}


def make_parser() -> Parser:
    parser = Parser(
        prog="neural-unfold",
        description="Fit a sheet through curves in a scan, and read it out as a flat image.",
        epilog="The exit status is 2 for bad input, and 3 if the files were written but a target "
        "is torn or off the sheet. This is research software, not a medical device.",
    )
    parser.add_argument(
        "volume", nargs="?", type=Path, metavar="VOLUME", help="a 3D image file, or a DICOM folder"
    )
    parser.add_argument(
        "targets",
        nargs="*",
        type=Path,
        metavar="TARGET",
        help="curves or points (.mrk.json, .fcsv, .csv, .tsv), a centerline model (.vtp, .vtk), "
        "or segments (a labelmap or .seg.nrrd)",
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="the result folder"
    )
    parser.add_argument("--sample", action="store_true", help="unfold a generated chest CT")
    add_series(parser)
    add_cohort(parser, "volume, targets")
    for name, purpose in MASKS.items():
        parser.add_argument(f"--{name}", type=Path, metavar="FILE", help=f"a labelmap of {purpose}")
        parser.add_argument(
            f"--{name}-label",
            type=int,
            action="append",
            metavar="N",
            help="a value in that file to use, once for each (default: all but 0)",
        )
    parser.add_argument("--preset", choices=PRESETS, help="set the window, slab and view")
    parser.add_argument(
        "--fit", type=Path, metavar="FILE", help="use this fit.json, with no TARGET"
    )
    parser.add_argument(
        "--dicom",
        type=Path,
        nargs="?",
        const=True,
        metavar="SOURCE",
        help="also write DICOM, in the study of VOLUME, or of this DICOM file or folder",
    )
    for name, (kind, purpose) in REPEATED.items():
        parser.add_argument(
            f"--{name}",
            type=Path if kind == "FILE" else str,
            action="append",
            default=[],
            metavar=kind,
            help=f"{purpose}; may be repeated",
        )
    add_settings(parser, CenterlineSettings, "centerlines from segments")
    add_settings(parser, FitSettings, "fit")
    add_settings(parser, ReadoutSettings, "read-out")
    add_settings(parser, ViewSettings, "view")
    add_settings(parser, ExportSettings, "window")
    add_settings(parser, FilingSettings, "exports")
    return parser


def check_combination(arguments: argparse.Namespace) -> None:
    curves = arguments.targets or arguments.trace
    if arguments.sample == bool(arguments.volume) or (
        sum(map(bool, (arguments.sample, curves, arguments.fit))) != 1
    ):
        raise InputError("Give a VOLUME with either a TARGET, --trace or --fit, or else --sample.")
    if arguments.mask and arguments.image_loss == "intensity":
        raise InputError("--mask is for the mask loss, and only one image loss can be on.")
    for flag, needed in NEEDS.items():
        if getattr(arguments, flag) and not getattr(arguments, needed):
            raise InputError(f"--{flag} needs --{needed}.".replace("_", "-"))


def unused_options(arguments: argparse.Namespace, fit: FitSettings) -> list[str]:
    """These are only warned of, since a cohort's rows share their options."""
    unused = [
        f"--{flag} has no effect without --{needed}.".replace("_", "-")
        for flag, needed in SERVES.items()
        if getattr(arguments, flag) and not getattr(arguments, needed)
    ]
    if arguments.fit and replace(fit, device="auto") != FitSettings():
        unused.append("The settings of a fit have no effect with --fit, which makes no new one.")
    return unused


def unfold(arguments: argparse.Namespace) -> Outcome:
    fit, readout = settings_from(arguments, FitSettings), settings_from(arguments, ReadoutSettings)
    view, export = settings_from(arguments, ViewSettings), settings_from(arguments, ExportSettings)
    centerlines = settings_from(arguments, CenterlineSettings)
    exports = settings_from(arguments, FilingSettings)
    check_combination(arguments)
    if arguments.mask:
        fit = replace(fit, image_loss="mask")

    check_result_folder(arguments.output)
    check_inputs_kept(input_paths(arguments), arguments.output)

    from neural_unfolding import api
    from neural_unfolding.files.exports import PICTURE
    from neural_unfolding.files.results import PREVIEW, check_same_image
    from neural_unfolding.files.sources import Gathered, gather_targets
    from neural_unfolding.jobs.unfolding import unfolding_job
    from neural_unfolding.targets.segments import choose_segments

    saved = arguments.fit and api.read_fit(arguments.fit)
    if arguments.sample:
        volume, targets = api.chest_phantom()
        found = Gathered(targets, [], False)
    else:
        volume = api.read_scan(arguments.volume, arguments.series)
        sources = arguments.targets, arguments.segment, arguments.trace
        found = run_with_bar(gather_targets(volume, *sources, centerlines))
    notes = [*(volume.notes if isinstance(volume, api.Scan) else ()), *found.notes]
    source: Sequence = ()
    if arguments.dicom:
        source = api.dicom_source(volume, None if arguments.dicom is True else arguments.dicom)
    if arguments.preset and not export.window:
        export = api.preset_settings(arguments.preset, volume)[2]
    overlay = None
    if arguments.overlay:
        overlay = api.read_segmentation(*arguments.overlay)
        overlay = choose_segments(overlay, arguments.overlay_segment or ["*"])[0]
    others = [api.read_scan(path) for path in arguments.other]
    notes += (f"Other volume {n}: {note}" for n, one in enumerate(others, 1) for note in one.notes)
    reading = api.Reading(
        volume,
        view,
        overlay,
        others,
        arguments.bone and api.read_mask(arguments.bone, arguments.bone_label),
        api.read_markups(*arguments.markups),
        api.read_markups(*arguments.flat_markups),
        notes,
    )
    if saved:
        result = api.apply_fit(saved, volume, readout)
    else:
        mask = arguments.mask and api.read_mask(arguments.mask, arguments.mask_label)
        result = run_with_bar(
            unfolding_job(volume, found.targets, fit, readout, mask, reading.bone)
        )
    result = api.turned(result, volume, view.view)
    if reading.flat_markups:
        check_same_image(result, arguments.fit)
    filing = api.Filing(exports, found.derived, source)
    api.write_result(result, arguments.output, export, reading, filing)
    for note in notes:
        print(note)
    warnings = [*unused_options(arguments, fit), *result.warnings]
    for warning in warnings:
        print(f"neural-unfold: warning: {warning}", file=sys.stderr)
    done = "Applied the fit." if saved else f"Fitted in {result.seconds['fit']:.1f} s."
    print(f"{done} Look at {arguments.output / PREVIEW} and {PICTURE} beside it.")
    figures = {"targets": len(result.fit.targets), "not_whole": len(result.broken)}
    measured = {name: round(float(value), 4) for name, value in result.review.figures.items()}
    return Outcome(not result.broken, [*warnings, *notes], figures | measured)


def parse(words: Sequence[str]) -> argparse.Namespace:
    """A preset changes the defaults, so flags still have the last word."""
    parser = make_parser()
    if preset := parser.parse_args(words).preset:
        parser.set_defaults(**PRESETS[preset].settings)
    return parser.parse_args(words)


def main(argv: Sequence[str] | None = None) -> int:
    parser, words = make_parser(), list(sys.argv[1:] if argv is None else argv)

    def start(arguments: argparse.Namespace) -> int:
        if not arguments.cohort:
            return unfold(parse(words)).status
        if any(path not in (arguments.cohort, arguments.output) for path in input_paths(arguments)):
            raise InputError("Each file belongs to one patient: name it in the cohort's table.")
        return run_cohort(parser, words, lambda own_words, _name: unfold(parse(own_words)))

    return run_command(parser, start, words)
