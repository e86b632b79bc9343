"""Getting targets into the scene: from the scan itself, segments, models, clicks or the sample."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import slicer
import vtk

from neural_anatomy.core.hounsfield import shift_notes
from neural_anatomy.core.segmentation import Segmentation
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.progress import Job, Progress, portion
from neural_anatomy.scene.images import setGreys, writeVolume
from neural_anatomy.scene.markups import placedPoints
from neural_anatomy.scene.nodes import FLIP, Node, addNode, itemOf, transformToWorld
from neural_anatomy.scene.segmentations import SEGMENTATION, Segments, writeSegments
from neural_anatomy.scene.sources import Source
from neural_anatomy.scene.tasks import Task, oneStep
from neural_unfolding.jobs.targets import (
    FINDERS,
    FoundTargets,
    TargetSource,
    from_clicks,
    from_model,
    from_segments,
    targets_job,
)
from neural_unfolding.reading_settings import CenterlineSettings
from neural_unfolding.scene.outputs import SCALAR_VOLUME
from neural_unfolding.scene.targets import NO_TARGET, POINT_LIST, addTargets
from neural_unfolding.scene.workflow import Workflow, checkStillPresent
from neural_unfolding.targets.centerlines.ribs import name_ribs
from neural_unfolding.targets.curves import control_points
from neural_unfolding.targets.markups import Markup
from neural_unfolding.targets.phantom import chest_phantom, chest_segments
from neural_unfolding.targets.ribcage.chest import is_chest_ct
from neural_unfolding.targets.segments import RIBS_NAMED, choose_segments
from neural_unfolding.targets.surfaces.vault import VaultView, shows_head

MODEL = "vtkMRMLModelNode"
SAMPLE_GREY_RANGE = (-500.0, 1000.0)
OWN_PRESET = "PresetOfFinding"  # a note: the preset that finding the anatomy chose, not the user
NOTHING_TO_FIND = (
    "Only a CT of the chest or of the whole head can be unfolded by itself. Choose this scan's "
    "segments, tick curves, or trace them from clicks."
)
HEAD_AND_NECK_MM = 420.0  # a longer scan with both a skull and lungs is taken for its chest


def _withRibNames(segments: Segments) -> tuple[Segmentation, list[str]]:
    """The segments to list, and notes. Slicer calls a labelmap's value 92 "Segment_92"."""
    if not any(re.fullmatch(r"(Segment_|Label )\d+", s.name) for s in segments.local.segments):
        return segments.local, []
    given = segments.world if segments.node.GetParentTransformNode() else segments.local
    plain = [
        replace(each, name=f"Label {each.value}")
        if re.fullmatch(r"Segment_\d+", each.name)
        else each
        for each in given.segments
    ]
    unnamed = replace(given, segments=tuple(plain))
    named = name_ribs(unnamed)
    return (given, []) if named is unnamed else (named, [RIBS_NAMED])


