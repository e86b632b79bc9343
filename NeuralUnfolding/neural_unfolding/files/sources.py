"""Sources of targets, from a user's files: curves, models, segments or clicks."""

from collections.abc import Sequence
from pathlib import Path

from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.files.segmentations import IMAGE_ENDING, read_segmentation
from neural_unfolding.files.targets import read_markups, read_targets
from neural_unfolding.jobs.targets import TargetSource, from_clicks, from_segments, given
from neural_unfolding.reading_settings import CenterlineSettings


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
        paths: Markups, tables of points, centerline models, labelmaps or segmentations.
        segments: Names, patterns or values that choose among the segments in `paths`.
        clicks: Markups files. Each markup is traced to one curve.
        settings: How segments become centerlines.
    """
    labelmaps = [path for path in paths if IMAGE_ENDING.search(path.name)]
    if segments and not labelmaps:
        raise InputError("Segments were chosen, but no target is a labelmap or a segmentation.")
    sources = [given(read_targets(*(path for path in paths if path not in labelmaps)))]
    if labelmaps:
        sources.append(from_segments(read_segmentation(*labelmaps), segments, settings))
    return sources + [from_clicks(volume, markup) for markup in read_markups(*clicks)]
