"""All the segments of a segmentation or labelmap node, as a `Segmentation`."""

import re
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import slicer

from neural_anatomy.core.segmentation import Segment, Segmentation
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.files.segmentations import numbered_segments, stored_names
from neural_anatomy.scene.images import fromOriented, inWorld, localVolume, toOriented, withRoom
from neural_anatomy.scene.nodes import Node, fileOf, segmentIDs
from neural_anatomy.scene.sources import checkFile, stampOf

SEGMENTATION = "vtkMRMLSegmentationNode"
ROOM_MM = 10.0  # so that the end of a segment is not taken for the end of the scan
NOTHING = Volume(np.zeros((1, 1, 1), np.uint8), np.eye(4))


def _labelmapName() -> str:
    return slicer.vtkSegmentationConverter.GetBinaryLabelmapRepresentationName()


def _rgb(fractions: Any) -> tuple[int, int, int]:
    red, green, blue = (round(255 * fraction) for fraction in fractions[:3])
    return red, green, blue


def _withStoredNames(found: Segmentation, names: dict[int, str]) -> Segmentation:
    """Slicer calls value 92 "Segment_92", even where a NIfTI file carries its name."""

    def named(segment: Segment) -> Segment:
        number = re.fullmatch(r"(?:Segment_|Label )(\d+)", segment.name)
        return replace(segment, name=names.get(int(number[1]), segment.name)) if number else segment

    return replace(found, segments=tuple(map(named, found.segments)))


class Segments:
    """A node's segments as they are now. `keys` holds each one's ID, or its value in a labelmap."""

    def __init__(self, node: Node) -> None:
        self.node, self.keys = node, segmentIDs(node)
        self._images: list[Node] = []
        # Views of the node's own voxels, before its parent transforms.
        found = self._ofSegmentation() if node.IsA(SEGMENTATION) else self._ofLabelmap()
        self.local = _withStoredNames(found, stored_names(fileOf(node)))

    def _ofSegmentation(self) -> Segmentation:
        if self.keys and not self.node.CreateBinaryLabelmapRepresentation():
            raise InputError(f"'{self.node.GetName()}' cannot be turned into a labelmap.")
        segments = []
        for each in map(self.node.GetSegmentation().GetSegment, self.keys):
            image = each.GetRepresentation(_labelmapName())
            if image not in self._images:
                self._images.append(image)
            layer, colour = self._images.index(image), _rgb(each.GetColor())
            segments.append(Segment(each.GetName(), each.GetLabelValue(), layer, colour))
        layers = (
            fromOriented(image) if image and not image.IsEmpty() else NOTHING
            for image in self._images
        )
        return Segmentation(tuple(layers), tuple(segments))

    def _ofLabelmap(self) -> Segmentation:
        found = numbered_segments(localVolume(self.node), self.node.GetName())
        self.keys = [str(segment.value) for segment in found.segments]
        table = self.node.GetDisplayNode() and self.node.GetDisplayNode().GetColorNode()

        def styled(segment: Segment) -> Segment:
            rgba = [0.0] * 4
            if not table or segment.value >= table.GetNumberOfColors():
                return segment
            table.GetColor(segment.value, rgba)
            # Slicer's own tables give any labelmap names such as "tissue".
            name = "" if table.GetSingletonTag() else table.GetColorName(segment.value)
            return replace(segment, name=name or segment.name, colour=_rgb(rgba))

        return replace(found, segments=tuple(map(styled, found.segments)))

    @cached_property
    def world(self) -> Segmentation:
        """A copy in world coordinates, which a job may read on another thread."""
        checkFile(self.node)
        layers = list(self.local.layers)
        for index, image in enumerate(self._images):
            if layers[index].voxels.any():
                layers[index] = withRoom(image, self.node, ROOM_MM)
        placed = (inWorld(layer, self.node, isLabel=True) for layer in layers)
        return replace(self.local, layers=tuple(placed))

    def shownKeys(self) -> tuple[str, ...]:
        """The keys of the segments that are visible in the views."""
        display = self.node.GetDisplayNode() if self.node.IsA(SEGMENTATION) else None
        return tuple(key for key in self.keys if not display or display.GetSegmentVisibility(key))

    def only(self, segmentation: Segmentation, keys: Any) -> Segmentation:
        """Keep the segments with these keys, of `local`, `world` or one made from them."""
        pairs = zip(self.keys, segmentation.segments, strict=True)
        return replace(segmentation, segments=tuple(each for key, each in pairs if key in keys))


def contentStamp(node: Node) -> list[Any]:
    """A cheap value that differs after any change of a segmentation, a volume or a model."""
    if not node.IsA(SEGMENTATION):
        return [stampOf(node, ""), node.GetName()]
    segments = map(node.GetSegmentation().GetSegment, keys := segmentIDs(node))
    return [
        node,
        *(stampOf(node, key) for key in keys),
        *((each.GetName(), each.GetColor(), each.GetLabelValue()) for each in segments),
    ]


class SegmentSources:
    """Keeps the newest Segments in each role. Roles that hold one node share them."""

    def __init__(self) -> None:
        self._kept: dict[str, tuple[list[Any], Segments]] = {}

    def get(self, role: str, node: Node) -> Segments:
        """The node's segments, which are read again only if it has changed."""
        stamp = contentStamp(node)
        known = next((kept for kept in self._kept.values() if kept[0] == stamp), None)
        self._kept[role] = known or (stamp, Segments(node))
        return self._kept[role][1]

    def clear(self) -> None:
        """Let go of every node."""
        self._kept.clear()


def writeSegments(node: Node, segmentation: Segmentation) -> None:
    """Fill a segmentation node. If it has these segments already, only their voxels change."""
    own, name = node.GetSegmentation(), _labelmapName()
    images = [toOriented(layer) for layer in segmentation.layers]
    present = [own.GetSegment(key) for key in segmentIDs(node)]
    wanted = [(s.name, s.value, s.colour) for s in segmentation.segments]
    if [(s.GetName(), s.GetLabelValue(), _rgb(s.GetColor())) for s in present] == wanted:
        layers = (segment.layer for segment in segmentation.segments)
        targets = dict(zip(layers, (s.GetRepresentation(name) for s in present), strict=True))
        if len(set(targets.values())) == len(targets) == own.GetNumberOfLayers(name):
            for layer, image in targets.items():
                image.DeepCopy(images[layer])
                image.Modified()
            node.GetDisplayNode().Modified()  # or the views keep the old voxels
            return
    with slicer.util.NodeModify(node):
        own.RemoveAllSegments()
        for segment in segmentation.segments:
            made = slicer.vtkSegment()
            made.SetName(segment.name)
            made.SetColor(*(fraction / 255 for fraction in segment.colour))
            made.SetLabelValue(segment.value)
            made.AddRepresentation(name, images[segment.layer])
            own.AddSegment(made)
