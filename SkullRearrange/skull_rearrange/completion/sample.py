"""The built-in skull: the population's mean shape, which is nobody's scan, less a flap."""

import numpy as np
from scipy import ndimage

from neural_anatomy.core import grids
from neural_anatomy.core.volume import Volume
from skull_rearrange.bone.head_frame import COARSE_TO_HEAD
from skull_rearrange.completion.weights import shipped_weights

STEP_MM = 0.7
LEVEL = 0.42  # of the mean skull: gives the vault about its mean thickness
FAINTEST = 0.18


def whole_sample_skull() -> Volume:
    """An intact skull as a bool mask of 0.7 mm, thresholded from the mean skull."""
    mean = Volume(shipped_weights()["mean_skull"].astype(np.float32), COARSE_TO_HEAD)
    share = ndimage.gaussian_filter(mean.voxels, 0.5)
    # Thin walls lie in another place in each head, so their mean is faint: keep its ridge.
    ridge = ndimage.gaussian_filter(ndimage.maximum_filter(share, 3), 1)
    smooth = mean.with_voxels(share - (0.85 * ridge).clip(FAINTEST, LEVEL))
    fine = grids.resample(smooth, grids.grid_around(grids.corners(mean), np.eye(3), STEP_MM, 0))
    pieces = ndimage.label(fine.voxels > 0)[0]
    return fine.with_voxels(pieces == np.bincount(pieces[pieces > 0]).argmax())


def without_flap(skull: Volume, direction: tuple[float, float, float], degrees: float) -> Volume:
    """The skull less the cone about an LPS direction from the origin, with that half-angle."""
    points = skull.centres(skull.voxels)
    cosines = points @ direction / np.linalg.norm(points, axis=1) / np.linalg.norm(direction)
    voxels = skull.voxels.copy()
    voxels[skull.voxels] = cosines < np.cos(np.radians(degrees))
    return skull.with_voxels(voxels)


def sample_skull() -> Volume:
    """A mask with one defect about 75 mm across, in the left parietal bone."""
    return without_flap(whole_sample_skull(), (0.8, 0.15, 0.6), 32)
