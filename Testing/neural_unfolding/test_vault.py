"""The vault of a generated head, whose shape and findings are known."""

import json
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from neural_anatomy.core.meshes import contour
from neural_anatomy.core.sphere import sphere_directions
from neural_anatomy.files.volumes import write_volume
from neural_unfolding import api
from neural_unfolding.reformat.slice_rings import without_slice_rings
from neural_unfolding.targets.surfaces.cavity import find_cavity
from neural_unfolding.targets.surfaces.models import surface_model_targets
from neural_unfolding.targets.surfaces.vault import shows_head

RADII = np.array([52.0, 66.0, 45.0])  # of the inner table: left, back and top
TILT = Rotation.from_euler("xyz", (12, -15, 25), degrees=True).as_matrix()  # head to scanner
CLOT = np.array([0.8, 0.3, 0.52])  # on the left, behind the middle
CRACKS = Rotation.from_euler("xyz", (20, 35, 50), degrees=True).as_matrix()  # three normals
DIRECTIONS = dict(zip("LPSRAI", np.r_[np.eye(3), -np.eye(3)], strict=True))
THROUGH_BONE = api.ViewSettings(slab=5, projection="mean")


def height(points):
    """Mm outside the inner table, to first order, of points in the head's axes."""
    scaled = np.linalg.norm(points / RADII, axis=-1)
    return (scaled - 1) * scaled / np.linalg.norm(points / RADII**2, axis=-1).clip(1e-9)


def thickness(points):
    """The bone is 3 mm thick at the sides and 9 mm in the midline."""
    return 9 - 6 * (points[..., 0] / np.linalg.norm(points, axis=-1).clip(1e-9)) ** 2


@cache
def head(slices=1.0, defect=False):
    """A tilted head in a holder, with a neck, three cracks of 0.5 mm and a clot of 3 mm."""
    matrix = np.diag([1.0, 1.0, slices, 1.0])
    matrix[:3, 3] = -76.3, -90.3, -100.3
    grid = api.Volume(np.zeros((round(175 / slices), 184, 153), bool), matrix)
    scanner = grid.centres(~grid.voxels).astype(np.float32)
    points = scanner @ TILT.astype(np.float32)
    above, thick = height(points), thickness(points)
    values = np.where(above < thick + 5, 30.0, -1000.0)
    neck = np.hypot(points[:, 0], points[:, 1] - 10) + 1000 * ((above < 0) | (points[:, 2] > 0))
    values[neck < 35], values[neck < 10] = 30, 600
    values[(np.abs(np.hypot(*scanner[:, :2].T) - 86) < 1.5) & (scanner[:, 1] > 0)] = 500
    near_clot = points @ CLOT > 0.95 * np.linalg.norm(points, axis=1)
    values[near_clot & (above > -3) & (above < 0.5)] = 75
    bone = np.clip(np.minimum(above, thick - above) + 0.5, 0, 1)
    bone *= (1 - 0.5 * np.clip(1 - np.abs(points @ CRACKS.T), 0, 1)).prod(1)
    if defect:
        bone[(points[:, 0] < -25) & (points[:, 2] > -15)] = 0
    return grid.with_voxels((values + 1200 * bone).astype(np.int16).reshape(grid.voxels.shape))


@pytest.fixture(scope="module")
def vault():
    return api.unfold(head(), api.find_skull(head()))


def own_pixels(sheet):
    return sheet.image.raster.distances_to(sheet.fit.uv[0]) < 1.5


def test_the_views_cover_the_vault_and_overlap(vault):
    assert [s.fit.vault_view for s in vault.sheets] == ["left", "right", "top", "front", "back"]
    assert not vault.broken
    directions = sphere_directions(500)
    inner = directions[directions[:, 2] > -0.3] * RADII @ TILT.T
    gaps = np.array([cKDTree(target.points).query(inner)[0] for target in vault.targets])
    assert gaps.min(0).max() < 5.5
    assert np.mean((gaps < 5.5).sum(0) > 1) > 0.4


def test_each_view_is_from_outside_and_its_letters_are_true(vault):
    for sheet in vault.sheets:
        points, letters = sheet.image.positions @ TILT, sheet.review.letters
        row, column = np.array(points.shape[:2]) // 2
        right = points[row, column + 20] - points[row, column - 20]
        down = points[row + 20, column] - points[row - 20, column]
        for way, edge in ((right, "right"), (-right, "left"), (down, "bottom"), (-down, "top")):
            assert way @ DIRECTIONS[letters[edge]] > 0.8 * np.linalg.norm(way)
        assert np.cross(down, right) @ points[row, column] > 0


def test_a_view_is_never_turned(vault):
    assert api.turned(vault, head(), "feet").fit is vault.fit


@pytest.mark.parametrize(
    ("depth", "share", "beyond"), [(-3, 1, 0), (0, 0.5, 0), (3, 0, 0), (7, 0, -4)]
)
def test_layers_follow_the_tables_and_go_on_beneath(vault, depth, share, beyond):
    for sheet in vault.sheets[:3]:
        layers = api.Reading(head()).layers(sheet)
        points = layers.positions(depth)[own_pixels(sheet)] @ TILT
        errors = height(points) - share * thickness(points) - beyond
        assert np.percentile(np.abs(errors), 98) < 0.6


