import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest
from scipy.spatial.transform import Rotation

from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.files.volumes import read_scan
from Testing.neural_anatomy.scanner import write_frames, write_series


def tilted(seed=0, slices=12):
    """Noise on an oblique, sheared grid. Odd seeds give a left-handed one."""
    random, matrix = np.random.default_rng(seed), np.eye(4)
    local = np.diag(random.uniform(0.4, 2, 3) * (1, 1, (-1) ** seed))
    local[1, 2] = random.uniform(-0.5, 0.5)
    matrix[:3, :3] = Rotation.random(None, seed).as_matrix() @ local
    matrix[:3, 3] = random.uniform(-300, 300, 3)
    return Volume(random.integers(-1000, 3000, (slices, 40, 36), np.int16), matrix)


def assert_same_patient(found, volume):
    ijk = np.indices(volume.voxels.shape).reshape(3, -1)[::-1].T
    places = found.to_ijk(volume.to_lps(ijk))
    np.testing.assert_allclose(places, places.round(), atol=0.01)
    assert found.voxels.shape == volume.voxels.shape
    assert (found.voxels[tuple(places.round().astype(int).T[::-1])] == volume.voxels.ravel()).all()


@pytest.mark.parametrize("seed", range(6))
def test_every_voxel_of_any_grid_keeps_its_place_and_value(tmp_path, seed):
    files = write_series(tilted(seed), tmp_path / "Schädel 頭" / "1")
    write_frames(tilted(seed), tmp_path / "frames.dcm")
    for path in (tmp_path / "Schädel 頭", files[5], tmp_path / "frames.dcm"):
        assert_same_patient(found := read_scan(path), tilted(seed))
        assert found.notes == () and found.voxels.dtype == np.int16


@pytest.mark.parametrize(("compressor", "name"), [("JPEG", "JPEG Lossless"), ("JPEG2000", "2000")])
def test_compressed_slices_are_exact_and_never_cut_short(tmp_path, compressor, name):
    files = write_series(tilted(), tmp_path, compressor=compressor)
    assert name in pydicom.dcmread(files[0]).file_meta.TransferSyntaxUID.name
    assert_same_patient(read_scan(tmp_path), tilted())
    for lost in (1, 200):
        files[3].write_bytes(files[3].read_bytes()[:-lost])
        with pytest.raises(InputError, match="truncated"):
            read_scan(tmp_path)


