"""The seam between part and bone, measured in space and with no map of the vault.

It is coarser than the map's gap and step, but it also works at the brow and on the base.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from neural_anatomy.core import grids
from neural_anatomy.core.meshes import Mesh, contour
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume
from skull_rearrange.implant.locator import Locator
from skull_rearrange.part_settings import ShapeSettings

SAMPLE_MM = 1.0
SMOOTHING_MM, SMOOTHING_SLICES = 0.6, 0.5
PATCH_MM = 5.25  # of each face, around a place on the seam
LEAST_PATCH = 8  # points
TOP_PERCENTILE = 80
STRETCH_MM = 6.0  # over which the median is taken
LEAST_STRETCH = 5  # points
WIDEST_GAP_MM = 8.0
SIGHT_MM = np.arange(1.0, 30, 0.7)
FRONT_RADIANS = 0.2
DEEPEST_MM = 12.0  # behind the part's front
GROOVE_MM = 1.2  # beyond the clearance
LEAST_OUTWARD = -0.3
BALL = np.vstack([np.eye(3), -np.eye(3)])


@dataclass(frozen=True, eq=False)
class Face:
    """Points (n, 3) on a surface in LPS millimetres, with their unit normals."""

    points: np.ndarray
    normals: np.ndarray

    @classmethod
    def near(cls, mesh: Mesh, places: cKDTree, reach_mm: float) -> "Face":
        """An even sample of the mesh within reach of some places."""
        chosen = one_in_each_cell(mesh.vertices, SAMPLE_MM)
        face = cls(mesh.vertices, mesh.vertex_normals())[chosen]
        return face[np.isfinite(places.query(face.points, distance_upper_bound=reach_mm)[0])]

    def __getitem__(self, which: np.ndarray | list[int]) -> "Face":
        return Face(self.points[which], self.normals[which])

    def in_sight(self, centre: np.ndarray, bone: Volume, part: Locator) -> "Face":
        """What can be seen from outside the head, with the part in place."""
        outward = _unit(self.points - centre)
        kept = (self.normals * outward).sum(1) > LEAST_OUTWARD
        face, rays = self[kept], _unit(self.normals + outward)[kept]
        path = face.points[:, None] + rays[:, None] * SIGHT_MM[:, None]
        clear = np.flatnonzero((values_at(bone, path) < 0.5).all(1))
        face, rays = face[clear], rays[clear]
        return face[part.first_hits(face.points, rays, SIGHT_MM[-1])[1] < 0]

    def rise_mm(self, other: "Face") -> float:
        """How far another face stands above this one's plane."""
        heights = (other.points - self.points.mean(0)) @ _unit(self.normals.mean(0))
        return float(np.sort(heights)[len(heights) * TOP_PERCENTILE // 100])


@dataclass(frozen=True, eq=False)
class Seam:
    """Points along the seam between part and bone, with the ledge or gap at each."""

    points: np.ndarray  # on the bone
    standoff_mm: np.ndarray  # the height of a ledge, or the width of a gap beyond the clearance
    length_mm: np.ndarray  # of the seam that each point stands for


def visible_seam(
    mesh: Mesh,
    locator: Locator,
    places: np.ndarray,
    bone: Volume,
    missing: Volume,
    centre: np.ndarray,
    settings: ShapeSettings,
) -> Seam:
    """The seam beside `places`, which are some of the part's vertices. `centre` is the head's."""
    tree, clearance_mm, radius_mm = cKDTree(places), settings.clearance_mm, settings.min_wall_mm / 2
    bone_mesh = _smooth_mesh(bone, places)
    if not len(bone_mesh.vertices):
        return Seam(np.empty((0, 3)), np.empty(0), np.empty(0))
    of_part, of_bone = (
        Face.near(each, tree, WIDEST_GAP_MM).in_sight(centre, bone, locator)
        for each in (mesh, bone_mesh)
    )
    gaps_mm = locator.distances_mm(of_bone.points) - clearance_mm
    # A part that stands proud hides the bone just beside it.
    touches = cKDTree(of_part.points).query(of_bone.points)[0] < clearance_mm + 2 * GROOVE_MM
    touches &= tree.query(of_bone.points)[0] < clearance_mm + 2 * GROOVE_MM
    # Lost bone that is thinner than the wall is trimmed on purpose, so it leaves no gap.
    balls = (of_bone.points + of_bone.normals * (radius_mm + 0.5))[:, None] + BALL * radius_mm
    is_cut = (values_at(missing, balls) > 0.5).all(1)
    seam = np.flatnonzero(touches | is_cut)
    seam = seam[_behind_mm(mesh, of_bone.points[seam], centre) < DEEPEST_MM]
    points = of_bone.points[seam]

    # The rounded sides of the groove between the two belong to neither face.
    to_bone_mm = cKDTree(bone_mesh.vertices).query(of_part.points)[0] - clearance_mm
    ledges_mm = _ledges_mm(points, of_bone[gaps_mm > GROOVE_MM], of_part[to_bone_mm > GROOVE_MM])
    found_mm = np.maximum(ledges_mm, np.where(is_cut, gaps_mm, 0)[seam])
    stretches = cKDTree(points).query_ball_point(points, STRETCH_MM / 2)
    counts = np.array([len(stretch) for stretch in stretches], int)
    long = counts >= LEAST_STRETCH
    typical_mm = np.array([np.median(found_mm[stretch]) for stretch in stretches[long]])
    return Seam(points[long], typical_mm, STRETCH_MM / counts[long])


def _behind_mm(mesh: Mesh, points: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """How far points lie behind the part's front. What is deep in an orbit is not seen or felt."""
    own, offsets = mesh.vertices[::8] - centre, points - centre
    radii = np.linalg.norm(own, axis=1)
    around = cKDTree(_unit(own)).query_ball_point(_unit(offsets), FRONT_RADIANS)
    return [radii[near].max(initial=0) for near in around] - np.linalg.norm(offsets, axis=1)


def _ledges_mm(points: np.ndarray, one: Face, other: Face) -> np.ndarray:
    """How far either face stands above the other, around each point."""
    ledges_mm = np.zeros(len(points))
    patches = (cKDTree(face.points).query_ball_point(points, PATCH_MM) for face in (one, other))
    for index, (here, there) in enumerate(zip(*patches, strict=True)):
        if min(len(here), len(there)) >= LEAST_PATCH:
            near, far = one[here], other[there]
            ledges_mm[index] = max(0, near.rise_mm(far), far.rise_mm(near))
    return ledges_mm


def _smooth_mesh(bone: Volume, near: np.ndarray) -> Mesh:
    field = grids.padded(bone.crop(grids.box_around(bone, near, WIDEST_GAP_MM + 3)))
    field = grids.resample(field, grids.finer_grid(field, SAMPLE_MM))
    sigma = np.maximum(SMOOTHING_MM, SMOOTHING_SLICES * bone.spacing) / field.spacing
    return contour(field.with_voxels(ndimage.gaussian_filter(field.voxels, sigma[::-1])), 0.5)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9)


def one_in_each_cell(points: np.ndarray, cell_mm: float) -> np.ndarray:
    """Subsample points (n, 3): the index of one point in each occupied cube of `cell_mm`."""
    cells = ((points - points.min(0)) / cell_mm).astype(np.intp)
    return np.unique(np.ravel_multi_index(tuple(cells.T), cells.max(0) + 1), return_index=True)[1]
