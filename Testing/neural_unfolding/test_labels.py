"""Which segments are unfolded by default, and what ribs are called, on a generated chest."""

import numpy as np
import pytest

from neural_anatomy.files.segmentations import numbered_segments
from neural_anatomy.files.volumes import write_volume
from neural_anatomy.progress import drain
from neural_unfolding import api
from neural_unfolding.files.sources import read_sources
from neural_unfolding.jobs.targets import targets_job
from neural_unfolding.targets.segments import choose_segments

LIVER = 200


@pytest.fixture(scope="module")
def chest():
    """Left ribs 1 to 12, right ribs 13 to 24, and a liver, on a grid of 3 mm."""
    z, y, x = np.ogrid[0:-400:-3, -110:110:3, -150:150:3]
    voxels = np.zeros((z.size, y.size, x.size), np.uint8)
    in_wall = (np.abs(np.hypot(x / 1.4, y) - 95) < 4) & (np.abs(x) > 20)
    for number in range(1, 13):
        is_rib = in_wall & (np.abs(z + 24 * number + 0.4 * (95 - y)) < 5) & (y > 10 * number - 90)
        voxels[is_rib & (x > 0)], voxels[is_rib & (x < 0)] = number, number + 12
    voxels[(x + 40) ** 2 + y**2 + (z + 300) ** 2 < 50**2] = LIVER
    matrix = np.diag([3.0, 3, -3, 1])
    matrix[:2, 3] = -150, -110
    return api.Volume(voxels, matrix)


def relabelled(chest, values, top=0):
    table = np.arange(256, dtype=np.uint8)
    table[1:25] = values
    cut = chest.crop(np.s_[top:, :, :])
    return numbered_segments(cut.with_voxels(table[cut.voxels]), "labels"), cut


def assert_named_truly(found, truth):
    for segment in found.segments:
        (value,) = np.unique(truth.voxels[found.mask(segment).voxels]).tolist()
        assert segment.name == (f"Left rib {value}" if value < 13 else f"Right rib {value - 12}")


@pytest.mark.parametrize("first", [92, 58, 1])
@pytest.mark.parametrize(("top", "count"), [(0, 24), (75, 10)])
def test_ribs_are_named_and_the_liver_is_left_out(chest, first, top, count):
    labels, truth = relabelled(chest, np.arange(24) + first, top)
    found = choose_segments(labels)[0]
    assert len(found.segments) == count
    assert_named_truly(found, truth)


@pytest.mark.parametrize("seed", range(3))
def test_ribs_numbered_in_any_order_are_named_by_where_they_lie(chest, seed):
    labels, truth = relabelled(chest, np.random.default_rng(seed).permutation(24) + 1)
    found = choose_segments(labels)[0]
    assert len(found.segments) == 24
    assert_named_truly(found, truth)


def test_some_ribs_counted_up_from_one_get_a_side_but_no_number(chest):
    values = np.r_[[0] * 6, 1:7, [0] * 6, 7:13]
    names = [s.name for s in choose_segments(relabelled(chest, values)[0])[0].segments]
    assert names[::6] == ["Left rib (label 1)", "Right rib (label 7)"]


def test_organs_are_never_all_unfolded_by_default(chest):
    labels = relabelled(chest, np.arange(24) + 150)[0]
    with pytest.raises(api.InputError, match="--segment, from 'Label 150'"):
        api.find_centerlines(labels)


def test_of_a_folder_of_masks_the_ribs_are_taken(chest, tmp_path):
    for name, value in (("liver", LIVER), ("rib_left_11", 11), ("rib_right_11", 23)):
        write_volume(chest.with_voxels(chest.voxels == value), tmp_path / f"{name}.nrrd")
    found = drain(targets_job(read_sources(chest, [tmp_path], (), (), api.CenterlineSettings())))
    assert [target.name for target in found.targets] == ["rib_left_11", "rib_right_11"]


@pytest.mark.parametrize(
    "header",
    ["RAS_R,RAS_A,RAS_S,d,e,f", "R (mm),A (mm),S (mm),d,e,f", "RAS_X,RAS_Y,RAS_Z,T_R,T_A,T_S"],
)
def test_a_tables_vector_column_gives_the_points(tmp_path, header):
    (tmp_path / "a.csv").write_text(f"Distance,{header}\n0,1,2,3,0,0,1\n2,4,5,6,0,0,1\n")
    assert api.read_targets(tmp_path / "a.csv")[0].points.tolist() == [[-1, -2, 3], [-4, -5, 6]]
