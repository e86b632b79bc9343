"""The library: design implants for a skull, change them, and save them.

design = design_implants("skull.nii.gz")
save(reshape(design, shape=ShapeSettings(clearance_mm=0.8)), "results")
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from neural_anatomy.files.volumes import read_scan
from neural_anatomy.progress import Progress, drain
from skull_rearrange.checks.design import Design
from skull_rearrange.files.part_edits import read_edits
from skull_rearrange.files.requests import Curve, Image, Points, read_request
from skull_rearrange.files.results import write_results
from skull_rearrange.files.skulls import read_skull
from skull_rearrange.implant.part_edits import NO_EDITS, PartEdits
from skull_rearrange.jobs.pipeline import Pipeline, with_todays_checks
from skull_rearrange.part_settings import ExportSettings, ShapeSettings
from skull_rearrange.settings import (
    BoneSettings,
    CompleteSettings,
    ContourSettings,
    RefineSettings,
    ResectSettings,
)

__all__ = [
    "PartEdits",
    "design_implants",
    "propose_outlines",
    "read_edits",
    "read_scan",
    "read_skull",
    "reshape",
    "save",
]


def design_implants(
    skull: Image,
    *,
    bone: BoneSettings | None = None,
    resect: ResectSettings | None = None,
    complete: CompleteSettings | None = None,
    refine: RefineSettings | None = None,
    contour: ContourSettings | None = None,
    shape: ShapeSettings | None = None,
    outlines: Sequence[Curve] = (),
    lesion: Image | None = None,
    flaps: Points = (),
    earlier_skull: Image | None = None,
    trims: Sequence[Curve] = (),
    edits: PartEdits = NO_EDITS,
    fill_gaps: Sequence[int] = (),
    ct: Image | None = None,
    template: Image | None = None,
    weights: str | Path | None = None,
    on_progress: Callable[[Progress], object] | None = None,
) -> Design:
    """Find a skull's defects, and make a checked part for each.

    Args:
        skull: A mask, a segmentation, a closed surface or a head CT, as a path or a `Volume`.
        bone: A CT's threshold, and whether the scan's header is known to be right.
        resect: The margin around a lesion, and the saw's width.
        complete: Where the networks run.
        refine: How the coarse skull reaches full resolution.
        contour: What the outer face follows.
        shape: The parts' clearance, thickness, contour, holes and fixation.
        trims: Closed curves along which the parts are cut: Slicer markups files, or LPS points
            (n, 3) in millimetres.
        outlines: Closed curves on the vault, given likewise. All that they ring is resected.
        lesion: A mask on any grid. The bone over it is resected, with a margin.
        flaps: LPS points (n, 3), or a Slicer point list. The flap or implant at each is resected.
        earlier_skull: The patient's skull before surgery, given as `skull` is. It is registered.
        edits: Screws, handles and curves to keep away from. `read_edits` reads them from files.
        fill_gaps: The small gaps that get a part too, by their numbers in an earlier report.
        ct: The mask's own CT, to show where a part lies inside soft tissue.
        template: The skull that the hash and kdtree refiners copy from.
        weights: An .npz from `skull-rearrange-train`, in place of the built-in one.
        on_progress: Called at each step.

    Returns:
        The missing bone, and the parts with their checks. See its `failures` before using them.

    Raises:
        InputError: An input cannot be read, or is no skull.
    """
    request = read_request(
        [
            bone or BoneSettings(),
            resect or ResectSettings(),
            complete or CompleteSettings(),
            refine or RefineSettings(),
            contour or ContourSettings(),
            shape or ShapeSettings(),
        ],
        skull=skull,
        weights=weights,
        template=template,
        fill_gaps=fill_gaps,
        outlines=outlines,
        lesion=lesion,
        flaps=flaps,
        earlier_skull=earlier_skull,
        trims=trims,
        edits=edits,
        ct=ct,
    )
    return drain(Pipeline().run(request), on_progress)


def propose_outlines(
    skull: Image,
    *,
    lesion: Image | None = None,
    flaps: Points = (),
    bone: BoneSettings | None = None,
    resect: ResectSettings | None = None,
) -> list[np.ndarray]:
    """The outlines that `design_implants` would resect for these arguments, to look at or edit.

    Returns:
        Closed curves of LPS points (n, 3), about 6 mm apart: the lesion's, then each flap's.
    """
    settings = [bone or BoneSettings(), resect or ResectSettings()]
    return drain(
        Pipeline().outlines(read_request(settings, skull=skull, lesion=lesion, flaps=flaps))
    )


def reshape(
    design: Design,
    *,
    shape: ShapeSettings | None = None,
    missing_bone: Image | None = None,
    trims: Sequence[Curve] | None = None,
    edits: PartEdits | None = None,
    fill_gaps: Sequence[int] = (),
    ct: Image | None = None,
) -> Design:
    """Make the parts again without completing the skull again. What is not given is kept.

    Args:
        design: The earlier design, which is not changed.
        missing_bone: A corrected mask of the missing bone, on any grid. Each island of it
            outside the bone becomes a defect.
        shape, trims, edits, fill_gaps, ct: As for `design_implants`. `trims=[]` undoes the
            trimming, and `edits=PartEdits()` the edits.
    """
    request = read_request(
        [shape or design.settings],
        design.provenance,
        missing_bone=missing_bone,
        fill_gaps=fill_gaps,
        trims=design.trims if trims is None else trims,
        edits=edits or design.edits,
        ct=ct,
    )
    return drain(Pipeline().run(request, design))


def save(design: Design, folder: str | Path, **export: Any) -> dict[str, Any]:
    """Write the files that the command writes, whole or not at all.

    A design that an earlier release stored gets today's checks first.

    Args:
        design: The design to write.
        folder: Made if it is absent. An earlier result in it is replaced.
        **export: The fields of `ExportSettings`, such as `case_id`, `mould` and `bone_print`.

    Returns:
        The report, as in report.json.
    """
    return write_results(with_todays_checks(design), folder, ExportSettings(**export))
