"""Voxelising a skull's closed surface."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.spatial.transform import Rotation

from neural_anatomy.core import grids
from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.volume import Volume, bounding_box
from neural_anatomy.errors import InputError
from skull_rearrange.bone.closing import FLAT_MM

STEP_MM = 0.5
MARGIN_MM = 40.0  # room for lost bone beyond what is left
SPANS_MM = (50, 500)
CROSSINGS_AT_ONCE = 2**21  # keeps temporary arrays small
THICKEST_OVERLAP_MM = 2.5  # as volume over the surface's area: about 1 for bone, 10 for the brain


def check_span(surface: Mesh) -> None:
    """Refuse a surface that does not have a skull's size in millimetres."""
    span = max(float(np.ptp(along)) for along in surface.vertices.T)
    if not SPANS_MM[0] <= span <= SPANS_MM[1]:
        raise InputError(
            f"the surface spans {span:.3g} mm, and a skull {SPANS_MM[0]} to {SPANS_MM[1]}: "
            "check that it is in millimetres."
        )


def solid_mask(surface: Mesh, cut_ends: Sequence[np.ndarray] = ()) -> Volume:
    """Voxelise a closed LPS surface into a bool mask of 0.5 mm, by its winding number.

    Cavities stay empty, and shells that overlap give their union. VTK's stencil, which counts
    crossings without their direction, would cut the overlap out.

    Args:
        surface: The closed surface.
        cut_ends: Outward unit normals of the planes where the scan stopped. The grid stops there
            too, so that what lies beyond is not taken for a defect.
    """
    axes = np.eye(3)
    if len(cut_ends):
        nearest = np.abs(cut_ends[0]).argmax()
        across = cut_ends[0] * np.sign(cut_ends[0][nearest])
        axes = Rotation.align_vectors([across], [axes[nearest]])[0].as_matrix().T
    # The offset of 0.47 voxels keeps a surface made from voxels off the new voxel centres.
    grid = grids.grid_around(surface.vertices, axes, STEP_MM, MARGIN_MM + 0.47 * STEP_MM)
    voxels = np.zeros(grid.voxels.shape, bool)
    box = grids.box_around(grid, surface.vertices, 0)
    winding = _winding_numbers(grid.crop(box), surface)
    doubled_mm3 = sum(np.count_nonzero(np.abs(plane) > 1) for plane in winding) * grid.voxel_mm3
    if doubled_mm3 and doubled_mm3 > THICKEST_OVERLAP_MM * _area_mm2(surface):
        winding &= 1  # that is no overlap, but the inner table as a shell that faces outward
    np.not_equal(winding, 0, out=voxels[box])
    return _cropped_at(grid.with_voxels(voxels), [axes @ normal for normal in cut_ends])


def _cropped_at(mask: Volume, normals: Sequence[np.ndarray]) -> Volume:
    """The mask without its margin on the sides that `normals`, along i, j and k, point to."""
    if not normals or not mask.voxels.any():
        return mask
    filled, inward = bounding_box(mask.voxels), round(FLAT_MM / STEP_MM)
    starts, stops = [0, 0, 0], list(mask.voxels.shape)
    for normal in normals:
        for axis in np.flatnonzero(normal[::-1] < -0.99):
            starts[axis] = filled[axis].start + inward
        for axis in np.flatnonzero(normal[::-1] > 0.99):
            stops[axis] = filled[axis].stop - inward
    part = mask.crop(tuple(map(slice, starts, stops)))
    return part.with_voxels(np.ascontiguousarray(part.voxels))


def _area_mm2(surface: Mesh) -> float:
    return float(np.linalg.norm(surface.area_vectors(), axis=1).sum())


def _winding_numbers(grid: Volume, surface: Mesh) -> np.ndarray:
    """[k, j, i]: how many more times a ray along k has entered the surface than left it."""
    ijk, triangles = grid.to_ijk(surface.vertices), surface.triangles
    # Corners in order along j, so that both triangles at an edge cross it at exactly one place.
    order = np.argsort(ijk[:, 1].take(triangles), axis=1)
    facing = np.where((order[:, 1] - order[:, 0]) % 3 == 1, 1, -1).astype(np.int8)
    triangles = np.take_along_axis(triangles, order, 1)
    first_rows, end_rows = np.ceil(ijk[:, 1]).astype(int).take(triangles[:, ::2].T)
    widths = np.ptp(ijk[:, 0].take(triangles.T), axis=0) + 2
    batches = ((end_rows - first_rows) * widths).cumsum() // CROSSINGS_AT_ONCE
    winding = np.zeros(grid.voxels.shape, np.int8)
    for batch in np.split(np.arange(len(triangles)), np.flatnonzero(np.diff(batches)) + 1):
        owners, j = _ranges(first_rows[batch], end_rows[batch])
        low, middle, high = ijk.take(triangles[batch[owners]].T, axis=0)
        is_below = (j < middle[:, 1])[:, None]
        one = _at_row(low, high, j)
        other = _at_row(np.where(is_below, low, middle), np.where(is_below, middle, high), j)
        across = other - one
        signs = facing[batch[owners]] * np.sign(across[:, 0]).astype(np.int8)
        rows, i = _ranges(*np.ceil(np.sort([one[:, 0], other[:, 0]], axis=0)).astype(int))
        k = one[rows, 2] + (i - one[rows, 0]) / across[rows, 0] * across[rows, 2]
        np.add.at(winding, (np.ceil(k).astype(int), j[rows], i), signs[rows])
    for below, plane in pairwise(winding):
        plane += below
    return winding


def _ranges(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For all whole numbers from each start up to its end: the range's index, and the number."""
    counts = ends - starts
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) + (ends - counts.cumsum())[owners]


def _at_row(low: np.ndarray, high: np.ndarray, j: np.ndarray) -> np.ndarray:
    """Where edges between points (n, 3) cross the rows j."""
    return low + ((j - low[:, 1]) / (high[:, 1] - low[:, 1]))[:, None] * (high - low)
