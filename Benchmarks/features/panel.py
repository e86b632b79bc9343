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
        with timed("Load torch"):
            import_module("torch")

    def settle(self) -> None:
        self.host.settle(self.panel)
        assert not self.host.dialogs, self.host.dialogs

    def add(self, path: str, kind: str = "Scalar") -> Any:
        from neural_anatomy.files.volumes import read_scan
        from Testing.slicer_modules.scenes import addVolume

        return addVolume(read_scan(path), path, f"vtkMRML{kind}VolumeNode")

    def click(self, name: str, button: Any) -> None:
        self.settle()
        with timed(name):
            self.host.click(button)
            self.settle()

    def slide(self, name: str, setting: str, value: float) -> None:
        with timed(name):
            self.panel.form.controls[setting].input.value = value
            self.settle()


def unfolding(size: str) -> None:
    user = User("NeuralUnfolding")
    from neural_unfolding import api

    ui, logic = user.panel.ui, user.logic
    ui.volumeSelector.setCurrentNode(ct := user.add("ct.nrrd"))
    logic.workflow.update(structure="bone")
    logic.finder.chooseSource(user.add("ribs.nrrd", "LabelMap"), ())
    user.click("Find curves in segments", ui.findButton)
    ui.targetList.item(0).setCheckState(Qt.Checked)
    user.click("Unfold curves", ui.applyButton)
    user.slide("Move a weight's slider", "distortion_weight", 2)
    user.slide("Step through the depth", "depth", 1)
    user.slide("Show a 10 mm slab", "slab", 10)
    clicks = api.read_markups("clicks.mrk.json")[0].points * (-1, -1, 1)
    with timed("Map a point to the flat image"):
        logic.patientToFlat(clicks[1])
    user.click("Export", ui.exportButton)
    with timed("Trace clicks"):
        logic.trace(ct, clicks)


def skull(size: str) -> None:
    user = User("SkullRearrange")
    ui = user.panel.ui
    ui.skullSelector.setCurrentNode(user.add("skull.nrrd", "LabelMap"))
    user.click("Design implants", ui.applyButton)
    user.slide("Change the clearance", "clearance_mm", 0.8)
    user.click("Export", ui.exportButton)


if __name__ == "__main__":
    start(unfolding=unfolding, skull=skull)
