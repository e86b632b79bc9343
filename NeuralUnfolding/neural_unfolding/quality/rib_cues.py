"""Where a rib steps, kinks or breaks, going by how its cross-section changes along it.

Each measure is set against its own variation nearby, so noise and thick slices raise the bar.
"""

import numpy as np
from scipy import ndimage

from neural_anatomy.core.lookup import is_inside
from neural_anatomy.core.polylines import unit_vectors
from neural_anatomy.core.volume import Volume
from neural_unfolding.quality.running import running_quantile
from neural_unfolding.reformat.axes import Axis, curvatures, smooth
from neural_unfolding.reformat.sections import section_values

# Sections are 1 mm apart and have 1 mm pixels, so counts of samples are millimetres.
SECTION = np.moveaxis(np.mgrid[-9:10, -7:8], 0, -1).astype(np.float32)
MIDDLE = np.exp(
    -((SECTION / np.array([8, 6], np.float32)) ** 4).sum(-1)
)  # fades the neighbours out
SEARCH = 1.5 * np.moveaxis(np.mgrid[-7:8, -8:9], 0, -1).astype(np.float32)
SEARCH_SIGMAS_MM, SEARCH_ROUNDS = (7.0, 3.2), 8  # a rib is taller than it is thick
SOFT_HU = 60  # what is less dense counts alike, or the lung's edge would pass for the rib's
BONE_HU = 100
METAL_HU, METAL_CORTICES = 1200, 1.8  # metal or contrast medium is above both, and streaks
END_MM, NECK_MM = 12, 45  # nothing is sought this near an end, and less in the uneven neck
NEARBY_MM = 25  # a measure's variation is taken this far to each side
COURSE_MM = 14.0  # smoothed over this, an axis follows no lesion
APART_MM = 30  # of two cues nearer than this, the stronger is kept
# A cue needs this many times the nearby variation,
STEP_LIMIT, BREAK_LIMIT, BUCKLE_LIMIT, SHIFT_LIMIT = 4.5, 4.7, 5.8, 3.2
# or a bend of this many degrees: against the rib's own curve, or beyond those beside it.
REVERSAL_DEGREES, KINK_DEGREES = 8.0, 28.0
# The limits rise by factors, given at two lengths in mm: from the head, from the cartilage,
NECK_FACTORS, CARTILAGE_FACTORS = ((35, 50), (2.2, 1)), ((15, 35), (2.5, 1))
TOP_RIB_FACTORS = (62, 78), (2.0, 1)  # of the rib's radius of curvature,
SLICE_FACTORS = (3, 5), (1, 1.15)  # and of the slices' thickness


def _sides(values: np.ndarray, mm: int) -> tuple[np.ndarray, np.ndarray]:
    """The (n, ...) values from `mm` before each section, and from `mm` after it."""
    at = np.arange(len(values))
    return values.take(at - mm, 0, mode="clip"), values.take(at + mm, 0, mode="clip")


def _mean_over(values: np.ndarray, mm: int) -> np.ndarray:
    return ndimage.uniform_filter1d(values, mm, axis=0, mode="nearest")


def _on_bone(volume: Volume, axis: Axis) -> Axis:
    """Move an axis onto the bone by mean shift, since a drawn curve may have cut across a kink."""
    axis = axis.resampled(2.0)
    axis = axis.through(axis.centres, 6.0)
    bone = (section_values(volume, axis.points, axis.frames, SEARCH) - BONE_HU).clip(0)
    bone = bone.clip(
        0, np.median(bone[:, 5:-5, 6:-6].max((1, 2))) / 2
    )  # lest a scapula outweigh it
    grid, shifts = (SEARCH[:, 0, 0], SEARCH[0, :, 1]), np.zeros((len(bone), 2), np.float32)
    for _ in range(SEARCH_ROUNDS):
        across, away = (
            np.exp(-0.5 * ((at - shift[:, None]) / sigma) ** 2)
            for at, shift, sigma in zip(grid, shifts.T, SEARCH_SIGMAS_MM, strict=True)
        )
        weights = bone * across[:, :, None] * away[:, None]
        masses = weights.sum((1, 2)) + 1e-6
        centroids = np.c_[weights.sum(2) @ grid[0], weights.sum(1) @ grid[1]] / masses[:, None]
        shifts = smooth(centroids, 1.5, (masses / np.median(masses)).clip(0, 1)).astype(np.float32)
    centres = axis.points + np.einsum("nk,nkc->nc", shifts, axis.frames[:, 1:])
    axis = axis.through(centres, 3.0).resampled(1.0)
    return axis.through(axis.centres, 6.0)


