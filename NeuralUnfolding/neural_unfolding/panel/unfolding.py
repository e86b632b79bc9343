"""The Neural Unfolding panel."""

from functools import partial
from typing import Any

import qt
import vtk
from slicer.i18n import tr as _

from neural_anatomy.errors import InputError
from neural_anatomy.panel.base import Panel, deviceName
from neural_anatomy.panel.controls import LogSlider, Slider, number
from neural_anatomy.panel.segments import SegmentBox
from neural_anatomy.panel.torch_setup import requireTorch
from neural_anatomy.panel.views import scanOnScreen, showInSlices
from neural_anatomy.scene.cases import assignToCase
from neural_anatomy.scene.markups import startPlacing
from neural_anatomy.scene.nodes import Node, addNode, changeEvents
from neural_anatomy.scene.observer import Observer
from neural_anatomy.scene.results import Result
from neural_unfolding.panel import flat_view
from neural_unfolding.panel.accordion import Accordion
from neural_unfolding.panel.annotations import annotations
from neural_unfolding.panel.curves import CurvesSection
from neural_unfolding.panel.flat_pose import flatPose
from neural_unfolding.panel.layout import flatWidget, openLayout, registerLayout, sectionsWidget
from neural_unfolding.panel.pointer import Pointer
from neural_unfolding.panel.profiles import ProfileTable
from neural_unfolding.panel.proxy_markups import ProxyMarkups, describe
from neural_unfolding.panel.scrolling import Scroller
from neural_unfolding.panel.segment_editor import keepEditorOnScan
from neural_unfolding.reading_settings import CenterlineSettings, ViewSettings
from neural_unfolding.scene.exports import dicomFileOf, exportTask
from neural_unfolding.scene.finder import TargetFinder
from neural_unfolding.scene.markups import UserMarkups
from neural_unfolding.scene.pictures import Draft
from neural_unfolding.scene.targets import NO_TARGET
from neural_unfolding.settings import FitSettings, ReadoutSettings

ABLATIONS = ("sampler", "regulariser", "pair_distance")  # for the console and the command
PAPER_ONLY = ("device", "steps", "pairs", "stop_movement")
MOST_WARNINGS = 3  # in the status line, so that the panel fits a laptop's screen
MEASURE_COLOUR = (0.4, 0.85, 1.0)
WHEEL = (vtk.vtkCommand.MouseWheelForwardEvent, vtk.vtkCommand.MouseWheelBackwardEvent)


