"""Targets from a centerline model, such as VMTK's.

VMTK's lines each run from the inlet to one outlet, so they overlap and must be merged.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkPolyData

from neural_anatomy.core.polylines import resample, step_lengths
from neural_anatomy.core.volume import MAX_POINTS
from neural_anatomy.errors import InputError
from neural_unfolding.targets.surfaces.models import is_surface_model, surface_model_targets
from neural_unfolding.targets.target import MAX_TARGETS, Target

RADIUS_ARRAYS = ("MaximumInscribedSphereRadius", "Radius")  # VMTK's, and its Slicer module's
SHARED_RADII = 0.3  # lines closer than this run in one vessel
ASSUMED_RADIUS = 0.01  # of the longest line, where the model gives none


def model_targets(model: vtkPolyData, name: str, to_lps: np.ndarray) -> list[Target]:
    """Take a model's merged centerlines, or its points if it has nothing else.

    Args:
        model: Lines, points or a surface in mm, for which see `surface_model_targets`.
        name: Of the targets.
        to_lps: (3,) the sign that takes each of the model's axes to LPS.
    """
    if not model.GetNumberOfPoints():
        return []
    if is_surface_model(model):
        return surface_model_targets(model, name, to_lps)[0]
    cloud = Target(name, vtk_to_numpy(model.GetPoints().GetData()) * to_lps, ordered=False)
    if not model.GetNumberOfLines():
        return [cloud]
    ids = vtk_to_numpy(model.GetLines().GetConnectivityArray())
    if not len(ids) or ids.min() < 0 or ids.max() >= len(cloud.points):
        raise InputError(f"'{name}' has lines that name points which it lacks.")
    cells = np.split(ids, vtk_to_numpy(model.GetLines().GetOffsetsArray())[1:-1])
    lines: list[list[int]] = []
    for cell in filter(len, cells):  # a line that was split into tracts is one line again
        if lines and (cloud.points[lines[-1][-1]] == cloud.points[cell[0]]).all():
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
    return merge_centerlines(name, [cloud.points[line] for line in lines], radii)


def merge_centerlines(
    name: str, lines: Sequence[np.ndarray], radii: Sequence[np.ndarray] | None = None
) -> list[Target]:
    """Keep the longest line, and the parts of the others that leave it.

    Args:
        name: Of the targets, which are numbered if there are several.
        lines: Polylines (n, 3) in LPS mm.
        radii: For each line, the vessel's radius (n,) in mm.

    Returns:
        Curves that each start on their parent.
    """
    lengths = np.array([step_lengths(line).sum() for line in lines])
    curves: list[np.ndarray] = []
    dense: list[np.ndarray] = []
    for index in np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]:
        line = lines[index]
        radius = radii[index] if radii else np.full(len(line), ASSUMED_RADIUS * lengths.max())
        parts = [line]
        if curves:
            known = np.concatenate(dense)
            gaps, nearest = cKDTree(known, balanced_tree=False).query(line)
            parts = []
            for (run,) in ndimage.find_objects(ndimage.label(gaps > SHARED_RADII * radius)[0]):
                before = known[nearest[max(run.start - 1, 0) : run.start]]
                after = known[nearest[run.stop : run.stop + 1]]
                if (gaps[run] > radius[run]).any() or not len(before) or not len(after):
                    parts.append(np.r_[before, line[run], after])
        curves += parts
        spacing = max(SHARED_RADII * float(np.median(radius)) / 2, lengths[index] / 20_000)
        dense += [resample(part, spacing) for part in parts]
    names = [f"{name} {n + 1}" for n in range(len(curves))] if len(curves) > 1 else [name]
    return list(map(Target, names, curves))
