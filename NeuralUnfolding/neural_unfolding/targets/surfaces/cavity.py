"""Finding the cranial cavity in a CT, by casting rays from inside it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from neural_anatomy.core.sampling import block_sizes, downsampled, values_at
from neural_anatomy.core.sphere import sphere_directions
from neural_anatomy.core.volume import Volume
from neural_unfolding.targets.surfaces.head_pose import head_axes
from neural_unfolding.targets.surfaces.wall import Wall, fit_wall

BONE_HU = 180.0  # low enough for thin bone in thick slices, and above clotted blood
BRAIN_HU = (-35.0, 120.0)  # there is no fat in the cavity, which tells it from a belly or a pelvis
AIR_HU = -1000.0
RAY_MM = np.arange(12.0, 135.0)
SEEDS = 40
LEAST_SEED_DEPTH_MM = 12.0
RADIUS_MM = (35.0, 105.0)  # the median, from a premature baby's to a hydrocephalic adult's
ON_WALL_MM = 4.0


@dataclass(frozen=True, eq=False)
class Cavity:
    """The cranial cavity."""

    wall: Wall  # close to the inner table, and spanning any defect
    axes: np.ndarray  # (3, 3) rows: the head's own left, back and top, in LPS
    enclosure: float  # the share of all directions in which bone lies on the wall


def _seeds(coarse: Volume) -> np.ndarray:
    """(n, 3) LPS centres of the largest balls that hold only values like the brain's."""
    brain = np.pad((coarse.voxels > BRAIN_HU[0]) & (coarse.voxels < BRAIN_HU[1]), 1)
    depths = ndimage.distance_transform_edt(brain, coarse.spacing[::-1])[1:-1, 1:-1, 1:-1]
    peaks = (depths == ndimage.maximum_filter(depths, 5)) & (depths > LEAST_SEED_DEPTH_MM)
    return coarse.centres(peaks)[np.argsort(-depths[peaks], kind="stable")[:SEEDS]]


def _first_bone(scan: Volume, coarse: Volume, start: np.ndarray, rays: int) -> np.ndarray:
    """The (n, 3) LPS points where rays from `start` meet bone before any fat or air."""
    points = start + sphere_directions(rays)[:, None] * RAY_MM[:, None]
    bone = ndimage.uniform_filter1d(values_at(scan, points, AIR_HU), 2) > BONE_HU
    bone &= ~np.logical_and.accumulate(bone, 1)  # such as a calcified pineal gland at the start
    # Thin bone and the air behind it blur into one coarse voxel, so fat counts only 4 mm later.
    left_brain = np.logical_or.accumulate(values_at(coarse, points, AIR_HU) < BRAIN_HU[0], 1)
    bone[:, 4:] &= ~left_brain[:, :-4]
    return points[np.arange(rays), bone.argmax(1)][bone.any(1)]


def find_cavity(scan: Volume) -> Cavity | None:
    """Find the space that bone encloses best, in any field of view.

    Args:
        scan: A CT in Hounsfield units.

    Returns:
        The cavity, or None if bone rings no space of a brain's size and values.
    """
    strides = block_sizes(scan, 2.0)[::-1]
    coarse = downsampled(scan.crop(tuple(slice(None, None, step) for step in strides)), 4.0)
    seeds = _seeds(coarse)
    if not len(seeds):
        return None

    def room(seed: np.ndarray) -> float:
        """Bone counts only where it is far, since an orbit or a sinus is well enclosed too."""
        radii = np.linalg.norm(_first_bone(scan, coarse, seed, 80) - seed, axis=1)
        return float(np.interp(radii, (RADIUS_MM[0] / 2, 1.5 * RADIUS_MM[0]), (0, 1)).sum())

    centre = max(seeds, key=room)
    for rays in (500, 500, 2500):
        hits = _first_bone(scan, coarse, centre, rays)
        if len(hits) < rays / 4:
            return None
        wall = fit_wall(centre, hits)
        centre = wall.moments()[0]
    if not RADIUS_MM[0] < wall.radius < RADIUS_MM[1]:
        return None
    enclosure = np.count_nonzero(np.abs(wall.excess(hits)) < ON_WALL_MM) / rays
    return Cavity(wall, head_axes(wall, hits), float(enclosure))
