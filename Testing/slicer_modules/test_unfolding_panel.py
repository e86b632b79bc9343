from types import SimpleNamespace

import numpy as np
import pytest
import slicer
from PyQt5.QtCore import Qt

from neural_anatomy.core.volume import Volume
from neural_anatomy.scene.nodes import findHelper
from Testing.slicer_modules import scenes

FLAT = "NeuralUnfoldingFlat"


@pytest.fixture
def chosen(host):
    widget = host.select("NeuralUnfolding")
    panel, scan, arcs = widget.panel, scenes.addRamp(), scenes.addArcs()
    host.settle(panel)
    panel.ui.volumeSelector.setCurrentNode(scan)
    panel.ui.targetList.item(0).setCheckState(Qt.Checked)
    host.settle(panel)
    return SimpleNamespace(panel=panel, ui=panel.ui, logic=widget.logic, scan=scan, arcs=arcs)


@pytest.fixture
def applied(host, chosen):
    host.click(chosen.ui.applyButton)
    host.settle(chosen.panel)
    chosen.result = chosen.logic.workflow.result()
    return chosen


def shownImage(host):
    return host.view(FLAT).logic.GetBackgroundLayer().GetVolumeNode()


def uv(logic):
    return np.concatenate(logic.workflow.mosaic().tiles[0].fit.uv)


def test_apply_says_what_is_missing_and_curves_are_ticked_singly_or_by_folder(host):
    panel = host.select("NeuralUnfolding").panel
    ui, controls = panel.ui, panel.form.controls

    def says(words):
        host.settle(panel)
        return not ui.applyButton.enabled and words in ui.applyButton.toolTip

    assert says("Choose a volume") and not ui.cancelButton.isVisibleTo(panel.widget)
    ui.volumeSelector.setCurrentNode(scenes.addRamp())
    arcs, others = scenes.addArcs(), scenes.addArcs("Others")
    assert says("tick curves") and ui.targetList.count == 9
    ui.targetList.item(1).setCheckState(Qt.Checked)
    ui.targetList.item(7).setCheckState(Qt.Checked)
    host.settle(panel)
    assert panel.parameters.nodes("Targets") == [*arcs, others[1]]
    assert ui.targetList.item(5).checkState() == Qt.PartiallyChecked and ui.applyButton.enabled

    assert not controls["image_weight"].input.enabled
    controls["image_loss"].input.currentText = "mask"
    assert says("mask loss") and controls["image_weight"].input.enabled


def test_from_the_sample_to_a_fracture_in_the_scan(host, tmp_path):
    widget = host.select("NeuralUnfolding")
    panel, ui = widget.panel, widget.panel.ui
    ui.sourceSelector.setCurrentNode(widget.logic.loadSample()[1])
    host.click(ui.applyButton)
    host.settle(panel)
    result, flat = widget.logic.workflow.result(), host.view(FLAT)
    assert shownImage(host) is result.node("Image")
    assert host.view("Red").logic.GetBackgroundLayer().GetVolumeNode() is result.node("Input")
    assert "is ready" in ui.statusLabel.text and "CPU" not in ui.statusLabel.text
    table = ui.curveTable.mrmlTableNode()
    assert table.GetNumberOfRows() == 24 and table.GetCellText(4, 0) == "Right rib 5"
    assert float(table.GetCellText(4, 2)) < 1 and abs(float(table.GetCellText(4, 3))) < 2

    rib = scenes.curvePoints(slicer.util.getNode("Right rib 5"))
    points = np.array([widget.logic.patientToFlat(point) for point in rib[5:-5]])
    darkest = np.argmin([scenes.valueAt(result.node("Image"), point) for point in points])
    assert darkest / len(points) == pytest.approx(0.55, abs=0.04)
    assert flat.pixelOf(points[darkest])[0] < 320, "the patient's right is on the screen's left"
    panel.form.controls["distortion"].input.checked, ui.opacitySlider.value = True, 0
    host.settle(panel)
    picture = flat.picture()[::-1].astype(int)
    x, y = flat.pixelOf(points[20])
    between = flat.pixelOf(points[20] + (0, 9, 0))
    assert np.ptp(picture[y, x]) == 0 and picture[y, x, 0] > 20 + picture[between[1], between[0], 0]
    legend = picture[:, -30:].reshape(-1, 3)
    assert (legend[:, 0] - legend[:, 2]).max() > 150 < (legend[:, 2] - legend[:, 0]).max()

    width, height, _depth = flat.node.GetFieldOfView()
    assert width / height == pytest.approx(640 / 480), "pixels are square"

    flat.mouse(points[darkest])
    assert host.crosshair.GetCrosshairRAS() == pytest.approx(rib[5 + darkest], abs=1.2)
    assert host.view("Red").node.GetSliceOffset() == pytest.approx(rib[5 + darkest, 2], abs=1.2)
    assert flat.node.GetSliceOffset() == points[0, 2], "the flat view stays on its image"
    host.view("Red").node.JumpSliceByCentering(*rib[25])
    host.view("Red").mouse(rib[25])
    marker = findHelper("Unfolding pointer")
    assert marker.GetNthControlPointPositionWorld(0) == pytest.approx(points[20], abs=1.2)
    host.view("Red").mouse(rib[25] * [0.6, 0.6, 1])
    assert marker.GetNumberOfControlPoints() == 0

    host.folderToChoose = str(tmp_path)
    host.click(ui.exportButton)
    host.settle(panel)
    assert (tmp_path / "unfolded.nrrd").exists() and "Exported" in ui.statusLabel.text


