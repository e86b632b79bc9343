"""The Skull Rearrange panel: the skull, Apply, the status line and Export. Steps drive the rest."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from neural_anatomy.core.provenance import Provenance
from neural_anatomy.errors import InputError
from neural_anatomy.panel.base import Panel
from neural_anatomy.panel.segments import SegmentBox
from neural_anatomy.panel.torch_setup import requireTorch
from neural_anatomy.panel.views import scanOnScreen, showInSlices
from neural_anatomy.scene.markups import interactionNode
from neural_anatomy.scene.nodes import Node, changeEvents
from neural_anatomy.scene.tasks import Task
from skull_rearrange.checks.design import CHECKS_VERSION, Design
from skull_rearrange.jobs.stages import STAGES, are_current
from skull_rearrange.panel import views
from skull_rearrange.panel.fixation import FixationStep
from skull_rearrange.panel.resect import ResectStep
from skull_rearrange.panel.review import ReviewStep
from skull_rearrange.panel.shape import ShapeStep
from skull_rearrange.part_settings import ExportSettings
from skull_rearrange.scene import markups, missing_bone
from skull_rearrange.scene.draft import Drafts
from skull_rearrange.scene.state import (
    CORRECT,
    NOTHING,
    OPTIONAL_IMAGES,
    REPAIR,
    SHAPE,
    SYNTHESES,
)
from skull_rearrange.scene.workflow import Workflow


class ImplantPanel(Panel):
    """Binds the widgets to the workflow. A setting with no row of its own goes under Advanced."""

    def __init__(self, uiPath: str, workflow: Workflow) -> None:
        super().__init__(uiPath, workflow.parameters)
        self.workflow, self.drafts, ui = workflow, Drafts(), self.ui
        self._chosen: Design | None = None  # as of the last refresh
        self._partCount = 0  # that the running job has shaped
        self.bindSelector(ui.skullSelector, "Skull", self.onSkull)
        self.bindSelector(ui.ctSelector, "CT", self.onCT)
        self.segments = SegmentBox(
            ui.segmentBox, ui.segmentLabel, self.parameters, "Skull", self.onSegment
        )
        self.templateSegments = self.bindImage("Template")
        self.resect, self.fixation = ResectStep(self), FixationStep(self)
        self.shape, self.review = ShapeStep(self), ReviewStep(self)
        self._addSettings()
        for button, action in (
            (ui.sampleButton, self.onSample),
            (ui.applyButton, self.onApply),
            (ui.exportButton, self.onExport),
            (ui.weightsButton, self.onWeights),
            (ui.builtInButton, lambda: self.attempt(lambda: workflow.setWeights(""))),
        ):
            button.connect("clicked()", action)

    def _addSettings(self) -> None:
        ui, add = self.ui, self.form.add
        add(ui.signOffPage, "case_id", _("Case ID:"))
        add(ui.signOffPage, "engrave", _("Engrave ID, side and arrow:"))
        add(ui.signOffPage, "mould", _("Two-part mould:"))
        add(ui.signOffPage, "bone_print", _("Bone for a trial fit:"))
        add(ui.advancedBox, "min_wall_mm", _("Least wall (mm):"))
        add(ui.advancedBox, "tab_mm", _("Tabs' thickness (mm):"))
        add(ui.advancedBox, "screw_hole_mm", _("Screw holes (mm):"))
        add(ui.advancedBox, "material", _("Material's name:"))
        add(ui.advancedBox, "threshold_hu", _("Bone threshold (HU):"))
        self.form.addRest(ui.signOffPage, ExportSettings)
        self.form.addRest(ui.advancedBox, *(stage.settings for stage in STAGES), without=["label"])

    def bindImage(self, role: str) -> SegmentBox:
        """Bind an optional image's selector and segment box, which are named after its role."""

        def choose(node: Node, segmentID: str = "") -> None:
            self.attempt(lambda: self.parameters.setImage(role, node, segmentID))

        selector, box, label = (
            getattr(self.ui, role.lower() + name)
            for name in ("Selector", "SegmentBox", "SegmentLabel")
        )
        self.bindSelector(selector, role, choose)
        return SegmentBox(
            box, label, self.parameters, role, lambda key: choose(self.parameters.node(role), key)
        )

    def enter(self) -> None:
        if self.parameters.node("Skull") is None and (shown := scanOnScreen()):
            self.attempt(lambda: self.workflow.switchTo(shown), quiet=True)
        super().enter()

    def forget(self) -> None:
        self.drafts.clear()
        self.workflow.forget()
        self._chosen = self.shape.sketcher = None

    def cleanup(self) -> None:
        super().cleanup()
        self.drafts.clear()

    # Showing the scene

    def _isDragging(self) -> bool:
        return any(map(markups.isDragged, self.workflow.markupNodes()))

    def refreshSoon(self, *event: Any) -> None:
        # A run may end while another module is open, when there is no refresh.
        if self.drafts.nodes and not (event or self.runner.busy or self._isDragging()):
            self.drafts.clear()
        super().refreshSoon(*event)

    def refresh(self) -> None:
        ui, result, isIdle = self.ui, self.workflow.result(), not self.runner.busy
        segmentation = result and result.node(missing_bone.ROLE)
        for node in (*map(self.parameters.node, ("Skull", *OPTIONAL_IMAGES)), segmentation):
            for source, event in changeEvents(node):
                self.follow(source, event)
        ui.sampleButton.enabled = isIdle
        ui.tabs.visible = ui.advancedSection.visible = self.parameters.hasImage("Skull")
        ui.partBox.visible = ui.exportButton.visible = result is not None
        ui.tabs.setTabEnabled(ui.tabs.indexOf(ui.signOffPage), result is not None)
        self._refreshChoices()
        for step in (self.resect, self.fixation, self.shape):
            step.refresh()
        drawn, mode = self.workflow.markupNodes(), interactionNode()
        events = [event for node in drawn for event in changeEvents(node)]
        events += [(node, node.PointEndInteractionEvent) for node in drawn]
        self.watch([*events, (mode, mode.InteractionModeChangedEvent)] if drawn else [])
        stage = REPAIR if self.missing() else self.workflow.staleStage()
        ui.editButton.enabled = isIdle and segmentation is not None
        ui.exportButton.enabled = isIdle and stage == NOTHING
        self._chosen = self.workflow.chosenDesign() if result else None
        self.review.refresh(self._chosen)

    def _refreshChoices(self) -> None:
        ui, isSynthesis = self.ui, self.parameters["refine"] in SYNTHESES
        self.segments.refresh()
        self.form.setVisible("neighbourhood", isSynthesis)
        ui.templateLabel.visible = ui.templateSelector.visible = isSynthesis
        self.templateSegments.refresh(isSynthesis)
        ui.weightsButton.text = Path(self.workflow.weightsPath()).name or _("Choose your own...")
        ui.builtInButton.enabled = bool(self.workflow.weightsPath())

    def showPartial(self, partial: Any) -> None:
        self.drafts.show(self._partCount, partial.mesh, self.workflow.result())
        self._partCount += 1
        self.ui.progressBar.setFormat(_("The grey part is not checked yet"))
        self.refreshSoon()

    def missing(self) -> str:
        if self.parameters.node(markups.FLAP.role):
            return markups.FLAP.instruction
        try:
            self.workflow.staleStage()
            self.parameters.settings(ExportSettings)
        except InputError as error:
            return str(error)
        return ""

    def plan(self) -> str:
        stage = self.workflow.staleStage()
        if stage == NOTHING:
            return ""
        if stage == SHAPE and self._isDragging():
            return _("The part is made and checked when you let go.")
        if stage == CORRECT:
            return _("The missing bone was edited. Apply will make the implants from it.")
        if stage == SHAPE:
            plan = _("Apply will shape and check them again.")
        elif self.resect.isPlanned():
            plan = _("Apply will resect the bone, and design its implant and a cutting guide.")
        else:
            plan = _("Apply will find each defect, and design and check its implant.")
        if stage == REPAIR:
            plan = f"{plan} {self.shape.contourPlan()}".strip()
        return f"{_('The implants are out of date.')} {plan}" if self.workflow.result() else plan

    def summary(self) -> tuple[str, bool]:
        """The verdict, unless it is that of other choices. The table and the notes say more."""
        if (design := self._chosen) is None or self.missing() or self.workflow.staleStage():
            return "", False
        if design.failures:
            text = _("FAILED: {reason}").format(reason=design.failures[0])
            if more := len(design.failures) - 1:
                text += " " + _("({count} more below)").format(count=more)
        elif not self.workflow.design().repair.defects:
            text = _("No defect was found. For a tumour or a revision, plan a cut under Resect.")
        elif not design.implants:
            text = _("Every defect is left out.")
        elif design.checks_version < CHECKS_VERSION:
            text = _("These are an earlier release's verdicts: Export checks the parts again.")
        else:
            text = _("Every check passed.")
        if design.warnings:
            text += " " + _("Read the warnings below.")
        return text, bool(design.failures)

    # The user's actions

    def start(
        self,
        makeTask: Callable[[], Task],
        afterwards: Callable[[Any], object] | None = None,
        quiet: bool = False,
    ) -> None:
        self._partCount = 0
        super().start(makeTask, afterwards, quiet)

    def onSkull(self, node: Node) -> None:
        self.workflow.switchTo(node)
        showInSlices(node)

    def onSegment(self, segmentID: str) -> None:
        self.cancel()
        self.attempt(lambda: self.workflow.switchTo(self.parameters.node("Skull"), segmentID))

    def onCT(self, node: Node) -> None:
        self.parameters.setNode("CT", node)
        self.onEdited()

    def onWeights(self) -> None:
        title, kinds = _("Choose the weights"), _("Trained weights (*.npz)")
        if path := qt.QFileDialog.getOpenFileName(self.widget, title, "", kinds):
            self.attempt(lambda: self.workflow.setWeights(path))

    def onSample(self) -> None:
        self.start(self.workflow.sampleTask, showInSlices)

    def onApply(self) -> None:
        def show(result: Any) -> None:
            if result == self.workflow.result():
                views.showResult(self.workflow)

        self.start(lambda: self.workflow.designTask(requireTorch), show)

    def followEdit(self) -> None:
        """Shape the parts again, once the mouse lets go. A new repair waits for Apply."""
        if self.workflow.staleStage() != SHAPE:
            if self.drafts.nodes:
                self.refreshSoon()
            return
        if not self._isDragging():
            wanted = self.workflow.wanted()
            self.start(lambda: self._followingTask(wanted), quiet=True)
        if self.runner.busy or self._isDragging():
            isFirst = not self.drafts.nodes
            self.shape.sketch()
            if isFirst:
                self.refreshSoon()

    def _followingTask(self, wanted: Provenance) -> Task:
        """The task that reshapes the parts. A newer edit stops it, and is followed instead."""

        def steer() -> None:
            if not are_current(STAGES, wanted, self.workflow.wanted()):
                self.runner.cancel()
                self.task = None
                self.followEdit()

        return replace(self.workflow.designTask(requireTorch), steer=steer)

    def onExport(self) -> None:
        def tell(report: dict[str, Any]) -> None:
            lines = [_("Exported to {folder}").format(folder=folder)]
            lines += [_("FAILED: {reason}").format(reason=reason) for reason in report["failures"]]
            self.tell("\n".join(lines), alarm=not report["passed"])

        if folder := self.askForFolder():
            self.start(lambda: self.workflow.exportTask(folder), tell)
