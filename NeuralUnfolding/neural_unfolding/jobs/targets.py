"""The pipeline's first stage: targets from any mix of sources.

A source is a job that returns targets and notes. `files.sources` makes sources from files, and
`scene.finder` from nodes. A new way to find targets is one more function here.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neural_anatomy.core.segmentation import Segmentation
from neural_anatomy.core.volume import Volume
from neural_anatomy.progress import Job, Progress, portion
from neural_unfolding.quality.review import listed
from neural_unfolding.reading_settings import CenterlineSettings
from neural_unfolding.targets.centerlines.tracing import trace_clicks
from neural_unfolding.targets.markups import Markup
from neural_unfolding.targets.ribcage.finding import find_ribs_job
from neural_unfolding.targets.segments import centerlines_job
from neural_unfolding.targets.surfaces.vault import find_vault, vault_notes
from neural_unfolding.targets.target import Target, check_targets


@dataclass(frozen=True, eq=False)
class FoundTargets:
    targets: list[Target]
    notes: Sequence[str] = ()  # what was assumed or left out
    derived: bool = True  # whether any was found here, and not given by the user


TargetSource = Job[FoundTargets]


def given(targets: Sequence[Target]) -> TargetSource:
    """Curves and point lists that the user already has."""
    yield Progress("Reading the targets", 0.0)
    return FoundTargets(list(targets), derived=False)


def from_segments(
    segmentation: Segmentation,
    terms: Sequence[str],
    settings: CenterlineSettings,
    notes: Sequence[str] = (),
) -> TargetSource:
    """Centerlines of the segments that `terms` name. `notes` say how the segments were read."""
    found = yield from centerlines_job(segmentation, terms, settings)
    return FoundTargets(found.targets, [*notes, *found.notes])


def from_model(model: Any, name: str, to_lps: np.ndarray) -> TargetSource:
    """The merged centerlines of a vtkPolyData, or its surface. `to_lps` is each axis's sign."""
    yield Progress("Reading the model", 0.0)
    from neural_unfolding.targets.models import model_targets  # VTK is slow to load
    from neural_unfolding.targets.surfaces.models import is_surface_model, surface_model_targets

    if is_surface_model(model):
        return FoundTargets(*surface_model_targets(model, name, to_lps))
    return FoundTargets(model_targets(model, name, to_lps), derived=False)


def from_clicks(volume: Volume, clicks: Markup) -> TargetSource:
    """The curve traced through a markup's points in their order, and back if it is closed."""
    yield Progress("Tracing", 0.0)
    points = clicks.points
    if clicks.kind == "ClosedCurve":
        points = np.r_[points, points[:1]]
    return FoundTargets([trace_clicks(volume, points, clicks.name)])


def from_ribs(volume: Volume) -> TargetSource:
    """The spine and the numbered ribs of a bare CT."""
    ribs = yield from find_ribs_job(volume)
    return FoundTargets(ribs.targets, ribs.notes)


def from_skull(volume: Volume) -> TargetSource:
    """The vault of a bare CT, as a surface for each of its standard views."""
    yield Progress("Finding the skull", 0.0)
    return FoundTargets(list(find_vault(volume)), vault_notes(volume))


# What can be found in a scan with no other input, by the names that --find takes.
FINDERS = {"ribs": from_ribs, "skull": from_skull}


def targets_job(sources: Sequence[TargetSource]) -> Job[FoundTargets]:
    """Run each source in turn, and check that one sheet can take all of their targets."""
    parts = []
    for index, source in enumerate(sources):
        part = yield from portion(source, index / len(sources), (index + 1) / len(sources))
        parts.append(part)
    targets = [target for part in parts for target in part.targets]
    check_targets(targets)
    notes = [note for part in parts for note in part.notes]
    return FoundTargets(targets, notes, any(part.derived for part in parts))


def bridge_notes(names: Sequence[str]) -> list[str]:
    """The note that names the curves which span a gap, if there are any."""
    return [f"Bridged across a gap, and dashed there: {listed(names)}."] if names else []