def test_the_overlay_is_signed_on_a_fixed_scale(host, applied):
    distortion, flat = applied.result.node("Distortion"), host.view(FLAT)
    applied.panel.form.controls["distortion"].input.checked = True
    applied.ui.opacitySlider.value = 1
    host.settle(applied.panel)
    for percent, colour in ((25, (220, 55, 40)), (0, (235, 235, 235)), (-40, (40, 100, 225))):
        slicer.util.arrayFromVolume(distortion)[:] = percent
        slicer.util.arrayFromVolumeModified(distortion)
        assert flat.picture()[240, 320].astype(int) == pytest.approx(colour, abs=4)


@pytest.mark.parametrize(
    ("name", "end"),
    [("target_weight", "minimum"), ("distortion_weight", "maximum"), ("smoothness", "maximum")],
)
def test_a_slider_changes_the_picture_and_brings_it_back(host, applied, name, end):
    slider, logic = applied.panel.form.controls[name].input, applied.logic
    start, before = slider.value, uv(logic)
    grid = np.stack(np.meshgrid(*np.linspace(before.min(0), before.max(0), 9).T), -1).reshape(-1, 2)

    def shown():
        return logic.workflow.mosaic().tiles[0].fit.sheet.points(grid)

    first = shown()
    slider.value = getattr(slider, end)
    host.waitUntil(lambda: shownImage(host) is not applied.result.node("Image"))
    assert shownImage(host).GetName() == "Unfolding draft"
    host.settle(applied.panel)
    assert shownImage(host) is applied.result.node("Image") and logic.workflow.isCurrent()
    moved = np.linalg.norm(shown() - first, axis=1).max()
    assert moved > 0.25 and np.abs(uv(logic) - before).max() < 5
    slider.value = start
    host.settle(applied.panel)
    assert np.linalg.norm(shown() - first, axis=1).mean() < 0.25


def test_the_sheet_follows_a_dragged_control_point(host, applied):
    red, arc, before = host.view("Red"), applied.arcs[1], uv(applied.logic)
    point = np.array(arc.GetNthControlPointPositionWorld(3))
    red.node.JumpSliceByCentering(*point)
    red.picture()
    red.mouse(point)
    red.mouse(point, "LeftButtonPressEvent")
    for step in range(1, 6):
        red.mouse(point + np.array([0, step, 0]))
        slicer.app.processEvents()
    red.mouse(point + np.array([0, 5, 0]), "LeftButtonReleaseEvent")
    host.settle(applied.panel)
    moved, logic = arc.GetNthControlPointPositionWorld(3), applied.logic
    assert moved[1] - point[1] == pytest.approx(5, abs=0.5)
    assert logic.flatToPatient(logic.patientToFlat(moved)) == pytest.approx(moved, abs=0.4)
    assert np.abs(uv(logic).mean(0) - before.mean(0)).max() < 2


def test_the_paper_method_waits_for_apply_shows_drafts_and_takes_new_weights(host, applied):
    controls, panel = applied.panel.form.controls, applied.panel
    controls["method"].input.currentText = "paper"
    controls["pairs"].input.value, controls["steps"].input.value = 200, 150
    host.settle(panel)
    assert "out of date" in applied.ui.statusLabel.text
    host.click(applied.ui.applyButton)
    host.waitUntil(lambda: shownImage(host).GetName() == "Unfolding draft")
    controls["target_weight"].input.value += 20
    host.settle(panel)
    settings = panel.workflow.mosaic().tiles[0].fit.settings
    assert (settings.method, settings.target_weight) == ("paper", 20)


@pytest.fixture
def manyDrafts(monkeypatch):
    """So that a quick fit is still running when its first draft shows."""
    monkeypatch.setattr("neural_unfolding.jobs.fitting.SLICE_SECONDS", 0.002)


