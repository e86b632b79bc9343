"""The `skull-rearrange` command. Heavy layers are imported only once the arguments are good."""

import argparse
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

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
from neural_anatomy.progress import Job, Progress, portion
from neural_anatomy.settings import Settings
from skull_rearrange.jobs.stages import STAGES
from skull_rearrange.part_settings import NO_MOULD, PRESETS, ExportSettings, ShapeSettings
from skull_rearrange.settings import CompleteSettings

OTHER_FILES = (
    ("--ct", "CT", "the mask's own CT, to show where the part lies inside soft tissue"),
    ("--flap", "POINTS", "a Slicer point list: the flap or old implant at each point is resected"),
    ("--lesion", "MASK", "a painted lesion: the bone over it is resected, with --margin-mm"),
    ("--earlier-skull", "SKULL", "the patient's mask or CT from before surgery, for the contour"),
    ("--template", "SKULL", "a skull whose bone --refine hash or kdtree copies from"),
    ("--weights", "FILE", "an .npz from skull-rearrange-train, in place of the built-in one"),
)
REPEATED = (
    ("--segment", str, "NAME", "the skull's segment, by name, pattern or value"),
    ("--lesion-segment", str, "NAME", "the lesion's segment, by name, pattern or value"),
    ("--resect", Path, "OUTLINE", "a Slicer closed curve (.mrk.json): all that it rings comes out"),
    ("--trim", Path, "CURVE", "a Slicer closed curve (.mrk.json) along which the part is cut"),
    ("--screws", Path, "POINTS", "a Slicer point list, in place of the proposed screws"),
    ("--handles", Path, "POINTS", "a Slicer point list: the outer face is drawn to each point"),
    ("--keep-away", Path, "CURVE", "a Slicer open curve along a shunt or a muscle"),
    ("--fill-gap", int, "N", "also make a part for this small gap, as an earlier run lists it"),
)
ONE_PATIENTS = (  # the arguments that no two cases share
    *("case_id", "ct", "trim", "fill_gap", "resect", "flap", "lesion", "earlier_skull"),
    *("screws", "handles", "keep_away"),
)


def make_parser() -> Parser:
    """The command's arguments. Each setting of each stage gets a flag."""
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
        help="a mask, a segmentation, a folder of masks, a closed surface (STL, PLY or OBJ), or "
        "a head CT as an image file, or as DICOM in a folder or a zip",
    )
    parser.add_argument("--sample", action="store_true", help="repair the built-in skull")
    add_series(parser)
    add_cohort(parser, "skull")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, metavar="DIR", help="the folder for the result"
    )
    parser.add_argument(
        "--preset",
        choices=list(PRESETS),
        help="a material's thickness, clearance, holes and fixation; other flags override it",
    )
    for stage in STAGES:
        add_settings(parser, stage.settings, stage.title)
    add_settings(parser, ExportSettings, "the files")
    group = parser.add_argument_group("other inputs")
    for flag, metavar, text in OTHER_FILES:
        parser.add_argument(flag, group=group, type=Path, metavar=metavar, help=text)
    for flag, kind, metavar, text in REPEATED:
        listed = {"action": "append", "default": [], "help": f"{text}; may be repeated"}
        parser.add_argument(flag, group=group, type=kind, metavar=metavar, **listed)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command on `argv`, or on the process's own arguments, and return its exit status."""
    parser = make_parser()

    def start(arguments: argparse.Namespace) -> int:
        if not arguments.cohort:
            return _run(arguments).status
        for name in ONE_PATIENTS:
            if getattr(arguments, name):
                raise InputError(f"--{name.replace('_', '-')} belongs in the cohort's table.")
        _stage_settings(arguments)  # a bad one is refused before the first case
        return run_cases(parser, arguments, _run_case)

    return run_command(parser, start, argv)


def _run_case(arguments: argparse.Namespace, name: str) -> Outcome:
    arguments.case_id = arguments.case_id or name  # or every patient's part has one name
    return _run(arguments)


def _stage_settings(arguments: argparse.Namespace) -> list[Settings]:
    preset = PRESETS.get(arguments.preset, {})
    if arguments.engrave:
        preset = {**preset, "label": arguments.case_id or ""}
    return [settings_from(arguments, stage.settings, preset) for stage in STAGES]


def _run(arguments: argparse.Namespace) -> Outcome:
    report = run_with_bar(_job(arguments))
    _print_report(report, arguments.output)
    messages = [*report["failures"], *report["warnings"]]
    return Outcome(report["passed"], messages, _summary_figures(report))


