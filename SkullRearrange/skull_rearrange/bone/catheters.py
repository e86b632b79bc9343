"""Finding catheters in a CT: thin tubes that run from deep in the head out to the vault."""

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from neural_anatomy.core import grids
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume, bounding_box, slabs, transform_points
from skull_rearrange.bone.hardware import TISSUE_HU, rings

# An ellipsoid in the head's frame that is all brain, about 12 mm clear of the vault.
BRAIN_CENTRE_MM, BRAIN_RADII_MM = np.array([0, 0, 14.0]), np.array([48, 62, 34.0])
SHORTEST_SEED_MM = 8.0
SHORTEST_MM, LONGEST_MM = 25.0, 250.0
LEAST_REACH = 1.2  # times the ellipsoid: a catheter comes from outside, a calcification does not
STEP_MM = 1.0
RADIUS_MM = 3.2  # of the widest drain, with its glow
LONGEST_CONTACT_STEPS = 3  # with bone all round, after which the tube is lost


def without_catheters(ct: Volume, lps_to_head: np.ndarray, threshold_hu: float) -> np.ndarray:
    """Replace each catheter by soft tissue, in place, and return its voxels' LPS centres (n, 3)."""
    found = [np.empty((0, 3))]
    for start, direction in _seeds(ct, lps_to_head, threshold_hu):
        halves = [_follow(ct, start, way * direction, threshold_hu) for way in (1, -1)]
        line = np.concatenate(halves)
        if len(line) * STEP_MM < SHORTEST_MM or _reach(line, lps_to_head).max() < LEAST_REACH:
            continue
        near = ct.crop(grids.box_around(ct, line, RADIUS_MM))
        is_tube = near.voxels >= threshold_hu
        points = near.centres(is_tube)
        is_near = cKDTree(line).query(points, distance_upper_bound=RADIUS_MM)[0] < RADIUS_MM
        is_tube[is_tube.copy()] = is_near
        near.voxels[is_tube] = TISSUE_HU
        found.append(points[is_near])
    return np.concatenate(found).astype(np.float32)


def _reach(points: np.ndarray, lps_to_head: np.ndarray) -> np.ndarray:
    """How far out LPS points lie, as multiples of the brain's ellipsoid."""
    offsets = transform_points(lps_to_head, points) - BRAIN_CENTRE_MM
    return np.linalg.norm(offsets / BRAIN_RADII_MM, axis=1)


def _seeds(
    ct: Volume, lps_to_head: np.ndarray, threshold_hu: float
) -> list[tuple[np.ndarray, np.ndarray]]:
    """An LPS point on each long dense thing within the brain, and its direction."""
    corners = BRAIN_CENTRE_MM + BRAIN_RADII_MM * (2 * np.argwhere(np.ones((2, 2, 2))) - 1)
    near = ct.crop(grids.box_around(ct, transform_points(np.linalg.inv(lps_to_head), corners), 0))
    dense = near.voxels >= threshold_hu
    for slab in map(near.with_voxels(dense).crop, slabs(dense.shape)):
        slab.voxels[slab.voxels.copy()] = _reach(slab.centres(slab.voxels), lps_to_head) < 1
    if not dense.any():
        return []
    near = near.with_voxels(dense).crop(bounding_box(dense))
    labels = near.with_voxels(ndimage.label(near.voxels, np.ones((3, 3, 3)))[0])
    seeds = []
    for label, box in enumerate(ndimage.find_objects(labels.voxels), 1):
        points = labels.crop(box).centres(labels.voxels[box] == label)
        offsets = points - points.mean(0)
        direction = np.linalg.eigh(offsets.T @ offsets)[1][:, -1]
        if np.ptp(offsets @ direction) > SHORTEST_SEED_MM:
            seeds.append((points[np.linalg.norm(offsets, axis=1).argmin()], direction))
    return seeds


def _follow(
    ct: Volume, point: np.ndarray, direction: np.ndarray, threshold_hu: float
) -> np.ndarray:
    """March along a tube, centring on it, until it ends or bone surrounds it.

    Returns:
        LPS points (n, 3) on its axis, a step apart.
    """
    line: list[np.ndarray] = []
    contacts = 0
    while len(line) * STEP_MM < LONGEST_MM and contacts < LONGEST_CONTACT_STEPS:
        ring = rings(direction[None], 12)[:, 0]
        ahead = point + STEP_MM * direction
        disc = ahead + np.concatenate([radius_mm * ring for radius_mm in (0.6, 1.3, 2.0)])
        values = values_at(ct, disc)
        if values.max() < threshold_hu:
            break
        touches = values_at(ct, ahead + (RADIUS_MM + 0.5) * ring) >= threshold_hu
        contacts = contacts + 1 if touches.mean() > 0.3 else 0
        centred = np.average(disc, 0, (values - threshold_hu / 2).clip(0) ** 2)
        direction = direction + 0.5 * (centred - ahead) / STEP_MM
        direction /= np.linalg.norm(direction)
        line.append(point := centred)
    return np.reshape(line[: len(line) - contacts], (-1, 3))
