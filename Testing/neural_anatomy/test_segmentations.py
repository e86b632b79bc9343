import numpy as np
import pytest
import SimpleITK as sitk

from neural_anatomy.errors import InputError
from neural_anatomy.files.segmentations import read_segmentation


def save(path, voxels, **header):
    image = sitk.GetImageFromArray(voxels, isVector=voxels.ndim == 4)
    for key, value in header.items():
        image.SetMetaData(key, value)
    sitk.WriteImage(image, str(path))
    return path


def labels(*values, dtype=np.uint8):
    voxels = np.zeros((6, 6, 6), dtype)
    voxels[2, 3, 1 : 1 + len(values)] = values
    return voxels


def names(segmentation, *terms):
    return [segment.name for segment in segmentation.choose(terms).segments]


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.float32])
def test_a_labelmap_is_chosen_from_by_value(tmp_path, dtype):
    found = read_segmentation(save(tmp_path / "a.nii.gz", labels(3, 92, 255, dtype=dtype)))
    assert names(found, "255", "1-5") == names(found, "3,200-300") == ["Label 3", "Label 255"]
    assert np.argwhere(found.mask(found.segments[1]).voxels).tolist() == [[2, 3, 2]]
    with pytest.raises(InputError, match=r"'4': there are 'Label 3' \(3\)"):
        found.choose(["4"])


def test_masks_in_several_files_take_their_names_and_keep_their_places(tmp_path):
    paths = [save(tmp_path / f"rib_{n}.nii.gz", labels(*[0] * n, 1)) for n in range(3)]
    found = read_segmentation(*paths, save(tmp_path / "none.nrrd", labels()))
    assert names(found, "RIB*") == ["rib_0", "rib_1", "rib_2"]
    assert found.cropped_mask(found.segments[2]).to_lps(np.zeros(3)).tolist() == [3, 3, 2]


@pytest.mark.parametrize("old", [False, True])
def test_overlapping_segments_keep_their_layers_names_and_colours(tmp_path, old):
    header = {"Segment0_Name": "Schädel", "Segment1_Name": "b [1]", "Segment1_Color": "1 0 0.2"}
    for n in range(2):
        header[f"Segment{n}_ID"] = f"id{n}"
        if not old:
            header |= {f"Segment{n}_Layer": str(n), f"Segment{n}_LabelValue": "1"}
    voxels = np.stack([labels(1), labels(1, 1)], -1)
    found = read_segmentation(save(tmp_path / "a.seg.nrrd", voxels, **header))
    assert names(found, "SCHÄDEL") == ["Schädel"]
    (second,) = found.choose(["b [1]"]).segments
    assert (second.colour, found.mask(second).voxels.sum()) == ((255, 0, 51), 2)
    with pytest.raises(InputError, match="by name"):
        found.choose(["1"])


@pytest.mark.parametrize(
    ("value", "cause"), [(0, "no segment"), (-1000, "negative"), (0.5, "fractional")]
)
def test_what_is_no_labelmap_is_refused(tmp_path, value, cause):
    with pytest.raises(InputError, match=cause):
        read_segmentation(save(tmp_path / "a.nrrd", labels(value, dtype=np.float32)))


def test_an_8_bit_scan_is_no_labelmap(tmp_path):
    scan = np.random.default_rng(0).integers(0, 255, (9, 9, 9), np.uint8)
    with pytest.raises(InputError, match="not a labelmap"):
        read_segmentation(save(tmp_path / "a.nrrd", scan))


def test_slicers_own_files(shared):
    one, two, many = (
        read_segmentation(shared / f"data/slicer-files/{name}.seg.nrrd")
        for name in ("chest_single_layer", "chest_multi_layer", "totalsegmentator_abdomen")
    )
    assert [(len(s.layers), len(s.segments)) for s in (one, two, many)] == [(1, 7), (2, 8), (1, 69)]
    ribs = [s.mask(s.choose(["ribs"]).segments[0]).voxels for s in (one, two)]
    assert ribs[0].any() and np.array_equal(*ribs)
