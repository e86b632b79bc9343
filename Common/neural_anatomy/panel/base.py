"""What both panels do alike: follow the scene, and run tasks with progress and Cancel."""

import logging
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import qt
import slicer
import vtk
from slicer.i18n import tr as _

from neural_anatomy.errors import InputError
from neural_anatomy.panel.form import SettingsForm
from neural_anatomy.panel.runner import Runner
from neural_anatomy.panel.views import showInSlices
from neural_anatomy.progress import Progress
from neural_anatomy.scene.cases import showCase
from neural_anatomy.scene.nodes import Node, isPresent
from neural_anatomy.scene.observer import Observer
from neural_anatomy.scene.parameters import Parameters
from neural_anatomy.scene.results import unreadableNotice
from neural_anatomy.scene.tasks import Task

ALARM_STYLE = "color: #d9342b; font-weight: bold"
FIRST, LAST = 100.0, -100.0  # priorities that put an observer before and after the selectors' own

_openPanels: list["Panel"] = []


@contextmanager
def panelsWaiting(reason: str) -> Iterator[None]:
    """Disable every panel, and say why, during a call that runs the event loop itself."""
    for panel in _openPanels:
        panel.widget.enabled = False
        panel.ui.statusLabel.text, panel.ui.statusLabel.styleSheet = reason, ""
    slicer.app.processEvents()
    try:
        yield
    finally:
        for panel in _openPanels:
            panel.widget.enabled = True
            panel.refreshSoon()


