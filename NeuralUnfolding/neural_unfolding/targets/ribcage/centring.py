"""Moving a track from the brightest cortex, where it runs, to the middle of its rib."""

import numpy as np
from scipy import ndimage

from neural_anatomy.core.polylines import interpolate, resample, unit_vectors
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume

# How far to look in a rib's plane and across it. The first two ribs are broad and flat.
HALF_WIDTHS_MM = ((10, 5), (10, 7), (7, 8))
FIRST_MARROW_MM = 1.2  # outside the first rib's middle, since its inner edge is a thin blade
LAST_BROAD = 2  # these ribs change their shape too quickly to have a usual one
BLADE_SPREADS_MM = (1.7, 2.1)  # the standard deviation across a solid blade, and a hollow rib
BLADE_REACH_MM = 3.0
TURNS = 3
NEARBY = np.arange(-36, 37, 6)  # the points whose cross-sections show a rib's usual shape
USUAL_RANK = 4  # the fifth darkest of them, so that a scapula may lie beside all the brighter ones
GREATEST_GAIN = 1.5  # a rib's own bone is up to this many times what is usual at its place
CROWDED_SHARE = 0.1  # of the rib's bone: a section with so much more around it holds another bone
SHAFT_POINTS = np.s_[26:-10]  # the neck, the tubercle and the flared tip have no usual shape
STEPS = np.linspace(-1, 1, 11)
IN_OVAL = np.hypot(STEPS, STEPS[:, None]) < 1.1
IN_SECTION = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))


def centred(bone: Volume, points: np.ndarray, number: int) -> np.ndarray:
    """The track (n, 3) of rib `number`, in the middle of its bone and at steps of 2 mm."""
    points = smoothed(resample(points, 2.0), 1.5)
    along = unit_vectors(np.gradient(smoothed(points, 3.0), axis=0))
    spread = points - points.mean(0)
    outward = unit_vectors(np.cross(along, np.linalg.svd(spread, full_matrices=False)[2][2]))
    outward *= np.sign((outward * spread).sum())
    # The neck is slender, and touches its vertebra, which would draw it off.
    girth = np.interp(np.arange(len(points)), [0, 10, 18], [0.5, 0.6, 1])[:, None]
    axes = np.stack([outward, np.cross(along, outward)], 1) * girth[:, None]
    axes *= np.c_[list(HALF_WIDTHS_MM[min(number, 3) - 1])]
    shifts = np.stack(np.meshgrid(STEPS, STEPS, indexing="ij"), -1) @ axes[:, None]

    def sections_at(centres: np.ndarray) -> np.ndarray:
        return values_at(bone, centres[:, None, None] + shifts) * IN_OVAL

    def moves(sections: np.ndarray) -> np.ndarray:
        to_middles = np.einsum("na,nax->nx", _middles(sections), axes)
        return ndimage.gaussian_filter1d(to_middles, 2.0, axis=0)

    track = points
    for _ in range(TURNS):
        sections = sections_at(points)
        points = points + moves(sections)
    # A bone that touches the rib has drawn those middles off. There, start again from the track,
    # moved as it is on either side, and count no more bone than the rib usually has.
    usual = _usual(sections)
    crowded = _crowded(sections, usual)[:, None]
    if number > LAST_BROAD and crowded.any():
        clear = np.flatnonzero(crowded < 0.5)
        points = track + interpolate(np.arange(len(track)), clear, (points - track)[clear])
        for _ in range(TURNS):
            points += crowded * moves(np.minimum(sections_at(points), GREATEST_GAIN * usual))
    if number == 1:
        points += FIRST_MARROW_MM * (2 * girth - 1) * outward
    points = smoothed(points, 2.5)
    onto = _onto_blades(sections_at(points).reshape(len(points), -1), shifts)
    return points + ndimage.gaussian_filter1d(onto, 2.5, axis=0)


def _onto_blades(sections: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """Moves (n, 3) into the bone where a rib is a thin blade, given its values (n, m) at `shifts`.

    A blade is curved, so the middle of its outline is on its hollow face, and would show a lucency.
    """
    shifts = shifts.reshape(len(sections), -1, 3)
    weights = (sections + 1e-3) / (sections + 1e-3).sum(1, keepdims=True)
    spread = shifts - weights[:, None] @ shifts
    variances, directions = np.linalg.eigh(spread.swapaxes(1, 2) @ (weights[..., None] * spread))
    across = directions[..., 1]  # the least variance is along the rib, where a section has none
    weights *= np.exp(-(shifts**2).sum(2) / (2 * BLADE_REACH_MM**2))
    depths = np.einsum("nm,nmx,nx->n", weights, shifts, across) / weights.sum(1)
    thin = np.interp(variances[:, 1], np.square(BLADE_SPREADS_MM), (1, 0))
    return (thin * depths)[:, None] * across


def _usual(sections: np.ndarray) -> np.ndarray:
    """What lasts for a long way in cross-sections (n, a, b): a rib, but not a scapula beside it."""
    rows = np.arange(len(sections))
    nearby = np.pad(rows, NEARBY[-1], "reflect")[rows[:, None] + NEARBY + NEARBY[-1]]
    return np.sort(sections[nearby], axis=1)[:, USUAL_RANK]


def _crowded(sections: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """(n,) 1 where a cross-section holds bone well outside the usual rib, and easing to 0."""
    outline = ndimage.maximum_filter(usual, (1, 3, 3))
    other = (sections - GREATEST_GAIN * outline).clip(0).sum((1, 2))
    crowded = np.zeros(len(sections))
    crowded[SHAFT_POINTS] = (other > CROWDED_SHARE * usual.sum((1, 2)))[SHAFT_POINTS]
    return ndimage.uniform_filter1d(ndimage.maximum_filter1d(crowded, 11), 5)


def _middles(sections: np.ndarray) -> np.ndarray:
    """The (n, 2) middles, from -1 to 1, of the bone at the centre of each cross-section."""
    rows, core = np.arange(len(sections))[:, None], np.s_[:, 4:7, 4:7]
    brightest = sections[core].max((1, 2), keepdims=True)
    # A scapula may lie within 3 mm, and a curve that is drawn to it shows a fracture that is not.
    pieces = ndimage.label(sections > 0.12 * brightest + 5, IN_SECTION)[0]
    own = pieces[core].reshape(-1, 9)[rows, sections[core].reshape(-1, 9).argmax(1)[:, None]]
    foreign = ndimage.binary_dilation((pieces > 0) & (pieces != own[..., None]), IN_SECTION)
    sections = sections * ~foreign
    # The middle of a silhouette, unlike a centroid, is not drawn to the thicker edge.
    outlines = np.stack([sections.max(2), sections.max(1)], 1)
    weights = (outlines / (0.3 * brightest + 30)).clip(0, 1) ** 2 + 0.01
    return weights @ STEPS / weights.sum(2)


def smoothed(points: np.ndarray, sigma: float) -> np.ndarray:
    """A polyline (n, 3) blurred over `sigma` points. Its ends stay where they are."""
    extra = int(4 * sigma) + 1
    longer = np.pad(points, ((extra, extra), (0, 0)), "reflect", reflect_type="odd")
    return ndimage.gaussian_filter1d(longer, sigma, axis=0)[extra:-extra]
