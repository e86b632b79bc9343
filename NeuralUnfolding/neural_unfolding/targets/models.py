"""Targets from a centerline model, such as VMTK's."""

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkPolyData

from neural_anatomy.core.volume import MAX_POINTS
from neural_anatomy.errors import InputError
from neural_unfolding.targets.merged_centerlines import merge_centerlines
from neural_unfolding.targets.target import MAX_TARGETS, Target

RADIUS_ARRAYS = ("MaximumInscribedSphereRadius", "Radius")  # VMTK's, and its Slicer module's


def model_targets(model: vtkPolyData, name: str, to_lps: np.ndarray) -> list[Target]:
    """Take a model's merged centerlines, or its points if it has nothing else.

    Args:
        model: Lines or points in mm. A surface raises InputError.
        name: Of the targets.
        to_lps: (3,) the sign that takes each of the model's axes to LPS.
    """
    if not model.GetNumberOfPoints():
        return []
    if not model.GetNumberOfLines() and model.GetNumberOfPolys() + model.GetNumberOfStrips():
        raise InputError(f"'{name}' is a surface, not a centerline.")
    loose = Target(name, vtk_to_numpy(model.GetPoints().GetData()) * to_lps, ordered=False)
    if not model.GetNumberOfLines():
        return [loose]
    ids = vtk_to_numpy(model.GetLines().GetConnectivityArray())
    if not len(ids) or ids.min() < 0 or ids.max() >= len(loose.points):
        raise InputError(f"'{name}' has lines that name points which it lacks.")
    cells = np.split(ids, vtk_to_numpy(model.GetLines().GetOffsetsArray())[1:-1])
    lines: list[list[int]] = []
    for cell in filter(len, cells):  # a line that was split into tracts is one line again
        if lines and (loose.points[lines[-1][-1]] == loose.points[cell[0]]).all():
            lines[-1] += cell[1:].tolist()
        else:
            lines.append(cell.tolist())
    if len(lines) > MAX_TARGETS or len(ids) > MAX_POINTS:
        raise InputError(
            f"'{name}' has {len(lines)} lines with {len(ids)} points: "
            f"the limits are {MAX_TARGETS} and {MAX_POINTS}."
        )
    radii = None
    for array in filter(None, map(model.GetPointData().GetArray, RADIUS_ARRAYS)):
        if (values := vtk_to_numpy(array)).ndim == 1 and np.median(values) > 0:
            radii = [values[line] for line in lines]
    return merge_centerlines(name, [loose.points[line] for line in lines], radii)
