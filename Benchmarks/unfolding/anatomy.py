"""Generated anatomy, which needs only numpy and scipy."""

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial import cKDTree

from neural_anatomy.core.polylines import resample, step_lengths
from neural_anatomy.core.volume import Volume
from neural_unfolding.targets.target import Target

VOXEL_MM = 0.6
RADIUS_MM = 1.3
LEFT_VESSELS = {
    "carotid": [(12, 2, -20), (13, -4, -14), (13, -1, -7), (13, -5, 0)],
    "middle": [(13, -5, 0), (23, -7, 2), (33, -3, 1), (40, 6, 9)],
    "anterior": [(13, -5, 0), (7, -9, 2), (2, -12, 3), (3, -20, 10), (3, -24, 22)],
    "communicating": [(13, -1, -7), (10, 6, -4), (8, 12, -1)],
    "posterior": [(0, 12, -1), (8, 12, -1), (16, 20, -3), (17, 34, 3)],
}
MIDDLE_VESSELS = {
    "basilar": [(0, 12, -1), (1, 14, -10), (-1, 20, -22)],
    "anterior communicating": [(2, -12, 3), (0, -12.3, 3), (-2, -12, 3)],
}


def smooth_curve(points: np.ndarray) -> np.ndarray:
    # Parameters that grow with the root of each step keep uneven corners from making loops.
    knots = np.r_[0, np.cumsum(np.sqrt(step_lengths(points)))]
    steps = np.arange(10 * len(points) - 9) / 10
    return CubicSpline(knots, points, bc_type="natural")(np.interp(steps, range(len(knots)), knots))


def willis_curves() -> list[Target]:
    """A closed circle of Willis."""
    corners = {name: np.array(points, float) for name, points in MIDDLE_VESSELS.items()}
    for name, points in LEFT_VESSELS.items():
        corners[f"left {name}"] = np.array(points, float)
        corners[f"right {name}"] = np.array(points) * (-1.0, 1, 1)
    return [Target(name, resample(smooth_curve(p), 0.5)) for name, p in corners.items()]


def angiogram(targets: list[Target]) -> Volume:
    """Tubes of one width along the curves."""
    points = np.concatenate([target.points for target in targets])
    low = points.min(0) - 30
    shape = ((np.ptp(points, axis=0) + 60) / VOXEL_MM).astype(int)[::-1]
    grid = np.moveaxis(np.indices(shape)[::-1], 0, -1) * VOXEL_MM + low
    radii = cKDTree(points).query(grid, distance_upper_bound=2 * RADIUS_MM)[0]
    voxels = 40 + 360 * (0.5 + (RADIUS_MM - radii) / VOXEL_MM).clip(0, 1)
    return Volume(
        voxels.astype(np.float32), np.r_[np.c_[VOXEL_MM * np.eye(3), low], [np.eye(4)[3]]]
    )
