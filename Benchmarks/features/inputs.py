"""Generated inputs, in each format. They are turned, scaled and cut unlike the built-in samples."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from Benchmarks.features.heads import angiogram, healed_ct
from Benchmarks.features.measuring import start
from neural_anatomy.core import grids
from neural_anatomy.core.meshes import contour
from neural_anatomy.core.polylines import resample, step_lengths
from neural_anatomy.core.volume import Volume, transform_points
from neural_anatomy.files.volumes import write_volume
from neural_unfolding import api
from skull_rearrange.completion.sample import whole_sample_skull, without_flap
from skull_rearrange.files.outlines import write_outlines
from skull_rearrange.files.stl import write_stl
from Testing.neural_anatomy.scanner import as_ct, write_series
from Testing.slicer_modules.heads import Head

SHAPES = {"small": (160, 192, 192), "large": (400, 512, 512), "limit": (2000, 1024, 1024)}
POINTS = {"small": 2000, "large": 200_000, "limit": 200_000}
FLAPS = {
    "small": [((-0.7, -0.3, 0.6), 22)],
    "large": [((-0.9, 0, 0.5), 42), ((0.7, 0.5, 0.6), 20)],
    "limit": [((-0.9, 0, 0.5), 42)],
}
HALF_ANGLES = {"small": 25, "large": 38}  # in degrees, of the healed defect and the resection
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


def write_ct(source: Volume, size: str) -> None:
    write_volume(ct := scanned(source, size), "ct.nrrd")
    write_series(ct, Path("dicom"))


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


def write_angiogram(size: str) -> None:
    """A head's CT, the curves of its arteries, and a plate of its vault as a labelmap."""
    ct, arteries = angiogram(head := Head())
    write_volume(scanned(ct, size), "head.nrrd")
    plate = ct.with_voxels((head.skull.voxels & (head.degrees < 40)).astype(np.uint8))
    write_volume(scanned(plate, size, labels=True), "plate.nrrd")
    curves = [
        api.Target(f"Artery {number}", transform_points(POSE, artery[::8]))
        for number, artery in enumerate(arteries, 1)
    ]
    api.write_targets(curves, "arteries.mrk.json")


def unfolding(size: str, _every_row: bool) -> None:
    ct, ribs = api.chest_phantom()
    if size == "limit":
        write_by_planes(ct, SHAPES[size], "ct.nrrd")
        write_volume(ct, "small.nrrd")
    else:
        write_ct(ct, size)
        write_volume(scanned(api.chest_segments().layers[0], size, labels=True), "ribs.nrrd")
        write_angiogram(size)
    ribs = [api.Target(rib.name, transform_points(POSE, rib.points)) for rib in ribs]
    step = sum(step_lengths(rib.points).sum() for rib in ribs) / POINTS[size]
    dense = [api.Target(rib.name, resample(rib.points, step)) for rib in ribs]
    api.write_targets(dense, "curves.mrk.json")
    points = np.concatenate([rib.points for rib in dense])
    np.savetxt("points.csv", points, "%.3f", ",", header="l,p,s", comments="")
    clicks = [api.Target("Clicks", ribs[12].points[::40], ordered=False)]
    api.write_targets(clicks, "clicks.mrk.json")


def skull(size: str, _every_row: bool) -> None:
    mask = whole_sample_skull()
    for flap in FLAPS[size]:
        mask = without_flap(mask, *flap)
    if size == "limit":
        write_by_planes(as_ct(mask), SHAPES[size], "ct.nrrd")
        write_by_planes(mask, SHAPES[size], "skull.nrrd")
        return
    ct = scanned(as_ct(mask), size)
    write_volume(mask := ct.with_voxels(ct.voxels >= 200), "skull.nrrd")
    write_stl(contour(grids.padded(mask), 0.5), "skull.stl")
    head, degrees = Head(), HALF_ANGLES[size]
    write_ct(healed_ct(head, degrees), size)
    write_volume(scanned(head.withTumour(), size), "tumour.nrrd")
    write_outlines([transform_points(POSE, head.ring(degrees, 12))], Path("outline.mrk.json"))


if __name__ == "__main__":
    start(unfolding=unfolding, skull=skull)
