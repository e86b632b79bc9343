"""The gap and the step between a part and the bone, all round the rim.

Both are measured along the normals of the restored surface, which takes the skull's curve out.
On the vault that is the smooth outer surface. At the brow, in an orbit and at the base, it is the
face of the completed skull that can be seen from outside.
"""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from scipy import ndimage

from neural_anatomy.core import grids
from neural_anatomy.core.meshes import Mesh, contour
from neural_anatomy.core.sampling import downsampled, values_at
from neural_anatomy.core.volume import Volume
from skull_rearrange.checks.inspection import Inspection, first_rise_mm, one_in_each_cell, tree_of
from skull_rearrange.checks.verdicts import Check, Criterion
from skull_rearrange.implant.seat import Seat

MAX_EXTRA_GAP_MM = 1.0  # beyond the clearance
MAX_STEP_MM = 0.5
MAX_LAP_EDGE_MM = 2.0  # as thick as a whole wall: such a lap would not taper at all
RIM_PERCENTILE = 95
RIM_BAND_MM = 5.0  # how far from the rim its values are shown
THINNEST_LIP_MM = 0.9
SAMPLE_MM = 1.0
NEIGHBOUR_MM = 1.8
NEAR_MM = 12.0  # from the defect's edge: all that is measured
DEPTHS_MM = np.arange(-4, 7.1, 0.25)  # along each normal
OPEN_DEPTH_MM = 2.0  # beyond the clearance: where bone lies deeper, there must be a part
SIGHT_MM = np.arange(2.0, 30, 1.0)
LEAST_OUTWARD = 0.0  # cosine to the way out: a face that looks inward is not seen or felt
DEEPEST_MM = 12.0  # nor is one that lies this far into an orbit
STRIP_MM, STRIP_SIGMA_MM = 3.0, 2.5
ALIGNED = 0.9  # cosine between the normals of the part's face and of the surface

ADVICE = "Correct the missing bone along that stretch of the rim."
GAP = Criterion("rim_gap_mm", f"The gap along {RIM_PERCENTILE}% of the rim", "mm", ADVICE)
STEP = Criterion("rim_step_mm", f"The step along {RIM_PERCENTILE}% of the rim", "mm", ADVICE)
LAP_EDGE = Criterion(
    "lap_edge_mm", "The thickness of the edge that laps thinned bone", "mm", ADVICE
)


@dataclass(frozen=True, eq=False)
class RimSamples:
    """Points of the restored surface near a defect's edge, about 1 mm apart, and their normals."""

    points: np.ndarray
    normals: np.ndarray
    on_vault: np.ndarray

    def along_normals(self, volume: Volume, depths_mm: np.ndarray) -> np.ndarray:
        """(samples, depths): a volume's values under the surface."""
        return values_at(volume, self.points[:, None] - self.normals[:, None] * depths_mm[:, None])


_samples: WeakKeyDictionary[Seat, RimSamples] = WeakKeyDictionary()


