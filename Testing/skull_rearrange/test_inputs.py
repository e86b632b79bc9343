import csv
import tracemalloc

import numpy as np
import pytest
import SimpleITK as sitk
import trimesh
from scipy.spatial import cKDTree

from neural_anatomy.core import volume as volume_module
from neural_anatomy.core.hounsfield import is_ct
from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.sampling import downsampled
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.files.folders import result_folder
from neural_anatomy.files.volumes import write_volume
from skull_rearrange.api import design_implants, read_skull
from skull_rearrange.bone.segmentation import bone_of
from skull_rearrange.command import main
from skull_rearrange.completion.sample import sample_skull
from skull_rearrange.files.inputs import read_closed_curves
from skull_rearrange.files.stl import write_stl
from Testing.neural_anatomy.scanner import as_ct, rescanned, write_series

CENTRE = np.array([20.0, -30, 100])


def hollow_ball():
    ball = trimesh.creation.icosphere(4)
    vertices = np.r_[30 * ball.vertices, 25 * ball.vertices] + CENTRE
    return Mesh(vertices, np.r_[ball.faces, ball.faces[:, ::-1] + len(ball.vertices)])


@pytest.mark.parametrize("form", ["binary", "RAS", "text"])
def test_a_closed_stl_is_filled_in_its_place(tmp_path, form):
    mesh, path = hollow_ball(), tmp_path / "Schädel.STL"
    write_stl(mesh, path)
    if form == "RAS":
        write_stl(Mesh(mesh.vertices * (-1, -1, 1), mesh.triangles), path)
        path.write_bytes(path.read_bytes().replace(b"SPACE=LPS", b"SPACE=RAS", 1))
    if form == "text":
        trimesh.Trimesh(mesh.vertices, mesh.triangles).export(path, "stl_ascii")
    mask = read_skull(path)
    points = mask.centres(mask.voxels)
    assert len(points) * mask.voxel_mm3 == pytest.approx(mesh.volume_mm3(), rel=0.005)
    assert points.mean(0) == pytest.approx(CENTRE, abs=0.03)
    assert np.abs(np.linalg.norm(points - CENTRE, axis=1) - 27.5).max() < 2.6


