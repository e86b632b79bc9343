"""The library: design implants for a skull, change them, and save them.

design = design_implants("skull.nii.gz")
save(reshape(design, shape=ShapeSettings(clearance_mm=0.8)), "results")
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from neural_anatomy.core.volume import Volume, check_scan
from neural_anatomy.files.volumes import read_scan
from neural_anatomy.progress import Progress, drain
from skull_rearrange.bone.soft_tissue import soft_tissue_of
from skull_rearrange.checks.design import Design
from skull_rearrange.completion.edits import with_missing_bone, with_small_gaps
from skull_rearrange.files.inputs import read_closed_curves, read_weights
from skull_rearrange.files.results import write_results
from skull_rearrange.files.skulls import read_skull, with_notes
from skull_rearrange.jobs.design import design_parts
from skull_rearrange.part_settings import ExportSettings, ShapeSettings
from skull_rearrange.settings import CompleteSettings, RefineSettings

__all__ = ["design_implants", "read_scan", "read_skull", "reshape", "save"]

Source = Volume | str | Path
Curve = np.ndarray | str | Path  # LPS points along a closed curve, or a Slicer markups file


def design_implants(
    skull: Source,
    *,
    complete: CompleteSettings | None = None,
    refine: RefineSettings | None = None,
    shape: ShapeSettings | None = None,
    trims: Sequence[Curve] = (),
    fill_gaps: Sequence[int] = (),
    ct: Source | None = None,
    template: Source | None = None,
    weights: str | Path | None = None,
    on_progress: Callable[[Progress], object] | None = None,
) -> Design:
    """Find a skull's defects and make a checked part for each. Raises InputError for bad input."""
    from skull_rearrange.jobs.pipeline import repair_and_design  # the only use of torch here

    skull = _checked(_mask(skull), "The skull")
    job = repair_and_design(
        skull,
        complete or CompleteSettings(),
        refine or RefineSettings(),
        shape or ShapeSettings(),
        trims=_curves(trims),
        fill_gaps=fill_gaps,
        ct=None if ct is None else _volume(ct),
        template=None if template is None else _checked(_mask(template), "The template"),
        weights=None if weights is None else read_weights(weights),
    )
    return with_notes(drain(job, on_progress), skull)


def reshape(
    design: Design,
    *,
    shape: ShapeSettings | None = None,
    missing_bone: Source | None = None,
    trims: Sequence[Curve] | None = None,
    fill_gaps: Sequence[int] = (),
    ct: Source | None = None,
) -> Design:
    """Make the parts again without completing the skull again. What is not given is kept."""
    repair = design.repair
    if missing_bone is not None:
        repair = with_missing_bone(repair, _mask(missing_bone))
    repair = with_small_gaps(repair, fill_gaps)
    curves = design.trims if trims is None else _curves(trims)
    tissue = design.soft_tissue if ct is None else soft_tissue_of(_volume(ct), repair.bone)
    return drain(design_parts(repair, shape or design.settings, curves, tissue))


def save(
    design: Design,
    folder: str | Path,
    *,
    case_id: str = "",
    mould: bool = False,
    bone_print: bool = False,
) -> dict[str, Any]:
    """Write the files that the command writes, and return the report."""
    return write_results(design, folder, ExportSettings(case_id, mould, bone_print))


def _checked(volume: Volume, name: str) -> Volume:
    check_scan(volume, name)
    return volume


def _volume(source: Source) -> Volume:
    return _checked(source, "The CT") if isinstance(source, Volume) else read_scan(source)


def _mask(source: Source) -> Volume:
    return source if isinstance(source, Volume) else read_skull(source)


def _curves(sources: Sequence[Curve]) -> list[np.ndarray]:
    return [
        curve
        for source in sources
        for curve in (read_closed_curves(source) if isinstance(source, str | Path) else [source])
    ]
