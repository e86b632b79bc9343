"""A generated chest CT with named ribs. It is nobody's scan."""

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from neural_anatomy.core.polylines import resample
from neural_anatomy.core.segmentation import Segment, Segmentation
from neural_anatomy.core.volume import Volume
from neural_unfolding.targets.target import Target

VOXEL_MM = 1.5
LOW_MM, HIGH_MM = np.array([-150, -112, -150]), np.array([150, 118, 95])
AIR, LUNG, FAT, MUSCLE, MARROW, BONE = -1000, -820, -90, 45, 280, 950  # HU
RIB_PAIRS = 9
RIB_COLOURS = ((240, 200, 90), (110, 190, 240), (220, 130, 200))
RIB_RADIUS_MM = 4.5
FRACTURE = ("Right rib 5", 0.55, 3.0)  # which rib, where along it, and the gap in mm


def girth(height: np.ndarray) -> np.ndarray:
    """The chest's size at heights in mm, as a share of its greatest."""
    return 1 - 0.42 * (np.maximum(height + 70, 0) / 150) ** 2


def rib(number: int, side: int) -> np.ndarray:
    """A rib's centerline (n, 3) in LPS mm, from the spine to the front.

    Args:
        number: From 1 at the top.
        side: 1 for the patient's left, and -1 for the right.
    """
    angle = np.linspace(0.2, 2.75 - 0.028 * max(number - 5, 0) ** 2.3, 120)
    height = 92 - 20 * number - (7 + 1.2 * number) * angle**1.2
    size = girth(height)
    points = np.c_[side * 122 * size * np.sin(angle), 84 * size * np.cos(angle), height]
    return resample(points, 2.0)


def chest_phantom() -> tuple[Volume, list[Target]]:
    """A chest CT in HU, and the centerlines of its nine pairs of ribs.

    The fifth rib on the right has a 3 mm fracture.
    """
    return _chest()[:2]


def chest_segments() -> Segmentation:
    """A segment for each rib of `chest_phantom`. The broken one is in two pieces."""
    volume, targets, labels = _chest()
    segments = (
        Segment(target.name, value, 0, RIB_COLOURS[value % len(RIB_COLOURS)])
        for value, target in enumerate(targets, start=1)
    )
    return Segmentation((volume.with_voxels(labels),), tuple(segments))


def _chest() -> tuple[Volume, list[Target], np.ndarray]:
    targets = [
        Target(f"{name} rib {number}", rib(number, side))
        for name, side in (("Right", -1), ("Left", 1))
        for number in range(1, RIB_PAIRS + 1)
    ]
    axes = [np.arange(low, high, VOXEL_MM) for low, high in zip(LOW_MM, HIGH_MM, strict=True)]
    z, y, x = np.meshgrid(
        *(axis.astype(np.float32) for axis in axes[::-1]), indexing="ij", sparse=True
    )
    size = girth(z)
    depth = (np.hypot(x / 122, y / 84) - size) * 100  # roughly mm outside the ribs
    voxels = np.select([depth > 20, depth > 12, depth > -9], [AIR, FAT, MUSCLE], LUNG)
    voxels = voxels.astype(np.float32)
    voxels[(depth < 0) & (np.hypot(x - 8, y / 3) < 28)] = MUSCLE
    spine = np.hypot(x, y - 84 * size + 6)
    voxels[(spine < 13) & ((z - 4) % 20 > 4)] = 2 * MARROW

    centres = []
    for target in targets:
        dense = resample(target.points, 0.5)
        centres.append(dense)
        if target.name == FRACTURE[0]:
            at = round(FRACTURE[1] * len(dense))
            site, along = dense[at], dense[at + 1] - dense[at - 1]
    wall = np.nonzero(np.abs(depth) < 2 * RIB_RADIUS_MM)
    points = np.transpose(wall[::-1]) * VOXEL_MM + LOW_MM
    radii, nearest = cKDTree(np.concatenate(centres)).query(points, distance_upper_bound=6)
    radii = radii.clip(0, 6)
    bone = (0.5 + (RIB_RADIUS_MM - radii) / VOXEL_MM).clip(0, 1)
    across = np.abs((points - site) @ along) / np.linalg.norm(along)
    near = np.linalg.norm(points - site, axis=1) < 2 * RIB_RADIUS_MM
    bone[near] *= (0.5 + (across[near] - FRACTURE[2] / 2) / VOXEL_MM).clip(0, 1)
    voxels[wall] += bone * (np.interp(radii, (2, 3.2), (MARROW, BONE)) - voxels[wall])
    labels = np.zeros(voxels.shape, np.uint8)
    owners = np.searchsorted(np.cumsum([len(dense) for dense in centres]), nearest, "right")
    labels[wall] = (owners + 1) * (bone > 0.75)

    voxels += np.random.default_rng(0).standard_normal(voxels.shape, np.float32) * 30
    matrix = np.diag([VOXEL_MM, VOXEL_MM, VOXEL_MM, 1.0])
    matrix[:3, 3] = LOW_MM
    return Volume(ndimage.gaussian_filter(voxels, 0.5).astype(np.int16), matrix), targets, labels
