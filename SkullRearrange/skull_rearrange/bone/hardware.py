"""Telling plates, screws, staples and mesh from bone in a CT, and taking out their glow.

Directions are those of the rays from the head's centre, which cross the vault nearly squarely.
"""

import numpy as np
from scipy import ndimage, sparse
from scipy.spatial import cKDTree

from neural_anatomy.core import grids
from neural_anatomy.core.sampling import array_indices, trilinear
from neural_anatomy.core.volume import Volume, bounding_box, transform_points
from skull_rearrange.bone.head_frame import ORBIT_ROOF_MM, is_vault, within_vault
from skull_rearrange.bone.morphology import dilate

DENSEST_BONE_RATIO = 1.35  # over the vault's lower quartile of peaks. Real heads reach 1.29.
DENSEST_BONE_HU = (1700, 2500)  # the least and the most that this estimate may be
SURELY_METAL_RATIO = 1.2  # over the densest bone. Noise alone does not get there.
INNER_EAR_MM, PETROUS_MM = (33, 8, -48), 22  # its place in the head, and the dense bone's reach
PETROUS_METAL_HU = 2900
FAINTEST_METAL_HU = 400
SMALLEST_MESH_MM2 = 400.0
MOST_SAMPLES = 200_000
AIR_HU = -600
LAP_MM = 12.0  # how far a mesh is followed over the bone
LINK_MM = 2.5  # voxels of metal this near each other belong to one piece
TISSUE_HU = 40
MOST_GLOW_HU = 300  # where it is probed. More than this on the free side is bone.
PLATE_TO_BONE_MM = 0.05  # from its middle, since the blur moves the threshold's crossing outward
SCREW_REACH_MM = 2.2  # of its glow
SCREW_RING_MM = 3.0  # clears a screw or a wire, and its glow
SURFACE_HU_PER_MM = 800  # how steeply the CT rises into bone


def without_hardware(ct: Volume, lps_to_head: np.ndarray, threshold_hu: float) -> np.ndarray:
    """Replace the metal and its glow by an estimate of what lies there without them, in place.

    The scanner blurs a plate alike to both sides, so the glow on the bone's side is known from
    the free side, and is subtracted. A screw is replaced by the bone around it.

    Args:
        ct: The head, in Hounsfield units.
        lps_to_head: The 4x4 affine from LPS to the head's frame.
        threshold_hu: Where bone begins.

    Returns:
        The LPS centres (n, 3) of the voxels of metal, and of those where glow passed for bone.
    """
    rays = Rays(ct, np.linalg.inv(lps_to_head)[:3, 3])
    is_metal = _find_metal(rays, lps_to_head)
    if not is_metal.any():
        return np.empty((0, 3), np.float32)
    reach_mm = 2.2 + ct.spacing.max()
    reach = np.ceil(reach_mm / ct.spacing[::-1]).astype(int)
    box = bounding_box(is_metal, reach + 1)
    ct, is_metal = ct.crop(box), is_metal[box]  # views
    metal = ct.centres(is_metal)
    faces = _plate_faces(rays, metal)
    is_screw = faces[0] - rays.radii(metal) > 1.5 * rays.blur_mm(metal)

    glowing = dilate(is_metal, reach) & (ct.voxels >= threshold_hu)
    points, seen = ct.centres(glowing), ct.voxels[glowing]
    distances, nearest = cKDTree(metal).query(points, range(1, min(len(metal), 4) + 1))
    values = _without_plates(rays, points, np.median(faces[:, nearest], axis=2), threshold_hu)
    by_screw = (is_screw[nearest] & (distances < SCREW_REACH_MM)).any(1)
    around = _lowest_flanks(rays.around(points[by_screw], SCREW_RING_MM))
    values[by_screw] = np.minimum(values[by_screw], around)
    values = np.where(distances[:, 0] < reach_mm, np.minimum(values, seen), seen)

    ct.voxels[glowing] = np.floor(values)
    _clear_specks(ct, glowing, threshold_hu)
    return points[(ct.voxels[glowing] < threshold_hu) | is_metal[glowing]].astype(np.float32)


def _clear_specks(ct: Volume, glowing: np.ndarray, threshold_hu: float) -> None:
    """What is left of the glow, and joins no bone beyond it, becomes soft tissue."""
    box = bounding_box(glowing, 1)
    labels, count = ndimage.label(ct.voxels[box] >= threshold_hu)
    is_bone = np.bincount(labels[(labels > 0) & ~glowing[box]], minlength=count + 1) > 0
    is_bone[0] = True
    ct.voxels[box][~is_bone[labels]] = TISSUE_HU


