"""The model for a phone, as VTK's own glTF reader sees it."""

from dataclasses import replace

import numpy as np
import pytest
from vtkmodules.vtkIOGeometry import vtkGLTFReader

from neural_anatomy.core.meshes import Mesh
from skull_rearrange.checks.design import Design
from skull_rearrange.checks.guide import Guide
from skull_rearrange.completion.repair import Repair
from skull_rearrange.completion.sample import whole_sample_skull
from skull_rearrange.files.glb import write_glb
from skull_rearrange.part_settings import ShapeSettings
from Testing.skull_rearrange.parts import shells


def meshes_in(design, folder):
    write_glb(design, folder / "plan.glb")
    reader = vtkGLTFReader()
    reader.SetFileName(str(folder / "plan.glb"))
    reader.Update()
    leaves, meshes = reader.GetOutput().NewIterator(), []
    while not leaves.IsDoneWithTraversal():
        meshes.append(Mesh.from_polydata(leaves.GetCurrentDataObject()))
        leaves.GoToNextItem()
    return meshes


def test_the_model_is_upright_in_metres_and_not_mirrored(tmp_path):
    design = shells.design(shells.repair())
    mesh = design.implants[0].part.mesh
    _skull, part, guide = meshes_in(replace(design, guides=(Guide(1, mesh, ()),)), tmp_path)
    left, back, up = (mesh.vertices - shells.CENTRE).T / 1000
    assert part.vertices == pytest.approx(np.column_stack([left, up, -back]), abs=1e-6)
    assert 1e9 * guide.volume_mm3() == pytest.approx(mesh.volume_mm3(), rel=1e-3)


def test_the_model_has_the_vault_and_no_face(tmp_path):
    bone = whole_sample_skull()
    (skull,) = meshes_in(Design(Repair(bone, bone, (), np.eye(4)), (), ShapeSettings()), tmp_path)
    _, back, up = bone.centres(bone.voxels).T
    assert ((back < -62) & (up < -20)).sum() > 1000  # the orbits' rims and the nose
    _, up, front = 1000 * skull.vertices.T
    assert not ((front > 62) & (up < -20)).any()
    assert front.max() > 80 and up.max() > 60
