"""Generated anatomy with known answers, in LPS millimetres."""

import numpy as np
from scipy.spatial import cKDTree

from neural_anatomy.core.polylines import resample
from neural_anatomy.core.volume import Volume
from neural_anatomy.progress import drain
from neural_unfolding.api import Fit, FitSettings, Target
from neural_unfolding.fit.sheet import Sheet
from neural_unfolding.jobs.fitting import Fitting

CPU = FitSettings(device="cpu")
RAMP = np.array([3.0, -2.0, 0.5])


def fit(targets, settings=CPU):
    return drain(Fitting(targets, settings).run())


def line(name, *corners):
    return Target(name, resample(np.array(corners, float), 0.5))


def arches(radius=30.0):
    """Three half circles on one cylinder, which a sheet can hold with no distortion."""
    angle = np.linspace(-np.pi / 2, np.pi / 2, 90)
    return [
        Target(f"arch {n}", np.c_[radius * np.sin(angle), radius * np.cos(angle), 0 * angle + z])
        for n, z in enumerate(radius * np.array([-0.5, 0, 0.5]))
    ]


def ring_with_branches():
    """A closed, saddle-shaped loop with four branches that leave its plane."""
    angle = np.linspace(0, 2 * np.pi, 161)
    ring = np.c_[13 * np.cos(angle), 16 * np.sin(angle), 2 * np.cos(2 * angle)]
    t = np.linspace(0, 1, 50)[:, None]
    targets = [Target("ring", ring)]
    for at, rise in ((20, 9), (60, 9), (100, -9), (140, -9)):
        outward = ring[at] * [1, 1, 0] / np.linalg.norm(ring[at, :2])
        targets.append(Target(f"branch {at}", ring[at] + 22 * t * outward + t**2 * [0, 0, rise]))
    return targets


def tangle():
    """Three points, each joined to three others: no drawing of that is free of crossings."""
    near = [(-15, -12, 0), (0, -12, 12), (15, -12, 0)]
    far = [(-10, 12, 10), (0, 12, -8), (10, 12, 10)]
    return [line(f"{a} to {b}", a, b) for a in near for b in far]


def ramp_volume(half=60.0):
    """Each voxel holds RAMP . position, on an oblique, left-handed grid."""
    matrix = np.eye(4)
    turn = np.array([[0.8, -0.6, 0], [0.6, 0.8, 0], [0, 0, -1]])
    matrix[:3, :3] = turn * half / 20
    matrix[:3, 3] = -matrix[:3, :3] @ np.full(3, 30)
    empty = Volume(np.zeros((61, 61, 61)), matrix)
    ijk = np.moveaxis(np.indices(empty.voxels.shape)[::-1], 0, -1)
    return empty.with_voxels(empty.to_lps(ijk) @ RAMP)


def painted(centres, radii, half=36.0, voxel=0.5):
    """How much of each voxel is inside balls with these centres, on a grid about the origin."""
    size = round(2 * half / voxel)
    matrix = np.r_[np.c_[voxel * np.eye(3), np.full(3, -half)], [[0, 0, 0, 1]]]
    volume = Volume(np.zeros((size,) * 3, np.float32), matrix)
    radii = np.broadcast_to(radii, len(centres))
    reach = int(radii.max() / voxel) + 2
    around = np.moveaxis(np.indices((2 * reach + 1,) * 3), 0, -1).reshape(-1, 3) - reach
    for centre, radius in zip(centres, radii, strict=True):
        ijk = (np.rint(volume.to_ijk(centre)).astype(int) + around).clip(0, size - 1)
        inside = 0.5 + (radius - np.linalg.norm(volume.to_lps(ijk) - centre, axis=1)) / voxel
        at = tuple(ijk.T[::-1])
        volume.voxels[at] = np.maximum(volume.voxels[at], inside.clip(0, 1))
    return volume


def distances_to(result, points):
    """From each point to the nearest pixel of the image."""
    return cKDTree(result.image.positions.reshape(-1, 3)).query(points)[0]


def made_fit(surface, targets, uv):
    """A fit that no solver made. `surface` takes (down, right) to (x, y, z)."""
    knots = np.arange(-41.0, 42.0)
    coefficients = np.stack(surface(*np.meshgrid(knots, knots, indexing="ij")), -1)
    sheet = Sheet(coefficients, np.array([-40.0, -40.0]), 1.0)
    nodes = tuple(target.points for target in targets)
    return Fit(sheet, tuple(targets), nodes, tuple(uv), CPU, "cpu")
