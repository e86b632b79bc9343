"""Parts made from the bone that was really removed, so that only shaping is on trial."""

import numpy as np
import pytest

from neural_anatomy.files.volumes import read_scan
from skull_rearrange.completion.edits import with_missing_bone
from skull_rearrange.completion.repair import Repair
from Testing.skull_rearrange.parts import shells


@pytest.mark.parametrize(("case", "parts"), [("frontoorbital-000", 1), ("double-002", 2)])
def test_the_removed_bone_gives_parts_that_pass(shared, case, parts):
    folder = shared / "data/skulls/validation" / case
    scans = (read_scan(folder / f"{name}.nii.gz") for name in ("defective", "implant"))
    bone, lost = (scan.with_voxels(scan.voxels > 0) for scan in scans)
    points = bone.centres(bone.voxels | lost.voxels)
    lps_to_head = np.eye(4)  # a point 70 mm under the vault's top, in the middle
    vault = points[points[:, 2] > points[:, 2].max() - 70]
    lps_to_head[:3, 3] = -np.array([*vault[:, :2].mean(0), vault[:, 2].min()])
    design = shells.design(with_missing_bone(Repair(bone, lost, (), lps_to_head), lost))
    assert (len(design.implants), design.failures) == (parts, ())
    volume_mm3 = sum(implant.part.mesh.volume_mm3() for implant in design.implants)
    assert volume_mm3 == pytest.approx(lost.voxels.sum() * lost.voxel_mm3, rel=0.1)