class TargetFinder:
    """Turns nodes into the pipeline's sources of targets, and adds what they find as curves.

    The parameter node's role "Source" holds the segments or the model, and "Clicks" a point list.
    """

    def __init__(self, workflow: Workflow) -> None:
        self.workflow, self.parameters = workflow, workflow.parameters
        self.forget()

    def forget(self) -> None:
        self._listed: tuple[Segments, Segmentation, list[str], list[str]] | None = None
        self._survey = lru_cache(1)(_survey)

    # The scan itself

    def anatomy(self) -> str:
        """What is found in the scan when there is no source: "ribs", "skull" or nothing."""
        chosen = self.parameters["find"]
        return self._survey(self.workflow.scan())[0] if chosen == "auto" else chosen

    def scanNotes(self) -> tuple[str, ...]:
        """What the user should know about the chosen scan's values."""
        return self._survey(self.workflow.scan())[1]

    # Segments and models

    def chooseSource(self, node: Node, terms: Sequence[str] = ()) -> None:
        """Choose segments or a model. `terms` name segments as the command's --segment does."""
        if node and not any(map(node.IsA, (SEGMENTATION, "vtkMRMLLabelMapVolumeNode", MODEL))):
            raise InputError(f"'{node.GetName()}' is not a segmentation, a labelmap or a model.")
        keys = None
        if terms:
            segments, named, *_rest = self._segmentsOf(node)
            keys = self._keysOf(segments, named, named.choose(terms))
        with slicer.util.NodeModify(self.parameters.getNode()):
            if node and self.parameters.note(OWN_PRESET) == self.parameters["preset"]:
                self.workflow.update(preset="none")  # or vessels would be taken for bones
                self.parameters[OWN_PRESET] = None
            self.parameters.setNode("Source", node)
            self.tick(keys)

    def tick(self, keys: list[str] | None) -> None:
        """Choose the source's segments by key. None takes the ribs, or else all but organs."""
        self.parameters["SourceKeys"] = keys
        if self.parameters.node("Source"):  # or Apply would take the curves of earlier segments
            self.untick()

    def untick(self) -> None:
        """Choose no curve and no surface, so that Apply finds them anew."""
        self.parameters.setNodes("Targets", [])
        self.workflow.surfaces.drop()

    def _segmentsOf(self, node: Node) -> tuple[Segments, Segmentation, list[str], list[str]]:
        """The node's segments, the same with ribs named, notes on that, and the default keys."""
        segments = self.workflow.segments.get("Source", node)
        if self._listed is None or self._listed[0] is not segments:
            named, notes = _withRibNames(segments)
            usual = self._keysOf(segments, named, choose_segments(named)[0])
            self._listed = segments, named, notes, usual
        return self._listed

    @staticmethod
    def _keysOf(segments: Segments, named: Segmentation, chosen: Segmentation) -> list[str]:
        pairs = zip(segments.keys, named.segments, strict=True)
        return [key for key, segment in pairs if segment in chosen.segments]

    def listed(self) -> tuple[dict[str, str], list[str]]:
        """The name of each segment of the source by its key, and the keys that are ticked."""
        node = self.parameters.node("Source")
        if node is None or node.IsA(MODEL):
            return {}, []
        segments, named, _notes, usual = self._segmentsOf(node)
        names = dict(zip(segments.keys, (each.name for each in named.segments), strict=True))
        ticked = self.parameters.note("SourceKeys")
        return names, [key for key in names if key in (usual if ticked is None else ticked)]

    def missing(self) -> str:
        """What the user must do before targets can be found, or nothing."""
        try:
            if (node := self.parameters.node("Source")) is None:
                return "" if self.anatomy() else NOTHING_TO_FIND
            return "" if node.IsA(MODEL) or self.listed()[1] else "Tick at least one segment."
        except InputError as error:
            return str(error)

    def findTask(self) -> Task:
        """Find targets in the source, or else in the scan, and choose them in place of the others.

        Earlier curves stay in the scene. The task returns the new curves' nodes.
        """
        if missing := self.missing():
            raise InputError(missing)
        node, anatomy = self.parameters.node("Source"), ""
        if node is None:
            scan, anatomy = self.workflow.scan(), self.anatomy()
            node, source = scan.node, FINDERS[anatomy](scan.volume)
        else:
            source = self._modelSource(node) if node.IsA(MODEL) else self._segmentsSource(node)

        def commit(found: FoundTargets) -> list[Node]:
            checkStillPresent("The input", node)
            surfaces, nodes = [each for each in found.targets if each.is_surface], []
            if curves := [each for each in found.targets if not each.is_surface]:
                nodes = addTargets(curves, _folderBeside(node, anatomy or "curves"), found.notes)
            self.parameters.setNodes("Targets", nodes)
            self.workflow.surfaces.keep(surfaces, node, list(found.notes))
            preset = "skull" if any(isinstance(each, VaultView) for each in surfaces) else anatomy
            if preset and self.parameters["preset"] in ("none", *FINDERS):
                self.workflow.update(preset=preset)
                self.parameters[OWN_PRESET] = preset
            if not nodes:
                self.parameters["spin"] = 0.0
            return nodes

        return Task(_editableCurves(source), commit)

    def _segmentsSource(self, node: Node) -> TargetSource:
        segments, named, notes, _usual = self._segmentsOf(node)
        chosen = segments.only(replace(named, layers=segments.world.layers), self.listed()[1])
        return from_segments(chosen, ["*"], self.parameters.settings(CenterlineSettings), notes)

    @staticmethod
    def _modelSource(node: Node) -> TargetSource:
        name, placed = node.GetName(), vtk.vtkTransformFilter()
        if node.GetPolyData() is None or not node.GetPolyData().GetNumberOfPoints():
            raise InputError(f"'{name}' is empty.")
        placed.SetInputData(node.GetPolyData())
        placed.SetTransform(transformToWorld(node))
        placed.Update()
        model = vtk.vtkPolyData()
        model.DeepCopy(placed.GetOutput())
        return from_model(model, name, FLIP)

    # Clicks

    def startClicks(self) -> Node:
        """Add a point list for the clicks. Tracing removes it again."""
        self.dropClicks()
        node = addNode(POINT_LIST, "Clicks")
        node.SetAttribute(NO_TARGET, "1")
        node.GetDisplayNode().SetPointLabelsVisibility(False)
        self.parameters.setNode("Clicks", node)
        return node

    def dropClicks(self) -> None:
        """Remove the point list of clicks, if there is one."""
        if node := self.parameters.node("Clicks"):
            slicer.mrmlScene.RemoveNode(node)

    def traceTask(self, clicks: Any, name: str = "") -> Task:
        """Trace a markups node or (n, 3) RAS mm, and tick the new curve beside the others."""
        scan, isNode = self.workflow.scan(), isinstance(clicks, vtk.vtkObject)
        points = (placedPoints(clicks) if isNode else np.array(clicks, float).reshape(-1, 3)) * FLIP
        if len(points) < 2:
            raise InputError("Click at least twice along the vessel or rib, in any slice view.")
        name = name or slicer.mrmlScene.GenerateUniqueName("Traced")
        source = from_clicks(scan.volume, Markup(name, "Fiducial", points))

        def commit(found: FoundTargets) -> Node:
            checkStillPresent("The volume", scan.node)
            hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
            (node,) = addTargets(found.targets, hierarchy.GetItemParent(itemOf(scan.node)))
            self.parameters.setNodes("Targets", [*self.parameters.nodes("Targets"), node])
            if clicks is self.parameters.node("Clicks"):
                self.dropClicks()
            return node

        return Task(_editableCurves(source), commit)

    def sampleTask(self) -> Task:
        """Add and choose the generated chest CT, with a hidden segmentation of its ribs to try."""

        def commit(sample: tuple[Volume, Segmentation]) -> tuple[Node, Node]:
            with slicer.util.NodeModify(self.parameters.getNode()):
                volumeNode = addNode(SCALAR_VOLUME, "Sample chest")
                writeVolume(volumeNode, sample[0])
                setGreys(volumeNode, SAMPLE_GREY_RANGE)
                ribs = addNode(SEGMENTATION, "Sample ribs")
                ribs.SetReferenceImageGeometryParameterFromVolumeNode(volumeNode)
                writeSegments(ribs, sample[1])
                ribs.GetDisplayNode().SetOpacity2DFill(0.1)
                ribs.SetDisplayVisibility(False)
                self.workflow.switchTo(volumeNode)
            return volumeNode, ribs

        job = oneStep("Making the sample", lambda: (chest_phantom()[0], chest_segments()))
        return Task(job, commit)


def _editableCurves(source: TargetSource) -> Job[FoundTargets]:
    """A source's targets, each with few enough control points to edit by hand."""
    found = yield from portion(targets_job([source]), 0, 0.9)
    yield Progress("Placing control points", 0.9)
    return replace(found, targets=[t if t.is_surface else control_points(t) for t in found.targets])


def _survey(scan: Source) -> tuple[str, tuple[str, ...]]:
    """Which of FINDERS suits a scan, if any, and notes on its values."""
    if scan.isLabel:
        return "", ()
    volume = scan.volume
    if notes := shift_notes(volume):
        return "", notes
    isChest = is_chest_ct(volume)
    length = np.abs(volume.ijk_to_lps[2, :3]) @ volume.voxels.shape[::-1]
    if (not isChest or length < HEAD_AND_NECK_MM) and shows_head(volume):
        return "skull", ()
    return "ribs" if isChest else "", ()


def _folderBeside(node: Node, name: str) -> int:
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    return hierarchy.CreateFolderItem(
        hierarchy.GetItemParent(itemOf(node)), f"{node.GetName()} {name}"
    )
