"""The vault of the skull in five standard views, each a grid of points midway between its tables.

A view is a geodesic polar map of the cavity's smooth wall, about a fixed direction in the head.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from neural_anatomy.core.hounsfield import is_ct
from neural_anatomy.core.polylines import unit_vectors
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_unfolding.targets.surfaces.cavity import AIR_HU, Cavity, Wall, find_cavity
from neural_unfolding.targets.target import Target, TargetKind

LEFT, BACK, TOP = np.eye(3)
# In the head's own axes: the direction of each view's centre, and the direction down its picture.
# Every view is from outside the head.
VAULT_VIEWS = {
    "left": (LEFT + 0.15 * TOP, -TOP),
    "right": (-LEFT + 0.15 * TOP, -TOP),
    "top": (TOP, -BACK),
    "front": (-BACK + 0.3 * TOP, -TOP),
    "back": (BACK - 0.1 * TOP, -TOP),
}
# A view holds what lies less than this much farther from its centre than from any other view's. The
# flat sides and top can reach farther than the pointed ends before they distort.
OVERLAP_DEGREES = {"left": 36.0, "right": 36.0, "top": 36.0, "front": 14.0, "back": 14.0}
# The vault ends this far below the cavity's centre: at the front, at the sides and at the back.
FLOOR_DEGREES = (23.0, 34.0, 50.0)
LEAST_ENCLOSURE = 0.45
MAP_DEGREES = 150.0
STEP_MM = 2.0
BORDER_MM = 14.0  # of bone that is followed beyond a view's own part of the vault
DEPTH_STEP_MM = 0.5
DEPTHS_MM = np.arange(-9.0, 21.0, DEPTH_STEP_MM)  # outward from the wall
EDGE_SHARE, EDGE_HU = 0.4, (130.0, 450.0)  # a table's face is at this share of the bone's peak
MARROW_MM = 5.0  # a gap shorter than this lies inside the bone
STRAY_MM = 2.5  # a ray that differs this much from its neighbours met something else
MOST_BEND = 0.45  # half the thickness over the radius of curvature. At 1, the layers would cross.
IRONING_ROUNDS = 40
USUAL_THICKNESS_MM = 5.0  # where there is no bone to measure


@dataclass(frozen=True, eq=False)
class ViewGrid:
    """One standard view of the vault, at nodes STEP_MM apart in its picture."""

    view: str  # a key of VAULT_VIEWS
    middle: np.ndarray  # (rows, columns, 3) LPS mm, midway between the tables
    thickness: np.ndarray  # (rows, columns) mm of bone
    own: np.ndarray  # (rows, columns) True on the part of the vault that the view must show


class VaultView(Target):
    """A surface whose layout is already known: the part of the vault in one standard view."""

    grid: ViewGrid

    def __init__(self, grid: ViewGrid) -> None:
        name, own = f"Vault from the {grid.view}", grid.own
        super().__init__(
            name, grid.middle[own], kind=TargetKind.SURFACE, thickness=grid.thickness[own]
        )
        vars(self).update(grid=grid)


def view_axes(view: str) -> np.ndarray:
    """Rows of unit vectors in the head's axes: towards the viewer, down, and to the right."""
    towards, down = VAULT_VIEWS[view]
    towards = unit_vectors(towards)
    right = unit_vectors(np.cross(towards, down))
    return np.array([towards, np.cross(right, towards), right])


def _polar_map(wall: Wall, axes: np.ndarray, reach: float) -> np.ndarray:
    """The LPS directions (n, n, 3) of a square grid's nodes, to `reach` mm from its centre.

    A node's bearing from the centre is its bearing about the view's axis, and its distance is the
    length along the wall. `axes` are the view's, in LPS.
    """

    def directions(polar: np.ndarray, bearing: np.ndarray) -> np.ndarray:
        sideways = np.sin(polar) * np.array([np.cos(bearing), np.sin(bearing)])
        return np.stack([np.cos(polar), *sideways], -1) @ axes

    polar, bearing = np.radians(np.mgrid[0:MAP_DEGREES:61j, -180:180:73j])
    steps = np.linalg.norm(np.diff(wall.points(directions(polar, bearing)), axis=0), axis=-1)
    # The base's ridges lengthen single meridians, which would shear the picture between them.
    steps = ndimage.gaussian_filter(steps, (1, 2), mode=("nearest", "wrap"))
    lengths = np.r_[np.zeros((1, steps.shape[1])), steps.cumsum(0)]
    count = int(reach / STEP_MM)
    radii = STEP_MM * np.arange(2 * count)
    table = np.array([np.interp(radii, meridian, polar[:, 0]) for meridian in lengths.T])
    down, right = np.mgrid[-count : count + 1, -count : count + 1]
    bearings = np.arctan2(right, down)
    at = (bearings + np.pi) / (2 * np.pi) * (len(table) - 1), np.hypot(down, right)
    return directions(ndimage.map_coordinates(table, at, order=1), bearings)


def _own_part(view: str, directions: np.ndarray) -> np.ndarray:
    """Which directions (..., 3), in the head's axes, meet the vault in or beside this view."""
    angles = {
        name: np.degrees(np.arccos((directions @ view_axes(name)[0]).clip(-1, 1)))
        for name in VAULT_VIEWS
    }
    backness = unit_vectors(directions[..., :2])[..., 1]
    floor = np.radians(np.interp(backness, (-1, 0, 1), FLOOR_DEGREES))
    is_near = angles[view] < np.min(list(angles.values()), 0) + OVERLAP_DEGREES[view]
    return is_near & (directions[..., 2] > -np.sin(floor))


