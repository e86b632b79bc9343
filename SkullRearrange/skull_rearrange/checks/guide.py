"""The checks of a cutting guide, which are measured on its finished mesh."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, ndimage
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.polylines import resample, unit_vectors
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume
from skull_rearrange.bone.scanned_bone import Resection
from skull_rearrange.checks.verdicts import Check, Criterion, check_crossings, check_solid
from skull_rearrange.implant import maps
from skull_rearrange.implant.guide import SLOT_PLAY_MM, BoneFace, shape_guide
from skull_rearrange.implant.insertion import STEPS_MM

PROBES = 6000
CONTACT_MM = 0.5
CAUGHT_SHARE = 0.75  # of a voxel that is bone: about a quarter of a voxel deep
MAX_CAUGHT_PERCENT = 0.2
MAX_SLOT_ERROR_MM = 0.3
STATION_MM, LEAST_FACE_VERTICES = 3.0, 6  # the slot is measured every so far, where it has a face
LEAST_GUIDED_PERCENT = 70.0
SLIP_MM = 5.0
LEAST_MISFIT_MM = 0.3  # twice the play over the bone

CAUGHT = Criterion("guide_caught", "The share of the guide that meets bone on its way on", "%")
SLOT = Criterion("guide_slot", "The slot's distance from the planned cut", "mm")
GUIDED = Criterion(
    "guide_length",
    "The share of the cut that the slot guides",
    "%",
    "Bone overhangs the rest: move the outline, or divide it.",
)
MISFIT = Criterion(
    "guide_misfit",
    f"The gap that shows if the guide is {SLIP_MM:g} mm off or turned round",
    "mm",
    "The bone there is too even to locate it: widen the outline, or place it by navigation.",
)
FIT = Criterion("guide_fit", "The part's least gap to a cut along the slot", "mm")


@dataclass(frozen=True, eq=False)
class Guide:
    """One resection's cutting guide, in its place on the skull."""

    number: int  # of its resection, from 1
    mesh: Mesh  # in LPS millimetres
    checks: tuple[Check, ...]

    @property
    def passed(self) -> bool:
        """Whether it passed every check."""
        return all(check.passed for check in self.checks)


def checked_guide(number: int, resection: Resection) -> Guide:
    """Shape a resection's guide, with every check that needs no part."""
    face = BoneFace.of(resection)
    shaped = shape_guide(resection, face)
    assert shaped, "a guide's top lies above all the bone"
    mesh, ijk_to_lps = shaped
    normals = mesh.vertex_normals()
    probes = np.random.default_rng(0).permutation(len(normals))[:PROBES]
    checks = (
        check_solid(mesh),
        check_crossings(mesh, ijk_to_lps),
        _check_way_on(mesh.vertices[probes], resection.present, face.rays.axes[2]),
        *_check_slot(mesh.vertices, normals, resection),
        _check_one_seat(mesh.vertices[probes], face),
    )
    return Guide(number, mesh, checks)


def check_fit(resection: Resection, parts: Sequence[Mesh], bone: Volume) -> Check:
    """Check that the parts clear the wall that a saw leaves, wherever it runs in the slot.

    Args:
        resection: The planned cut.
        parts: Every part of the design.
        bone: The mask of the bone that stays.
    """
    gaps, places, is_covered = [np.empty(0)], [np.empty((0, 3))], False
    for part in parts:
        inside_mm = resection.cut.inside_mm(part.vertices)
        near, is_covered = np.abs(inside_mm) < 4, is_covered or inside_mm.max() > 4
        points, inside_mm = part.vertices[near], inside_mm[near]
        ahead = points + part.vertex_normals()[near] * (inside_mm.clip(0)[:, None] + 1)
        faces_wall = resection.cut.inside_mm(ahead) < inside_mm - 0.9 * (inside_mm.clip(0) + 1)
        faces_wall &= (values_at(bone, ahead) > 0.5) & (values_at(resection.present, points) > 127)
        gaps.append(inside_mm[faces_wall] - SLOT_PLAY_MM)
        places.append(points[faces_wall])
    if not len(gap_mm := np.concatenate(gaps)):
        missing = FIT.unmeasured(0, "No part closes the cut.")
        over = replace(missing, passed=True, message="The part lies over the cut, and not in it.")
        return replace(over if is_covered else missing, is_maximum=False)
    return FIT.at_least(gap_mm.min(), 0, np.concatenate(places)[gap_mm.argmin()])


def _check_way_on(points: np.ndarray, present: Volume, outward: np.ndarray) -> Check:
    path = points[:, None] + np.outer(np.r_[0, STEPS_MM], outward)
    caught = (values_at(present, path) > 255 * CAUGHT_SHARE).any(1)
    return CAUGHT.at_most(100 * caught.mean(), MAX_CAUGHT_PERCENT, points[caught.argmax()])


