"""The resect stage: take out all that an outline rings, before the skull is completed."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage

from neural_anatomy.core import grids
from neural_anatomy.core.volume import Volume, bounding_box
from neural_anatomy.errors import InputError
from skull_rearrange.bone.cut import Cut
from skull_rearrange.bone.morphology import dilate
from skull_rearrange.bone.scanned_bone import Resection, ScannedBone
from skull_rearrange.settings import ResectSettings

REACH_MM = 45.0  # how far a lesion may stand out from the vault, or reach into the head
CONTEXT_MM = 20.0  # of the bone around the cut, on which a guide sits
BLUR_VOXELS = 0.8
FAINT_MM3 = 100.0


def resect(
    scanned: ScannedBone, outlines: Sequence[np.ndarray], settings: ResectSettings
) -> ScannedBone:
    """The skull without the bone, loose pieces and hardware that closed curves ring.

    Args:
        scanned: The skull as scanned, which is not changed.
        outlines: Closed curves on the vault, each as LPS points (n, 3).
        settings: The saw's width is kept for the guide.
    """
    cuts = [Cut.along(outline, scanned.mask, scanned.lps_to_head) for outline in outlines]
    if cuts and not scanned.fraction:
        scanned = replace(scanned, fraction=_fraction_of_mask(scanned.mask, cuts))
    whole = scanned
    for cut in cuts:
        scanned = _cut_out(scanned, whole, cut, settings)
    return scanned


def _fraction_of_mask(mask: Volume, cuts: Sequence[Cut]) -> Volume:
    """Fractions in which a wall can lie between voxels, with no stair steps near the cuts."""
    head = mask.crop(bounding_box(mask.voxels, 3))
    fraction = head.with_voxels(head.voxels * np.uint8(255))
    for cut in cuts:
        box = grids.box_around(head, _extent(cut), CONTEXT_MM + 5)
        bone = head.voxels[box]
        smooth = 255 * ndimage.gaussian_filter(bone, BLUR_VOXELS, output=np.float32, truncate=3)
        # Each voxel stays on its side of the surface, so that thin bone is not blurred away.
        fraction.voxels[box] = np.where(bone, smooth.clip(min=128), smooth.clip(max=127)).round()
    return fraction


def _cut_out(
    scanned: ScannedBone, whole: ScannedBone, cut: Cut, settings: ResectSettings
) -> ScannedBone:
    aside, mask = scanned.set_aside, scanned.mask.with_voxels(scanned.mask.voxels.copy())
    box = grids.box_around(mask, _extent(cut), CONTEXT_MM)
    near = mask.crop(box)  # a view, through which the mask is emptied
    taken, joined_mm3 = _ringed_bone(near, cut)
    near.voxels[taken] = False
    assert scanned.fraction and whole.fraction
    fraction = _with_wall(scanned.fraction, near.with_voxels(taken), cut)

    loose, hardware = (_is_ringed(points, cut) for points in (aside.loose, aside.hardware))
    taken |= _marked(near, aside.loose[loose])
    # A strap across the cut is unscrewed and comes out whole.
    metal = _marked(near, aside.hardware)
    if hardware.any():
        labels = ndimage.label(metal, np.ones((3, 3, 3)))[0]
        taken |= np.isin(labels, np.unique(labels[_marked(near, aside.hardware[hardware])]))
    if not taken.any():
        raise InputError("The outline rings no bone or metal.")

    present = np.rint(grids.resample(whole.fraction, near).voxels).astype(np.uint8)
    present[metal | _marked(near, aside.loose)] = 255
    removed = near.with_voxels(taken).crop(bounding_box(taken))
    resection = Resection(cut, removed, near.with_voxels(present), settings.saw_mm)
    aside = replace(
        aside,
        loose=aside.loose[~loose],
        hardware=aside.hardware[~hardware],
        resections=(*aside.resections, resection),
    )
    warnings = scanned.warnings
    if joined_mm3 > FAINT_MM3:
        warnings += (
            f"In line with outline {len(aside.resections)}, {joined_mm3 / 1000:.1f} ml of bone is "
            "not resected, since it is joined to the skull base or the face and not to the vault.",
        )
    return replace(scanned, mask=mask, fraction=fraction, set_aside=aside, warnings=warnings)


def _extent(cut: Cut) -> np.ndarray:
    """LPS points whose box holds the ringed patch, with a lesion on it."""
    rays = cut.rays.rays()[::8, ::8].reshape(-1, 3)
    radius_mm = np.linalg.norm(cut.outline - cut.centre, axis=1).mean()
    inside_mm = cut.inside_mm(cut.centre + rays * radius_mm)
    rays, bulge_mm = rays[inside_mm > 0], (2 * inside_mm[inside_mm > 0, None]).clip(max=REACH_MM)
    ends = (cut.centre + rays * (radius_mm + sign * bulge_mm) for sign in (-1, 1))
    return np.vstack([cut.outline, *ends])


def _ringed_bone(bone: Volume, cut: Cut) -> tuple[np.ndarray, float]:
    """The ringed voxels of a mask, and the cubic mm in line with them that stay.

    Beyond the saw's reach, bone comes away with the rest unless the skull that stays holds it, as
    it holds the zygomatic arch and the petrous ridge.
    """
    inside_mm, within_reach_mm = cut.measure(bone.centres(bone.voxels))
    inside, beyond = inside_mm > 0, within_reach_mm < 0
    taken, left = np.zeros((2, *bone.voxels.shape), bool)
    left[bone.voxels] = ~inside | beyond
    owners = ndimage.label(left)[0][bone.voxels]
    is_held = np.bincount(owners[~inside], minlength=owners.max(initial=0) + 1) > 0
    taken[bone.voxels] = inside & ~is_held[owners]
    return taken, np.count_nonzero(inside & is_held[owners]) * bone.voxel_mm3


def _is_ringed(points: np.ndarray, cut: Cut) -> np.ndarray:
    inside_mm, within_reach_mm = cut.measure(points)
    return (inside_mm > 0) & (within_reach_mm > -REACH_MM / 2)


def _marked(grid: Volume, points: np.ndarray) -> np.ndarray:
    """Bool [k, j, i]: the voxels at those of the LPS points (n, 3) that lie on the grid."""
    ijk, voxels = np.rint(grid.to_ijk(points)).astype(int), np.zeros(grid.voxels.shape, bool)
    voxels[tuple(ijk[((ijk >= 0) & (ijk < voxels.shape[::-1])).all(1)].T[::-1])] = True
    return voxels


def _with_wall(fraction: Volume, taken: Volume, cut: Cut) -> Volume:
    """The bone's fractions without the taken voxels, and with the wall placed between voxels."""
    if not taken.voxels.any():
        return fraction
    fraction = fraction.with_voxels(fraction.voxels.copy())
    near = fraction.crop(grids.box_around(fraction, grids.corners(taken), 0))
    gone = grids.resample(taken, near).voxels > 0.5
    changed = dilate(gone, 1) & (near.voxels > 0)
    inside_mm, within_reach_mm = cut.measure(near.centres(changed))
    wall = 255 * (0.5 - inside_mm / (2 * fraction.spacing.max())).clip(0, 1)
    stays = (near.voxels[changed] > 127) & ~gone[changed] & (within_reach_mm < 0)
    near.voxels[changed] = np.minimum(near.voxels[changed], np.where(stays, 255, np.rint(wall)))
    return fraction
