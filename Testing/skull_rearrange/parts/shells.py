"""A spherical skull with holes, whose every distance and volume is known."""

import numpy as np
from manifold3d import Manifold
from manifold3d import Mesh as ManifoldMesh
from scipy.spatial.transform import Rotation

from neural_anatomy.core.volume import Volume
from neural_anatomy.progress import drain
from skull_rearrange.completion.edits import with_missing_bone
from skull_rearrange.completion.repair import Repair
from skull_rearrange.jobs.design import design_parts
from skull_rearrange.part_settings import ShapeSettings

CENTRE = np.array([12.0, -30.0, 55.0])
INNER, OUTER = 30.0, 35.0
AXIS = np.array([2.0, -1.0, 2.0]) / 3  # to the left, the front and the top
UPRIGHT = np.eye(3) * 0.6
TURN = Rotation.from_rotvec([0.3, -0.2, 0.4]).as_matrix()
GRIDS = {
    "upright": UPRIGHT,
    "oblique": TURN * (0.5, 0.5, 0.8),
    "left-handed": TURN * (0.7, -0.7, 0.7),
    "sheared": np.array([[0.6, 0, 0], [0, 0.6, 0.3], [0, 0, 0.8]]),
    "thick slices": np.diag([1.0, 1.0, 2.0]),
}


def mask(inside, axes=UPRIGHT, reach_mm=OUTER + 3):
    """The voxels whose offsets from the centre satisfy `inside`."""
    half = np.ceil(reach_mm * np.linalg.norm(np.linalg.inv(axes), axis=1)).astype(int)
    ijk_to_lps = np.eye(4)
    ijk_to_lps[:3] = np.column_stack([axes, CENTRE - axes @ half])
    ijk = np.indices(2 * half[::-1] + 1)[::-1].T.swapaxes(0, 2)
    return Volume(inside((ijk - half) @ axes.T), ijk_to_lps)


def wall(points, inner=INNER):
    radius = np.linalg.norm(points, axis=-1)
    return (radius > inner) & (radius < OUTER)


def cone(points, axis=AXIS, degrees=30):
    return points @ axis > np.linalg.norm(points, axis=-1) * np.cos(np.radians(degrees))


def from_line(points, axis=AXIS, through=(0, 0, 0)):
    return np.linalg.norm(np.cross(points - through, axis), axis=-1)


def repair(hole=cone, axes=UPRIGHT, bone=wall):
    lps_to_head = np.eye(4)
    lps_to_head[:3, 3] = -CENTRE
    whole, cut = mask(bone, axes), mask(hole, axes).voxels
    left, lost = (whole.with_voxels(whole.voxels & part) for part in (~cut, cut))
    intact = Repair(left, lost, (), lps_to_head)
    return with_missing_bone(intact, lost) if lost.voxels.any() else intact


def design(repair, trims=(), **settings):
    return drain(design_parts(repair, ShapeSettings(**settings), trims))


def only_part(design):
    assert not design.failures, design.failures
    (implant,) = design.implants
    return implant.part


def values(design):
    return {check.name: check.value for check in design.implants[0].checks}


def circle(degrees, axis=AXIS):
    """LPS points on the outer surface, at an angle from an axis."""
    first = np.cross(axis, (0, 1, 0)) / np.linalg.norm(np.cross(axis, (0, 1, 0)))
    turns, angle = np.linspace(0, 2 * np.pi, 24, endpoint=False), np.radians(degrees)
    around = np.outer(np.cos(turns), first) + np.outer(np.sin(turns), np.cross(axis, first))
    return CENTRE + OUTER * (np.cos(angle) * axis + np.sin(angle) * around)


def faces(mesh, within_mm, of_line=AXIS):
    """The radii of the inner and the outer face near a line through the centre."""
    points = mesh.vertices - CENTRE
    near = from_line(points, of_line) < within_mm
    radii = np.linalg.norm(points, axis=1)
    facing = (mesh.vertex_normals() * points).sum(1) / radii
    return radii[near & (facing < -0.8)], radii[near & (facing > 0.8)]


def solid(mesh):
    """The mesh in an independent library."""
    triangles = np.ascontiguousarray(mesh.triangles, np.uint32)
    return Manifold(ManifoldMesh(np.ascontiguousarray(mesh.vertices, np.float32), triangles))
