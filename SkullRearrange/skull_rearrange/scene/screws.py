"""The screws, as a point list. They are proposed anew with each shape, until the user edits one."""

import numpy as np
import slicer

from neural_anatomy.core.provenance import curves_fingerprint, same_fingerprint
from neural_anatomy.scene.markups import placedIndices
from neural_anatomy.scene.results import Result
from skull_rearrange.checks.design import Design
from skull_rearrange.scene import markups

ROLE = markups.SCREWS.role
HEAD_MM = 1.5


def usersScrews(result: Result | None) -> np.ndarray | None:
    """The LPS places (n, 3) of all the screws, or None if they are still the proposed ones."""
    if result is None or (node := result.node(ROLE)) is None:
        return None
    points = markups.controlPoints([node])
    isProposed = same_fingerprint(curves_fingerprint([points]), result["proposedScrews"])
    return None if isProposed else points


def discardScrews(result: Result) -> None:
    """Remove the point list, so that the screws are proposed again."""
    if node := result.node(ROLE):
        markups.removeMarkup(node)


def writeScrews(result: Result, design: Design) -> None:
    """Write the design's screws, unless the user has placed their own."""
    if usersScrews(result) is not None:
        return
    if not design.settings.has_screws:
        discardScrews(result)
        return
    kind = markups.SCREWS
    points = np.reshape([s.point for one in design.implants for s in one.part.screws], (-1, 3))
    with result.writing(ROLE, kind.className, kind.name, lambda n: markups.style(n, kind)) as node:
        markups.setPoints(node, points)
    result["proposedScrews"] = curves_fingerprint([points])


def labelScrews(result: Result, design: Design) -> None:
    """Label each point with its screw's number in the report, and the bone's thickness there."""
    if (node := result.node(ROLE)) is None:
        return
    # A point lies on the bone, and must stand out of its tab or flange to be seen and dragged.
    node.GetDisplayNode().SetUseGlyphScale(False)
    node.GetDisplayNode().SetGlyphSize(2 * (design.settings.held_mm + HEAD_MM))
    made = [
        (screw, number, implant.number not in result["leftOut"])
        for implant in design.implants
        for number, screw in enumerate(implant.part.screws, 1)
    ]
    places = np.array([screw.point for screw, _number, _isKept in made])
    with slicer.util.NodeModify(node):
        for index, point in zip(placedIndices(node), markups.controlPoints([node]), strict=True):
            if made:
                screw, number, isKept = made[np.linalg.norm(places - point, axis=1).argmin()]
                node.SetNthControlPointLabel(index, f"{number}: {screw.bone_mm:.1f} mm")
            node.SetNthControlPointVisibility(index, bool(made) and isKept)
