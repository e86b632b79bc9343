"""The Neural Unfolding panel."""

from typing import Any

import slicer
import vtk
from slicer.i18n import tr as _

from neural_anatomy.errors import InputError
from neural_anatomy.panel.base import Panel, deviceName
from neural_anatomy.panel.checklist import CheckList
from neural_anatomy.panel.controls import LogSlider
from neural_anatomy.panel.segments import SegmentBox
from neural_anatomy.panel.torch_setup import requireTorch, torchIsInstalled
from neural_anatomy.panel.views import lookAt, showInSlices
from neural_anatomy.scene.nodes import Node, changeEvents
from neural_anatomy.scene.results import Result
from neural_unfolding.panel import flat_view
from neural_unfolding.panel.layout import flatWidget, openLayout, registerLayout
from neural_unfolding.panel.pointer import Pointer
from neural_unfolding.panel.target_list import targetRows
from neural_unfolding.scene.pictures import Draft
from neural_unfolding.scene.targets import targetsFrom
from neural_unfolding.scene.workflow import Workflow
from neural_unfolding.settings import FitSettings, ReadoutSettings

ABLATIONS = ("sampler", "regulariser", "pair_distance")  # for the console and the command
PAPER_ONLY = ("steps", "pairs", "stop_movement")


class UnfoldingPanel(Panel):
    def __init__(self, uiPath: str, workflow: Workflow) -> None:
        super().__init__(uiPath, workflow.parameters)
        self.workflow, self.pointer = workflow, Pointer()
        self._showsDraft = False
        self._shown: tuple[Result, int] | None = None  # with its number of sheets
        self._setUpInputs()
        self._setUpSettings()
        ui = self.ui
        ui.sampleButton.connect("clicked()", self.onSample)
        ui.applyButton.connect("clicked()", self.onApply)
        ui.showButton.connect("clicked()", lambda: self.attempt(self._showEverything))
        ui.exportButton.connect("clicked()", self.onExport)
        ui.opacitySlider.connect("valueChanged(double)", self.onOpacity)
        ui.liveCheckBox.connect("toggled(bool)", self.onEdited)
        ui.pointerCheckBox.connect("toggled(bool)", self.refreshSoon)
        crosshair = self.pointer.crosshair
        self.addObserver(crosshair, crosshair.CursorPositionModifiedEvent, self.pointer.onMoved)
        registerLayout()

    def _setUpInputs(self) -> None:
        ui = self.ui
        self.targetList = CheckList(ui.targetList, self.onTicked)
        self.bindSelector(ui.volumeSelector, "Volume", self.onVolume)
        self.bindSelector(ui.maskSelector, "Mask", self.onMask)
        self.maskSegments = SegmentBox(
            ui.maskSegmentBox,
            ui.maskSegmentLabel,
            self.parameters,
            "Mask",
            lambda segmentID: self.onMask(self.parameters.node("Mask"), segmentID),
        )

    def _setUpSettings(self) -> None:
        ui, add = self.ui, self.form.add
        add(ui.weightsBox, "target_weight", _("Follow curves:"), LogSlider)
        add(ui.weightsBox, "distortion_weight", _("Keep lengths:"), LogSlider)
        add(ui.weightsBox, "smoothness", _("Smoothness:"), LogSlider)
        add(ui.weightsBox, "image_weight", _("Image weight:"), LogSlider)
        add(ui.weightsBox, "image_loss", _("Image loss:"))
        add(ui.resultSettingsBox, "second_sheet", _("Second sheet:"))
        self.form.addRest(ui.advancedSection, FitSettings, ReadoutSettings, without=ABLATIONS)

    def enter(self) -> None:
        if self.parameters.node("Volume") is None:
            layers = slicer.mrmlScene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode")
            if layers and layers.GetBackgroundVolumeID():
                shown = slicer.mrmlScene.GetNodeByID(layers.GetBackgroundVolumeID())
                self.attempt(lambda: self.workflow.switchTo(shown), quiet=True)
        super().enter()

    def forget(self) -> None:
        self.pointer.atlas = self._shown = None
        self.ui.curveTable.setMRMLTableNode(None)
        self.workflow.forget()

    # Showing the scene

    def refresh(self) -> None:
        ui, parameters, result = self.ui, self.parameters, self.workflow.result()
        nodes, hierarchy = parameters.nodes("Targets"), slicer.mrmlScene.GetSubjectHierarchyNode()
        inputs = (parameters.node("Volume"), parameters.node("Mask"), *nodes)
        self.watch(event for node in inputs for event in changeEvents(node))
        self.follow(hierarchy, hierarchy.SubjectHierarchyItemModifiedEvent)
        self.follow(hierarchy, hierarchy.SubjectHierarchyItemReparentedEvent)
        self.targetList.show(targetRows(), set(nodes))

        isPaper, loss = parameters["method"] == "paper", parameters["image_loss"]
        self.form.setEnabled("image_weight", loss != "none")
        self.form.setEnabled("smoothness", not isPaper)
        for name in PAPER_ONLY:
            self.form.setEnabled(name, isPaper)
        ui.maskSelector.visible = ui.maskLabel.visible = loss == "mask"
        self.maskSegments.refresh(loss == "mask")

        ui.resultSection.enabled = result is not None
        ui.sampleButton.enabled = ui.exportButton.enabled = not self.runner.busy
        ui.curveTable.setMRMLTableNode(result and result.node("Table"))
        self._refreshFlatView(result)

    def _refreshFlatView(self, result: Result | None) -> None:
        self._showsDraft &= self.runner.busy
        if not self._showsDraft:
            flat_view.showResult(result)
        shown = (result, len(self.workflow.atlas().pages)) if result else None
        if shown and shown != self._shown:
            if self._shown:  # a loaded scene has its own zoom
                flat_view.fitFlatView()
            self._shown = shown
        isTrue = result and not self._showsDraft and self.workflow.scanMatches(result)
        isLinked = isTrue and self.ui.pointerCheckBox.checked
        self.pointer.follow(self.workflow.atlas() if isLinked else None)
        if widget := flatWidget():
            layers = widget.mrmlSliceCompositeNode()
            self.follow(layers, vtk.vtkCommand.ModifiedEvent)
            self.ui.opacitySlider.value = layers.GetForegroundOpacity()

    def showPartial(self, partial: Draft) -> None:
        self._showsDraft = True
        self.pointer.follow(None)
        flat_view.showDraft(partial, self.workflow.result())

    def missing(self) -> str:
        try:
            self.workflow.request()
        except InputError as error:
            return str(error)
        return ""

    def summary(self) -> tuple[str, bool]:
        if (result := self.workflow.result()) is None:
            return "", False
        lines = [_("Fitted on {device}.").format(device=deviceName(result["device"]))]
        if missing := self.missing():
            lines.insert(0, missing)
        elif not self.workflow.isCurrent():
            lines.insert(0, _("The flat image is out of date: click Apply."))
        return "\n".join(lines + result["warnings"]), not result["isWhole"]

    # The user's actions

    def onVolume(self, node: Node) -> None:
        self.workflow.switchTo(node)
        if node is not None:
            showInSlices(node)

    def onMask(self, node: Node, segmentID: str = "") -> None:
        self.parameters.setImage("Mask", node, segmentID)
        self.onEdited()

    def onTicked(self, members: tuple[Any, ...], isTicked: bool) -> None:
        nodes = [node for node in self.parameters.nodes("Targets") if node not in members]
        chosen = {*nodes, *(members if isTicked else ())}
        listed = (node for row in self.targetList.rows for node in row.members)
        self.parameters.setNodes("Targets", [n for n in dict.fromkeys(listed) if n in chosen])
        self.onEdited()

    def onOpacity(self, opacity: float) -> None:
        if widget := flatWidget():
            widget.mrmlSliceCompositeNode().SetForegroundOpacity(opacity)

    def onSample(self) -> None:
        def show(sample: tuple[Node, list[Node]]) -> None:
            showInSlices(sample[0])
            points = [point for target in targetsFrom(sample[1]) for point in target.points]
            lookAt(points, flat_view.FROM_THE_FRONT)

        self.start(self.workflow.sampleTask, show)

    def onApply(self) -> None:
        self.start(
            lambda: self.workflow.unfoldTask(requireTorch, resume=False),
            lambda _result: self._showEverything(),
        )
        if self.runner.busy:
            openLayout()

    def followEdit(self) -> None:
        """Go on from the last fit, where that is quick and needs nothing installed."""
        workflow = self.workflow
        if not self.ui.liveCheckBox.checked or not workflow.result() or workflow.isCurrent():
            return
        request = workflow.request()
        if workflow.fitMatches(request) or (request.fit.method == "fast" and torchIsInstalled()):
            self.start(lambda: workflow.unfoldTask(requireTorch, resume=True), quiet=True)

    def onExport(self) -> None:
        if folder := self.askForFolder():
            self.start(
                lambda: self.workflow.exportTask(folder),
                lambda _none: self.tell(_("Exported to {folder}").format(folder=folder)),
            )

    def _showEverything(self) -> None:
        flat_view.showEverything(self.workflow)
