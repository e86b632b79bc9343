"""Nothing that was chosen or made for one scan is used for another, or shown on it."""

import slicer
from PyQt5.QtCore import Qt

from Testing.released.test_stored import FOLDER
from Testing.slicer_modules import scenes
from Testing.slicer_modules.test_unfolding_panel import FLAT, applied, chosen
from Testing.slicer_modules.test_unfolding_reading import tubes

__all__ = ["applied", "chosen"]


def visible():
    nodes = slicer.util.getNodesByClass("vtkMRMLDisplayableNode")
    return {
        node.GetName()
        for node in nodes
        if node.GetSaveWithScene()
        and not (node.IsA("vtkMRMLVolumeNode") or node.GetHideFromEditors())
        if any(
            node.GetNthDisplayNode(n).GetVisibility() for n in range(node.GetNumberOfDisplayNodes())
        )
    }


def test_the_next_scan_starts_afresh_and_the_first_comes_back(host, applied):
    ui, panel, parameters = applied.ui, applied.panel, applied.panel.parameters
    host.click(ui.pointButton)
    host.view(FLAT).click(applied.logic.patientToFlat((0, 35, 0)))
    parameters.update(depth=3.0)
    applied.arcs[0].SetDisplayVisibility(False)
    host.settle(panel)
    before = visible()
    assert before == {"Arc 2", "Arc 3", "Point", "Scan sheet"}

    ui.volumeSelector.setCurrentNode(scenes.addRamp("B"))
    host.settle(panel)
    assert not (visible() or parameters.nodes("Targets") or parameters["depth"])
    ui.sourceSelector.setCurrentNode(scenes.addSegmentation(tubes()[1], "B's labels")[0])
    host.click(ui.applyButton)
    host.settle(panel)
    assert panel.workflow.result()["names"] == ["A", "B"] and not panel.proxies.shown

    ui.volumeSelector.setCurrentNode(applied.scan)
    host.settle(panel)
    assert visible() == before and parameters["depth"] == 3 and panel.workflow.isCurrent()


def test_other_labels_untick_the_curves_and_ticked_curves_show_again(host, applied):
    ui, panel = applied.ui, applied.panel
    ui.sourceSelector.setCurrentNode(scenes.addSegmentation(tubes()[1])[0])
    assert not panel.parameters.nodes("Targets")
    ui.volumeSelector.setCurrentNode(scenes.addRamp("Follow-up"))
    host.settle(panel)
    ui.targetList.item(1).setCheckState(Qt.Checked)
    host.select("NeuralUnfolding")
    assert visible() == {"Arc 1"}


def test_deleting_a_scan_chooses_no_neighbour_and_drops_its_choices(host, applied):
    other = scenes.addRamp("B")
    host.scene.RemoveNode(applied.scan)
    host.settle(applied.panel)
    assert applied.ui.volumeSelector.currentNode() is None
    applied.ui.volumeSelector.setCurrentNode(other)
    assert not (applied.panel.parameters.nodes("Targets") or visible())


def test_a_script_that_traces_on_the_next_scan_gets_none_of_the_last_curves(host):
    logic = host.logic("NeuralUnfolding")
    logic.unfold(scan := scenes.addRamp(), scenes.addArcs(), pixel=1.0)
    host.scene.RemoveNode(scan)
    logic.workflow.chooseVolume(scenes.addRamp("B"))
    assert (
        not logic.workflow.parameters.nodes("Targets") and logic.workflow.parameters["pixel"] == 1
    )


def test_an_implant_is_not_shown_on_a_patient_chosen_in_the_other_panel(host):
    host.loadScene(FOLDER / "implants.mrb")
    host.settle(skull := host.select("SkullRearrange").panel)
    first, before = skull.ui.skullSelector.currentNode(), visible()
    assert any("implant" in name for name in before)
    host.select("NeuralUnfolding").panel.ui.volumeSelector.setCurrentNode(scenes.addRamp("B"))
    assert not {name for name in visible() if "implant" in name or "bone" in name}
    host.settle(host.select("SkullRearrange").panel)
    assert visible() == before
    assert first.GetID() in (
        (layers := host.view("Red").logic.GetSliceCompositeNode()).GetBackgroundVolumeID(),
        layers.GetLabelVolumeID(),
    )


def test_pointing_at_the_flat_image_never_moves_through_another_patients_slices(host, applied):
    host.desktop.openEye(scenes.addRamp("Just loaded"))
    host.settle(applied.panel)
    host.view(FLAT).mouse(applied.logic.patientToFlat((0, 35, 0)))
    assert host.view("Red").logic.GetBackgroundLayer().GetVolumeNode() is applied.scan
