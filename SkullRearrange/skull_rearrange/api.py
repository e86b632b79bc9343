"""The library: design implants for a skull, change them, and save them.

design = design_implants("skull.nii.gz")
save(reshape(design, shape=ShapeSettings(clearance_mm=0.8)), "results")
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from neural_anatomy.core.volume import Volume
from neural_anatomy.files.volumes import read_scan
from neural_anatomy.progress import Progress, drain
from skull_rearrange.core.part import Design
from skull_rearrange.files.results import write_results
from skull_rearrange.jobs.design import design_parts
from skull_rearrange.jobs.edits import with_missing_bone
from skull_rearrange.part_settings import ExportSettings, ShapeSettings
from skull_rearrange.settings import CompleteSettings, RefineSettings


def design_implants(
    skull: Volume | str | Path,
    *,
    complete: CompleteSettings | None = None,
    refine: RefineSettings | None = None,
    shape: ShapeSettings | None = None,
    on_progress: Callable[[Progress], object] | None = None,
) -> Design:
    """Find a skull's defects and make a checked part for each. Raises InputError for bad input."""
    from skull_rearrange.jobs.pipeline import repair_and_design  # the only use of torch here

    settings = complete or CompleteSettings(), refine or RefineSettings(), shape or ShapeSettings()
    return drain(repair_and_design(_volume(skull), *settings), on_progress)


def reshape(
    design: Design,
    *,
    shape: ShapeSettings | None = None,
    missing_bone: Volume | str | Path | None = None,
) -> Design:
    """Make the parts again, with other settings or from a corrected mask on any grid."""
    repair = design.repair
    if missing_bone is not None:
        repair = with_missing_bone(repair, _volume(missing_bone))
    return drain(design_parts(repair, shape or design.settings))


def save(design: Design, folder: str | Path, *, case_id: str = "") -> dict[str, Any]:
    """Write the files that the command writes, and return the report."""
    return write_results(design, folder, ExportSettings(case_id))


def _volume(source: Volume | str | Path) -> Volume:
    return source if isinstance(source, Volume) else read_scan(source)
