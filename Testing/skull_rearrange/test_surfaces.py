"""Skull surfaces and folders of masks, as other programs save them."""

import numpy as np
import pytest
import trimesh
from vtkmodules.vtkFiltersCore import vtkStripper
from vtkmodules.vtkIOLegacy import vtkPolyDataWriter

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.files.volumes import write_volume
from skull_rearrange.files.skulls import read_skull

CENTRE = np.array([20.0, -30, 100])
SHELL_MM3 = 4 / 3 * np.pi * (30**3 - 26**3)


def ball(radius, shift=0.0, inward=False):
    sphere = trimesh.creation.icosphere(4, radius).apply_translation(CENTRE + shift)
    return trimesh.Trimesh(sphere.vertices, sphere.faces[:, :: -1 if inward else 1])


def shell():
    return ball(30) + ball(26, inward=True)


def read(mesh, path, **options):
    mesh.export(path, **options)
    return read_skull(path)


def assert_is_shell(mask):
    points = mask.centres(mask.voxels)
    assert len(points) * mask.voxel_mm3 == pytest.approx(SHELL_MM3, rel=0.006)
    assert points.mean(0) == pytest.approx(CENTRE, abs=0.03)


def with_faces(mesh, faces):
    return trimesh.Trimesh(mesh.vertices, faces, process=False)


def doubled_points():
    corners = shell().triangles.reshape(-1, 3)
    corners = corners + np.random.default_rng(0).normal(0, 1e-4, corners.shape)
    return trimesh.Trimesh(corners, np.arange(len(corners)).reshape(-1, 3), process=False)


def some_turned():
    faces = shell().faces.copy()
    faces[::3] = faces[::3, ::-1]
    return with_faces(shell(), faces)


SAVED = {
    "plain": shell,
    "doubled points": doubled_points,
    "some triangles turned": some_turned,
    "inside out": lambda: with_faces(shell(), shell().faces[:, ::-1]),
    "inner table outward": lambda: ball(30) + ball(26),
    "saved twice": lambda: shell() + shell(),
    "a few triangles twice": lambda: with_faces(
        shell(), np.r_[shell().faces, shell().faces[::500]]
    ),
    "a shell within the bone": lambda: shell() + ball(1.9, (28, 0, 0)) + ball(1.9, (0, 28, 0)),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("suffix", [".stl", ".ply"])
def test_a_surface_gives_the_same_solid_however_it_is_saved(tmp_path, form, suffix):
    assert_is_shell(mask := read(SAVED[form](), tmp_path / f"a{suffix}"))
    assert mask.voxels[tuple(np.rint(mask.to_ijk(np.add(CENTRE, (28, 0, 0)))).astype(int)[::-1])]


def test_an_obj_from_slicer_keeps_its_side(tmp_path):
    mirrored = trimesh.Trimesh(shell().vertices * (-1, -1, 1), shell().faces)
    assert_is_shell(read(mirrored, tmp_path / "a.obj", header="3D Slicer output. SPACE=RAS"))


@pytest.mark.parametrize("suffix", [".obj", ".ply"])
def test_colours_are_passed_over_and_a_cut_file_is_refused(tmp_path, suffix):
    coloured = shell()
    coloured.visual.vertex_colors = 200, 100, 0, 255
    assert_is_shell(read(coloured, path := tmp_path / f"a{suffix}"))
    for kept in (-30_000, 90):
        path.write_bytes(path.read_bytes()[:kept])
        with pytest.raises(InputError):
            read_skull(path)


def test_triangle_strips_are_read(tmp_path):
    strips, writer = vtkStripper(), vtkPolyDataWriter()
    strips.SetInputData(Mesh(np.array(shell().vertices), np.array(shell().faces)).to_polydata())
    writer.SetInputConnection(strips.GetOutputPort())
    writer.SetFileName(str(tmp_path / "a.vtk"))
    writer.Write()
    assert_is_shell(read_skull(tmp_path / "a.vtk"))


def test_overlapping_shells_give_their_union(tmp_path):
    mask = read(ball(20) + ball(20, (20, 0, 0)), tmp_path / "a.stl")
    union = 2 * 4 / 3 * np.pi * 20**3 - 5 / 12 * np.pi * 20**3
    assert mask.voxels.sum() * mask.voxel_mm3 == pytest.approx(union, rel=0.006)


def test_a_few_missing_triangles_are_closed_with_a_note(tmp_path):
    faces = np.delete(shell().faces, [0, 1, 700, 9000], 0)
    assert_is_shell(mask := read(with_faces(shell(), faces), tmp_path / "a.stl"))
    assert "gaps" in mask.notes[0]


def test_an_open_end_is_capped_as_a_ring(tmp_path):
    normal = np.array([0.0, 0.6, 0.8])
    ring_mm2 = np.pi * (30**2 - 26**2)
    half = trimesh.intersections.slice_faces_plane(shell().vertices, shell().faces, normal, CENTRE)
    mask = read(trimesh.Trimesh(*half[:2]), tmp_path / "a.stl")
    assert mask.voxels.sum() * mask.voxel_mm3 == pytest.approx(
        SHELL_MM3 / 2 - 1.5 * ring_mm2, rel=0.01
    )
    end = mask.crop(np.s_[:1, :, :])  # the grid stops where the scan did
    assert end.voxels.sum() * 0.25 == pytest.approx(ring_mm2, rel=0.03)
    assert (end.centres(end.voxels) - CENTRE) @ normal == pytest.approx(1.75, abs=0.3)
    assert "flat end" in mask.notes[-1]


def test_an_opening_that_leaves_the_inside_in_doubt_is_refused_with_its_place(tmp_path):
    mesh = ball(30) + ball(10, (0, 0, 50))
    kept = np.linalg.norm(mesh.triangles_center - CENTRE - (0, 0, 30), axis=1) > 9
    with pytest.raises(InputError, match=r"open over 2\d mm at LPS \(20, -30, 129\)"):
        read(with_faces(mesh, mesh.faces[kept]), tmp_path / "a.stl")


def test_masks_are_chosen_from_a_folder_by_name(tmp_path):
    for index, name in enumerate(["skull", "mandible", "brain"]):
        voxels = np.zeros((3, 3, 3), np.uint8)
        voxels[index] = 1
        write_volume(Volume(voxels, np.eye(4)), tmp_path / f"{name}.nii.gz")
    assert read_skull(tmp_path, ["Skull", "mand*"]).voxels.sum((1, 2)).tolist() == [9, 9, 0]
