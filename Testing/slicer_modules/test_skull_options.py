"""The panel's options, and what it shows of the checks."""

import json

import numpy as np
import pytest
import slicer
from PyQt5.QtCore import Qt
from scipy import ndimage
from vtk.util.numpy_support import vtk_to_numpy

from neural_anatomy.core.sampling import downsampled
from neural_anatomy.errors import InputError
from neural_anatomy.scene.images import localSegment
from neural_anatomy.scene.nodes import FLIP
from skull_rearrange.api import save
from skull_rearrange.completion import complete
from skull_rearrange.completion.sample import whole_sample_skull, without_flap
from skull_rearrange.completion.weights import shipped_weights
from skull_rearrange.files.colour_maps import colour_maps
from Testing.host.pythonqt import unwrap
from Testing.slicer_modules import scenes
from Testing.slicer_modules.test_released_scenes import openScene
from Testing.slicer_modules.test_skull import meshOf

FLAP, BURR = (0.8, 0.15, 0.6), (-0.6, 0.2, 0.8)


def coarse(*flaps):
    skull = whole_sample_skull()
    for direction, degrees in flaps:
        skull = without_flap(skull, direction, degrees)
    shares = downsampled(skull, 1.4)
    return shares.with_voxels(shares.voxels > 0.5)


def applyTo(host, skull):
    widget = host.select("SkullRearrange")
    widget.panel.ui.skullSelector.setCurrentNode(scenes.addVolume(skull, "Skull"))
    host.click(widget.panel.ui.applyButton)
    host.settle(widget.panel)
    return widget.panel, widget.panel.ui, widget.logic


def rows(listWidget):
    return [listWidget.item(row).text() for row in range(listWidget.count)]


def cells(table, column):
    return [table.item(row, column).text() for row in range(table.rowCount)]


def coloursOf(node):
    assert node.GetDisplayNode().GetScalarVisibility()
    return vtk_to_numpy(node.GetPolyData().GetPointData().GetArray("Colours"))


def legendOf(result):
    return slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(result.node("Legend"))


