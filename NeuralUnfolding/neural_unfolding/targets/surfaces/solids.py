"""Measuring a solid from inside its surface, by casting rays: its middle, and how flat it is."""

from functools import cached_property
from typing import Any

import numpy as np
from vtkmodules.vtkCommonCore import reference
from vtkmodules.vtkCommonDataModel import vtkPolyData, vtkStaticCellLocator
from vtkmodules.vtkFiltersCore import (
    vtkCleanPolyData,
    vtkPolyDataNormals,
    vtkTriangleFilter,
    vtkWindowedSincPolyDataFilter,
)

from neural_anatomy.core.grids import grid_around, padded
from neural_anatomy.core.meshes import Mesh, contour, enclosed_voxels
from neural_anatomy.core.polylines import unit_vectors
from neural_anatomy.core.volume import Volume

FACING_COSINE = 0.5  # two faces of a plate are parallel to within 60 degrees
BEARINGS = np.radians([0, 45, 90, 135])
CLOSED_SHARE = 0.8  # of the rays from its surface meet the far side of a closed mesh
DISC_SAMPLES = 60


def mask_surface(mask: Volume) -> Mesh:
    """The surface of a mask in LPS mm, without the steps of its voxels."""
    smoothing = vtkWindowedSincPolyDataFilter()
    smoothing.SetInputData(contour(padded(mask), 0.5).to_polydata())
    smoothing.SetPassBand(0.05)
    smoothing.SetNumberOfIterations(15)
    smoothing.NormalizeCoordinatesOn()
    smoothing.Update()
    return Mesh.from_polydata(smoothing.GetOutput())


def model_surface(model: vtkPolyData, to_lps: np.ndarray) -> Mesh:
    """A model's polygons as joined triangles in LPS mm that, if it is closed, face outward."""
    normals = vtkPolyDataNormals()
    normals.SplittingOff()
    normals.ConsistencyOn()
    for step in (vtkCleanPolyData(), vtkTriangleFilter(), normals):
        step.SetInputData(model)
        step.Update()
        model = step.GetOutput()
    mesh = Mesh.from_polydata(model)
    mesh = Mesh(mesh.vertices * to_lps, mesh.triangles)
    return mesh if mesh.volume_mm3() >= 0 else Mesh(mesh.vertices, mesh.triangles[:, ::-1])


class Solid:
    """What a mesh encloses, given triangles in LPS mm that face outward.

    Attributes:
        area: Of the mesh, in square millimetres.
        size: The diagonal of its box, in mm.
    """

    def __init__(self, mesh: Mesh) -> None:
        self.mesh, vectors = mesh, mesh.area_vectors()
        self._areas, self._normals = np.linalg.norm(vectors, axis=1), unit_vectors(vectors)
        self.area = float(self._areas.sum())
        self.size = float(np.linalg.norm(np.ptp(mesh.vertices, axis=0)))
        self._locator: Any = vtkStaticCellLocator()
        self._locator.SetDataSet(mesh.to_polydata())
        self._locator.BuildLocator()

    @cached_property
    def is_closed(self) -> bool:
        """Whether the mesh has an inside, in spite of any small gaps, and is no single layer."""
        points, normals = self.samples(200)
        far = self.cast(points, -normals)[1]
        leaving = np.mean(np.einsum("nc,nc->n", normals, far) < 0)
        return bool(leaving > CLOSED_SHARE)

    def mask(self, step: float) -> Volume:
        """The solid as a bool volume, with voxels of `step` mm."""
        # The odd margin keeps a surface that was made from voxels off the new voxels' centres.
        grid = grid_around(self.mesh.vertices, np.eye(3), step, 1.47 * step)
        model = Mesh(grid.to_ijk(self.mesh.vertices), self.mesh.triangles).to_polydata()
        depth, height, width = grid.voxels.shape
        return grid.with_voxels(enclosed_voxels(model, (0, width - 1, 0, height - 1, 0, depth - 1)))

    def samples(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Points (count, 3) spread over the surface by area, and their outward normals."""
        shares = (np.arange(count) + 0.5) / count
        ends = self._areas.cumsum(dtype=float)
        chosen = np.searchsorted(ends, shares * ends[-1])
        weights = np.random.default_rng(0).dirichlet(np.ones(3), count)
        corners = self.mesh.vertices[self.mesh.triangles[chosen]]
        return np.einsum("nk,nkc->nc", weights, corners), self._normals[chosen]

    def cast(self, starts: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mm (n,) that rays run to the surface, and its normals there. NaN if they miss."""
        lengths, normals = np.full(len(starts), np.nan), np.full(starts.shape, np.nan)
        outputs: tuple[Any, ...] = reference(0.0), reference(0), reference(0), [0.0] * 3
        share, part, cell, point = outputs
        starts = starts + 1e-5 * self.size * directions
        ends = starts + self.size * directions
        for ray, line in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
            if self._locator.IntersectWithLine(*line, 0.0, share, point, [0.0] * 3, part, cell):
                lengths[ray], normals[ray] = share.get() * self.size, self._normals[cell.get()]
        return lengths, normals

    def chords(self, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Cross the solid from `count` points of its surface, where the far face is parallel.

        Returns:
            The chords' middles (n, 3), directions (n, 3) and lengths (n,), in LPS mm.
        """
        points, normals = self.samples(count)
        lengths, far = self.cast(points, -normals)
        kept = np.einsum("nc,nc->n", normals, far) < -FACING_COSINE
        return (points - normals * lengths[:, None] / 2)[kept], normals[kept], lengths[kept]

    def breadths(self, radius: float) -> np.ndarray:
        """For points all over the surface: how much of a disc of `radius` mm their face fills."""
        count = int(np.clip(DISC_SAMPLES * self.area / (np.pi * radius**2), 200, 20_000))
        points, normals = self.samples(count)
        some = slice(None, None, count // 200)
        offsets = points - points[some, None]
        is_near = np.einsum("mnc,mnc->mn", offsets, offsets) < radius**2
        is_level = np.abs(np.einsum("mnc,mc->mn", offsets, normals[some])) < radius / 3
        is_parallel = normals[some] @ normals.T > FACING_COSINE
        return (is_near & is_level & is_parallel).sum(1) * self.area / count / (np.pi * radius**2)

    def widths(self, middles: np.ndarray, across: np.ndarray) -> np.ndarray:
        """The least mm (n,) of the solid through (n, 3) points, square to the vectors `across`."""
        first = unit_vectors(np.cross(across, np.eye(3)[np.abs(across).argmin(1)]))
        second = np.cross(across, first)
        sideways = [np.cos(bearing) * first + np.sin(bearing) * second for bearing in BEARINGS]
        spans = [self.cast(middles, way)[0] + self.cast(middles, -way)[0] for way in sideways]
        return np.nan_to_num(spans, nan=self.size).min(0)
