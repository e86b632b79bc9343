"""Each figure runs from a click or a changed control until the panel is idle, in the test host."""

from importlib import import_module
from typing import Any

from PyQt5.QtCore import Qt

from Benchmarks.features.measuring import start, timed
from Testing.host.application import Host
from Testing.host.packaging import FOLDERS


class User:
    def __init__(self, module: str) -> None:
        self.host = Host()
        self.host.catchErrors()
        self.host.folderToChoose = "out"
        with timed("Start"):
            self.host.load(FOLDERS)
        with timed("Open the panel"):
            widget = self.host.select(module)
            self.panel, self.logic = widget.panel, widget.logic
            self.settle()
        if module == "SkullRearrange":
            with timed("Load torch"):
                import_module("torch")

    def settle(self) -> None:
        self.host.settle(self.panel)
        assert not self.host.dialogs, self.host.dialogs

    def add(self, path: str, kind: str = "Scalar") -> Any:
        from neural_anatomy.files.volumes import read_scan
        from Testing.slicer_modules.scenes import addVolume

        return addVolume(read_scan(path), path, f"vtkMRML{kind}VolumeNode")

    def open(self, selector: Any, path: str, kind: str = "Scalar") -> Any:
        """Close the scene, and choose the image in a file."""
        self.host.scene.Clear(0)
        selector.setCurrentNode(node := self.add(path, kind))
        return node

    def click(self, name: str, button: Any) -> None:
        self.settle()
        with timed(name):
            self.host.click(button)
            self.settle()

    def slide(self, name: str, setting: str, value: float) -> None:
        self.settle()
        with timed(name):
            self.panel.form.controls[setting].input.value = value
            self.settle()


def unfolding(size: str, every_row: bool) -> None:
    user = User("NeuralUnfolding")
    from neural_unfolding import api
    from neural_unfolding.scene.targets import addTargets

    ui, logic = user.panel.ui, user.logic
    ct = user.open(ui.volumeSelector, "ct.nrrd")
    logic.workflow.update(structure="bone")
    logic.finder.chooseSource(user.add("ribs.nrrd", "LabelMap"), ())
    user.click("Find curves in segments", ui.findButton)
    ui.targetList.item(0).setCheckState(Qt.Checked)
    user.click("Unfold curves", ui.applyButton)
    user.slide("Move a weight's slider", "distortion_weight", 2)
    user.slide("Step through the depth", "depth", 1)
    user.slide("Show a 10 mm slab", "slab", 10)
    clicks = api.read_markups("clicks.mrk.json")[0].points * (-1, -1, 1)
    with timed("Show the sections at a point"):
        user.panel.pointer.goTo(clicks[1])
    assert user.panel.pointer.sections.shown
    with timed("Map a point to the flat image"):
        logic.patientToFlat(clicks[1])
    user.click("Export", ui.exportButton)
    user.panel.form.controls["slab"].input.value = 0
    user.slide("Spin", "spin", 45)
    with timed("Trace clicks"):
        logic.trace(ct, clicks)
    if not every_row:
        return

    user.open(ui.volumeSelector, "ct.nrrd")
    user.click("Find and unfold ribs in a bare CT", ui.applyButton)
    assert logic.ribs.ribs()
    user.open(ui.volumeSelector, "head.nrrd")
    user.click("Find and unfold the vault in a bare CT", ui.applyButton)
    ui.sourceSelector.setCurrentNode(user.add("plate.nrrd", "LabelMap"))
    user.click("Unfold a plate", ui.applyButton)
    head = user.open(ui.volumeSelector, "head.nrrd")
    logic.workflow.choose(head, addTargets(api.read_targets("arteries.mrk.json"), "Arteries"))
    user.click("Unfold vessels, with profiles", ui.applyButton)
    assert logic.viewing.profiles()


def skull(size: str, every_row: bool) -> None:
    user = User("SkullRearrange")
    from Benchmarks.features.heads import middle_of
    from neural_anatomy.files.markups import parse_file, stored_markups
    from neural_anatomy.scene.nodes import FLIP
    from skull_rearrange.part_settings import FIXATIONS
    from skull_rearrange.scene import markups

    ui, logic = user.panel.ui, user.logic
    user.open(ui.skullSelector, "skull.nrrd", "LabelMap")
    user.click("Design implants", ui.applyButton)
    user.slide("Change the clearance", "clearance_mm", 0.8)
    user.click("Export", ui.exportButton)

    top, outward = middle_of(logic.design().implants[0].part.mesh)
    markups.setPoints(handles := markups.addMarkup(markups.HANDLES), top[None])
    logic.setHandles(handles)
    user.host.click(ui.applyButton)
    user.settle()
    view, raised = user.host.view("Green"), (top + 3 * outward) * FLIP
    view.node.JumpSliceByCentering(*top * FLIP)
    view.picture()
    for event in ("MouseMoveEvent", "LeftButtonPressEvent"):
        view.mouse(top * FLIP, event)
    with timed("Drag a handle, until its sketch shows"):
        view.mouse(raised)
        user.settle()
    assert user.panel.drafts.nodes
    with timed("Move a handle"):
        view.mouse(raised, "LeftButtonReleaseEvent")
        user.settle()
    for name, fixation in (("Add tabs", "tabs"), ("Make an onlay", "onlay")):
        with timed(name):
            user.panel.form.controls["fixation"].input.currentIndex = FIXATIONS.index(fixation)
            user.settle()
        assert logic.design().settings.fixation == fixation
    if not every_row:
        return

    user.open(ui.skullSelector, "ct.nrrd")
    user.click("Design from a CT: healed rim, metal", ui.applyButton)
    user.open(ui.skullSelector, "tumour.nrrd")
    (outline,) = parse_file("outline.mrk.json", stored_markups)
    markups.setPoints(cut := markups.addMarkup(markups.OUTLINE), outline.points)
    logic.setOutlines([cut])
    user.click("Resect, with a guide", ui.applyButton)
    assert logic.design().guides


if __name__ == "__main__":
    start(unfolding=unfolding, skull=skull)
