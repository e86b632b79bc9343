"""The vault of the skull in five standard views, each a grid of points midway between its tables.

A view is a map of the cavity's smooth wall about a fixed direction in the head.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from neural_anatomy.core.hounsfield import is_ct
from neural_anatomy.core.polylines import unit_vectors
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_unfolding.targets.surfaces.cavity import Cavity, find_cavity
from neural_unfolding.targets.surfaces.tables import between_tables
from neural_unfolding.targets.surfaces.wall_maps import STEP_MM, polar_map, relaxed
from neural_unfolding.targets.target import Target, TargetKind

LEFT, BACK, TOP = np.eye(3)
# In the head's own axes: the direction of each view's centre, and the direction down its picture.
# Every view is from outside the head.
VAULT_VIEWS = {
    "left": (LEFT + 0.15 * TOP, -TOP),
    "right": (-LEFT + 0.15 * TOP, -TOP),
    "top": (TOP, -BACK),
    "front": (-BACK + 0.3 * TOP, -TOP),
    "back": (BACK - 0.1 * TOP, -TOP),
}
# A view holds what lies less than this much farther from its centre than from any other view's. The
# flat sides and top can reach farther than the pointed ends before they distort.
OVERLAP_DEGREES = {"left": 36.0, "right": 36.0, "top": 36.0, "front": 14.0, "back": 14.0}
# The vault ends this far below the cavity's centre: at the front, at the sides and at the back.
FLOOR_DEGREES = (21.0, 34.0, 54.0)
LEAST_ENCLOSURE = 0.4
THIN_SLICE_MM = 1.3
CONTRARY_COSINE = 0.5  # no patient turns their head by 120 degrees
BORDER_MM = 14.0  # of bone that is followed beyond a view's own part of the vault


@dataclass(frozen=True, eq=False)
class ViewGrid:
    """One standard view of the vault, at nodes STEP_MM apart in its picture."""

    view: str  # a key of VAULT_VIEWS
    middle: np.ndarray  # (rows, columns, 3) LPS mm, midway between the tables
    thickness: np.ndarray  # (rows, columns) mm of bone
    own: np.ndarray  # (rows, columns) True on the part of the vault that the view must show


class VaultView(Target):
    """A surface whose layout is already known: the part of the vault in one standard view."""

    grid: ViewGrid

    def __init__(self, grid: ViewGrid) -> None:
        name, own = f"Vault from the {grid.view}", grid.own
        super().__init__(
            name, grid.middle[own], kind=TargetKind.SURFACE, thickness=grid.thickness[own]
        )
        vars(self).update(grid=grid)


def view_axes(view: str) -> np.ndarray:
    """Rows of unit vectors in the head's axes: towards the viewer, down, and to the right."""
    towards, down = VAULT_VIEWS[view]
    towards = unit_vectors(towards)
    right = unit_vectors(np.cross(towards, down))
    return np.array([towards, np.cross(right, towards), right])


def _own_part(view: str, directions: np.ndarray) -> np.ndarray:
    """Which directions (..., 3), in the head's axes, meet the vault in or beside this view."""
    angles = {
        name: np.degrees(np.arccos((directions @ view_axes(name)[0]).clip(-1, 1)))
        for name in VAULT_VIEWS
    }
    backness = unit_vectors(directions[..., :2])[..., 1]
    floor = np.radians(np.interp(backness, (-1, 0, 1), FLOOR_DEGREES))
    is_near = angles[view] < np.min(list(angles.values()), 0) + OVERLAP_DEGREES[view]
    return is_near & (directions[..., 2] > -np.sin(floor))


def vault_views(scan: Volume, cavity: Cavity) -> list[VaultView]:
    """One target for each of VAULT_VIEWS, from a CT and its cranial cavity."""
    for axis, fault in ((2, "upside down"), (1, "back to front")):
        if cavity.axes[axis, axis] < -CONTRARY_COSINE:
            raise InputError(
                f"The head lies {fault} against the scan's header, so its left and right cannot "
                "be trusted. Give the DICOM series, or correct the header's directions."
            )
    views = []
    for view in VAULT_VIEWS:
        reach = 2.2 * cavity.wall.radius + BORDER_MM
        directions = polar_map(cavity.wall, view_axes(view) @ cavity.axes, reach)
        directions = relaxed(cavity.wall, directions, _own_part(view, directions @ cavity.axes.T))
        own = _own_part(view, directions @ cavity.axes.T)
        border = ndimage.maximum_filter(own, 2 * round(BORDER_MM / STEP_MM) + 1)
        box = ndimage.find_objects(border.view(np.uint8))[0]
        middle, thickness = between_tables(scan, cavity.wall.points(directions[box]))
        views.append(VaultView(ViewGrid(view, middle, thickness, own[box])))
    return views


def find_vault(scan: Volume) -> list[VaultView]:
    """Find the vault in a CT of any field of view, as one target for each of VAULT_VIEWS."""
    if not is_ct(scan):
        raise InputError("The skull is found only in a CT, and this is not in Hounsfield units.")
    cavity = find_cavity(scan)
    if cavity is None or cavity.enclosure < LEAST_ENCLOSURE:
        raise InputError(
            "No skull was found: bone encloses no space of a brain's size. Check that the scan "
            "holds most of the vault, and that its spacing is right."
        )
    return vault_views(scan, cavity)


def vault_notes(scan: Volume) -> list[str]:
    """What a reader must know about the vault's pictures from this scan."""
    thickest = scan.spacing.max()
    note = f"The slices are {thickest:.2g} mm apart, so a thin fracture along them may not show."
    return [note] if thickest > THIN_SLICE_MM else []


def shows_head(scan: Volume) -> bool:
    """Whether `find_vault` would find a vault in a scan."""
    cavity = find_cavity(scan) if is_ct(scan) else None
    return cavity is not None and cavity.enclosure >= LEAST_ENCLOSURE
