"""Reading an input once for each change of it, and telling whether a result still matches it."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from neural_anatomy.core.polylines import step_lengths
from neural_anatomy.core.provenance import image_fingerprint, same_fingerprint
from neural_anatomy.core.volume import Volume, check_scan
from neural_anatomy.errors import InputError
from neural_anatomy.files.nifti import MAGICS, Header, check_as_loaded
from neural_anatomy.files.scan import Scan
from neural_anatomy.scene.images import (
    inWorld,
    localSegment,
    localVolume,
    lpsMatrix,
    referenceGeometry,
)
from neural_anatomy.scene.nodes import Node, fileOf, toWorld

NIFTI_SCALE = 112  # the byte offset of a header's slope and intercept


def checkFile(node: Node) -> None:
    """Refuse a node that Slicer may have misread from its file."""
    try:
        check_as_loaded(path := fileOf(node))
    except InputError as error:
        raise InputError(f"{error} Then load it again.") from error
    if node.IsA("vtkMRMLSegmentationNode") and ".nii" in path.name.lower() and path.is_file():
        header = Header(path)
        if header.magic in MAGICS and (np.nan_to_num(header.numbers("2f", NIFTI_SCALE)) % 1).any():
            raise InputError(
                f"{path.name} stores its labels as scaled numbers, which Slicer rounds down in a "
                "segmentation: load it as a volume, with LabelMap ticked."
            )


def _widestGap(local: Volume, node: Node) -> float:
    """The most mm between two slices in the world.

    The DICOM module puts unevenly spaced slices under a transform, and resampling hides the gaps.
    """
    count, rows, columns = local.voxels.shape
    middles = np.c_[np.tile([columns // 2, rows // 2], (count, 1)), np.arange(count)]
    return float(step_lengths(toWorld(node, local.to_lps(middles))).max(initial=0))


class Source:
    """A volume node or one segment, as it is now. Get it from `Sources`."""

    def __init__(self, node: Node, segmentID: str) -> None:
        self.node, self.segmentID = node, segmentID
        self.isLabel = bool(segmentID or node.IsA("vtkMRMLLabelMapVolumeNode"))
        # The content and its place in the world, in plain values that outlast the session.
        self.fingerprint = self._fingerprint()

    def _local(self) -> Volume | None:
        if self.segmentID:
            return localSegment(self.node, self.segmentID)
        return localVolume(self.node)

    @cached_property
    def volume(self) -> Volume:
        """A copy in world coordinates, which a job may read on another thread."""
        checkFile(self.node)
        local = self._local()
        if local is None:
            raise InputError(f"The segment in '{self.node.GetName()}' is empty.")
        if not self.isLabel:
            check_scan(local, f"'{self.node.GetName()}'")
        world = inWorld(local, self.node, self.isLabel)
        return Scan(world.voxels, world.ijk_to_lps, thickest_slice_mm=_widestGap(local, self.node))

    def _fingerprint(self) -> dict[str, Any]:
        local = self._local()
        if local is None:
            return {"checksum": None, "probes": []}
        return dict(image_fingerprint(local, partial(toWorld, self.node)))

    def matches(self, fingerprint: dict[str, Any]) -> bool:
        """Whether a stored fingerprint has this input's voxels, at this place in the world."""
        return same_fingerprint(self.fingerprint, fingerprint)


def stampOf(node: Node, segmentID: str) -> tuple[Any, ...]:
    """A cheap value that differs after any change of an input's content or place."""
    place: object
    if segmentID:
        place = referenceGeometry(node)
        segmentation = node.GetSegmentation()
        segment = segmentation.GetSegment(segmentID)
        data = segment and segment.GetRepresentation(segmentation.GetSourceRepresentationName())
    elif node.IsA("vtkMRMLModelNode"):
        data, place = node.GetMesh(), None
    else:
        data, place = node.GetImageData(), lpsMatrix(node.GetIJKToRASMatrix).tolist()
    parents, parent = [], node.GetParentTransformNode()
    while parent:
        parents.append((parent, parent.GetTransformToWorldMTime()))
        parent = parent.GetParentTransformNode()
    return node, segmentID, data and data.GetMTime(), place, parents


class Sources:
    """Keeps the newest Source in each role."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[tuple[Any, ...], Source]] = {}

    def get(self, role: str, node: Node, segmentID: str = "") -> Source:
        """The volume node or segment as a Source, read again only if it has changed."""
        stamp = stampOf(node, segmentID)
        if role not in self._kept or self._kept[role][0] != stamp:
            self._kept[role] = stamp, Source(node, segmentID)
        return self._kept[role][1]

    def clear(self) -> None:
        """Let go of every node and its copy."""
        self._kept.clear()
