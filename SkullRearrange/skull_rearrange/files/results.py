"""The files of one result: the mask, an STL for each part, the preview and the report."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from neural_anatomy.files.folders import result_folder
from neural_anatomy.files.volumes import write_volume
from neural_anatomy.settings import Settings
from skull_rearrange.core.part import Design, Implant
from skull_rearrange.core.repair import Defect
from skull_rearrange.files.preview import draw_preview
from skull_rearrange.files.stl import write_stl
from skull_rearrange.part_settings import ExportSettings

PREVIEW = "preview.png"


def write_results(
    design: Design,
    folder: str | Path,
    export: ExportSettings,
    earlier_settings: Sequence[Settings] = (),
    seconds: Mapping[str, float] | None = None,
) -> dict[str, Any]:
    """Write the result whole or not at all, and return its report.

    `earlier_settings` and `seconds` are only recorded: those of the stages that made the design.
    """
    settings = (*earlier_settings, design.settings)
    report = {
        "tool": "skull-rearrange",
        "case_id": export.case_id,
        "passed": not design.failures,
        "failures": design.failures,
        "warnings": design.repair.warnings,
        "implants": [_describe(design, implant, export) for implant in design.implants],
        "small_gaps": [_describe_defect(gap) for gap in design.repair.small_gaps],
        "settings": {name: value for stage in settings for name, value in asdict(stage).items()},
        "device": design.repair.device,
        "seconds": dict(seconds or {}),
    }
    with result_folder(folder, report) as staging:
        write_volume(design.repair.missing_bone, staging / "missing-bone.nrrd")
        for implant in design.implants:
            write_stl(implant.part.mesh, staging / part_file_name(design, implant, export))
        draw_preview(design, export.case_id).save(staging / PREVIEW, compress_level=3)
    return report


def part_file_name(design: Design, implant: Implant, export: ExportSettings) -> str:
    label = re.sub(r'[\\/:*?"<>|]|^[.\- ]', "_", export.case_id)
    words = (label, "implant", str(implant.number), "" if design.passes(implant) else "FAILED")
    return "-".join(word for word in words if word) + ".stl"


def _describe_defect(defect: Defect) -> dict[str, Any]:
    return {
        "side": defect.side,
        "defect_area_mm2": defect.area_mm2,
        "defect_volume_mm3": defect.volume_mm3,
    }


def _describe(design: Design, implant: Implant, export: ExportSettings) -> dict[str, Any]:
    part = implant.part
    return {
        "file": part_file_name(design, implant, export),
        "passed": design.passes(implant),
        "outward": part.outward.tolist(),
        **_describe_defect(implant.defect),
        "part_volume_mm3": part.mesh.volume_mm3(),
        "undercut_mm3": part.undercut_mm3,
        "checks": [asdict(check) for check in implant.checks],
    }
