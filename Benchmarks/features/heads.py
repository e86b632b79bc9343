"""Generated head CTs, in the built-in skull's own pose, and a place for a handle."""

import numpy as np
from scipy.spatial import cKDTree

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.polylines import resample, unit_vectors
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume
from Testing.slicer_modules.heads import Head

TAPER_DEGREES, TAPER_MM = 10, 4
METAL_HU, CONTRAST_HU = 3000, 400


def healed_ct(head: Head, degrees: float) -> Volume:
    """A defect of this half-angle, whose rim has thinned from outside and still bears a strap."""
    outward, beyond_rim = unit_vectors(head.points), head.degrees - degrees
    lost_mm = TAPER_MM * (1 - beyond_rim / TAPER_DEGREES).clip(0, 1)
    is_deep = values_at(head.skull, head.points + lost_mm[..., None] * outward) > 0.5
    bone = head.skull.with_voxels(head.skull.voxels & is_deep & (beyond_rim > 0))
    ct = head.asCT(bone.voxels)
    on_bone = ~bone.voxels & (values_at(bone, head.points - 1.5 * outward) > 0.5)
    in_strap = (np.abs(head.points[..., 1]) < 3) & (np.abs(beyond_rim - 14) < 8)
    ct.voxels[on_bone & in_strap & (head.points[..., 2] > head.site[2])] = METAL_HU
    return ct


def angiogram(head: Head) -> tuple[Volume, list[np.ndarray]]:
    """An intact head with eight arteries, each narrowed in its middle, and their centerlines."""
    angles = np.linspace(0.4, 2.7, 60)
    arteries = [
        resample(np.c_[side * (x + 8 * np.sin(angles)), 45 * np.cos(angles), z + 0 * angles], 0.5)
        for side in (-1, 1)
        for x, z in ((8, 36), (18, 26), (26, 14), (30, 0))
    ]
    radii_mm = np.concatenate(
        [2.5 - np.exp(-(np.linspace(-9, 9, len(artery)) ** 2)) for artery in arteries]
    )
    tree, ct = cKDTree(np.concatenate(arteries)), head.asCT(head.skull.voxels)
    distances, nearest = tree.query(head.points, distance_upper_bound=4)
    near = np.isfinite(distances)
    shares = (0.5 + (radii_mm[nearest[near]] - distances[near]) / ct.spacing[0]).clip(0, 1)
    ct.voxels[near] = ct.voxels[near] + shares * (CONTRAST_HU - ct.voxels[near])
    return ct, arteries


def middle_of(part: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """The top of a dome-shaped part, where a handle goes, and the direction out of it there."""
    offsets = part.vertices - part.vertices.mean(0)
    axis = np.linalg.eigh(offsets.T @ offsets)[1][:, 0]
    heights = offsets @ axis
    near_axis = np.linalg.norm(offsets - np.outer(heights, axis), axis=1) < 8
    outward = axis * np.sign(heights[near_axis].mean())
    return part.vertices[(offsets @ outward).argmax()], outward
