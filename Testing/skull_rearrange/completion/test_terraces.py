import numpy as np
import pytest

from neural_anatomy.core import grids
from neural_anatomy.core.volume import Volume
from skull_rearrange.bone.slice_interpolation import interpolate_slices


def radii(grid):
    everywhere = np.ones(grid.voxels.shape, bool)
    return np.linalg.norm(grid.centres(everywhere), axis=1).reshape(everywhere.shape)


def shell(spacing):
    matrix = np.diag([*spacing, 1])
    matrix[:3, 3] = -45
    grid = grids.empty_grid((90 / spacing[::-1]).astype(int), matrix)
    return grid.with_voxels(np.abs(radii(grid) - 37) < 3.5)


@pytest.mark.parametrize("axis", range(3))
def test_a_shell_in_thick_slices_comes_back_round(axis):
    thick = shell(np.roll([3, 0.5, 0.7], axis))
    smooth = interpolate_slices(thick)
    true = np.abs(radii(smooth) - 37) < 3.5
    terraced = thick.voxels.repeat(5, 2 - axis)
    assert (smooth.voxels != true).sum() < 0.5 * (terraced != true).sum()
    assert np.array_equal(smooth.voxels.take(np.arange(30) * 5 + 2, 2 - axis), thick.voxels)


@pytest.mark.parametrize("spacing", [(0.5, 0.5, 1.25), (2, 2, 2)])
def test_thin_slices_and_cubic_voxels_are_left_as_they_are(spacing):
    mask = Volume(np.ones((3, 4, 5), bool), np.diag([*spacing, 1]))
    assert interpolate_slices(mask) is mask
