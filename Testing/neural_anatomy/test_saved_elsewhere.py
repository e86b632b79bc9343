"""Files as other programs and archives save them give their right value, or their true cause."""

import gzip
import shutil
import struct

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from neural_anatomy.core.hounsfield import check_hounsfield, shift_notes
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.files.nifti import check_as_loaded
from neural_anatomy.files.segmentations import read_segmentation, stored_names
from neural_anatomy.files.volumes import read_scan
from Testing.neural_anatomy.nifti_files import write_nifti
from Testing.neural_anatomy.scanner import write_series
from Testing.neural_anatomy.test_series import assert_same_patient, tilted

VOXELS = np.arange(60, dtype=np.int16).reshape(3, 4, 5)


def sform(steps=(-1, -1, 1), shift=0):
    return np.c_[np.diag(steps), [shift, 0, 0]].ravel()


def test_a_nifti_gives_its_own_voxels_whatever_lies_beside_it(tmp_path):
    packed = write_nifti(tmp_path / "a.nii.gz", VOXELS)
    plain = write_nifti(tmp_path / "a.nii", VOXELS[:, :, ::-1])
    np.testing.assert_array_equal(read_scan(packed).voxels, VOXELS)
    np.testing.assert_array_equal(read_scan(plain).voxels, VOXELS[:, :, ::-1])
    with pytest.raises(InputError, match=r"a\.nii beside it"):
        check_as_loaded(packed)


@pytest.mark.parametrize(
    ("name", "packed"),
    [("a.nii.gz", False), ("a.nii", True), ("a.nii (1).gz", True), ("a.NII.gz", True)],
)
def test_a_nifti_is_read_under_any_name(tmp_path, name, packed):
    found = read_scan(write_nifti(tmp_path / name, VOXELS, packed=packed))
    np.testing.assert_array_equal(found.voxels, VOXELS)


@pytest.mark.parametrize("code", [1, 2])
@pytest.mark.parametrize(
    ("qform", "fields", "cause"),
    [
        (1, {"sform": sform((1, -1, 1))}, "left and right"),
        (1, {"sform": sform((1, 1, 1))}, "left and right"),
        (1, {"sform": sform((-1, -1, 2))}, "voxel size"),
        (0, {"pixdim": (1, 1, 2)}, "voxel size"),
        (1, {"units": [1]}, "metres"),
    ],
)
def test_a_header_that_contradicts_its_side_or_size_is_refused(
    tmp_path, code, qform, fields, cause
):
    path = write_nifti(tmp_path / "a.nii", VOXELS, codes=(qform, code), **fields)
    for check in (read_scan, check_as_loaded):
        with pytest.raises(InputError, match=cause):
            check(path)


def test_a_negative_pixdim_never_mirrors_the_image(tmp_path):
    path = write_nifti(tmp_path / "a.nii", VOXELS, pixdim=(-1, 1, 1))
    try:
        np.testing.assert_allclose(read_scan(path).ijk_to_lps, np.eye(4))
    except InputError as error:
        assert "left and right" in str(error)


def test_a_header_that_contradicts_only_its_place_gets_a_note(tmp_path):
    path = write_nifti(tmp_path / "a.nii", VOXELS, codes=(1, 1), sform=sform(shift=7))
    assert "by 7 mm" in read_scan(path).notes[0]


