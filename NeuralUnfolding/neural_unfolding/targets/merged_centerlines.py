"""Merging VMTK's centerlines, which each run from the inlet to one outlet and so overlap."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from neural_anatomy.core.polylines import resample, step_lengths
from neural_unfolding.targets.target import Target

SHARED_RADII = 0.3  # lines closer than this run in one vessel
ASSUMED_RADIUS = 0.01  # of the longest line, where the model gives none


def merge_centerlines(
    name: str, lines: Sequence[np.ndarray], radii: Sequence[np.ndarray] | None = None
) -> list[Target]:
    """Keep the longest line, and the parts of the others that leave it.

    Args:
        name: Of the targets, which are numbered if there are several.
        lines: Polylines (n, 3) in LPS mm.
        radii: For each line, the vessel's radius (n,) in mm.

    Returns:
        Curves that each start on their parent.
    """
    lengths = np.array([step_lengths(line).sum() for line in lines])
    curves: list[np.ndarray] = []
    dense: list[np.ndarray] = []
    for index in np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]:
        line = lines[index]
        radius = radii[index] if radii else np.full(len(line), ASSUMED_RADIUS * lengths.max())
        parts = [line]
        if curves:
            known = np.concatenate(dense)
            gaps, nearest = cKDTree(known, balanced_tree=False).query(line)
            parts = []
            for (run,) in ndimage.find_objects(ndimage.label(gaps > SHARED_RADII * radius)[0]):
                before = known[nearest[max(run.start - 1, 0) : run.start]]
                after = known[nearest[run.stop : run.stop + 1]]
                if (gaps[run] > radius[run]).any() or not len(before) or not len(after):
                    parts.append(np.r_[before, line[run], after])
        curves += parts
        spacing = max(SHARED_RADII * float(np.median(radius)) / 2, lengths[index] / 20_000)
        dense += [resample(part, spacing) for part in parts]
    return [
        Target(f"{name} {number}" if len(curves) > 1 else name, curve)
        for number, curve in enumerate(curves, start=1)
    ]
