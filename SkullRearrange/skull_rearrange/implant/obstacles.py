"""The bone around a defect, and what of it must come out before a part goes in."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from neural_anatomy.core import grids
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume
from skull_rearrange.bone.morphology import dilate
from skull_rearrange.completion.repair import PATH_MM, Repair
from skull_rearrange.implant.outer_surface import OuterSurface

REACH_MM = PATH_MM + 6  # around the lost bone: the way out, and the widest clearance and lap
HEAP_MM = 1.5  # new bone that stands this far above the contour may be burred off
OBSCURED_DEPTH_MM = 0.5  # under the contour
PIECE_STEP_MM = 1.5


def bone_near(repair: Repair, points: np.ndarray) -> Volume:
    """The skull within reach of LPS points (n, 3), as a copy whose surface is at 0.5.

    From a CT it is float32, and finer than the voxels. From a mask it is bool.
    """
    source = repair.bone_fraction or repair.bone
    near = source.crop(grids.box_around(source, points, REACH_MM))
    if not repair.bone_fraction:
        return near.with_voxels(near.voxels.copy())
    # The completion may have set more aside than the bone stage did.
    return near.with_voxels(without(near, repair.set_aside.loose).voxels * np.float32(1 / 255))


def without(bone: Volume, points: np.ndarray) -> Volume:
    """The bone with the voxels at LPS points (n, 3) emptied."""
    return _filled(bone, (points, 0))


def _filled(bone: Volume, *changes: tuple[np.ndarray, int]) -> Volume:
    """The bone with the voxels at each set of LPS points given a value, in turn."""
    voxels = bone.voxels
    for points, value in changes:
        ijk = np.rint(bone.to_ijk(points)).astype(np.intp)
        ijk = ijk[((ijk >= 0) & (ijk < voxels.shape[::-1])).all(1)]
        if len(ijk):
            voxels = voxels.copy() if voxels is bone.voxels else voxels
            voxels[tuple(ijk.T[::-1])] = value
    return bone.with_voxels(voxels)


@dataclass(frozen=True, eq=False)
class Removable:
    """What may be taken out of a part's way. Each is the LPS centres (n, 3) of voxels."""

    grown: np.ndarray  # new bone on the skull, of which only what is in the way is burred off
    pieces: np.ndarray  # hardware and loose bone, of which each piece comes out whole
    obscured: np.ndarray  # metal's glow beside the rim, which may hide bone and so counts as bone

    @classmethod
    def around(cls, repair: Repair, bone: Volume, surface: OuterSurface) -> "Removable":
        """What lies in `bone`, which comes from `bone_near`, and what was set aside there."""
        pieces = np.concatenate([repair.set_aside.hardware, repair.set_aside.loose])
        ijk = bone.to_ijk(pieces)
        pieces = pieces[((ijk > -1) & (ijk < bone.voxels.shape[::-1])).all(1)]
        glow = repair.set_aside.hardware
        glow = glow[surface.project(glow).depth_mm > OBSCURED_DEPTH_MM]
        steps = np.vstack([np.eye(3), -np.eye(3)]) @ bone.ijk_to_lps[:3, :3].T
        obscured = glow[(values_at(bone, glow[:, None] + steps) > 0.5).any(1)]
        if repair.new_bone is None:
            return cls(np.empty((0, 3)), pieces, obscured)
        near = bone.crop(grids.box_around(bone, grids.corners(repair.new_bone), 0))
        points = near.centres(near.voxels > 0)
        points = points[values_at(repair.new_bone, points) > 0.5]
        projected = surface.project(points)
        grown = surface.grown[projected.cells] | (projected.depth_mm < -HEAP_MM)
        return cls(points[grown], pieces, obscured)

    def what_stays(self, bone: Volume, removed: np.ndarray) -> Volume:
        """The bone and the pieces, less the voxels at the LPS points (n, 3) that are removed."""
        return _filled(bone, (self.pieces, 1), (removed, 0), (self.obscured, 1))

    def in_the_way(self, body: Volume, margin_mm: float) -> np.ndarray:
        """The LPS points within a margin of a part, in its place or on its way out.

        Args:
            body: Bool: the part, on a grid whose k axis is the way out.
            margin_mm: The gap to keep.
        """
        if not len(self.grown) and not len(self.pieces):
            return self.grown
        reach = int(np.ceil(margin_mm / body.spacing[0]))
        swept = np.logical_or.accumulate(dilate(body.voxels, reach))

        path = np.array([0, 0, PATH_MM / body.spacing[2]])

        def is_swept(points: np.ndarray) -> np.ndarray:
            ijk, size = np.rint(body.to_ijk(points)).astype(np.intp), np.array(swept.shape[::-1])
            inside = (ijk >= 0).all(1) & (ijk < size + path).all(1)
            return inside & swept[tuple(ijk.clip(0, size - 1).T[::-1])]

        labels = _piece_labels(self.pieces)
        whole = np.isin(labels, labels[is_swept(self.pieces)])
        return np.concatenate([self.grown[is_swept(self.grown)], self.pieces[whole]])


def _piece_labels(points: np.ndarray) -> np.ndarray:
    """For each point, the number of the connected piece that it belongs to."""
    if not len(points):
        return np.empty(0, int)
    cells = tuple(((points - points.min(0)) / PIECE_STEP_MM).astype(np.intp).T)
    filled = np.zeros([along.max() + 1 for along in cells], bool)
    filled[cells] = True
    return ndimage.label(filled, np.ones((3, 3, 3)))[0][cells]
