"""Parts that are shaped but not yet checked. They stand in for the implants while a job runs."""

import slicer

from neural_anatomy.scene.models import writeModel
from neural_anatomy.scene.nodes import Node, addHelper, isPresent
from neural_anatomy.scene.results import Result
from skull_rearrange.implant.part import Part
from skull_rearrange.scene import display
from skull_rearrange.scene.outputs import MODEL, implantRole, modelOf

COLOUR = (0.55, 0.55, 0.55)


class Drafts:
    """The models of unchecked parts. They are never saved, and change no result."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._hiddenIn: Result | None = None

    def add(self, part: Part, result: Result | None) -> None:
        """Show the next defect's part in grey, and hide its earlier implant in `result`."""
        node = addHelper(MODEL, "Implant, not checked yet")
        self.nodes.append(node)
        writeModel(node, modelOf(part.mesh))
        node.GetDisplayNode().SetColor(*COLOUR)
        node.GetDisplayNode().SetVisibility2D(True)
        if result and (earlier := result.node(implantRole(len(self.nodes)))):
            node.SetDisplayVisibility(earlier.GetDisplayVisibility())
            earlier.SetDisplayVisibility(False)
            self._hiddenIn = result

    def clear(self) -> None:
        """Remove the drafts, and show the implants that they hid."""
        nodes, result, self.nodes, self._hiddenIn = self.nodes, self._hiddenIn, [], None
        for node in filter(isPresent, nodes):
            slicer.mrmlScene.RemoveNode(node)
        if result and isPresent(result.record):
            display.showImplants(result)
