"""Generated inputs, in each format. They are turned, scaled and cut unlike the built-in samples."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from Benchmarks.features.measuring import start
from neural_anatomy.core import grids
from neural_anatomy.core.meshes import contour
from neural_anatomy.core.polylines import resample, step_lengths
from neural_anatomy.core.volume import Volume, transform_points
from neural_anatomy.files.volumes import write_volume
from neural_unfolding import api
from skull_rearrange.completion.sample import whole_sample_skull, without_flap
from skull_rearrange.files.stl import write_stl
from Testing.neural_anatomy.scanner import as_ct, write_series

SHAPES = {"small": (160, 192, 192), "large": (400, 512, 512), "limit": (2000, 1024, 1024)}
POINTS = {"small": 2000, "large": 200_000, "limit": 200_000}
FLAPS = {
    "small": [((-0.7, -0.3, 0.6), 22)],
    "large": [((-0.9, 0, 0.5), 42), ((0.7, 0.5, 0.6), 20)],
    "limit": [((-0.9, 0, 0.5), 42)],
}
POSE = np.eye(4)
POSE[:3] = np.c_[1.06 * Rotation.from_rotvec((0.1, -0.05, 0.15)).as_matrix(), (12, -30, 250)]


def scanned(volume: Volume, size: str, labels: bool = False) -> Volume:
    """The volume in the new pose, with the size's number of voxels."""
    shape = SHAPES[size][::-1]
    steps = np.divide(volume.voxels.shape[::-1], shape)
    image = sitk.Resample(
        sitk.GetImageFromArray(volume.voxels),
        shape,
        interpolator=sitk.sitkNearestNeighbor if labels else sitk.sitkLinear,
        outputSpacing=steps.tolist(),
        useNearestNeighborExtrapolator=True,
    )
    return Volume(sitk.GetArrayFromImage(image), POSE @ volume.ijk_to_lps @ np.diag([*steps, 1]))


def write_ct(source: Volume, size: str) -> Volume | None:
    if size == "limit":
        return write_by_planes(source, SHAPES[size], "ct.nrrd")
    write_volume(ct := scanned(source, size), "ct.nrrd")
    write_series(ct, Path("dicom"))
    return ct


def write_by_planes(source: Volume, shape: tuple[int, int, int], name: str) -> None:
    """Uncompressed, from the nearest voxels, and without holding them all."""
    steps = np.divide(source.voxels.shape, shape)
    k, j, i = ((np.arange(n) * step).astype(int) for n, step in zip(shape, steps, strict=True))
    matrix = POSE @ source.ijk_to_lps @ np.diag([*steps[::-1], 1])
    *axes, origin = ("({},{},{})".format(*column) for column in matrix[:3].T)
    kind, stored = ("uchar", "u1") if source.voxels.dtype == bool else ("short", "<i2")
    with Path(name).open("wb") as file:
        file.write(
            f"NRRD0004\ntype: {kind}\ndimension: 3\nspace: LPS\nendian: little\nencoding: raw\n"
            f"sizes: {len(i)} {len(j)} {len(k)}\nspace directions: {' '.join(axes)}\n"
            f"space origin: {origin}\n\n".encode()
        )
        for plane in k:
            file.write(source.voxels[plane][j].take(i, 1).astype(stored))


def unfolding(size: str) -> None:
    ct, ribs = api.chest_phantom()
    if write_ct(ct, size):
        write_volume(scanned(api.chest_segments().layers[0], size, labels=True), "ribs.nrrd")
    else:
        write_volume(ct, "small.nrrd")
    ribs = [api.Target(rib.name, transform_points(POSE, rib.points)) for rib in ribs]
    step = sum(step_lengths(rib.points).sum() for rib in ribs) / POINTS[size]
    dense = [api.Target(rib.name, resample(rib.points, step)) for rib in ribs]
    api.write_targets(dense, "curves.mrk.json")
    points = np.concatenate([rib.points for rib in dense])
    np.savetxt("points.csv", points, "%.3f", ",", header="l,p,s", comments="")
    clicks = [api.Target("Clicks", ribs[12].points[::40], ordered=False)]
    api.write_targets(clicks, "clicks.mrk.json")


def skull(size: str) -> None:
    mask = whole_sample_skull()
    for flap in FLAPS[size]:
        mask = without_flap(mask, *flap)

    if ct := write_ct(as_ct(mask), size):
        write_volume(ct.with_voxels(ct.voxels >= 200), "skull.nrrd")
        write_stl(contour(grids.padded(ct.with_voxels(ct.voxels >= 200)), 0.5), "skull.stl")
    else:
        write_by_planes(mask, SHAPES[size], "skull.nrrd")


if __name__ == "__main__":
    start(unfolding=unfolding, skull=skull)
