"""The module's work on the scene, with no Qt: what is chosen, what is made, and what is stale."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.files.folders import check_result_folder
from neural_anatomy.scene.images import setGreys, writeVolume
from neural_anatomy.scene.models import worldMesh
from neural_anatomy.scene.nodes import (
    Node,
    addNode,
    isPresent,
    referenced,
    segmentIDs,
    setReferenced,
)
from neural_anatomy.scene.parameters import Parameters
from neural_anatomy.scene.results import Result, Stored, isOutput
from neural_anatomy.scene.sources import Source, Sources
from neural_anatomy.scene.tasks import Task, oneStep
from skull_rearrange.checks.design import Design
from skull_rearrange.completion.sample import sample_skull
from skull_rearrange.files.inputs import read_weights
from skull_rearrange.files.results import write_results
from skull_rearrange.part_settings import ExportSettings, ShapeSettings
from skull_rearrange.scene import display, inputs, outputs, stages
from skull_rearrange.scene.choice import asItLies, without, withOwnMask
from skull_rearrange.scene.missing_bone import missingBone, writeMissingBone
from skull_rearrange.settings import CompleteSettings, RefineSettings

TOOL = "implants"
SAMPLE_GREYS = (0.0, 1.3)
OPTIONAL_ROLES = ("Trims", "CT", "Template")
SYNTHESES = ("hash", "kdtree")  # the ways to refine that copy from a template
# The first stage that must run again. Each runs those after it too.
REPAIR, CORRECT, SHAPE, NOTHING = "repair", "correct", "shape", ""


class Workflow:
    """The parameter node's roles are "Skull" and OPTIONAL_ROLES. Its note "weights" is a path."""

    def __init__(self, getParameterNode: Callable[[], Node]) -> None:
        kinds = (CompleteSettings, RefineSettings, ShapeSettings, ExportSettings)
        self.parameters = Parameters(getParameterNode, kinds)
        self._sources, self._stored = Sources(), Stored(outputs.designFromText)
        self._completion: stages.Completion | None = None

    def forget(self) -> None:
        self._sources.clear()
        self._stored.clear()
        self._completion = None

    # Choosing

    def switchTo(self, node: Node, segmentID: str = "") -> None:
        """Choose a skull, with what made its result. A case ID, a CT and trims stay with a case."""
        parameters = self.parameters
        earlier = parameters.node("Skull"), parameters.segmentID("Skull")
        parameters.setImage("Skull", node, segmentID)
        if node is not None and earlier == (node, parameters.segmentID("Skull")):
            return
        parameters["case_id"] = ""
        parameters.setNodes("Trims", [])
        if earlier[0] not in (None, node):
            parameters.setNode("CT", None)
        if result := self.result():
            parameters.restore(result["repairSettings"] | asdict(self.design().settings))
            parameters["case_id"], parameters["weights"] = result["caseID"] or "", result["weights"]
            for role in ("Trims", "CT"):
                parameters.setNodes(role, referenced(result.record, role))
            template, key = result.node("Template"), result["templateSegment"]
            parameters.setImage("Template", template, key if key in segmentIDs(template) else "")

    def setTrims(self, nodes: Sequence[Node]) -> None:
        if not all(node.IsA(inputs.CLOSED_CURVE) for node in nodes):
            raise InputError("Only a closed curve can trim a part.")
        self.parameters.setNodes("Trims", list(nodes))

    def setWeights(self, path: str | Path) -> None:
        """An empty path chooses the built-in weights."""
        if path:
            read_weights(path)
        self.parameters["weights"] = str(Path(path).resolve()) if path else ""

    def weightsPath(self) -> str:
        return self.parameters.note("weights") or ""

    def skull(self) -> Source:
        """Raises InputError with the first thing that is missing."""
        node = self.parameters.node("Skull")
        if node is None:
            raise InputError("Choose a skull: a segmentation, a labelmap or a head CT.")
        if isOutput(node):
            raise InputError(f"'{node.GetName()}' is a result: choose the skull itself.")
        if not self.parameters.hasImage("Skull"):
            raise InputError("Choose the skull's segment.")
        return self._sources.get("Skull", node, self.parameters.segmentID("Skull"))

    def _ct(self) -> Source | None:
        node = self.parameters.node("CT")
        return self._sources.get("CT", node) if node else None

    def _template(self) -> Source | None:
        node = self.parameters.node("Template")
        if node is None or self.parameters["refine"] not in SYNTHESES:
            return None
        if not self.parameters.hasImage("Template"):
            raise InputError("Choose the template's segment, under Advanced.")
        return self._sources.get("Template", node, self.parameters.segmentID("Template"))

    def _repairSettings(self) -> dict[str, Any]:
        settings = self.parameters.settings
        return asdict(settings(CompleteSettings)) | asdict(settings(RefineSettings))

    # The result

    def result(self) -> Result | None:
        parameters = self.parameters
        return Result.find(TOOL, parameters.node("Skull"), parameters.segmentID("Skull"))

    def existing(self) -> Result:
        if result := self.result():
            return result
        raise InputError("No implant has been designed for the chosen skull yet.")

    def design(self) -> Design:
        return self._stored.get(self.existing())

    def chosenDesign(self) -> Design:
        """What Export writes: the defects that are not left out, with their models as they lie."""
        result, design = self.existing(), self.design()
        implants = []
        for implant in design.implants:
            if node := result.node(outputs.implantRole(implant.number)):
                mesh = Mesh(*worldMesh(node))
                implants += [asItLies(implant, mesh)] if len(mesh.triangles) else []
        return without(replace(design, implants=tuple(implants)), result["leftOut"])

    def staleStage(self) -> str:
        skull, template, result = self.skull(), self._template(), self.result()
        shape, repairSettings = self.parameters.settings(ShapeSettings), self._repairSettings()
        trims, ct = inputs.trimsFrom(self.parameters.nodes("Trims")), self._ct()
        if (
            result is None
            or not skull.matches(result["skull"])
            or result["repairSettings"] != repairSettings
            or not inputs.isSame(template, result["template"])
            or result["weights"] != self.weightsPath()
            or inputs.weightsChecksum(result["weights"]) not in (None, result["weightsChecksum"])
            or (segment := missingBone(result, self._sources)) is None
        ):
            return REPAIR
        if not segment.matches(result["builtFrom"]):
            return CORRECT
        design = self.design()
        isCurrent = (
            all(result.node(outputs.implantRole(number)) for number in result["implants"])
            and design.settings == shape
            and inputs.areAlike(design.trims, trims)
            and inputs.isSame(ct, result["ct"])
        )
        return NOTHING if isCurrent else SHAPE

    def leaveOut(self, defectNumbers: Collection[int]) -> None:
        result, design = self.existing(), self.design()
        if unknown := set(defectNumbers) - set(range(1, len(design.repair.defects) + 1)):
            raise InputError(f"There is no defect {min(unknown)}.")
        result["leftOut"] = sorted(defectNumbers)
        _show(result, design, hasNewDefects=True)

    def colourBy(self, name: str) -> None:
        """One of the design's colour maps, or "" for the verdict."""
        result, design = self.existing(), self.design()
        if name and name not in (maps := display.mapsOf(design)):
            raise InputError(f"{name} is not one of this design's maps: {', '.join(maps)}.")
        result["colourMap"] = name
        display.paintImplants(result, design)
        display.showView(result, display.currentView(result))

    def editorVolume(self) -> Node:
        """A volume for Segment Editor, which paints only with one. It is made if there is none."""
        result = self.existing()
        node = result.node("Input")
        if node.IsA("vtkMRMLVolumeNode"):
            return node
        if reference := node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole()):
            return reference
        with result.writing("BoneMask", "vtkMRMLScalarVolumeNode", "bone mask") as made:
            writeVolume(made, self.design().repair.bone)
        return made

    # Tasks

    def designTask(self, requireTorch: Callable[[], object], gaps: Sequence[int] = ()) -> Task:
        """`gaps` are the numbers of small gaps to fill too."""
        skull, stage, settings = self.skull(), self.staleStage(), self.parameters.settings
        ct, template, earlier, segment = self._ct(), self._template(), None, None
        chosen = {role: self.parameters.nodes(role) for role in OPTIONAL_ROLES}
        notes: dict[str, Any] = {"ct": ct and ct.fingerprint}
        scan: Source | None = ct or skull
        if stage == REPAIR:
            if gaps:
                raise InputError("The list of gaps is out of date: apply again before filling one.")
            requireTorch()
            notes |= {
                "skull": skull.fingerprint,
                "repairSettings": self._repairSettings(),
                "weights": self.weightsPath(),
                "weightsChecksum": inputs.weightsChecksum(self.weightsPath()),
                "template": template and template.fingerprint,
                "templateSegment": self.parameters.segmentID("Template"),
            }
            completion = self._completionOf(skull)
            copied = template.volume if template else None
            job = completion.repairing(settings(RefineSettings), copied)
        else:
            result, earlier = self.existing(), self.design()
            segment = missingBone(result, self._sources) if stage == CORRECT else None
            scan = None if inputs.isSame(ct, result["ct"]) else scan
            job = stages.editing(earlier.repair, segment.volume if segment else None, gaps)
        shape, trims = settings(ShapeSettings), inputs.trimsFrom(chosen["Trims"])
        volume = scan.volume if scan else None

        def commit(made: outputs.Made) -> Result:
            design, result = made.design, Result.open(TOOL, skull.node, skull.segmentID)
            if earlier and result["skull"] is None:
                raise InputError("The result was deleted during the run, so nothing was changed.")
            for name, value in notes.items():
                result[name] = value
            for role, nodes in chosen.items():
                setReferenced(result.record, role, list(filter(isPresent, nodes)))
            if segment:
                result["builtFrom"] = segment.fingerprint
            if made.bone or gaps:
                writeMissingBone(result, design.repair.missing_bone, self._sources)
            if made.bone:
                outputs.writeBone(result, made.bone)
            if stage in (REPAIR, CORRECT):  # the defects are numbered anew
                result["leftOut"] = []
            outputs.writeImplants(result, design)
            result.store("design", made.stored)
            self._stored.keep(result, design)
            _show(result, design, hasNewDefects=not earlier or earlier.repair is not design.repair)
            return result

        return Task(stages.designing(job, earlier, shape, trims, volume, bool(ct)), commit)

    def _completionOf(self, skull: Source) -> stages.Completion:
        """The last one if it still holds, so that refining in another way does not repeat it."""
        settings, path = self.parameters.settings(CompleteSettings), self.weightsPath()
        key = (skull.fingerprint, settings, path, inputs.weightsChecksum(path))
        if self._completion is None or self._completion.key != key:
            self._completion = stages.Completion(skull.volume, settings, path, key)
        return self._completion

    def viewTask(self, view: str) -> Task:
        """Show one of `display.VIEWS`. The completed skull is made when it is first asked for."""
        if view not in display.VIEWS:
            raise InputError(f"{view} is not one of the views {', '.join(display.VIEWS)}.")
        result = self.existing()
        design, isPart = without(self.design(), result["leftOut"]), result["leftOut"]
        isMade = result.node("Completed") and result.node("CompletedModel")

        def make() -> tuple[Volume, Mesh] | None:
            if view != display.COMPLETED or isMade:
                return None
            repair = (withOwnMask(design) if isPart else design).repair
            mask = repair.bone.with_voxels(repair.bone.voxels | repair.missing_bone.voxels)
            return mask, outputs.skullSurface(mask)

        def commit(made: tuple[Volume, Mesh] | None) -> None:
            if result == self.result():
                if made:
                    outputs.writeCompleted(result, *made)
                display.showView(result, view)

        return Task(oneStep("Making the models", make), commit)

    def exportTask(self, folder: str | Path) -> Task:
        result, settings = self.existing(), self.parameters.settings
        if self.staleStage():
            raise InputError("The implants are out of date: apply again before exporting.")
        check_result_folder(folder)
        design, export, isPart = self.chosenDesign(), settings(ExportSettings), result["leftOut"]
        earlier = settings(CompleteSettings), settings(RefineSettings)
        result["caseID"] = export.case_id
        sources = {name: "the user's" for name in ("weights", "template") if result[name]}

        def write() -> dict[str, Any]:
            whole = withOwnMask(design) if isPart else design
            return write_results(whole, folder, export, earlier, sources=sources)

        return Task(oneStep("Writing", write))

    def sampleTask(self) -> Task:
        def commit(skull: Volume) -> Node:
            node = addNode("vtkMRMLScalarVolumeNode", "Sample skull")
            writeVolume(node, skull)
            setGreys(node, SAMPLE_GREYS)
            self.switchTo(node)
            return node

        return Task(oneStep("Making the sample", sample_skull), commit)


def _show(result: Result, design: Design, hasNewDefects: bool) -> None:
    """Bring the names, colours and other models in line with the implants."""
    view = display.currentView(result)
    if hasNewDefects:
        result.discard("Completed")
        result.discard("CompletedModel")
    outputs.labelImplants(result, design)
    outputs.writeInsertion(result, design)
    display.paintImplants(result, design)
    display.showView(result, display.ON_SKULL if view == display.COMPLETED else view)
