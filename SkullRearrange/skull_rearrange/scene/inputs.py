"""The optional inputs: trim curves, a CT, a template and the user's own weights."""

import zlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import slicer

from neural_anatomy.errors import InputError
from neural_anatomy.scene.nodes import FLIP, Node
from neural_anatomy.scene.sources import SAME_PLACE_MM, Source

CLOSED_CURVE = "vtkMRMLMarkupsClosedCurveNode"


def closedCurves() -> list[Node]:
    nodes = slicer.util.getNodesByClass(CLOSED_CURVE)
    return [node for node in nodes if not node.GetHideFromEditors()]


def interactionNode() -> Node:
    return slicer.mrmlScene.GetNodeByID("vtkMRMLInteractionNodeSingleton")


def trimsFrom(nodes: Sequence[Node]) -> list[np.ndarray]:
    """LPS points along the curves as Slicer draws them. One with no points is left out."""
    mode, active = interactionNode(), slicer.mrmlScene.GetNodeByID("vtkMRMLSelectionNodeSingleton")
    curves = []
    for node in nodes:
        if mode.GetCurrentInteractionMode() == mode.Place and (
            active.GetActivePlaceNodeID() == node.GetID()
        ):
            raise InputError("Click around the piece to take off. Right-click to finish the curve.")
        if 0 < (count := node.GetNumberOfDefinedControlPoints()) < 3:
            raise InputError(f"'{node.GetName()}' needs at least three points to trim with.")
        if count:
            curves.append(slicer.util.arrayFromMarkupsCurvePoints(node, world=True) * FLIP)
    return curves


def areAlike(old: Sequence[np.ndarray], new: Sequence[np.ndarray]) -> bool:
    """The same but for the rounding that saving a scene brings."""
    return len(old) == len(new) and all(
        one.shape == other.shape and np.abs(one - other).max() < SAME_PLACE_MM
        for one, other in zip(old, new, strict=True)
    )


def isSame(source: Source | None, fingerprint: dict | None) -> bool:
    """Whether an optional image is the one that a result was made with."""
    return source.matches(fingerprint) if source and fingerprint else not (source or fingerprint)


def weightsChecksum(path: str) -> int | None:
    """None where there is no such file, as when a scene is opened on another computer."""
    file = Path(path)
    return _checksum(file, file.stat().st_mtime_ns) if path and file.is_file() else None


@lru_cache(1)  # every refresh asks
def _checksum(file: Path, _changed: int) -> int:
    return zlib.crc32(file.read_bytes())
