"""The Skull Rearrange panel."""

from typing import Any

from slicer.i18n import tr as _

from neural_anatomy.errors import InputError
from neural_anatomy.panel.base import Panel, deviceName
from neural_anatomy.panel.checklist import CheckList, Row
from neural_anatomy.panel.controls import slider
from neural_anatomy.panel.segments import SegmentBox
from neural_anatomy.panel.torch_setup import requireTorch
from neural_anatomy.scene.nodes import Node, changeEvents
from skull_rearrange.core.part import Design
from skull_rearrange.panel import views
from skull_rearrange.part_settings import ExportSettings, ShapeSettings
from skull_rearrange.scene import missing_bone
from skull_rearrange.scene.choice import keptNumbers
from skull_rearrange.scene.outputs import implantRole
from skull_rearrange.scene.workflow import COMPLETE, CORRECT, NOTHING, SHAPE, Workflow
from skull_rearrange.settings import CompleteSettings, RefineSettings


class ImplantPanel(Panel):
    def __init__(self, uiPath: str, workflow: Workflow) -> None:
        super().__init__(uiPath, workflow.parameters)
        self.workflow, ui = workflow, self.ui
        self.bindSelector(ui.skullSelector, "Skull", self.onSkull)
        self.segments = SegmentBox(
            ui.segmentBox, ui.segmentLabel, self.parameters, "Skull", self.onSegment
        )
        self.defectList = CheckList(ui.defectList, self.onTicked)
        self.form.add(ui.shapeBox, "clearance_mm", _("Clearance (mm):"), slider)
        self.form.add(ui.exportBox, "case_id", _("Case ID:"))
        self.form.addRest(ui.shapeBox, ShapeSettings)
        self.form.addRest(ui.exportBox, ExportSettings)
        self.form.addRest(ui.advancedSection, CompleteSettings, RefineSettings)
        ui.sampleButton.connect("clicked()", self.onSample)
        ui.applyButton.connect("clicked()", self.onApply)
        ui.editButton.connect("clicked()", self.onEdit)
        ui.rebuildButton.connect("clicked()", self.onApply)
        ui.exportButton.connect("clicked()", self.onExport)

    def forget(self) -> None:
        self.workflow.forget()

    # Showing the scene

    def refresh(self) -> None:
        ui, result, isIdle = self.ui, self.workflow.result(), not self.runner.busy
        segmentation = result and result.node(missing_bone.ROLE)
        for node in (self.parameters.node("Skull"), segmentation):
            for source, event in changeEvents(node):
                self.follow(source, event)
        self.segments.refresh()
        stage = COMPLETE if self.missing() else self.workflow.staleStage()
        ui.sampleButton.enabled = isIdle
        ui.defectsSection.enabled = ui.exportSection.enabled = result is not None
        ui.editButton.enabled = isIdle and segmentation is not None
        ui.rebuildButton.enabled = isIdle and stage == CORRECT
        ui.exportButton.enabled = isIdle and stage == NOTHING
        if result is None:
            self.defectList.show([], ())
            return
        design = self.workflow.design()
        for model in filter(None, (result.node(implantRole(n)) for n in result["implants"])):
            self.follow(model, model.TransformModifiedEvent)
            self.follow(model, model.MeshModifiedEvent)
        kept = keptNumbers(design, result["leftOut"])
        self.defectList.show(_defectRows(design, kept, self.workflow.chosenDesign()), kept)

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
        if not self.workflow.design().repair.defects:
            lines.append(_("No defect was found."))
        lines += [_("FAILED: {reason}").format(reason=reason) for reason in design.failures]
        return "\n".join([*lines, *design.repair.warnings]), bool(design.failures)

    # The user's actions

    def onSkull(self, node: Node) -> None:
        self.workflow.switchTo(node)
        if node is not None:
            views.showSkull(node)

    def onSegment(self, segmentID: str) -> None:
        self.cancel()
        self.attempt(lambda: self.workflow.switchTo(self.parameters.node("Skull"), segmentID))

    def onTicked(self, numbers: tuple[Any, ...], isTicked: bool) -> None:
        leftOut = set(self.workflow.existing()["leftOut"]) - set(numbers)
        self.attempt(lambda: self.workflow.leaveOut(leftOut | set(() if isTicked else numbers)))

    def onSample(self) -> None:
        self.start(self.workflow.sampleTask, views.showSkull)

    def onApply(self) -> None:
        def show(result: Any) -> None:
            if result == self.workflow.result():
                views.showResult(self.workflow)

        self.start(lambda: self.workflow.designTask(requireTorch), show)

    def followEdit(self) -> None:
        """Shaping is quick, so it follows its settings. Completing waits for Apply."""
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


def _defectRows(design: Design, kept: list[int], chosen: Design) -> list[Row]:
    verdicts = {
        kept[implant.number - 1]: (
            _("implant {number} passed") if chosen.passes(implant) else _("implant {number} FAILED")
        ).format(number=implant.number)
        for implant in chosen.implants
    }
    sides = {"left": _("Left"), "right": _("Right"), "midline": _("Midline")}
    rows = []
    for number, defect in enumerate(design.repair.defects, 1):
        verdict = verdicts.get(number, _("no implant") if number in kept else _("left out"))
        size = f"{defect.area_mm2 / 100:.1f} cm², {defect.volume_mm3 / 1000:.1f} cm³"
        rows.append(Row(f"{sides[defect.side]}, {size}: {verdict}", (number,)))
    return rows
