"""The colours of the overlays, which are those of the exported pictures."""

import numpy as np
import slicer

from neural_anatomy.files.drawing import colourise
from neural_anatomy.scene.images import setGreys
from neural_anatomy.scene.nodes import Node, addNode
from neural_unfolding.files.preview import DISTORTION_COLOURS, DISTORTION_PERCENT
from neural_unfolding.scene.pictures import MARK_COLOURS

KIND = "NeuralUnfolding.Colours"
SHADES = 255  # odd, so that no distortion has a colour of its own


def _colourTable(name: str, entries: list[tuple[str, np.ndarray]]) -> Node:
    """One node for the whole scene. It shows in lists, or Slicer would not save it."""
    for node in slicer.util.getNodesByClass("vtkMRMLColorTableNode"):
        if node.GetAttribute(KIND) == name:
            return node
    node = addNode("vtkMRMLColorTableNode", name)
    with slicer.util.NodeModify(node):
        node.SetAttribute(KIND, name)
        node.SetHideFromEditors(False)
        node.SetTypeToUser()
        node.SetNumberOfColors(len(entries))
        node.GetLookupTable().SetTableRange(0, len(entries) - 1)
        for index, (label, rgba) in enumerate(entries):
            node.SetColor(index, label, *(rgba / 255))
    return node


def styleDistortion(volumeNode: Node) -> None:
    scale = (-DISTORTION_PERCENT, DISTORTION_PERCENT)
    percents = np.linspace(*scale, SHADES)
    shades = colourise(percents, scale, DISTORTION_COLOURS)
    entries = [(f"{p:.1f}", np.r_[rgb, 255]) for p, rgb in zip(percents, shades, strict=True)]
    display = volumeNode.GetDisplayNode()
    display.SetAndObserveColorNodeID(_colourTable("Unfolding distortion", entries).GetID())
    setGreys(volumeNode, scale)
    addLegend(volumeNode)


def addLegend(volumeNode: Node) -> None:
    """The distortion's legend, in place of any that the volume has."""
    if earlier := slicer.vtkSlicerColorLogic.GetColorLegendDisplayNode(volumeNode):
        slicer.mrmlScene.RemoveNode(earlier)
    legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(volumeNode)
    legend.SetSaveWithScene(volumeNode.GetSaveWithScene())
    legend.SetTitleText("Distortion, %")
    legend.SetLabelFormat("%+.0f")
    legend.SetNumberOfLabels(3)
    legend.SetSize(0.04, 0.2)  # the text is scaled to fill it
    legend.SetPosition(0.995, 0.03)


def styleMarks(labelNode: Node) -> None:
    entries = [("unmarked", np.zeros(4))]
    entries += [(name, np.array([*rgb, 255])) for name, rgb in MARK_COLOURS.items()]
    display = labelNode.GetDisplayNode()
    display.SetAndObserveColorNodeID(_colourTable("Unfolding marks", entries).GetID())
    display.SetSliceIntersectionThickness(2)
