"""What is chosen in the scene, what has been made from it, and what is stale."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.provenance import Fingerprint, Provenance, curves_fingerprint
from neural_anatomy.errors import InputError
from neural_anatomy.scene.markups import isPlacing, stopPlacing
from neural_anatomy.scene.models import worldMesh
from neural_anatomy.scene.nodes import (
    Node,
    referenced,
    segmentIDs,
)
from neural_anatomy.scene.parameters import Parameters
from neural_anatomy.scene.results import Result, Stored, isOutput
from neural_anatomy.scene.sources import Source, Sources
from skull_rearrange.checks.design import Design
from skull_rearrange.files.inputs import file_fingerprint, read_weights
from skull_rearrange.implant.part_edits import PartEdits
from skull_rearrange.jobs.pipeline import Pipeline, Request
from skull_rearrange.jobs.stages import REPAIR_STAGES, STAGES, are_current, by_name
from skull_rearrange.part_settings import PRESETS, ExportSettings, ShapeSettings
from skull_rearrange.scene import markups, outputs, screws
from skull_rearrange.scene.choice import asChosen
from skull_rearrange.scene.missing_bone import missingBone

TOOL = "implants"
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


class State:
    """The choices in the parameter node, beside the result that the scene holds for them.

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
        if any(map(isPlacing, self.markupNodes())):  # the next click would go to the last patient
            stopPlacing()
        parameters.chooseCase(node, segmentID, kept)
        if node is not None and earlier == parameters.case():
            return
        outputs.removeScannedSkull()
        for role in (*MARKUP_ROLES, markups.FLAP.role, "Lesion", "Earlier"):  # another segment's
            parameters.setNodes(role, [])
        parameters["case_id"] = ""
        if result := self.result():
            madeFrom = self.design().provenance
            parameters.restore(by_name(madeFrom.settings_of(stage.settings) for stage in STAGES))
            parameters["case_id"], parameters["weights"] = result["caseID"] or "", result["weights"]
            for role in MARKUP_ROLES:
                parameters.setNodes(role, referenced(result.record, role))
            for role in OPTIONAL_IMAGES:
                image, key = result.node(role), result[segmentNote(role)]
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

    def markupNodes(self) -> list[Node]:
        """The curves and points that the design follows."""
        roles, result = (*MARKUP_ROLES, markups.FLAP.role), self.result()
        nodes = [node for role in roles for node in self.parameters.nodes(role)]
        return list(filter(None, (*nodes, result and result.node(screws.ROLE))))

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
        if self.design().guides:
            roles.append("Guide")
        isWhole = all(map(result.node, roles))
        return NOTHING if isWhole and are_current(STAGES, madeFrom, wanted) else SHAPE


def segmentNote(role: str) -> str:
    """The name of the result's note that holds the segment chosen in a role."""
    return f"{role.lower()}Segment"


def _withRecordedInputs(design: Design, result: Result) -> Design:
    """A design of version 1, with the provenance that its scene kept in the result's notes."""
    known = design.provenance
    fingerprints = {name: result[name] for name in ("skull", "template", "ct") if result[name]}
    if result["weights"]:
        fingerprints["weights"] = {"checksum": result["weightsChecksum"], "probes": []}
    settings = result["repairSettings"] | known.settings
    fingerprints |= known.fingerprints
    return replace(design, provenance=replace(known, settings=settings, fingerprints=fingerprints))
