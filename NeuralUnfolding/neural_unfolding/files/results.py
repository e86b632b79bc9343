"""The result folder, and the saved fit in it."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from neural_anatomy.errors import InputError
from neural_anatomy.files.folders import result_folder
from neural_anatomy.files.markups import parse_file
from neural_anatomy.files.volumes import read_volume, write_volume
from neural_unfolding.files.exports import Filing, export_reading
from neural_unfolding.files.preview import draw_preview
from neural_unfolding.fit.result import Fit
from neural_unfolding.jobs.reading import Reading
from neural_unfolding.jobs.unfolding import Unfolding
from neural_unfolding.quality.marks import FAULTS, Trace
from neural_unfolding.quality.registration import register_warning
from neural_unfolding.quality.surfaces import fault_patches
from neural_unfolding.reformat.flat_image import Raster
from neural_unfolding.settings import ExportSettings

PREVIEW, PICTURE = "preview.png", "flat.png"


def _describe(trace: Trace, raster: Raster) -> dict[str, Any]:
    error, is_surface = trace.length_error, trace.target.is_surface
    share = {"on_sheet_percent": 100 * (1 - trace.missed.mean())} if is_surface else {}
    return {
        "name": trace.target.name,
        "distance_mean_mm": trace.distances.mean(),
        "distance_max_mm": trace.distances.max(),
        "length_error_percent": None if error is None else 100 * error,
        **share,
        "checked_against_scan": trace.appearance is not None,
        "marks": [
            {
                "fault": fault,
                "ends_lps": trace.points[run][[0, -1]].round(3),
                "ends_row_column": raster.to_pixels(trace.uv[run][[0, -1]]).round(1),
            }
            for fault in FAULTS
            for run in (fault_patches(trace, fault) if is_surface else trace.stretches(fault))
        ],
    }


def _describe_sheet(sheet: Unfolding) -> dict[str, Any]:
    review, raster = sheet.review, sheet.image.raster
    return {
        "pixel_mm": raster.pixel,
        "letters": review.letters,
        **({"vault_view": sheet.fit.vault_view} if sheet.fit.vault_view else {}),
        "figures": review.figures,
        "targets": [_describe(trace, raster) for trace in review.traces],
        "signs": [
            {
                "kind": sign.kind,
                "target": sign.name,
                "lps": sign.point.round(3),
                "row_column": raster.to_pixels(sign.uv).round(1),
            }
            for sign in review.signs
        ],
    }


def _write_sheet(sheet: Unfolding, folder: Path, suffix: str) -> None:
    image = sheet.image
    layers = {
        "unfolded": image.values,
        "positions": image.positions,
        "distortion": image.distortion,
    }
    if not image.inside.all():
        layers["outside"] = ~image.inside
    for name, values in layers.items():
        write_volume(image.raster.volume(values), folder / f"{name}{suffix}.nrrd")
    (folder / f"fit{suffix}.json").write_text(json.dumps(sheet.fit.to_stored()), encoding="utf-8")


def _register_warnings(unfolding: Unfolding, reading: Reading) -> list[str]:
    found = (register_warning(reading.volume, one, unfolding.fit.targets) for one in reading.others)
    return [f"Other volume {n}: {warning}" for n, warning in enumerate(found, start=1) if warning]


def write_result(
    unfolding: Unfolding,
    folder: str | Path,
    settings: ExportSettings | None = None,
    reading: Reading | None = None,
    filing: Filing | None = None,
) -> list[str]:
    """Write the result folder: every file, or none. The files of a second sheet end in -2.

    Args:
        unfolding: The result of `unfold` or `apply_fit`.
        folder: A new or empty folder, or an earlier result to replace.
        settings: The grey window of the pictures and of DICOM.
        reading: Adds the labelled picture, with its view, segments, volumes and markups.
        filing: Adds curves, a stack, a mesh or DICOM. It needs a `reading`.

    Returns:
        The report's warnings: the unfolding's, and one for each other volume out of register.
    """
    if filing and not reading:
        raise InputError("Filing needs a Reading, which holds the volume.")
    settings, fit = settings or ExportSettings(), unfolding.fit
    warnings = [*unfolding.warnings, *(_register_warnings(unfolding, reading) if reading else ())]
    report: dict[str, Any] = {
        "settings": asdict(fit.settings) | asdict(unfolding.settings) | asdict(settings),
        "device": fit.device,
        "seconds": unfolding.seconds,
        "whole": not unfolding.broken,
        "warnings": warnings,
        **_describe_sheet(unfolding),
        "further_sheets": [_describe_sheet(sheet) for sheet in unfolding.further],
    }

    def write_sheets() -> None:
        for number, sheet in enumerate(unfolding.sheets, start=1):
            _write_sheet(sheet, new, f"-{number}" if number > 1 else "")
        draw_preview(unfolding, settings).save(new / PREVIEW, compress_level=1)
        report["provenance"] = unfolding.provenance.summary()

    with result_folder(folder, report) as new, ThreadPoolExecutor(1) as beside:
        written = beside.submit(write_sheets)
        if reading:
            filing = filing or Filing()
            report["settings"] |= asdict(reading.view) | asdict(filing.settings)
            report["notes"] = list(reading.notes)
            report["markups"] = export_reading(unfolding, reading, filing, settings, new)
        written.result()
    return warnings


def read_fit(path: str | Path) -> Fit:
    """Read the fit.json of an earlier result."""
    return parse_file(path, _fit)


def _fit(path: Path) -> Fit:
    try:
        stored = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError("it is damaged, or is not the fit.json of a result.") from error
    return Fit.from_stored(stored)


def check_same_image(unfolding: Unfolding, spin: float, fit_path: Path) -> None:
    """Refuse flat markups if `unfolding` has other pixels than the result at `fit_path` had."""
    earlier = fit_path.with_name(fit_path.stem.replace("fit", "positions", 1) + ".nrrd")
    old, new = read_volume(earlier).voxels[0], unfolding.image.positions
    report = parse_file(
        fit_path.with_name("report.json"), lambda path: json.loads(path.read_bytes())
    )
    same_pixels = old.shape == new.shape and np.allclose(old, new, rtol=0, atol=0.01)
    if not same_pixels or report["settings"].get("spin", 0) != spin:
        raise InputError(
            f"The flat markups were placed on other pixels than these, going by {earlier}: "
            "give the pixel, margin and spin of that result, and no other view."
        )
