"""The module's work on the scene, with no Qt: the tasks that make, show and export a design."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.files.folders import check_result_folder
from neural_anatomy.progress import drain
from neural_anatomy.scene.images import setGreys, writeVolume
from neural_anatomy.scene.nodes import (
    Node,
    addNode,
    isPresent,
    setReferenced,
)
from neural_anatomy.scene.results import Result
from neural_anatomy.scene.tasks import Task, oneStep
from skull_rearrange.checks.design import Design
from skull_rearrange.completion.sample import sample_skull
from skull_rearrange.files.inputs import read_weights
from skull_rearrange.files.results import write_results
from skull_rearrange.jobs.pipeline import Request, with_todays_checks
from skull_rearrange.jobs.resections import with_guides
from skull_rearrange.part_settings import ExportSettings
from skull_rearrange.scene import display, markups, outputs, screws
from skull_rearrange.scene.choice import asChosen, withoutDefects, withOwnEdits, withOwnMask
from skull_rearrange.scene.missing_bone import missingBone, writeMissingBone
from skull_rearrange.scene.state import (
    CORRECT,
    OPTIONAL_IMAGES,
    OPTIONAL_ROLES,
    REPAIR,
    TOOL,
    State,
    segmentNote,
)

SAMPLE_GREYS = (0.0, 1.3)


class Workflow(State):
    """Runs the pipeline on the choices, and keeps its result in the scene."""

    def leaveOut(self, defectNumbers: Collection[int]) -> None:
        """Leave out these defects, counted from 1, and any that share a part with them."""
        result, design = self.existing(), self.design()
        if unknown := set(defectNumbers) - set(range(1, len(design.repair.defects) + 1)):
            raise InputError(f"There is no defect {min(unknown)}.")
        result["leftOut"] = _withPartners(defectNumbers, design)
        _show(result, design, hasNewDefects=True)

    def colourBy(self, name: str) -> None:
        """Paint the implants in one of the design's colour maps, or for "" in the verdict."""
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
        with result.writing("BoneMask", "vtkMRMLScalarVolumeNode", "bone mask") as mask:
            writeVolume(mask, self.design().repair.bone)
        return mask

    # Tasks

    def designTask(self, requireTorch: Callable[[], object], gaps: Sequence[int] = ()) -> Task:
        """Bring the design up to date, from its first stale stage.

        Args:
            requireTorch: Called first if the skull must be repaired anew. It raises without torch.
            gaps: The numbers of small gaps to fill too.
        """
        skull, stage, weightsPath = self.skull(), self.staleStage(), self.weightsPath()
        if stage == REPAIR:
            if gaps:
                raise InputError("The list of gaps is out of date: apply again before filling one.")
            requireTorch()
        earlier = None if stage == REPAIR else self.design()
        corrected = missingBone(self.existing(), self._sources) if stage == CORRECT else None
        images: dict[str, Any] = {name: image.volume for name, image in self._images().items()}
        request = Request(
            self.wanted(),
            weights=read_weights(weightsPath) if weightsPath and stage == REPAIR else None,
            missing_bone=corrected.volume if corrected else None,
            fill_gaps=gaps,
            outlines=self._curves(markups.OUTLINE),
            trims=self._curves(markups.TRIM),
            edits=self.edits(),
            **images,
        )
        chosen = {role: self.parameters.nodes(role) for role in OPTIONAL_ROLES}
        notes = {segmentNote(role): self.parameters.segmentID(role) for role in OPTIONAL_IMAGES}
        notes |= {"weights": weightsPath, "caseID": self.parameters["case_id"]}

        def commit(prepared: outputs.PreparedDesign) -> Result:
            design, result = prepared.design, Result.open(TOOL, skull.node, skull.segmentID)
            if earlier and result["implants"] is None:
                raise InputError("The result was deleted during the run, so nothing was changed.")
            for name, value in notes.items():
                result[name] = value
            for role, nodes in chosen.items():
                setReferenced(result.record, role, list(filter(isPresent, nodes)))
            if corrected:
                result["builtFrom"] = corrected.fingerprint
            if stage == REPAIR or gaps:
                writeMissingBone(result, design.repair.missing_bone, self._sources)
            if prepared.boneSurface:
                outputs.writeBone(result, prepared.boneSurface)
                outputs.writeResected(result, design)
                result["view"] = None  # the scanned skull may have been shown, to draw on
            # After a repair or a correction, the defects are numbered anew.
            leftOut = [] if stage in (REPAIR, CORRECT) else result["leftOut"]
            result["leftOut"] = _withPartners(leftOut, design)
            outputs.writeImplants(result, design)
            outputs.writeGuides(result, design)
            screws.writeScrews(result, design)
            if design.guides or design.settings.has_screws:
                outputs.writeSinuses(result, design)
            result.store("design", prepared.storedText)
            self._stored.keep(result, design)
            _show(result, design, hasNewDefects=not earlier or earlier.repair is not design.repair)
            return result

        job = self.pipeline.run(request, earlier)
        return Task(outputs.preparing(job, withBone=stage == REPAIR), commit)

    def viewTask(self, view: str) -> Task:
        """Show one of `display.VIEWS`. The completed skull is made when it is first asked for."""
        if view not in display.VIEWS:
            raise InputError(f"{view} is not one of the views {', '.join(display.VIEWS)}.")
        result = self.existing()
        design = withoutDefects(self.design(), leftOut := result["leftOut"])
        isInScene = result.node("Completed") and result.node("CompletedModel")

        def make() -> tuple[Volume, Mesh] | None:
            if view != display.COMPLETED or isInScene:
                return None
            repair = (withOwnMask(design) if leftOut else design).repair
            mask = repair.bone.with_voxels(repair.bone.voxels | repair.missing_bone.voxels)
            return mask, outputs.skullSurface(mask)

        def commit(completed: tuple[Volume, Mesh] | None) -> None:
            if result == self.result():
                if completed:
                    outputs.writeCompleted(result, *completed)
                display.showView(result, view)

        return Task(oneStep("Making the models", make), commit)

    def exportTask(self, folder: str | Path) -> Task:
        """Write `chosenDesign` to a folder, with today's checks. The task returns the report."""
        result = self.existing()
        if self.staleStage():
            raise InputError("The implants are out of date: apply again before exporting.")
        check_result_folder(folder)
        stored, meshes, leftOut = self.design(), self._sceneMeshes(), result["leftOut"]
        export = self.parameters.settings(ExportSettings)
        result["caseID"] = export.case_id

        def write() -> tuple[Design, dict[str, Any]]:
            design = asChosen(checked := with_todays_checks(stored), meshes, leftOut)
            if leftOut:  # a guide fails if no part is left for its opening
                design = drain(with_guides(withOwnEdits(withOwnMask(design))))
            return checked, write_results(design, folder, export)

        def commit(written: tuple[Design, dict[str, Any]]) -> dict[str, Any]:
            checked, report = written
            if checked is not stored and result == self.result():  # show the new verdicts
                result.store("design", outputs.designToText(checked))
                self._stored.keep(result, checked)
                _show(result, checked, hasNewDefects=False)
            return report

        return Task(oneStep("Checking and writing", write), commit)

    def sampleTask(self) -> Task:
        """Add the built-in skull to the scene and choose it. The task returns its node."""

        def commit(skull: Volume) -> Node:
            node = addNode("vtkMRMLScalarVolumeNode", "Sample skull")
            writeVolume(node, skull)
            setGreys(node, SAMPLE_GREYS)
            self.switchTo(node)
            return node

        return Task(oneStep("Making the sample", sample_skull), commit)


def _withPartners(defectNumbers: Collection[int], design: Design) -> list[int]:
    """These defects, and those that one part spans together with any of them."""
    shared = (one.closes for one in design.implants if set(one.closes) & set(defectNumbers))
    return sorted(set(defectNumbers).union(*shared))


def _show(result: Result, design: Design, hasNewDefects: bool) -> None:
    """Bring the names, colours and other models in line with the implants."""
    view = display.currentView(result)
    if hasNewDefects:
        result.discard("Completed")
        result.discard("CompletedModel")
    outputs.labelImplants(result, design)
    screws.labelScrews(result, design)
    outputs.writeInsertion(result, design)
    outputs.writeMarked(result, design)
    display.paintImplants(result, design)
    display.showView(result, display.ON_SKULL if view == display.COMPLETED else view)
