import pytest

from neural_anatomy.errors import InputError
from neural_anatomy.files.volumes import read_scan
from neural_anatomy.progress import drain
from skull_rearrange.jobs.design import design_parts
from skull_rearrange.part_settings import ShapeSettings

from .conftest import dice, repair


@pytest.mark.parametrize("number", range(10))
def test_an_intact_skull_gives_no_implant(shared, number):
    assert not repair(read_scan(shared / f"data/skulls/intact/skullfix-00{number}.nii.gz")).defects


@pytest.mark.parametrize(("case", "count"), [("skullfix-000", 1), ("double-005", 2)])
def test_a_known_implant_is_found(shared, case, count):
    folder = shared / "data/skulls/validation" / case
    result = repair(read_scan(folder / "defective.nii.gz"))
    assert len(result.defects) == count
    assert dice(result.missing_bone.voxels, read_scan(folder / "implant.nii.gz").voxels > 0) > 0.92


def test_a_ct_with_its_head_holder_gives_the_real_frontal_defect(shared):
    result = repair(read_scan(shared / "data/skulls/unscored/invesalius-0051-ct.nii.gz"))
    (defect,) = result.defects
    assert not drain(design_parts(result, ShapeSettings())).failures
    assert defect.side == "right"
    assert 800 < defect.area_mm2 < 2000  # with its thinned rim


def test_a_thin_skull_is_not_refused(shared):
    whole, lost = (
        read_scan(shared / f"data/skulls/train/skullfix-085{name}.nii.gz")
        for name in ("", "-implant")
    )
    result = repair(whole.with_voxels((whole.voxels > 0) & (lost.voxels == 0)))
    assert len(result.defects) == 1


def test_a_chest_is_refused(shared):
    with pytest.raises(InputError, match="not a human skull"):
        repair(read_scan(shared / "data/unfolding/ribs-01/volume.nii.gz"))


def test_a_real_flap_in_its_place_gets_no_part(shared):
    result = repair(read_scan(shared / "data/skulls/unscored/seg3d-brain-defective.nii.gz"))
    assert not result.defects + result.failures and result.small_gaps
