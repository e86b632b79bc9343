"""The module's work on the scene, with no Qt: what is chosen, what is made, and what is stale."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.provenance import Fingerprint, Provenance, curves_fingerprint
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.files.folders import check_result_folder
from neural_anatomy.progress import drain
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
from skull_rearrange.files.inputs import file_fingerprint, read_weights
from skull_rearrange.files.results import write_results
from skull_rearrange.implant.part_edits import PartEdits
from skull_rearrange.jobs.pipeline import Pipeline, Request, with_todays_checks
from skull_rearrange.jobs.resections import with_guides
from skull_rearrange.jobs.stages import REPAIR_STAGES, STAGES, are_current, by_name
from skull_rearrange.part_settings import PRESETS, ExportSettings, ShapeSettings
from skull_rearrange.scene import display, markups, outputs, screws
from skull_rearrange.scene.choice import asChosen, withoutDefects, withOwnEdits, withOwnMask
from skull_rearrange.scene.missing_bone import missingBone, writeMissingBone

TOOL = "implants"
SAMPLE_GREYS = (0.0, 1.3)
MARKUP_ROLES = tuple(kind.role for kind in (*markups.CURVES, markups.HANDLES))
# Each optional image's role, its name in the pipeline's request, and where the panel chooses it.
OPTIONAL_IMAGES = {
    "CT": ("ct", "Advanced"),
    "Template": ("template", "Advanced"),
    "Lesion": ("lesion", "Resect"),
    "Earlier": ("earlier_skull", "Shape"),
}
OPTIONAL_ROLES = (*MARKUP_ROLES, *OPTIONAL_IMAGES)
SYNTHESES = ("hash", "kdtree")  # the ways to refine that copy from a template
# The first stage that must run again. Each runs those after it too.
REPAIR, CORRECT, SHAPE, NOTHING = "repair", "correct", "shape", ""


class Workflow:
    """Runs the pipeline on the choices in the parameter node, and keeps its result in the scene.

    The parameter node's roles are "Skull" and OPTIONAL_ROLES. Its note "weights" is a path.
    """

    def __init__(self, getParameterNode: Callable[[], Node]) -> None:
        kinds = [*(stage.settings for stage in STAGES), ExportSettings]
        self.parameters = Parameters(getParameterNode, kinds, caseRole="Skull")
        self._sources, self._stored = Sources(), Stored(outputs.designFromText)
        self.pipeline = Pipeline()

    def forget(self) -> None:
        """Drop all that is held in memory of the scene's inputs and results."""
        self._sources.clear()
        self._stored.clear()
        self.pipeline = Pipeline()

    # Choosing

    def switchTo(self, node: Node, segmentID: str = "", keepSettings: bool = False) -> None:
        """Choose a skull, with what made its result. Nothing of the last patient's stays chosen.

        With `keepSettings`, as a script expects, the template and the settings stay.
        """
        parameters, earlier = self.parameters, self.parameters.case()
        kept = ("device", "weights", *(("Template", *parameters.fields) if keepSettings else ()))
        parameters.chooseCase(node, segmentID, kept)
        if node is not None and earlier == parameters.case():
            return
        outputs.removeScannedSkull()
        for role in (*MARKUP_ROLES, "Lesion", "Earlier"):  # those of another segment of this node
            parameters.setNodes(role, [])
        parameters["case_id"] = ""
        if result := self.result():
            madeFrom = self.design().provenance
            parameters.restore(by_name(madeFrom.settings_of(stage.settings) for stage in STAGES))
            parameters["case_id"], parameters["weights"] = result["caseID"] or "", result["weights"]
            for role in MARKUP_ROLES:
                parameters.setNodes(role, referenced(result.record, role))
            for role in OPTIONAL_IMAGES:
                image, key = result.node(role), result[_segmentNote(role)]
                parameters.setImage(role, image, key if key in segmentIDs(image) else "")
        parameters["label"] = ""  # the case ID is engraved, and so must be followed

    def setCurves(self, kind: markups.Kind, nodes: Sequence[Node]) -> None:
        """Choose the curves of one of `markups.CURVES`."""
        if wrong := [node for node in nodes if node.GetClassName() != kind.className]:
            wanted = "a closed" if kind.className == markups.CLOSED_CURVE else "an open"
            raise InputError(f"'{wrong[0].GetName()}' must be {wanted} curve.")
        self.parameters.setNodes(kind.role, list(nodes))

    def choosePreset(self, name: str) -> None:
        """Take the settings of one of PRESETS, or for "" the defaults. No other preset's stay."""
        if name and name not in PRESETS:
            raise InputError(f"The preset must be one of {', '.join(PRESETS)}, not {name!r}.")
        fields = self.parameters.fields
        defaults = {key: fields[key].default for preset in PRESETS.values() for key in preset}
        self.parameters.update(**defaults | PRESETS.get(name, {}))

    def setWeights(self, path: str | Path) -> None:
        """Choose a file of weights. An empty path chooses the built-in ones."""
        if path:
            read_weights(path)
        self.parameters["weights"] = str(Path(path).resolve()) if path else ""

    def weightsPath(self) -> str:
        """The chosen file of weights, or "" for the built-in ones."""
        return self.parameters.note("weights") or ""

    def skull(self) -> Source:
        """The chosen skull. Raises InputError with the first thing that is missing."""
        node = self.parameters.node("Skull")
        if node is None:
            raise InputError("Choose a skull: a segmentation, a labelmap or a head CT.")
        if isOutput(node):
            raise InputError(f"'{node.GetName()}' is a result: choose the skull itself.")
        if not self.parameters.hasImage("Skull"):
            raise InputError("Choose the skull's segment.")
        return self._sources.get("Skull", node, self.parameters.segmentID("Skull"))

    def _images(self) -> dict[str, Source]:
        """The chosen images, by their names in the pipeline's request."""
        parameters, images = self.parameters, {"skull": self.skull()}
        for role, (name, tab) in OPTIONAL_IMAGES.items():
            isUsed = role != "Template" or parameters["refine"] in SYNTHESES
            if isUsed and (node := parameters.node(role)):
                if not parameters.hasImage(role):
                    raise InputError(f"Choose a segment of '{node.GetName()}', under {tab}.")
                images[name] = self._sources.get(role, node, parameters.segmentID(role))
        if parameters["contour_source"] == "earlier" and "earlier_skull" not in images:
            raise InputError("Choose the earlier scan, under Shape.")
        return images

    def _curves(self, kind: markups.Kind) -> list[np.ndarray]:
        return markups.curvePoints(self.parameters.nodes(kind.role), kind)

    def edits(self) -> PartEdits:
        """The user's screws, handles and curves to keep away from."""
        hasScrews = self.parameters.settings(ShapeSettings).has_screws
        return PartEdits(
            screws.usersScrews(self.result()) if hasScrews else None,
            markups.controlPoints(self.parameters.nodes(markups.HANDLES.role)),
            self._curves(markups.KEEP_AWAY),
        )

    def wanted(self) -> Provenance:
        """The chosen settings, and the fingerprints of the chosen inputs. It copies no image."""
        fingerprints: dict[str, Fingerprint] = {}
        fingerprints |= {name: image.fingerprint for name, image in self._images().items()}
        for name, curves in (
            ("outlines", self._curves(markups.OUTLINE)),
            ("trims", self._curves(markups.TRIM)),
            ("edits", self.edits().point_lists()),
        ):
            if curves:
                fingerprints[name] = curves_fingerprint(curves)
        if path := self.weightsPath():
            fingerprints["weights"] = self._weightsFingerprint(path)
        settings = by_name(self.parameters.settings(stage.settings) for stage in STAGES)
        if settings["engrave"]:
            settings["label"] = settings["label"] or self.parameters["case_id"]
        return Provenance(settings, fingerprints)

    def boneRequest(self, requireTorch: Callable[[], object]) -> Request:
        """A request that is enough to find the skull in its scan, which needs torch."""
        skull, wanted, path = self.skull(), self.wanted(), self.weightsPath()
        requireTorch()
        return Request(wanted, skull.volume, weights=read_weights(path) if path else None)

    def _weightsFingerprint(self, path: str) -> Fingerprint:
        """A scene that is opened on another computer lacks the file, and is still up to date."""
        if Path(path).is_file():
            return file_fingerprint(Path(path))
        if (result := self.result()) and result["weights"] == path:
            return self.design().provenance.fingerprints["weights"]
        raise InputError(f"{path} does not exist: choose the weights again, under Advanced.")

    # The result

    def result(self) -> Result | None:
        """The chosen skull's result in the scene, if it has one."""
        parameters = self.parameters
        return Result.find(TOOL, parameters.node("Skull"), parameters.segmentID("Skull"))

    def existing(self) -> Result:
        """The chosen skull's result. Raises InputError if it has none."""
        if result := self.result():
            return result
        raise InputError("No implant has been designed for the chosen skull yet.")

    def design(self) -> Design:
        """The result's design, with every defect."""
        design = self._stored.get(result := self.existing())
        if "skull" not in design.provenance.fingerprints:
            self._stored.keep(result, design := _withRecordedInputs(design, result))
        return design

    def chosenDesign(self) -> Design:
        """What Export writes: the defects that are not left out, with their models as they lie."""
        return asChosen(self.design(), self._sceneMeshes(), self.existing()["leftOut"])

    def _sceneMeshes(self) -> dict[int, Mesh]:
        """The implants' models as they lie, by their defects' numbers."""
        result = self.existing()
        nodes = {number: result.node(outputs.implantRole(number)) for number in result["implants"]}
        return {number: Mesh(*worldMesh(node)) for number, node in nodes.items() if node}

    def staleStage(self) -> str:
        """The first stage that must run again. Raises InputError for a choice that is missing."""
        wanted, result = self.wanted(), self.result()
        if result is None or (segment := missingBone(result, self._sources)) is None:
            return REPAIR
        madeFrom = self.design().provenance
        if not are_current(REPAIR_STAGES, madeFrom, wanted):
            return REPAIR
        if not segment.matches(result["builtFrom"]):
            return CORRECT
        roles = [outputs.implantRole(number) for number in result["implants"]]
        if self.design().settings.has_screws:
            roles.append(screws.ROLE)
        isWhole = all(map(result.node, roles))
        return NOTHING if isWhole and are_current(STAGES, madeFrom, wanted) else SHAPE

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
        notes = {_segmentNote(role): self.parameters.segmentID(role) for role in OPTIONAL_IMAGES}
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


def _segmentNote(role: str) -> str:
    """The name of the result's note that holds the segment chosen in a role."""
    return f"{role.lower()}Segment"


def _withPartners(defectNumbers: Collection[int], design: Design) -> list[int]:
    """These defects, and those that one part spans together with any of them."""
    shared = (one.closes for one in design.implants if set(one.closes) & set(defectNumbers))
    return sorted(set(defectNumbers).union(*shared))


def _withRecordedInputs(design: Design, result: Result) -> Design:
    """A design of version 1, with the provenance that its scene kept in the result's notes."""
    known = design.provenance
    fingerprints = {name: result[name] for name in ("skull", "template", "ct") if result[name]}
    if result["weights"]:
        fingerprints["weights"] = {"checksum": result["weightsChecksum"], "probes": []}
    settings = result["repairSettings"] | known.settings
    fingerprints |= known.fingerprints
    return replace(design, provenance=replace(known, settings=settings, fingerprints=fingerprints))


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
