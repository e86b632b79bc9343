"""Distances to a mesh's triangles."""

from typing import Any

import numpy as np
from vtkmodules.vtkCommonCore import reference
from vtkmodules.vtkCommonDataModel import (
    vtkGenericCell,
    vtkStaticCellLocator,
)

from neural_anatomy.core.meshes import Mesh

START_MM = 0.02  # so that a ray from the surface does not meet the place where it starts


def _output(start: float) -> Any:
    """A number for VTK to write to. Its type stubs call for a plain one."""
    return reference(start)


class Locator:
    """Ray casting and closest-point queries on a mesh, through a VTK cell locator."""

    def __init__(self, mesh: Mesh) -> None:
        self._surface, self._cell = mesh.to_polydata(), vtkGenericCell()
        self._locator: Any = vtkStaticCellLocator()
        self._locator.SetDataSet(self._surface)
        self._locator.SetNumberOfCellsPerNode(1)
        self._locator.BuildLocator()

    def first_hits(
        self, starts: np.ndarray, rays: np.ndarray, reach_mm: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Cast rays from LPS `starts` (n, 3) along the unit vectors `rays` (n, 3).

        Returns:
            Millimetres to the first hit (n,), at most `reach_mm`, and the triangle hit (n,), or -1.
        """
        share, triangle, unused = _output(0.0), _output(0), _output(0)
        meet, cell, point, weights = (
            self._locator.IntersectWithLine,
            self._cell,
            [0.0] * 3,
            [0.0] * 3,
        )
        ends = ((starts + rays * mm).tolist() for mm in (START_MM, reach_mm))
        hits = [
            (share.get(), triangle.get())
            if meet(start, end, 1e-6, share, point, weights, unused, triangle, cell)
            else (1.0, -1)
            for start, end in zip(*ends, strict=True)
        ]
        shares, triangles = np.reshape(hits, (-1, 2)).T
        return START_MM + shares * (reach_mm - START_MM), triangles.astype(int)

    def distances_mm(self, points: np.ndarray) -> np.ndarray:
        """The unsigned distance (n,) from LPS points (n, 3) to the nearest triangle."""
        square, nearest, unused, squares = _output(0.0), [0.0] * 3, _output(0), []
        for point in points.tolist():
            self._locator.FindClosestPoint(point, nearest, self._cell, unused, unused, square)
            squares.append(square.get())
        return np.sqrt(squares)
