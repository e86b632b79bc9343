"""Laying another image of the same skull on the patient's: an earlier scan, or the mirror image."""

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from neural_anatomy.core.meshes import contour
from neural_anatomy.core.sampling import downsampled, values_at
from neural_anatomy.core.volume import Volume, bounding_box, transform_points
from neural_anatomy.errors import InputError
from skull_rearrange.bone.head_frame import is_vault
from skull_rearrange.bone.head_pose import head_axes
from skull_rearrange.bone.scanned_bone import ScannedBone
from skull_rearrange.completion.repair import Repair

STEP_MM = 1.0
POINTS = 4000
OUTLIER_MM = np.geomspace(4, 0.4, 30)  # the scale of Cauchy's weights, for each iteration
MAX_SWELLING_MM = 1.0  # another threshold or kernel moves the whole surface in or out
MAX_RESIDUAL_MM = 0.6  # at the upper quartile


def mirror_image(repair: Repair) -> Volume:
    """The patient's sound bone from 0 to 1, mirrored in the midline of the head's frame.

    Fitting it further to the bone that is left follows a skull's skew, and does worse.
    """
    shares, upright = _sound_shares(repair), _upright(repair.lps_to_head)
    mirror = np.linalg.inv(upright) @ np.diag([-1.0, 1, 1, 1]) @ upright
    return Volume(shares.voxels, mirror @ shares.ijk_to_lps)


def earlier_skull(earlier: ScannedBone, repair: Repair) -> Volume:
    """The skull of an earlier scan from 0 to 1, laid rigidly on the patient's.

    Raises InputError if it does not match, as another person's or a grown child's does not.
    """
    if earlier.failures:
        raise InputError(f"The earlier scan cannot be used. {earlier.failures[0]}")
    shares = _shares(earlier.fraction or earlier.mask)
    start = np.linalg.inv(_upright(repair.lps_to_head)) @ _upright(earlier.lps_to_head)
    placed = Volume(shares.voxels, start @ shares.ijk_to_lps)
    placed, residual_mm = _registered(placed, _sound_shares(repair), repair)
    if residual_mm > MAX_RESIDUAL_MM:
        raise InputError(
            f"The earlier scan does not match this skull: a quarter of the sound vault lies over "
            f"{residual_mm:.1f} mm from it (limit {MAX_RESIDUAL_MM:g} mm). Check that it is "
            "the same patient, with the whole vault in view."
        )
    return placed


def _upright(lps_to_head: np.ndarray) -> np.ndarray:
    """The 4x4 matrix to the head's frame, without its scaling."""
    rigid = np.eye(4)
    rigid[:3, :3] = head_axes(lps_to_head)
    rigid[:3, 3] = -rigid[:3, :3] @ np.linalg.inv(lps_to_head)[:3, 3]
    return rigid


def _shares(bone: Volume) -> Volume:
    """A bool mask or a uint8 fraction, from 0 to 1 and lightly blurred."""
    blocks = downsampled(bone.crop(bounding_box(bone.voxels, 4)), STEP_MM)
    smooth = ndimage.gaussian_filter(blocks.voxels, 0.6, truncate=2)
    return blocks.with_voxels(smooth / np.float32(bone.voxels.max()))


def _sound_shares(repair: Repair) -> Volume:
    shares = _shares(repair.bone_fraction or repair.bone)
    if repair.remodelled:
        bone = shares.voxels > 0
        shares.voxels[bone] *= values_at(repair.remodelled, shares.centres(bone)) < 0.5
    return shares


def _outer_table(shares: Volume, lps_to_head: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """LPS points (n, 3) on the vault's outer face, and their unit normals."""
    mesh = contour(downsampled(shares, 2 * STEP_MM), 0.5)
    points, normals = mesh.vertices.astype(float), mesh.vertex_normals()
    head = transform_points(lps_to_head, points)
    facing = (normals @ lps_to_head[:3, :3].T * head).sum(1) / np.linalg.norm(head, axis=1)
    outer = (facing > 0.7) & is_vault(head) & (head[:, 2] > -35)
    return points[outer], normals[outer]


def _registered(moving: Volume, fixed: Volume, repair: Repair) -> tuple[Volume, float]:
    """`moving` after point-to-plane ICP of the outer tables, and the residuals' upper quartile."""
    points = _outer_table(fixed, repair.lps_to_head)[0]
    points = np.random.default_rng(0).permutation(points)[:POINTS]
    targets, normals = _outer_table(moving, repair.lps_to_head)
    tree, middle, to_moving = cKDTree(targets), points.mean(0), np.eye(4)
    for scale_mm in OUTLIER_MM:
        placed = transform_points(to_moving, points)
        distances_mm, nearest = tree.query(placed)
        residuals = ((targets[nearest] - placed) * normals[nearest]).sum(1)
        # Where the other skull has an opening, the nearest point lies far to the side.
        facing = distances_mm < np.abs(residuals) + 3 * STEP_MM
        residuals -= np.median(residuals[facing]).clip(-MAX_SWELLING_MM, MAX_SWELLING_MM)
        weights = facing / np.hypot(1, residuals / scale_mm)
        design = np.hstack([np.cross(placed - middle, normals[nearest]), normals[nearest]])
        motion = np.linalg.lstsq(design * weights[:, None], residuals * weights)[0]
        step = np.eye(4)
        step[:3, :3] = Rotation.from_rotvec(motion[:3]).as_matrix()
        step[:3, 3] = middle - step[:3, :3] @ middle + motion[3:]
        to_moving = step @ to_moving
    compared = np.abs(residuals[facing]) if facing.mean() > 0.5 else distances_mm
    moved = Volume(moving.voxels, np.linalg.inv(to_moving) @ moving.ijk_to_lps)
    return moved, float(np.percentile(compared, 75))
