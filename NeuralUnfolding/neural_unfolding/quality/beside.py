"""False gaps: where the image loses a bone for a short way, though it runs on in the scan.

A gap is found in the image. It is false if the bone's whole cross-section, as it is at the gap's
ends, passes beside the sheet without a step. That is not so at a break or a lytic lesion.
"""

import numpy as np
from scipy import ndimage

from neural_anatomy.core.lookup import is_inside
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume
from neural_unfolding.fit.sheet import Sheet
from neural_unfolding.reformat.axes import Axis
from neural_unfolding.targets.centerlines.rings import rings_around

SOFT_HU, DENSE_HU = 70, 1000  # bone counts between these
# Lengths are in steps, which are the fit's unit.
HALF_WIDTH = 7  # of the band along a curve in the image, and of the cross-section that is matched
FARTHEST = 10  # from the axis, at which the bone is looked for
LONGEST_GAP, FLANK = 51, 4
FAINTEST_HU = 40  # a band that usually holds less shows no bone that could have a gap
GAP_SHARE, EDGE_SHARE = 0.6, 0.8  # of the usual bone in the band: at a gap's darkest, and its ends
LEAST_MATCH = 0.75  # this share of the cross-section must be found all along the gap
LEAST_DEPTH = 1.0  # the bone lies this much farther from the sheet than at the ends
CORTEX_HU, ENCLOSED_SHARE = 40, 0.8  # marrow has bone this much denser in so many directions
STEP_SPAN, GREATEST_STEP = 4, 2.5  # within this length, a whole bone moves less than this aside


def _bone(volume: Volume, points: np.ndarray) -> np.ndarray:
    return values_at(volume, points).clip(SOFT_HU, DENSE_HU) - SOFT_HU


def _band(volume: Volume, centres: np.ndarray, across: np.ndarray) -> np.ndarray:
    """The mean bone (n,) on a line through each of (n, 3) centres, in (n, 3) steps `across`."""
    offsets = np.arange(-HALF_WIDTH, HALF_WIDTH + 1)[:, None] * across[:, None]
    return ndimage.uniform_filter1d(_bone(volume, centres[:, None] + offsets).mean(1), 3)


def _gaps(band: np.ndarray) -> list[slice]:
    """The short runs in which the bone (n,) along a curve fades, with bone on both sides."""
    usual = ndimage.grey_closing(ndimage.median_filter(band, 2 * FLANK + 1), LONGEST_GAP)
    runs = ndimage.label((band < EDGE_SHARE * usual) & (usual > FAINTEST_HU))[0]
    return [
        run
        for (run,) in ndimage.find_objects(runs)
        if (band[run] < GAP_SHARE * usual[run]).any()
        and FLANK <= run.start < run.stop <= len(band) - FLANK
    ]


def _leaves_bone(volume: Volume, points: np.ndarray, step: float) -> bool:
    """Whether a stretch (n, 3) darkens outside its bone, and not as that narrows, or in marrow."""
    rays = _bone(volume, rings_around(points, step * np.arange(HALF_WIDTH + 2)))
    enclosed = (rays.max(1) > rays[:, 0] + CORTEX_HU).mean(1)
    own = rays[:, 0, 0]
    darkens = np.percentile(own[FLANK:-FLANK], 25) < EDGE_SHARE * own[[0, -1]].mean()
    return bool(darkens and np.median(enclosed[FLANK:-FLANK]) < ENCLOSED_SHARE)


def _matches(sections: np.ndarray, model: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where (n, 2) a small `model` section fits each of `sections` best, and the share found."""
    planes = np.moveaxis(sections, 0, -1).copy()  # so that numpy's inner loops are long
    rows, columns = np.subtract(sections.shape[1:], model.shape) + 1
    overlaps = np.zeros((rows, columns, len(sections)), np.float32)
    # Overlap, unlike correlation, is not drawn to a denser bone nearby.
    for i, j in np.argwhere(model):
        overlaps += planes[i : i + rows, j : j + columns].clip(0, model[i, j])
    shares = np.moveaxis(overlaps, -1, 0) / (model.sum() + 1)
    best = shares.reshape(len(shares), -1).argmax(1)
    return np.transpose(np.unravel_index(best, shares.shape[1:])), shares.max((1, 2))


def _runs_on(volume: Volume, axis: Axis, shown: np.ndarray, rows: slice) -> bool:
    """Whether the bone at either end of some rows passes whole and smoothly behind `shown`."""
    across, points = axis.step * axis.frames[rows, 1:], axis.points[rows]

    def sections(centres: np.ndarray, frames: np.ndarray, reach: int) -> np.ndarray:
        offsets = np.moveaxis(np.mgrid[-reach : reach + 1, -reach : reach + 1], 0, -1)
        return _bone(volume, centres[:, None, None] + offsets @ frames[:, None])

    wide = sections(points, across, HALF_WIDTH + FARTHEST)
    depths = ((shown[rows] - points) * axis.frames[rows, 2]).sum(1) / axis.step
    ends = sections(axis.centres[rows][[0, -1]], across[[0, -1]], HALF_WIDTH)
    # Either end may be the better likeness: a bone changes shape, and another may lie beside it.
    places, shares = map(np.array, zip(*(_matches(wide, end) for end in ends), strict=True))
    steps = np.linalg.norm(places[:, STEP_SPAN:] - places[:, :-STEP_SPAN], axis=2)
    behind = places[..., 1] - depths
    behind -= behind[:, [0, -1]].mean(1, keepdims=True)
    # Had the sheet kept its depth in the bone, it would show no gap.
    mended = _band(volume, shown[rows] + behind.mean(0)[:, None] * across[:, 1], across[:, 0])
    return bool(
        shares.max(0).min() >= LEAST_MATCH
        and steps.min(0).max() < GREATEST_STEP
        and np.abs(behind.mean(0)).max() >= LEAST_DEPTH
        and mended.min() >= LEAST_MATCH * mended[[0, -1]].min()
    )


def beside_bone(volume: Volume, sheet: Sheet, axis: Axis, unit: float, count: int) -> np.ndarray:
    """Find where the image shows a gap in a bone only because its curve has left it.

    Args:
        volume: A CT in Hounsfield units.
        sheet: The sheet that shows the bone.
        axis: Of the bone's curve.
        unit: Millimetres in the fit's unit.
        count: How many even samples of the curve to answer for.

    Returns:
        A mask (count,).
    """
    axis = axis.resampled(unit)
    shown = sheet.points(axis.uv)
    beside = np.zeros(len(shown))
    for gap in _gaps(_band(volume, shown, axis.step * axis.frames[:, 1])):
        rows = slice(gap.start - FLANK, gap.stop + FLANK)
        beside[gap] = (
            is_inside(volume, shown[rows]).all()
            and _leaves_bone(volume, shown[rows], axis.step)
            and _runs_on(volume, axis, shown, rows)
        )
    return np.interp(np.linspace(0, axis.arc[-1], count), axis.arc, beside) > 0.5
