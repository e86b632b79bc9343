"""The contour from the mirrored side or an earlier scan, on a vault with known bulges."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from skull_rearrange.bone.scanned_bone import ScannedBone
from skull_rearrange.completion.contours import with_contour
from skull_rearrange.completion.edits import with_missing_bone
from skull_rearrange.completion.registration import earlier_skull, mirror_image
from skull_rearrange.completion.repair import Repair
from skull_rearrange.files.figures import contour_figures, contour_sentence

LEFT = np.array([0.8, 0, 0.6])
TO_LPS = np.eye(4)
TO_LPS[:3, 3] = -77.3, -93.3, -40.3
GRID = Volume(np.ones((112, 188, 156), bool), TO_LPS)
POINTS = GRID.centres(GRID.voxels).astype(np.float32).reshape(*GRID.voxels.shape, 3)


def degrees_from(axis):
    return np.degrees(np.arccos((POINTS @ axis / np.linalg.norm(POINTS, axis=-1)).clip(-1, 1)))


def vault(bulge_at=LEFT, bulge_mm=0.0, half_axes=(68, 88, 62)):
    radii = np.linalg.norm(POINTS, axis=-1)
    depth = radii / np.linalg.norm(POINTS / half_axes, axis=-1) - radii
    depth += bulge_mm * np.cos(np.radians(degrees_from(bulge_at) * 3).clip(max=np.pi / 2)) ** 2
    return (depth > 0) & (depth < 6)


def repair_of(bone, axis=LEFT):
    """Its estimate is the vault with no bulge."""
    defect = degrees_from(axis) < 33
    left, lost = GRID.with_voxels(bone & ~defect), GRID.with_voxels(vault() & defect)
    return with_missing_bone(Repair(left, lost, (), np.eye(4)), lost)


def outer_mm(repair, ray=LEFT):
    radii = np.arange(50, 90, 0.05)
    return radii[values_at(repair.defects[0].completed, np.outer(radii, ray)) > 0.5].max()


def moved_scan(voxels):
    """The head in another pose, which the bone stage found only to 3 degrees and 3 mm."""
    move, error = np.eye(4), np.eye(4)
    move[:3] = np.c_[Rotation.from_rotvec([0.4, -0.2, 0.3]).as_matrix(), (40, -90, 300)]
    error[:3] = np.c_[Rotation.from_rotvec([0.03, 0.03, -0.03]).as_matrix(), (2, -1, 2)]
    return ScannedBone(Volume(voxels, move @ TO_LPS), error @ np.linalg.inv(move), False)


def test_the_mirrored_side_raises_the_middle_and_the_rim_stays():
    repair = repair_of(vault(LEFT * (-1, 1, 1), 4))
    mirrored = with_contour(repair, "mirror", {"mirror": mirror_image(repair)})
    assert outer_mm(mirrored) - outer_mm(repair) == pytest.approx(4, abs=0.5)
    at_rim = Rotation.from_euler("y", 32, degrees=True).apply(LEFT)
    assert outer_mm(mirrored, at_rim) == pytest.approx(outer_mm(repair, at_rim), abs=0.1)
    differences = contour_figures(mirrored.defects[0])["differences"]
    assert differences["mirror"]["mean_mm"] < 0.3 < 3 < differences["estimate"]["p95_mm"] < 4
    assert mirrored.missing_bone.voxels.sum() > repair.missing_bone.voxels.sum()


def test_an_earlier_scan_is_registered_and_compared():
    repair = repair_of(vault())
    others = {"earlier": earlier_skull(moved_scan(vault(LEFT, -3)), repair)}
    followed, compared = (with_contour(repair, name, others) for name in ("earlier", "estimate"))
    assert outer_mm(followed) - outer_mm(repair) == pytest.approx(-3, abs=0.5)
    assert outer_mm(compared) == outer_mm(repair)
    assert followed.defects[0].uncertainty is None
    assert np.nanmax(compared.defects[0].outside_mm["earlier"]) == pytest.approx(3, abs=0.6)
    assert "follows our estimate" in contour_sentence(compared.defects[0])


def test_a_source_that_cannot_serve_is_refused():
    repair = repair_of(vault(), np.array([0, 0, 1.0]))
    with pytest.raises(InputError, match="of the midline defect"):
        with_contour(repair, "mirror", {"mirror": mirror_image(repair)})
    with pytest.raises(InputError, match="same patient"):
        earlier_skull(moved_scan(vault(half_axes=(70, 85, 62))), repair)
    with pytest.raises(InputError, match="Too thick"):
        earlier_skull(replace(moved_scan(vault()), failures=("Too thick.",)), repair)
