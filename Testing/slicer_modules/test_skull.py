import json

import numpy as np
import pytest
import slicer
import vtk
from PyQt5.QtCore import Qt
from scipy.spatial.transform import Rotation

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.sampling import downsampled, values_at
from neural_anatomy.core.volume import Volume, transform_points
from neural_anatomy.errors import InputError
from neural_anatomy.scene.images import localSegment, toOriented
from neural_anatomy.scene.models import worldMesh
from neural_anatomy.scene.nodes import FLIP_MATRIX
from skull_rearrange.completion.sample import sample_skull, whole_sample_skull, without_flap
from Testing.released.test_stored import FOLDER
from Testing.slicer_modules import scenes


@pytest.fixture(scope="module")
def skull():
    """Two defects, the larger on the left, in voxels that are coarse and so quick."""
    shares = downsampled(without_flap(sample_skull(), (-0.8, 0.1, 0.6), 18), 1.4)
    return shares.with_voxels(shares.voxels > 0.5)


def meshOf(node):
    return Mesh(*worldMesh(node))


def readStl(host, path):
    return meshOf(host.logics["Models"].AddModel(str(path)))


def eraseAbove(segmentation, height):
    """What the eraser does, to the missing bone above a height."""
    mask = localSegment(segmentation, "MissingBone")
    mask.voxels[mask.voxels.copy()] = mask.centres(mask.voxels)[:, 2] < height
    logic = slicer.vtkSlicerSegmentationsModuleLogic
    assert logic.SetBinaryLabelmapToSegment(toOriented(mask), segmentation, "MissingBone")


def test_from_a_segment_to_exported_parts(host, skull, tmp_path):
    widget = host.select("SkullRearrange")
    panel, ui, logic = widget.panel, widget.panel.ui, widget.logic
    assert "Choose a skull" in ui.applyButton.toolTip and not ui.applyButton.enabled
    speck = skull.with_voxels(np.pad(np.ones((2, 2, 2), bool), 1))
    segmentation, _ids = scenes.addSegmentation({"Speck": speck, "Skull": skull})
    ui.skullSelector.setCurrentNode(segmentation)
    host.settle(panel)
    assert "segment" in ui.applyButton.toolTip and not ui.applyButton.enabled
    ui.segmentBox.currentText = "Speck"
    host.click(ui.applyButton)
    host.settle(panel)
    assert "not a human skull" in host.dialogs.pop() and logic.workflow.result() is None
    ui.segmentBox.currentText = "Skull"
    host.click(ui.applyButton)
    host.settle(panel)
    result, repair = logic.workflow.result(), logic.design().repair
    rows = [ui.defectList.item(row).text() for row in range(ui.defectList.count)]
    assert [row.split(",")[0] for row in rows] == ["Left", "Right"]
    assert f"{repair.defects[0].area_mm2 / 100:.1f} cm²" in rows[0] and "passed" in rows[0]
    assert "Completed on the" in ui.notesBox.plainText and "passed" in ui.statusLabel.text
    for name in ("3D", "Green"):
        picture = host.view(name).picture().astype(int)
        assert (picture[..., 2] - picture[..., 0] > 110).sum() > 100, "the implant is blue"

    volume = meshOf(result.node("Implant1")).volume_mm3()
    panel.form.controls["clearance_mm"].input.value = 1.5
    host.settle(panel)
    assert logic.design().repair is repair, "a new clearance needs no new completion"
    assert meshOf(result.node("Implant1")).volume_mm3() < 0.99 * volume

    host.click(ui.editButton)
    editor, missing = host.segmentEditor, result.node("MissingBone")
    assert host.selected == "SegmentEditor" and editor.segmentationNode() is missing
    assert editor.currentSegmentID() == "MissingBone" and editor.sourceVolumeNode()
    height = meshOf(result.node("Implant1")).vertices[:, 2].max() - 6
    eraseAbove(missing, height)
    host.select("SkullRearrange")
    assert "missing bone was edited" in ui.statusLabel.text and not ui.exportButton.enabled
    host.click(ui.applyButton)
    host.settle(panel)
    assert meshOf(result.node("Implant1")).vertices[:, 2].max() == pytest.approx(height, abs=2)
    assert result.node("MissingBone") is missing and ui.exportButton.enabled

    ui.defectList.item(0).setCheckState(Qt.Unchecked)
    panel.form.controls["case_id"].input.text = "A-17"
    host.settle(panel)
    right = meshOf(result.node("Implant2"))
    host.saveAndReload(tmp_path / "scene.mrb")
    host.settle(panel)
    result = logic.workflow.result()
    assert "left out" in ui.defectList.item(0).text()
    assert not result.node("Implant1").GetDisplayVisibility()
    assert not any(map(result.isEdited, ("Implant1", "Implant2", "Bone")))
    host.folderToChoose = str(tmp_path / "out")
    host.click(ui.exportButton)
    host.settle(panel)
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    (entry,) = report["implants"]
    assert (entry["file"], entry["side"]) == ("A-17-implant-1.stl", "right") and report["passed"]
    exported = readStl(host, tmp_path / "out" / entry["file"])
    assert exported.vertices.min(0) == pytest.approx(right.vertices.min(0), abs=0.06)
    assert exported.vertices[:, 0].max() < 0, "the patient's right is negative in LPS"

    ui.skullSelector.setCurrentNode(scenes.addVolume(skull, "Another patient"))
    host.settle(panel)
    assert ui.defectList.count == 0 and panel.form.controls["case_id"].read() == ""


