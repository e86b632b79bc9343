"""The checks that are an onlay's own: an even sheet, a flange all round, and the head's shape."""

from dataclasses import replace

import numpy as np

from neural_anatomy.core.meshes import Mesh
from skull_rearrange.checks.fit import check_openings
from skull_rearrange.checks.fixation import Seated, check_screws, check_seat
from skull_rearrange.checks.inspection import Inspection, one_in_each_cell, tree_of
from skull_rearrange.checks.shape import check_shape
from skull_rearrange.checks.verdicts import Check, Criterion
from skull_rearrange.implant.engraving import BORDER_MM

MAX_UNEVEN_MM = 0.05
LEAST_FLANGE_MM = 4.0  # of a flange of 5 mm, less the rounding of its outline
MIN_FLANGED_PERCENT = 60.0

EVEN = Criterion("uneven_mm", "The sheet's greatest departure from its thickness", "mm")
FLANGED = Criterion(
    "flanged_percent",
    "The share of the rim that has a flange",
    "%",
    "The rest would hook under the skull or lie on the face. Consider an inlay, or two parts.",
)


def check_onlay(seated: Seated) -> tuple[Check, ...]:
    """The thickness, the flange, the screws, the openings and the shape."""
    return (
        _check_even(seated),
        *check_seat(seated),
        _check_flange(seated),
        *check_screws(seated),
        *check_openings(seated),
        *_check_shape(seated),
    )


def _check_even(seated: Seated) -> Check:
    """The thickness, straight through from the outer face. The engraving has its own check."""
    vertices, label = seated.part.mesh.vertices, seated.material.label
    faces = seated.part.mesh.area_vectors()
    corners = seated.part.mesh.triangles
    middles, normals = (
        vertices[corners].mean(1),
        faces / np.linalg.norm(faces, axis=1, keepdims=True),
    )
    outer = (normals * seated.projected.normals[corners[:, 0]]).sum(1) > 0.7
    # A ray from beside an edge may leave through it.
    outer &= seated.projected.read(seated.surface.mm_from(np.isnan(seated.top)))[corners[:, 0]] > 2
    outer &= np.linalg.norm(faces, axis=1) > 0.15
    if label:
        outer &= label.outside_mm(middles) > BORDER_MM + 1
    chosen = np.flatnonzero(outer)[one_in_each_cell(middles[outer], 1.5)]
    through_mm = seated.locator.first_hits(middles[chosen], -normals[chosen], 3.0)[0]
    seated.measures["thickness"] = through_mm[tree_of(middles[chosen]).query(vertices)[1]]
    off_mm = np.abs(through_mm - seated.settings.sheet_mm)
    return EVEN.at_most(off_mm.max(), MAX_UNEVEN_MM, middles[chosen[off_mm.argmax()]])


def _check_flange(seated: Seated) -> Check:
    footing, surface = seated.footing, seated.surface
    track = np.abs(footing.from_rim_mm - LEAST_FLANGE_MM) < 0.5
    track &= seated.material.kept > 1
    flanged = track & np.isfinite(seated.top) & footing.bearing
    share = 100 * surface.area_mm2(flanged) / max(surface.area_mm2(track), 1e-6)
    return FLANGED.at_least(share, MIN_FLANGED_PERCENT)


def _check_shape(seated: Seated) -> tuple[Check, ...]:
    """An inlay's checks of shape, on the sheet over the defect. Its thickness was asked for."""
    mesh, surface, material = seated.part.mesh, seated.surface, seated.material
    # Past a cliff the sheet runs on level, and restores no contour.
    over = (surface.defect & (surface.wall_mm > 0))[seated.projected.cells]
    triangles = mesh.triangles[over[mesh.triangles].all(1)]
    used, triangles = np.unique(triangles, return_inverse=True)
    part = replace(seated.part, mesh=Mesh(mesh.vertices[used], triangles.reshape(-1, 3)))
    lift = material.lift + seated.settings.sheet_mm / surface.facing.clip(0.4)
    middle = Inspection(part, replace(material, lift=lift), seated.defect, seated.repair)
    checks = check_shape(middle)
    for name, values in middle.measures.items():
        seated.measures[name] = np.full(len(mesh.vertices), np.nan)
        seated.measures[name][used] = values
    return checks
