"""Moving a track from the brightest cortex, where it runs, to the middle of its rib."""

import numpy as np
from scipy import ndimage

from neural_anatomy.core.polylines import resample, unit_vectors
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume

# How far to look in a rib's plane and across it. The first two ribs are broad and flat.
HALF_WIDTHS_MM = ((10, 5), (10, 7), (7, 8))
FIRST_MARROW_MM = 1.2  # outside the first rib's middle, since its inner edge is a thin blade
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
    for _ in range(3):
        middles = _middles(values_at(bone, points[:, None, None] + shifts) * IN_OVAL)
        moves = np.einsum("na,nax->nx", middles, axes)
        points = points + ndimage.gaussian_filter1d(moves, 2.0, axis=0)
    if number == 1:
        points += FIRST_MARROW_MM * (2 * girth - 1) * outward
    return smoothed(points, 2.5)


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
