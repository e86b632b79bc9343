"""Sources of targets, from a user's files: curves, models, segments or clicks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.files.markups import TO_LPS, parse_file
from neural_anatomy.files.segmentations import (
    IMAGE_ENDING,
    mask_files,
    mask_name,
    read_segmentation,
)
from neural_unfolding.files.targets import MODELS, read_markups, read_targets
from neural_unfolding.jobs.targets import (
    TargetSource,
    from_clicks,
    from_model,
    from_segments,
    given,
)
from neural_unfolding.reading_settings import CenterlineSettings
from neural_unfolding.targets.rib_names import is_rib


def read_sources(
    volume: Volume,
    paths: Sequence[Path],
    segments: Sequence[str],
    clicks: Sequence[Path],
    settings: CenterlineSettings,
) -> list[TargetSource]:
    """Read the files, and return the sources for `targets_job` to run.

    Args:
        volume: The scan that clicks are traced in.
        paths: Markups, tables of points, centerline models, labelmaps, segmentations, or folders
            of masks.
        segments: Names, patterns or values that choose among the segments in `paths`.
        clicks: Markups files. Each markup is traced to one curve.
        settings: How segments become centerlines.
    """
    labelmaps = [path for path in paths if path.is_dir() or IMAGE_ENDING.search(path.name)]
    if segments and not labelmaps:
        raise InputError("Segments were chosen, but no target is a labelmap or a segmentation.")
    sources = [
        _model_source(path) if path.suffix.lower() in MODELS else given(read_targets(path))
        for path in paths
        if path not in labelmaps
    ]
    if labelmaps:
        files, notes = _worth_reading(labelmaps, segments)
        found = read_segmentation(*files)
        notes += [f"Segments: {note}" for note in found.notes]
        sources.append(from_segments(found, segments, settings, notes))
    return sources + [from_clicks(volume, markup) for markup in read_markups(*clicks)]


def _model_source(path: Path) -> TargetSource:
    from neural_anatomy.files.polydata import read_polydata  # VTK is slow to load

    model, system = parse_file(path, read_polydata)
    try:
        found = yield from from_model(model, path.stem, np.array(TO_LPS[system]))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if not found.targets:
        raise InputError(f"{path} holds no placed points.")
    return found


def _worth_reading(paths: Sequence[Path], terms: Sequence[str]) -> tuple[list[Path], list[str]]:
    """The files, and a note. By default, the other organs in a folder with ribs are not read."""
    files, notes = [], []
    for path in paths:
        own = mask_files(path)
        ribs = [file for file in own if is_rib(mask_name(file))]
        if not terms and 0 < len(ribs) < len(own):
            own, notes = ribs, ["Only the ribs' masks were taken: choose segments to take others."]
        files += own
    return files, notes