def test_options_maps_and_views(host, tmp_path):
    skull = coarse((FLAP, 22), (BURR, 5.5))
    panel, ui, logic = applyTo(host, skull)
    result, repair = logic.workflow.result(), logic.design().repair
    model, (implant,) = result.node("Implant1"), logic.design().implants
    assert cells(ui.checkTable, 0) == ["", *"✓" * len(implant.checks)]
    gap = cells(ui.checkTable, 1).index("Gap along 95% of the rim")
    assert cells(ui.checkTable, 3)[gap] == "≤ 1.5"
    shown = float(cells(ui.checkTable, 2)[gap].removesuffix(" mm"))
    assert 0 <= shown - implant.checks[gap - 1].value < 0.01
    arrow = meshOf(result.node("WayIn")).vertices - meshOf(model).vertices.mean(0)
    assert np.ptp(arrow @ implant.part.outward) == pytest.approx(30, abs=0.1)
    assert (arrow @ implant.part.outward).min() > 0

    # A new shape shows before its checks, and Cancel brings the checked one back.
    panel.form.controls["hole_mm"].tick.checked = True
    host.waitUntil(lambda: "not checked" in cells(ui.checkTable, 1)[0])
    (draft,) = panel.drafts.nodes
    assert meshOf(draft).volume_mm3() < meshOf(model).volume_mm3()
    assert not (model.GetDisplayVisibility() or ui.exportButton.enabled or draft.GetSaveWithScene())
    assert "not checked yet" in rows(ui.defectList)[0]
    host.click(ui.cancelButton)
    host.settle(panel)
    assert model.GetDisplayVisibility() and not host.scene.IsNodePresent(draft)
    assert logic.design().implants == (implant,) and "out of date" in ui.statusLabel.text
    panel.form.controls["hole_mm"].tick.checked = False
    host.settle(panel)
    assert ui.exportButton.enabled and logic.design().implants == (implant,)

    # A curve, clicked in a slice view, trims the part once it is finished.
    vertices, view = meshOf(model).vertices, host.view("Yellow")
    top = vertices[vertices[:, 2].argmax()]
    host.click(ui.trimButton)
    view.node.JumpSliceByCentering(*top * FLIP)
    for offset in ((0, 14, 14), (0, 14, -8), (0, -14, -8), (0, -14, 14)):
        view.click((top + offset) * FLIP)
    host.settle(panel)
    assert "Right-click" in ui.statusLabel.text and not logic.design().trims
    for event in ("RightButtonPressEvent", "RightButtonReleaseEvent"):
        view.mouse(top * FLIP, event)
    host.settle(panel)
    assert np.linalg.norm(meshOf(model).vertices - top, axis=1).min() > 4
    assert rows(ui.curveList) == ["Trim along 'Trim'"] and ui.exportButton.enabled

    # A CT in which 8 mm of tissue covers the whole skull.
    whole = coarse()
    outside_mm = ndimage.distance_transform_edt(~whole.voxels, whole.spacing[::-1])
    units = np.where(skull.voxels, 900, np.where(outside_mm < 8, 40, -1000)).astype(np.int16)
    ui.ctSelector.setCurrentNode(scenes.addVolume(skull.with_voxels(units), "CT"))
    host.settle(panel)
    assert logic.design().repair is repair, "no option completes the skull again"
    (implant,) = logic.design().implants
    assert np.nanmedian(implant.measures["soft_tissue"]) == pytest.approx(7.5, abs=2)
    maps = colour_maps(logic.design(), implant)
    assert len(maps) >= 10
    for found in maps.values():
        ui.colourBox.currentText = found.title
        assert np.array_equal(coloursOf(model), found.rgb())
        assert found.title in legendOf(result).GetTitleText().replace("\n", " ")
        assert result.node("Legend").GetDisplayNode().GetScalarRange() == found.limits
    step = cells(ui.checkTable, 1).index("Step along 95% of the rim")
    unwrap(ui.checkTable).cellClicked.emit(step, 1)
    host.settle(panel)
    assert ui.colourBox.currentText == "Step at the rim"

    assert "small gap 1" in rows(ui.defectList)[1] and list(logic.smallGaps()) == [1]
    lost = localSegment(result.node("MissingBone"), "MissingBone").voxels.sum()
    ui.defectList.item(1).setCheckState(Qt.Checked)
    host.settle(panel)
    plug = meshOf(result.node("Implant2")).vertices.mean(0)
    assert plug @ BURR / np.linalg.norm(plug) / np.linalg.norm(BURR) > 0.999
    assert localSegment(result.node("MissingBone"), "MissingBone").voxels.sum() > lost
    assert not logic.smallGaps() and "implant 2" in rows(ui.defectList)[1]

    ui.viewBox.currentText = "The completed skull"
    host.settle(panel)
    completed = slicer.util.arrayFromVolume(result.node("Completed")) > 0
    assert completed[skull.voxels].all() and completed[whole.voxels & ~skull.voxels].mean() > 0.7
    assert result.node("CompletedModel").GetDisplayVisibility() and not model.GetDisplayVisibility()
    logic.setView("undercut")
    assert result.node("Undercut").GetDisplayVisibility() and model.GetDisplayVisibility()
    assert not result.node("Bone").GetDisplayVisibility()

    colours = coloursOf(model).copy()
    host.saveAndReload(tmp_path / "scene.mrb")
    host.settle(panel)
    result = logic.workflow.result()
    assert ui.exportButton.enabled and not result.isEdited("Implant1")
    assert np.array_equal(coloursOf(result.node("Implant1")), colours)
    assert legendOf(result).GetVisibility() and ui.colourBox.currentText == "Step at the rim"
    logic.colourBy("")
    assert not legendOf(result).GetVisibility()
    logic.leaveOut(2)
    report = logic.export(tmp_path / "out", mould=True, bone_print=True)
    assert len(report["implants"][0]["extras"]) == 3 and len(report["small_gaps"]) == 1
    assert report["settings"]["trim_curves"] == 1 and report["settings"]["refine"] == "learned"
    assert report["provenance"]["inputs"].keys() == {"skull", "ct", "trims"}
    assert report["provenance"]["edits"] == ["Small gap 1 was filled.", "Defect 2 was left out."]

    ui.skullSelector.setCurrentNode(scenes.addVolume(skull, "Another patient"))
    assert not panel.parameters.nodes("Trims") and not panel.parameters.node("CT")
    ui.skullSelector.setCurrentNode(result.node("Input"))
    host.settle(panel)
    assert ui.exportButton.enabled and ui.ctSelector.currentNode().GetName() == "CT"


