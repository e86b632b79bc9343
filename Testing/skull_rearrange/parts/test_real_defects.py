"""Parts made from the bone that was really removed, so that only shaping is on trial."""

import pytest

from neural_anatomy.files.volumes import read_scan
from neural_anatomy.progress import drain
from skull_rearrange.bone.find_bone import find_bone
from skull_rearrange.completion.edits import with_missing_bone
from skull_rearrange.completion.repair import Repair
from skull_rearrange.completion.weights import shipped_weights
from Testing.skull_rearrange.parts import shells


@pytest.mark.parametrize(("case", "parts"), [("frontoorbital-000", 1), ("double-002", 2)])
def test_the_removed_bone_gives_parts_that_pass(shared, case, parts):
    folder = shared / "data/skulls/validation" / case
    scans = (read_scan(folder / f"{name}.nii.gz") for name in ("defective", "implant"))
    bone, lost = (scan.with_voxels(scan.voxels > 0) for scan in scans)
    lps_to_head = drain(find_bone(bone, shipped_weights()["mean_skull"])).lps_to_head
    design = shells.design(with_missing_bone(Repair(bone, lost, (), lps_to_head), lost))
    assert (len(design.implants), design.failures) == (parts, ())
    volume_mm3 = sum(implant.part.mesh.volume_mm3() for implant in design.implants)
    assert volume_mm3 == pytest.approx(lost.voxels.sum() * lost.voxel_mm3, rel=0.1)