@pytest.mark.parametrize(
    ("scale", "lost", "length", "cause"),
    [(0.1, 0, None, "millimetres"), (1, 0, 9000, "."), (1, 0, 0, ".")],
)
def test_a_surface_without_an_inside_is_refused(tmp_path, capfd, scale, lost, length, cause):
    mesh, path = hollow_ball(), tmp_path / "a.stl"
    write_stl(Mesh(mesh.vertices * scale, mesh.triangles[lost:]), path)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match=f"a.stl.*{cause}"):
        read_skull(path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("filled", [np.uint8(1), np.uint8(255), np.float32(1)])
def test_a_mask_is_the_same_however_it_is_stored(tmp_path, filled):
    mask = np.random.default_rng(0).random((5, 6, 7)) < 0.3
    write_volume(Volume(mask * filled, np.eye(4)), tmp_path / "a.nii.gz")
    np.testing.assert_array_equal(bone_of(read_skull(tmp_path / "a.nii.gz")).voxels, mask)


@pytest.mark.parametrize("seed", range(4))
def test_working_in_slabs_gives_the_whole_volumes_answers(monkeypatch, seed):
    monkeypatch.setattr(volume_module, "SLAB_VOXELS", 1)
    random = np.random.default_rng(seed)
    voxels = random.integers(-20, 200, (23, 10, 12)).astype(np.int16)
    ct = Volume(voxels, np.diag([0.5, 1, 0.33, 1]))
    assert not is_ct(ct)
    voxels[tuple(random.integers(0, voxels.shape, (4, 3)).T)] = 3000
    voxels[-1, 0, 0] = -1000
    voxels.flags.writeable = False
    assert is_ct(ct)

    blocks = np.pad(voxels > 90, ((0, 1), (0, 0), (0, 0))).reshape(8, 3, 10, 1, 6, 2)
    np.testing.assert_allclose(downsampled(ct, 1, 90).voxels, blocks.mean((1, 3, 5)), 1e-6)


def test_a_large_ct_is_searched_without_a_copy_of_it():
    ct = Volume(np.full((600, 300, 300), -1000, np.int16), np.diag([0.2, 0.2, 0.2, 1]))
    ct.voxels[[0, -1], [0, -1], [0, -1]] = 3000
    tracemalloc.start()
    assert is_ct(ct) and downsampled(ct, 1, 0).voxels.any()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < ct.voxels.size / 3


def test_segments_are_chosen_by_name_and_get_their_scans_grid_back(tmp_path):
    layers = np.zeros((4, 5, 6, 2), np.uint8)
    layers[1, 2, 3, 0], layers[3, 4, 5, 0], layers[..., 1] = 1, 2, 1
    image, path = sitk.GetImageFromArray(layers, True), tmp_path / "a.seg.nrrd"
    listed = [("Schädel", 0, 1), ("Flap", 0, 2), ("Skin", 1, 1), ("Nothing", 1, 2)]
    for index, values in enumerate(listed):
        for key, value in zip(("ID", "Name", "Layer", "LabelValue"), (index, *values), strict=True):
            image[f"Segment{index}_{key}"] = str(value)
    reference = ";".join(map(str, [*np.diag([-1, -1, 1, 1]).ravel(), 0, 9, 0, 19, 0, 29]))
    image["Segmentation_ConversionParameters"] = f"Reference image geometry|{reference};|&"
    image["Segmentation_ReferenceImageExtentOffset"] = "1 2 3"
    image.SetOrigin((1, 2, 3))
    sitk.WriteImage(image, path)
    mask = read_skull(path, ["schädel", "Flap"])
    assert mask.voxels.shape == (30, 20, 10)
    assert mask.centres(mask.voxels).tolist() == [[4, 4, 4], [6, 6, 6]]
    with pytest.raises(InputError, match=r"--segment.*'Schädel' \(1\), 'Flap'"):
        read_skull(path)
    with pytest.raises(InputError, match=r"Nothing.*empty"):
        read_skull(path, ["Nothing"])


def test_a_chosen_segment_keeps_the_note_that_its_file_has_no_orientation(tmp_path):
    header = b"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 2 2\nencoding: raw\n\n"
    (tmp_path / "a.nrrd").write_bytes(header + bytes(range(8)))
    assert "left and right" in read_skull(tmp_path / "a.nrrd", ["3"]).notes[0]


@pytest.mark.parametrize(
    ("voxels", "cause"), [(np.full((9, 9, 9), np.nan), "NaN"), (np.ones((9, 9)), "single slice")]
)
def test_a_volume_in_memory_is_refused_as_its_file_would_be(voxels, cause):
    with pytest.raises(InputError, match=cause):
        design_implants(Volume(voxels, np.eye(4)))


def test_slicers_own_files(shared):
    folder = shared / "data" / "slicer-files"
    single, multi = (
        read_skull(folder / f"chest_{kind}_layer.seg.nrrd", ["ribs"])
        for kind in ("single", "multi")
    )
    labels = sitk.GetArrayFromImage(sitk.ReadImage(folder / "chest_single_layer.seg.nrrd"))
    assert np.array_equal(single.voxels, labels == 1) and np.array_equal(multi.voxels, labels == 1)
    assert read_closed_curves(folder / "curve_closed.mrk.json")[0].shape == (40, 3)
    for path in set(folder.iterdir()) - {folder / "curve_closed.mrk.json"}:
        with pytest.raises(InputError, match=path.name):
            read_closed_curves(path)


def test_an_earlier_result_that_is_the_input_is_kept(tmp_path, capsys):
    with result_folder(tmp_path, {}) as new:
        write_volume(Volume(np.ones((3, 3, 3), bool), np.eye(4)), new / "completed-skull.nrrd")
    assert main([str(tmp_path / "completed-skull.nrrd"), "-o", str(tmp_path)]) == 2
    assert "is an input" in capsys.readouterr().err


def test_a_cohorts_tilted_series_gives_the_untilted_implant(tmp_path):
    ct = as_ct(sample_skull())
    for name, degrees in (("upright", 0), ("tilted", 20)):
        write_series(rescanned(ct, (0.8, 0.8, 1.0), degrees), tmp_path / name)
    (tmp_path / "a.csv").write_text("case,skull\nA,upright\nB,absent\n患者,tilted\n", "utf-8")
    out = tmp_path / "out"
    assert main(["--cohort", str(tmp_path / "a.csv"), "-o", str(out)]) == 2
    rows = list(csv.DictReader((out / "summary.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["status"], row["sides"]) for row in rows] == [
        ("passed", "left"),
        ("error", ""),
        ("passed", "left"),
    ]
    parts = [trimesh.load(out / name / f"{name}-implant-1.stl") for name in ("A", "患者")]
    for one, other in (parts, parts[::-1]):
        tree = cKDTree(trimesh.sample.sample_surface(one, 400_000, seed=0)[0])
        gaps = tree.query(trimesh.sample.sample_surface(other, 5000, seed=0)[0])[0]
        assert np.percentile(gaps, 95) < 0.3
    assert "Müller" not in (out / "A/report.json").read_text("utf-8")
