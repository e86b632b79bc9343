from dataclasses import replace

import numpy as np
import pytest

from neural_anatomy.errors import InputError
from skull_rearrange.api import reshape
from skull_rearrange.files.colour_maps import RED, colour_maps
from skull_rearrange.files.figures import implant_figures
from Testing.skull_rearrange.parts import shells
from Testing.skull_rearrange.parts.shells import AXIS, CENTRE, INNER, OUTER


def in_the_middle(design, name):
    (implant,) = design.implants
    return implant.measures[name][shells.from_line(implant.part.mesh.vertices - CENTRE) < 1.5]


def ct_of(design, skin_mm):
    """The head is a ball of water with this radius."""
    bone = design.repair.bone
    tissue = shells.mask(lambda points: np.linalg.norm(points, axis=-1) < skin_mm).voxels
    return bone.with_voxels(np.where(bone.voxels, 900, np.where(tissue, 0, -1000)).astype(np.int16))


@pytest.mark.parametrize("contour_mm", [0, 2, -2])
def test_asymmetry_is_how_far_the_part_stands_outside_the_other_side(a_design, contour_mm):
    design = shells.design(a_design.repair, contour_mm=contour_mm)
    assert in_the_middle(design, "asymmetry").mean() == pytest.approx(contour_mm, abs=0.2)


def test_asymmetry_is_unknown_where_both_sides_are_lost():
    design = shells.design(shells.repair(lambda points: shells.cone(points, np.array([0, 0, 1]))))
    assert np.isnan(design.implants[0].measures["asymmetry"]).mean() > 0.9


@pytest.mark.parametrize(("skin_mm", "depth_mm"), [(OUTER + 2.5, 2.5), (INNER, 0)])
def test_soft_tissue_outside_the_part_is_measured(a_design, skin_mm, depth_mm):
    design = reshape(reshape(a_design, ct=ct_of(a_design, skin_mm)))
    assert in_the_middle(design, "soft_tissue").mean() == pytest.approx(depth_mm, abs=0.5)
    share = implant_figures(design, design.implants[0])["in_soft_tissue_percent"]
    assert share == pytest.approx(100 if depth_mm else 0, abs=5)


def test_a_ct_of_something_else_is_refused(a_design):
    ct = ct_of(a_design, OUTER)
    with pytest.raises(InputError, match="own CT"):
        reshape(a_design, ct=ct.with_voxels(np.roll(ct.voxels, 12, 0)))
    with pytest.raises(InputError, match="Hounsfield"):
        reshape(a_design, ct=a_design.repair.bone)


def test_uncertainty_is_coloured_on_the_part_and_outlasts_an_edit(a_design):
    band = shells.mask(lambda points: (6 - shells.from_line(points, AXIS) / 5).astype(np.float32))
    defects = (replace(a_design.repair.defects[0], uncertainty=band),)
    design = replace(a_design, repair=replace(a_design.repair, defects=defects))
    design = reshape(design, missing_bone=design.repair.missing_bone)
    (implant,) = design.implants
    colours = colour_maps(design, implant)["uncertainty"]
    aside_mm = shells.from_line(implant.part.mesh.vertices - CENTRE)
    assert colours.values == pytest.approx(6 - aside_mm / 5, abs=0.1)
    assert (colours.rgb()[aside_mm < 4] == RED).all()