def test_a_transformed_ct_and_the_users_edits(host, skull, tmp_path):
    logic, turn = host.logic("SkullRearrange"), scenes.addTurn()
    scan = scenes.addVolume(skull.with_voxels(np.where(skull.voxels, 900, -1000).astype(np.int16)))
    scan.SetAndObserveTransformNodeID(turn.GetID())
    result = logic.designImplants(scan)
    logic.leaveOut(2)
    assert logic.export(tmp_path / "a")["passed"]
    toLocal = FLIP_MATRIX @ np.linalg.inv(slicer.util.arrayFromTransformMatrix(turn)) @ FLIP_MATRIX
    part = transform_points(toLocal, readStl(host, tmp_path / "a" / "implant-1.stl").vertices)
    assert values_at(skull, part).max() < 0.5
    assert part.mean(0) @ (0.8, 0.15, 0.6) / np.linalg.norm(part.mean(0)) > 0.99
    mask = host.logics["Volumes"].AddArchetypeVolume(str(tmp_path / "a/missing-bone.nrrd"), "m", 0)
    filled = slicer.util.arrayFromVolume(mask).sum() * skull.voxel_mm3
    assert filled == pytest.approx(logic.design().repair.defects[0].volume_mm3, rel=0.15)

    model, mirror = result.node("Implant1"), scenes.addTurn()
    slicer.util.updateTransformMatrixFromArray(mirror, np.diag([-1.0, 1, 1, 1]))
    model.SetAndObserveTransformNodeID(mirror.GetID())
    assert not logic.export(tmp_path / "b")["passed"], "a moved part is not the checked one"
    moved = readStl(host, tmp_path / "b" / "implant-1-FAILED.stl")
    assert moved.volume_mm3() > 0
    assert moved.vertices.min(0) == pytest.approx(meshOf(model).vertices.min(0), abs=0.06)

    model.HardenTransform()
    coarser = vtk.vtkQuadricDecimation()
    coarser.SetInputData(model.GetPolyData())
    coarser.Update()
    model.SetAndObservePolyData(coarser.GetOutput())
    assert logic.export(tmp_path / "b")["implants"][0]["file"] == "implant-1-FAILED.stl"
    missing = result.node("MissingBone")
    eraseAbove(missing, np.median(meshOf(model).vertices[:, 2]))
    edits = meshOf(model).vertices, localSegment(missing, "MissingBone").voxels
    scan.SetAndObserveTransformNodeID(None)
    with pytest.raises(InputError, match="out of date"):
        logic.export(tmp_path / "c")
    logic.rebuild()
    assert result.node("Implant1") is not model and result.node("MissingBone") is not missing
    assert np.array_equal(meshOf(model).vertices, edits[0])
    assert np.array_equal(localSegment(missing, "MissingBone").voxels, edits[1])


def test_an_stl_lies_on_an_oblique_left_handed_skull(host, skull, tmp_path):
    place = np.eye(4)
    place[:3] = np.c_[Rotation.from_rotvec([0.3, -0.2, 0.4]).as_matrix(), (30, -50, 70)]
    flipped = skull.crop((slice(None), slice(None), slice(None, None, -1)))
    oblique = Volume(flipped.voxels, place @ flipped.ijk_to_lps)
    assert np.linalg.det(oblique.ijk_to_lps) < 0
    logic = host.logic("SkullRearrange")
    logic.designImplants(scenes.addVolume(oblique, kind="vtkMRMLLabelMapVolumeNode"))
    entry = logic.export(tmp_path)["implants"][0]
    mesh = readStl(host, tmp_path / entry["file"])
    part = transform_points(np.linalg.inv(place), mesh.vertices)
    assert entry["side"] == "left" and mesh.volume_mm3() > 0
    assert values_at(skull, part).max() < 0.5
    assert np.mean(values_at(whole_sample_skull(), part) > 0) > 0.5
    assert part.mean(0) @ (0.8, 0.15, 0.6) / np.linalg.norm(part.mean(0)) > 0.99


def test_an_intact_labelmap_gets_no_part_and_an_empty_segment(host):
    shares, panel = downsampled(whole_sample_skull(), 1.4), host.select("SkullRearrange").panel
    node = scenes.addVolume(
        shares.with_voxels(shares.voxels > 0.5), kind="vtkMRMLLabelMapVolumeNode"
    )
    panel.ui.skullSelector.setCurrentNode(node)
    host.click(panel.ui.applyButton)
    host.settle(panel)
    assert "No defect" in panel.ui.statusLabel.text and panel.ui.editButton.enabled
    assert localSegment(panel.workflow.result().node("MissingBone"), "MissingBone") is None


@pytest.mark.parametrize("stop", ["cancel", "delete", "close"])
def test_stopping_a_run_leaves_nothing(host, skull, stop):
    panel, node = host.select("SkullRearrange").panel, scenes.addVolume(skull)
    panel.ui.skullSelector.setCurrentNode(node)
    host.click(panel.ui.applyButton)
    {
        "cancel": lambda: host.click(panel.ui.cancelButton),
        "delete": lambda: host.scene.RemoveNode(node),
        "close": lambda: host.scene.Clear(0),
    }[stop]()
    host.settle(panel)
    assert not slicer.util.getNodesByClass("vtkMRMLTextNode")
    assert panel.ui.applyButton.enabled == (stop == "cancel")


def test_nothing_of_one_patient_is_chosen_or_shown_for_the_next(host):
    host.loadScene(FOLDER / "implants.mrb")
    host.settle(panel := host.select("SkullRearrange").panel)
    first, implant = panel.parameters.node("Skull"), panel.workflow.result().node("Implant1")
    clearance = panel.parameters["clearance_mm"]
    for node, isFirst in ((scenes.addRamp("Next"), False), (first, True)):
        panel.ui.skullSelector.setCurrentNode(node)
        host.settle(panel)
        assert implant.GetDisplayVisibility() == isFirst
        assert (panel.parameters["clearance_mm"] == clearance) == isFirst