def _drift(bone: np.ndarray) -> np.ndarray:
    """(n, 2) mm by which the section moves sideways over 4 mm, by Lucas and Kanade's method."""
    before, after = _sides(_mean_over(ndimage.gaussian_filter(bone, (0, 0.8, 0.6)), 3), 2)
    slopes = np.stack(np.gradient((before + after) / 2, axis=(1, 2)), 1).reshape(len(bone), 2, -1)
    weighted = slopes * MIDDLE.ravel()
    normal = weighted @ slopes.swapaxes(1, 2)
    damping = (1 + 0.05 * np.median(normal, axis=0)) * np.eye(2)
    changes = (before - after).reshape(len(bone), -1, 1)
    return np.linalg.solve(normal + damping, weighted @ changes)[..., 0]


def _steps(axis: Axis, drift: np.ndarray) -> np.ndarray:
    """(n,) how far the drift jumps. A bend changes it too, but for longer."""
    # The axis has itself swerved towards a step, which would hide it among false bends.
    swerve = np.gradient(axis.points - smooth(axis.points, COURSE_MM), axis=0)
    drift = drift + 4 * np.einsum("nkc,nc->nk", axis.frames[:, 1:], swerve)
    from_usual = np.abs(drift - running_quantile(drift, 9, 9))
    jumps = np.minimum(from_usual, np.abs(drift - np.mean(_sides(_mean_over(drift, 3), 7), 0)))
    variation = running_quantile(from_usual, NEARBY_MM, NEARBY_MM, 0.6) + 0.08
    return np.linalg.norm(jumps / variation, axis=1)


def _breaks_and_buckles(bone: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n,) how much bone is missing for a few mm, and how much stands out beyond the cortex."""
    bone = ndimage.gaussian_filter(bone, (0.6, 2.5, 0.7))
    before, after = _sides(_mean_over(bone, 3), 4)
    cortex = np.median(bone.max((1, 2)))
    changes, far, near = np.abs((before + after) / 2 - bone), 2 * NEARBY_MM + 1, 13
    variation = (far * _mean_over(changes, far) - near * _mean_over(changes, near)) / (far - near)
    scale = MIDDLE / (ndimage.uniform_filter(variation, (1, 3, 3)) + 0.02 * cortex + 2)
    missing = np.minimum(before, after) - bone
    usual = np.maximum(*_sides(_mean_over(bone, 3), 6))
    # A dense island in the marrow has cortex to both sides of it.
    solid = usual > 0.5 * cortex
    enclosed = np.logical_or.accumulate(solid, 2)
    enclosed &= np.logical_or.accumulate(solid[..., ::-1], 2)[..., ::-1]
    enclosed |= ~solid.any(2, keepdims=True)
    return (missing * scale).max((1, 2)), ((bone - usual) * scale * ~enclosed).max((1, 2))


def _bend_radius(axis: Axis) -> float:
    """A rib's usual radius of curvature in mm. The top ribs bend tightly, and unevenly."""
    bends = np.linalg.norm(curvatures(smooth(axis.points, COURSE_MM)), axis=1)
    return 1 / max(float(np.median(bends)), 1e-6)


