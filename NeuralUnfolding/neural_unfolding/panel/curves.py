"""The panel's first step: ticking segments and curves, finding curves, and tracing them."""

from typing import Any

import slicer
from slicer.i18n import tr as _

from neural_anatomy.panel.base import Panel
from neural_anatomy.panel.checklist import CheckList, Row
from neural_unfolding.panel.proxy_markups import startPlacing, stopPlacing
from neural_unfolding.panel.target_list import targetRows
from neural_unfolding.scene.finder import MODEL, TargetFinder
from neural_unfolding.scene.targets import notesOn


class CurvesSection:
    def __init__(self, panel: Panel, finder: TargetFinder) -> None:
        self.panel, self.finder = panel, finder
        self.ui, self.parameters = panel.ui, panel.parameters
        self.segmentList = CheckList(self.ui.segmentList, self.onSegmentsTicked)
        self.targetList = CheckList(self.ui.targetList, self.onTicked)
        panel.bindSelector(self.ui.sourceSelector, "Source", finder.chooseSource)
        self.ui.findButton.connect("clicked()", lambda: panel.start(finder.findTask))
        self.ui.traceButton.connect("clicked()", self.onTrace)

    def refresh(self) -> None:
        ui, nodes = self.ui, self.parameters.nodes("Targets")
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        self.panel.follow(hierarchy, hierarchy.SubjectHierarchyItemModifiedEvent)
        self.panel.follow(hierarchy, hierarchy.SubjectHierarchyItemReparentedEvent)
        self.targetList.show(targetRows(), set(nodes))
        ui.notesLabel.text = "\n".join(notesOn(nodes))
        ui.notesLabel.visible = bool(ui.notesLabel.text)

        missing, clicks = self.finder.missing(), self.parameters.node("Clicks")
        ui.findButton.enabled = not (missing or self.panel.runner.busy)
        ui.findButton.toolTip = missing or _("Make a named curve along each, which you can edit.")
        ui.traceButton.enabled = bool(self.parameters.node("Volume")) and not self.panel.runner.busy
        ui.traceButton.text = _("Trace from clicks")
        if clicks:
            self.panel.follow(clicks, clicks.PointPositionDefinedEvent)
            self.panel.follow(clicks, clicks.PointRemovedEvent)
            isEnough = clicks.GetNumberOfDefinedControlPoints() > 1
            ui.traceButton.text = _("Trace these clicks") if isEnough else _("Stop clicking")
        ui.clicksLabel.visible = clicks is not None

        source = self.parameters.node("Source")
        ui.segmentList.visible = ui.segmentLabel.visible = bool(source and not source.IsA(MODEL))
        names, ticked = self.finder.listed()
        rows = [Row(name, (key,), 1) for key, name in names.items()]
        self.segmentList.show([Row(_("All"), tuple(names)), *rows] if rows else [], ticked)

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
