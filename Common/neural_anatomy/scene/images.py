"""Volumes and segments, between nodes and `Volume`."""

from collections.abc import Callable
from itertools import product

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from neural_anatomy.core.volume import Volume, bounding_box, transform_points
from neural_anatomy.errors import InputError
from neural_anatomy.scene.nodes import FLIP_MATRIX, Node, transformToWorld

SEGMENT_MARGIN_MM = 60.0  # at most: room for what is made from a segment


def _fill(image: Node, voxels: np.ndarray) -> Node:
    voxels = voxels.view(np.uint8) if voxels.dtype == bool else voxels
    image.SetDimensions(voxels.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(voxels.ravel(), deep=True))
    return image


def lpsMatrix(getMatrix: Callable[[Node], object]) -> np.ndarray:
    """The 4x4 matrix to LPS, from a VTK getter that fills in a vtkMatrix4x4 to RAS."""
    getMatrix(matrix := vtk.vtkMatrix4x4())
    return FLIP_MATRIX @ slicer.util.arrayFromVTKMatrix(matrix)


def _placed(image: Node, getIJKToRAS: Callable[[Node], object]) -> Volume:
    start = np.eye(4)
    start[:3, 3] = image.GetExtent()[::2]
    voxels = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])
    return Volume(voxels, lpsMatrix(getIJKToRAS) @ start)


def fromOriented(image: Node) -> Volume:
    """A vtkOrientedImageData in RAS as a Volume in LPS, which shares its voxels."""
    return _placed(image, image.GetImageToWorldMatrix)


def toOriented(volume: Volume) -> Node:
    """A copy of a Volume in LPS as a vtkOrientedImageData in RAS."""
    image = _fill(slicer.vtkOrientedImageData(), volume.voxels)
    image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(FLIP_MATRIX @ volume.ijk_to_lps))
    return image


def localVolume(node: Node) -> Volume:
    """A view of a volume node's voxels, before its parent transforms."""
    image = node.GetImageData()
    if image is None or image.GetPointData().GetScalars() is None:
        raise InputError(f"'{node.GetName()}' holds no image.")
    if image.GetNumberOfScalarComponents() != 1:
        raise InputError(f"'{node.GetName()}' has several values a voxel: choose a grey image.")
    return _placed(image, node.GetIJKToRASMatrix)


def referenceGeometry(node: Node) -> str:
    """The grid of the scan that a segmentation was drawn on, as Slicer's text. It may be empty."""
    name = slicer.vtkSegmentationConverter.GetReferenceImageGeometryParameterName()
    return node.GetSegmentation().GetConversionParameter(name)


def localSegment(node: Node, segmentID: str) -> Volume | None:
    """A segment's mask before the parent transforms, or None if it is empty.

    It has room around it, but only as far as the scan went: that is how a job tells a defect
    from the end of the scan. Slicer's own labelmap is cropped to the content.
    """
    image = slicer.vtkOrientedImageData()
    if not node.GetSegmentation().GetSegment(segmentID):
        return None
    if not node.CreateBinaryLabelmapRepresentation():
        raise InputError(f"'{node.GetName()}' cannot be turned into a labelmap.")
    if not node.GetBinaryLabelmapRepresentation(segmentID, image) or image.IsEmpty():
        return None
    whole = fromOriented(image)
    if not whole.voxels.any():
        return None
    roomy = withRoom(image, node, SEGMENT_MARGIN_MM)
    return roomy.with_voxels(roomy.voxels != 0)


def withRoom(image: Node, node: Node, marginMM: float) -> Volume:
    """Copy the content of `image`, a labelmap of the segmentation `node`, and pad it.

    The padding is `marginMM` wide, but ends where the scan did.
    """
    whole = fromOriented(image)
    content = whole.crop(bounding_box(whole.voxels))
    scan, text = slicer.vtkOrientedImageData(), referenceGeometry(node)
    if not (text and slicer.vtkSegmentationConverter.DeserializeImageGeometry(text, scan, False)):
        scan = image
    corners = np.array(list(product(*np.reshape(scan.GetExtent(), (3, 2)))))
    ends = np.rint(content.to_ijk(transform_points(lpsMatrix(scan.GetImageToWorldMatrix), corners)))
    room = np.array([-ends.min(0), ends.max(0) + 1 - content.voxels.shape[::-1]])
    room = room.clip(0, np.ceil(marginMM / content.spacing)).astype(int)
    shift = np.eye(4)
    shift[:3, 3] = -room[0]
    return Volume(np.pad(content.voxels, room.T[::-1]), content.ijk_to_lps @ shift)


def inWorld(volume: Volume, node: Node, isLabel: bool) -> Volume:
    """Copy a volume into world coordinates, through the parent transforms of `node`.

    Only a non-linear transform resamples: by the nearest voxel if `isLabel`, or else linearly.
    """
    parent = node.GetParentTransformNode()
    if parent is None or parent.IsTransformToWorldLinear():
        moved = lpsMatrix(parent.GetMatrixTransformToWorld) @ FLIP_MATRIX if parent else np.eye(4)
        return Volume(volume.voxels.copy(), moved @ volume.ijk_to_lps)
    image, outside = toOriented(volume), [float(volume.voxels.min())] * 4
    slicer.vtkOrientedImageDataResample.TransformOrientedImage(
        image, transformToWorld(node), False, False, not isLabel, outside
    )
    warped = fromOriented(image)
    return warped.with_voxels(warped.voxels.astype(volume.voxels.dtype))


def writeVolume(node: Node, volume: Volume) -> None:
    """Copy a volume in world LPS coordinates into a volume node, under no transform."""
    voxels = volume.voxels
    if voxels.dtype.itemsize == 8 and voxels.dtype.kind in "iu":  # Slicer shows no such image
        voxels = voxels.astype(np.int32)
    # A new image, since the views may still be reading the old one at its old size.
    image = _fill(vtk.vtkImageData(), voxels)
    with slicer.util.NodeModify(node):
        node.SetAndObserveTransformNodeID(None)
        node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(FLIP_MATRIX @ volume.ijk_to_lps))
        node.SetAndObserveImageData(image)


def setGreys(volumeNode: Node, limits: tuple[float, float]) -> None:
    """Fix a volume node's window: `limits` are the values shown as black and as white."""
    volumeNode.GetDisplayNode().SetAutoWindowLevel(False)
    volumeNode.GetDisplayNode().SetWindowLevelMinMax(*limits)
