import gzip
import os
import struct

import numpy as np
import pytest
import SimpleITK as sitk

from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.files.quiet import held_stderr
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


def noise(path, packed=False):
    voxels = np.random.default_rng(0).integers(0, 900, (30, 60, 61), np.int16)
    sitk.WriteImage(sitk.GetImageFromArray(voxels), path, packed)
    np.testing.assert_array_equal(read_volume(path).voxels, voxels)
    return voxels, max(path.parent.iterdir(), key=lambda file: file.stat().st_size)


@pytest.mark.parametrize("suffix", [".nrrd", ".nhdr", ".mha", ".mhd", ".nii", ".nii.gz", ".hdr"])
@pytest.mark.parametrize("packed", [False, True])
def test_a_truncated_file_is_refused_and_nothing_else_is_said(tmp_path, capfd, suffix, packed):
    data = noise(path := tmp_path / f"a{suffix}", packed)[1]
    for kept in (-20, 60_000, 150, 0):
        data.write_bytes(data.read_bytes()[:kept])
        with pytest.raises(InputError, match=r"damaged|empty"):
            read_volume(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("suffix", [".nrrd", ".nhdr", ".mha", ".mhd", ".nii.gz", ".img.gz"])
def test_damage_within_compressed_voxels_is_never_read_as_voxels(tmp_path, suffix):
    data = noise(path := tmp_path / f"a{suffix}", packed=True)[1]
    whole = data.read_bytes()
    for place in np.random.default_rng(0).integers(1000, len(whole) - 100, 8):
        data.write_bytes(whole[:place] + bytes(64) + whole[place + 64 :])
        with pytest.raises(InputError, match="damaged"):
            read_volume(path)


@pytest.mark.parametrize(("order", "streams"), [(">", 1), ("<", 2)])
def test_sound_voxels_that_differ_from_their_stored_bytes_are_read(tmp_path, order, streams):
    voxels = np.arange(120).reshape(4, 5, 6)
    parts = np.split(voxels.astype(order + "i2"), streams)
    (tmp_path / "a.nrrd").write_bytes(
        b"NRRD0004\r\ntype: short\r\ndimension: 3\r\nsizes: 6 5 4\r\nencoding: gz\r\n"
        + f"endian: {'big' if order == '>' else 'little'}\r\n\r\n".encode()
        + b"".join(gzip.compress(part.tobytes()) for part in parts)
    )
    found = read_scan(tmp_path / "a.nrrd")
    np.testing.assert_array_equal(found.voxels, voxels)
    assert "left and right" in found.notes[0]


@pytest.mark.parametrize("suffix", [".nrrd", ".mha", ".nii"])
def test_a_file_that_states_its_orientation_gets_no_note(tmp_path, suffix):
    noise(tmp_path / f"a{suffix}")
    assert read_scan(tmp_path / f"a{suffix}").notes == ()


@pytest.mark.parametrize("suffix", [".tif", ".vtk", ".gipl"])
def test_a_format_that_cannot_be_trusted_is_refused(tmp_path, suffix):
    sitk.WriteImage(sitk.Image(4, 5, 6, sitk.sitkInt16), tmp_path / f"a{suffix}")
    with pytest.raises(InputError, match=r"image, which is not read: .*save it as NRRD"):
        read_scan(tmp_path / f"a{suffix}")


def test_what_is_said_during_a_good_read_is_passed_on(capfd):
    with held_stderr() as said:
        os.write(2, b"one ")
        assert said() == b"one " and capfd.readouterr().err == ""
        os.write(2, b"two")
    assert capfd.readouterr().err == "one two"


@pytest.mark.parametrize("suffix", [".nrrd", ".mha", ".nii", ".nii.gz", ".hdr", ".img.gz"])
@pytest.mark.parametrize(("dtype", "value"), [(np.float32, np.nan), (np.float64, -np.inf)])
def test_one_nan_is_noticed_in_any_format(tmp_path, suffix, dtype, value):
    voxels, path = (
        np.random.default_rng(0).normal(size=(50, 40, 41)).astype(dtype),
        tmp_path / f"a{suffix}",
    )
    sitk.WriteImage(sitk.GetImageFromArray(voxels), path)
    np.testing.assert_array_equal(read_scan(path).voxels, voxels)
    voxels[-1, -1, -2] = value
    sitk.WriteImage(sitk.GetImageFromArray(voxels), path)
    with pytest.raises(InputError, match="NaN"):
        read_scan(path)


def test_a_scaled_big_endian_nifti_is_read(tmp_path):
    header, voxels = bytearray(352), np.random.default_rng(0).normal(size=(30, 20, 10))
    struct.pack_into(
        ">i36x8h14x2h2x11f", header, 0, 348, 3, 10, 20, 30, 1, 1, 1, 1, 16, 32, *[1] * 8, 352, 2, 5
    )
    header[344:347] = b"n+1"
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header + voxels.astype(">f4").tobytes()))
    found = read_scan(tmp_path / "a.nii.gz")
    np.testing.assert_allclose(found.voxels, 2 * voxels + 5, atol=1e-5)
    assert "left and right" in found.notes[0]


@pytest.mark.parametrize(
    ("space", "unit", "notes"),
    [("RAS", "mm", []), ("scanner-xyz", "mm", ["left and right"]), ("LPS", "cm", ["'cm'"])],
)
def test_what_is_assumed_of_an_nrrds_space_is_noted(tmp_path, space, unit, notes):
    (tmp_path / "a.nrrd").write_bytes(
        f"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 2 2\nencoding: raw\nspace: {space}\n"
        "space directions: (1,0,0) (0,1,0) (0,0,1)\n"
        f'space units: "{unit}" "{unit}" "{unit}"\n\n12345678'.encode()
    )
    found = read_scan(tmp_path / "a.nrrd")
    assert all(part in note for part, note in zip(notes, found.notes, strict=True))
    assert found.spacing.tolist() == [10 if unit == "cm" else 1] * 3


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
