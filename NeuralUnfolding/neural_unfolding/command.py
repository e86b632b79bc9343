"""neural-unfold: curves and a scan in, a flat image out."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from neural_anatomy.command import (
    CHECK_FAILED,
    SUCCESS,
    Parser,
    add_settings,
    run_command,
    run_with_bar,
    settings_from,
)
from neural_anatomy.errors import InputError
from neural_unfolding.settings import ExportSettings, FitSettings, ReadoutSettings

MASKS = {
    "mask": "the organ to show; it turns the mask loss on",
    "bone": "what the intensity loss leaves out; on CT, bone is found without it",
}


def make_parser() -> Parser:
    parser = Parser(
        prog="neural-unfold",
        description="Fit a sheet through curves in a scan, and read it out as a flat image.",
        epilog="The exit status is 2 for bad input, and 3 if the files were written but a target "
        "is torn or off the sheet. This is research software, not a medical device.",
    )
    parser.add_argument("volume", nargs="?", type=Path, metavar="VOLUME", help="a 3D image file")
    parser.add_argument(
        "targets", nargs="*", type=Path, metavar="TARGET", help="curves or points (.mrk.json)"
    )
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="the result folder"
    )
    parser.add_argument("--sample", action="store_true", help="unfold a generated chest CT")
    for name, purpose in MASKS.items():
        parser.add_argument(f"--{name}", type=Path, metavar="FILE", help=f"a labelmap of {purpose}")
        parser.add_argument(
            f"--{name}-label",
            type=int,
            action="append",
            metavar="N",
            help="a value in that file to use, once for each (default: all but 0)",
        )
    add_settings(parser, FitSettings, "fit")
    add_settings(parser, ReadoutSettings, "read-out")
    add_settings(parser, ExportSettings, "preview")
    return parser


def unfold(arguments: argparse.Namespace) -> int:
    fit, readout = settings_from(arguments, FitSettings), settings_from(arguments, ReadoutSettings)
    export = settings_from(arguments, ExportSettings)
    if arguments.volume if arguments.sample else not arguments.targets:
        raise InputError("Give either a VOLUME and at least one TARGET, or --sample.")
    if arguments.mask:
        if fit.image_loss == "intensity":
            raise InputError("--mask is for the mask loss, and only one image loss can be on.")
        fit = replace(fit, image_loss="mask")

    from neural_anatomy.files.folders import check_result_folder
    from neural_unfolding import api
    from neural_unfolding.files.masks import read_mask
    from neural_unfolding.files.results import PREVIEW
    from neural_unfolding.jobs.unfolding import unfolding_job

    check_result_folder(arguments.output)
    if arguments.sample:
        volume, targets = api.chest_phantom()
    else:
        targets = api.read_targets(*arguments.targets)
        volume = api.read_scan(arguments.volume)
    mask = arguments.mask and read_mask(arguments.mask, arguments.mask_label)
    bone = arguments.bone and read_mask(arguments.bone, arguments.bone_label)
    result = run_with_bar(unfolding_job(volume, targets, fit, readout, mask, bone))
    api.write_result(result, arguments.output, export)
    for warning in result.warnings:
        print(f"neural-unfold: warning: {warning}", file=sys.stderr)
    print(f"Fitted in {result.seconds['fit']:.1f} s. Look at {arguments.output / PREVIEW}")
    return CHECK_FAILED if result.broken else SUCCESS


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(make_parser(), unfold, argv)
