"""The Skull Rearrange panel."""

from functools import partial
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from neural_anatomy.errors import InputError
from neural_anatomy.panel.base import Panel, deviceName
from neural_anatomy.panel.checklist import CheckList, Row
from neural_anatomy.panel.controls import Slider
from neural_anatomy.panel.segments import SegmentBox
from neural_anatomy.panel.torch_setup import requireTorch
from neural_anatomy.panel.views import showInSlices
from neural_anatomy.scene.nodes import Node, addNode, changeEvents
from skull_rearrange.checks.design import CHECKS_VERSION
from skull_rearrange.files.removal import removal_sentence, set_aside_sentence
from skull_rearrange.jobs.stages import STAGES
from skull_rearrange.panel import review, views
from skull_rearrange.panel.controls import OptionalLength
from skull_rearrange.part_settings import SMALLEST_HOLE_MM, ExportSettings
from skull_rearrange.scene import curves, display, missing_bone
from skull_rearrange.scene.choice import keptNumbers
from skull_rearrange.scene.draft import Drafts
from skull_rearrange.scene.outputs import implantRole
from skull_rearrange.scene.workflow import CORRECT, NOTHING, REPAIR, SHAPE, SYNTHESES, Workflow


class ImplantPanel(Panel):
    """Binds the widgets to the workflow. A setting with no row of its own goes under Advanced."""

    def __init__(self, uiPath: str, workflow: Workflow) -> None:
        super().__init__(uiPath, workflow.parameters)
        self.workflow, self.drafts, ui = workflow, Drafts(), self.ui
        self.bindSelector(ui.skullSelector, "Skull", self.onSkull)
        self.bindSelector(ui.ctSelector, "CT", self.onCT)
        self.bindSelector(ui.templateSelector, "Template", self.onTemplate)
        self.segments = SegmentBox(
            ui.segmentBox, ui.segmentLabel, self.parameters, "Skull", self.onSegment
        )
        self.templateSegments = SegmentBox(
            ui.templateSegmentBox,
            ui.templateSegmentLabel,
            self.parameters,
            "Template",
            lambda segmentID: self.onTemplate(self.parameters.node("Template"), segmentID),
        )
        self.defectList = CheckList(ui.defectList, self.onTicked)
        self.trimList = CheckList(ui.trimList, self.onTrimTicked)
        self.verdicts = review.CheckListing(ui.checkList, self.onColourMap)
        self.viewChoices = review.KeyedComboBox(ui.viewBox, self.onView)
        self.mapChoices = review.KeyedComboBox(ui.colourBox, self.onColourMap)
        self._addSettings()
        for button, action in (
            (ui.sampleButton, self.onSample),
            (ui.applyButton, self.onApply),
            (ui.editButton, self.onEdit),
            (ui.rebuildButton, self.onApply),
            (ui.trimButton, self.onDrawTrim),
            (ui.exportButton, self.onExport),
            (ui.weightsButton, self.onWeights),
            (ui.builtInButton, lambda: self.attempt(lambda: workflow.setWeights(""))),
        ):
            button.connect("clicked()", action)

    def _addSettings(self) -> None:
        ui, add = self.ui, self.form.add
        thickness = partial(OptionalLength, least=1.5, usual=4.0, offText=_("As the lost bone"))
        holes = partial(OptionalLength, least=SMALLEST_HOLE_MM, usual=2.0, offText=_("No holes"))
        add(ui.shapeBox, "clearance_mm", _("Clearance (mm):"), Slider)
        add(ui.shapeBox, "contour_mm", _("Raise or flatten (mm):"), Slider)
        add(ui.shapeBox, "thickness_mm", _("Uniform thickness (mm):"), thickness)
        add(ui.holesSection, "hole_mm", _("Holes, width (mm):"), holes)
        add(ui.holesSection, "hole_spacing_mm", _("Spacing (mm):"))
        add(ui.holesSection, "hole_margin_mm", _("From the rim (mm):"))
        add(ui.exportBox, "case_id", _("Case ID:"))
        add(ui.exportBox, "mould", _("Two-part mould:"))
        add(ui.exportBox, "bone_print", _("Bone for a trial fit:"))
        add(ui.advancedBox, "min_wall_mm", _("Least wall (mm):"))
        add(ui.advancedBox, "threshold_hu", _("Bone threshold (HU):"))
        self.form.addRest(ui.exportBox, ExportSettings)
        self.form.addRest(ui.advancedBox, *(stage.settings for stage in STAGES))

    def forget(self) -> None:
        self.drafts.clear()
        self.workflow.forget()

    def cleanup(self) -> None:
        super().cleanup()
        self.drafts.clear()

    # Showing the scene

    def refreshSoon(self, *event: Any) -> None:
        if not (event or self.runner.busy):  # a run may end while another module is open
            self.drafts.clear()
        super().refreshSoon(*event)

    def refresh(self) -> None:
        ui, result, isIdle = self.ui, self.workflow.result(), not self.runner.busy
        segmentation = result and result.node(missing_bone.ROLE)
        for node in (*map(self.parameters.node, ("Skull", "CT", "Template")), segmentation):
            for source, event in changeEvents(node):
                self.follow(source, event)
        self._refreshChoices()
        stage = REPAIR if self.missing() else self.workflow.staleStage()
        ui.sampleButton.enabled = ui.defectList.enabled = ui.viewBox.enabled = isIdle
        for widget in (ui.defectsSection, ui.exportSection, ui.trimButton):
            widget.enabled = result is not None
        ui.editButton.enabled = isIdle and segmentation is not None
        ui.rebuildButton.enabled = isIdle and stage == CORRECT
        ui.exportButton.enabled = isIdle and stage == NOTHING
        self._refreshReview()

    def _refreshChoices(self) -> None:
        ui, trims, mode = self.ui, self.parameters.nodes("Trims"), curves.interactionNode()
        self.segments.refresh()
        events = [event for node in trims for event in changeEvents(node)]
        self.watch([*events, (mode, mode.InteractionModeChangedEvent)] if trims else [])
        self.trimList.show([Row(node.GetName(), (node,)) for node in curves.closedCurves()], trims)
        for name in ("hole_spacing_mm", "hole_margin_mm"):
            self.form.setEnabled(name, bool(self.parameters["hole_mm"]))
        isSynthesis = self.parameters["refine"] in SYNTHESES
        self.form.setEnabled("neighbourhood", isSynthesis)
        ui.templateLabel.enabled = ui.templateSelector.enabled = isSynthesis
        self.templateSegments.refresh(isSynthesis)
        ui.weightsButton.text = Path(self.workflow.weightsPath()).name or _("Choose your own...")
        ui.builtInButton.enabled = bool(self.workflow.weightsPath())

    def _refreshReview(self) -> None:
        result, isDraft = self.workflow.result(), bool(self.drafts.nodes)
        if result is None:
            self.defectList.show([], ())
            self.verdicts.show(None, isDraft)
            self.viewChoices.show(review.viewTexts(), "")
            self.mapChoices.show(review.mapTexts(None), "")
            return
        design, chosen = self.workflow.design(), self.workflow.chosenDesign()
        for model in filter(None, (result.node(implantRole(n)) for n in result["implants"])):
            self.follow(model, model.TransformModifiedEvent)
            self.follow(model, model.MeshModifiedEvent)
        kept = keptNumbers(design, result["leftOut"])
        rows = review.defectRows(design, kept, chosen, isDraft)
        self.defectList.show(rows, [(review.DEFECT, number) for number in kept])
        self.verdicts.show(chosen, isDraft)
        self.viewChoices.show(review.viewTexts(), display.currentView(result))
        self.mapChoices.show(review.mapTexts(design), result["colourMap"])

    def showPartial(self, partial: Any) -> None:
        self.drafts.add(partial, self.workflow.result())
        self.ui.progressBar.setFormat(_("The grey part is not checked yet"))
        self.refreshSoon()

    def missing(self) -> str:
        try:
            self.workflow.staleStage()
            self.parameters.settings(ExportSettings)
        except InputError as error:
            return str(error)
        return ""

    def summary(self) -> tuple[str, bool]:
        if self.workflow.result() is None or self.missing():
            return "", False
        design, stage = self.workflow.chosenDesign(), self.workflow.staleStage()
        lines = [_("Completed on {device}.").format(device=deviceName(design.repair.device))]
        if stage == CORRECT:
            lines.insert(0, _("The missing bone has been edited: click Rebuild."))
        elif stage:
            lines.insert(0, _("The implants are out of date: click Apply."))
        if design.checks_version < CHECKS_VERSION:
            lines.append(
                _("These are an earlier release's verdicts: Export checks the parts again.")
            )
        if not self.workflow.design().repair.defects:
            lines.append(_("No defect was found."))
        lines += [_("FAILED: {reason}").format(reason=reason) for reason in design.failures]
        lines += filter(None, (removal_sentence(design), set_aside_sentence(design.repair)))
        return "\n".join([*lines, *design.warnings]), bool(design.failures)

    # The user's actions

    def onSkull(self, node: Node) -> None:
        self.workflow.switchTo(node)
        showInSlices(node)

    def onSegment(self, segmentID: str) -> None:
        self.cancel()
        self.attempt(lambda: self.workflow.switchTo(self.parameters.node("Skull"), segmentID))

    def onCT(self, node: Node) -> None:
        self.parameters.setNode("CT", node)
        self.onEdited()

    def onTemplate(self, node: Node, segmentID: str = "") -> None:
        self.attempt(lambda: self.parameters.setImage("Template", node, segmentID))

    def onWeights(self) -> None:
        title, kinds = _("Choose the weights"), _("Trained weights (*.npz)")
        if path := qt.QFileDialog.getOpenFileName(self.widget, title, "", kinds):
            self.attempt(lambda: self.workflow.setWeights(path))

    def onTicked(self, members: tuple[Any, ...], isTicked: bool) -> None:
        ((kind, number),) = members
        if kind == review.GAP:
            self.start(lambda: self.workflow.designTask(requireTorch, [number]))
        else:
            leftOut = set(self.workflow.existing()["leftOut"]) - {number}
            self.attempt(
                lambda: self.workflow.leaveOut(leftOut if isTicked else {*leftOut, number})
            )

    def onTrimTicked(self, nodes: tuple[Node, ...], isTicked: bool) -> None:
        others = [node for node in self.parameters.nodes("Trims") if node not in nodes]
        self.workflow.setTrims([*others, *nodes] if isTicked else others)
        self.onEdited()

    def onDrawTrim(self) -> None:
        node, mode = addNode(curves.CLOSED_CURVE, _("Trim")), curves.interactionNode()
        slicer.modules.markups.logic().SetActiveList(node)
        mode.SetPlaceModePersistence(0)  # which ends with this curve, at a right click
        mode.SetCurrentInteractionMode(mode.Place)
        self.onTrimTicked((node,), True)

    def onView(self, view: str) -> None:
        self.start(lambda: self.workflow.viewTask(view))

    def onColourMap(self, name: str) -> None:
        self.attempt(lambda: self.workflow.colourBy(name), quiet=True)

    def onSample(self) -> None:
        self.start(self.workflow.sampleTask, showInSlices)

    def onApply(self) -> None:
        def show(result: Any) -> None:
            if result == self.workflow.result():
                views.showResult(self.workflow)

        self.start(lambda: self.workflow.designTask(requireTorch), show)

    def followEdit(self) -> None:
        """Shape the parts again at once, which is quick. A new repair waits for Apply."""
        if self.workflow.staleStage() == SHAPE:
            self.start(lambda: self.workflow.designTask(requireTorch), quiet=True)

    def onEdit(self) -> None:
        self.attempt(lambda: views.openSegmentEditor(self.workflow))

    def onExport(self) -> None:
        def tell(report: dict[str, Any]) -> None:
            lines = [_("Exported to {folder}").format(folder=folder)]
            lines += [_("FAILED: {reason}").format(reason=reason) for reason in report["failures"]]
            self.tell("\n".join(lines), alarm=not report["passed"])

        if folder := self.askForFolder():
            self.start(lambda: self.workflow.exportTask(folder), tell)
