"""The files of one result: the masks, the STLs, the preview and the reports."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from neural_anatomy.files.folders import result_folder
from neural_anatomy.files.volumes import write_union, write_volume
from neural_anatomy.settings import Settings
from skull_rearrange.checks.design import Design, Implant
from skull_rearrange.checks.prints import Print, bone_print, mould
from skull_rearrange.completion.edits import open_gaps
from skull_rearrange.files.figures import defect_figures, implant_figures
from skull_rearrange.files.page import write_pages
from skull_rearrange.files.preview import Pictures, draw_preview
from skull_rearrange.files.stl import write_stl
from skull_rearrange.implant.decimation import mesh_for_export
from skull_rearrange.part_settings import ExportSettings

PREVIEW = "preview.png"
PAGE = "report.pdf"


def write_results(
    design: Design,
    folder: str | Path,
    export: ExportSettings,
    earlier_settings: Sequence[Settings] = (),
    seconds: Mapping[str, float] | None = None,
    sources: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """Write the result whole or not at all, and return its report.

    The last three are only recorded: the settings and times of the stages that made the design,
    and a word on each other input that they took, which must not be its path.
    """
    repair, stages = design.repair, (*earlier_settings, design.settings)
    settings = {name: value for stage in stages for name, value in asdict(stage).items()}
    report: dict[str, Any] = {
        "tool": "skull-rearrange",
        "case_id": export.case_id,
        "passed": False,
        "failures": design.failures,
        "warnings": design.warnings,
        "implants": [],
        "small_gaps": [
            {"number": number, **defect_figures(gap)} for number, gap in open_gaps(repair).items()
        ],
        "settings": {**settings, "trim_curves": len(design.trims), **(sources or {})},
        "device": repair.device,
        "seconds": dict(seconds or {}),
    }
    with result_folder(folder, report) as staging:
        write_volume(repair.missing_bone, staging / "missing-bone.nrrd")
        write_union([repair.bone, repair.missing_bone], staging / "completed-skull.nrrd")
        for implant in design.implants:
            _write_implant(design, implant, export, staging, report)
        report["passed"] = not report["failures"]
        pictures = Pictures.of(design)
        draw_preview(design, pictures, export.case_id).save(staging / PREVIEW, compress_level=3)
        write_pages(design, pictures, report, staging / PAGE)
    return report


def _write_implant(
    design: Design, implant: Implant, export: ExportSettings, folder: Path, report: dict[str, Any]
) -> None:
    name = part_file_name(design, implant, export)
    write_stl(mesh_for_export(implant.part), folder / name)
    entry = {"file": name, **implant_figures(design, implant), "extras": []}
    report["implants"].append(entry)
    extras: list[Print | None] = [*mould(design, implant)] if export.mould else []
    extras += [bone_print(design, implant)] if export.bone_print else []
    for extra in filter(None, extras):
        faults = [check.message for check in extra.checks if not check.passed]
        report["failures"] += tuple(f"{extra.name} {implant.number}: {fault}" for fault in faults)
        # A mould casts the part's faults, while the bone is sound whatever the part is like.
        passed = not faults and (extra.name == "bone" or design.passes(implant))
        name = _file_name(export, extra.name, implant.number, passed)
        write_stl(extra.mesh, folder / name)
        checks = [asdict(check) for check in extra.checks]
        entry["extras"].append({"file": name, "passed": passed, "checks": checks})


def part_file_name(design: Design, implant: Implant, export: ExportSettings) -> str:
    return _file_name(export, "implant", implant.number, design.passes(implant))


def _file_name(export: ExportSettings, kind: str, number: int, passed: bool) -> str:
    label = re.sub(r'[\\/:*?"<>|]|^[.\- ]', "_", export.case_id)
    words = (label, kind, str(number), "" if passed else "FAILED")
    return "-".join(word for word in words if word) + ".stl"