def test_cancel_and_errors_leave_the_result_as_it_was(host, applied, manyDrafts):
    image, panel, ui = applied.result.node("Image"), applied.panel, applied.ui
    before, nodes = scenes.pixels(image), scenes.savedNodes()
    panel.form.controls["smoothness"].input.value += 30
    host.waitUntil(lambda: shownImage(host) is not image)
    host.click(ui.cancelButton)
    host.settle(panel)
    assert "out of date" in ui.statusLabel.text

    panel.parameters.update(pixel=0.001)
    host.click(ui.applyButton)
    host.settle(panel)
    assert "larger pixel" in host.dialogs.pop() and "larger pixel" in ui.statusLabel.text
    assert shownImage(host) is image and np.array_equal(scenes.pixels(image), before)
    assert scenes.savedNodes() == nodes


@pytest.mark.parametrize("removed", ["volume", "curves", "scene"])
def test_removing_things_during_a_run_is_harmless(host, chosen, manyDrafts, removed):
    host.click(chosen.ui.applyButton)
    host.waitUntil(lambda: shownImage(host) is not None)
    for node in {"volume": [chosen.scan], "curves": chosen.arcs, "scene": []}[removed]:
        host.scene.RemoveNode(node)
    if removed == "scene":
        host.scene.Clear(0)
    host.settle(chosen.panel)
    assert all("deleted" in dialog for dialog in host.dialogs)
    host.dialogs.clear()
    assert shownImage(host) is None and not slicer.util.getNodes("*unfolded")
    assert not chosen.ui.applyButton.enabled
    chosen.logic.unfold(scenes.addRamp(), scenes.addArcs())
    chosen.logic.show()
    host.settle(chosen.panel)
    assert shownImage(host).GetName().endswith("unfolded")


def test_a_saved_scene_comes_back_with_no_new_fit(host, applied, tmp_path):
    panel, logic = applied.panel, applied.logic
    panel.form.controls["smoothness"].input.value += 20
    applied.ui.opacitySlider.value = 0.7
    host.settle(panel)
    point, before = scenes.curvePoints(applied.arcs[0])[9], scenes.pixels(shownImage(host))
    flat, picture = logic.patientToFlat(point), host.view(FLAT).picture().astype(int)
    host.saveAndReload(tmp_path / "scene.mrb")
    slicer.app.processEvents()
    assert not panel.runner.busy
    host.settle(panel)
    assert logic.workflow.isCurrent() and panel.form.controls["smoothness"].read() == 10
    assert applied.ui.opacitySlider.value == 0.7
    assert np.array_equal(scenes.pixels(shownImage(host)), before)
    assert np.abs(host.view(FLAT).picture() - picture).mean() < 1
    assert logic.patientToFlat(point) == pytest.approx(flat)
    count = len(scenes.savedNodes())
    logic.adjust(pixel=1.0)
    assert len(scenes.savedNodes()) == count, "loaded outputs are not taken for the user's edits"


def test_choosing_a_volume_brings_back_its_own_result(host, applied):
    ui, panel, other = applied.ui, applied.panel, scenes.addRamp("Other")
    ui.volumeSelector.setCurrentNode(other)
    host.settle(panel)
    assert shownImage(host) is None and ui.curveTable.mrmlTableNode() is None
    applied.logic.unfold(other, applied.arcs[:2], smoothness=3.0)
    ui.volumeSelector.setCurrentNode(applied.scan)
    host.settle(panel)
    assert shownImage(host) is applied.result.node("Image") and panel.workflow.isCurrent()


def test_the_mask_loss_and_its_slider_draw_the_sheet_into_a_segment(host, applied):
    voxels = np.zeros((40, 40, 40), bool)
    voxels[26:33, 0:3, 14:26] = True  # 3 mm in front of the sheet, between two arcs
    matrix = np.array([[1.0, 0, 0, -20], [0, 1, 0, -39], [0, 0, 1, -20], [0, 0, 0, 1]])
    organ, panel = Volume(voxels, matrix), applied.panel
    applied.ui.maskSelector.setCurrentNode(scenes.addSegmentation({"Organ": organ})[0])
    panel.form.controls["image_loss"].input.currentText = "mask"
    slider, gaps = panel.form.controls["image_weight"].input, []
    for position in (slider.minimum, slider.maximum):
        slider.value = position
        host.settle(panel)
        assert panel.workflow.isCurrent()
        flat = panel.workflow.mosaic().tiles[0].mapping.to_flat(np.array([0, -38, 9.0]))[0]
        gaps.append(abs(flat[0, 2]))
    assert gaps[1] < gaps[0] - 1
