"""Targets from whatever a user has: curves, models, segments or clicks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.files.segmentations import IMAGE_ENDING, read_segmentation
from neural_anatomy.progress import Job, Progress
from neural_unfolding.files.targets import read_markups, read_targets
from neural_unfolding.reading_settings import CenterlineSettings
from neural_unfolding.targets.centerlines.tracing import trace_clicks
from neural_unfolding.targets.segments import centerlines_job
from neural_unfolding.targets.target import Target


@dataclass(frozen=True, eq=False)
class Gathered:
    targets: list[Target]
    notes: list[str]
    derived: bool  # whether any curve was found here, rather than given


def bridged_note(names: Sequence[str]) -> str:
    return f"Bridged across a gap, and dashed there: {', '.join(names)}."


def gather_targets(
    volume: Volume,
    paths: Sequence[Path],
    segments: Sequence[str] = (),
    clicks: Sequence[Path] = (),
    settings: CenterlineSettings | None = None,
) -> Job[Gathered]:
    """`segments` chooses among the labelmaps in `paths`. Each markup in `clicks` is traced."""
    labelmaps = [path for path in paths if IMAGE_ENDING.search(path.name)]
    if segments and not labelmaps:
        raise InputError("Segments were chosen, but no target is a labelmap or a segmentation.")
    targets, notes = read_targets(*(path for path in paths if path not in labelmaps)), []
    if labelmaps:
        found = yield from centerlines_job(read_segmentation(*labelmaps), segments, settings)
        targets, notes = targets + found.targets, found.notes
    markups = read_markups(*clicks)
    for done, markup in enumerate(markups):
        yield Progress("Tracing", done / len(markups))
        order = [*range(len(markup.points)), *[0] * (markup.kind == "ClosedCurve")]
        targets.append(trace_clicks(volume, markup.points[order], markup.name))
    if bridged := [target.name for target in targets if target.bridged.any()]:
        notes.append(bridged_note(bridged))
    return Gathered(targets, notes, bool(labelmaps or markups))
