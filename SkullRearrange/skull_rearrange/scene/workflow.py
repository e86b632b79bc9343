"""The module's work on the scene, with no Qt: what is chosen, what is made, and what is stale."""

from collections.abc import Callable, Collection
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.files.folders import check_result_folder
from neural_anatomy.progress import Job, Progress, portion
from neural_anatomy.scene.images import setGreys, writeVolume
from neural_anatomy.scene.models import worldMesh
from neural_anatomy.scene.nodes import Node, addNode
from neural_anatomy.scene.parameters import Parameters
from neural_anatomy.scene.results import Result, Stored, isOutput
from neural_anatomy.scene.sources import Source, Sources
from neural_anatomy.scene.tasks import Task, oneStep
from skull_rearrange.core.mesh import Mesh
from skull_rearrange.core.part import Design
from skull_rearrange.files.results import write_results
from skull_rearrange.jobs.design import design_parts
from skull_rearrange.jobs.edits import with_missing_bone
from skull_rearrange.jobs.sample import sample_skull
from skull_rearrange.part_settings import ExportSettings, ShapeSettings
from skull_rearrange.scene import outputs
from skull_rearrange.scene.choice import asItLies, without, withOwnMask
from skull_rearrange.scene.missing_bone import missingBone, writeMissingBone
from skull_rearrange.settings import CompleteSettings, RefineSettings

TOOL = "implants"
SAMPLE_GREYS = (0.0, 1.3)
# The first stage that must run again. Each runs those after it too.
COMPLETE, CORRECT, SHAPE, NOTHING = "complete", "correct", "shape", ""


class Workflow:
    """The parameter node's one role is "Skull"."""

    def __init__(self, getParameterNode: Callable[[], Node]) -> None:
        kinds = (CompleteSettings, RefineSettings, ShapeSettings, ExportSettings)
        self.parameters = Parameters(getParameterNode, kinds)
        self._sources, self._stored = Sources(), Stored(outputs.designFromText)

    def forget(self) -> None:
        self._sources.clear()
        self._stored.clear()

    # Choosing

    def switchTo(self, node: Node, segmentID: str = "") -> None:
        """Choose a skull, with the settings that made its result. A case ID stays with its case."""
        earlier = self.parameters.node("Skull"), self.parameters.segmentID("Skull")
        self.parameters.setImage("Skull", node, segmentID)
        if node is not None and earlier == (node, self.parameters.segmentID("Skull")):
            return
        self.parameters["case_id"] = ""
        if result := self.result():
            self.parameters.restore(result["repairSettings"] | asdict(self.design().settings))
            self.parameters["case_id"] = result["caseID"] or ""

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
        skull, result = self.skull(), self.result()
        shape, repairSettings = self.parameters.settings(ShapeSettings), self._repairSettings()
        if (
            result is None
            or not skull.matches(result["skull"])
            or result["repairSettings"] != repairSettings
            or (segment := missingBone(result, self._sources)) is None
        ):
            return COMPLETE
        if not segment.matches(result["builtFrom"]):
            return CORRECT
        hasModels = all(result.node(outputs.implantRole(number)) for number in result["implants"])
        return NOTHING if hasModels and self.design().settings == shape else SHAPE

    def leaveOut(self, defectNumbers: Collection[int]) -> None:
        result, design = self.existing(), self.design()
        if unknown := set(defectNumbers) - set(range(1, len(design.repair.defects) + 1)):
            raise InputError(f"There is no defect {min(unknown)}.")
        result["leftOut"] = sorted(defectNumbers)
        outputs.labelImplants(result, design)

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

    def designTask(self, requireTorch: Callable[[], object]) -> Task:
        skull, stage, settings = self.skull(), self.staleStage(), self.parameters.settings
        shape, repairSettings, segment = settings(ShapeSettings), self._repairSettings(), None
        if stage == COMPLETE:
            requireTorch()
            job = _completing(
                skull.volume, settings(CompleteSettings), settings(RefineSettings), shape
            )
        else:
            segment = missingBone(self.existing(), self._sources) if stage == CORRECT else None
            job = _shaping(self.design(), segment.volume if segment else None, shape)

        def commit(made: outputs.Made) -> Result:
            result = Result.open(TOOL, skull.node, skull.segmentID)
            if stage == COMPLETE and made.bone:
                writeMissingBone(result, made.design.repair.missing_bone, self._sources)
                outputs.writeBone(result, made.bone)
                result["skull"], result["repairSettings"] = skull.fingerprint, repairSettings
            elif result["skull"] is None:
                raise InputError("The result was deleted during the run, so nothing was changed.")
            if segment:
                result["builtFrom"] = segment.fingerprint
            if stage in (COMPLETE, CORRECT):  # the defects are numbered anew
                result["leftOut"] = []
            outputs.writeImplants(result, made.design)
            result.store("design", made.stored)
            self._stored.keep(result, made.design)
            return result

        return Task(job, commit)

    def exportTask(self, folder: str | Path) -> Task:
        result, settings = self.existing(), self.parameters.settings
        if self.staleStage():
            raise InputError("The implants are out of date: apply again before exporting.")
        check_result_folder(folder)
        design, export, isPart = self.chosenDesign(), settings(ExportSettings), result["leftOut"]
        earlier = settings(CompleteSettings), settings(RefineSettings)
        result["caseID"] = export.case_id

        def write() -> dict[str, Any]:
            return write_results(withOwnMask(design) if isPart else design, folder, export, earlier)

        return Task(oneStep("Writing", write))

    def sampleTask(self) -> Task:
        def commit(skull: Volume) -> Node:
            node = addNode("vtkMRMLScalarVolumeNode", "Sample skull")
            writeVolume(node, skull)
            setGreys(node, SAMPLE_GREYS)
            self.switchTo(node)
            return node

        return Task(oneStep("Making the sample", sample_skull), commit)


def _completing(
    skull: Volume, complete: CompleteSettings, refine: RefineSettings, shape: ShapeSettings
) -> Job[outputs.Made]:
    from skull_rearrange.jobs.pipeline import repair_and_design

    design = yield from portion(repair_and_design(skull, complete, refine, shape), 0, 0.9)
    yield Progress("Making the models", 0.9)
    return outputs.prepare(design, withBone=True)


def _shaping(earlier: Design, corrected: Volume | None, shape: ShapeSettings) -> Job[outputs.Made]:
    repair = earlier.repair
    if corrected:
        yield Progress("Reading the missing bone", 0.0)
        repair = with_missing_bone(repair, corrected)
    job = design_parts(repair, shape, earlier.trims, earlier.soft_tissue)
    design = yield from portion(job, 0.2, 0.9)
    return outputs.prepare(design, withBone=False)
