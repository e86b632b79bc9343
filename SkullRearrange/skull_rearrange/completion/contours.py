"""The contour stage: move the estimated bone onto the mirrored side, or onto an earlier scan.

The lost bone keeps its estimated thickness, and slides along the rays from the head's centre. What
the other skull differs by at the rim is spread over the defect and taken off, so the rim stays.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from neural_anatomy.core import grids
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from skull_rearrange.bone.morphology import dilate
from skull_rearrange.bone.ray_map import RayMap, exits
from skull_rearrange.completion.defects import describe_defect, missing_bone_mask
from skull_rearrange.completion.repair import Defect, Repair

SOURCES = {
    "estimate": "our estimate",
    "mirror": "the mirrored other side",
    "earlier": "the earlier scan",
}
CELL_MM = 2.0
MARGIN_MM = 25.0  # a remodelled rim is this wide at most
OFFSETS_MM = np.arange(-14, 14, 0.4)  # from the estimate, along each ray
LEAST_COVERED_SHARE = 0.6  # of the defect, by the chosen source's bone
EASE_MM = 12.0  # from the rim, over which the change sets in


@dataclass(frozen=True, eq=False)
class ComparedDefect(Defect):
    """A defect whose contour was compared with other sources, each named as in `SOURCES`."""

    source: str = "estimate"
    places: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))  # LPS, on the outer face
    # At each place: how far the contour lies outside each source's, or NaN where it has none.
    outside_mm: dict[str, np.ndarray] = field(default_factory=dict)


def with_contour(repair: Repair, source: str, others: Mapping[str, Volume]) -> Repair:
    """The repair with each defect's contour taken from a source, and compared with the others.

    Args:
        repair: With the estimated defects.
        source: One of `SOURCES`.
        others: Skulls in the patient's place, with their surface at 0.5, by source.

    Raises:
        InputError: The source lacks too much of a defect's bone.
    """
    defects = tuple(_contoured(defect, repair, source, others) for defect in repair.defects)
    if source == "estimate":
        return replace(repair, defects=defects)
    return replace(repair, defects=defects, missing_bone=missing_bone_mask(repair.bone, defects))


def _contoured(
    defect: Defect, repair: Repair, source: str, others: Mapping[str, Volume]
) -> ComparedDefect:
    lost_points = defect.missing.centres(defect.missing.voxels > 0.5)
    rays = RayMap.around(np.linalg.inv(repair.lps_to_head)[:3, 3], lost_points, CELL_MM, MARGIN_MM)
    outermost = rays.outermost(lost_points)
    lost = ndimage.binary_fill_holes(outermost > 0)
    near_mm = ndimage.maximum_filter(outermost, 3)
    near_mm = near_mm[tuple(ndimage.distance_transform_edt(near_mm == 0, None, False, True))]
    estimate_mm = _outer_radii(defect.completed, rays, near_mm)
    places = rays.centre + rays.rays() * np.where(estimate_mm > 0, estimate_mm, near_mm)[..., None]

    above_mm = {"estimate": 0 * estimate_mm}  # each source's height over the estimate
    for name, other in others.items():
        radii_mm = _outer_radii(other, rays, estimate_mm)
        # The edge of an opening in it is no contour.
        sound = ndimage.binary_erosion(np.isfinite(radii_mm) | np.isnan(estimate_mm), iterations=2)
        above_mm[name] = np.where(sound, radii_mm - estimate_mm, np.nan)

    shift_mm = np.zeros(rays.shape)
    if source != "estimate":
        if (share := np.isfinite(above_mm[source][lost]).mean()) < LEAST_COVERED_SHARE:
            raise InputError(
                f"{SOURCES[source].capitalize()} has sound bone for only {share:.0%} of the "
                f"{defect.side} defect: take the contour from another source."
            )
        free = lost | repair.is_remodelled(places) & np.isfinite(estimate_mm)
        shift_mm = _with_fixed_rim(above_mm[source], ndimage.binary_fill_holes(free), places)
        defect = _shifted(defect, rays, shift_mm, repair)
    if source == "earlier":  # the contour is then measured, and no estimate
        defect = replace(defect, uncertainty=None)
    outside_mm = {name: (shift_mm - mm)[lost].astype(np.float32) for name, mm in above_mm.items()}
    if source == "estimate":
        del outside_mm[source]
    places = (places + rays.rays() * shift_mm[..., None])[lost].astype(np.float32)
    kept = {each.name: getattr(defect, each.name) for each in fields(Defect)}
    return ComparedDefect(**kept, source=source, places=places, outside_mm=outside_mm)


def _outer_radii(solid: Volume, rays: RayMap, near_mm: np.ndarray) -> np.ndarray:
    """A map of where each ray leaves a solid, nearest to a map of radii. NaN where it does not."""
    known, found = np.isfinite(near_mm), np.full(rays.shape, np.nan)
    radii = near_mm[known, None] + OFFSETS_MM
    values = values_at(solid, rays.centre + rays.rays()[known, None] * radii[..., None])
    found[known] = exits(values, radii, np.abs(OFFSETS_MM[:-1]))
    return found


def _with_fixed_rim(above_mm: np.ndarray, free: np.ndarray, places: np.ndarray) -> np.ndarray:
    """A smooth map that follows `above_mm` within a region, and falls to zero at its edge."""
    known = np.isfinite(above_mm)
    above_mm = above_mm[tuple(ndimage.distance_transform_edt(~known, None, False, True))]
    above_mm = ndimage.gaussian_filter(ndimage.median_filter(above_mm, 3), 1.5)
    rim = ndimage.binary_dilation(free) & ~free
    from_rim_mm = cdist(places[free], places[rim]).clip(CELL_MM)
    weights = from_rim_mm**-2  # Poisson's kernel, which is exact for a round defect
    ease = ((from_rim_mm.min(1) - CELL_MM) / EASE_MM).clip(0, 1)
    shift_mm = np.zeros(free.shape)
    shift_mm[free] = above_mm[free] - weights @ above_mm[rim] / weights.sum(1)
    shift_mm[free] *= ease * ease * (3 - 2 * ease)
    return shift_mm


def _shifted(defect: Defect, rays: RayMap, shift_mm: np.ndarray, repair: Repair) -> Defect:
    """The defect with its fields moved outward along each ray, by a map of millimetres."""
    reach = np.ceil(np.abs(shift_mm).max() / defect.missing.spacing).astype(int)
    missing, completed = (grids.padded(one, reach) for one in (defect.missing, defect.completed))
    near = dilate(missing.voxels > 0.02, reach[::-1] + 2)
    points = missing.centres(near)
    cells, radii = rays.locate(points)
    shifts = ndimage.map_coordinates(shift_mm, cells, order=1, mode="nearest")
    sources = points - (points - rays.centre) * (shifts / radii)[:, None]
    for one in (missing, completed):
        one.voxels[near] = values_at(one, sources)
    return describe_defect(missing, completed, repair.lps_to_head, defect.uncertainty)
