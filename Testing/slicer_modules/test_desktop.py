"""The modules beside what the desktop application does by itself."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
import slicer
import torch
from PyQt5 import QtWidgets

from neural_anatomy.scene.nodes import childItems
from Testing.host.pythonqt import unwrap
from Testing.released.test_stored import FOLDER
from Testing.slicer_modules import scenes
from Testing.slicer_modules.test_unfolding_panel import FLAT, applied, chosen, shownImage

__all__ = ["applied", "chosen"]


def lettersDrawn(host, monkeypatch, panel):
    """The x of each direction's letter in the flat view."""
    from neural_anatomy.files import drawing

    drawn = {}
    monkeypatch.setattr(drawing, "draw_text", lambda _p, xy, text, **_: drawn.update({text: xy[0]}))
    panel.annotations.labels.clear()
    panel.refreshSoon()
    host.settle(panel)
    return drawn


@pytest.mark.parametrize("isFlipped", [False, True])
def test_r_stands_on_the_right_side_whatever_the_views_prefer(host, chosen, monkeypatch, isFlipped):
    host.desktop.setRightIsScreenLeft(False)
    try:
        host.click(chosen.ui.applyButton)
        host.settle(chosen.panel)
    finally:
        host.desktop.setRightIsScreenLeft(True)
    flat, arc = host.view(FLAT), scenes.curvePoints(chosen.arcs[1])
    if isFlipped:  # as Reformat does
        toRAS = flat.node.GetSliceToRAS()
        toRAS.SetElement(0, 0, -toRAS.GetElement(0, 0))
        flat.node.UpdateMatrices()
    letters = lettersDrawn(host, monkeypatch, chosen.panel)
    left, right = (
        flat.pixelOf(chosen.logic.patientToFlat(p))[0] for p in arc[arc[:, 0].argsort()[[0, -1]]]
    )
    order = [letters["R"], right, left, letters["L"]]
    assert order == sorted(order, reverse=isFlipped)


def test_the_flat_view_comes_back_after_other_modules_move_every_view(host, applied):
    flat, desktop = host.view(FLAT), host.desktop
    flat.node.SetFieldOfView(80, 60, 1)
    flat.node.JumpSliceByCentering(*np.add(applied.logic.patientToFlat((0, 35, 0)), (7, 3, 0)))
    host.settle(applied.panel)
    before = flat.picture()
    for disturb in (
        lambda: desktop.openEye(applied.scan),
        lambda: desktop.jumpToControlPoint(applied.arcs[0], 1, centred=True),
        lambda: desktop.jumpToControlPoint(applied.arcs[0], 2, centred=False),
        flat.node.SetOrientationToSagittal,
    ):
        disturb()
        host.settle(applied.panel)
        assert np.array_equal(flat.picture(), before)


def test_a_scene_loaded_over_another_keeps_its_choices_and_leaves_no_litter(
    host, applied, tmp_path
):
    from Testing.slicer_modules.test_unfolding_reading import block

    ui, panel = applied.ui, applied.panel
    ui.overlaySelector.setCurrentNode(
        scenes.addSegmentation({"A": block((0, -38, 0), (5,) * 3)})[0]
    )
    host.settle(panel)
    group = host.view(FLAT).node.GetViewGroup()
    assert host.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    host.scene.Clear(0)
    ui.volumeSelector.setCurrentNode(scenes.addRamp("Open already"))
    host.settle(panel)
    host.loadScene(tmp_path / "scene.mrb")
    host.settle(panel)
    assert ui.volumeSelector.currentNode().GetName() == "Scan" and panel.workflow.isCurrent()
    assert ui.overlaySelector.currentNode() and shownImage(host).GetName() == "Scan unfolded"
    assert host.view(FLAT).node.GetViewGroup() == group
    hierarchy = host.scene.GetSubjectHierarchyNode()
    names = map(hierarchy.GetItemName, childItems(hierarchy.GetSceneItemID()))
    assert list(names).count("Unfolding segments") == 1


@pytest.mark.parametrize("name", ["unfolding.mrb", "implants.mrb"])
def test_a_released_scene_loses_its_huge_tooltip_with_no_panel_open(host, name):
    host.loadScene(FOLDER / name)
    with pytest.raises(AssertionError, match="tooltip"):
        host.desktop.hoverOverEachNode()
    slicer.app.processEvents()
    host.desktop.hoverOverEachNode()


