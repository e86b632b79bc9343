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
COVERED_WITHIN_MM = 1.5  # beyond the clearance
MIN_COVERED_PERCENT = 90.0
FAR_MM = 10.0  # distances are not measured beyond this
SAMPLE_POINTS = 10_000
NO_RIM = "The part does not meet the bone anywhere."


def check_part(
    part: Part, defect: Defect, bone: Volume, settings: ShapeSettings
) -> tuple[Check, ...]:
    surface = BoneSurface(bone, part.mesh.vertices, settings.clearance_mm + 1)
    vertices = cKDTree(part.mesh.vertices, balanced_tree=False, compact_nodes=False)
    return (
        check_solid(part.mesh),
        _check_clearance(part.mesh, surface, settings.clearance_mm),
        _check_insertion(part, bone),
        *_check_fill(vertices, defect, bone, settings.clearance_mm),
    )


def check_solid(mesh: Mesh) -> Check:
    faults = mesh.bad_edges() + int(mesh.piece_labels().max()) + int(mesh.volume_mm3() <= 0)
    verdict = "is not" if faults else "is"
    return Check("solid", faults, 0, not faults, f"The mesh {verdict} one closed solid.")


def _check_clearance(mesh: Mesh, surface: BoneSurface, clearance_mm: float) -> Check:
    nearest = float(surface.signed_distance(mesh.vertices).min())
    limit = clearance_mm - CLEARANCE_TOLERANCE_MM
    message = f"The part keeps {nearest:.2f} mm from the bone, and needs {limit:.2f} mm."
    return Check("clearance_mm", nearest, limit, nearest >= limit, message)


def _check_insertion(part: Part, bone: Volume) -> Check:
    moves = np.outer(np.arange(0, PATH_MM, PATH_STEP_MM), part.outward)
    # Only the side that leads can run into anything.
    leading = part.mesh.vertices[part.mesh.vertex_normals() @ part.outward > -0.3]
    suspects = _thinned(leading[meets_bone(bone, leading, moves)])
    depth = 0.0
    if len(suspects):
        path = (suspects + moves[:, None]).reshape(-1, 3)
        depth = max(0.0, -float(BoneSurface(bone, path, 2.0).signed_distance(path).min()))
    message = f"Going in, the part cuts {depth:.2f} mm into bone, and may cut {MAX_JAM_MM:g} mm."
    return Check("insertion_mm", depth, MAX_JAM_MM, depth <= MAX_JAM_MM, message)


def _check_fill(
    vertices: cKDTree, defect: Defect, bone: Volume, clearance_mm: float
) -> tuple[Check, Check]:
    """How near the part comes to the missing bone's surface: at the rim, and all over."""

    def distances(points: np.ndarray) -> np.ndarray:
        return vertices.query(_thinned(points), distance_upper_bound=FAR_MM)[0].clip(0, FAR_MM)

    wanted = grids.contour(grids.padded(defect.missing), 0.5).vertices
    rim = wanted[grids.values_at(bone, wanted) > 0.25]
    gap = float(np.percentile(distances(rim), RIM_PERCENTILE)) if len(rim) else FAR_MM
    max_gap = clearance_mm + MAX_EXTRA_GAP_MM
    gap_message = f"The gap to the rim is {gap:.2f} mm, and may be {max_gap:.2f} mm."
    covered = 100 * float(np.mean(distances(wanted) <= clearance_mm + COVERED_WITHIN_MM))
    needed = MIN_COVERED_PERCENT
    covered_message = f"The part replaces {covered:.1f}% of the lost bone, and needs {needed:g}%."
    return (
        Check("rim_gap_mm", gap, max_gap, gap <= max_gap, gap_message if len(rim) else NO_RIM),
        Check("covered_percent", covered, needed, covered >= needed, covered_message),
    )


def _thinned(points: np.ndarray) -> np.ndarray:
    return points[:: len(points) // SAMPLE_POINTS + 1]