def test_labels_keep_the_names_that_their_file_carries(tmp_path):
    names = {0: "background", 1: "Milz & Leber", 2: "rib_left_7", 9: "absent"}
    path = write_nifti(tmp_path / "a.nii.gz", VOXELS // 15, names)
    assert stored_names(path) == names
    found = [segment.name for segment in read_segmentation(path).segments]
    assert found == ["Milz & Leber", "rib_left_7", "Label 3"]


def test_labels_stored_as_scaled_numbers_are_whole_again(tmp_path):
    slope = 116 / 65535
    stored = (np.rint(VOXELS // 20 * 57 / slope) - 32768).astype(np.int16)
    path = write_nifti(tmp_path / "a.nii.gz", stored, scale=(slope, 32768 * slope))
    np.testing.assert_array_equal(read_segmentation(path).layers[0].voxels, VOXELS // 20 * 57)


def test_a_folder_of_masks_is_one_segmentation(tmp_path):
    for number in (10, 2):
        write_nifti(tmp_path / f"rib_{number}.nii.gz", (number == VOXELS).astype(np.uint8))
    (tmp_path / "._rib_2.nii.gz").write_bytes(b"\0\5\x16\7")
    (tmp_path / "statistics.json").write_text("{}")
    assert [s.name for s in read_segmentation(tmp_path).segments] == ["rib_2", "rib_10"]


def test_a_zipped_series_with_repeats_and_other_files_is_read(tmp_path):
    files = write_series(tilted(), folder := tmp_path / "export")
    write_series(tilted(), folder / "again", kept=range(3, 9))  # with new UIDs
    (folder / "copy").write_bytes(files[0].read_bytes()[:-100])
    (other,) = write_series(tilted(), folder / "other", 8, kept=[0])
    other.write_bytes(other.read_bytes()[: other.read_bytes().index(b"\xe0\x7f\x10\0")])
    (folder / "viewer.bin").write_bytes(b"\x08\0\5\0CS\x7f\0" + bytes(range(9)))
    assert_same_patient(read_scan(folder), tilted())
    archive = shutil.make_archive(folder, "zip", folder)
    assert_same_patient(read_scan(archive), tilted())
    with pytest.raises(InputError, match=r"export\.zip holds no DICOM series '9'"):
        read_scan(archive, "9")
    (tmp_path / "cut.zip").write_bytes((tmp_path / "export.zip").read_bytes()[:-99])
    with pytest.raises(InputError, match="incomplete zip"):
        read_scan(tmp_path / "cut.zip")


@pytest.mark.parametrize("form", ["implicit", "explicit", "with meta"])
def test_a_series_without_preambles_is_read(tmp_path, form):
    for file in (files := write_series(tilted(), tmp_path)):
        if form == "with meta":
            file.write_bytes(file.read_bytes()[132:])
        else:
            bare = pydicom.Dataset(pydicom.dcmread(file))
            pydicom.dcmwrite(file, bare, implicit_vr=form == "implicit", little_endian=True)
    assert b"DICM" not in files[0].read_bytes()[:200]
    for path in (tmp_path, files[0]):
        assert_same_patient(read_scan(path), tilted())


@pytest.mark.parametrize(("bits", "signed"), [(12, 0), (12, 1), (16, 1)])
def test_plain_slices_are_read_as_gdcm_reads_them(tmp_path, bits, signed):
    stored = {"BitsStored": bits, "HighBit": bits - 1, "PixelRepresentation": signed}
    files = write_series(tilted(), tmp_path, **stored)
    expected = np.concatenate([sitk.GetArrayFromImage(sitk.ReadImage(file)) for file in files])
    np.testing.assert_array_equal(read_scan(tmp_path).voxels, expected)


def test_a_series_knows_its_thickest_slices(tmp_path):
    volume = Volume(np.zeros((21, 4, 4), np.int16), np.eye(4))
    write_series(volume, tmp_path / "mixed", kept=[*range(8), *range(8, 21, 4)])
    write_series(volume, tmp_path / "overlapping", SliceThickness=5)
    for name, thickest in (("mixed", 4), ("overlapping", 5)):
        found = read_scan(tmp_path / name)
        assert (found.spacing[2], found.slice_mm) == (1, thickest)


@pytest.mark.parametrize(
    ("kind", "way"), [("SEG", "QuantitativeReporting"), ("RTSTRUCT", "SlicerRT")]
)
def test_dicom_contours_are_named_with_the_way_to_convert_them(tmp_path, kind, way):
    (file,) = write_series(tilted(), tmp_path, kept=[0], Modality=kind)
    for read in (read_scan, read_segmentation):
        for path in (file, tmp_path):
            with pytest.raises(InputError, match=f"{kind}.*{way}"):
                read(path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (
            "a.nii.gz",
            gzip.compress(struct.pack("<i8s", 540, b"n+2\0\r\n\x1a\n") + bytes(600)),
            "NIfTI-2",
        ),
        ("a.tar.gz", gzip.compress(bytes(257) + b"ustar" + bytes(600)), "unpack"),
        ("a.mrb", b"PK\3\4" + bytes(600), "Slicer scene"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_sound_file_that_is_not_read_is_not_called_damaged(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause) as raised:
        read_scan(tmp_path / name)
    assert "is damaged" not in str(raised.value)


def head_ct():
    radius = np.linalg.norm(np.indices((40, 40, 40)) - 19.5, axis=0)
    hu = np.interp(radius, [14, 15.5, 17, 18, 19], [30, 1200, 40, 30, -1000])
    return hu + np.random.default_rng(0).normal(0, 10, hu.shape)


def padded(values, padding):
    return np.where(np.indices(values.shape)[1] < 3, padding, values)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda hu: (hu + 1024).clip(0).astype(np.uint16), "1024 too high"),
        (lambda hu: padded(hu + 1024, -2000), "1024 too high"),
        (lambda hu: hu - 1024, "1024 too low"),
        (lambda hu: (hu - hu.min()) / np.ptp(hu), "scaled"),
        (lambda hu: (hu - hu.mean()) / hu.std(), "scaled"),
        (lambda hu: hu * 10, "scaled"),
    ],
)
def test_a_ct_that_is_shifted_or_scaled_is_told_so(change, cause):
    scan = Volume(change(head_ct()), np.eye(4))
    with pytest.raises(InputError, match=cause):
        check_hounsfield(scan, "the image")
    assert len(shift_notes(scan)) == (cause != "scaled")


def test_a_true_ct_or_mask_is_not():
    hu = head_ct()
    soft_mask = (hu / 600).clip(0.1, 1) * (hu > 100)
    for voxels in (hu, padded(hu, -3024), hu.clip(-200, 1500), hu > 200, soft_mask):
        check_hounsfield(scan := Volume(voxels, np.eye(4)), "the image")
        assert shift_notes(scan) == ()
