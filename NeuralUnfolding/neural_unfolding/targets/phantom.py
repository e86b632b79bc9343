"""A generated chest CT with named ribs. It is nobody's scan."""

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from neural_anatomy.core.polylines import arc_lengths, resample, unit_vectors
from neural_anatomy.core.segmentation import Segment, Segmentation
from neural_anatomy.core.volume import Volume
from neural_unfolding.targets.target import Target

VOXEL_MM = 1.5
LOW_MM, HIGH_MM = np.array([-153, -126, -357]), np.array([153, 117, 36])
AIR, LUNG, FAT, MUSCLE, MARROW, BONE = -1000, -820, -90, 45, 280, 950  # HU
RIB_PAIRS = 12
RIB_COLOURS = ((240, 200, 90), (110, 190, 240), (220, 130, 200))
RIB_RADIUS_MM = 4.5
FRACTURE = ("Right rib 5", 0.55, 3.0)  # which rib, where along it, and the gap in mm

# For ribs 1 to 13, in mm. Each lies on an ellipse in a plane that falls towards the front.
HEAD_HEIGHTS = -np.array([0, 17, 38, 60, 82, 105, 128, 152, 177, 204, 234, 266, 298])
HALF_WIDTHS = np.array([60, 88, 105, 114, 119, 122, 125, 126, 126, 125, 123, 121, 119])
BACKS = np.array([50, 62, 72, 79, 83, 85, 85, 84, 81, 77, 72, 67, 62])
FRONTS = -np.array([30, 52, 70, 83, 92, 97, 100, 100, 100, 99, 98, 97, 96])
LENGTHS = (105, 190, 240, 270, 285, 290, 288, 275, 250, 210, 155, 100, 60)
FALL = 0.5  # mm down for each mm forwards
HEAD_BESIDE_MM, HEAD_INSET_MM = 18, 22  # from the midline, and forwards from the ellipse
HEADS_BEHIND = BACKS - HEAD_INSET_MM
PLANES = HEAD_HEIGHTS - FALL * HEADS_BEHIND  # the height of each plane where y is 0