class UnfoldingPanel(Panel):
    def __init__(self, uiPath: str, finder: TargetFinder, markups: UserMarkups) -> None:
        self.workflow, self.finder, self.viewing = finder.workflow, finder, markups.viewing
        super().__init__(uiPath, self.workflow.parameters)
        self.pointer, self.proxies = Pointer(self.viewing), ProxyMarkups(markups, self.follow)
        self.scroller = Scroller(self.viewing, self.refreshSoon)
        self.profiles = ProfileTable(self.ui.profileTable, self.pointer.goTo)
        self._wheel = Observer(self.onWheel)
        self.annotations, self._showsDraft = annotations(), False
        self._shown: tuple[Result, int, str] | None = None  # with its number of sheets and view
        self._setUpInputs()
        self._setUpSettings()
        self._setUpButtons()
        others = ("curves", "profile", "check", "export", "fit", "advanced")
        self._accordion = Accordion(
            self.ui.readSection, [getattr(self.ui, f"{name}Section") for name in others]
        )
        crosshair = self.pointer.crosshair
        self.addObserver(crosshair, crosshair.CursorPositionModifiedEvent, self.pointer.onMoved)
        registerLayout()

    def _setUpInputs(self) -> None:
        ui = self.ui
        self.curves = CurvesSection(self, self.finder)
        self.bindSelector(ui.volumeSelector, "Volume", self.onVolume)
        self.bindSelector(ui.overlaySelector, "Overlay", lambda n: self.onImage("Overlay", n))
        self.bindSelector(ui.otherSelector, "Other", lambda node: self.onImage("Other", node))
        self.maskSegments = self._bindSegment("Mask")
        self.boneSegments = self._bindSegment("Bone")

    def _bindSegment(self, role: str) -> SegmentBox:
        parts = ("Selector", "SegmentBox", "SegmentLabel")
        selector, box, label = (getattr(self.ui, role.lower() + part) for part in parts)
        self.bindSelector(selector, role, lambda node: self.onImage(role, node))

        def chosen(segmentID: str) -> None:
            self.onImage(role, self.parameters.node(role), segmentID)

        return SegmentBox(box, label, self.parameters, role, chosen)

    def _setUpSettings(self) -> None:
        ui, add = self.ui, self.form.add
        add(ui.inputBox, "find", _("Find:"))
        add(ui.layerBox, "preset", _("Preset:"))
        add(ui.layerBox, "spin", _("Spin (degrees):"), partial(Slider, step=5))
        add(ui.layerBox, "depth", _("Depth (mm):"), Slider)
        add(ui.layerBox, "slab", _("Slab (mm):"), partial(Slider, zeroText=_("None")))
        add(ui.layerBox, "projection", _("Slab shows:"))
        add(ui.layerBox, "hide_bone", _("Leave bone out:"))
        self.form.addSwitch(ui.switchBox, "marks", _("Marks"))
        self.form.addSwitch(ui.switchBox, "names", _("Names"))
        self.form.addSwitch(ui.switchBox, "sections", _("Sections"))
        self.form.addSwitch(ui.distortionBox, "distortion", _("Distortion:"))
        add(ui.overlayBox, "other_opacity", _("Its opacity:"), Slider)
        add(ui.exportBox, "dicom", _("DICOM series:"))
        add(
            ui.exportBox,
            "stack",
            _("Layers to each side (mm):"),
            partial(number, zeroText=_("None")),
        )
        add(ui.exportBox, "mesh", _("Sheet as a mesh:"))
        add(ui.weightsBox, "target_weight", _("Follow curves:"), LogSlider)
        add(ui.weightsBox, "distortion_weight", _("Keep lengths:"), LogSlider)
        add(ui.weightsBox, "smoothness", _("Smoothness:"), LogSlider)
        add(ui.weightsBox, "image_weight", _("Image weight:"), LogSlider)
        add(ui.weightsBox, "image_loss", _("Image loss:"))
        add(ui.weightsBox, "second_sheet", _("Further sheets:"))
        add(ui.advancedBox, "view", _("Seen from:"))
        add(ui.advancedBox, "pixel", _("Pixel (mm):"))
        add(ui.advancedBox, "margin", _("Margin (mm):"))
        keepAll = partial(number, zeroText=_("Keep all"))
        add(ui.advancedBox, "min_length", _("Shortest branch (mm):"), keepAll)
        kinds = (CenterlineSettings, FitSettings, ReadoutSettings, ViewSettings)
        self.form.addRest(ui.advancedBox, *kinds, without=ABLATIONS)
        # Only a choice by the user brings the preset's settings, and not a loaded scene.
        self.form.afterEdit["preset"] = lambda name: self.workflow.update(preset=name)
        self.form.afterEdit["find"] = lambda _name: self.finder.untick()
        self.form.afterEdit["sections"] = openLayout

    def _setUpButtons(self) -> None:
        ui = self.ui
        for button, action in (
            (ui.sampleButton, self.onSample),
            (ui.applyButton, self.onApply),
            (ui.showButton, lambda: self.attempt(self._showEverything)),
            (ui.pointButton, lambda: self.onPlace("Fiducial", _("Point"))),
            (ui.lineButton, lambda: self.onPlace("Line", _("Line"))),
            (ui.curveButton, lambda: self.onPlace("Curve", _("Length"))),
            (ui.angleButton, lambda: self.onPlace("Angle", _("Angle"))),
            (ui.exportButton, self.onExport),
            (ui.applyFitButton, self.onApplyFit),
        ):
            button.connect("clicked()", action)
        ui.opacitySlider.connect("valueChanged(double)", self.onOpacity)
        ui.liveCheckBox.connect("toggled(bool)", self.onEdited)
        ui.pointerCheckBox.connect("toggled(bool)", self.refreshSoon)

    def enter(self) -> None:
        if self.parameters.node("Volume") is None and (shown := scanOnScreen()):
            self.attempt(lambda: self.workflow.switchTo(shown), quiet=True)
        super().enter()

    def cleanup(self) -> None:
        super().cleanup()
        self.scroller.runner.close()
        self._wheel.keep(lambda _node, _event: False)
        self.proxies.clear()
        self.pointer.sections.close()

    def forget(self) -> None:
        self.pointer.mosaic = self._shown = None
        self.pointer.sections.pointAt(None)
        self.ui.curveTable.setMRMLTableNode(None)
        self.scroller.stop()
        for part in (self.workflow, self.finder, self.viewing, self.proxies.markups):
            part.forget()

    @property
    def isIdle(self) -> bool:
        timers = (self.annotations.timer, flatPose().timer)
        return super().isIdle and not (self.scroller.runner.busy or any(t.active for t in timers))

    # Showing the scene

    def refresh(self) -> None:
        ui, parameters, result = self.ui, self.parameters, self.workflow.result()
        inputs = (*map(parameters.node, ("Volume", "Mask", "Bone")), *parameters.nodes("Targets"))
        self.watch(event for node in inputs for event in changeEvents(node))
        for node in filter(None, map(parameters.node, ("Source", "Overlay", "Other"))):
            for _node, event in (*changeEvents(node), (node, node.DisplayModifiedEvent)):
                self.follow(node, event)

        self._refreshControls(result)
        ui.curveTable.setMRMLTableNode(result and result.node("Table"))
        ui.warningsLabel.text = "\n".join(result["warnings"]) if result else ""
        self._refreshFlatView(result)
        self.curves.refresh()
        self.profiles.show(profiles := self.viewing.profiles())
        ui.profileSection.visible = bool(profiles)
        keepEditorOnScan(self.follow, result)

    def _refreshControls(self, result: Result | None) -> None:
        """A control shows once it has something to act on."""
        ui, form, parameters = self.ui, self.form, self.parameters
        tiles = self.workflow.mosaic().tiles if result else ()
        hasVolume = parameters.node("Volume") is not None
        isVault = bool(tiles) and all(tile.fitted.vault_view for tile in tiles)
        for section in (ui.readSection, ui.resultRow, ui.checkSection, ui.exportSection):
            section.visible = result is not None
        ui.fitSection.visible, ui.advancedSection.visible = hasVolume and not isVault, hasVolume
        for name in ("spin", "sections"):
            form.setVisible(name, any(tile.hasCurves for tile in tiles))
        form.setVisible("projection", parameters["slab"] > 0)
        form.setVisible(
            "hide_bone", parameters["hide_bone"] or (parameters["slab"] > 0 and not isVault)
        )
        form.setVisible("other_opacity", parameters.node("Other") is not None)
        form.setEnabled("distortion", not parameters["spin"])
        ui.opacitySlider.enabled = parameters["distortion"] and not parameters["spin"]

        isPaper, loss = parameters["method"] == "paper", parameters["image_loss"]
        form.setEnabled("image_weight", loss != "none")
        form.setEnabled("smoothness", not isPaper)
        for name in PAPER_ONLY:
            form.setVisible(name, isPaper)
        ui.maskBox.visible = loss == "mask"
        self.maskSegments.refresh()
        self.boneSegments.refresh()
        for button in (ui.sampleButton, ui.exportButton, ui.applyFitButton):
            button.enabled = not self.runner.busy

    def _refreshFlatView(self, result: Result | None) -> None:
        ui, widget = self.ui, flatWidget()
        self._showsDraft &= self.runner.busy
        showsScan = result and not self._showsDraft and self.workflow.scanMatches(result)
        if showsScan and not self.runner.busy:
            self.scroller.update()
        else:
            self.scroller.stop()
        if showsScan and widget:
            self.proxies.update()
        else:
            self.proxies.clear()
        if not self._showsDraft:
            flat_view.showResult(self.viewing, self.proxies.labels())
        if result:
            shown = (result, len(self.workflow.mosaic().tiles), result["settings"]["view"])
            if self._shown and shown != self._shown:  # a loaded scene has its own zoom
                flatPose().fit()
            elif widget and not self._shown:
                widget.mrmlSliceNode().Modified()  # or segments are drawn as before the loading
            if not self._shown or result != self._shown[0]:
                ui.readSection.collapsed = False  # from now on the user reads
            self._shown = shown
        isLinked = showsScan and ui.pointerCheckBox.checked
        self.pointer.follow(self.workflow.mosaic() if isLinked else None)
        measured = {node: describe(found) for node, found in self.proxies.shown.items()}
        ui.measureLabel.text = "\n".join(f"{n.GetName()}: {t}" for n, t in measured.items() if t)
        ui.measureLabel.visible = bool(ui.measureLabel.text)
        if sections := sectionsWidget():  # which is drawn anew at a new size
            self.follow(sections.mrmlSliceNode(), vtk.vtkCommand.ModifiedEvent)
        if widget:
            layers = widget.mrmlSliceCompositeNode()
            self.follow(layers, vtk.vtkCommand.ModifiedEvent)
            ui.opacitySlider.value = layers.GetForegroundOpacity()
            for event in WHEEL:
                self._wheel.add(widget.sliceView().interactor(), event)

    def showPartial(self, draft: Draft) -> None:
        if not self._showsDraft:
            self.proxies.clear()
        self._showsDraft = True
        self.pointer.follow(None)
        flat_view.showDraft(draft, self.workflow.result(), self.parameters["distortion"])

    def missing(self) -> str:
        try:
            self.workflow.scan()
            if self.workflow.needsTargets():
                return self.finder.missing()
            self.workflow.choices()
        except InputError as error:
            return str(error)
        return ""

    def plan(self) -> str:
        workflow = self.workflow
        if workflow.needsTargets():
            plan = self.curves.plan()
        elif workflow.isCurrent():
            return ""
        else:
            names = [node.GetName() for node in self.parameters.nodes("Targets")]
            names += note["names"] if (note := workflow.surfaces.note()) else []
            what = (
                names[0] if len(names) == 1 else _("the {count} targets").format(count=len(names))
            )
            plan = _("Apply will unfold {what}.").format(what=what)
        return f"{_('The flat image is out of date.')} {plan}" if workflow.result() else plan

    def summary(self) -> tuple[str, bool]:
        if (result := self.workflow.result()) is None:
            return "", False
        if error := self.scroller.error:
            return str(error), True
        if not result["isWhole"]:
            return _failure(result), True
        state = "" if self.missing() or self.plan() else _("The flat image is ready.")
        if result["settings"]["method"] == "paper":
            state += " " + _("Fitted on {device}.").format(device=deviceName(result["device"]))
        warnings = result["warnings"]
        if len(warnings) > MOST_WARNINGS:
            more = _("{count} more warnings are under Check each curve.")
            shown = MOST_WARNINGS - 1
            warnings = [*warnings[:shown], more.format(count=len(warnings) - shown)]
        return "\n".join(filter(None, [state.strip(), *warnings, result["otherWarning"]])), False

    # The user's actions

    def onVolume(self, node: Node) -> None:
        self.workflow.switchTo(node)
        showInSlices(node)

    def onImage(self, role: str, node: Node, segmentID: str = "") -> None:
        self.parameters.setImage(role, node, segmentID)
        self.onEdited()

    def onOpacity(self, opacity: float) -> None:
        if widget := flatWidget():
            widget.mrmlSliceCompositeNode().SetForegroundOpacity(opacity)

    def onWheel(self, interactor: Any, event: str) -> None:
        if not interactor.GetControlKey() and self.workflow.result():  # with Ctrl, it zooms
            layers = 1 if "Forward" in event else -1
            self.attempt(lambda: self.scroller.scroll(layers), quiet=True)

    def onSample(self) -> None:
        self.start(self.finder.sampleTask, lambda sample: showInSlices(sample[0]))

    def onPlace(self, kind: str, name: str) -> None:
        node = addNode(f"vtkMRMLMarkups{kind}Node", name)
        node.GetDisplayNode().SetPropertiesLabelVisibility(False)  # it would measure the flat image
        node.GetDisplayNode().SetSelectedColor(*MEASURE_COLOUR)
        node.SetAttribute(NO_TARGET, "1")
        assignToCase(node, self.parameters.node("Volume"))
        startPlacing(node, False)

    def onApply(self) -> None:
        if self.workflow.needsTargets():
            self.start(self.finder.findTask, lambda _nodes: self.onApply())
            return
        self.start(
            lambda: self.workflow.unfoldTask(requireTorch, resume=False),
            lambda _result: self._showEverything(),
        )
        if self.runner.busy:
            openLayout(self.parameters["sections"] and bool(self.parameters.nodes("Targets")))

    def followEdit(self) -> None:
        """Go on from the last fit, where that is quick and needs nothing installed."""
        workflow = self.workflow
        if not self.ui.liveCheckBox.checked or workflow.needsTargets():
            return
        if not workflow.result() or workflow.isCurrent():
            return
        choices = workflow.choices()
        if workflow.fitMatches(choices) or choices.fit.method == "fast":
            self.start(lambda: workflow.unfoldTask(requireTorch, resume=True), quiet=True)

    def onExport(self) -> None:
        source = ""
        if self.parameters["dicom"] and not dicomFileOf(self.parameters.node("Volume")):
            title = _("Choose one DICOM file of this scan, to file the series in its study")
            if not (source := qt.QFileDialog.getOpenFileName(self.widget, title, "", "")):
                return
        if folder := self.askForFolder():
            self.start(
                lambda: exportTask(self.proxies.markups, folder, source),
                lambda _none: self.tell(_("Exported to {folder}").format(folder=folder)),
            )

    def onApplyFit(self) -> None:
        title, kinds = _("Choose the fit.json of an export"), _("Saved fits") + " (*.json)"
        if path := qt.QFileDialog.getOpenFileName(self.widget, title, "", kinds):
            self.start(
                lambda: self.workflow.applyFitTask(path), lambda _result: self._showEverything()
            )

    def _showEverything(self) -> None:
        flat_view.showEverything(self.viewing)


def _failure(result: Result) -> str:
    """Why a result failed. Its lesser warnings stay out of the status line, which is then red."""
    if result["astray"]:
        reason = _(
            "FAILED: what is outlined in red lies on no structure in the scan. Check that the "
            "curves are this scan's, and in register with it."
        )
    else:
        reason = _("FAILED: a target is torn or off the sheet, on every sheet that holds it.")
    return f"{reason} {_('The names and all warnings are under Check each curve.')}"
