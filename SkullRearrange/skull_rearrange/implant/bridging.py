"""Joining defects that only a strip of bone parts, so that one part spans them."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

from neural_anatomy.core import grids
from neural_anatomy.core.volume import Volume
from skull_rearrange.completion.defects import describe_defect
from skull_rearrange.completion.repair import Defect, Repair

SAMPLE_STRIDE = 7


@dataclass(frozen=True, eq=False)
class JoinedDefect(Defect):
    """Several of a repair's defects as one."""

    numbers: tuple[int, ...] = ()  # of those defects, from 1


_joined: WeakKeyDictionary[Repair, dict[tuple[int, ...], JoinedDefect]] = WeakKeyDictionary()


def defects_to_close(repair: Repair, bridge_mm: float) -> dict[int, Defect]:
    """One defect for each part, by the number of the first of the repair's that it holds.

    Defects that come within `bridge_mm` of each other are joined. With 0, none are.
    """
    if not bridge_mm or len(repair.defects) < 2:
        return dict(enumerate(repair.defects, 1))
    lost = [each.missing.centres(each.missing.voxels > 0.5) for each in repair.defects]
    trees = [cKDTree(points[::SAMPLE_STRIDE]) for points in lost]
    near = [
        [
            np.isfinite(one.query(other.data, distance_upper_bound=bridge_mm)[0]).any()
            for other in trees
        ]
        for one in trees
    ]
    groups = sparse.csgraph.connected_components(np.array(near), directed=False)[1]
    known, found = _joined.setdefault(repair, {}), {}
    for group in np.unique(groups):
        numbers = tuple((np.flatnonzero(groups == group) + 1).tolist())
        if len(numbers) > 1 and numbers not in known:
            known[numbers] = _join(repair, numbers)
        found[numbers[0]] = known.get(numbers, repair.defects[numbers[0] - 1])
    return found


def _join(repair: Repair, numbers: tuple[int, ...]) -> JoinedDefect:
    defects = [repair.defects[number - 1] for number in numbers]

    def union(volumes: list[Volume]) -> Volume:
        first, corners = volumes[0], np.vstack([grids.corners(each) for each in volumes])
        ijk = first.to_ijk(corners)
        low, shift = np.floor(ijk.min(0)), np.eye(4)
        shift[:3, 3] = low
        grid = grids.empty_grid((ijk.max(0) - low + 2).astype(int)[::-1], first.ijk_to_lps @ shift)
        return grid.with_voxels(np.max([grids.resample(each, grid).voxels for each in volumes], 0))

    bands = [each.uncertainty for each in defects if each.uncertainty]
    whole = describe_defect(
        union([each.missing for each in defects]),
        union([each.completed for each in defects]),
        repair.lps_to_head,
        union(bands) if bands else None,
    )
    return JoinedDefect(**vars(whole), numbers=numbers)
