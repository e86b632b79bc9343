"""Finding ribs in generated chests, whose true centerlines and numbers are known."""

from functools import cache

import numpy as np
import pytest
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from neural_anatomy.core.polylines import resample, unit_vectors
from neural_anatomy.core.sampling import block_mean
from neural_anatomy.core.volume import transform_points
from neural_anatomy.progress import drain
from neural_unfolding import api
from neural_unfolding.targets.phantom import chest_around, phantom_ribs
from neural_unfolding.targets.rib_names import RibName, parse_rib_name, renumber_side
from neural_unfolding.targets.ribcage.chest import is_chest_ct
from neural_unfolding.targets.ribcage.editing import add_rib_job, remove_rib

chest = cache(api.chest_phantom)


def farthest(points, curve):
    return cKDTree(resample(curve, 0.5)).query(points)[0].max()


def assert_found(scan, ribs, within=4.0):
    """Exactly these ribs are found, surely numbered, each from its head to its tip."""
    found = api.find_ribs(scan)
    curves = {target.name: target.points for target in found.targets}
    assert set(curves) == {"Spine", *(rib.name for rib in ribs)}
    for rib in ribs:
        assert farthest(rib.points[5:-3], curves[rib.name]) < within, rib.name
        ends = np.linalg.norm(curves[rib.name][[0, -1]] - rib.points[[0, -1]], axis=1)
        assert ends.max() < 2.5 * within, rib.name
    return found


def moved(matrix):
    scan, ribs = chest()
    ribs = [api.Target(rib.name, transform_points(matrix, rib.points)) for rib in ribs]
    return api.Volume(scan.voxels, matrix @ scan.ijk_to_lps), ribs


def turning(axes, degrees, scale=1.0):
    matrix = np.eye(4)
    matrix[:3, :3] = scale * Rotation.from_euler(axes, degrees, degrees=True).as_matrix()
    return matrix


def below(height):
    scan = chest()[0]
    return scan.crop(np.s_[: int(scan.to_ijk(np.array([0, 0, height]))[2]), :, :])


def renamed(ribs, names):
    return [api.Target(name, rib.points) for rib, name in zip(ribs, names, strict=True)]


def test_the_sample_gives_every_rib_and_a_spine_between_the_heads():
    found = assert_found(*chest())
    assert found.notes == ["Found 24 ribs, numbered 1 to 12."]
    assert farthest([rib.points[0] * [0, 1, 1] for rib in chest()[1]], found.targets[-1].points) < 8


@pytest.mark.parametrize(
    ("axes", "degrees", "scale"), [("z", 180, 1.0), ("zy", (55, 12), 1.0), ("z", -20, 0.5)]
)
def test_a_prone_turned_or_small_patient_gives_the_same_ribs(axes, degrees, scale):
    assert_found(*moved(turning(axes, degrees, scale)), within=5 * scale)


def test_faint_bone_in_thick_noisy_slices_is_followed():
    scan, ribs = chest()
    faint = scan.with_voxels(np.minimum(scan.voxels, 45 + 0.35 * (scan.voxels - 45)))
    thick = block_mean(faint, np.array([1, 1, 3])).crop(np.s_[:-1, :, :])
    noise = np.random.default_rng(1).normal(0, 30, thick.voxels.shape)
    assert_found(thick.with_voxels(thick.voxels + noise), ribs)


@pytest.mark.parametrize("pairs", [11, 13])
def test_eleven_and_thirteen_pairs_are_counted_from_the_top(pairs):
    ribs = phantom_ribs(pairs)
    assert_found(chest_around(ribs)[0], ribs)


def test_missing_ribs_are_named_and_leave_the_other_numbers_alone():
    gone = ["Left rib 1", "Left rib 7", "Right rib 7", "Right rib 8"]
    ribs = [rib for rib in phantom_ribs() if rib.name not in gone]
    found = assert_found(chest_around(ribs)[0], ribs)
    assert f"Missing, or not found: {', '.join(gone)}." in found.notes


def test_a_displaced_fracture_and_a_flail_segment_are_crossed():
    pieces, ribs = [], []
    for rib in phantom_ribs():
        points, parts = rib.points.copy(), [np.s_[:]]
        if rib.name in ("Left rib 4", "Left rib 5", "Left rib 6"):
            points[50:95, 0] -= 10
            parts = [np.s_[:48], np.s_[52:93], np.s_[97:]]
        if rib.name == "Right rib 8":
            points[70:] -= 10 * unit_vectors(np.array([1, 0, 0.5]))
            parts = [np.s_[:68], np.s_[72:]]
        pieces += [api.Target("Piece", points[part]) for part in parts]
        ribs.append(api.Target(rib.name, points))
    assert_found(chest_around(pieces)[0], ribs, within=6)


