"""One input's result in the scene: its nodes, their folder, and what it was made from."""

import base64
import json
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import slicer
import vtk

from neural_anatomy.errors import InputError
from neural_anatomy.scene.cases import assignToCase
from neural_anatomy.scene.nodes import Node, addNode, isPresent, itemOf

FORMAT_VERSION = 2  # version 1 kept the stored form in a text node
CELL_LETTERS = 4096
OWNER = "NeuralAnatomy.ResultOf"  # on a record: the tool that made it
CHECKSUM = "NeuralAnatomy.Checksum"  # on an output: its content as we wrote it
FOLDER = "NeuralAnatomy.Folder"
TABLE = "vtkMRMLTableNode"


def isOutput(node: Node) -> bool:
    """Whether a node holds one of the tools' results, and so must not be their input."""
    return node.GetAttribute(CHECKSUM) is not None


def _checksum(node: Node) -> str:
    """Of the content that a user can edit, in a form that saving and loading keeps."""
    content = b""
    if node.IsA("vtkMRMLVolumeNode") and node.GetImageData():
        content = slicer.util.arrayFromVolume(node).tobytes()
    elif node.IsA("vtkMRMLModelNode") and node.GetMesh() and node.GetMesh().GetNumberOfPoints():
        points = slicer.util.arrayFromModelPoints(node).astype(np.float32) + 0  # no minus zero
        content = points.tobytes() + str(node.GetMesh().GetNumberOfCells()).encode()
    return str(zlib.crc32(content))


def unreadableNotice(inputNodes: Iterable[Node]) -> str:
    """What to tell the user if one of these inputs has a result of an unknown version, or ""."""
    groups = (records for node in inputNodes for records in _recordsOf(node).values())
    return next(filter(None, map(_versionNotice, groups)), "")


def _recordsOf(inputNode: Node) -> dict[tuple[str, str], list[Node]]:
    """An input's records of any version, by tool and key."""
    found: dict[tuple[str, str], list[Node]] = {}
    for record in upgradeResults():
        if inputNode is not None and record.GetNodeReference("Input") is inputNode:
            key = record.GetAttribute(OWNER), record.GetParameter("key")
            found.setdefault(key, []).append(record)
    return found


def upgradeResults() -> list[Node]:
    """Bring the scene's results of version 1 up to this version, and return every record."""
    nodes = slicer.util.getNodesByClass("vtkMRMLScriptedModuleNode")
    records = [node for node in nodes if node.GetAttribute(OWNER)]
    for result in (Result(each) for each in records if each.GetParameter("version") == "1"):
        result.record.SetParameter("version", str(FORMAT_VERSION))
        if case := result.node("Input"):
            for node in result.outputs():
                assignToCase(node, case, result.record.GetParameter("key"))
        if text := result.node("Stored"):
            name, hierarchy = text.GetName(), slicer.mrmlScene.GetSubjectHierarchyNode()
            table = addNode(TABLE, name)
            _writeText(table, text.GetText())
            table.SetAttribute(CHECKSUM, _checksum(table))
            hierarchy.SetItemParent(itemOf(table), hierarchy.GetItemParent(itemOf(text)))
            result.record.SetNodeReferenceID("Stored", table.GetID())
            slicer.mrmlScene.RemoveNode(text)
            table.SetName(name)
    return records


def _writeText(table: Node, text: str) -> None:
    """Base64 in short cells, which a table's file keeps whatever the text holds."""
    letters, column, cells = base64.b64encode(text.encode()), vtk.vtkStringArray(), vtk.vtkTable()
    column.SetName("Stored")
    for start in range(0, len(letters), CELL_LETTERS):
        column.InsertNextValue(letters[start : start + CELL_LETTERS].decode())
    cells.AddColumn(column)
    with slicer.util.NodeModify(table):
        table.SetAndObserveTable(cells)
        table.SetLocked(True)


def _readText(table: Node) -> str:
    cells = (table.GetCellText(row, 0) for row in range(table.GetNumberOfRows()))
    return base64.b64decode("".join(cells)).decode()


def _isReadable(record: Node) -> bool:
    isKnown = record.GetParameter("version") == str(FORMAT_VERSION)
    return isKnown and record.GetNodeReference("Stored") is not None


def _versionNotice(records: list[Node]) -> str:
    """Nothing once the user has applied again, which makes a record of this version."""
    versions = [record.GetParameter("version") for record in records]
    if not versions or str(FORMAT_VERSION) in versions:
        return ""
    name, tool = records[0].GetNodeReference("Input").GetName(), records[0].GetAttribute(OWNER)
    return (
        f"The saved {tool} result of '{name}' has format version {versions[0]}, which this release "
        "cannot open. Update the extension, or apply again. The saved nodes are kept."
    )