def test_both_panels_wait_while_torch_is_installed(host, chosen, monkeypatch):
    panels, seen = [chosen.panel, host.select("SkullRearrange").panel], []

    def installTorch(**_options):
        chosen.panel.refreshSoon()
        slicer.app.processEvents()
        seen.extend((p.ui.applyButton.enabled, p.ui.statusLabel.text[:18]) for p in panels)
        sys.modules["torch"] = torch
        return torch

    logic = SimpleNamespace(installTorch=installTorch)
    for name, value in {"method": "paper", "steps": 2, "pairs": 100, "second_sheet": False}.items():
        chosen.panel.parameters[name] = value
    monkeypatch.setitem(sys.modules, "torch", None)
    utilities = SimpleNamespace(PyTorchUtilsLogic=lambda: logic)
    monkeypatch.setitem(sys.modules, "PyTorchUtils", utilities)
    host.click(chosen.ui.applyButton)
    host.settle(chosen.panel)
    assert seen == [(False, "Installing PyTorch")] * 2
    assert chosen.logic.workflow.result() and all(panel.widget.enabled for panel in panels)


@pytest.mark.parametrize("module", ["NeuralUnfolding", "SkullRearrange"])
def test_a_click_in_a_groove_is_a_small_step_and_a_drag_can_reach_zero(host, module):
    panel = host.select(module).panel
    for name, control in panel.form.controls.items():
        if (slider := unwrap(control.widget).findChild(QtWidgets.QSlider)) is None:
            continue
        unwrap(control.widget).show()
        assert slider.pageStep() <= (slider.maximum() - slider.minimum()) / 5, name
        low, high = panel.parameters.fields[name].metadata["limits"]
        if low <= 0 and isinstance(control.input.value, float):
            control.input.value = 0.71 * high - 0.01
            slider.setValue(0)
            assert panel.parameters[name] == 0, name


def test_segment_editor_starts_on_the_scan(host, applied):
    editor = host.desktop.openSegmentEditor()
    assert editor.GetSourceVolumeNode() is shownImage(host)
    host.settle(applied.panel)
    segmentation = editor.GetSegmentationNode()
    role = segmentation.GetReferenceImageGeometryReferenceRole()
    assert editor.GetSourceVolumeNode() is segmentation.GetNodeReference(role) is applied.scan


def test_the_3d_view_on_screen_is_the_one_that_turns(host):
    from neural_anatomy.panel.views import lookAt

    layouts = slicer.vtkMRMLLayoutNode
    for layout in (layouts.SlicerLayoutDual3DView, layouts.SlicerLayoutFourUpView):
        host.layouts.setLayout(layout)
    lookAt([(0, 0, 0), (2, 4, 6)], np.array([0, -1.0, 0]))
    assert host.view("3D").canvas.renderer.GetActiveCamera().GetFocalPoint() == (-1, -2, 3)


def test_a_panel_that_reload_replaced_changes_nothing(host, chosen):
    host.unload("NeuralUnfolding")
    panel, other = host.select("NeuralUnfolding").panel, scenes.addRamp("Other")
    panel.ui.volumeSelector.setCurrentNode(other)
    host.scene.RemoveNode(chosen.scan)
    host.settle(panel)
    assert (
        panel.parameters.node("Volume") is other
        and chosen.ui.volumeSelector.currentNode() is not other
    )


def test_a_self_test_puts_the_choices_back(host, applied):
    parameters = applied.panel.parameters
    parameters.update(depth=3.0)
    with parameters.borrowed():
        assert parameters["depth"] == 0 and not parameters.nodes("Targets")
        applied.logic.unfold(scenes.addRamp("Test"), scenes.addArcs(), pixel=2.0)
    host.settle(applied.panel)
    assert (parameters["depth"], parameters["pixel"]) == (
        3,
        0,
    ) and applied.logic.workflow.isCurrent()
    assert (
        shownImage(host) is applied.result.node("Image") and applied.arcs[0].GetDisplayVisibility()
    )