class Rays:
    """Reads a CT along and across the rays from a centre through LPS points (n, 3)."""

    def __init__(self, ct: Volume, centre: np.ndarray) -> None:
        self.ct, self.centre = ct, centre

    def radii(self, points: np.ndarray) -> np.ndarray:
        """Millimetres (n,) from the centre."""
        return np.linalg.norm(points - self.centre, axis=1).clip(1e-3)

    def directions(self, points: np.ndarray) -> np.ndarray:
        """Outward unit vectors (n, 3)."""
        return (points - self.centre) / self.radii(points)[:, None]

    def blur_mm(self, points: np.ndarray) -> np.ndarray:
        """The standard deviation (n,) of the scan's blur along each ray, from the voxels' size."""
        voxel_mm = np.linalg.norm(self.directions(points) @ self.ct.ijk_to_lps[:3, :3], axis=1)
        return np.hypot(0.4, 0.55 * voxel_mm)

    def along(self, points: np.ndarray, outward_mm: np.ndarray) -> np.ndarray:
        """Hounsfield units (..., n) at distances (..., n) outward of the points."""
        return self._at(points + outward_mm[..., None] * self.directions(points))

    def around(self, points: np.ndarray, radius_mm: float) -> np.ndarray:
        """Hounsfield units (8, n) on a ring about each ray."""
        return self._at(points + radius_mm * rings(self.directions(points), 8))

    def _at(self, points: np.ndarray) -> np.ndarray:
        """Air reads as soft tissue, so that the skin is no edge."""
        return trilinear(self.ct.voxels, array_indices(self.ct, points)).clip(TISSUE_HU)


def rings(axes: np.ndarray, count: int) -> np.ndarray:
    """Unit vectors (count, n, 3), evenly spread in the plane square to each unit axis (n, 3)."""
    first = np.cross(axes, np.eye(3)[np.abs(axes).argmin(1)])
    first /= np.linalg.norm(first, axis=1, keepdims=True)
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)[:, None, None]
    return np.cos(angles) * first + np.sin(angles) * np.cross(axes, first)


