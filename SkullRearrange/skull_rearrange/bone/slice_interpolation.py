"""Shape-based interpolation between thick slices, which removes their stair-step artefact."""

import numpy as np
from scipy import ndimage

from neural_anatomy.core.volume import Volume, blocks_to_voxels

THICK_SLICE_MM = 1.25  # thinner slices are smoothed well enough by the coarse grid
STEP_MM = 0.7
MAX_SHIFT_SLICES = 2.0  # slice widths: an outline that shifts further is taken to end there


def interpolate_slices(mask: Volume) -> Volume:
    """Thin a mask's slices by interpolating each slice's signed distance to its outline.

    Returns:
        A bool mask with slices of at most 0.7 mm, or `mask` itself if its slices are not thick.
    """
    spacing = mask.spacing[::-1]
    axis = int(spacing.argmax())
    pixel_mm = np.delete(spacing, axis)
    if spacing[axis] <= max(THICK_SLICE_MM, 1.4 * pixel_mm.max()):
        return mask
    reach_mm = MAX_SHIFT_SLICES * spacing[axis]
    slices = np.moveaxis(mask.voxels, axis, 0)
    depths = np.stack([_signed_distance(plane, pixel_mm, reach_mm) for plane in slices])
    splits = int(np.ceil(spacing[axis] / STEP_MM))
    thin = np.empty((len(depths), splits, *depths.shape[1:]), bool)
    padded = np.pad(depths, [(1, 1), (0, 0), (0, 0)], "edge")
    for split, offset in enumerate((np.arange(splits) + 0.5) / splits - 0.5):
        neighbours = padded[2:] if offset > 0 else padded[:-2]
        thin[:, split] = depths + np.float32(abs(offset)) * (neighbours - depths) > 0
    sizes = np.where(np.arange(3)[::-1] == axis, 1 / splits, 1)
    voxels = np.moveaxis(thin.reshape(-1, *depths.shape[1:]), 0, axis)
    return Volume(voxels, mask.ijk_to_lps @ blocks_to_voxels(sizes))


def _signed_distance(plane: np.ndarray, pixel_mm: np.ndarray, reach_mm: float) -> np.ndarray:
    """Millimetres from the outline, positive in bone."""
    outline = plane & ~ndimage.binary_erosion(plane, border_value=1)
    if not outline.any():
        return np.where(plane, reach_mm, -reach_mm).astype(np.float32)
    distance = ndimage.distance_transform_edt(~outline, pixel_mm).clip(max=reach_mm)
    return (np.where(plane, distance, -distance) + pixel_mm.mean() / 2).astype(np.float32)
