"""Parts that are not yet checked. They stand in for the implants during a drag or a job."""

import slicer

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.scene.models import writeModel
from neural_anatomy.scene.nodes import Node, addHelper, isPresent
from neural_anatomy.scene.results import Result
from skull_rearrange.scene import display
from skull_rearrange.scene.outputs import MODEL, implantRole, modelOf

COLOUR = (0.68, 0.68, 0.68)


class Drafts:
    """The models of unchecked parts. They are never saved, and change no result."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._hiddenIn: Result | None = None

    def show(self, index: int, mesh: Mesh, result: Result | None) -> None:
        """Show the parts in their order, from 0, in grey. Each hides its implant in `result`."""
        if index == len(self.nodes):
            self.nodes.append(node := addHelper(MODEL, "Implant, not checked yet"))
            node.GetDisplayNode().SetColor(*COLOUR)
            node.GetDisplayNode().SetVisibility2D(True)
            node.GetDisplayNode().SetSliceIntersectionThickness(3)
            for number in result["implants"][index : index + 1] if result else ():
                if result and (earlier := result.node(implantRole(number))):
                    node.SetDisplayVisibility(earlier.GetDisplayVisibility())
                    earlier.SetDisplayVisibility(False)
                    self._hiddenIn = result
        writeModel(self.nodes[index], modelOf(mesh))

    def clear(self) -> None:
        """Remove the drafts, and show the implants that they hid."""
        nodes, result, self.nodes, self._hiddenIn = self.nodes, self._hiddenIn, [], None
        for node in filter(isPresent, nodes):
            slicer.mrmlScene.RemoveNode(node)
        if result and isPresent(result.record):
            display.showImplants(result)
