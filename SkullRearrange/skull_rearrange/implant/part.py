"""What the shape stage returns."""

from dataclasses import dataclass, field

import numpy as np

from neural_anatomy.core.meshes import Mesh


@dataclass(frozen=True, eq=False)
class Screw:
    """A screw's place, and what lies under it."""

    point: np.ndarray  # LPS, where it enters the bone
    axis: np.ndarray  # the outward unit vector
    bone_mm: float  # the bone's thickness there
    hazards: tuple[str, ...] = ()  # what the scan shows beside it, such as "an air cell"
    cautions: tuple[str, ...] = ()  # what is estimated to lie there, such as a venous sinus
    proposed: bool = True  # and not placed by the user


@dataclass(frozen=True, eq=False)
class Part:
    """An implant's mesh in LPS millimetres, with its removal direction, holes and undercuts."""

    mesh: Mesh
    outward: np.ndarray  # the LPS unit vector along which the part is drawn out
    undercut_mm3: float  # removed so that the part can be inserted
    ijk_to_lps: np.ndarray = field(default_factory=lambda: np.eye(4))  # of marching cubes' grid
    holes: np.ndarray = field(default_factory=lambda: np.empty((0, 2, 3)))  # centres and axes
    slivers: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))  # where it was cut back
    undercut: Mesh | None = None  # what was taken off, in any number of pieces
    # The LPS centres of the input's voxels of bone or metal that must come out for this part.
    to_remove: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    screws: tuple[Screw, ...] = ()
    sutures: np.ndarray = field(default_factory=lambda: np.empty((0, 2, 3)))  # as `holes`, in pairs
    body: Mesh | None = None  # of an inlay that has fixation or engraving: the mesh without them
    notes: tuple[str, ...] = ()  # what the user asked for, as it was made: a sentence for each
    warnings: tuple[str, ...] = ()  # what could not be made as asked
