import numpy as np
import pytest
import SimpleITK as sitk

from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.files.volumes import read_scan, read_volume, write_volume


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", [(4, 5, 6), (1, 5, 3), (1, 5, 6, 3)])
def test_a_volume_on_any_grid_comes_back_unchanged(tmp_path, seed, shape):
    random = np.random.default_rng(seed)
    matrix = np.vstack([random.normal(size=(3, 4)), [0, 0, 0, 1]])
    volume = Volume(random.random(shape, np.float32), matrix)
    write_volume(volume, tmp_path / "Schädel 頭.nrrd")
    found = read_volume(tmp_path / "Schädel 頭.nrrd")
    np.testing.assert_array_equal(found.voxels, volume.voxels)
    np.testing.assert_allclose(found.ijk_to_lps, matrix, atol=1e-12)


def test_voxels_lie_where_simpleitk_puts_them(tmp_path):
    image = sitk.Image(4, 5, 6, sitk.sitkInt16)
    image.SetSpacing((0.5, 1, 2))
    image.SetOrigin((7, 8, 9))
    image.SetDirection((0, 1, 0, 0, 0, 1, -1, 0, 0))
    image[1, 2, 3] = 9
    sitk.WriteImage(image, tmp_path / "a.nii.gz")
    volume = read_scan(tmp_path / "a.nii.gz")
    assert volume.voxels[3, 2, 1] == 9
    expected = image.TransformIndexToPhysicalPoint((1, 2, 3))
    np.testing.assert_allclose(volume.to_lps(np.array([1, 2, 3])), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("voxels", "cause"),
    [
        (np.zeros((4, 4)), "2D"),
        (np.zeros((1, 4, 4)), "single slice"),
        (np.zeros((4, 4, 4, 3)), "several values"),
        (np.full((4, 4, 4), np.nan), "NaN"),
    ],
)
def test_an_image_that_is_no_scan_is_refused(tmp_path, voxels, cause):
    sitk.WriteImage(sitk.GetImageFromArray(voxels), tmp_path / "a.nrrd")
    with pytest.raises(InputError, match=cause):
        read_scan(tmp_path / "a.nrrd")


@pytest.mark.parametrize("suffix", [".nrrd", ".mha", ".nii", ".nii.gz"])
@pytest.mark.parametrize("kept", [0, 0.6])
def test_a_truncated_file_is_refused(tmp_path, suffix, kept):
    path = tmp_path / f"a{suffix}"
    write_volume(Volume(np.random.default_rng(0).random((30, 30, 30)), np.eye(4)), path)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(InputError, match="damaged"):
        read_volume(path)


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    header = "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 9000 9000 9000\nencoding: raw\n\n"
    (tmp_path / "a.nrrd").write_text(header)
    with pytest.raises(InputError, match="limit"):
        read_volume(tmp_path / "a.nrrd")


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("lacking", [1, 9, 500, 20_000])
def test_a_full_disk_is_noticed_up_to_the_last_byte(tmp_path, dtype, lacking):
    resource = pytest.importorskip("resource")
    volume = Volume(
        np.random.default_rng(0).integers(0, 255, (30, 30, 31)).astype(dtype), np.eye(4)
    )
    write_volume(volume, path := tmp_path / "a.nrrd")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size - lacking, limits[1]))
    try:
        with pytest.raises(OSError, match="could not be written"):
            write_volume(volume, tmp_path / "b.nrrd")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_name_in_a_legacy_code_page_is_refused(tmp_path):
    with pytest.raises(InputError, match="UTF-8"):
        read_scan(tmp_path / "Sch\udce4del.nrrd")
