"""What the shape stage returns."""

from dataclasses import dataclass, field

import numpy as np

from neural_anatomy.core.meshes import Mesh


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
