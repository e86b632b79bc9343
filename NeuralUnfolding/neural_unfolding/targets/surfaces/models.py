"""Targets from a surface model: a skull's vault, a plate's middle, or a tube's centerlines."""

import numpy as np
from vtkmodules.vtkCommonDataModel import vtkPolyData

from neural_anatomy.core.segmentation import Segment, Segmentation
from neural_anatomy.core.volume import check_points
from neural_anatomy.errors import InputError
from neural_anatomy.progress import drain
from neural_unfolding.reading_settings import CenterlineSettings
from neural_unfolding.targets.segments import centerlines_job
from neural_unfolding.targets.surfaces.plates import (
    has_skull_size,
    is_plate,
    plate_targets,
    skull_targets,
)
from neural_unfolding.targets.surfaces.solids import Solid, model_surface
from neural_unfolding.targets.target import Target

SKULL_VOXEL_MM = 1.0
TUBE_VOXELS = 8  # across a tube's usual diameter,
MOST_VOXELS = 500  # unless the diagonal of its box would then have more than this


def is_surface_model(model: vtkPolyData) -> bool:
    """Whether a model has polygons and no lines."""
    return not model.GetNumberOfLines() and model.GetNumberOfPolys() + model.GetNumberOfStrips() > 0


def surface_model_targets(
    model: vtkPolyData, name: str, to_lps: np.ndarray
) -> tuple[list[Target], list[str]]:
    """The targets of a surface model, and notes on what was assumed or left out.

    Args:
        model: Polygons in mm, which enclose a solid or are a single open layer.
        name: Of the targets.
        to_lps: (3,) the sign that takes each of the model's axes to LPS.
    """
    mesh = model_surface(model, to_lps)
    check_points(mesh.vertices, f"'{name}'")
    if not mesh.area_vectors().any():
        raise InputError(f"The surface '{name}' has no area.")
    solid = Solid(mesh)
    if not solid.is_closed:
        return plate_targets(name, solid)
    sides = np.ptp(mesh.vertices, axis=0)
    if has_skull_size(sides) and (skull := skull_targets(name, solid.mask(SKULL_VOXEL_MM))):
        return skull
    if is_plate(name, solid):
        return plate_targets(name, solid)
    points, normals = solid.samples(200)
    diameter = np.nanmedian(solid.cast(points, -normals)[0])
    mask = solid.mask(max(diameter / TUBE_VOXELS, solid.size / MOST_VOXELS))
    labels = mask.with_voxels(mask.voxels.view(np.uint8))
    segmentation = Segmentation((labels,), (Segment(name, 1, 0, (0, 0, 0)),))
    found = drain(centerlines_job(segmentation, ["1"], CenterlineSettings("vessel")))
    return found.targets, [f"'{name}' is no plate, so its centerline is unfolded.", *found.notes]
