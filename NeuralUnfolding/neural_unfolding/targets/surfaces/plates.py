"""Surface targets from a segment or a model: a plate's middle, or the vault of a whole skull."""

import re

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from neural_anatomy.core.grids import padded
from neural_anatomy.core.sampling import downsampled
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_unfolding.targets.surfaces.cavity import find_cavity
from neural_unfolding.targets.surfaces.clouds import LEAST_POINTS, patches, thinned
from neural_unfolding.targets.surfaces.solids import Solid, mask_surface
from neural_unfolding.targets.surfaces.vault import vault_views
from neural_unfolding.targets.target import Target, TargetKind

PLATE_NAMES = re.compile(r"\b(sternum|scapula|hip|ilium|skull|cranium|calvari\w+)\b")
SHAPE_RAYS = 200
# Flatness is a solid's width over its thickness. A vessel has 1, but a rib, a sternum and a hip
# bone all have 2 to 3, so that only their size tells them apart.
TUBE_FLATNESS, BROAD_FLATNESS, THIN_FLATNESS = 1.2, 1.5, 4.0
BROAD_MM = 22.0
DISC_MM, DISC_SHARE = 25.0, 0.6  # a wavy blade is broad if it fills this much of such a disc
HOLLOW_SHARE = 0.35  # of a pipe's surface, nearly half faces the opposite wall
MOST_VOXELS = 8_000_000  # a larger mask is first averaged in blocks
SEAL_MM = 2.0  # openings up to twice as wide are closed
MIDDLE_RAYS = 24_000
MIDDLE_POINTS = 6000
BALL_SHARE = 0.35  # of a chord: its middle is this far from every face, unless it runs along a rim
GAP_MM = 12.0  # a narrower gap, such as a fracture or a joint, does not part a plate
LEAST_PIECE_SHARE = 0.05
SKULL_MM = (80.0, 600.0)  # the least and the greatest side of its box
LEAST_SKULL_MM3 = 40_000
SKULL_ENCLOSURE = 0.58  # a skull cap has less, and fits on one sheet
MASK_HU = 1000


def _cross_section(solid: Solid) -> tuple[float, float]:
    """A solid's median flatness, and the width in mm of its wider parts."""
    middles, across, thickness = solid.chords(SHAPE_RAYS)
    if len(middles) < LEAST_POINTS:
        return 1.0, 0.0
    widths = solid.widths(middles, across)
    return float(np.median(widths / thickness)), float(np.percentile(widths, 75))


def _sealed(mask: Volume) -> Volume:
    """A mask with its marrow filled, even where that opens through canals or a thin cortex."""
    reach = min(SEAL_MM, float(np.linalg.norm(mask.spacing * mask.voxels.shape[::-1])) / 50)
    radii = np.rint(reach / mask.spacing).astype(int)
    mask, sizes = padded(mask, radii + 1), 2 * radii[::-1] + 1
    background = ndimage.label(~ndimage.maximum_filter(mask.voxels, sizes))[0]
    return mask.with_voxels(ndimage.minimum_filter(background != background[0, 0, 0], sizes))


def is_plate(name: str, solid: Solid) -> bool:
    """Whether a segment is a plate and no tube, by its cross-sections. Its name may help."""
    flatness, width = _cross_section(solid)
    if flatness > TUBE_FLATNESS and PLATE_NAMES.search(name.lower().replace("_", " ")):
        return True  # such as a child's sternum, which is no broader than a rib
    if flatness < BROAD_FLATNESS:
        return False
    is_broad = width >= BROAD_MM or np.percentile(solid.breadths(DISC_MM), 75) >= DISC_SHARE
    if flatness < THIN_FLATNESS and not is_broad:
        return False
    bores = solid.cast(*solid.samples(SHAPE_RAYS))[0]
    return bool(np.mean(bores < SKULL_MM[0] / 2) < HOLLOW_SHARE)


def _middle(solid: Solid) -> tuple[np.ndarray, np.ndarray]:
    """Points (n, 3) midway between a solid's faces, and its thickness (n,) there, in mm."""
    surface = solid.samples(MIDDLE_RAYS)[0]
    if not solid.is_closed:
        return surface, np.zeros(len(surface))
    middles, _, thickness = solid.chords(MIDDLE_RAYS)
    kept = cKDTree(surface).query(middles, eps=0.1)[0] > BALL_SHARE * thickness
    return middles[kept], thickness[kept]


def plate_targets(name: str, solid: Solid) -> tuple[list[Target], list[str]]:
    """The middle of each separate piece of a plate, and notes on what was left out.

    An open surface, which has no thickness, is its own middle.
    """
    points, thickness = _middle(solid)
    spacing = np.sqrt(solid.area / 2 / MIDDLE_POINTS)
    kept = thinned(points, spacing)
    points, thickness = points[kept].round(4), thickness[kept].round(4)
    gap = max(min(GAP_MM, solid.size / 10), 3 * spacing)
    few = thinned(points, gap / 4)  # far fewer pairs lie within the gap
    owners = cKDTree(points[few]).query(points)[1]
    pieces = [np.isin(owners, patch) for patch in patches(points[few], gap)]
    least = max(LEAST_POINTS, LEAST_PIECE_SHARE * len(points))
    large = [piece for piece in pieces if piece.sum() >= least]
    if not large:
        raise InputError(f"'{name}' has no two faces to lay a sheet between: it is not a plate.")
    names = [name, *(f"{name} ({number})" for number in range(2, len(large) + 1))]
    targets = [
        Target(label, points[piece], kind=TargetKind.SURFACE, thickness=thickness[piece])
        for label, piece in zip(names, large, strict=True)
    ]
    lost = 1 - np.sum(large) / len(points)
    note = f"Loose pieces too small for a sheet were left out: {lost:.0%} of '{name}'."
    return targets, [note] if lost >= 0.005 else []


def has_skull_size(sides: np.ndarray) -> bool:
    """Whether a box with these (3,) sides in mm could be a skull's."""
    return bool(SKULL_MM[0] <= sides.min() and sides.max() <= SKULL_MM[1])


def skull_targets(name: str, mask: Volume) -> tuple[list[Target], list[str]] | None:
    """The standard views of a mask that closes around a brain's space, and a note. Else None."""
    if not has_skull_size(mask.spacing * mask.voxels.shape[::-1]):
        return None
    if np.count_nonzero(mask.voxels) * mask.voxel_mm3 < LEAST_SKULL_MM3:
        return None
    scan = padded(mask.with_voxels(mask.voxels * np.int16(MASK_HU)))
    cavity = find_cavity(scan)
    if cavity is None or cavity.enclosure < SKULL_ENCLOSURE:
        return None
    note = f"'{name}' is a whole skull: its vault is shown, without the base and the face."
    return list(vault_views(scan, cavity)), [note]


def mask_plate_targets(
    name: str, mask: Volume, always: bool
) -> tuple[list[Target], list[str]] | None:
    """As `plate_targets`, for a mask. Unless `always`, a mask that is no plate gives None."""
    if mask.voxels.size > MOST_VOXELS:
        shares = downsampled(mask, np.cbrt(mask.voxel_mm3 * mask.voxels.size / MOST_VOXELS))
        mask = shares.with_voxels(shares.voxels >= 0.5)
    if not always and _cross_section(Solid(mask_surface(mask)))[0] <= TUBE_FLATNESS:
        return None  # sealing would only cost time, and join vessels that run side by side
    solid = Solid(mask_surface(_sealed(mask)))
    return plate_targets(name, solid) if always or is_plate(name, solid) else None
