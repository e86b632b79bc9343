"""The skull's outer surface over one defect and its rim, as a radius along each ray.

A surface that is held this way has no pinholes, and can be smoothed however thin its wall is.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume
from skull_rearrange.completion.repair import Defect, EditedDefect, Repair
from skull_rearrange.implant import chart as maps
from skull_rearrange.implant.chart import Chart

MARGIN_MM = 12.0
RAY_STEP_MM = 0.5
RAY_STEPS_MM = np.arange(-12, 12.1, RAY_STEP_MM)
MARROW_STEPS = 13  # gaps along a ray that are shorter than this lie within one wall
OVERHANG_CELLS = 9
SMOOTHING_MM = 2.8
SMOOTHING_SLICES = 1.8
LEAST_FACING = 0.45  # cosine between a ray and the surface's normal
LEAST_SPAN_FACING = 0.7
CLIFF_MM = 1.2
LARGEST_PINHOLE_MM2 = 500.0
LAP_DEPTH_MM = 2.5  # a part that is thinner than this over bone laps it
LAP_MM = 3.0  # and may do so this far: enough for a bevel of 40 degrees
BLEND_MM = 8.0
LONG_SLOPE_MM = 0.8  # bone that is still this low at the end of the lap is no bevel


@dataclass(frozen=True, eq=False)
class OuterSurface:
    """Every array is a map on the chart."""

    chart: Chart
    radius: np.ndarray
    normals: np.ndarray
    facing: np.ndarray  # cosine between the ray and the normal
    cell_mm: np.ndarray
    bone_radius: np.ndarray  # of the patient's own bone at or under the surface, or NaN
    hole: np.ndarray  # no bone lies at or just under the surface: the defect as seen from outside
    vault: np.ndarray  # not the orbits or the base, where a skull has openings of its own
    wall_mm: np.ndarray  # how far inside the region where the radius describes a wall
    reach_mm: np.ndarray  # how far inside the region that a part may take

    def points(self) -> np.ndarray:
        return self.chart.centre + self.chart.rays() * self.radius[..., None]

    def depth_mm(self, places: np.ndarray, radii: np.ndarray) -> np.ndarray:
        return (maps.read(self.radius, places) - radii) * maps.read(self.facing, places)

    def area_mm2(self, region: np.ndarray) -> float:
        return float((self.cell_mm**2 / self.facing.clip(LEAST_FACING))[region].sum())

    def mm_from(self, region: np.ndarray) -> np.ndarray:
        return maps.cells_from(region) * self.cell_mm


def outer_surface(defect: Defect, repair: Repair, lost_points: np.ndarray) -> OuterSurface:
    chart = Chart.around(np.linalg.inv(repair.lps_to_head)[:3, 3], lost_points, MARGIN_MM)
    rays, angles = chart.rays(), chart.cell_angles()
    outermost = _outermost(chart, lost_points)
    # Where a cut crosses a sinus aslant, some rays hold only the inner wall's lost bone.
    guess = maps.spread(ndimage.maximum_filter(outermost, OVERHANG_CELLS), outermost > 0)
    from_lost_mm = maps.cells_from(outermost > 0) * guess * angles
    near = ndimage.binary_fill_holes(from_lost_mm < MARGIN_MM)
    top, bone_top, empty = _read_rays(defect, repair.bone, chart, guess, near, from_lost_mm < 1.5)
    cell_mm = ndimage.gaussian_filter(guess, 3) * angles
    vault = _is_vault(rays @ repair.lps_to_head[:3, :3].T)

    found = np.isfinite(top)
    top = maps.spread(top, found) if found.any() else guess
    sound = found & (_facing(ndimage.gaussian_filter(top, 0.8), angles) > LEAST_FACING)
    erased = np.zeros(chart.shape, bool)
    if isinstance(defect, EditedDefect):
        erased = (maps.cells_from(_outermost(chart, defect.erased) > 0) < 2) & empty
    pinholes = _small_islands(~sound & vault & ~erased, cell_mm, beside=~vault | erased | ~near)
    # A pinhole's own slanted sides must not pull the surface down.
    sides = (maps.cells_from(pinholes & empty) <= 2) & ~(top - bone_top < LAP_DEPTH_MM)
    spanned = maps.membrane(top, pinholes | sides)
    # A steep span bridges a hollow, such as that behind the cheek bone, and closes no hole.
    pinholes &= ~found | (_facing(spanned, angles) > LEAST_SPAN_FACING)
    top = np.where(pinholes | sides, spanned, top)
    wall = (sound | pinholes) & (maps.cells_from(erased) > 3)

    bare = ~(top - bone_top < LAP_DEPTH_MM) & (found | empty)
    labels = ndimage.label(bare)[0]
    hole = bare & np.isin(labels, labels[outermost > 0])
    reach_mm = LAP_MM + maps.cells_inside(hole & (wall | (outermost > 0))) * cell_mm
    top = _meet_bone(top, bone_top, wall & (reach_mm < 0.5), reach_mm)
    hole &= ~(top - bone_top < LAP_DEPTH_MM)
    slice_mm = repair.bone.spacing.max()
    sigma_mm = max(SMOOTHING_MM, SMOOTHING_SLICES * slice_mm)
    # Smoothing across a cliff would put the surface in the air, so leave its brink and foot out.
    moved_mm = np.abs(_smooth(top, wall, sigma_mm) - top)
    wall &= (moved_mm < max(CLIFF_MM, slice_mm)) | (maps.cells_from(~wall & near) > sigma_mm * 1.5)
    radius = _smooth(top, wall, sigma_mm)
    normals = np.cross(*np.gradient(rays * radius[..., None], axis=(0, 1)))
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
    facing = (normals * rays).sum(-1)
    wall_mm = maps.cells_inside(wall & vault) * cell_mm
    return OuterSurface(
        chart, radius, normals, facing, radius * angles, bone_top, hole, vault, wall_mm, reach_mm
    )


def _outermost(chart: Chart, points: np.ndarray) -> np.ndarray:
    places, radii = chart.locate(points)
    outermost = np.zeros(chart.shape)
    np.maximum.at(outermost, chart.cells_at(places), radii)
    return outermost


def _read_rays(
    defect: Defect,
    bone: Volume,
    chart: Chart,
    guess: np.ndarray,
    near: np.ndarray,
    lost: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each ray leaves the completed skull and the patient's bone, and if it meets neither."""
    radii = guess[near, None] + RAY_STEPS_MM
    points = chart.centre + chart.rays()[near, None] * radii[..., None]

    own = along_rays(bone, points)
    whole, spanned = own.copy(), lost[near]
    whole[spanned] = np.maximum(own[spanned], along_rays(defect.completed, points[spanned]))
    solid = ndimage.grey_closing(whole > 0.5, (1, MARROW_STEPS))
    # Of several walls, such as the temple and the arch outside it, take the lost bone's own.
    cost = np.abs(RAY_STEPS_MM[:-1])
    outer = exits(whole, radii, np.where(solid[:, 1:], np.inf, cost))
    below = radii[:, :-1] < outer[:, None] + RAY_STEP_MM
    top, bone_top = np.full((2, *chart.shape), np.nan)
    top[near] = outer
    bone_top[near] = exits(own, radii, np.where(below, -radii[:, :-1], np.inf))
    empty = np.zeros(chart.shape, bool)
    empty[near] = ~solid.any(1)
    return top, bone_top, empty


