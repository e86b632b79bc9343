"""Planning a whole operation in the panel: resect, fix, shape and sign off."""

import json

import pytest
import slicer
from PyQt5 import QtWidgets
from scipy.spatial import cKDTree

from neural_anatomy.core.sampling import values_at
from neural_anatomy.scene.nodes import FLIP, findHelper
from skull_rearrange.checks import shape
from skull_rearrange.scene import markups
from Testing.host.pythonqt import unwrap
from Testing.slicer_modules import scenes
from Testing.slicer_modules.heads import AXIS, Head, degreesFromAxis
from Testing.slicer_modules.test_skull import meshOf, readStl
from Testing.slicer_modules.test_unfolding_one_button import LAPTOP, height, press


@pytest.fixture(scope="module")
def head():
    return Head()


def openOn(host, ct):
    """As a user who has loaded a CT, and then opens the module."""
    node = scenes.addVolume(ct, "Head CT")
    host.view("Red").logic.GetSliceCompositeNode().SetBackgroundVolumeID(node.GetID())
    widget = host.select("SkullRearrange")
    host.settle(widget.panel)
    return widget.panel, widget.panel.ui, widget.logic


def clickAt(host, panel, points, finish=False):
    view = host.view("Yellow")
    for point in points:
        view.node.JumpSliceByCentering(*point * FLIP)
        view.click(point * FLIP)
    if finish:
        for event in ("RightButtonPressEvent", "RightButtonReleaseEvent"):
            view.mouse(points[-1] * FLIP, event)
    host.settle(panel)


def choose(host, panel, box, text):
    box.currentText = text
    assert box.currentText == text
    host.settle(panel)


def test_from_a_tumours_ct_to_the_guide_and_the_part(host, head, tmp_path):
    panel, ui, logic = openOn(host, head.withTumour())
    assert "Apply will find each defect" in ui.statusLabel.text and ui.reviewBox.isHidden()
    press(host, panel, ui.outlineButton)
    assert "Right-click" in ui.statusLabel.text and not ui.applyButton.enabled
    assert (
        cKDTree(meshOf(findHelper("Skull as scanned")).vertices).query(head.site + 9 * AXIS)[0] < 2
    )
    clickAt(host, panel, head.ring(25, 8), finish=True)
    choose(host, panel, ui.presetBox, "PEEK, with tabs")
    assert "Apply will resect" in ui.statusLabel.text
    press(host, panel, ui.applyButton)
    assert "Every check passed" in ui.statusLabel.text and not ui.statusLabel.styleSheet
    assert height(panel) <= LAPTOP and findHelper("Skull as scanned") is None
    for box in unwrap(panel.widget).findChildren(QtWidgets.QDoubleSpinBox):
        assert box.text() != "0.00" or box.minimum() < 0, "0 must not stand for none"
    result = logic.workflow.result()
    assert "estimates" in result.node("Sinuses").GetName()
    assert result.node("Sinuses").GetDisplayVisibility()
    choose(host, panel, ui.viewBox, "The cutting guide on the skull")
    shown = {
        role
        for role in ("Guide", "Resected", "Implant1", "Screws")
        if result.node(role).GetDisplayVisibility()
    }
    assert shown == {"Guide", "Resected"}

    panel.form.controls["case_id"].input.text = "T-1"
    panel.form.controls["engrave"].input.checked = True
    host.settle(panel)
    assert "T-1 / LEFT" in ui.notesBox.plainText
    host.folderToChoose = str(out := tmp_path / "out")
    press(host, panel, ui.exportButton)
    assert json.loads((out / "report.json").read_text())["passed"]
    part, guide = (readStl(host, out / f"T-1-{name}-1.stl") for name in ("implant", "guide"))
    assert part.solid_faults() == guide.solid_faults() == 0
    middle = part.vertices[degreesFromAxis(part.vertices) < 3]
    sound = head.points[head.skull.voxels & (head.degrees < 3)]
    assert (middle @ AXIS).max() == pytest.approx((sound @ AXIS).max(), abs=2.5), "it has no lump"
    present = head.skull.with_voxels(head.skull.voxels | head.tumour())
    assert values_at(present, guide.vertices).max() < 0.75
    assert degreesFromAxis(guide.vertices).max() > 25

    # The user's screws outlast saving, until they are proposed again.
    count = result.node("Screws").GetNumberOfControlPoints()
    assert count == len(logic.design().implants[0].part.screws) >= 4
    result.node("Screws").RemoveNthControlPoint(0)
    host.settle(panel)
    host.saveAndReload(tmp_path / "scene.mrb")
    host.settle(panel)
    assert ui.exportButton.enabled and len(logic.design().implants[0].part.screws) == count - 1
    press(host, panel, ui.proposeButton)
    assert len(logic.design().implants[0].part.screws) == count and not ui.proposeButton.enabled

    first, drawn = panel.parameters.node("Skull"), panel.parameters.nodes("Outlines")
    ui.skullSelector.setCurrentNode(scenes.addRamp("Next patient"))
    host.settle(panel)
    assert not panel.parameters.nodes("Outlines") and ui.outlineList.count == 0
    assert (panel.parameters["fixation"], panel.parameters["engrave"]) == ("none", False)
    assert not any(
        n.GetDisplayVisibility() for n in slicer.util.getNodesByClass("vtkMRMLMarkupsNode")
    )
    ui.skullSelector.setCurrentNode(first)
    host.settle(panel)
    assert panel.parameters.nodes("Outlines") == drawn and ui.exportButton.enabled