def _find_metal(rays: Rays, lps_to_head: np.ndarray) -> np.ndarray:
    """Bool [k, j, i]: the cores of pieces that are denser than bone somewhere, or are a mesh."""
    ct = rays.ct
    indices = np.flatnonzero(ct.voxels >= FAINTEST_METAL_HU)
    densest_hu = _densest_bone_hu(ct, indices[:: 1 + len(indices) // MOST_SAMPLES], lps_to_head)
    batches = np.array_split(indices, len(indices) // MOST_SAMPLES + 1)  # that fit in the cache
    indices = np.concatenate(
        [some[(ct.voxels.take(some) > densest_hu) | _is_thin(ct, some)] for some in batches]
    )
    values = ct.voxels.ravel()[indices]
    points = ct.centres_at(indices)

    in_head = transform_points(lps_to_head, points)
    left, back, up = in_head.T
    by_teeth = (np.abs(left) < 55) & (back < 10) & (up < -60)
    in_petrous = np.linalg.norm(np.c_[np.abs(left), back, up] - INNER_EAR_MM, axis=1) < PETROUS_MM
    is_dense = (values > np.where(in_petrous, PETROUS_METAL_HU, densest_hu)) & ~by_teeth
    is_bar = is_vault(in_head) & ~in_petrous & ~by_teeth
    is_bar[is_bar] = _is_bar(rays, points[is_bar], values[is_bar])

    kept = is_dense | is_bar
    indices, values, points, is_dense = (one[kept] for one in (indices, values, points, is_dense))
    pieces = _pieces(points, max(LINK_MM, 1.2 * ct.spacing.max()))
    is_sure = np.bincount(pieces, is_dense & (values > SURELY_METAL_RATIO * densest_hu)) > 0
    is_mesh = (
        np.bincount(pieces, _spans_defect(rays, points, lps_to_head)) * ct.voxel_mm3 ** (2 / 3)
        > SMALLEST_MESH_MM2
    )
    is_mesh &= np.bincount(pieces, is_dense) < np.bincount(pieces, ~is_dense)
    is_metal = np.zeros(ct.voxels.shape, bool)
    is_metal.ravel()[indices[(is_sure | is_mesh)[pieces]]] = True
    if is_mesh.any():
        is_metal |= _lapping_bars(rays, points[is_mesh[pieces]])
    return is_metal


def _spans_defect(rays: Rays, points: np.ndarray, lps_to_head: np.ndarray) -> np.ndarray:
    """Whether each point lies in the vault with no bone over or under it, as a mesh does."""
    beyond_glow = 3 * rays.blur_mm(points) + np.arange(0, 10, 1.5)[:, None]
    is_alone = rays.along(points, np.r_[-beyond_glow, beyond_glow]).max(0) < FAINTEST_METAL_HU
    return is_alone & within_vault(transform_points(lps_to_head, points))


def _densest_bone_hu(ct: Volume, indices: np.ndarray, lps_to_head: np.ndarray) -> float:
    """How dense this scan's bone may be, from the peaks of patches of the vault, about 18 mm wide.

    A sharp kernel raises the peaks everywhere, and metal only where it lies.
    """
    points = transform_points(lps_to_head, ct.centres_at(indices))
    radii = np.linalg.norm(points, axis=1)
    in_vault = (points[:, 2] > ORBIT_ROOF_MM) & (radii > 50) & (radii < 100)
    patches = np.rint(4 * points[in_vault] / radii[in_vault, None] + 4).astype(int) @ (1, 9, 81)
    peaks = np.zeros(9**3)
    np.maximum.at(peaks, patches, ct.voxels.ravel()[indices[in_vault]].astype(float))
    usual_hu = np.percentile(peaks[peaks > 0], 25) if peaks.any() else 0
    return float(np.clip(DENSEST_BONE_RATIO * usual_hu, *DENSEST_BONE_HU))


def _lapping_bars(rays: Rays, mesh: np.ndarray) -> np.ndarray:
    """Bool [k, j, i]: narrow ridges on the outer table, beside the LPS points of a faint mesh."""
    ct = rays.ct
    near = ct.crop(box := grids.box_around(ct, mesh, LAP_MM))
    is_bar = (near.voxels > 1.5 * FAINTEST_METAL_HU) & dilate(near.voxels < FAINTEST_METAL_HU, 1)
    points, values = near.centres(is_bar), near.voxels[is_bar]
    is_ridge = rays.along(points, 2.5 * rays.blur_mm(points)) < 0.2 * values
    is_ridge[is_ridge] = _is_narrow(rays, points[is_ridge], values[is_ridge], slants=(0,))
    is_ridge[is_ridge] = (
        cKDTree(mesh).query(points[is_ridge], distance_upper_bound=LAP_MM)[0] < LAP_MM
    )
    bars = np.zeros(ct.voxels.shape, bool)
    bars[box][is_bar] = is_ridge
    return bars


def _is_thin(ct: Volume, indices: np.ndarray) -> np.ndarray:
    """Whether the CT falls to half within 2.5 mm to both sides, along any axis of the grid."""
    flat, (_, height, width) = ct.voxels.ravel(), ct.voxels.shape
    steps = np.rint(2.5 / ct.spacing).clip(1).astype(int) * (1, width, width * height)
    sides = [
        np.maximum(flat.take(indices - step, mode="clip"), flat.take(indices + step, mode="clip"))
        for step in steps
    ]
    return np.minimum.reduce(sides) < flat[indices] // 2


def _is_bar(rays: Rays, points: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Whether each voxel lies free and is narrow, as a mesh's bars are. Thin bone is a sheet."""
    beside = np.array([[-3], [3]]) * rays.blur_mm(points)
    is_bar = rays.along(points, beside).max(0) < 0.3 * values
    # Neither a tube on the skin nor a sharp kernel's bright edge of the skin is a mesh.
    outside = points + (beside[1] * rays.directions(points).T).T
    is_bar &= trilinear(rays.ct.voxels, array_indices(rays.ct, outside)) > AIR_HU
    # A sheet that is aslant to the ray is met a little further in or out.
    is_bar[is_bar] = _is_narrow(rays, points[is_bar], values[is_bar], slants=(-0.4, 0, 0.4))
    return is_bar


def _is_narrow(
    rays: Rays, points: np.ndarray, values: np.ndarray, slants: tuple[float, ...]
) -> np.ndarray:
    """Whether the CT falls on two opposite sides of each point, at each slant across its ray."""
    is_narrow, outward = np.zeros(len(points), bool), rays.directions(points)
    for radius_mm in (1.3, 2.0, 2.8):
        moved = (points + slant * radius_mm * outward for slant in slants)
        ring = np.max([rays.around(centres, radius_mm) for centres in moved], axis=0)
        is_narrow |= _lowest_flanks(ring) < 0.65 * values
    return is_narrow


def _lowest_flanks(ring: np.ndarray) -> np.ndarray:
    """The least value (n,) that two opposite points of a ring (8, n) both keep under."""
    return np.maximum(ring[:4], ring[4:]).min(0)


def _pieces(points: np.ndarray, link_mm: float) -> np.ndarray:
    """Labels (n,) that points share if a chain of steps under `link_mm` joins them."""
    # Points are pooled in cells, or the pairs would grow as the sixth power of the resolution.
    cells, owners = np.unique(np.rint(2 * points / link_mm), axis=0, return_inverse=True)
    pairs = cKDTree(cells).query_pairs(2.3, output_type="ndarray")
    links = sparse.coo_matrix((np.ones(len(pairs), bool), tuple(pairs.T)), (len(cells),) * 2)
    return sparse.csgraph.connected_components(links, directed=False)[1][owners.ravel()]


def _plate_faces(rays: Rays, metal: np.ndarray) -> np.ndarray:
    """The inner and outer radius (2, n) of the plate, or the screw's head, on each voxel's ray.

    A plate that is thinner than the blur has one radius, which is read off its outer flank: its
    peak is clipped, and its inner flank runs on into the bone.
    """
    inner, outer = (rays.radii(metal) + way * _to_flank(rays, metal, way) for way in (-1, 1))
    in_inner_half = metal + (inner - rays.radii(metal))[:, None] * rays.directions(metal)
    is_thick = outer - inner > rays.blur_mm(metal)
    is_thick &= np.median(rays.around(in_inner_half, SCREW_REACH_MM), axis=0) > DENSEST_BONE_HU[1]
    return np.array([np.where(is_thick, inner, outer), outer])


def _to_flank(rays: Rays, metal: np.ndarray, way: int) -> np.ndarray:
    """Millimetres (n,) outward (`way` 1) or inward (-1) to the metal's edge, less the blur."""
    step_mm = 0.25
    offsets = np.arange(-1.5, 6, step_mm)
    profiles = rays.along(metal, way * offsets[:, None])
    flank = 0.6 * profiles[offsets <= 1.5].max(0)  # a Gaussian's height at one deviation
    past_peak = np.arange(len(offsets))[:, None] > profiles[offsets <= 1.5].argmax(0)
    fallen = past_peak & (profiles < flank)
    first, columns = np.where(fallen.any(0), fallen.argmax(0), -1), np.arange(len(metal))
    before, after = profiles[first - 1, columns], profiles[first, columns]
    overshoot = ((flank - after) / (before - after).clip(1)).clip(0, 1)
    return offsets[first] - step_mm * overshoot - rays.blur_mm(metal)


def _without_plates(
    rays: Rays, points: np.ndarray, faces: np.ndarray, threshold_hu: float
) -> np.ndarray:
    """Hounsfield units (n,) at points beside plates of these inner and outer radii (2, n)."""
    middle, half_mm = faces.mean(0), np.ptp(faces, axis=0) / 2
    height_mm = rays.radii(points) - middle
    clear_mm = np.abs(height_mm) - half_mm
    # Close to the plate its glow is too steep to subtract, so look a little further away.
    steep_mm = 2.3 * rays.blur_mm(points)
    probe_mm = np.copysign(half_mm + np.maximum(clear_mm, steep_mm), height_mm)
    own, mirrored = rays.along(points, np.array([probe_mm, -probe_mm]) - height_mm)
    # The plate's place is uncertain, so twice the glow is taken off. Bone is far above that.
    values = own - 2 * np.minimum(mirrored - TISSUE_HU, MOST_GLOW_HU)
    values[(values < threshold_hu + MOST_GLOW_HU) & (clear_mm < steep_mm)] = TISSUE_HU
    up_to_plate = threshold_hu + SURFACE_HU_PER_MM * (clear_mm - PLATE_TO_BONE_MM)
    return np.minimum(values, up_to_plate).clip(TISSUE_HU)