def along_rays(volume: Volume, points: np.ndarray) -> np.ndarray:
    """The values at LPS points of shape (rays, steps, 3)."""
    return values_at(volume, points.reshape(-1, 3)).reshape(points.shape[:2])


def exits(values: np.ndarray, radii: np.ndarray, cost: np.ndarray) -> np.ndarray:
    """The radius of each ray's cheapest fall through the half level, or NaN."""
    cost = np.where((values[:, :-1] > 0.5) & (values[:, 1:] <= 0.5), cost, np.inf)
    ray, step = np.arange(len(values)), cost.argmin(1)
    before, after = values[ray, step], values[ray, step + 1]
    found = radii[ray, step] + RAY_STEP_MM * (before - 0.5) / (before - after).clip(1e-6)
    return np.where(np.isfinite(cost[ray, step]), found, np.nan)


def _is_vault(head_rays: np.ndarray) -> np.ndarray:
    left, back, up = np.moveaxis(head_rays, -1, 0)
    orbits = (np.abs(left) < -0.85 * back) & (up < 0.22 * back)
    base = up < -1.2 * np.hypot(left, back)
    return ~(orbits | base)


def _facing(radius: np.ndarray, angles: np.ndarray) -> np.ndarray:
    return 1 / np.hypot(1, np.hypot(*np.gradient(radius)) / (radius * angles))


def _small_islands(region: np.ndarray, cell_mm: np.ndarray, beside: np.ndarray) -> np.ndarray:
    """The region's small pieces, but for those that mostly border on `beside`."""
    labels, count = ndimage.label(region)
    areas_mm2 = np.bincount(labels[region], cell_mm[region] ** 2, count + 1)
    outline = region & ndimage.binary_dilation(~region)
    open_share = np.bincount(labels[outline], ndimage.binary_dilation(beside)[outline], count + 1)
    open_share = open_share / np.bincount(labels[outline], minlength=count + 1).clip(1)
    return region & ((areas_mm2 < LARGEST_PINHOLE_MM2) & (open_share < 0.2))[labels]


def _meet_bone(
    top: np.ndarray, bone_top: np.ndarray, beyond: np.ndarray, reach_mm: np.ndarray
) -> np.ndarray:
    """Bring the surface down to a thinned rim where the part must end, so that no step is left."""
    beyond = beyond & (top - bone_top < LAP_DEPTH_MM)
    if not (ring := beyond & (reach_mm > -1.5)).any():
        return top
    drop = maps.local_mean(top - bone_top, ring, 2.0)
    # On a long slope any lap would be a feather, so there the part goes down to end flush.
    drop = np.minimum(drop * (drop / LONG_SLOPE_MM).clip(1, 2), LAP_DEPTH_MM)
    drop = ndimage.gaussian_filter(maps.spread(drop, ring), 2.0)
    lowered = top - drop * np.exp(-(((reach_mm - LAP_MM).clip(0) / BLEND_MM) ** 2))
    return np.where(beyond, bone_top, np.fmax(lowered, bone_top))


def _smooth(top: np.ndarray, known: np.ndarray, sigma_mm: float) -> np.ndarray:
    """Smooth, then add the smoothed remainder: terraces go, and the brow keeps its height."""
    sigma = sigma_mm / maps.CELL_MM
    smooth = maps.local_mean(top, known, sigma)
    smooth += maps.local_mean(top - smooth, known, sigma)
    return np.where(np.isfinite(smooth), smooth, top)
