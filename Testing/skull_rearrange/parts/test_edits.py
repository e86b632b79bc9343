from dataclasses import replace

import numpy as np
import pytest

from neural_anatomy.errors import InputError
from skull_rearrange.api import reshape
from skull_rearrange.part_settings import ShapeSettings
from Testing.skull_rearrange.parts import shells
from Testing.skull_rearrange.parts.shells import AXIS, OUTER


def test_each_island_is_a_defect_with_its_side_and_area():
    def holes(points):
        return shells.cone(points) | shells.cone(points, -AXIS, 20)

    design = shells.design(shells.repair(holes))
    assert [implant.defect.side for implant in design.implants] == ["left", "right"]
    for implant, degrees in zip(design.implants, (30, 20), strict=True):
        area = 2 * np.pi * OUTER**2 * (1 - np.cos(np.radians(degrees)))
        assert implant.defect.area_mm2 == pytest.approx(area, rel=0.1)


def test_a_mask_on_another_grid_that_spills_over_the_bone_gives_the_same_part(a_design):
    def painted(points):
        return shells.wall(points) & shells.cone(points, degrees=36)

    mask = shells.mask(painted, shells.GRIDS["left-handed"])
    edited = reshape(a_design, missing_bone=mask.with_voxels(mask.voxels * np.uint8(255)))
    assert not edited.failures
    before, after = (design.implants[0].part.mesh.volume_mm3() for design in (a_design, edited))
    assert after == pytest.approx(before, rel=0.03)
    found, true = (design.repair.missing_bone.voxels for design in (edited, a_design))
    assert (found ^ true).sum() < 0.1 * true.sum()


def test_reshaping_keeps_the_settings_unless_given_new_ones(a_design):
    looser = reshape(a_design, shape=ShapeSettings(clearance_mm=1.0))
    assert reshape(looser).settings.clearance_mm == 1.0


def test_a_mask_with_nothing_to_build_is_refused(a_design):
    bone = a_design.repair.bone
    with pytest.raises(InputError, match="empty"):
        reshape(a_design, missing_bone=bone.with_voxels(bone.voxels * 0))
    with pytest.raises(InputError, match="outside the bone"):
        reshape(a_design, missing_bone=bone)


def test_an_edit_on_thick_slices_leaves_the_rest_of_the_part_smooth(a_design):
    coarse = shells.repair(axes=np.diag([0.6, 0.6, 3.0]))
    design = replace(a_design, repair=replace(coarse, defects=a_design.repair.defects))
    erased = shells.mask(lambda points: shells.from_line(points) < 4, np.diag([0.6, 0.6, 3.0]))
    mask = erased.with_voxels(coarse.missing_bone.voxels & ~erased.voxels)
    edited = reshape(design, missing_bone=mask)
    assert any("open" in failure for failure in edited.failures)  # erased on purpose, so not closed
    points = edited.implants[0].part.mesh.vertices - shells.CENTRE
    assert shells.from_line(points).min() > 2
    radius = np.linalg.norm(points[np.abs(shells.from_line(points) - 11) < 2], axis=1)
    assert radius[radius > OUTER - 2].std() < 0.05  # the mask alone gives 0.2
