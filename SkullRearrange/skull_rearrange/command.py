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
    add_settings(parser, ShapeSettings, "the part")
    add_settings(parser, ExportSettings, "the files")
    for kind in (CompleteSettings, RefineSettings):
        add_settings(parser, kind)
    inputs = parser.add_argument_group("other inputs")
    inputs.add_argument(
        "--trim",
        type=Path,
        action="append",
        default=[],
        metavar="CURVE",
        help="a Slicer closed curve (.mrk.json) along which the part is cut; may be repeated",
    )
    inputs.add_argument(
        "--fill-gap",
        type=int,
        action="append",
        default=[],
        metavar="N",
        help="also make a part for this small gap, as an earlier run lists it; may be repeated",
    )
    for flag, name, text in (
        ("--ct", "CT", "the mask's own CT, to show where the part lies inside soft tissue"),
        ("--template", "SKULL", "a skull whose bone --refine hash or kdtree copies from"),
        ("--weights", "FILE", "an .npz from skull-rearrange-train, in place of the built-in one"),
    ):
        inputs.add_argument(flag, type=Path, metavar=name, help=text)
    return run_command(parser, _run, argv)


def _run(arguments: argparse.Namespace) -> int:
    report = run_with_bar(_job(arguments))
    for implant in report["implants"]:
        area_cm2 = implant["defect_area_mm2"] / 100
        print(f"{arguments.output / implant['file']}: {implant['side']}, {area_cm2:.1f} sq cm")
        for extra in implant["extras"]:
            print(arguments.output / extra["file"])
    if report["passed"] and not report["implants"]:
        print("No defect was found.")
    for gap in report["small_gaps"]:
        number, place = gap["number"], ", ".join(f"{mm:.0f}" for mm in gap["centre"])
        print(
            f"Small gap {number}: {gap['side']}, {gap['defect_area_mm2']:.0f} sq mm, at LPS "
            f"({place}). Add --fill-gap {number} to fill it."
        )
    for kind, key in (("Warning", "warnings"), ("FAILED", "failures")):
        for message in report[key]:
            print(f"{kind}: {message}", file=sys.stderr)
    print(f"Look at {arguments.output / 'preview.png'} and {arguments.output / 'report.pdf'}")
    return SUCCESS if report["passed"] else CHECK_FAILED


def _job(arguments: argparse.Namespace) -> Job[dict[str, Any]]:
    complete = settings_from(arguments, CompleteSettings)
    refine = settings_from(arguments, RefineSettings)
    shape = settings_from(arguments, ShapeSettings)
    export = settings_from(arguments, ExportSettings)
    check_result_folder(arguments.output)

    yield Progress("Reading", 0)
    from neural_anatomy.files.volumes import read_scan
    from skull_rearrange.files.inputs import read_closed_curves, read_weights
    from skull_rearrange.jobs.sample import sample_skull

    inputs = {
        "trims": [curve for path in arguments.trim for curve in read_closed_curves(path)],
        "weights": arguments.weights and read_weights(arguments.weights),
        "template": arguments.template and read_scan(arguments.template),
        "ct": arguments.ct and read_scan(arguments.ct),
        "fill_gaps": arguments.fill_gap,
    }
    sources = {name: "the user's" for name in ("weights", "template") if inputs[name]}
    skull = sample_skull() if arguments.sample else read_scan(arguments.skull)

    from skull_rearrange.files.results import write_results
    from skull_rearrange.jobs.pipeline import repair_and_design

    start = time.perf_counter()
    job = repair_and_design(skull, complete, refine, shape, **inputs)
    design = yield from portion(job, 0.2, 0.85)
    seconds = {"design": time.perf_counter() - start}
    yield Progress("Writing", 0.85)
    return write_results(design, arguments.output, export, (complete, refine), seconds, sources)