def _kinks(axis: Axis, drift: np.ndarray) -> np.ndarray:
    """(n,) bends over 18 mm, as shares of their limits. The drift corrects the axis's direction."""
    sideways = np.einsum("nk,nkc->nc", drift / 4, axis.frames[:, 1:])
    heading = unit_vectors(np.gradient(axis.points, axis=0)) + sideways
    before, after = _sides(unit_vectors(_mean_over(heading, 13)), 9)
    turns = np.degrees(np.einsum("nkc,nc->nk", axis.frames[:, 1:], after - before))
    own = unit_vectors(ndimage.gaussian_filter1d(turns, 30, axis=0))
    beside = np.sort(_sides(turns, 22), axis=0)
    excess = np.linalg.norm(turns - turns.clip(*beside), axis=1)
    excess[:NECK_MM] = excess[-NECK_MM:] = 0  # a rib's angle is a kink by nature
    kinks = np.maximum(-(turns * own).sum(1) / REVERSAL_DEGREES, excess / KINK_DEGREES)
    kinks[: 2 * END_MM] = kinks[-2 * END_MM :] = 0
    return kinks * (_bend_radius(axis) > TOP_RIB_FACTORS[0][1])


def _unevenness(axis: Axis) -> np.ndarray:
    """(n,) by how much the limits rise where a sound rib is uneven."""
    from_head = axis.arc if axis.points[0, 1] > axis.points[-1, 1] else axis.arc[::-1]
    at_neck = np.interp(from_head, *NECK_FACTORS)
    at_cartilage = np.interp(from_head.max() - from_head, *CARTILAGE_FACTORS)
    return np.maximum(at_neck, at_cartilage) * np.interp(_bend_radius(axis), *TOP_RIB_FACTORS)


def rib_measures(volume: Volume, axis: Axis) -> tuple[Axis, dict[str, np.ndarray]]:
    """Measure each kind of cue along one rib of a CT.

    Returns:
        The rib's axis with n samples, and for "step", "break", "buckle" and "kink" an (n,) measure
        that passes 1 at a cue. All are 0 where the scan cannot tell.
    """
    axis = _on_bone(volume, axis)
    values = section_values(volume, axis.points, axis.frames, SECTION)
    bone = (values - SOFT_HU).clip(0)
    drift, (breaks, buckles) = _drift(bone), _breaks_and_buckles(bone)
    steps = _steps(axis, drift)
    # A vein or a transverse process beside the rib stands out too, but does not shift its cortex.
    buckles = np.minimum(buckles / BUCKLE_LIMIT, ndimage.maximum_filter1d(steps, 9) / SHIFT_LIMIT)
    measures = {
        "step": steps / STEP_LIMIT,
        "break": breaks / BREAK_LIMIT,
        "buckle": buckles,
        "kink": _kinks(axis, drift),
    }
    densest = values.max((1, 2))
    corners = axis.points[:, None] + 5 * np.r_[np.eye(2), -np.eye(2)] @ axis.frames[:, 1:]
    blind = densest > max(METAL_HU, METAL_CORTICES * np.median(densest))
    blind |= ~is_inside(volume, corners).all(1)
    blind |= running_quantile(bone[:, 5:-5, 4:-4].max((1, 2)), 10, 10) < SOFT_HU  # cartilage
    blind = ndimage.maximum_filter1d(blind, 2 * END_MM + 1, mode="constant", cval=True)
    weights = ~blind / _unevenness(axis) / np.interp(volume.spacing.max(), *SLICE_FACTORS)
    return axis, {kind: measure * weights for kind, measure in measures.items()}


def rib_cues(volume: Volume, axis: Axis) -> list[float]:
    """The mm along the curve of each cue on one rib of a CT."""
    if axis.arc[-1] < 3 * END_MM:
        return []
    axis, measures = rib_measures(volume, axis)
    strengths = np.max(list(measures.values()), axis=0)
    cues = []
    while strengths.max() > 1:
        at = int(strengths.argmax())
        cues.append(float(axis.arc[at]))
        strengths[max(at - APART_MM, 0) : at + APART_MM] = 0
    return cues