def test_the_default_slab_shows_every_crack_of_half_a_millimetre(vault):
    for sheet in vault.sheets:
        values = api.Reading(head()).layers(sheet).slab(THROUGH_BONE).values[own_pixels(sheet)]
        gaps = np.abs(sheet.image.positions[own_pixels(sheet)] @ TILT @ CRACKS.T).min(1)
        assert np.percentile(values[gaps < 0.2], 90) < np.percentile(values[gaps > 3], 5) - 50


def test_a_thin_clot_shows_beneath_the_bone_on_its_own_side(vault):
    view = api.ViewSettings(depth=5)
    left, right = (api.Reading(head()).layers(s).slab(view).values for s in vault.sheets[:2])
    assert np.mean(np.abs(left - 75) < 10) > 0.03
    assert np.mean(np.abs(right - 75) < 10) < 0.002


def test_pointing_at_a_layer_finds_the_same_place_in_a_stored_fit(vault):
    sheet = vault.sheets[0]
    stored = api.Fit.from_stored(json.loads(json.dumps(sheet.fit.to_stored())))
    mapping = api.flat_map(api.apply_fit(stored, head()))
    flat = np.array([[60.0, 40, -3], [80, 70, 3], [50, 55, 6]])
    layers = api.Reading(head()).layers(sheet)
    shown = [layers.positions(depth)[int(2 * y), int(2 * x)] for x, y, depth in flat]
    assert np.allclose(mapping.to_patient(flat), shown, atol=0.01)
    assert np.allclose(mapping.to_flat(np.array(shown))[0], flat, atol=0.05)


@pytest.mark.parametrize("scan", [{"slices": 5.0}, {"defect": True}])
def test_thick_slices_and_a_defect_leave_the_pose_as_it_is(scan):
    turn = Rotation.from_matrix(find_cavity(head(**scan)).axes @ TILT)
    assert np.degrees(turn.magnitude()) < 5


def test_the_rings_of_slices_go_and_a_line_stays():
    rows, columns = np.indices((200, 200)) * 0.5
    positions = np.stack([columns, 0 * rows, 0.7 * rows], -1)
    clean = 1000 + 2 * columns - 300 * (np.abs(rows - columns) < 0.6)
    ringed = clean + 150 * np.cos(2 * np.pi * positions[..., 2] / 5)
    scan = api.Volume(np.zeros((2, 2, 2)), np.diag([0.5, 0.5, 5, 1]))
    assert np.abs(without_slice_rings(ringed, positions, 0.5, scan) - clean)[30:-30].max() < 25
    assert without_slice_rings(ringed, positions, 0.5, head()) is ringed


def with_base(volume):
    """The head with a ridged floor that is higher in front, as a real one has."""
    points = volume.centres(np.ones(volume.voxels.shape, bool)) @ TILT
    floor = np.where(points[:, 1] < 0, -23, -38) + 5 * np.sin(points[:, 0] / 3)
    filled = ((points[:, 2] < floor) & (height(points) < 1)).reshape(volume.voxels.shape)
    return volume.with_voxels(np.where(filled, np.int16(900), volume.voxels))


@pytest.mark.parametrize(
    ("signs", "cause"), [((1, 1, -1, 1), "upside down"), ((-1, -1, 1, 1), "back to front")]
)
def test_a_header_that_contradicts_the_head_is_refused(signs, cause):
    scan = with_base(head(slices=5.0))
    with pytest.raises(api.InputError, match=cause):
        api.find_skull(api.Volume(scan.voxels, np.diag(signs) @ scan.ijk_to_lps))


def test_a_scan_without_a_skull_or_hounsfield_units_is_refused():
    chest, scan = api.chest_phantom()[0], head(slices=5.0)
    assert shows_head(scan)
    assert not shows_head(chest)
    with pytest.raises(api.InputError, match="No skull"):
        api.find_skull(chest)
    with pytest.raises(api.InputError, match="Hounsfield"):
        api.find_skull(scan.with_voxels(scan.voxels + 1024))


def test_a_model_of_a_whole_skull_gets_the_same_views(vault):
    model = contour(head(), 630)
    targets, notes = surface_model_targets(model.to_polydata(), "Bone", np.ones(3))
    assert "whole skull" in notes[0]
    for target, found in zip(targets, vault.targets, strict=True):
        assert np.linalg.norm(target.points.mean(0) - found.points.mean(0)) < 2


def test_the_command_writes_every_view_without_torch_or_the_skull_module(tmp_path):
    write_volume(head(slices=5.0), tmp_path / "ct.nrrd")
    program = (
        "import sys; from neural_unfolding.command import main;"
        "status = main(['ct.nrrd', '--find', 'skull', '--pixel', '1', '-o', 'out']);"
        "sys.exit(status or len({'torch', 'skull_rearrange'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    names = {path.name for path in (tmp_path / "out").iterdir()}
    assert {"vault.png", "flat.png", "flat-5.png", "slab-5.nrrd", "fit-5.json"} <= names
    report = json.loads((tmp_path / "out" / "report.json").read_text())
    assert (report["vault_view"], report["settings"]["projection"]) == ("left", "mean")