def test_damaged_jpeg_data_is_refused_and_nothing_else_is_said(tmp_path, capfd):
    file = write_series(tilted(), tmp_path, compressor="JPEG")[3]
    whole = file.read_bytes()
    file.write_bytes(whole[:-900] + bytes(200) + whole[-700:])
    capfd.readouterr()
    with pytest.raises(InputError, match=f"JPEG data in .*{file.name} is damaged"):
        read_scan(tmp_path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("kept", [*range(0, 1000, 90), -2])
def test_a_truncated_slice_is_refused(tmp_path, kept):
    file = write_series(tilted(), tmp_path)[4]
    file.write_bytes(file.read_bytes()[:kept])
    with pytest.raises(InputError, match=r"truncated|damaged|missing"):
        read_scan(tmp_path)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_implicit_and_signed_slices_are_read(tmp_path):
    for k, file in enumerate(write_series(tilted(), tmp_path, PixelRepresentation=1)):
        header = pydicom.dcmread(file)
        header.RescaleIntercept, header.PixelData = 0, tilted().voxels[k].tobytes()
        header.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
        header.is_implicit_VR = True  # for pydicom 2
        header.save_as(file)
    assert_same_patient(read_scan(tmp_path), tilted())


def test_each_slice_has_its_own_scale(tmp_path):
    file = write_series(tilted(), tmp_path)[4]
    header = pydicom.dcmread(file)
    header.RescaleSlope, header.RescaleIntercept = 0.5, 3
    header.save_as(file)
    expected = tilted().voxels.astype(float)
    expected[4] = (expected[4] + 1024) / 2 + 3
    np.testing.assert_array_equal(read_scan(tmp_path).voxels, expected)


def test_uneven_slices_are_interpolated_in_their_true_places(tmp_path):
    ramp = tilted(slices=21)
    ramp.voxels[:] = 10 * np.arange(21)[:, None, None]
    write_series(ramp, tmp_path, kept=[*range(8), *range(8, 21, 3)])
    assert_same_patient(found := read_scan(tmp_path), ramp)
    assert "interpolated" in found.notes[0]


def test_localisers_copies_and_other_files_are_left_out(tmp_path):
    volume = tilted()
    across = Volume(volume.voxels, volume.ijk_to_lps[:, [0, 2, 1, 3]])
    across.ijk_to_lps[:3, 1] = np.cross(*volume.ijk_to_lps[:3, :2].T)
    shutil.copy(write_series(volume, tmp_path)[0], tmp_path / "copy.dcm")
    write_series(across, tmp_path / "scout", 1, [0, 1], ImageType=["ORIGINAL", "", "LOCALIZER"])
    write_series(across, tmp_path / "reference", kept=[0])
    (tmp_path / "README.txt").write_text("Viewer")
    assert_same_patient(found := read_scan(tmp_path), volume)
    assert "left out: 1" in found.notes[0]


def test_a_series_is_chosen_by_number_description_or_file(tmp_path):
    write_series(tilted(0), tmp_path, 2, SeriesDescription="Soft")
    files = write_series(tilted(2), tmp_path, 5, SeriesDescription="Knochen dünn")
    with pytest.raises(InputError, match=r"--series.*2 'Soft' \(12 slices.*5 'Knochen dünn'"):
        read_scan(tmp_path)
    for choice in ((tmp_path, "5"), (tmp_path, "5.0"), (tmp_path, "KNOCHEN DÜNN"), (files[0],)):
        assert_same_patient(read_scan(*choice), tilted(2))
    with pytest.raises(InputError, match="no DICOM series '9'"):
        read_scan(tmp_path, "9")


def test_two_patients_are_never_stacked(tmp_path):
    write_series(tilted(), tmp_path / "a", kept=range(6))
    write_series(tilted(), tmp_path / "b", kept=range(6, 12), PatientID="P-2")
    with pytest.raises(InputError, match="2 DICOM series"):
        read_scan(tmp_path)


@pytest.mark.parametrize(
    ("kept", "change", "cause"),
    [
        ([7, 8, 9, 10], {}, "missing"),
        ([8], {}, "missing"),
        (range(6), {"RescaleIntercept": -1000}, "several images at one place"),
        ([6, 7], {"PixelSpacing": [3, 3]}, "differ in size or tilt"),
        (
            [6],
            {"ImagePositionPatient": tilted().to_lps(np.array([2, 0, 6])).round(4).tolist()},
            "shift",
        ),
    ],
)
def test_slices_that_make_no_one_stack_are_refused(tmp_path, kept, change, cause):
    write_series(tilted(), tmp_path / "a", kept=range(6))
    write_series(tilted(), tmp_path / "b", kept=kept, **change)
    with pytest.raises(InputError, match=cause):
        read_scan(tmp_path)


def test_a_ct_whose_values_the_decoder_would_invert_is_refused(tmp_path):
    write_series(tilted(), tmp_path, PhotometricInterpretation="MONOCHROME1")
    with pytest.raises(InputError, match="inverted"):
        read_scan(tmp_path)


def test_a_huge_series_is_refused_from_its_headers(tmp_path):
    write_series(tilted(), tmp_path, Rows=30_000, Columns=30_000)
    with pytest.raises(InputError, match="limit"):
        read_scan(tmp_path)


def test_other_programs_files_are_read_or_refused_in_one_sentence():
    """pydicom comes with a hundred odd and damaged files, none of them a whole scan."""
    folder = Path(pydicom.__file__).parent / "data" / "test_files"
    series = read_scan(folder / "dicomdirtests" / "98892001" / "CT5N")
    assert series.voxels.shape == (5, 16, 16) and series.spacing[2] == pytest.approx(2.5)
    for path in sorted(folder.glob("*.dcm"))[::4]:
        with pytest.raises(InputError):
            read_scan(path)