class Result:
    """A hidden record node, whose references follow the nodes through saving and loading."""

    def __init__(self, record: Node) -> None:
        self.record = record

    @classmethod
    def find(cls, tool: str, inputNode: Node, key: str = "") -> "Result | None":
        """The input's result from `tool`, or None. One of an unknown version gives a warning.

        `key` tells apart the results of one node, such as those of its segments.
        """
        records = _recordsOf(inputNode).get((tool, key), [])
        if notice := _versionNotice(records):
            warnings.warn(notice, stacklevel=1)
        return next((cls(record) for record in records if _isReadable(record)), None)

    @classmethod
    def open(cls, tool: str, inputNode: Node, key: str = "") -> "Result":
        """The input's result, made if there is none."""
        if not isPresent(inputNode):
            raise InputError("The input was deleted during the run, so nothing was changed.")
        if found := cls.find(tool, inputNode, key):
            return found
        record = addNode("vtkMRMLScriptedModuleNode", f"{tool} result")
        record.SetAttribute(OWNER, tool)
        record.SetParameter("key", key)
        record.SetParameter("version", str(FORMAT_VERSION))
        record.SetNodeReferenceID("Input", inputNode.GetID())
        return cls(record)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result) and other.record is self.record

    def __getitem__(self, name: str) -> Any:
        """A note about the result, or None."""
        return json.loads(self.record.GetParameter(name) or "null")

    def __setitem__(self, name: str, value: Any) -> None:
        self.record.SetParameter(name, json.dumps(value))

    def node(self, role: str) -> Node:
        """The output node in a role such as "Image", or None."""
        return self.record.GetNodeReference(role)

    def outputs(self) -> list[Node]:
        """The nodes that were written for this result."""
        record = self.record
        roles = map(record.GetNthNodeReferenceRole, range(record.GetNumberOfNodeReferenceRoles()))
        nodes = (self.node(role) for role in roles if role != "Input")
        return [node for node in nodes if node and isOutput(node)]

    def isEdited(self, role: str) -> bool:
        """Whether the user has changed the node in this role since it was written."""
        node = self.node(role)
        return node is not None and node.GetAttribute(CHECKSUM) != _checksum(node)

    @contextmanager
    def writing(
        self, role: str, className: str, name: str, style: Callable[[Node], object] | None = None
    ) -> Iterator[Node]:
        """Give the node to fill. One that the user has edited is kept, and a new one is made.

        `style` sets up a new node only, so that the user's colours and windows last.
        """
        if self.isEdited(role):
            self.release(role)
        node = self.node(role)
        isNew = node is None
        if isNew:
            node = addNode(className, f"{self.node('Input').GetName()} {name}")
            slicer.mrmlScene.GetSubjectHierarchyNode().SetItemParent(itemOf(node), self._folder())
            self.record.SetNodeReferenceID(role, node.GetID())
            assignToCase(node, self.node("Input"), self.record.GetParameter("key"))
        yield node
        if isNew and style:
            style(node)
        node.SetAttribute(CHECKSUM, _checksum(node))

    def release(self, role: str) -> None:
        """Leave a node to the user, hidden so that it is not taken for the new result."""
        node = self.node(role)
        node.SetName(f"{node.GetName()} (edited)")
        node.RemoveAttribute(CHECKSUM)
        if not node.IsA("vtkMRMLVolumeNode"):
            node.SetDisplayVisibility(False)
        self.record.RemoveNodeReferenceIDs(role)

    def discard(self, role: str) -> None:
        """Remove the node in this role, or leave it to the user if they have edited it."""
        if self.isEdited(role):
            self.release(role)
        elif node := self.node(role):
            slicer.mrmlScene.RemoveNode(node)

    def store(self, name: str, text: str) -> None:
        """Keep the result's stored form.

        Slicer saves no hidden node's data, so this one shows. It is a table, since the Data module
        would lay all of a text node out as a tooltip.
        """
        with self.writing("Stored", TABLE, name) as node:
            _writeText(node, text)
        self["storedChecksum"] = zlib.crc32(text.encode())

    def _folder(self) -> int:
        """The folder of the other outputs, or a new one beside the input."""
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        for node in self.outputs():
            parent = hierarchy.GetItemParent(itemOf(node))
            if hierarchy.GetItemAttribute(parent, FOLDER):
                return parent
        source, tool = self.node("Input"), self.record.GetAttribute(OWNER)
        beside = hierarchy.GetItemParent(itemOf(source))
        folder = hierarchy.CreateFolderItem(beside, f"{source.GetName()} {tool}")
        hierarchy.SetItemAttribute(folder, FOLDER, tool)
        return folder


class Stored:
    """Parses a result's stored form once, and keeps the newest in memory."""

    def __init__(self, parse: Callable[[str], Any]) -> None:
        self._parse = parse
        self.clear()

    def clear(self) -> None:
        """Forget the parsed value."""
        self._key: object = None
        self._value: Any = None

    def keep(self, result: Result, value: Any) -> None:
        """Remember the value that was just stored in `result`, so that it need not be parsed."""
        self._key, self._value = (result, result["storedChecksum"]), value

    def get(self, result: Result) -> Any:
        """The result's parsed stored form. Raises InputError if that cannot be read."""
        if self._key != (result, result["storedChecksum"]):
            node = result.node("Stored")
            try:
                self.keep(result, self._parse(_readText(node)))
            except ValueError as error:
                raise InputError(
                    f"'{node.GetName()}' cannot be read. If a later release saved it, update the "
                    "extension. Otherwise delete it, and apply again."
                ) from error
        return self._value
