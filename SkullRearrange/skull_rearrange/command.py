"""The `skull-rearrange` command. Heavy layers are imported only once the arguments are good."""

import argparse
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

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
from neural_anatomy.progress import Job, Progress, portion
from skull_rearrange.part_settings import ExportSettings, ShapeSettings
from skull_rearrange.settings import CompleteSettings, RefineSettings


def make_parser() -> Parser:
    parser = Parser(
        prog="skull-rearrange",
        description="Design a printable implant for each defect of a skull. "
        "Research software, not a medical device.",
        epilog="Exit status: 0 for success, 2 for bad input, 3 if a part failed a check.",
    )
    parser.add_argument(
        "skull",
        nargs="?",
        type=Path,
        metavar="SKULL",
        help="a mask, a segmentation, a closed STL, or a head CT as an image file or DICOM folder",
    )
    parser.add_argument("--sample", action="store_true", help="repair the built-in skull")
    parser.add_argument(
        "--segment",
        action="append",
        default=[],
        metavar="NAME",
        help="the skull's segment, by name, pattern or value; may be repeated",
    )
    add_series(parser)
    add_cohort(parser, "skull")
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
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser, words = make_parser(), list(sys.argv[1:] if argv is None else argv)

    def run_case(own_words: list[str], name: str) -> Outcome:
        arguments = parser.parse_args(own_words)
        arguments.case_id = arguments.case_id or name  # or every patient's part has one name
        return _run(arguments)

    def start(arguments: argparse.Namespace) -> int:
        if not arguments.cohort:
            return _run(arguments).status
        if arguments.case_id or arguments.ct or arguments.trim or arguments.fill_gap:
            raise InputError("--case-id, --ct, --trim and --fill-gap belong in the cohort's table.")
        _settings(arguments)
        return run_cohort(parser, words, run_case)

    return run_command(parser, start, words)


def _settings(
    arguments: argparse.Namespace,
) -> tuple[CompleteSettings, RefineSettings, ShapeSettings, ExportSettings]:
    return (
        settings_from(arguments, CompleteSettings),
        settings_from(arguments, RefineSettings),
        settings_from(arguments, ShapeSettings),
        settings_from(arguments, ExportSettings),
    )


def _run(arguments: argparse.Namespace) -> Outcome:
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
    implants = report["implants"]
    figures: dict[str, str | float] = {
        "implants": len(implants),
        "files": "; ".join(implant["file"] for implant in implants),
        "sides": "; ".join(implant["side"] for implant in implants),
        **{
            key: round(float(sum(implant[key] for implant in implants)), 1)
            for key in ("defect_area_mm2", "part_volume_mm3")
        },
        "small_gaps": len(report["small_gaps"]),
    }
    return Outcome(report["passed"], [*report["failures"], *report["warnings"]], figures)


def _job(arguments: argparse.Namespace) -> Job[dict[str, Any]]:
    if arguments.sample == bool(arguments.skull):
        raise InputError("Give either a SKULL, --sample or --cohort.")
    complete, refine, shape, export = _settings(arguments)
    check_result_folder(arguments.output)
    check_inputs_kept(input_paths(arguments), arguments.output)

    yield Progress("Reading", 0)
    from neural_anatomy.files.volumes import read_scan
    from skull_rearrange.completion.sample import sample_skull
    from skull_rearrange.files.inputs import read_closed_curves, read_weights
    from skull_rearrange.files.skulls import read_skull, with_notes

    inputs = {
        "trims": [curve for path in arguments.trim for curve in read_closed_curves(path)],
        "weights": arguments.weights and read_weights(arguments.weights),
        "template": arguments.template and read_skull(arguments.template),
        "ct": arguments.ct and read_scan(arguments.ct),
        "fill_gaps": arguments.fill_gap,
    }
    sources = {name: "the user's" for name in ("weights", "template") if inputs[name]}
    choice = arguments.segment, arguments.series
    skull = sample_skull() if arguments.sample else read_skull(arguments.skull, *choice)

    from skull_rearrange.files.results import write_results
    from skull_rearrange.jobs.pipeline import repair_and_design

    start = time.perf_counter()
    job = repair_and_design(skull, complete, refine, shape, **inputs)
    design = with_notes((yield from portion(job, 0.2, 0.85)), skull)
    del skull, inputs  # writing needs their memory
    seconds = {"design": time.perf_counter() - start}
    yield Progress("Writing", 0.85)
    return write_results(design, arguments.output, export, (complete, refine), seconds, sources)