def _table_depths(profiles: np.ndarray) -> np.ndarray:
    """Where (n, depths) profiles along DEPTHS_MM enter and leave the bone nearest to the wall.

    Returns:
        (2, n) mm outward from the wall: the inner face and the outer face. NaN without bone.
    """
    near = np.abs(DEPTHS_MM - 2) < 7
    levels = (EDGE_SHARE * profiles[:, near].max(1, keepdims=True)).clip(*EDGE_HU)
    excess = profiles - levels
    size = round(MARROW_MM / DEPTH_STEP_MM) | 1
    bone = ndimage.maximum_filter1d(excess > 0, size, mode="constant")
    bone = ndimage.minimum_filter1d(bone, size, mode="constant") | (excess > 0)
    seed = np.where(bone, np.abs(DEPTHS_MM - 1), np.inf).argmin(1)[:, None]
    samples, rays = np.arange(len(DEPTHS_MM)), np.arange(len(profiles))
    before = np.where(~bone & (samples < seed), samples, 0).max(1)
    after = np.where(~bone & (samples > seed), samples, samples[-1]).min(1)
    faces = []
    for outside, inward in ((before, 1), (after, -1)):
        low, high = excess[rays, outside], excess[rays, outside + inward]
        share = (-low / np.maximum(high - low, 1e-3)).clip(0, 1)
        faces.append(DEPTHS_MM[outside] + inward * DEPTH_STEP_MM * share)
    return np.where((bone & near).any(1), faces, np.nan)


def _filled(values: np.ndarray, weights: np.ndarray, usual: float) -> np.ndarray:
    """Smooth a grid's values where they have weight, and span the rest at ever wider scales."""
    result = np.full(values.shape, usual)
    for sigma in (12.0, 5.0, 2.0, 1.0):  # nodes
        misses = np.where(weights > 0, weights * (values - result), 0)
        total, weight = (ndimage.gaussian_filter(one, sigma) for one in (misses, weights))
        result += total / (weight + 0.05)
    return result


def _ironed(middle: np.ndarray, thickness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Smooth a grid only where it bends too sharply for layers, as it does in the skull's base."""
    grid = np.dstack([middle, thickness])
    for _ in range(IRONING_ROUNDS):
        tangents = np.gradient(grid[..., :3], axis=(0, 1))
        turns = np.gradient(unit_vectors(np.cross(*tangents)), axis=(0, 1))
        curvature = np.hypot(*np.linalg.norm(turns, axis=-1) / np.linalg.norm(tangents, axis=-1))
        is_sharp = curvature * np.maximum(grid[..., 3], USUAL_THICKNESS_MM) / 2 > MOST_BEND
        if not is_sharp.any():
            break
        share = ndimage.gaussian_filter(ndimage.maximum_filter(is_sharp, 3) * 1.0, 1.0)
        beyond = np.pad(grid, ((1, 1), (1, 1), (0, 0)), "reflect", reflect_type="odd")
        grid += share[..., None] * (ndimage.uniform_filter(beyond, (3, 3, 1))[1:-1, 1:-1] - grid)
    return grid[..., :3], grid[..., 3]


def _between_tables(scan: Volume, wall: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle (rows, columns, 3) and thickness of the bone along a grid's outward normals."""
    normals = unit_vectors(np.cross(*np.gradient(wall, axis=(0, 1))))
    points = wall[..., None, :] + normals[..., None, :] * DEPTHS_MM[:, None]
    profiles = values_at(scan, points.astype(np.float32), AIR_HU).reshape(-1, len(DEPTHS_MM))
    faces = _table_depths(profiles).reshape(2, *wall.shape[:2])
    found = np.isfinite(faces[0])
    smooth = []
    for face, usual in zip(faces, (0.0, USUAL_THICKNESS_MM), strict=True):
        # The median ignores sutures, fractures, screws and the grooves of vessels.
        typical = ndimage.median_filter(np.where(found, face, _filled(face, found * 1.0, usual)), 5)
        weights = np.where(found, 1 - ((face - typical) / STRAY_MM) ** 2, 0).clip(0) ** 2
        smooth.append(_filled(face, weights, usual))
    inner, outer = smooth
    return _ironed(wall + normals * (inner + outer)[..., None] / 2, np.maximum(outer - inner, 1.0))


def vault_views(scan: Volume, cavity: Cavity) -> list[VaultView]:
    """One target for each of VAULT_VIEWS, from a CT and its cranial cavity."""
    views = []
    for view in VAULT_VIEWS:
        reach = 2 * cavity.wall.radius + BORDER_MM
        directions = _polar_map(cavity.wall, view_axes(view) @ cavity.axes, reach)
        own = _own_part(view, directions @ cavity.axes.T)
        border = ndimage.maximum_filter(own, 2 * round(BORDER_MM / STEP_MM) + 1)
        box = ndimage.find_objects(border.view(np.uint8))[0]
        middle, thickness = _between_tables(scan, cavity.wall.points(directions[box]))
        views.append(VaultView(ViewGrid(view, middle, thickness, own[box])))
    return views


def find_vault(scan: Volume) -> list[VaultView]:
    """Find the vault in a CT of any field of view, as one target for each of VAULT_VIEWS."""
    if not is_ct(scan):
        raise InputError("The skull is found only in a CT, and this is not in Hounsfield units.")
    cavity = find_cavity(scan)
    if cavity is None or cavity.enclosure < LEAST_ENCLOSURE:
        raise InputError(
            "No skull was found: bone encloses no space of a brain's size. Check that the scan "
            "holds most of the vault, and that its spacing is right."
        )
    return vault_views(scan, cavity)


def shows_head(scan: Volume) -> bool:
    """Whether `find_vault` would find a vault in a scan."""
    cavity = find_cavity(scan) if is_ct(scan) else None
    return cavity is not None and cavity.enclosure >= LEAST_ENCLOSURE
