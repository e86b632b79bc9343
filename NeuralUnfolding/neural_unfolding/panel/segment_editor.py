"""Keeping Segment Editor off the flat image."""

from collections.abc import Callable

import slicer
import vtk

from neural_anatomy.scene.nodes import Node, segmentIDs
from neural_anatomy.scene.results import Result


def keepEditorOnScan(follow: Callable[[Node, int], object], result: Result | None) -> None:
    """Give Segment Editor the scan, where it has taken the flat image as its source volume.

    It starts with the volume of any one slice view. What is painted on the flat image would lie
    far from the patient. `follow` gets the event after which this must be called again.
    """
    for editor in slicer.util.getNodesByClass("vtkMRMLSegmentEditorNode"):
        follow(editor, vtk.vtkCommand.ModifiedEvent)
        if result and editor.GetSourceVolumeNode() in result.outputs():
            scan, segmentation = result.node("Input"), editor.GetSegmentationNode()
            if segmentation and not segmentIDs(segmentation):
                segmentation.SetReferenceImageGeometryParameterFromVolumeNode(scan)
            editor.SetAndObserveSourceVolumeNode(scan)
