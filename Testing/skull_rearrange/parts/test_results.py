import json
from dataclasses import dataclass, replace

import numpy as np
import pytest
from PIL import Image
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersCore import vtkFeatureEdges
from vtkmodules.vtkIOGeometry import vtkSTLReader

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.provenance import Provenance
from neural_anatomy.errors import InputError
from neural_anatomy.files.drawing import draw_text
from neural_anatomy.files.volumes import read_volume
from skull_rearrange.api import save
from skull_rearrange.checks.design import Design
from skull_rearrange.files import stored
from skull_rearrange.files.preview import CUT_HEIGHT, TILE, SharedPictures, draw_preview
from skull_rearrange.files.stored import design_from_bytes, design_to_bytes
from skull_rearrange.files.surfaces import PASSED
from Testing.skull_rearrange.parts import shells

ALWAYS = {
    "missing-bone.nrrd",
    "completed-skull.nrrd",
    "preview.png",
    "report.json",
    "report.pdf",
    "plan.glb",
}
ALWAYS |= {"to-remove.nrrd"}


def names(folder):
    return {path.name for path in folder.iterdir()}


def test_the_files_hold_the_design(a_design, tmp_path):
    save(a_design, tmp_path)
    assert names(tmp_path) == {"implant-1.stl", *ALWAYS}
    part, missing = a_design.implants[0].part, a_design.repair.missing_bone
    (entry,) = json.loads((tmp_path / "report.json").read_text())["implants"]
    assert (entry["file"], entry["outward"]) == ("implant-1.stl", list(part.outward))
    mask = read_volume(tmp_path / "missing-bone.nrrd")
    np.testing.assert_array_equal(mask.voxels, missing.voxels)
    np.testing.assert_allclose(mask.ijk_to_lps, missing.ijk_to_lps)
    completed = read_volume(tmp_path / "completed-skull.nrrd")
    np.testing.assert_array_equal(completed.voxels, shells.mask(shells.wall).voxels)
    assert entry["dimensions_mm"][:2] == pytest.approx([33.7, 33.7], abs=0.7)
    assert (tmp_path / "report.pdf").read_bytes().count(b"/Type /Page\n") == 2

    reader, edges = vtkSTLReader(), vtkFeatureEdges()
    reader.SetFileName(str(tmp_path / "implant-1.stl"))
    edges.SetInputConnection(reader.GetOutputPort())
    edges.FeatureEdgesOff()
    edges.Update()
    assert edges.GetOutput().GetNumberOfCells() == 0
    solid = reader.GetOutput()
    triangles = vtk_to_numpy(solid.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    found = Mesh(vtk_to_numpy(solid.GetPoints().GetData()), triangles)
    np.testing.assert_array_equal(
        found.vertices[found.triangles], part.mesh.vertices[part.mesh.triangles]
    )


def test_a_failure_is_in_the_name_and_the_earlier_part_is_gone(a_design, tmp_path):
    save(a_design, tmp_path)
    doubtful = replace(a_design, repair=replace(a_design.repair, failures=("Not a skull.",)))
    report = save(doubtful, tmp_path)
    assert [path.name for path in tmp_path.glob("*.stl")] == ["implant-1-FAILED.stl"]
    assert (report["passed"], report["failures"]) == (False, ("Not a skull.",))


def test_an_intact_skull_has_no_implants(tmp_path):
    report = save(shells.design(shells.repair(lambda points: points[..., 0] > 99)), tmp_path)
    assert (report["passed"], report["implants"]) == (True, [])
    assert names(tmp_path) == ALWAYS


@pytest.mark.parametrize(
    ("case_id", "label"), [("007", "007"), ("症例 é", "症例 é"), ("../a:b", "_._a_b")]
)
def test_a_case_id_stays_text(a_design, tmp_path, case_id, label):
    save(a_design, tmp_path, case_id=case_id)
    assert f"{label}-implant-1.stl" in names(tmp_path)
    assert json.loads((tmp_path / "report.json").read_bytes())["case_id"] == case_id


@pytest.mark.parametrize("case_id", ["a\nb", "a" * 41])
def test_a_case_id_that_fits_no_file_name_is_refused(a_design, tmp_path, case_id):
    with pytest.raises(InputError, match="case_id"):
        save(a_design, tmp_path, case_id=case_id)


@pytest.mark.parametrize("grid", ["upright", "left-handed"])
def test_the_preview_is_not_mirrored(grid):
    """The part lies to the left, the front and the top."""
    design = shells.design(shells.repair(axes=shells.GRIDS[grid]))
    preview = np.array(draw_preview(design, SharedPictures.of(design)), int)
    views = preview[-CUT_HEIGHT - TILE : -CUT_HEIGHT]
    from_left, from_front, from_above = (
        np.sign(np.argwhere(view[..., 2] > view[..., 0] + 40).mean(0) - TILE / 2).tolist()
        for view in np.hsplit(views, 3)
    )
    assert (from_left, from_front, from_above) == ([-1, -1], [-1, 1], [-1, -1])  # down, right


def test_the_cut_shows_the_wall_at_its_true_thickness(a_design, tmp_path):
    save(a_design, tmp_path)
    rim = np.array(Image.open(tmp_path / "preview.png"))[-CUT_HEIGHT:, :TILE]
    column = (rim[:, TILE // 2 + 110] == PASSED).all(1)
    assert column.sum() * 0.1 == pytest.approx(shells.OUTER - shells.INNER, abs=0.4)


def test_case_ids_in_any_script_look_different():
    def drawn(text):
        draw_text(picture := Image.new("RGB", (400, 40)), (0, 0), text)
        return picture.tobytes()

    texts = ["症例", "患者", "Дело", "Тело", "\U00013000", "\U00013001"]
    assert len(set(map(drawn, texts))) == len(texts)


def test_a_stored_design_comes_back(a_design):
    design = design_from_bytes(design_to_bytes(a_design))
    (implant,), (earlier,) = design.implants, a_design.implants
    assert (implant.checks, design.settings) == (earlier.checks, a_design.settings)
    assert implant.defect is design.repair.defects[0]
    np.testing.assert_array_equal(implant.part.mesh.vertices, earlier.part.mesh.vertices)
    np.testing.assert_array_equal(implant.measures["gap"], earlier.measures["gap"])
    np.testing.assert_array_equal(design.repair.bone.voxels, a_design.repair.bone.voxels)
    again = shells.only_part(shells.design(design.repair)).mesh
    assert again.volume_mm3() == pytest.approx(earlier.part.mesh.volume_mm3(), rel=0.005)


def test_a_stored_design_outlasts_a_renamed_class_and_field_and_a_new_field(a_design, monkeypatch):
    @dataclass
    class Surface:
        points: np.ndarray
        triangles: np.ndarray
        colour: str = "blue"

    data = design_to_bytes(a_design)
    monkeypatch.delitem(stored.TAGS, Mesh)
    monkeypatch.setitem(stored.TAGS, Surface, "Mesh")
    monkeypatch.setitem(stored.KEYS, ("Mesh", "points"), "vertices")
    mesh = design_from_bytes(data).implants[0].part.mesh
    np.testing.assert_array_equal(mesh.points, a_design.implants[0].part.mesh.vertices)
    assert mesh.colour == "blue"


def test_no_stored_key_is_lost():
    """Released keys stay for good. Those of version 1 are in the released designs."""
    assert "provenance" in stored.stored_keys(Design).values()
    assert {*stored.stored_keys(Provenance).values()} >= {
        "settings",
        "fingerprints",
        "edits",
        "release",
    }


def test_a_damaged_or_newer_stored_design_is_refused(a_design, monkeypatch):
    data = design_to_bytes(a_design)
    with pytest.raises(InputError, match="damaged"):
        design_from_bytes(data[:-30])
    monkeypatch.setattr(stored, "VERSION", stored.VERSION - 1)
    with pytest.raises(InputError, match="another version"):
        design_from_bytes(data)


def test_a_part_whose_mesh_was_replaced_is_written_without_its_stale_maps(a_design, tmp_path):
    (implant,), other = a_design.implants, shells.design(a_design.repair, clearance_mm=2.0)
    edited = replace(implant, part=replace(implant.part, mesh=other.implants[0].part.mesh))
    report = save(replace(a_design, implants=(edited,)), tmp_path)
    assert report["implants"][0]["part_volume_mm3"] == edited.part.mesh.volume_mm3()
