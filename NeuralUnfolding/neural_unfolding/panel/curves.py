"""The panel's first step: ticking segments and curves, finding curves, and tracing them."""

from contextlib import suppress
from typing import Any

import slicer
from slicer.i18n import tr as _

from neural_anatomy.errors import InputError
from neural_anatomy.panel.base import Panel
from neural_anatomy.panel.checklist import CheckList, Row
from neural_unfolding.panel.proxy_markups import startPlacing, stopPlacing
from neural_unfolding.panel.target_list import targetRows
from neural_unfolding.scene.finder import MODEL, TargetFinder


class CurvesSection:
    def __init__(self, panel: Panel, finder: TargetFinder) -> None:
        self.panel, self.finder = panel, finder
        self.ui, self.parameters = panel.ui, panel.parameters
        self._neededChoice = False
        self.segmentList = CheckList(self.ui.segmentList, self.onSegmentsTicked)
        self.targetList = CheckList(self.ui.targetList, self.onTicked)
        panel.bindSelector(self.ui.sourceSelector, "Source", finder.chooseSource)
        self.ui.findButton.connect("clicked()", lambda: panel.start(finder.findTask))
        self.ui.traceButton.connect("clicked()", self.onTrace)

    def refresh(self) -> None:
        ui, nodes, source = (
            self.ui,
            self.parameters.nodes("Targets"),
            self.parameters.node("Source"),
        )
        hierarchy, volume = (
            slicer.mrmlScene.GetSubjectHierarchyNode(),
            self.parameters.node("Volume"),
        )
        self.panel.follow(hierarchy, hierarchy.SubjectHierarchyItemModifiedEvent)
        self.panel.follow(hierarchy, hierarchy.SubjectHierarchyItemReparentedEvent)
        self.targetList.show(targetRows(), set(nodes))
        ui.targetList.visible = ui.targetLabel.visible = bool(self.targetList.rows)
        ui.segmentList.visible = ui.segmentLabel.visible = bool(source and not source.IsA(MODEL))
        ui.sourceSelector.visible = ui.sourceLabel.visible = bool(volume or source)
        ui.curvesSection.visible = bool(volume or source)
        self.panel.form.setVisible("find", bool(volume) and not (source or nodes))

        missing, clicks = self.finder.missing(), self.parameters.node("Clicks")
        ui.findButton.enabled = not (missing or self.panel.runner.busy)
        ui.findButton.toolTip = missing or _("Make a named curve along each, which you can edit.")
        ui.traceButton.enabled = bool(volume) and not self.panel.runner.busy
        ui.traceButton.text = _("Trace from clicks")
        if clicks:
            self.panel.follow(clicks, clicks.PointPositionDefinedEvent)
            self.panel.follow(clicks, clicks.PointRemovedEvent)
            isEnough = clicks.GetNumberOfDefinedControlPoints() > 1
            ui.traceButton.text = _("Trace these clicks") if isEnough else _("Stop clicking")
        ui.clicksLabel.visible = clicks is not None
        ui.clicksLabel.text = _(
            "Click along one vessel or rib in the slices, in order. Its two ends are often enough."
        )
        ui.ribsBox.visible = False

        # The section opens by itself when the next step is in it.
        needsChoice = bool(
            volume
            and not self.finder.workflow.result()
            and (missing or source or self.targetList.rows)
        )
        if needsChoice and not self._neededChoice:
            ui.curvesSection.collapsed = False
        self._neededChoice = needsChoice

        notes = self.finder.workflow.notes(nodes)
        with suppress(InputError):  # which the status line gives
            notes += self.finder.scanNotes()
        ui.notesLabel.text = "\n".join(notes)
        ui.notesLabel.visible = bool(notes)
        names, ticked = self.finder.listed()
        rows = [Row(name, (key,), 1) for key, name in names.items()]
        self.segmentList.show([Row(_("All"), tuple(names)), *rows] if rows else [], ticked)

    def plan(self) -> str:
        """What Apply will find before it unfolds."""
        if (source := self.parameters.node("Source")) is None:
            if self.finder.anatomy() == "ribs":
                return _("Apply will find and number the ribs, and unfold them.")
            return _("Apply will find the vault of the skull, and lay it flat.")
        names, ticked = self.finder.listed()
        what = _("the {count} ticked segments").format(count=len(ticked))
        if len(ticked) < 2:
            what = names[ticked[0]] if ticked else source.GetName()
        return _("Apply will unfold {what}.").format(what=what)

    def onSegmentsTicked(self, keys: tuple[str, ...], isTicked: bool) -> None:
        others = [key for key in self.finder.listed()[1] if key not in keys]
        self.finder.tick([*others, *keys] if isTicked else others)

    def onTicked(self, members: tuple[Any, ...], isTicked: bool) -> None:
        nodes = [node for node in self.parameters.nodes("Targets") if node not in members]
        chosen = {*nodes, *(members if isTicked else ())}
        listed = (node for row in self.targetList.rows for node in row.members)
        self.parameters.setNodes("Targets", [n for n in dict.fromkeys(listed) if n in chosen])
        self.panel.onEdited()

    def onTrace(self) -> None:
        if (clicks := self.parameters.node("Clicks")) is None:
            self.panel.attempt(lambda: startPlacing(self.finder.startClicks(), True))
            return
        stopPlacing()
        if clicks.GetNumberOfDefinedControlPoints() < 2:
            self.panel.attempt(self.finder.dropClicks)
        else:
            self.panel.start(lambda: self.finder.traceTask(clicks), self.panel.onEdited)
