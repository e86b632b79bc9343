"""Correcting the ticked ribs: renumbering a side, removing a false rib and adding a missed one."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np
import slicer

from neural_anatomy.errors import InputError
from neural_anatomy.progress import Job
from neural_anatomy.scene.nodes import FLIP, Node, itemOf
from neural_anatomy.scene.tasks import Task
from neural_unfolding.scene.targets import addTargets, changeNotes, targetsFrom
from neural_unfolding.scene.workflow import Workflow, checkStillPresent
from neural_unfolding.targets.curves import control_points
from neural_unfolding.targets.rib_names import SIDES, RibName, parse_rib_name, renumber_side
from neural_unfolding.targets.ribcage.editing import Renames, add_rib_job, remove_rib
from neural_unfolding.targets.target import Target

REACH_MM = 12.0  # a click that is farther from every rib's curve chooses none
CORRECTED = "The ribs were corrected by the user."


class RibEditor:
    """Works on the ticked curves that are named as ribs. A side is "left" or "right"."""

    def __init__(self, workflow: Workflow) -> None:
        self.workflow, self.parameters = workflow, workflow.parameters

    def ribs(self, side: str = "") -> dict[Node, RibName]:
        """The ticked ribs of one side, or of both."""
        named = (
            (node, parse_rib_name(node.GetName())) for node in self.parameters.nodes("Targets")
        )
        return {n: rib for n, rib in named if rib and side in ("", SIDES[rib.side].lower())}

    def renumber(self, side: str, change: int) -> None:
        """Add `change` to each number of a side. They are then sure, also after a change of 0."""
        if not (ribs := self.ribs(side)):
            raise InputError(f"No ticked curve is named as a {side} rib.")
        names, first = [node.GetName() for node in ribs], next(iter(ribs.values()))
        renamed = renumber_side(names, names[0], first.number + change)
        self._rename(dict(zip(names, renamed, strict=True)))

    def removeAt(self, ras: Sequence[float]) -> None:
        """Delete the rib's curve that passes a RAS point, and close any gap in the numbers."""
        nodes = [node for node in self.ribs() if node.GetNumberOfDefinedControlPoints()]
        curves, lps = targetsFrom(nodes), np.multiply(ras, FLIP)
        gaps = [np.linalg.norm(curve.samples(1.0) - lps, axis=1).min() for curve in curves]
        if not gaps or min(gaps) > REACH_MM:
            raise InputError("No rib's curve passes that point: click on the one to remove.")
        false = nodes[int(np.argmin(gaps))]
        renames = remove_rib(curves, false.GetName())
        slicer.mrmlScene.RemoveNode(false)
        self._rename(renames)

    def addTask(self, ras: Sequence[float]) -> Task:
        """Follow the rib through a RAS point, number it and tick it. The task returns its node."""
        scan, ribs = self.workflow.scan(), list(self.ribs())
        following = add_rib_job(scan.volume, targetsFrom(ribs), np.multiply(ras, FLIP))

        def job() -> Job[tuple[Target, Renames]]:
            curve, renames = yield from following
            return control_points(curve), renames

        def commit(found: tuple[Target, Renames]) -> Node:
            checkStillPresent("The volume or a rib", scan.node, *ribs)
            self._rename(found[1])
            folder = slicer.mrmlScene.GetSubjectHierarchyNode().GetItemParent(itemOf(ribs[0]))
            (node,) = addTargets([found[0]], folder)
            self.parameters.setNodes("Targets", [*self.parameters.nodes("Targets"), node])
            return node

        return Task(job(), commit)

    def _rename(self, renames: Mapping[str, str]) -> None:
        """The finding's notes on the ribs no longer hold, so they are written anew."""
        for node in self.ribs():
            node.SetName(renames.get(node.GetName(), node.GetName()))
        numbers, notes = {rib[:2] for rib in self.ribs().values()}, [CORRECTED]
        levels = sorted(number for _side, number in numbers) or [1]
        every = product(SIDES, range(levels[0], levels[-1] + 1))
        if absent := [str(RibName(*rib)) for rib in every if rib not in numbers]:
            notes.append(f"With no curve: {', '.join(absent)}.")
        if not all(rib.sure for rib in self.ribs().values()):
            notes.append("The number of a rib with a question mark is not sure.")
        for node in self.parameters.nodes("Targets"):
            changeNotes(node, lambda old: [*notes, *(each for each in old if "rib" not in each)])