def _print_report(report: dict[str, Any], folder: Path) -> None:
    for implant in report["implants"]:
        area_cm2 = implant["defect_area_mm2"] / 100
        print(f"{folder / implant['file']}: {implant['side']}, {area_cm2:.1f} sq cm")
        for other_print in implant["extras"]:
            print(folder / other_print["file"])
    for resection in report["resections"]:
        print(
            f"{folder / resection['guide']['file']}: for a cut of {resection['length_mm']:.0f} mm"
        )
    if report["passed"] and not report["implants"]:
        print("No defect was found.")
    if report["to_remove_mm3"]:
        volume_ml = report["to_remove_mm3"] / 1000
        print(f"{folder / 'to-remove.nrrd'}: {volume_ml:.2f} ml of bone or metal must come out")
    for gap in report["small_gaps"]:
        number, place = gap["number"], ", ".join(f"{mm:.0f}" for mm in gap["centre"])
        print(
            f"Small gap {number}: {gap['side']}, {gap['defect_area_mm2']:.0f} sq mm, at LPS "
            f"({place}). Add --fill-gap {number} to fill it."
        )
    for kind, key in (("Warning", "warnings"), ("FAILED", "failures")):
        for message in report[key]:
            print(f"{kind}: {message}", file=sys.stderr)
    print(f"Look at {folder / 'preview.png'} and {folder / 'report.pdf'}")


def _summary_figures(report: dict[str, Any]) -> dict[str, str | float]:
    """A case's columns in a cohort's summary."""
    implants = report["implants"]
    return {
        "implants": len(implants),
        "files": "; ".join(implant["file"] for implant in implants),
        "sides": "; ".join(implant["side"] for implant in implants),
        **{
            key: round(float(sum(implant[key] for implant in implants)), 1)
            for key in ("defect_area_mm2", "part_volume_mm3", "to_remove_mm3")
        },
        "small_gaps": len(report["small_gaps"]),
    }


def _job(arguments: argparse.Namespace) -> Job[dict[str, Any]]:
    if arguments.sample == bool(arguments.skull):
        raise InputError("Give either a SKULL, --sample or --cohort.")
    if arguments.lesion_segment and not arguments.lesion:
        raise InputError("--lesion-segment needs --lesion.")
    settings = _stage_settings(arguments)
    export = settings_from(arguments, ExportSettings, PRESETS.get(arguments.preset))
    if export.mould and any(isinstance(s, ShapeSettings) and s.is_onlay for s in settings):
        raise InputError(NO_MOULD)
    check_result_folder(arguments.output)
    check_inputs_kept(input_paths(arguments), arguments.output)

    yield Progress("Reading", 0)
    # Imports keep one core busy, so each stretch of them runs beside work that needs no Python.
    from skull_rearrange.completion.sample import sample_skull
    from skull_rearrange.completion.weights import shipped_weights
    from skull_rearrange.files.skulls import read_lesion, read_skull

    beside, choice = ThreadPoolExecutor(1), (arguments.skull, arguments.segment, arguments.series)
    skull = beside.submit(sample_skull) if arguments.sample else beside.submit(read_skull, *choice)
    weights = beside.submit(shipped_weights)
    from skull_rearrange.completion.prepared import prepare

    if not arguments.weights:  # an error there is raised again by the pipeline
        beside.submit(prepare, weights.result(), settings_from(arguments, CompleteSettings))
    from skull_rearrange.files.part_edits import read_edits
    from skull_rearrange.files.requests import read_request
    from skull_rearrange.files.results import write_results
    from skull_rearrange.jobs.pipeline import Pipeline

    request = read_request(
        settings,
        skull=skull.result(),
        weights=arguments.weights,
        template=arguments.template,
        fill_gaps=arguments.fill_gap,
        trims=arguments.trim,
        edits=read_edits(arguments.screws, arguments.handles, arguments.keep_away),
        ct=arguments.ct,
        outlines=arguments.resect,
        lesion=arguments.lesion and read_lesion(arguments.lesion, arguments.lesion_segment),
        earlier_skull=arguments.earlier_skull,
        flaps=arguments.flap or (),
    )
    designing = Pipeline().run(request)
    del skull, request  # so that the pipeline can free the scan

    start = time.perf_counter()
    design = yield from portion(designing, 0.2, 0.85)
    seconds = {"design": time.perf_counter() - start}
    yield Progress("Writing", 0.85)
    return write_results(design, arguments.output, export, seconds)
