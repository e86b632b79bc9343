"""The check stage: measures a finished mesh against the bone, trusting nothing from shaping it."""

import numpy as np
from scipy.spatial import cKDTree

from neural_anatomy.core.volume import Volume
from skull_rearrange.core.insertion import PATH_MM, meets_bone
from skull_rearrange.core.mesh import Mesh
from skull_rearrange.core.part import Check, Part
from skull_rearrange.core.repair import Defect
from skull_rearrange.jobs import grids
from skull_rearrange.jobs.bone_surface import BoneSurface
from skull_rearrange.part_settings import ShapeSettings

CLEARANCE_TOLERANCE_MM = 0.2  # the mesh is flat between its vertices, and the bone is not
MAX_JAM_MM = 0.1
PATH_STEP_MM = 0.5
MAX_EXTRA_GAP_MM = 1.0  # beyond the clearance
RIM_PERCENTILE = 75
COVERED_WITHIN_MM = 1.0  # beyond the clearance
MIN_COVERED_PERCENT = 90.0
SAMPLE_POINTS = 10_000


def check_part(
    part: Part, defect: Defect, bone: Volume, settings: ShapeSettings
) -> tuple[Check, ...]:
    mesh, clearance_mm = part.mesh, settings.clearance_mm
    normals = mesh.vertex_normals()
    tree = cKDTree(mesh.vertices, balanced_tree=False, compact_nodes=False)

    def outside_mm(points: np.ndarray) -> np.ndarray:
        points = _thinned(points)
        distance, nearest = tree.query(points)
        behind = ((points - mesh.vertices[nearest]) * normals[nearest]).sum(1) < 0
        return np.where(behind, 0, distance)

    lost = grids.voxel_centres(defect.missing, defect.missing.voxels > 0.5)
    lost_surface = grids.contour(grids.padded(defect.missing), 0.5).vertices
    rim = lost_surface[grids.values_at(bone, lost_surface) > 0.25]
    return (
        check_solid(mesh),
        _check_clearance(mesh, bone, clearance_mm),
        _check_insertion(mesh.vertices[normals @ part.outward > -0.3], part.outward, bone),
        _check_rim_gap(outside_mm(rim), clearance_mm),
        _check_cover(outside_mm(lost), clearance_mm),
    )


def check_solid(mesh: Mesh) -> Check:
    faults = mesh.bad_edges() + int(mesh.piece_labels().max()) + int(mesh.volume_mm3() <= 0)
    verdict = "is not" if faults else "is"
    return Check("solid", faults, 0, not faults, f"The mesh {verdict} one closed solid.")


def _check_clearance(mesh: Mesh, bone: Volume, clearance_mm: float) -> Check:
    surface = BoneSurface(bone, mesh.vertices, clearance_mm + 1)
    nearest = float(surface.signed_distance(mesh.vertices).min())
    limit = clearance_mm - CLEARANCE_TOLERANCE_MM
    message = f"The part keeps {nearest:.2f} mm from the bone, and needs {limit:.2f} mm."
    return Check("clearance_mm", nearest, limit, nearest >= limit, message)


def _check_insertion(leading: np.ndarray, outward: np.ndarray, bone: Volume) -> Check:
    """Draw out the vertices that do not trail: only they can run into anything."""
    moves = np.outer(np.arange(0, PATH_MM, PATH_STEP_MM), outward)
    suspects = _thinned(leading[meets_bone(bone, leading, moves)])
    depth = 0.0
    if len(suspects):
        path = (suspects + moves[:, None]).reshape(-1, 3)
        depth = max(0.0, -float(BoneSurface(bone, path, 2.0).signed_distance(path).min()))
    message = f"Going in, the part cuts {depth:.2f} mm into bone, and may cut {MAX_JAM_MM:g} mm."
    return Check("insertion_mm", depth, MAX_JAM_MM, depth <= MAX_JAM_MM, message)


def _check_rim_gap(gaps_mm: np.ndarray, clearance_mm: float) -> Check:
    limit = clearance_mm + MAX_EXTRA_GAP_MM
    if not len(gaps_mm):
        return Check("rim_gap_mm", None, limit, False, "The part does not meet the bone anywhere.")
    gap = float(np.percentile(gaps_mm, RIM_PERCENTILE))
    message = f"The gap to the rim is {gap:.2f} mm, and may be {limit:.2f} mm."
    return Check("rim_gap_mm", gap, limit, gap <= limit, message)


def _check_cover(gaps_mm: np.ndarray, clearance_mm: float) -> Check:
    share = np.mean(gaps_mm <= clearance_mm + COVERED_WITHIN_MM)
    covered = int(1000 * share) / 10  # rounded down, so that a failure never reads as the limit
    limit = MIN_COVERED_PERCENT
    message = f"The part replaces {covered:.1f}% of the lost bone, and must replace {limit:g}%."
    return Check("covered_percent", covered, limit, covered >= limit, message)


def _thinned(points: np.ndarray) -> np.ndarray:
    return points[:: len(points) // SAMPLE_POINTS + 1]
