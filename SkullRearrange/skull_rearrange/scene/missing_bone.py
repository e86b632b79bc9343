"""The missing bone, as a segment that the user may correct. It has a segmentation to itself."""

import slicer

from neural_anatomy.core.volume import Volume, bounding_box
from neural_anatomy.scene.images import toOriented
from neural_anatomy.scene.nodes import FLIP_MATRIX, Node, segmentIDs
from neural_anatomy.scene.results import Result
from neural_anatomy.scene.sources import Source, Sources

ROLE = "MissingBone"
SEGMENT_ID = "MissingBone"
COLOUR = (0.95, 0.65, 0.15)


def missingBone(result: Result, sources: Sources) -> Source | None:
    """The segment as it is now, or None if the user has deleted it."""
    node = result.node(ROLE)
    return sources.get(ROLE, node, SEGMENT_ID) if SEGMENT_ID in segmentIDs(node) else None


def holdsUsersWork(result: Result, sources: Sources) -> bool:
    """Whether the user has edited the segment, or added another beside it."""
    segment = missingBone(result, sources)
    hasOthers = bool(set(segmentIDs(result.node(ROLE))) - {SEGMENT_ID})
    return hasOthers or (segment is not None and not segment.matches(result["estimate"]))


def writeMissingBone(result: Result, mask: Volume, sources: Sources) -> None:
    """Write a mask as the segment, on its own grid. One with the user's work is kept aside."""
    if holdsUsersWork(result, sources):
        result.release(ROLE)
    with result.writing(ROLE, "vtkMRMLSegmentationNode", "missing bone", _style) as node:
        node.SetAndObserveTransformNodeID(None)
        segmentation, converter = node.GetSegmentation(), slicer.vtkSegmentationConverter
        segmentation.RemoveAllSegments()
        segmentation.SetSourceRepresentationName(converter.GetBinaryLabelmapRepresentationName())
        extent = [end for size in mask.voxels.shape[::-1] for end in (0, size - 1)]
        toRAS = slicer.util.vtkMatrixFromArray(FLIP_MATRIX @ mask.ijk_to_lps)
        segmentation.SetConversionParameter(
            converter.GetReferenceImageGeometryParameterName(),
            converter.SerializeImageGeometry(toRAS, extent),
        )
        if mask.voxels.any():
            box = bounding_box(mask.voxels, 1)
            image = toOriented(mask.crop(box))
            # On the reference grid's own indices, so that Segment Editor resamples nothing.
            image.SetImageToWorldMatrix(toRAS)
            image.SetExtent(*(end for side in box[::-1] for end in (side.start, side.stop - 1)))
            node.AddSegmentFromBinaryLabelmapRepresentation(
                image, "Missing bone", list(COLOUR), SEGMENT_ID
            )
        else:
            segmentation.AddEmptySegment(SEGMENT_ID, "Missing bone", list(COLOUR))
    result["estimate"] = result["builtFrom"] = sources.get(ROLE, node, SEGMENT_ID).fingerprint


def _style(node: Node) -> None:
    display = node.GetDisplayNode()
    display.SetOpacity3D(0.3)  # for Show 3D in Segment Editor: the implant lies in the same place
    display.SetOpacity2DFill(0.35)