def test_cartilage_that_has_turned_to_bone_is_left_out():
    ribs = phantom_ribs()
    tip = ribs[5].points[-1]
    cartilage = tip + np.outer([9, 60], unit_vectors(tip - ribs[5].points[-3]))
    assert_found(chest_around([*ribs, api.Target("Cartilage", cartilage)])[0], ribs)


def test_without_the_top_ribs_the_count_is_from_below_and_not_sure():
    found = api.find_ribs(below(-68))
    curves = {target.name: target.points for target in found.targets[:-1]}
    assert all(name.endswith("?") for name in curves)
    for rib in chest()[1]:
        if parse_rib_name(rib.name).number > 5:
            assert farthest(rib.points[5:-3], curves[f"{rib.name}?"]) < 4
    assert any("counted from below" in note for note in found.notes)
    assert any(
        note.startswith("Outside the scan") and "Left rib 1," in note for note in found.notes
    )


def test_a_scan_that_lacks_only_the_first_ribs_is_surely_numbered():
    names = [target.name for target in api.find_ribs(below(-6)).targets]
    assert {f"Left rib {number}" for number in range(3, 13)} <= set(names)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda scan: scan.with_voxels(scan.voxels + 1024), "Hounsfield"),
        (lambda scan: scan.with_voxels(scan.voxels.clip(max=45)), "no row of ribs"),
        (lambda scan: below(-260), "no lungs"),
        (lambda scan: scan.with_voxels(np.full((4, 4, 4), -1000)), "no lungs"),
        (lambda scan: moved(turning("y", 180))[0], "the wrong way round"),
    ],
)
def test_a_scan_that_cannot_be_numbered_is_refused_with_the_cause(change, cause):
    with pytest.raises(api.InputError, match=cause):
        api.find_ribs(change(chest()[0]))


def test_a_chest_is_told_from_other_scans():
    assert is_chest_ct(chest()[0]) and not is_chest_ct(below(-260))


def test_names_are_read_and_a_side_is_renumbered():
    assert parse_rib_name("rib_left_7") == RibName(1, 7)
    assert parse_rib_name("Right rib 12?") == RibName(-1, 12, sure=False)
    assert not any(map(parse_rib_name, ["Spine", "Left ribbon 2", "Rib 3", "Left rib"]))
    names = ["Left rib 2?", "Left rib 4?", "Right rib 2?", "Spine"]
    assert renumber_side(names, "Left rib 4?", 5) == ["Left rib 3", "Left rib 5", *names[2:]]
    with pytest.raises(api.InputError, match="would become rib 0"):
        renumber_side(names, "Left rib 4?", 2)


def test_removing_a_rib_closes_the_gap_only_if_it_took_a_number():
    ribs = phantom_ribs(4)
    assert remove_rib(ribs, "Left rib 2") == {}
    false = api.Target("Left rib 3", ribs[5].points - [0, 0, 10])
    late = [*ribs[:6], false, *renamed(ribs[6:], ["Left rib 4", "Left rib 5"])]
    assert remove_rib(late, false.name) == {"Left rib 4": "Left rib 3", "Left rib 5": "Left rib 4"}


@pytest.mark.parametrize("along", [0.15, 0.8])
def test_one_click_adds_a_missed_rib_and_makes_room_for_it(along):
    scan, ribs = chest()
    missed, early = ribs[21], renamed(ribs[22:], ["Left rib 10", "Left rib 11"])
    click = missed.points[int(along * len(missed.points))] + 2
    added, renames = drain(add_rib_job(scan, [*ribs[:21], *early], click))
    assert added.name == "Left rib 10" and farthest(missed.points[5:-3], added.points) < 4
    assert renames == {"Left rib 10": "Left rib 11", "Left rib 11": "Left rib 12"}


def test_a_click_on_no_new_rib_is_refused():
    scan, ribs = chest()
    for click, cause in (
        (ribs[3].points[60], "That rib is 'Right rib 4'"),
        ([70, 0, -90], "No rib"),
    ):
        with pytest.raises(api.InputError, match=cause):
            drain(add_rib_job(scan, ribs, click))


def test_a_real_chest_is_numbered_as_its_labels_are(shared):
    case = shared / "data" / "unfolding" / "ribs-01"
    found = api.find_ribs(api.read_scan(case / "volume.nii.gz")).targets[:-1]
    curves = {parse_rib_name(target.name): target.points for target in found}
    for rib in api.read_targets(case / "centerlines.mrk.json"):
        gaps = cKDTree(curves[parse_rib_name(rib.name)]).query(rib.points)[0]
        assert np.median(gaps) < 4, rib.name
