"""The colours of the overlays, which are those of the exported pictures."""

import numpy as np
import slicer

from neural_anatomy.files.drawing import colourise
from neural_anatomy.scene.colour_tables import colourTable
from neural_anatomy.scene.images import setGreys
from neural_anatomy.scene.nodes import Node
from neural_unfolding.files.preview import DISTORTION_COLOURS, DISTORTION_PERCENT
from neural_unfolding.scene.pictures import LABELS, MARK_COLOURS

KIND = "NeuralUnfolding.Colours"
HATCH_OPACITY = 110  # of 255
SHADES = 255  # odd, so that no distortion has a colour of its own


def styleDistortion(volumeNode: Node) -> None:
    """Show a volume of per cents from blue to red, on a fixed scale and with a legend."""
    scale = (-DISTORTION_PERCENT, DISTORTION_PERCENT)
    percents = np.linspace(*scale, SHADES)
    shades = colourise(percents, scale, DISTORTION_COLOURS)
    table = colourTable(KIND, "Unfolding distortion", shades, [f"{p:.1f}" for p in percents])
    volumeNode.GetDisplayNode().SetAndObserveColorNodeID(table.GetID())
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
    """Show a labelmap of marks in their colours."""
    colours = np.array([(0, 0, 0, 0), *((*rgb, 255) for rgb in MARK_COLOURS.values())])
    colours[LABELS["beyond the scan"], 3] = HATCH_OPACITY
    table = colourTable(KIND, "Unfolding marks", colours, ["unmarked", *MARK_COLOURS])
    display = labelNode.GetDisplayNode()
    display.SetAndObserveColorNodeID(table.GetID())
    display.SetSliceIntersectionThickness(1)
