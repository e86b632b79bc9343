"""The panel's first step: ticking segments and curves, and finding, tracing or correcting them."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import slicer
from slicer.i18n import tr as _

from neural_anatomy.errors import InputError
from neural_anatomy.panel.base import Panel
from neural_anatomy.panel.checklist import CheckList, Row
from neural_anatomy.scene.markups import placedPoints, startPlacing, stopPlacing
from neural_unfolding.panel.target_list import targetRows
from neural_unfolding.scene.finder import MODEL, TargetFinder
from neural_unfolding.scene.ribs import RibEditor

ADD, REMOVE = "add", "remove"
PURPOSE = "NeuralUnfolding.Purpose"  # on the clicks' node, where they are not to be traced


class CurvesSection:
    def __init__(self, panel: Panel, finder: TargetFinder) -> None:
        self.panel, self.finder, self.ribs = panel, finder, RibEditor(finder.workflow)
        self.ui = ui = panel.ui
        self.parameters, self._neededChoice = panel.parameters, False
        self.segmentList = CheckList(ui.segmentList, self.onSegmentsTicked)
        self.targetList = CheckList(ui.targetList, self.onTicked)
        panel.bindSelector(ui.sourceSelector, "Source", finder.chooseSource)
        for button, action in (
            (ui.findButton, lambda: panel.start(finder.findTask)),
            (ui.traceButton, self.onTrace),
            (ui.rightLowerButton, lambda: self.onRenumber("right", -1)),
            (ui.rightHigherButton, lambda: self.onRenumber("right", 1)),
            (ui.rightConfirmButton, lambda: self.onRenumber("right", 0)),
            (ui.leftLowerButton, lambda: self.onRenumber("left", -1)),
            (ui.leftHigherButton, lambda: self.onRenumber("left", 1)),
            (ui.leftConfirmButton, lambda: self.onRenumber("left", 0)),
            (ui.addRibButton, lambda: self.onAskForRib(ADD)),
            (ui.removeRibButton, lambda: self.onAskForRib(REMOVE)),
        ):
            button.connect("clicked()", action)

    def refresh(self) -> None:
        ui, nodes = self.ui, self.parameters.nodes("Targets")
        volume, source = map(self.parameters.node, ("Volume", "Source"))
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        self.panel.follow(hierarchy, hierarchy.SubjectHierarchyItemModifiedEvent)
        self.panel.follow(hierarchy, hierarchy.SubjectHierarchyItemReparentedEvent)
        self.targetList.show(targetRows(), set(nodes))
        ui.targetList.visible = ui.targetLabel.visible = bool(self.targetList.rows)
        ui.segmentList.visible = ui.segmentLabel.visible = bool(source and not source.IsA(MODEL))
        for widget in (ui.sourceSelector, ui.sourceLabel, ui.curvesSection):
            widget.visible = bool(volume or source)
        self.panel.form.setVisible("find", bool(volume) and not (source or nodes))
        missing = self.finder.missing()
        ui.findButton.enabled = not (missing or self.panel.runner.busy)
        ui.findButton.toolTip = missing or _("Make a named curve along each, which you can edit.")
        self._refreshRibs()
        self._refreshClicks()

        # The section opens by itself when the next step is in it.
        hasChoice = bool(volume and (missing or source))
        needsChoice = hasChoice and not self.finder.workflow.result()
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

    def _refreshRibs(self) -> None:
        ui = self.ui
        ui.ribsBox.visible = bool(self.ribs.ribs())
        ui.oneRibRow.enabled = not self.panel.runner.busy
        for side, row, confirm in (
            ("right", ui.rightRibsRow, ui.rightConfirmButton),
            ("left", ui.leftRibsRow, ui.leftConfirmButton),
        ):
            row.enabled = bool(ribs := self.ribs.ribs(side))
            confirm.enabled = not all(rib.sure for rib in ribs.values())

    def _refreshClicks(self) -> None:
        ui, clicks = self.ui, self.parameters.node("Clicks")
        ui.traceButton.enabled = bool(self.parameters.node("Volume")) and not self.panel.runner.busy
        ui.traceButton.text, ui.clicksLabel.visible = _("Trace from clicks"), clicks is not None
        if clicks is None:
            return
        self.panel.follow(clicks, clicks.PointPositionDefinedEvent)
        self.panel.follow(clicks, clicks.PointRemovedEvent)
        purpose, points = clicks.GetAttribute(PURPOSE), placedPoints(clicks)
        ui.traceButton.text = _("Trace these clicks") if len(points) > 1 else _("Stop clicking")
        ui.clicksLabel.text = {
            ADD: _("Click on the rib that has no curve, in a slice or on the flat image."),
            REMOVE: _("Click on the false rib, in a slice or on the flat image."),
            None: _("Click along one vessel or rib, in order. Its two ends are often enough."),
        }[purpose]
        if purpose and len(points):
            self.finder.dropClicks()
            if purpose == ADD:
                self.panel.start(lambda: self.ribs.addTask(points[0]), self.panel.onEdited)
            else:
                self._edit(lambda: self.ribs.removeAt(points[0]))

    def _edit(self, change: Callable[[], object]) -> None:
        """Make a change that the picture then follows, or say why it cannot be made."""

        def edit() -> None:
            change()
            self.panel.onEdited()

        self.panel.attempt(edit)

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

    def onRenumber(self, side: str, change: int) -> None:
        self._edit(lambda: self.ribs.renumber(side, change))

    def onAskForRib(self, purpose: str) -> None:
        """The next click in a view says which rib."""
        clicks = self.finder.startClicks()
        clicks.SetAttribute(PURPOSE, purpose)
        startPlacing(clicks, False)

    def onTrace(self) -> None:
        if (clicks := self.parameters.node("Clicks")) is None:
            self.panel.attempt(lambda: startPlacing(self.finder.startClicks(), True))
            return
        stopPlacing()
        if clicks.GetNumberOfDefinedControlPoints() < 2:
            self.panel.attempt(self.finder.dropClicks)
        else:
            self.panel.start(lambda: self.finder.traceTask(clicks), self.panel.onEdited)