def check_rim(inspection: Inspection) -> tuple[Check, ...]:
    """The gap and the step, and on a remodelled rim the thickness of the lap's edge."""
    seat, settings, vertices = (
        inspection.material.seat,
        inspection.settings,
        inspection.part.mesh.vertices,
    )
    if seat not in _samples:
        _samples[seat] = _sample_rim(seat)
    samples = _samples[seat]
    bone_mm = first_rise_mm(samples.along_normals(inspection.bone, DEPTHS_MM), DEPTHS_MM)
    is_open = ~(bone_mm < settings.clearance_mm + OPEN_DEPTH_MM)
    wanted = is_open & _needs_a_part(inspection, samples)
    beside_bone = tree_of(samples.points[~is_open]).query(samples.points[wanted])[0] < NEIGHBOUR_MM
    outline = samples.points[wanted][beside_bone]
    rim = _rim_points(inspection, samples, outline) if len(outline) else outline

    part_mm = _part_depth_mm(inspection, samples)
    # Through the groove beside the bone, a ray can meet the part's side far below its face.
    is_flush = bone_mm < settings.clearance_mm + THINNEST_LIP_MM
    in_groove = (
        tree_of(samples.points[is_flush]).query(samples.points)[0] < settings.clearance_mm + 1
    )
    remodelled = inspection.repair.is_remodelled(samples.points - samples.normals)
    # A thinned or heaped rim has left the contour, so the part must be level with the contour.
    steps = _steps(
        inspection,
        samples,
        rim,
        np.where(in_groove, np.nan, part_mm),
        np.where(remodelled & ~is_open, 0, bone_mm),
    )
    gap_limit = settings.clearance_mm + MAX_EXTRA_GAP_MM
    if not np.isfinite(steps).any():
        return (
            GAP.unmeasured(gap_limit, "The part does not meet the bone's outer surface anywhere."),
            STEP.unmeasured(MAX_STEP_MM, "There is no rim to be level with."),
        )

    def judged(
        criterion: Criterion, name: str, points: np.ndarray, mm: np.ndarray, limit: float
    ) -> Check:
        nearest = tree_of(points).query(vertices, distance_upper_bound=RIM_BAND_MM + limit)[1]
        inspection.measures[name] = np.append(mm, np.nan)[nearest]
        worst = points[np.nanargmax(np.abs(mm))]
        return criterion.at_most(np.nanpercentile(np.abs(mm), RIM_PERCENTILE), limit, worst)

    checks = (
        judged(GAP, "gap", rim, inspection.locator.distances_mm(rim), gap_limit),
        judged(STEP, "step", rim, steps, MAX_STEP_MM),
    )
    covered = np.isfinite(part_mm)
    edge = tree_of(samples.points[covered]).query(samples.points)[0] < NEIGHBOUR_MM
    edge &= ~covered & remodelled & ~is_open
    if not edge.any():
        return checks
    edges_mm = (bone_mm[edge] - settings.clearance_mm).clip(0)
    return *checks, judged(LAP_EDGE, "lap_edge", samples.points[edge], edges_mm, MAX_LAP_EDGE_MM)


def _sample_rim(seat: Seat) -> RimSamples:
    surface = seat.surface
    on_wall = surface.wall_mm > 0
    near = np.maximum(surface.mm_from(surface.defect), surface.mm_from(~surface.defect)) < NEAR_MM
    points, normals = surface.points[on_wall & near], surface.normals[on_wall & near]

    # The rest comes from the completed skull itself.
    skull = downsampled(seat.completed, SAMPLE_MM * 4 / 3)
    mesh = contour(skull.with_voxels(ndimage.gaussian_filter(skull.voxels, 0.6, truncate=3)), 0.5)
    projected = surface.project(mesh.vertices)
    chosen = ~on_wall[projected.cells] & (projected.depth_mm < DEEPEST_MM)
    chosen[chosen.copy()] = tree_of(seat.lost_points).query(mesh.vertices[chosen])[0] < NEAR_MM / 2
    others, facing = mesh.vertices[chosen], mesh.vertex_normals()[chosen]
    path = others[:, None] + seat.axes[2] * SIGHT_MM[:, None]
    in_sight = (np.maximum(values_at(seat.bone, path), values_at(skull, path)) < 0.5).all(1)
    in_sight &= facing @ seat.axes[2] > LEAST_OUTWARD
    on_vault = np.arange(len(points) + in_sight.sum()) < len(points)
    points, normals = np.vstack([points, others[in_sight]]), np.vstack([normals, facing[in_sight]])
    if not len(points):
        return RimSamples(points, normals, on_vault)
    even = one_in_each_cell(points, 0.7 * SAMPLE_MM)
    return RimSamples(points[even], normals[even], on_vault[even])


