"""From a bare CT to flat ribs, and what the panel then offers a reader."""

import numpy as np
import pytest
import slicer
from PyQt5 import QtWidgets

from neural_anatomy.core.volume import Volume
from neural_anatomy.files.volumes import write_volume
from neural_anatomy.scene.models import polyData, writeModel
from neural_anatomy.scene.nodes import FLIP, addNode
from neural_unfolding.scene.targets import addTargets
from neural_unfolding.targets.target import Target
from Testing.host.pythonqt import unwrap
from Testing.neural_unfolding.test_vault import head
from Testing.neural_unfolding.tubes import paint, scan_of
from Testing.slicer_modules import scenes
from Testing.slicer_modules.test_unfolding_panel import FLAT, applied, chosen, shownImage

__all__ = ["applied", "chosen"]
LAPTOP, WIDTH = 800, 440


def press(host, panel, *buttons):
    for button in buttons:
        host.click(button)
        host.settle(panel)


def height(panel):
    return unwrap(panel.widget).layout().totalHeightForWidth(WIDTH)


def test_one_click_finds_the_ribs_and_one_corrects_them(host):
    widget = host.select("NeuralUnfolding")
    panel, ui, logic = widget.panel, widget.panel.ui, widget.logic
    assert ui.readSection.isHidden() and ui.fitSection.isHidden()
    press(host, panel, ui.sampleButton)
    assert "Apply will find and number the ribs" in ui.statusLabel.text
    panel.parameters.update(pixel=1.0)  # which is quicker
    press(host, panel, ui.applyButton)
    assert height(panel) <= LAPTOP and not ui.statusLabel.styleSheet
    for box in unwrap(panel.widget).findChildren(QtWidgets.QDoubleSpinBox):
        assert box.text() != "0.00" or box.minimum() < 0, "0 must not stand for automatic"
    for section in (ui.checkSection, ui.fitSection, ui.advancedSection, ui.curvesSection):
        section.collapsed = False
        host.settle(panel)
        assert height(panel) <= LAPTOP and ui.readSection.collapsed and not section.collapsed
    ui.curvesSection.collapsed = True
    assert not ui.readSection.collapsed

    def names(side):
        return {name for name in logic.workflow.result()["names"] if name.startswith(side)}

    assert names("Left") == {f"Left rib {number}" for number in range(1, 13)}
    press(host, panel, ui.leftHigherButton)
    assert "Left rib 13" in names("Left") and "Right rib 1" in names("Right")
    assert "With no curve: Left rib 1, Right rib 13" in ui.notesLabel.text
    press(host, panel, ui.leftHigherButton)
    assert "would become rib 14" in host.dialogs.pop()
    press(host, panel, ui.leftLowerButton)

    rib = scenes.curvePoints(slicer.util.getNode("Right rib 7"))
    point = rib[len(rib) // 3]
    press(host, panel, ui.removeRibButton)
    host.view(FLAT).click(logic.patientToFlat(point))
    host.settle(panel)
    assert len(names("Right")) == 11 and not names("Right rib 7") and names("Right rib 8")
    press(host, panel, ui.addRibButton)
    host.view("Red").node.JumpSliceByCentering(*point)
    host.view("Red").click(point)
    host.settle(panel)
    assert (
        names("Right rib 7") and logic.workflow.isCurrent() and not slicer.util.getNodes("Clicks*")
    )
    added = scenes.curvePoints(slicer.util.getNode("Right rib 7"))
    assert np.median(np.linalg.norm(added[:, None] - rib, axis=2).min(1)) < 1.5


def test_a_spun_picture_is_pointed_at_and_cut_where_it_shows(host, applied):
    panel, logic, flat = applied.panel, applied.logic, host.view(FLAT)
    controls, front = panel.form.controls, np.array([0, 35.0, 0])
    at = np.add(logic.patientToFlat(front), (0, 4, 0))  # 4 mm above the middle arc
    controls["distortion"].input.checked = True
    controls["spin"].slider.value = 18
    host.settle(panel)
    assert "spun 90" in panel.annotations.content.legend[0][0][0]
    assert flat.logic.GetForegroundLayer().GetVolumeNode() is None, "that is the unspun distortion"
    point = logic.flatToPatient(at)
    assert np.abs(point - front) == pytest.approx((0, 4, 0), abs=1)
    assert scenes.valueAt(shownImage(host), at) == pytest.approx(point @ scenes.SLOPE, abs=3)
    assert logic.patientToFlat(point) == pytest.approx(at, abs=0.1)

    flat.mouse(at)
    sections, view = panel.pointer.sections.shown, host.view("NeuralUnfoldingSections")
    middle = sections.cross_section.positions[80, 80] * FLIP
    assert sections.name == "Arc 2" and middle == pytest.approx(front, abs=0.6)
    before = view.picture()
    host.desktop.openEye(applied.scan)
    host.settle(panel)
    assert before.mean() > 30 and np.array_equal(view.picture(), before)
    controls["sections"].input.checked = False
    assert not view.node.IsMappedInLayout()


def test_marks_are_hidden_with_a_word_and_each_overlay_has_its_own_opacity(host, applied):
    panel, flat, controls = applied.panel, host.view(FLAT), applied.panel.form.controls
    plain, other = flat.picture(), scenes.addRamp("PET")
    other.GetDisplayNode().SetAndObserveColorNodeID("vtkMRMLColorTableNodeRed")
    for node in (other, None):
        applied.ui.otherSelector.setCurrentNode(node)
        host.settle(panel)
        assert np.array_equal(flat.picture()[100:], plain[100:]) == (node is None)
    applied.ui.otherSelector.setCurrentNode(other)
    controls["marks"].input.checked, controls["distortion"].input.checked = False, True
    controls["other_opacity"].input.value, applied.ui.opacitySlider.value = 0.8, 0.1
    host.settle(panel)
    layers = flat.logic.GetSliceCompositeNode()
    assert layers.GetLabelVolumeID() is None and "hidden" in str(panel.annotations.content.legend)
    assert layers.GetForegroundVolumeID() == applied.result.node("Distortion").GetID()
    assert layers.GetNthLayerVolume(3) is applied.result.node("Other")
    assert (layers.GetForegroundOpacity(), layers.GetNthLayerOpacity(3)) == (0.1, 0.8)


def test_a_stenosis_is_listed_and_a_volume_out_of_register_is_said_to_be(host):
    line = np.linspace((-30, 0, 0), (30, 0, 0), 61)
    labels = paint((line[:24], 3), (line[20:41], 1.5), (line[37:], 3), spacing=(0.5,) * 3)
    scan = scan_of(labels, (40, 350, 350))
    widget = host.select("NeuralUnfolding")
    panel, ui = widget.panel, widget.panel.ui
    widget.logic.unfold(scenes.addVolume(scan), addTargets([Target("Artery", line[::10])], "A"))
    press(host, panel, ui.showButton)
    assert not ui.profileSection.isHidden() and ui.profileTable.item(0, 0).text() == "Artery"
    assert float(ui.profileTable.item(0, 3).text()[:-1]) == pytest.approx(50, abs=10)
    unwrap(ui.profileTable).cellClicked.emit(0, 0)
    assert abs(host.crosshair.GetCrosshairRAS()[0]) < 5 and panel.pointer.sections.shown

    moved = scenes.addVolume(scan, "Later")
    moved.SetOrigin(np.add(moved.GetOrigin(), (0, 4, 4)))
    ui.otherSelector.setCurrentNode(moved)
    host.settle(panel)
    assert "register" in ui.statusLabel.text and "register" in str(panel.annotations.content.legend)


def shell():
    """Part of a ball's surface, 4 mm thick."""
    matrix = np.diag([1.5, 1.5, 1.5, 1])
    matrix[:3, 3] = -45
    lps = Volume(np.empty(0), matrix).to_lps(np.moveaxis(np.indices((61,) * 3)[::-1], 0, -1))
    return Volume((np.abs(np.linalg.norm(lps, axis=-1) - 40) < 2) & (lps[..., 1] < -25), matrix)


@pytest.mark.parametrize("isModel", [False, True])
def test_a_plate_is_laid_flat_and_outlasts_saving(host, tmp_path, isModel):
    from neural_anatomy.core.meshes import contour

    widget, plate = host.select("NeuralUnfolding"), shell()
    panel, ui, logic = widget.panel, widget.panel.ui, widget.logic
    ui.volumeSelector.setCurrentNode(scenes.addVolume(plate.with_voxels(plate.voxels * 900.0 - 50)))
    if isModel:
        mesh, node = (
            contour(plate.with_voxels(plate.voxels * 1.0), 0.5),
            addNode("vtkMRMLModelNode", "Plate"),
        )
        writeModel(node, polyData(mesh.vertices, mesh.triangles))
    else:
        node = scenes.addSegmentation({"Plate": plate})[0]
    ui.sourceSelector.setCurrentNode(node)
    host.settle(panel)
    assert ui.statusLabel.text == "Apply will unfold Plate."
    press(host, panel, ui.applyButton)
    assert scenes.valueAt(shownImage(host), logic.patientToFlat((0, 40, 0))) > 700
    assert not panel.parameters.nodes("Targets") and panel.form.controls["spin"].widget.isHidden()
    if isModel:
        node.SetAndObserveTransformNodeID(scenes.addTurn(0, (0, 1, 0)).GetID())
        host.settle(panel)
        assert "out of date" in ui.statusLabel.text
        logic.export(tmp_path / "out")
        logic.applyFit(panel.parameters.node("Volume"), str(tmp_path / "out" / "fit.json"))
        assert logic.workflow.isCurrent() and not panel.parameters.nodes("Targets")
        return
    host.saveAndReload(tmp_path / "scene.mrb")
    host.settle(panel)
    assert "Apply" not in ui.statusLabel.text and logic.workflow.isCurrent()
    panel.form.controls["smoothness"].input.value += 10
    press(host, panel, ui.applyButton)
    assert logic.workflow.isCurrent() and logic.workflow.result()["settings"]["smoothness"] > 3


def test_one_click_lays_a_head_flat_and_a_point_stays_in_its_view(host):
    widget = host.select("NeuralUnfolding")
    panel, ui = widget.panel, widget.panel.ui
    ui.volumeSelector.setCurrentNode(scenes.addVolume(head()))
    host.settle(panel)
    assert "Apply will find the vault" in ui.statusLabel.text
    press(host, panel, ui.applyButton, ui.pointButton)
    assert len(panel.annotations.content.titles) == 5 and height(panel) <= LAPTOP
    mosaic = widget.logic.workflow.mosaic()
    rows, columns = np.multiply(mosaic.tiles[3].raster.shape, mosaic.tiles[3].raster.pixel)
    at = mosaic.toView(3, np.array([[0.2 * columns, 0.4 * rows, 0]]))[0]  # on the side view too
    host.view(FLAT).click(at)
    host.settle(panel)
    assert panel.proxies.labels()[0][1][0] == pytest.approx(at, abs=2)
    assert panel.parameters["preset"] == "skull"
    ui.sourceSelector.setCurrentNode(scenes.addSegmentation({"Plate": shell()})[0])
    assert panel.parameters["preset"] == "none", "it was chosen for the vault alone"


def test_a_scan_that_slicer_misread_from_its_neighbour_is_refused(host, tmp_path):
    ramp = scenes.addRamp()
    volume = Volume(slicer.util.arrayFromVolume(ramp), np.diag([3.0, 3, 3, 1]))
    write_volume(volume.with_voxels(-volume.voxels), tmp_path / "scan.nii")
    write_volume(volume, tmp_path / "scan.nii.gz")
    panel = host.select("NeuralUnfolding").panel
    loaded = host.logics["Volumes"].AddArchetypeVolume(str(tmp_path / "scan.nii.gz"), "CT", 0)
    panel.ui.volumeSelector.setCurrentNode(loaded)
    host.settle(panel)
    assert not panel.ui.applyButton.enabled and "scan.nii" in panel.ui.statusLabel.text


def test_only_the_cause_of_a_failure_is_red(host):
    widget = host.select("NeuralUnfolding")
    panel, ui, logic = widget.panel, widget.panel.ui, widget.logic
    volume, segmentation = logic.loadSample()
    ribs = logic.findCurves(segmentation, ["Right rib 6", "Right rib 7"])
    volume.SetAndObserveTransformNodeID(scenes.addTurn(0, (8, 8, 8)).GetID())
    logic.unfold(volume, ribs)
    host.settle(panel)
    status = ui.statusLabel
    assert status.styleSheet and status.text.startswith("FAILED") and "register" in status.text
    assert "Right rib 6" in ui.warningsLabel.text and height(panel) <= LAPTOP
