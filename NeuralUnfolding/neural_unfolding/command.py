"""neural-unfold: curves or segments and a scan in, a flat image out."""

import argparse
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from neural_anatomy.cohort_command import Outcome, add_cohort, input_paths, run_cases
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

if TYPE_CHECKING:
    from neural_unfolding.api import Reading, Unfolding, Volume
    from neural_unfolding.jobs.targets import FoundTargets

FINDABLE = ("ribs", "skull")  # the keys of jobs.targets.FINDERS, which is slow to import
CASE_GB = 1.5  # of memory, for each case of a cohort that runs at the same time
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
# Each flag with the one that it qualifies. Alone, the first kind is idle and the second an error.
IDLE_WITHOUT = {"mask_label": "mask", "bone_label": "bone", "level": "window"}
REQUIRES = {"flat_markups": "fit", "overlay_segment": "overlay"}


def make_parser() -> Parser:
    """The command's inputs, and a flag for each setting of each stage."""
    parser = Parser(
        prog="neural-unfold",
        description="Fit a sheet through curves in a scan, and read it out as a flat image.",
        epilog="The exit status is 2 for bad input, and 3 if the files were written but a target "
        "is torn, off the sheet or not on its anatomy. This is research software, not a "
        "medical device.",
    )
    parser.add_argument(
        "volume",
        nargs="?",
        type=Path,
        metavar="VOLUME",
        help="a 3D image file, or a DICOM folder or zip",
    )
    parser.add_argument(
        "targets",
        nargs="*",
        type=Path,
        metavar="TARGET",
        help="curves or points (.mrk.json, .fcsv, .csv, .tsv), a model (.vtp, .vtk, .stl), "
        "or segments (a labelmap, a .seg.nrrd or a folder of masks)",
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="the result folder"
    )
    parser.add_argument(
        "--find", choices=FINDABLE, help="find these in a bare CT and unfold them, with no TARGET"
    )
    parser.add_argument(
        "--sample", action="store_true", help="find the ribs of a generated chest CT"
    )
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
    """Refuse inputs that exclude each other, or that lack one which they need."""
    curves = arguments.targets or arguments.trace or arguments.find
    if arguments.sample == bool(arguments.volume) or (
        sum(map(bool, (arguments.sample, curves, arguments.fit))) != 1
    ):
        raise InputError(
            "Give a VOLUME with either a TARGET, --find, --trace or --fit, or else --sample."
        )
    for flag, needed in REQUIRES.items():
        if getattr(arguments, flag) and not getattr(arguments, needed):
            raise InputError(f"--{flag} needs --{needed}.".replace("_", "-"))


def unused_options(arguments: argparse.Namespace, fit: FitSettings) -> list[str]:
    """A warning for each option without effect. A cohort's rows share options, so none fails."""
    unused = [
        f"--{flag} has no effect without --{needed}.".replace("_", "-")
        for flag, needed in IDLE_WITHOUT.items()
        if getattr(arguments, flag) and not getattr(arguments, needed)
    ]
    if arguments.fit and (arguments.mask or replace(fit, device="auto") != FitSettings()):
        unused.append("The settings of a fit have no effect with --fit, which makes no new one.")
    elif fit.device == "cuda" and fit.method == "fast":
        unused.append("--device has no effect on the fast method, which runs on the CPU.")
    return unused


def unfold(arguments: argparse.Namespace, _case_name: str = "") -> Outcome:
    """Run one case: read its files, run the pipeline, and write the result folder."""
    if arguments.find == "skull":
        arguments.preset = arguments.preset or "skull"
    preset = PRESETS[arguments.preset].settings if arguments.preset else None
    chosen = partial(settings_from, arguments, preset=preset)
    centerlines, fit = chosen(CenterlineSettings), chosen(FitSettings)
    readout, view = chosen(ReadoutSettings), chosen(ViewSettings)
    window, exports = chosen(ExportSettings), chosen(FilingSettings)
    check_combination(arguments)
    check_result_folder(arguments.output)
    check_inputs_kept(input_paths(arguments), arguments.output)

    # These are imported late, so that --help and a mistyped flag are answered at once.
    from neural_unfolding import api
    from neural_unfolding.files.results import check_same_image
    from neural_unfolding.fit.image_loss import Images
    from neural_unfolding.jobs.pipeline import Pipeline, Request

    saved = arguments.fit and api.read_fit(arguments.fit)
    volume, found = read_scan_and_targets(arguments, centerlines)
    reading = read_companions(arguments, volume, view, found)
    dicom_path = None if arguments.dicom is True else arguments.dicom
    dicom_source = api.dicom_source(volume, dicom_path) if arguments.dicom else ()
    if arguments.preset and not window.window:
        window = api.preset_settings(arguments.preset, volume)[2]

    if saved:
        request = Request(Images(volume), saved.targets, readout=readout, view=view.view)
    else:
        mask = arguments.mask and api.read_mask(arguments.mask, arguments.mask_label)
        images = Images(volume, mask, reading.bone)
        request = Request(images, found.targets, fit, readout, view.view)
    result = run_with_bar(Pipeline(request, [saved] if saved else []).run())

    if reading.flat_markups:
        check_same_image(result, view.spin, arguments.fit)
    filing = api.Filing(exports, found.derived, dicom_source)
    warnings = unused_options(arguments, fit)
    warnings += api.write_result(result, arguments.output, window, reading, filing)
    return announce(result, reading.notes, warnings, arguments.output)


