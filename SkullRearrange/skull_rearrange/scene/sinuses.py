"""The bands over the venous sinuses, as a skin on a model of the skull."""

import numpy as np
import vtk

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.polylines import unit_vectors
from neural_anatomy.scene.models import polyData
from neural_anatomy.scene.nodes import Node
from skull_rearrange.implant.sinuses import outside_bands_mm

NAME = "venous sinuses (estimates)"
COLOUR = (150, 120, 200)
LIFT_MM = 0.15  # off the bone, so that the two do not flicker


def bandsOn(skull: Mesh, lpsToHead: np.ndarray) -> Node:
    """The part of a skull's outer face that lies over a sinus, as the polydata of a model."""
    normals = skull.vertex_normals()
    rays = unit_vectors(skull.vertices - np.linalg.inv(lpsToHead)[:3, 3])
    isOuter, insideMM = (normals * rays).sum(1) > 0.2, np.full(len(normals), -1.0)
    outsideMM = outside_bands_mm(skull.vertices[isOuter], lpsToHead)
    insideMM[isOuter] = -np.min(list(outsideMM.values()), 0)
    near = skull.triangles[(insideMM[skull.triangles] > 0).any(1)]
    surface = polyData(skull.vertices + LIFT_MM * normals, near, inside=insideMM)
    surface.GetPointData().SetActiveScalars("inside")
    clip = vtk.vtkClipPolyData()
    clip.SetInputData(surface)
    clip.Update()
    return clip.GetOutput()
