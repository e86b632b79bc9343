"""The files of one result: the masks, the STLs, the preview and the reports."""

import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

from neural_anatomy.core.polylines import resample
from neural_anatomy.core.threads import one_blas_thread
from neural_anatomy.files.folders import result_folder
from neural_anatomy.files.volumes import write_union, write_volume
from skull_rearrange.bone.head_pose import head_figures
from skull_rearrange.bone.outlines import POINT_SPACING_MM
from skull_rearrange.checks.design import Design, Implant
from skull_rearrange.checks.prints import Print, bone_print, mould
from skull_rearrange.completion.edits import open_gaps
from skull_rearrange.files import removal
from skull_rearrange.files.figures import defect_figures, implant_figures, resection_figures
from skull_rearrange.files.glb import write_glb
from skull_rearrange.files.outlines import write_outlines
from skull_rearrange.files.page import write_pages
from skull_rearrange.files.part_edits import write_screws
from skull_rearrange.files.preview import SharedPictures, draw_preview
from skull_rearrange.files.stl import write_stl
from skull_rearrange.implant.decimation import mesh_for_export
from skull_rearrange.part_settings import ExportSettings

PREVIEW = "preview.png"
PAGE = "report.pdf"
MODEL = "plan.glb"
OWN_INPUTS = ("weights", "template")  # listed among the settings, where the user gave them


@one_blas_thread()
def write_results(
    design: Design,
    folder: str | Path,
    export: ExportSettings,
    seconds: Mapping[str, float] | None = None,
) -> dict[str, Any]:
    """Write a design's files, whole or not at all.

    Args:
        design: The design to write.
        folder: Made if it is absent. An earlier result in it is replaced.
        export: The case ID, and what to print beside the implants.
        seconds: How long the work took, by name. It is only recorded.

    Returns:
        The report, as in report.json.
    """
    repair, provenance = design.repair, design.provenance
    settings = {**provenance.settings, **asdict(design.settings), "trim_curves": len(design.trims)}
    settings |= {name: "the user's" for name in OWN_INPUTS if name in provenance.fingerprints}
    with_parts = {number for implant in design.implants for number in implant.closes}
    report: dict[str, Any] = {
        "tool": "skull-rearrange",
        "case_id": export.case_id,
        "passed": False,
        "failures": design.failures,
        "warnings": design.warnings,
        "head": head_figures(repair.lps_to_head),
        "defects": [
            {"number": number, "has_part": number in with_parts, **defect_figures(defect)}
            for number, defect in enumerate(repair.defects, 1)
        ],
        "implants": [],
        "resections": [],
        "small_gaps": [
            {"number": number, **defect_figures(gap)} for number, gap in open_gaps(repair).items()
        ],
        "to_remove_mm3": removal.removal_mm3(design),
        "set_aside_mm3": {
            kind: len(points) * repair.bone.voxel_mm3
            for kind, points in removal.set_aside(repair).items()
        },
        "settings": settings,
        "provenance": provenance.summary(),
        "device": repair.device,
        "seconds": dict(seconds or {}),
    }
    with result_folder(folder, report) as staging, ThreadPoolExecutor(1) as beside:
        shared = beside.submit(SharedPictures.of, design)
        masks = beside.submit(_write_masks, design, staging)
        for implant in design.implants:
            _write_implant(design, implant, export, staging, report)
        _write_resections(design, export, staging, report)
        write_screws(design, staging)
        report["passed"] = not report["failures"]
        write_glb(design, staging / MODEL)
        preview = draw_preview(design, shared.result(), export.case_id)
        saved = beside.submit(preview.save, staging / PREVIEW, compress_level=3)
        write_pages(design, shared.result(), report, staging / PAGE)
        masks.result()
        saved.result()
    return report


def _write_masks(design: Design, folder: Path) -> None:
    repair, to_remove = design.repair, removal.to_remove(design)
    write_volume(repair.missing_bone, folder / "missing-bone.nrrd")
    write_union([repair.bone, repair.missing_bone], folder / "completed-skull.nrrd")
    write_volume(removal.mask_of(to_remove, repair.bone), folder / "to-remove.nrrd")


def _write_implant(
    design: Design, implant: Implant, export: ExportSettings, folder: Path, report: dict[str, Any]
) -> None:
    name = _file_name(export, "implant", implant.number, design.passes(implant))
    write_stl(mesh_for_export(implant.part), folder / name)
    entry = {"file": name, **implant_figures(design, implant), "extras": []}
    report["implants"].append(entry)
    for solid in _other_prints(design, implant, export):
        faults = [check.message for check in solid.checks if not check.passed]
        report["failures"] += tuple(f"{solid.name} {implant.number}: {fault}" for fault in faults)
        # A mould casts the part's faults, while the bone is sound whatever the part is like.
        passed = not faults and (solid.name == "bone" or design.passes(implant))
        name = _file_name(export, solid.name, implant.number, passed)
        write_stl(solid.mesh, folder / name)
        checks = [asdict(check) for check in solid.checks]
        entry["extras"].append({"file": name, "passed": passed, "checks": checks})


def _write_resections(
    design: Design, export: ExportSettings, folder: Path, report: dict[str, Any]
) -> None:
    resections = design.repair.set_aside.resections
    for resection, guide in zip(resections, design.guides, strict=True):
        # A sound guide must not be used either, if there is no sound part for its opening.
        passed = not design.failures
        name = _file_name(export, "guide", guide.number, passed)
        write_stl(guide.mesh, folder / name)
        entry = {"file": name, "passed": passed, "checks": list(map(asdict, guide.checks))}
        figures = resection_figures(resection)
        report["resections"].append({"number": guide.number, **figures, "guide": entry})
    if resections:
        outlines = [resample(one.cut.outline, POINT_SPACING_MM)[:-1] for one in resections]
        write_outlines(outlines, folder / "cuts.mrk.json")


def _other_prints(design: Design, implant: Implant, export: ExportSettings) -> Iterator[Print]:
    """What the user asked to print beside an implant."""
    if export.mould:
        yield from mould(design, implant)
    if export.bone_print and (bone := bone_print(design, implant)):
        yield bone


def _file_name(export: ExportSettings, kind: str, number: int, passed: bool) -> str:
    label = re.sub(r'[\\/:*?"<>|]|^[.\- ]', "_", export.case_id)
    words = (label, kind, str(number), "" if passed else "FAILED")
    return "-".join(word for word in words if word) + ".stl"
