"""A module's choices, kept in its parameter node so that they are saved with the scene."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import Field, fields, replace
from typing import Any

import slicer

from neural_anatomy.errors import InputError
from neural_anatomy.scene.cases import assignToCase, showCase
from neural_anatomy.scene.nodes import Node, referenced, segmentIDs, setReferenced
from neural_anatomy.settings import Settings, SomeSettings

HAS_CASE = "hasCase"  # a note that outlasts the deletion of the case's node


class Parameters:
    """The settings and the chosen nodes in a module's parameter node.

    Each setting is one parameter, under its field's name, as JSON. An absent one has its default.
    Nodes are references, each under a role. The one in `caseRole` is the patient's image, to which
    all the other choices belong.
    """

    def __init__(
        self, getNode: Callable[[], Node], kinds: Sequence[type[Settings]], caseRole: str = "Volume"
    ) -> None:
        self.getNode, self.kinds, self.caseRole = getNode, kinds, caseRole
        self.fields: dict[str, Field] = {f.name: f for kind in kinds for f in fields(kind)}

    def __getitem__(self, name: str) -> Any:
        text = self.getNode().GetParameter(name)
        return json.loads(text) if text else self.fields[name].default

    def __setitem__(self, name: str, value: Any) -> None:
        """Unchecked: a panel may pass through a bad combination on its way to a good one."""
        self.getNode().SetParameter(name, json.dumps(value))

    def settings(self, kind: type[SomeSettings]) -> SomeSettings:
        """One stage's settings as they are now. Raises InputError if one is out of range."""
        return kind(**{declared.name: self[declared.name] for declared in fields(kind)})

    def update(self, **values: Any) -> None:
        """Change settings by name. After an InputError none has changed."""
        if unknown := sorted(values.keys() - self.fields.keys()):
            raise InputError(f"{unknown[0]} is not one of the settings {', '.join(self.fields)}.")
        for kind in self.kinds:
            replace(kind(), **{f.name: values.get(f.name, self[f.name]) for f in fields(kind)})
        with slicer.util.NodeModify(self.getNode()):
            for name, value in values.items():
                self[name] = value

    def restore(self, stored: dict[str, Any]) -> None:
        """Take the settings that a result was made with."""
        self.update(**{name: value for name, value in stored.items() if name in self.fields})

    def fillIn(self, stored: dict[str, Any]) -> None:
        """Give a result's values to the settings that were never chosen: defaults can change."""
        for name in stored.keys() & self.fields.keys():
            if stored[name] != self[name] and not self.getNode().GetParameter(name):
                self[name] = stored[name]

    def note(self, name: str) -> Any:
        """A choice that is neither a setting nor a node, or None."""
        return json.loads(self.getNode().GetParameter(name) or "null")

    def node(self, role: str) -> Node:
        """The first node chosen in a role, or None."""
        return self.getNode().GetNodeReference(role)

    def nodes(self, role: str) -> list[Node]:
        """All the nodes chosen in a role."""
        return referenced(self.getNode(), role)

    def setNode(self, role: str, node: Node) -> None:
        """Choose one node for a role, or None."""
        self.setNodes(role, [] if node is None else [node])

    def setNodes(self, role: str, nodes: list[Node]) -> None:
        """Choose several nodes for a role."""
        setReferenced(self.getNode(), role, nodes)
        if case := self.node(self.caseRole):
            for node in nodes:
                assignToCase(node, case)

    def segmentID(self, role: str) -> str:
        """The chosen segment, if the node in this role is a segmentation that still has it."""
        node, chosen = self.node(role), self.getNode().GetParameter(f"{role}SegmentID")
        return chosen if chosen in segmentIDs(node) else ""

    def hasImage(self, role: str) -> bool:
        """Whether the role holds a volume, or a segmentation and one of its segments."""
        node = self.node(role)
        return node is not None and bool(node.IsA("vtkMRMLVolumeNode") or self.segmentID(role))

    def setImage(self, role: str, node: Node, segmentID: str = "") -> None:
        """Choose a volume or a segment for a role. A segmentation's only one needs no ID."""
        known = segmentIDs(node)
        if segmentID and segmentID not in known:
            raise InputError(f"There is no segment with the ID {segmentID!r}.")
        with slicer.util.NodeModify(self.getNode()):
            self.setNode(role, node)
            chosen = known[0] if len(known) == 1 else segmentID
            self.getNode().SetParameter(f"{role}SegmentID", chosen)

    # One patient after another

    def case(self) -> tuple[Node, str]:
        """The patient's image: its node or None, and any segment's ID."""
        return self.node(self.caseRole), self.segmentID(self.caseRole)

    def chooseCase(self, node: Node, segmentID: str = "", keep: Collection[str] = ()) -> None:
        """Choose the patient's image, or None, and hide all that belongs to any other.

        Every node, setting and note that was chosen for the last image is dropped, except the
        roles, settings and notes in `keep`. Choices that were made before any image stay.
        """
        own, (earlier, _segmentID) = self.getNode(), self.case()
        chosen, isLeft = self._chosenNodes(), self.caseWasDeleted() or earlier not in (None, node)
        kept = {self.caseRole, *keep}
        with slicer.util.NodeModify(own):
            self.setImage(self.caseRole, node, segmentID)
            if isLeft:
                for role in chosen.keys() - kept:
                    self.setNodes(role, [])
                for name in (
                    {*own.GetParameterNames()} - kept - {f"{role}SegmentID" for role in kept}
                ):
                    own.UnsetParameter(name)
            self[HAS_CASE] = node is not None
        if isLeft and earlier is not None:  # some may have been chosen before it
            for each in {each for nodes in chosen.values() for each in nodes} - {node}:
                assignToCase(each, earlier)
        if node is not None:
            showCase(*self.case())

    def caseWasDeleted(self) -> bool:
        """Whether the choices are still those for an image that is no longer in the scene."""
        return bool(self.note(HAS_CASE)) and self.node(self.caseRole) is None

    def _chosenNodes(self) -> dict[str, list[Node]]:
        own = self.getNode()
        roles = map(own.GetNthNodeReferenceRole, range(own.GetNumberOfNodeReferenceRoles()))
        return {role: self.nodes(role) for role in roles}

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Lend a self-test the defaults, and then put the user's choices back."""
        own, (case, segmentID), chosen = self.getNode(), self.case(), self._chosenNodes()
        texts = {name: own.GetParameter(name) for name in own.GetParameterNames()}
        self._clear()
        try:
            yield
        finally:
            with slicer.util.NodeModify(own):
                self._clear()
                self.chooseCase(case, segmentID)
                for role, nodes in chosen.items():
                    self.setNodes(role, nodes)
                for name, text in texts.items():
                    own.SetParameter(name, text)

    def _clear(self) -> None:
        self.chooseCase(None)
        self.getNode().RemoveNodeReferenceIDs(None)
        self.getNode().UnsetAllParameters()
