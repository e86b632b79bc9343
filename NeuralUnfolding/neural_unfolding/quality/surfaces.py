"""How much of each surface its sheets show between them, and where they fail."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import cKDTree

from neural_unfolding.quality.marks import Trace
from neural_unfolding.targets.surfaces.clouds import neighbour_reach, patches
from neural_unfolding.targets.target import Target


def shown_shares(traces: Sequence[Trace]) -> dict[Target, float]:
    """For each surface, the share of its points that some sheet holds, inside the plate.

    Args:
        traces: Those of every sheet, in order. A trace of some of an earlier surface's points is a
            part of that surface, and gets no entry of its own.
    """
    shown: dict[Target, np.ndarray] = {}
    for trace in (trace for trace in traces if trace.target.is_surface):
        holds = ~trace.missed & (not trace.is_astray)
        for surface, so_far in shown.items():
            gaps, same = cKDTree(surface.points).query(trace.points, distance_upper_bound=1e-6)
            if np.isfinite(gaps).all():
                so_far[same] |= holds
                break
        else:
            shown[trace.target] = holds
    return {surface: float(holds.mean()) for surface, holds in shown.items()}


def fault_patches(trace: Trace, fault: str) -> list[np.ndarray]:
    """The indices of each patch of a surface's points that have one of FAULTS."""
    faulty = np.flatnonzero(trace.faults[fault])
    if not len(faulty):
        return []
    return [faulty[patch] for patch in patches(trace.points[faulty], neighbour_reach(trace.points))]
