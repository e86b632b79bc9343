"""The module's work on the scene, with no Qt: what is chosen, what is made, and what is stale."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

import slicer

from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.scene.images import setGreys, writeVolume
from neural_anatomy.scene.nodes import (
    Node,
    addNode,
    isPresent,
    nodesUnder,
    referenced,
    setReferenced,
)
from neural_anatomy.scene.parameters import Parameters
from neural_anatomy.scene.results import Result, Stored, isOutput
from neural_anatomy.scene.sources import Sources
from neural_anatomy.scene.tasks import Task, oneStep
from neural_unfolding.core.phantom import chest_phantom
from neural_unfolding.core.reward import Images
from neural_unfolding.core.targets import Target, resample
from neural_unfolding.files.results import write_result
from neural_unfolding.scene.atlas import Atlas
from neural_unfolding.scene.outputs import SCALAR_VOLUME, writePicture
from neural_unfolding.scene.pictures import Picture
from neural_unfolding.scene.request import Request, Run, readAgain
from neural_unfolding.scene.targets import addTargets, areAlike, isTarget, targetsFrom
from neural_unfolding.settings import FitSettings, ReadoutSettings

TOOL = "unfolding"
OUTPUTS = ("Image", "Distortion", "Marks", "Sheet", "Table")
SAMPLE_POINTS_APART_MM = 20.0
SAMPLE_GREYS = (-500.0, 1000.0)


class Workflow:
    """The parameter node's roles are "Volume", "Targets" and "Mask"."""

    def __init__(self, getParameterNode: Callable[[], Node]) -> None:
        self.parameters = Parameters(getParameterNode, (FitSettings, ReadoutSettings))
        self._sources, self._stored = Sources(), Stored(Atlas.fromText)

    def forget(self) -> None:
        self._sources.clear()
        self._stored.clear()

    # Choosing

    def choose(self, volumeNode: Node, targets: Sequence[Node] | int) -> None:
        nodes = filter(isTarget, nodesUnder(targets)) if isinstance(targets, int) else targets
        nodes = list(dict.fromkeys(nodes))
        for node in nodes:
            if not isTarget(node):
                raise InputError(f"'{node.GetName()}' is not a curve, a line or a point list.")
        self.parameters.setNode("Volume", volumeNode)
        self.parameters.setNodes("Targets", nodes)

    def switchTo(self, volumeNode: Node) -> None:
        """Choose a volume. If it has a result, so are the curves and settings that made it."""
        self.parameters.setNode("Volume", volumeNode)
        if result := self.result():
            self.parameters.setNodes("Targets", referenced(result.record, "Targets"))
            if mask := result.node("Mask"):
                with suppress(InputError):  # its segment may be gone
                    self.parameters.setImage("Mask", mask, result["maskSegmentID"])
            self.parameters.restore(result["settings"])

    def request(self) -> Request:
        """Raises InputError with the first thing that is missing."""
        parameters = self.parameters
        volumeNode, nodes = parameters.node("Volume"), parameters.nodes("Targets")
        if volumeNode is None or not volumeNode.IsA("vtkMRMLVolumeNode"):
            raise InputError("Choose a volume.")
        if isOutput(volumeNode):
            raise InputError(f"'{volumeNode.GetName()}' is a result: choose the scan itself.")
        if not (targets := targetsFrom(nodes)):
            raise InputError("Tick at least one curve or point list that has points.")
        fit, readout = parameters.settings(FitSettings), parameters.settings(ReadoutSettings)
        scan, mask = self._sources.get("Volume", volumeNode), None
        if fit.image_loss == "mask":
            if not parameters.hasImage("Mask"):
                raise InputError("Choose the segment or labelmap that the mask loss is to show.")
            mask = self._sources.get("Mask", parameters.node("Mask"), parameters.segmentID("Mask"))
        if scan.isLabel:
            readout = replace(readout, interpolation="nearest")
        return Request(scan, mask, nodes, targets, fit, readout)

    # The result

    def result(self) -> Result | None:
        return Result.find(TOOL, self.parameters.node("Volume"))

    def _existing(self) -> Result:
        if result := self.result():
            return result
        raise InputError("The chosen volume has not been unfolded yet.")

    def atlas(self) -> Atlas:
        return self._stored.get(self._existing())

    def scanMatches(self, result: Result) -> bool:
        """Whether the scan is still where, and as, it was read out."""
        return self._sources.get("Volume", result.node("Input")).matches(result["scan"])

    def fitMatches(self, request: Request) -> bool:
        if (result := self.result()) is None:
            return False
        fit = self.atlas().pages[0].fit
        return (
            fit.settings == request.fit
            and areAlike(fit.targets, request.targets)
            and (request.fit.image_loss != "intensity" or self.scanMatches(result))
            and (request.mask is None or request.mask.matches(result["mask"]))
        )

    def isCurrent(self) -> bool:
        request, result = self.request(), self.result()
        return (
            result is not None
            and result["settings"] == request.settings
            and result["names"] == [target.name for target in request.targets]
            and self.fitMatches(request)
            and self.scanMatches(result)
            and all(result.node(role) for role in OUTPUTS)
        )

    # Tasks

    def unfoldTask(self, requireTorch: Callable[[], object], resume: bool) -> Task:
        """With `resume` the fit goes on from the last. Without, it depends on the input alone."""
        request, result = self.request(), self.result()
        run, steer, isResumed = Run(request), None, bool(result and result["isResumed"])
        if self.fitMatches(request) and (resume or not isResumed):
            job = run.reading(self.atlas())
        else:
            earlier = self.atlas().pages[0].fit if resume and result else None
            job, isResumed = run.fitting(earlier, requireTorch), earlier is not None

            def steer() -> None:
                if (newest := self.request()).scan.node is request.scan.node:
                    run.steer(newest)

        def commit(made: tuple[Request, Picture]) -> Result:
            return self._commit(*made, isResumed or made[0] is not request)

        return Task(job, commit, steer)

    def _commit(self, request: Request, picture: Picture, isResumed: bool) -> Result:
        if not all(map(isPresent, request.nodes)):
            raise InputError("A curve was deleted during the run, so nothing was changed.")
        result = Result.open(TOOL, request.scan.node)
        writePicture(result, picture)
        setReferenced(result.record, "Targets", request.nodes)
        if request.mask:
            setReferenced(result.record, "Mask", list(filter(isPresent, [request.mask.node])))
            result["maskSegmentID"] = request.mask.segmentID
            result["mask"] = request.mask.fingerprint
        result["scan"], result["settings"] = request.scan.fingerprint, request.settings
        result["names"] = [target.name for target in request.targets]
        result["isResumed"] = isResumed
        self._stored.keep(result, picture.atlas)
        return result

    def exportTask(self, folder: str | Path) -> Task:
        result = self._existing()
        if not self.scanMatches(result):
            raise InputError("The volume has changed or moved since it was unfolded: apply again.")
        names = asdict(ReadoutSettings())
        settings = ReadoutSettings(**{name: result["settings"][name] for name in names})
        atlas, images = (
            self.atlas(),
            Images(self._sources.get("Volume", result.node("Input")).volume),
        )
        return Task(
            oneStep("Writing", lambda: write_result(readAgain(atlas, images, settings), folder))
        )

    def sampleTask(self) -> Task:
        def commit(sample: tuple[Volume, list[Target]]) -> tuple[Node, list[Node]]:
            volume, ribs = sample
            with slicer.util.NodeModify(self.parameters.getNode()):
                volumeNode = addNode(SCALAR_VOLUME, "Sample chest")
                writeVolume(volumeNode, volume)
                setGreys(volumeNode, SAMPLE_GREYS)
                sparse = [Target(r.name, resample(r.points, SAMPLE_POINTS_APART_MM)) for r in ribs]
                nodes = addTargets(sparse, f"{volumeNode.GetName()} ribs")
                self.choose(volumeNode, nodes)
            return volumeNode, nodes

        return Task(oneStep("Making the sample", chest_phantom), commit)