def _needs_a_part(inspection: Inspection, samples: RimSamples) -> np.ndarray:
    """Not where the user trimmed the part, nor off the vault where the lost bone is too thin."""
    projected = inspection.surface.project(samples.points)
    through = np.linspace(0.5, inspection.settings.min_wall_mm + 1, 5)
    thick = (samples.along_normals(inspection.defect.missing, through) > 0.5).all(1)
    in_defect = np.where(samples.on_vault, inspection.surface.defect[projected.cells], thick)
    return in_defect & (projected.read(inspection.material.kept) > 2)


def _rim_points(inspection: Inspection, samples: RimSamples, outline: np.ndarray) -> np.ndarray:
    """The edge of the bone's outer face, beside each point of the defect's outline."""
    bone, clearance_mm = inspection.bone, inspection.settings.clearance_mm
    near = bone.crop(grids.box_around(bone, outline, RIM_BAND_MM))
    points = contour(grids.padded(near), 0.5).vertices
    reach_mm = RIM_BAND_MM + clearance_mm + OPEN_DEPTH_MM
    points = points[np.isfinite(tree_of(outline).query(points, distance_upper_bound=reach_mm)[0])]
    nearest = tree_of(samples.points).query(points)[1]
    depth_mm = ((samples.points[nearest] - points) * samples.normals[nearest]).sum(1)
    # No part can lie over bone that is shallower than its clearance and its thinnest edge, so such
    # bone is still the outer face, and the step judges how low it is. Laps have their own check.
    lip_mm = np.where(inspection.repair.is_remodelled(points), OPEN_DEPTH_MM, THINNEST_LIP_MM)
    points = points[depth_mm < np.maximum(clearance_mm + lip_mm, bone.spacing.max() / 2)]
    distance, nearest = tree_of(points).query(outline, distance_upper_bound=reach_mm)
    return points[np.unique(nearest[np.isfinite(distance)])]  # so that no place counts twice


def _part_depth_mm(inspection: Inspection, samples: RimSamples) -> np.ndarray:
    """How far the part's outer face lies under each sample, or NaN. Its rounded edge is no face."""
    mesh, reach_mm = inspection.part.mesh, DEPTHS_MM[-1] - DEPTHS_MM[0]
    starts = samples.points - samples.normals * DEPTHS_MM[0]
    run_mm, met = inspection.locator.first_hits(starts, -samples.normals, reach_mm)
    faces = Mesh(mesh.vertices, mesh.triangles[met]).area_vectors()
    aligned = (faces * samples.normals).sum(1) > ALIGNED * np.linalg.norm(faces, axis=1)
    return np.where((met >= 0) & aligned, run_mm + DEPTHS_MM[0], np.nan)


def _steps(
    inspection: Inspection,
    samples: RimSamples,
    rim: np.ndarray,
    part_mm: np.ndarray,
    bone_mm: np.ndarray,
) -> np.ndarray:
    """How far the part stands above the bone, from a strip of each beside every rim point."""
    clearance_mm, points = inspection.settings.clearance_mm, samples.points
    covered, on_bone = np.isfinite(part_mm), bone_mm < clearance_mm + OPEN_DEPTH_MM
    on_part = covered & (tree_of(points[~covered]).query(points)[0] < STRIP_MM + 0.5)
    from_part_mm = tree_of(points[covered | ~on_bone]).query(points)[0] - clearance_mm
    on_bone &= (from_part_mm > 1) & (from_part_mm < 1 + STRIP_MM)
    sigma_mm = max(STRIP_SIGMA_MM, 1.5 * inspection.bone.spacing.max())

    def local_mean(values: np.ndarray, strip: np.ndarray) -> np.ndarray:
        pairs = tree_of(rim).sparse_distance_matrix(
            tree_of(points[strip]), 3 * sigma_mm + clearance_mm, output_type="ndarray"
        )
        weights = np.exp(-((pairs["v"] / sigma_mm) ** 2) / 2)
        sums = np.bincount(pairs["i"], weights * values[strip][pairs["j"]], len(rim))
        totals = np.bincount(pairs["i"], weights, len(rim))
        return sums / np.where(totals > 0, totals, np.nan)

    return local_mean(bone_mm, on_bone) - local_mean(part_mm, on_part)
