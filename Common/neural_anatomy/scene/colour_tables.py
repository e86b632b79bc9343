"""Colour table nodes that all results in a scene share."""

from collections.abc import Sequence

import numpy as np
import slicer

from neural_anatomy.scene.nodes import Node, addNode


def colourTable(
    attribute: str, name: str, colours: np.ndarray, labels: Sequence[str] | None = None
) -> Node:
    """Find the scene's table of this name and length, or add it.

    Args:
        attribute: The node attribute by which the module knows its own tables.
        name: That attribute's value, and the name of a new node.
        colours: (n, 3) RGB or (n, 4) RGBA, from 0 to 255.
        labels: A name for each colour. The default is its index.
    """
    for node in slicer.util.getNodesByClass("vtkMRMLColorTableNode"):
        if node.GetAttribute(attribute) == name and node.GetNumberOfColors() == len(colours):
            return node
    node = addNode("vtkMRMLColorTableNode", name)
    with slicer.util.NodeModify(node):
        node.SetAttribute(attribute, name)
        node.SetHideFromEditors(False)  # or Slicer would not save it
        node.SetTypeToUser()
        node.SetNumberOfColors(len(colours))
        node.GetLookupTable().SetTableRange(0, len(colours) - 1)
        for index, colour in enumerate(colours):
            node.SetColor(index, labels[index] if labels else str(index), *(colour / 255))
    return node
