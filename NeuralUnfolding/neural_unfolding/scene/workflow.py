"""The module's work on the scene, with no Qt: what is chosen, what is made, and what is stale."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import slicer

from neural_anatomy.core.provenance import same_fingerprint
from neural_anatomy.errors import InputError
from neural_anatomy.progress import Job, Progress
from neural_anatomy.scene.nodes import Node, isPresent, nodesUnder, referenced, setReferenced
from neural_anatomy.scene.parameters import Parameters
from neural_anatomy.scene.results import Result, Stored, isOutput
from neural_anatomy.scene.segmentations import SegmentSources
from neural_anatomy.scene.sources import Source, Sources
from neural_anatomy.scene.tasks import Task
from neural_unfolding.files.results import read_fit
from neural_unfolding.reading_settings import (
    PRESETS,
    CenterlineSettings,
    FilingSettings,
    PanelSettings,
    ViewSettings,
)
from neural_unfolding.scene.mosaic import SheetMosaic
from neural_unfolding.scene.outputs import writePicture
from neural_unfolding.scene.panel_settings import PREFERENCES, FindSettings, OverlaySettings
from neural_unfolding.scene.pictures import Picture, readOutPicture
from neural_unfolding.scene.request import FitChoices, SceneRun
from neural_unfolding.scene.surfaces import NOTE, FoundSurfaces
from neural_unfolding.scene.targets import addTargets, areAlike, isTarget, notesOn, targetsFrom
from neural_unfolding.settings import FitSettings, ReadoutSettings
from neural_unfolding.targets.curves import control_points
from neural_unfolding.targets.markups import markup_of
from neural_unfolding.targets.target import Target

TOOL = "unfolding"
OUTPUTS = ("Image", "Distortion", "Marks", "Sheet", "Table")
SETTINGS = (
    CenterlineSettings,
    FitSettings,
    ReadoutSettings,
    ViewSettings,
    FilingSettings,
    PanelSettings,
    FindSettings,
    OverlaySettings,
)
# The roles that a result remembers, beside its targets.
COMPANIONS = ("Source", "Mask", "Bone", "Overlay", "Other")


def checkStillPresent(what: str, *nodes: Node) -> None:
    """Refuse to commit a task whose input nodes were deleted while it ran. `what` names them."""
    if not all(map(isPresent, nodes)):
        raise InputError(f"{what} was deleted during the run, so nothing was changed.")


class Workflow:
    """The user's choices, the result of the chosen volume, and the tasks that update it.

    The parameter node's roles are "Volume", "Targets" and the COMPANIONS.
    """

    def __init__(self, getParameterNode: Callable[[], Node]) -> None:
        self.parameters = Parameters(getParameterNode, SETTINGS)
        self.sources, self.segments = Sources(), SegmentSources()
        self.surfaces = FoundSurfaces(self.parameters)
        self._stored = Stored(SheetMosaic.fromText)
        self._pictures: dict[SheetMosaic, Callable[[], Picture]] = {}  # of the newest mosaic only

    def forget(self) -> None:
        """Drop all that is cached, as when the scene is replaced."""
        for kept in (self.sources, self.segments, self._stored):
            kept.clear()
        self._pictures = {}
        self.surfaces.forget()

    # Choosing

    def update(self, **settings: Any) -> None:
        """Change settings by name. A preset is applied first, so that the others override it."""
        if "preset" in settings:
            names = {name for preset in PRESETS.values() for name in preset.settings}
            own = PRESETS[settings["preset"]].settings if settings["preset"] in PRESETS else {}
            settings = {n: self.parameters.fields[n].default for n in names} | own | settings
        self.parameters.update(**settings)

    def choose(self, volumeNode: Node, targets: Sequence[Node] | int) -> None:
        """Choose a volume, and as targets some markups nodes or a subject hierarchy folder's."""
        nodes = filter(isTarget, nodesUnder(targets)) if isinstance(targets, int) else targets
        nodes = list(dict.fromkeys(nodes))
        for node in nodes:
            if not isTarget(node):
                raise InputError(f"'{node.GetName()}' is not a curve, a line or a point list.")
        self.chooseVolume(volumeNode)
        self.parameters.setNodes("Targets", nodes)
        self.surfaces.drop()

    def chooseVolume(self, volumeNode: Node) -> None:
        """Choose a volume for a script: the last one's nodes are dropped, and the settings stay."""
        self.parameters.chooseCase(volumeNode, keep=self.parameters.fields)

    def switchTo(self, volumeNode: Node) -> None:
        """Choose a volume, with the inputs and settings of its result, or else with none."""
        self.parameters.chooseCase(volumeNode, keep=PREFERENCES)
        if result := self.result():
            self.parameters.setNodes("Targets", referenced(result.record, "Targets"))
            for name in (NOTE, "SourceKeys"):
                self.parameters[name] = result[name]
            for role in COMPANIONS:
                with suppress(InputError):  # its segment may be gone
                    segmentID = result[f"{role}SegmentID"] or ""
                    self.parameters.setImage(role, result.node(f"Chosen{role}"), segmentID)
            self.parameters.restore((result["look"] or {}) | result["settings"])

    def recordCompanions(self, result: Result) -> None:
        """Store the chosen COMPANIONS with a result, for `switchTo` to restore."""
        for role in COMPANIONS:
            setReferenced(result.record, f"Chosen{role}", self.parameters.nodes(role))
            result[f"{role}SegmentID"] = self.parameters.segmentID(role)

    def scan(self) -> Source:
        """The chosen volume. Raises InputError if there is none, or if it is a result."""
        volumeNode = self.parameters.node("Volume")
        if volumeNode is None or not volumeNode.IsA("vtkMRMLVolumeNode"):
            raise InputError("Choose a volume.")
        if isOutput(volumeNode):
            raise InputError(f"'{volumeNode.GetName()}' is a result: choose the scan itself.")
        return self.sources.get("Volume", volumeNode)

    def bone(self) -> Source | None:
        """The segment chosen as bone, if any."""
        if self.parameters.node("Bone") is None:
            return None
        return self._image("Bone", "Choose the segment of bone under Advanced, or no bone at all.")

    def _image(self, role: str, ifMissing: str) -> Source:
        if not self.parameters.hasImage(role):
            raise InputError(ifMissing)
        return self.sources.get(role, self.parameters.node(role), self.parameters.segmentID(role))

    def _readout(self, scan: Source) -> ReadoutSettings:
        settings = self.parameters.settings(ReadoutSettings)
        return replace(settings, interpolation="nearest") if scan.isLabel else settings

    def choices(self) -> FitChoices:
        """All that a fit depends on. Raises InputError with the first thing that is missing."""
        scan, nodes = self.scan(), self.parameters.nodes("Targets")
        if result := self.result():
            self.parameters.fillIn(result["settings"])
        targets, surfaces, note = targetsFrom(nodes), self.surfaces.targets(), self.surfaces.note()
        if surfaces is None:  # those of a loaded scene serve only to read its own sheets out
            stored = self.mosaic().fits if result else []
            surfaces = [target for fit in stored for target in fit.targets if target.is_surface]
        if not (targets or surfaces):
            raise InputError("Tick a curve or point list, or choose segments to find curves in.")
        fit, mask, bone = self.parameters.settings(FitSettings), None, None
        if fit.image_loss == "mask":
            mask = self._image("Mask", "Choose the segment that the mask loss is to show.")
        if fit.image_loss == "intensity":
            bone = self.bone()
        readout, view = self._readout(scan), self.parameters["view"]
        return FitChoices(scan, mask, bone, nodes, targets, fit, readout, view, surfaces, note)

    def needsTargets(self) -> bool:
        """Whether Apply must first find what to unfold."""
        if self.surfaces.targets() is None:
            return not (self.result() and self.fitMatches(self.choices()))
        return not (self.parameters.nodes("Targets") or self.surfaces.note())

    def notes(self, nodes: Sequence[Node]) -> list[str]:
        """What was assumed or left out in finding these curves, and the chosen surfaces."""
        ofSurfaces = note["notes"] if (note := self.surfaces.note()) else []
        return list(dict.fromkeys([*notesOn(nodes), *ofSurfaces]))

    # The result

    def result(self) -> Result | None:
        """The chosen volume's result, if it has one."""
        return Result.find(TOOL, self.parameters.node("Volume"))

    def existing(self) -> Result:
        """The chosen volume's result. Raises InputError if it has none."""
        if result := self.result():
            return result
        raise InputError("The chosen volume has not been unfolded yet.")

    def mosaic(self) -> SheetMosaic:
        """The sheets that are stored with the result."""
        return self._stored.get(self.existing())

    def picture(self) -> Callable[[], Picture]:
        """A getter of the result's picture, for any thread. In a loaded scene it reads it out."""
        self.checkScanUnchanged()
        if (mosaic := self.mosaic()) not in self._pictures:
            volume, stored = self.scan().volume, self.existing()["settings"]
            settings = ReadoutSettings(**{f.name: stored[f.name] for f in fields(ReadoutSettings)})
            read = partial(readOutPicture, mosaic.fits, volume, settings, stored["view"])
            self._pictures = {mosaic: cache(read)}
        return self._pictures[mosaic]

    def scanMatches(self, result: Result) -> bool:
        """Whether the scan is still where, and as, it was read out."""
        return self.sources.get("Volume", result.node("Input")).matches(result["scan"])

    def checkScanUnchanged(self) -> None:
        """Refuse to read from a result whose scan has since been edited or moved."""
        if not self.scanMatches(self.existing()):
            raise InputError("The volume has changed or moved since it was unfolded: apply again.")

    def fitMatches(self, choices: FitChoices) -> bool:
        """Whether the result's sheet was fitted to these targets, fit settings and images."""
        if (result := self.result()) is None:
            return False
        fit = self.mosaic().fits[0]
        usesScan = choices.fit.image_loss == "intensity" or bool(choices.surfaces)
        return (
            fit.settings == choices.fit
            and areAlike([each for each in fit.targets if not each.is_surface], choices.targets)
            and result[NOTE] == choices.surfacesNote
            and (not usesScan or self.scanMatches(result))
            and same_fingerprint(choices.mask.fingerprint if choices.mask else None, result["mask"])
            and same_fingerprint(choices.bone.fingerprint if choices.bone else None, result["bone"])
        )

    def isCurrent(self) -> bool:
        """Whether the result meets every present choice, and still has all of its nodes."""
        choices, result = self.choices(), self.result()
        return (
            result is not None
            and choices.settings.items() >= result["settings"].items()
            and result["names"] == [target.name for target in choices.targets]
            and self.fitMatches(choices)
            and self.scanMatches(result)
            and all(result.node(role) for role in OUTPUTS)
        )

    # Tasks

    def unfoldTask(self, requireTorch: Callable[[], object], resume: bool) -> Task:
        """Run the pipeline on the present choices, with no new fit if the stored one meets them.

        Args:
            requireTorch: Called before the paper's method, to install torch or to raise.
            resume: Whether to go on from the last fit. If not, only the input counts.
        """
        choices, result = self.choices(), self.result()
        fits = self.mosaic().fits if result else []
        isResumed = bool(result and result["isResumed"])
        keepsFit = self.fitMatches(choices) and (resume or not isResumed)
        if keepsFit:
            run = SceneRun(choices, fits)
        elif self.surfaces.targets() is None:
            raise InputError("The surfaces of a loaded scene must be found again: click Apply.")
        else:
            isResumed = resume and bool(fits and choices.targets and result and result["names"])
            run = SceneRun(choices, resumeFrom=fits[0] if isResumed else None)
            if choices.targets and choices.fit.method == "paper":
                requireTorch()

        def steer() -> None:
            if self.needsTargets() or (newest := self.choices()).scan.node is not choices.scan.node:
                return
            if newest.surfacesNote == choices.surfacesNote:
                run.steer(newest)

        def commit(outcome: tuple[FitChoices, Picture]) -> Result:
            met, picture = outcome
            return self._commit(met, picture, isResumed or met is not choices)

        return Task(run.job(), commit, None if keepsFit else steer)

    def _commit(self, choices: FitChoices, picture: Picture, isResumed: bool) -> Result:
        checkStillPresent("A curve", *choices.nodes)
        result = Result.open(TOOL, choices.scan.node)
        writePicture(result, picture)
        setReferenced(result.record, "Targets", choices.nodes)
        self.recordCompanions(result)
        result["mask"], result["bone"] = (s and s.fingerprint for s in (choices.mask, choices.bone))
        result.discard("Other")  # it was read out on the earlier sheet
        result["isPlain"], result["otherWarning"] = True, None
        result[NOTE] = choices.surfacesNote
        result["SourceKeys"] = self.parameters.note("SourceKeys")
        result["scan"], result["settings"] = choices.scan.fingerprint, choices.settings
        result["names"] = [target.name for target in choices.targets]
        result["isResumed"] = isResumed
        self._stored.keep(result, picture.mosaic)
        self._pictures = {picture.mosaic: lambda: picture}
        return result

    def applyFitTask(self, path: str | Path) -> Task:
        """Read the chosen volume out on a saved sheet, and add that sheet's curves."""
        scan, view = self.scan(), self.parameters["view"]
        volume, readout = scan.volume, self._readout(scan)

        def job() -> Job[tuple[list[Target], Picture]]:
            yield Progress("Reading the scan out", 0.2)
            saved = read_fit(path)
            if saved.targets[0].is_surface:
                return [], readOutPicture([saved], volume, readout, view)
            sparse = list(map(control_points, saved.targets))
            # The sheet stays as it is. Its targets become the curves that the scene will hold.
            fit = replace(saved, targets=tuple(markup_of(each).target() for each in sparse))
            return sparse, readOutPicture([fit], volume, readout, view)

        def commit(outcome: tuple[list[Target], Picture]) -> Result:
            curves, picture = outcome
            checkStillPresent("The volume", scan.node)
            fit = picture.mosaic.fits[0]
            targets, surfaces = (list(fit.targets), []) if curves else ([], list(fit.targets))
            with slicer.util.NodeModify(self.parameters.getNode()):
                nodes = addTargets(curves, "Curves of the saved fit") if curves else []
                self.choose(scan.node, nodes)
                self.surfaces.keep(surfaces, scan.node, [])
                self.parameters.restore(vars(fit.settings))
            choices = FitChoices(scan, None, None, nodes, targets, fit.settings, readout, view)
            choices = replace(choices, surfaces=surfaces, surfacesNote=self.surfaces.note())
            return self._commit(choices, picture, isResumed=False)

        return Task(job(), commit)