def test_a_revision_with_a_handle_and_a_failing_screw(host, head):
    panel, ui, logic = openOn(host, head.withSunkenFlap(27))
    press(host, panel, ui.flapButton)
    assert "Click on the flap" in ui.statusLabel.text
    clickAt(host, panel, [head.site - 3 * AXIS])
    (outline,) = panel.parameters.nodes("Outlines")
    degrees = degreesFromAxis(markups.controlPoints([outline]))
    assert degrees.min() > 26.5 and degrees.max() < 33
    assert slicer.util.getNodesByClass("vtkMRMLMarkupsNode") == [outline]
    press(host, panel, ui.applyButton)
    design, model = logic.design(), logic.workflow.result().node("Implant1")

    # While the mouse holds a handle, a sketch follows it and no job runs.
    top, view = (meshOf(model).vertices @ AXIS).max() * AXIS, host.view("Green")
    press(host, panel, ui.handleButton)
    clickAt(host, panel, [top])
    design = logic.design()
    view.node.JumpSliceByCentering(*top * FLIP)
    view.picture()
    for event in ("MouseMoveEvent", "LeftButtonPressEvent"):
        view.mouse(top * FLIP, event)
    view.mouse((top + 4 * AXIS) * FLIP)
    host.settle(panel)
    (draft,), raised = panel.drafts.nodes, top @ AXIS + 4
    sketch = meshOf(draft).vertices
    assert (sketch @ AXIS).max() == pytest.approx(raised, abs=0.7) and logic.design() is design
    view.mouse((top + 4 * AXIS) * FLIP, "LeftButtonReleaseEvent")
    host.settle(panel)
    assert not panel.drafts.nodes and "Handle 1 raised" in ui.notesBox.plainText
    assert (meshOf(model).vertices @ AXIS).max() == pytest.approx((sketch @ AXIS).max(), abs=0.3)

    # Screws that are too long fail, and the failed row leads to one.
    choose(host, panel, ui.presetBox, "Titanium onlay")
    screws = logic.workflow.result().node("Screws")
    screws.RemoveNthControlPoint(0)
    panel.form.controls["screw_length_mm"].input.value = 10
    host.settle(panel)
    assert ui.statusLabel.text.startswith("FAILED") and ui.statusLabel.styleSheet
    assert height(panel) <= LAPTOP
    index, row = next(
        (n, row) for n, row in enumerate(panel.review.checks.rows) if "screw's tip" in row.cells[1]
    )
    assert ui.checkTable.item(index, 0).text() == "✗" and row.check.value < row.check.limit
    unwrap(ui.checkTable).cellClicked.emit(index, 1)
    assert host.view("Red").node.GetSliceOffset() == pytest.approx(row.check.place[2], abs=0.01)


def test_a_painted_lesion_an_earlier_scan_and_a_shunt(host, head, monkeypatch):
    monkeypatch.setattr(shape, "MAX_UNCERTAINTY_MM", 0.1)
    panel, ui, logic = openOn(host, head.withTumour())
    painted = head.skull.with_voxels(head.tumour())
    ui.lesionSelector.setCurrentNode(scenes.addSegmentation({"Tumour": painted})[0])
    panel.form.controls["margin_mm"].input.value = 8
    press(host, panel, ui.applyButton)
    assert "Take the contour from a scan" in ui.statusLabel.text and ui.statusLabel.styleSheet
    assert panel.review.checks.rows[1].check.name == "uncertainty_mm" and height(panel) <= LAPTOP
    choose(host, panel, panel.form.controls["contour_source"].input, "The earlier scan")
    assert "Choose the earlier scan" in ui.statusLabel.text and not ui.applyButton.enabled
    ui.earlierSelector.setCurrentNode(
        earlier := scenes.addVolume(head.asCT(head.skull.voxels), "Before")
    )
    earlier.SetAndObserveTransformNodeID(scenes.addTurn(10).GetID())
    host.settle(panel)
    assert "will follow the earlier scan" in ui.statusLabel.text
    press(host, panel, ui.applyButton)
    assert not host.dialogs and "The contour follows the earlier scan" in ui.notesBox.plainText
    assert "Every check passed" in ui.statusLabel.text
    choose(host, panel, ui.colourBox, "Outside our estimate by")
    (resection,) = logic.design().repair.set_aside.resections
    assert 7 < resection.cut.inside_mm(painted.centres(painted.voxels)).min() < 13

    model = logic.workflow.result().node("Implant1")
    shunt = head.ring(19, 12)[:3]
    press(host, panel, ui.keepAwayButton)
    clickAt(host, panel, shunt, finish=True)
    assert cKDTree(meshOf(model).vertices).query(shunt)[0].min() > 2.5
    assert height(panel) <= LAPTOP
    panel.form.controls["margin_mm"].input.value = 12
    host.settle(panel)
    assert "Apply will resect" in ui.statusLabel.text and not ui.exportButton.enabled
