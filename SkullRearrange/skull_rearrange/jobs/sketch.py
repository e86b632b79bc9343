"""A quick picture of the parts under a new contour, for a drag. It is not checked."""

import numpy as np

from neural_anatomy.core.meshes import Mesh
from skull_rearrange.checks.design import Design
from skull_rearrange.implant.sculpting import sculpt
from skull_rearrange.part_settings import ShapeSettings


class Sketcher:
    """Bends a design's meshes by the change in their lift, without meshing them again."""

    def __init__(self, design: Design) -> None:
        self.design, materials = design, design.materials()
        self._parts = [
            (mesh, material, material.seat.surface.project(mesh.vertices))
            for mesh, material in ((i.part.mesh, materials[i.number]) for i in design.implants)
        ]

    def meshes(self, settings: ShapeSettings, handles: np.ndarray) -> list[Mesh]:
        """Each implant's mesh under these settings' contour and these LPS handles (n, 3)."""
        bent = []
        for mesh, material, projected in self._parts:
            change_mm = projected.read(
                sculpt(material.seat, settings, handles).lift - material.lift
            )
            bent.append(Mesh(mesh.vertices + projected.lines * change_mm[:, None], mesh.triangles))
        return bent
