"""The `skull-rearrange` command. Heavy layers are imported only once the arguments are good."""

import argparse
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from neural_anatomy.command import (
    CHECK_FAILED,
    SUCCESS,
    Parser,
    add_settings,
    run_command,
    run_with_bar,
    settings_from,
)
from neural_anatomy.files.folders import check_result_folder
from neural_anatomy.progress import Job, Progress, portion
from skull_rearrange.part_settings import ExportSettings, ShapeSettings
from skull_rearrange.settings import CompleteSettings, RefineSettings


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(
        prog="skull-rearrange",
        description="Design a printable implant for each defect of a skull. "
        "Research software, not a medical device.",
        epilog="Exit status: 0 for success, 2 for bad input, 3 if a part failed a check.",
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("skull", nargs="?", type=Path, metavar="SKULL", help="a mask, or a head CT")
    source.add_argument("--sample", action="store_true", help="repair the built-in skull")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="the folder for the result"
    )
    for kind in (CompleteSettings, RefineSettings, ShapeSettings, ExportSettings):
        add_settings(parser, kind)
    return run_command(parser, _run, argv)


def _run(arguments: argparse.Namespace) -> int:
    report = run_with_bar(_job(arguments))
    for implant in report["implants"]:
        area_cm2 = implant["defect_area_mm2"] / 100
        print(f"{arguments.output / implant['file']}: {implant['side']}, {area_cm2:.1f} sq cm")
    if report["passed"] and not report["implants"]:
        print("No defect was found.")
    for kind, key in (("Warning", "warnings"), ("FAILED", "failures")):
        for message in report[key]:
            print(f"{kind}: {message}", file=sys.stderr)
    print(f"Look at {arguments.output / 'preview.png'}")
    return SUCCESS if report["passed"] else CHECK_FAILED


def _job(arguments: argparse.Namespace) -> Job[dict[str, Any]]:
    complete = settings_from(arguments, CompleteSettings)
    refine = settings_from(arguments, RefineSettings)
    shape = settings_from(arguments, ShapeSettings)
    export = settings_from(arguments, ExportSettings)
    check_result_folder(arguments.output)

    yield Progress("Reading", 0)
    if arguments.sample:
        from skull_rearrange.jobs.sample import sample_skull

        skull = sample_skull()
    else:
        from neural_anatomy.files.volumes import read_scan

        skull = read_scan(arguments.skull)

    from skull_rearrange.files.results import write_results
    from skull_rearrange.jobs.pipeline import repair_and_design

    start = time.perf_counter()
    design = yield from portion(repair_and_design(skull, complete, refine, shape), 0.2, 0.85)
    seconds = {"design": time.perf_counter() - start}
    yield Progress("Writing", 0.85)
    return write_results(design, arguments.output, export, (complete, refine), seconds)
