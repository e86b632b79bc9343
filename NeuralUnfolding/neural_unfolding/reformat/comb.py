"""Taking out the comb that thick slices leave on a bone's cortex.

A thin cortex that crosses the slices at a slant is bright in each slice and faint between two. The
pattern repeats along the bone once a slice. Only what repeats with that period on both sides of a
pixel is taken out, so a fracture, which does not repeat, is left as sharp as it was.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from neural_anatomy.core.hounsfield import is_ct
from neural_anatomy.core.volume import Volume
from neural_unfolding.reformat.axes import Axis
from neural_unfolding.reformat.flat_image import BAND_PIXELS, FlatImage
from neural_unfolding.reformat.structures import Tube

COARSE_MM = 0.95  # finer voxels sample a cortex well enough
REACH_MM = 9.0  # to each side of a bone's curve
LONGEST_PERIOD_MM = 24.0  # a bone that runs nearly along the slices has no comb
SHORTEST_PERIOD_PIXELS = 3
PERIODS = np.array([-1, -0.5, 0.5, 1])


class _Notch:
    """The filter for one of the scan's axes. It suits every layer and spin of one flat image.

    Args:
        shape: Of the image, whose edge goes on beyond it.
        pixels: (n,) indices into the flattened image.
        shifts: (m, PERIODS, 2) fractional rows and columns along the bones.
        owners: (n,) the index of each pixel's shifts.
    """

    def __init__(
        self, shape: tuple[int, int], pixels: np.ndarray, shifts: np.ndarray, owners: np.ndarray
    ) -> None:
        self.pixels, self.owners, self.width = pixels, owners, shape[1]
        whole, self.shares = np.floor(shifts.T).astype(np.int32), (shifts.T % 1).astype(np.float32)
        row, column = np.divmod(pixels.astype(np.int32), shape[1])
        self.corners = [
            (row + down.take(owners)).clip(0, shape[0] - 2) * shape[1]
            + (column + right.take(owners)).clip(0, shape[1] - 2)
            for down, right in zip(*whole, strict=True)
        ]

    def _read(self, flat: np.ndarray, period: int) -> np.ndarray:
        """(n,) bilinear values of a flattened image, at one of PERIODS along from the pixels."""
        values = np.empty(len(self.pixels), np.float32)
        for start in range(0, len(values), BAND_PIXELS):
            band = slice(start, start + BAND_PIXELS)
            corners = self.corners[period][band].astype(np.intp)
            down, right = (shares[period].take(self.owners[band]) for shares in self.shares)
            upper, lower = (
                row.take(corners) * (1 - right) + row[1:].take(corners) * right
                for row in (flat, flat[self.width :])
            )
            values[band] = upper + down * (lower - upper)
        return values

    def apply(self, flat: np.ndarray) -> None:
        """Take the comb out of a flattened float32 image, in place."""
        own = flat[self.pixels]
        ripple = own / 2 - (self._read(flat, 1) + self._read(flat, 2)) / 4
        ripples = np.zeros_like(flat)
        ripples[self.pixels] = ripple
        one, other = self._read(ripples, 0), self._read(ripples, 3)
        lowest, highest = np.minimum(one, other).clip(max=0), np.maximum(one, other).clip(0)
        flat[self.pixels] = own - np.clip(ripple, lowest, highest)


def _shifts(axis: Axis, across_slices: np.ndarray, pixel: float) -> np.ndarray:
    """(n, PERIODS, 2) the rows and columns from each sample along the axis, or 0 if no comb."""
    periods = 1 / np.maximum(np.abs(axis.frames[:, 0] @ across_slices), 1e-9)
    periods[(periods > LONGEST_PERIOD_MM) | (periods < SHORTEST_PERIOD_PIXELS * pixel)] = 0
    along = axis.arc[:, None] + periods[:, None] * PERIODS
    uv = axis.at(axis.uv, along.ravel()).reshape(-1, len(PERIODS), 2)
    return np.where(periods[:, None, None] > 0, uv - axis.uv[:, None], 0) / pixel


def without_comb(image: FlatImage, tubes: Sequence[Tube], volume: Volume) -> FlatImage:
    """Filter the bones in a linearly interpolated image of a CT with thick slices.

    Coarse rows and columns leave a finer comb, which goes too. Any other image is returned itself.
    """
    coarse = [axis for axis in np.argsort(-volume.spacing) if volume.spacing[axis] >= COARSE_MM]
    if not coarse or not is_ct(volume):
        return image
    bones = [tube.axis for tube in tubes if tube.is_bone]
    if not bones:
        return image
    raster, to_voxels = image.raster, np.linalg.inv(volume.ijk_to_lps)[:3, :3]
    samples, down, right = raster.voronoi(np.concatenate([axis.uv for axis in bones]))
    near = np.flatnonzero(down**2 + right**2 < REACH_MM**2)
    samples, notches = samples.take(near), []
    for across_slices in to_voxels[coarse]:
        shifts = np.concatenate([_shifts(axis, across_slices, raster.pixel) for axis in bones])
        combed = shifts.any((1, 2)).take(samples)
        notches.append(_Notch(raster.shape, near[combed], shifts, samples[combed].astype(np.intp)))

    def comb_filter(values: np.ndarray) -> np.ndarray:
        flat = values.flatten()
        for notch in notches:
            notch.apply(flat)
        return flat.reshape(values.shape)

    return replace(image, values=comb_filter(image.values), comb=(volume.ijk_to_lps, comb_filter))