class Panel(slicer.util.VTKObservationMixin):
    """The scene holds every choice. Handlers write to it, and `refresh` shows all of it again.

    The .ui file must have applyButton, cancelButton, progressBar and statusLabel.
    """

    def __init__(self, uiPath: str, parameters: Parameters) -> None:
        super().__init__()
        self.widget = slicer.util.loadUI(uiPath)
        self.ui = slicer.util.childWidgetVariables(self.widget)
        self.parameters = parameters
        self.form = SettingsForm(parameters, self.onEdited)
        self.runner = Runner(self._onProgress, self._onResult, self._onError)
        self.task: Task | None = None
        self.isActive = False
        self._afterwards: Callable[[Any], object] | None = None
        self._isQuiet = self._wasEdited = False
        self._notice = ("", False)  # of the last action, and whether it is an alarm
        self._selectors: dict[str, Any] = {}
        self._selected: dict[str, Node] = {}
        # While either holds, selectors change by themselves, and that is no choice by the user.
        self._isInBatch = self._isRemoving = False
        self._followed, self._watched = Observer(self.refreshSoon), Observer(self.onEdited)
        self._refreshTimer = qt.QTimer()
        self._refreshTimer.setSingleShot(True)
        self._refreshTimer.connect("timeout()", self._refreshNow)
        self.ui.cancelButton.connect("clicked()", self.cancel)
        scene = slicer.mrmlScene
        for event in (scene.StartCloseEvent, scene.StartImportEvent):
            self.addObserver(scene, event, self._onSceneReplaced)
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent):
            self.addObserver(scene, event, self.refreshSoon)
        for event, method, priority in (
            (scene.StartBatchProcessEvent, self._onBatch, FIRST),
            (scene.EndBatchProcessEvent, self._onBatch, LAST),
            (scene.NodeAboutToBeRemovedEvent, self._onRemoving, FIRST),
            (scene.NodeRemovedEvent, self._onRemoved, LAST),
        ):
            self.addObserver(scene, event, method, priority=priority)
        _openPanels.append(self)

    # What a panel supplies

    def refresh(self) -> None:
        """Show the scene's state in the panel's own widgets."""
        raise NotImplementedError

    def missing(self) -> str:
        """What the user must do before Apply, or nothing."""
        raise NotImplementedError

    def plan(self) -> str:
        """What Apply will do, in a sentence, or nothing if the result is up to date."""
        return ""

    def summary(self) -> tuple[str, bool]:
        """The state of the result in words, and whether it is a failure, which is red."""
        raise NotImplementedError

    def followEdit(self) -> None:
        """The user has changed something, and no task is running."""

    def showPartial(self, partial: Any) -> None:
        """A running job has a result so far."""

    def forget(self) -> None:
        """The scene is about to be closed, or another loaded."""

    @property
    def isIdle(self) -> bool:
        """Whether no task is running and no refresh is due."""
        return not (self.runner.busy or self._refreshTimer.active)

    # Following the scene

    def enter(self) -> None:
        """Start following the scene, as the module is opened."""
        self.isActive = True
        case, segmentID = self.parameters.case()
        if case is not None and showCase(case, segmentID):  # the other panel had another patient
            showInSlices(case)
        self._refreshNow()

    def exit(self) -> None:
        """Stop refreshing, as the module is left."""
        self.isActive = False

    def cleanup(self) -> None:
        """Remove the observers and end the worker thread, as the module is unloaded."""
        self.isActive = False
        self.removeObservers()
        _openPanels.remove(self)
        for selector in self._selectors.values():  # Reload leaves the old widgets alive
            selector.blockSignals(True)
            selector.setMRMLScene(None)
        for observer in (self._followed, self._watched):
            observer.keep(lambda _node, _event: False)
        self._refreshTimer.stop()
        self.runner.close()

    def bindSelector(self, selector: Any, role: str, choose: Callable[[Node], object]) -> None:
        """Make a node selector show the node in `role`, and call `choose` with the user's pick."""

        def chosen(node: Node) -> None:
            if not (self._isInBatch or self._isRemoving or node is self._selected.get(role)):
                self._selected[role] = node
                self.cancel()
                self.attempt(lambda: choose(node))

        selector.setMRMLScene(slicer.mrmlScene)
        selector.connect("currentNodeChanged(vtkMRMLNode*)", chosen)
        self._selectors[role] = selector

    def follow(self, node: Node, event: int) -> None:
        """Refresh after this event, for as long as the node is in the scene."""
        self._followed.add(node, event)

    def watch(self, events: Iterable[tuple[Node, int]]) -> None:
        """Take these events, and no others, as edits by the user."""
        wanted = set(events)
        self._watched.keep(lambda node, event: (node, event) in wanted)
        for node, event in wanted:
            self._watched.add(node, event)

    def onEdited(self, *_event: Any) -> None:
        """Note an edit by the user, which the next refresh follows."""
        if not slicer.mrmlScene.IsBatchProcessing():
            self._wasEdited, self._notice = True, ("", False)
            self.refreshSoon()

    def refreshSoon(self, *_event: Any) -> None:
        """Many events make one refresh, after the change that caused them is whole."""
        if self.isActive:
            self._refreshTimer.start(0)

    def _refreshNow(self) -> None:
        if not (self.isActive and self.widget.enabled) or slicer.mrmlScene.IsBatchProcessing():
            return
        if self.parameters.caseWasDeleted():
            self.parameters.chooseCase(None)
        self._followed.keep(lambda node, _event: isPresent(node))
        self.follow(self.parameters.getNode(), vtk.vtkCommand.ModifiedEvent)
        for role, selector in self._selectors.items():
            wasBlocked = selector.blockSignals(True)
            self._selected[role] = self.parameters.node(role)
            selector.setCurrentNode(self._selected[role])
            selector.blockSignals(wasBlocked)
        self.form.refresh()
        missing, plan = self.missing(), ""
        try:
            self.refresh()
            self._takeEdit(missing)
            plan = "" if missing or self.runner.busy else self.plan()
            status = self._status(missing or plan)
        except InputError as error:
            status = str(error), True
        ui, busy = self.ui, self.runner.busy
        ui.applyButton.enabled = not (missing or busy)
        ui.applyButton.toolTip = missing or plan or _("Make the result, or bring it up to date.")
        ui.cancelButton.visible = ui.progressBar.visible = busy
        if not busy:  # text that comes and goes would move the slider that is being dragged
            ui.statusLabel.text = status[0]
            ui.statusLabel.styleSheet = ALARM_STYLE if status[1] else ""

    def _status(self, nextStep: str) -> tuple[str, bool]:
        if self._notice[0] or self.runner.busy:
            return self._notice
        if unreadable := unreadableNotice(self._selected.values()):
            return unreadable, True
        summary, isFailure = self.summary()
        return "\n".join(filter(None, (nextStep, summary))), isFailure

    def _takeEdit(self, missing: str) -> None:
        if not self._wasEdited or missing:
            return
        if self.task is None:
            self._wasEdited = False
            self.followEdit()
        elif self.task.steer:  # the edit stays noted, in case the job is past taking it
            self.task.steer()

    def _onBatch(self, scene: Node, _event: str) -> None:
        self._isInBatch = bool(scene.IsBatchProcessing())

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _onRemoving(self, _scene: Node, _event: str, node: Node) -> None:
        """A selector falls to a neighbour of a deleted node, which may be another patient's."""
        if node in self._selected.values():
            self._isRemoving = True
            self.cancel()

    def _onRemoved(self, *_event: Any) -> None:
        self._isRemoving = False

    def _onSceneReplaced(self, *_event: Any) -> None:
        self.cancel()
        self.forget()

    # Running tasks

    def attempt(self, action: Callable[[], object], quiet: bool = False) -> None:
        """Do something for the user, and tell them if it fails. A quiet failure opens no dialog."""
        self._notice = ("", False)
        try:
            action()
        except Exception as error:
            self.report(error, quiet)
        self.refreshSoon()

    def start(
        self,
        makeTask: Callable[[], Task],
        afterwards: Callable[[Any], object] | None = None,
        quiet: bool = False,
    ) -> None:
        """Run a task beside the event loop, with progress and Cancel.

        Args:
            makeTask: Makes the task. An error from it is shown as the task's own would be.
            afterwards: Gets what the task's `commit` returns.
            quiet: Whether a failure shows only in the status line, with no dialog.
        """

        def begin() -> None:
            task = makeTask()
            self.task, self._afterwards, self._isQuiet = task, afterwards, quiet
            self._wasEdited = False
            self.ui.progressBar.value = 0
            self.runner.start(task.job)

        self.attempt(begin, quiet)

    def cancel(self) -> None:
        """Stop any task, and leave the scene as it was."""
        self.runner.cancel()
        self.task, self._wasEdited, self._notice = None, False, ("", False)
        self.refreshSoon()

    def tell(self, text: str, alarm: bool = False) -> None:
        """Show a message in the status line until the next edit or action. An alarm is red."""
        self._notice = text, alarm

    def askForFolder(self) -> str:
        """Ask the user for a folder to export to. It is empty if they cancel."""
        return qt.QFileDialog.getExistingDirectory(self.widget, _("Export to a folder"))

    def _onProgress(self, progress: Progress) -> None:
        self.ui.progressBar.value = round(100 * min(progress.fraction, 1))
        self.ui.progressBar.setFormat(progress.stage)
        if progress.partial is not None:
            self.showPartial(progress.partial)

    def _onResult(self, result: Any) -> None:
        task, afterwards, self.task = self.task, self._afterwards, None
        assert task

        def finish() -> None:
            with slicer.util.RenderBlocker():
                committed = task.commit(result)
            if afterwards:
                afterwards(committed)

        self.attempt(finish, self._isQuiet)

    def _onError(self, error: BaseException) -> None:
        self.task = None
        self.refreshSoon()
        self.report(error, self._isQuiet)

    def report(self, error: BaseException, quiet: bool) -> None:
        """Show an error in the status line and, unless `quiet`, in a dialog."""
        self.tell(str(error) or type(error).__name__, alarm=True)
        details = {}
        if not isinstance(error, InputError | OSError):
            details["detailedText"] = "".join(traceback.format_exception(error))
            logging.error(details["detailedText"])
        if not quiet:
            slicer.util.errorDisplay(self._notice[0], textFormat=qt.Qt.PlainText, **details)


def deviceName(device: str) -> str:
    """A torch device's name in words for the user."""
    return _("the CPU") if device == "cpu" else _("the GPU")