def read_scan_and_targets(
    arguments: argparse.Namespace, settings: CenterlineSettings
) -> tuple["Volume", "FoundTargets"]:
    """The scan, and the targets of every source. With --fit there are no targets to find."""
    from neural_unfolding import api
    from neural_unfolding.files.sources import read_sources
    from neural_unfolding.jobs.targets import FINDERS, FoundTargets, targets_job

    if arguments.sample:
        phantom = api.chest_phantom()[0]
        return phantom, run_with_bar(FINDERS["ribs"](phantom))
    scan = api.read_scan(arguments.volume, arguments.series)
    sources = read_sources(scan, arguments.targets, arguments.segment, arguments.trace, settings)
    if arguments.fit:
        return scan, FoundTargets([], derived=False)
    if arguments.find:
        sources.append(FINDERS[arguments.find](scan))
    return scan, run_with_bar(targets_job(sources))


def read_companions(
    arguments: argparse.Namespace, volume: "Volume", view: ViewSettings, found: "FoundTargets"
) -> "Reading":
    """What is shown with the flat image: segments, other volumes, markups, and all notes."""
    from neural_anatomy.core.hounsfield import shift_notes
    from neural_unfolding import api
    from neural_unfolding.jobs.targets import bridge_notes
    from neural_unfolding.targets.segments import choose_segments

    overlay = None
    if arguments.overlay:
        overlay = api.read_segmentation(*arguments.overlay)
        overlay = choose_segments(overlay, arguments.overlay_segment or ["*"])[0]
    others = [api.read_scan(path) for path in arguments.other]
    notes = [
        *(volume.notes if isinstance(volume, api.Scan) else ()),
        *shift_notes(volume),
        *found.notes,
    ]
    notes += bridge_notes([target.name for target in found.targets if target.bridged.any()])
    notes += (f"Other volume {n}: {note}" for n, one in enumerate(others, 1) for note in one.notes)
    bone = arguments.bone and api.read_mask(arguments.bone, arguments.bone_label)
    markups, flat = api.read_markups(*arguments.markups), api.read_markups(*arguments.flat_markups)
    return api.Reading(volume, view, overlay, others, bone, markups, flat, notes)


def announce(
    result: "Unfolding", notes: Sequence[str], warnings: list[str], folder: Path
) -> Outcome:
    """Print the notes and warnings, and return the case's row for a cohort's summary."""
    from neural_unfolding.files.results import PICTURE, PREVIEW
    from neural_unfolding.files.vault_picture import VAULT_PICTURE

    for note in notes:
        print(note)
    for warning in warnings:
        print(f"neural-unfold: warning: {warning}", file=sys.stderr)
    seconds = result.seconds.get("fit")
    done = "Applied the fit." if seconds is None else f"Fitted in {seconds:.1f} s."
    overview = VAULT_PICTURE if (folder / VAULT_PICTURE).exists() else PREVIEW
    print(f"{done} Look at {folder / overview} and {PICTURE} beside it.")
    figures = {"targets": len(result.targets), "not_whole": len(result.broken)}
    measured = {name: round(float(value), 4) for name, value in result.review.figures.items()}
    return Outcome(not result.broken, [*warnings, *notes], figures | measured)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command on `argv`, or on the process's own arguments. Returns the exit status."""
    # All of its BLAS calls are small, and on a busy machine each would wait for every thread.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    parser = make_parser()

    def start(arguments: argparse.Namespace) -> int:
        if not arguments.cohort:
            return unfold(arguments).status
        if any(path not in (arguments.cohort, arguments.output) for path in input_paths(arguments)):
            raise InputError("Each file belongs to one patient: name it in the cohort's table.")
        return run_cases(parser, arguments, unfold, CASE_GB)

    return run_command(parser, start, argv)