def test_the_advanced_choices(host, tmp_path, monkeypatch):
    runs, real = [], complete.complete_skull
    monkeypatch.setattr(complete, "complete_skull", lambda *given: runs.append(1) or real(*given))
    panel, ui, logic = applyTo(host, coarse(((0.4, -0.9, -0.05), 20)))

    assert ui.templateSelector.isHidden()
    learned = logic.design().repair.missing_bone.voxels
    panel.form.controls["refine"].input.currentText = "hash"
    ui.templateSelector.setCurrentNode(scenes.addVolume(coarse(), "Template"))
    host.click(ui.applyButton)
    host.settle(panel)
    assert len(runs) == 1, "refining in another way needs no new completion"
    assert (logic.design().repair.missing_bone.voxels != learned).any()
    logic.setTemplate(None)
    assert logic.workflow.staleStage() == "repair"

    host.fileToChoose = str(tmp_path / "private-name.npz")
    np.savez(host.fileToChoose, other=[1])
    host.click(ui.weightsButton)
    assert "weights" in host.dialogs.pop() and not logic.workflow.weightsPath()
    np.savez(host.fileToChoose, **shipped_weights())
    host.click(ui.weightsButton)
    logic.rebuild(refine="spline")
    assert len(runs) == 2
    (tmp_path / "private-name.npz").unlink()
    logic.rebuild(clearance_mm=0.6)  # reshaping needs no weights
    report = logic.export(tmp_path / "out")
    assert report["settings"]["weights"] == "the user's" and "private" not in json.dumps(report)
    logic.setWeights("")
    with pytest.raises(InputError, match="out of date"):
        logic.rebuild(fillGaps=[1])


def test_a_released_scene_is_reshaped_from_its_own_repair_and_keeps_its_provenance(host, tmp_path):
    logic = openScene(host, "SkullRearrange")
    repair = logic.design().repair
    logic.rebuild(clearance_mm=1.0)
    assert logic.design().repair is repair
    host.saveAndReload(tmp_path / "scene.mrb")
    report = logic.export(tmp_path / "out")
    assert (report["settings"]["refine"], report["settings"]["clearance_mm"]) == ("learned", 1.0)
    assert "skull" in report["provenance"]["inputs"]


def test_a_released_design_gets_todays_checks_on_export(host, tmp_path):
    logic = openScene(host, "SkullRearrange")
    stored = logic.design()
    reports = logic.export(tmp_path / "panel"), save(stored, tmp_path / "library")
    today = [check.name for check in logic.design().implants[0].checks]
    assert set(today) - {check.name for check in stored.implants[0].checks}
    for report in reports:
        assert [check["name"] for check in report["implants"][0]["checks"]] == today


def test_a_part_that_is_left_out_takes_its_screws_and_its_joined_defects_along(host, tmp_path):
    logic = host.logic("SkullRearrange")
    skull = coarse(((0.38, 0, 1), 14), ((-0.38, 0, 1), 13), ((0.9, 0.4, 0.4), 12))
    result = logic.designImplants(scenes.addVolume(skull), fixation="tabs", bridge_mm=25)
    joined, single = sorted(logic.design().implants, key=lambda one: -len(one.closes))
    assert len(joined.closes) == 2
    result.node("Screws").RemoveNthControlPoint(0)
    logic.rebuild()
    logic.leaveOut(joined.closes[1])
    assert result["leftOut"] == list(joined.closes)
    report = logic.export(tmp_path, mould=True)
    assert len(report["defects"]) == len(report["implants"]) == 1
    logic.leaveOut(single.number)
    assert [one.closes for one in logic.workflow.chosenDesign().implants] == [(1, 2)]
