"""Finding the spinal canal, and describing points by where they lie beside it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from neural_anatomy.core.polylines import resample, unit_vectors
from neural_anatomy.core.sampling import block_mean, values_at
from neural_anatomy.core.volume import Volume
from neural_unfolding.targets.ribcage.chest import Chest

SLAB_VOXELS = 3  # the canal is sought in slabs of this many slices
WALL_VOXELS = (5, 7, 9)  # how far from the canal's centre its wall may be
RAYS = 12
SWAY_COST = 0.012  # for moving by one voxel from a slab to the next, against a ring's score of 1


@dataclass(frozen=True, eq=False)
class Spine:
    """The centre of the spinal canal.

    Attributes:
        points: (n, 3) points 1 mm apart, from the head down. A point's index is its `depth`.
        axes: (n, 3, 3) at each point, unit rows to the patient's left, front and head.
        front: (3,) the level direction in which the chest faces.
    """

    points: np.ndarray
    axes: np.ndarray
    front: np.ndarray

    def depth(self, points: np.ndarray) -> np.ndarray:
        """How many millimetres down the spine points (..., 3) lie, as indices into `points`."""
        return cKDTree(self.points).query(points)[1]

    def offsets(self, points: np.ndarray, depth: int) -> np.ndarray:
        """How far points (..., 3) lie to the left, front and top of the canal at one depth."""
        return (points - self.points[depth]) @ self.axes[depth].T


def find_spine(chest: Chest) -> Spine:
    """Follow the canal as the smoothest path through rings of bone that have none inside."""
    slabs = block_mean(chest.bone, np.array([1, 1, SLAB_VOXELS]))
    path = _best_path(_ring_scores(slabs))
    canal = slabs.to_lps(np.c_[path[:, ::-1], np.arange(len(path))])[::-1]
    # The last slabs show too little of a vertebra, so the line goes straight on through them.
    beyond = 9
    canal = np.pad(canal[2:-2], ((beyond, beyond), (0, 0)), "reflect", reflect_type="odd")
    points = resample(ndimage.gaussian_filter1d(canal, 2.0, axis=0)[3:-3], 1.0)
    level = np.argsort(np.abs(points[:, 2] - chest.middle[2]))[:120]
    fronts = _mirror_lines(chest.bone, points, chest.middle - points[level].mean(0))
    rising = -ndimage.gaussian_filter1d(np.gradient(points, axis=0), 15, axis=0, mode="nearest")
    up = unit_vectors(rising)
    left = unit_vectors(np.cross(up, fronts))
    axes = np.stack([left, np.cross(left, up), up], 1)
    return Spine(points, axes, unit_vectors(fronts[level].mean(0)))


def _mirror_lines(bone: Volume, canal: np.ndarray, forward: np.ndarray) -> np.ndarray:
    """The (n, 3) level directions, near `forward`, about which the vertebrae are most symmetric."""
    angles = np.arctan2(forward[1], forward[0]) + np.radians(np.arange(0, 360, 4))
    rays = np.c_[np.cos(angles), np.sin(angles), 0 * angles]
    rings = values_at(bone, canal[::3, None, None] + np.arange(10, 50, 4)[:, None, None] * rays)
    # A ring's convolution with itself peaks at twice the angle of its mirror line.
    matches = np.fft.irfft((np.fft.rfft(np.sqrt(rings.clip(0))) ** 2).sum(1))
    shifts = np.arange(-20, 21)
    best = shifts[ndimage.gaussian_filter1d(matches[:, shifts], 12, axis=0).argmax(1)]
    turns = ndimage.gaussian_filter1d(np.repeat(best / 2, 3)[: len(canal)], 20)
    turns = (
        turns + np.median(turns)
    ) / 2  # the ribs follow a twisted vertebra only part of the way
    facing = angles[0] + turns * (angles[1] - angles[0])
    return np.c_[np.cos(facing), np.sin(facing), 0 * facing]


def _ring_scores(slabs: Volume) -> np.ndarray:
    """How well each voxel is walled in by bone while being free of it, up to 1."""
    bone = (slabs.voxels / 150).clip(0, 1)
    # A vertebra's body, pedicles and laminae lie at different heights.
    walls = ndimage.uniform_filter(bone, (3, 1, 1))
    reach, (_, rows, columns) = max(WALL_VOXELS), bone.shape
    walls = np.pad(np.sqrt(walls.clip(0)), ((0, 0), (reach, reach), (reach, reach)))
    total, least = np.zeros_like(bone), np.ones_like(bone)
    for angle in np.arange(RAYS) * 2 * np.pi / RAYS:
        ray = np.zeros_like(bone)
        for j, i in np.rint(reach + np.outer(WALL_VOXELS, [np.sin(angle), np.cos(angle)])):
            np.maximum(ray, walls[:, int(j) :, int(i) :][:, :rows, :columns], out=ray)
        total += ray
        np.minimum(least, ray, out=least)
    inside = ndimage.uniform_filter(bone, (1, 5, 5))
    return (0.7 * total / RAYS + 0.3 * least - 1.5 * inside).clip(0) ** 2


def _best_path(scores: np.ndarray) -> np.ndarray:
    """The (slabs, 2) row and column in each slab with the best sum of scores, less its sway."""
    reach = 3
    costs = SWAY_COST * np.arange(-reach, reach + 1) ** 2
    totals = scores.copy()
    for index in range(1, len(totals)):
        best = ndimage.grey_dilation(totals[index - 1], structure=-costs[None])
        totals[index] += ndimage.grey_dilation(best, structure=-costs[:, None])
    path = [np.array(np.unravel_index(totals[-1].argmax(), totals[-1].shape))]
    for total in totals[-2::-1]:
        j, i = path[-1]
        near = np.pad(total, reach)[j : j + len(costs), i : i + len(costs)] - costs - costs[:, None]
        path.append(path[-1] + np.unravel_index(near.argmax(), near.shape) - reach)
    return np.array(path[::-1])
