"""Finding the insertion direction that leaves a part with the least undercut."""

import numpy as np

from neural_anatomy.core.volume import Volume
from skull_rearrange.completion.repair import PATH_MM

MAX_TILT = 1.2  # tangent of the largest angle from the first guess: 50 degrees
TILT_COST = 0.01  # in share of points blocked: among free directions, take the most upright
SEARCH_POINTS = 1500
STEPS_MM = np.geomspace(0.5, PATH_MM, 16)


def frame_around(axis: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Right-handed unit rows: along the points' length, along their width, and the axis."""
    flat = points - np.outer(points @ axis, axis)
    across = np.cov(flat.T, bias=True) - np.outer(axis, axis)  # so that the axis never wins
    length = np.linalg.eigh(across)[1][:, -1]
    return np.array([length, np.cross(axis, length), axis])


def meets_bone(bone: Volume, points: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """For each LPS point (n, 3), whether any of the offsets (m, 3) in mm puts it in bone."""
    starts = (bone.to_ijk(points) + 0.5).astype(np.float32)
    steps = (bone.to_ijk(moves) - bone.to_ijk(np.zeros(3))).astype(np.float32)
    i, j, k = (
        (starts[:, axis] + steps[:, axis, None]).astype(np.intp).clip(0, size - 1)
        for axis, size in enumerate(bone.voxels.shape[::-1])
    )
    return (bone.voxels[k, j, i] > 0.5).any(0)


def best_direction(bone: Volume, points: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """The unit vector along which the fewest of a part's LPS points (n, 3) meet bone.

    The search starts straight out from the head's `centre`.
    """
    radial = points.mean(0) - centre
    frame = frame_around(radial / np.linalg.norm(radial), points)

    def direction(tilt: np.ndarray) -> np.ndarray:
        return np.array([*tilt, 1]) @ frame / np.hypot(1, np.linalg.norm(tilt))

    # Undercuts begin at the rim, so the search spends its points there.
    around = np.concatenate([frame, -frame])
    at_rim = meets_bone(bone, points, np.concatenate([2 * around, 4 * around]))
    probes = (points[at_rim] if at_rim.any() else points)[:SEARCH_POINTS]

    def cost(tilt: np.ndarray) -> float:
        blocked = meets_bone(bone, probes, np.outer(STEPS_MM, direction(tilt)))
        return float(blocked.mean() + TILT_COST * tilt @ tilt)

    best = np.zeros(2)
    for step, reach in ((0.3, 4), (0.1, 2), (0.03, 2)):
        tilts = best + step * (np.argwhere(np.ones((2 * reach + 1,) * 2)) - reach)
        best = min(tilts[np.linalg.norm(tilts, axis=1) <= MAX_TILT], key=cost)
    return direction(best)
