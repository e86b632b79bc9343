"""A module's choices, kept in its parameter node so that they are saved with the scene."""

import json
from collections.abc import Callable, Sequence
from dataclasses import Field, fields, replace
from typing import Any

import slicer

from neural_anatomy.errors import InputError
from neural_anatomy.scene.nodes import Node, referenced, segmentIDs, setReferenced
from neural_anatomy.settings import Settings, SomeSettings


class Parameters:
    """The settings and the chosen nodes in a module's parameter node.

    Each setting is one parameter, under its field's name, as JSON. An absent one has its default.
    Nodes are references, each under a role such as "Volume".
    """

    def __init__(self, getNode: Callable[[], Node], kinds: Sequence[type[Settings]]) -> None:
        self.getNode, self.kinds = getNode, kinds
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

    def reset(self) -> None:
        """Return every setting to its default."""
        self.update(**{name: declared.default for name, declared in self.fields.items()})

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