def _check_slot(points: np.ndarray, normals: np.ndarray, resection: Resection) -> list[Check]:
    """The slot's two faces are the vertices near it that look across it."""
    cut, half_mm = resection.cut, resection.saw_mm / 2
    off_middle_mm = cut.inside_mm(points) - half_mm
    near = np.abs(off_middle_mm) < half_mm + 1
    points, off_middle_mm = points[near], off_middle_mm[near]
    slope = (cut.inside_mm(points + 0.2 * normals[near]) - half_mm - off_middle_mm) / 0.2
    on_face = slope * np.sign(off_middle_mm) < -0.9
    if not on_face.any():
        return [GUIDED.at_least(0, LEAST_GUIDED_PERCENT)]
    points, off_middle_mm = points[on_face], off_middle_mm[on_face]
    stations = resample(cut.outline, STATION_MM)
    owners = cKDTree(unit_vectors(stations - cut.centre)).query(unit_vectors(points - cut.centre))[
        1
    ]
    # One label for each face at each station. The median passes over the face's rounded edges.
    faces = 2 * owners + (off_middle_mm > 0)
    found = np.flatnonzero(np.bincount(faces) >= LEAST_FACE_VERTICES)
    errors_mm = np.abs(np.array(ndimage.median(np.abs(off_middle_mm), faces, found)) - half_mm)
    guided = np.isin(np.arange(len(stations)), found[errors_mm <= MAX_SLOT_ERROR_MM] // 2)
    worst = stations[found[errors_mm.argmax()] // 2]
    return [
        SLOT.at_most(np.percentile(errors_mm, 95), MAX_SLOT_ERROR_MM, worst),
        GUIDED.at_least(100 * guided.mean(), LEAST_GUIDED_PERCENT, stations[guided.argmin()]),
    ]


def _check_one_seat(points: np.ndarray, face: BoneFace) -> Check:
    """Slide the underside along its three freest motions, turn it half round, and let it settle.

    On a sphere every such place fits. The least misfit tells how surely a hand finds the right one.
    """
    rays, radii_mm = face.rays, maps.smoothed(face.radii_mm, face.is_bone, 2.0)
    is_bone = face.is_bone.astype(float)

    def gaps_mm(points: np.ndarray) -> np.ndarray:
        cells, radii = rays.locate(points)
        return np.where(
            maps.read(is_bone, cells) > 0.99, radii - maps.read(radii_mm, cells), np.nan
        )

    points = points[np.abs(gaps_mm(points)) < CONTACT_MM].astype(float)
    if len(points) < PROBES / 50:
        return MISFIT.unmeasured(LEAST_MISFIT_MM, "The guide rests on too little bone.")
    middle, seated_mm = points.mean(0), gaps_mm(points)
    # How each point moves (6, n, 3) with a turn about each axis, and a shift along each.
    turns = np.cross(np.eye(3)[:, None], points - middle)
    motions = np.concatenate([turns, np.broadcast_to(np.eye(3)[:, None], turns.shape)])
    slopes = [gaps_mm(points + step) - gaps_mm(points - step) for step in 2 * np.eye(3)]
    lifts = np.einsum("mnx,xn->nm", motions, np.nan_to_num(slopes) / 4)
    travel = np.einsum("anx,bnx->ab", motions, motions) / len(points)
    modes = linalg.eigh(lifts.T @ lifts, travel)[1].T  # each moves the points by 1 mm, RMS

    def moved(points: np.ndarray, motion: np.ndarray) -> np.ndarray:
        return Rotation.from_rotvec(motion[:3]).apply(points - middle) + middle + motion[3:]

    def misfit_mm(placed: np.ndarray, free: np.ndarray) -> float:
        for _ in range(4):
            gaps = gaps_mm(placed) - seated_mm
            if (met := np.isfinite(gaps)).mean() < 0.5:
                return SLIP_MM
            steps = np.array([gaps_mm(moved(placed, mode)) - seated_mm - gaps for mode in free])
            shares = np.linalg.lstsq(np.nan_to_num(steps[:, met].T), -gaps[met])[0]
            placed = moved(placed, shares.clip(-SLIP_MM, SLIP_MM) @ free)
        return float(np.ptp(np.nanpercentile(gaps_mm(placed) - seated_mm, (2, 98))))

    misfits = [
        misfit_mm(moved(points, sign * SLIP_MM * modes[index]), np.delete(modes, index, 0))
        for index in range(3)
        for sign in (-1, 1)
    ]
    turned = Rotation.from_rotvec(np.pi * rays.axes[2]).apply(points - rays.centre) + rays.centre
    return MISFIT.at_least(min(*misfits, misfit_mm(turned, modes)), LEAST_MISFIT_MM)