def rib(number: int, side: int) -> np.ndarray:
    """A rib's centerline (n, 3) in LPS mm, from the spine to the front.

    Args:
        number: From 1 at the top.
        side: 1 for the patient's left, and -1 for the right.
    """
    width, back, front = HALF_WIDTHS[number - 1], BACKS[number - 1], FRONTS[number - 1]
    angle = np.linspace(np.arcsin(HEAD_BESIDE_MM / width), np.pi, 160)
    x, y = width * np.sin(angle), (back + front + (back - front) * np.cos(angle)) / 2
    along = arc_lengths(np.c_[x, y])
    z = PLANES[number - 1] + FALL * y
    y = y - (y[0] - HEADS_BEHIND[number - 1]) * np.exp(-along / 16)
    z += HEAD_HEIGHTS[number - 1] - z[0] - 0.1 * max(number - 9, 0) * along
    return resample(np.c_[side * x, y, z], 2.0)[: LENGTHS[number - 1] // 2]


def phantom_ribs(pairs: int = RIB_PAIRS) -> list[Target]:
    """The named centerlines of up to 13 pairs of ribs, the right ones first."""
    return [
        Target(f"{name} rib {number}", rib(number, side))
        for name, side in (("Right", -1), ("Left", 1))
        for number in range(1, pairs + 1)
    ]


def chest_phantom() -> tuple[Volume, list[Target]]:
    """A chest CT in HU, and the centerlines of its twelve pairs of ribs.

    The fifth rib on the right has a 3 mm fracture.
    """
    ribs = phantom_ribs()
    return chest_around(ribs)[0], ribs


def chest_segments() -> Segmentation:
    """A segment for each rib of `chest_phantom`. The broken one is in two pieces."""
    targets = phantom_ribs()
    volume, labels = chest_around(targets)
    segments = (
        Segment(target.name, value, 0, RIB_COLOURS[value % len(RIB_COLOURS)])
        for value, target in enumerate(targets, start=1)
    )
    return Segmentation((volume.with_voxels(labels),), tuple(segments))


def _trunk() -> np.ndarray:
    """The HU [k, j, i] of the body, its lungs and its spine, without ribs."""
    axes = [np.arange(low, high, VOXEL_MM) for low, high in zip(LOW_MM, HIGH_MM, strict=True)]
    z, y, x = np.meshgrid(
        *(axis.astype(np.float32) for axis in axes[::-1]), indexing="ij", sparse=True
    )

    def at_level(level: np.ndarray, levels: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.interp(-level, -levels, values).astype(np.float32)

    # Above the first rib, the cage closes to a dome.
    planes = np.r_[PLANES[0] + 12, PLANES]
    width, back, front = (
        at_level(z - FALL * y, planes, np.r_[top, values])
        for top, values in ((20, HALF_WIDTHS), (20, BACKS), (0, FRONTS))
    )
    in_cage = (x / (width - 8)) ** 2 + ((2 * y - back - front) / (back - front - 16)) ** 2 < 1
    in_cage &= z - FALL * y < planes[0]
    shoulders = 1 - (np.maximum(z + 90, 0) / 170) ** 3
    to_skin = (x / 150) ** 2 + ((y + 6) / 118) ** 2
    voxels = np.full(in_cage.shape, AIR, np.float32)
    voxels[to_skin < shoulders**2] = FAT
    voxels[to_skin < (shoulders - 0.05) ** 2] = MUSCLE

    behind = y - at_level(z, HEAD_HEIGHTS, HEADS_BEHIND + 13)  # the centre of the spinal canal
    diaphragm = -175 - ((np.abs(x) - 55) ** 2 + (y + 20) ** 2) / 150
    heart = ((x - 15) / 55) ** 2 + ((y + 40) / 45) ** 2 + ((z + 155) / 55) ** 2 < 1
    voxels[
        in_cage & (z > diaphragm) & (np.abs(x) > 24) & (np.hypot(x, behind - 5) > 44) & ~heart
    ] = LUNG

    middle = np.abs(x.ravel()) < 20
    x = x[..., middle]
    # Each head lies at a disc, and the arch of its vertebra hangs below it.
    phase = at_level(z, np.r_[51, HEAD_HEIGHTS, -364], np.r_[-3, 0:13, 14]) % 1
    body = (np.hypot(x, behind + 23) < 15) & (np.abs(phase - 0.5) < 0.4)
    ring = np.hypot(x, behind)
    arch = (ring > 8) & (ring < 14) & (phase > 0.15) & ((phase < 0.7) | (behind > 4))
    process = (np.abs(x) < 3) & (behind > 8) & (behind < 30) & (phase > 0.5)
    voxels[..., middle] = np.select(
        [body, arch | process], [1.5 * MARROW, 0.7 * BONE], voxels[..., middle]
    )
    return voxels


def chest_around(targets: list[Target]) -> tuple[Volume, np.ndarray]:
    """A chest CT in HU with a rib along each curve, and labels [k, j, i] that count them from 1."""
    voxels = _trunk()
    centres = [resample(target.points, 0.5) for target in targets]
    on_ribs = np.zeros(voxels.shape, bool)
    on_ribs[tuple(np.rint((np.concatenate(centres) - LOW_MM) / VOXEL_MM).astype(int).T[::-1])] = (
        True
    )
    wall = np.nonzero(ndimage.maximum_filter(on_ribs, 9))
    points = np.transpose(wall[::-1]) * VOXEL_MM + LOW_MM
    radii, nearest = cKDTree(np.concatenate(centres)).query(points, distance_upper_bound=6)
    radii = radii.clip(0, 6)
    bone = (0.5 + (RIB_RADIUS_MM - radii) / VOXEL_MM).clip(0, 1)
    for target, dense in zip(targets, centres, strict=True):
        if target.name == FRACTURE[0]:
            at = round(FRACTURE[1] * len(dense))
            across = np.abs((points - dense[at]) @ unit_vectors(dense[at + 1] - dense[at - 1]))
            near = np.linalg.norm(points - dense[at], axis=1) < 2 * RIB_RADIUS_MM
            bone[near] *= (0.5 + (across[near] - FRACTURE[2] / 2) / VOXEL_MM).clip(0, 1)
    voxels[wall] += bone * (np.interp(radii, (2, 3.2), (MARROW, BONE)) - voxels[wall])
    labels = np.zeros(voxels.shape, np.uint8)
    owners = np.searchsorted(np.cumsum([len(dense) for dense in centres]), nearest, "right")
    labels[wall] = (owners + 1) * (bone > 0.75)

    voxels += np.random.default_rng(0).standard_normal(voxels.shape, np.float32) * 30
    matrix = np.diag([VOXEL_MM, VOXEL_MM, VOXEL_MM, 1.0])
    matrix[:3, 3] = LOW_MM
    return Volume(ndimage.gaussian_filter(voxels, 0.5).astype(np.int16), matrix), labels
