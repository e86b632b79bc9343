"""From segments to every export, through the command."""

import json
import shutil
import subprocess

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from PIL import Image
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from neural_anatomy.core.polylines import step_lengths
from neural_anatomy.files.volumes import read_volume, write_volume
from neural_unfolding import api
from neural_unfolding.command import main
from neural_unfolding.files.markups import write_markups
from neural_unfolding.files.picture import BRIDGE, NAME
from Testing.neural_anatomy.scanner import write_frames, write_series

from .shapes import RAMP, line, made_fit, ramp_volume
from .tubes import arc, distances, paint, scan_of

PATIENT, STUDY = "Müller^Zoë", "1.2.826.0.1.3680043.8.498.1"


def save_source(folder, volume, study=STUDY):
    """The volume as a series, and one of its files."""
    ct = volume.with_voxels(volume.voxels.astype(np.int16))
    identity = {"PatientName": PATIENT, "PatientID": "ID-4711", "StudyInstanceUID": study}
    return write_series(ct, folder, SpecificCharacterSet="ISO_IR 100", **identity)[0]


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """Two ribs, the upper one broken, unfolded from their labels with every export."""
    folder = tmp_path_factory.mktemp("filing")
    up = np.array([0, 0, 14])
    ribs = [(arc(30, 20, 80) + up, 2.5), (arc(30, 100, 160) + up, 2.5), (arc(30, 20, 160), 2.5, 2)]
    labels = paint(*ribs, spacing=(1, 1, 1))
    write_volume(labels, folder / "labels.nrrd")
    write_volume(scan_of(labels, (-60, 700, 700)), folder / "ct.nrrd")
    write_volume(ramp_volume(), folder / "pet.nrrd")
    write_markups([api.Markup("spot", "Fiducial", [(0, 33, 2)])], folder / "spot.mrk.json")
    save_source(folder / "source", api.read_scan(folder / "ct.nrrd"))
    options = "--preset ribs --level 400 --window 1200 --stack 2 --mesh --dicom source "
    options += "--other pet.nrrd --overlay labels.nrrd --markups spot.mrk.json"
    assert run(folder, f"ct.nrrd labels.nrrd -o out {options}") == 0
    return folder


def run(folder, words):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return main(words.split())


def report(folder):
    return json.loads((folder / "report.json").read_text(encoding="utf-8"))


def test_the_picture_has_names_segments_and_a_dashed_bridge(work):
    pixels = np.array(Image.open(work / "out/flat.png"))[:-130]
    assert all((pixels == colour).all(-1).any() for colour in (NAME, BRIDGE))
    assert np.ptp(pixels, axis=-1).astype(bool).mean() > 0.1
    assert report(work / "out")["notes"] == ["Bridged across a gap, and dashed there: Label 1."]
    curves = api.read_targets(work / "out/curves.mrk.json")
    assert [curve.bridged.any() for curve in curves] == [True, False]


def test_the_stack_the_other_volume_and_the_mesh_agree_with_the_sheet(work):
    flat, stack, other, positions, outside = (
        read_volume(work / f"out/{name}.nrrd")
        for name in ("unfolded", "stack", "other1", "positions", "outside")
    )
    inside = outside.voxels[0] == 0
    assert stack.to_lps(np.array([0, 0, 2])) == pytest.approx(0)
    assert np.abs(stack.voxels[2] - flat.voxels[0])[inside].max() < 0.1
    assert np.abs(other.voxels - positions.voxels @ RAMP).max() < 0.01
    reader = vtkXMLPolyDataReader()
    reader.SetFileName(str(work / "out/sheet.vtp"))
    reader.Update()
    points = vtk_to_numpy(reader.GetOutput().GetPoints().GetData())
    assert np.array_equal(points, positions.voxels.reshape(-1, 3))
    assert reader.GetOutput().GetNumberOfPolys() == 2 * np.prod(np.array(inside.shape) - 1)


def test_markups_go_to_the_sheet_and_come_back(work):
    (entry,) = report(work / "out")["markups"]
    assert entry["flat"][0][2] == pytest.approx(3, abs=0.4)
    again = "ct.nrrd --fit out/fit.json --flat-markups out/markups-on-sheet.mrk.json -o"
    assert run(work, f"{again} back") == 0
    (spot,) = api.read_markups(work / "back/markups-in-patient.mrk.json")
    assert spot.points[0] == pytest.approx((0, 33, 2), abs=0.01)
    assert run(work, f"{again} shifted --margin 12") == 2
    assert run(work, f"{again} out") == 2


def test_clicks_are_traced_and_a_flag_overrides_the_preset(work):
    write_markups([api.Markup("rib", "Fiducial", arc(30, 20, 160)[[0, -1]])], work / "a.mrk.json")
    assert run(work, "ct.nrrd --trace a.mrk.json -o traced --slab 2 --preset cerebral") == 0
    assert distances(api.read_targets(work / "traced/curves.mrk.json"), [arc(30)]).max() < 1
    settings = report(work / "traced")["settings"]
    assert (settings["slab"], settings["view"], settings["window"]) == (2, "feet", 700)


def test_dicom_has_the_values_window_and_study_and_no_geometry(work):
    image, stack = pydicom.dcmread(work / "out/unfolded.dcm"), read_volume(work / "out/stack.nrrd")
    assert (image.PatientName, image.StudyInstanceUID) == (PATIENT, STUDY)
    assert (image.WindowCenter, image.WindowWidth, image.RescaleType) == (400, 1200, "HU")
    assert image.PatientOrientation == ["L", "F"]
    for keyword in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"):
        assert keyword not in image
    again = sitk.GetArrayFromImage(sitk.ReadImage(str(work / "out/unfolded.dcm")))
    count, rows, columns = stack.voxels.shape
    zoom = -(-512 // columns)
    left = (image.Columns - zoom * columns) // 2
    values = again[:, 30 : 30 + zoom * rows : zoom, left : left + zoom * columns : zoom]
    tissue = stack.voxels > stack.voxels.min()
    assert len(again) == count == 5
    assert np.mean(np.abs(values - stack.voxels)[tissue] <= 0.5) > 0.98  # the rest is ink
    assert (again[:, 30 + zoom * rows + 60 :] == 1000).any((1, 2)).all()


def test_dicom_passes_dciodvfy(work):
    if not shutil.which("dciodvfy"):
        pytest.skip("needs dciodvfy, from dicom3tools")
    assert run(work, "ct.nrrd --fit out/fit.json -o one --slab 4 --dicom source") == 0
    for folder in ("out", "one"):
        check = subprocess.run(["dciodvfy", work / folder / "unfolded.dcm"], capture_output=True)
        assert b"MultiframeGrayscaleWordSCImage" in check.stderr
        assert b"Error" not in check.stderr, check.stderr


def test_only_the_dicom_file_names_the_patient(work):
    for secret in (b"ID-4711", PATIENT.encode(), STUDY.encode()):
        holders = [path.name for path in (work / "out").iterdir() if secret in path.read_bytes()]
        assert holders == ["unfolded.dcm"]


def test_a_missed_curve_is_burnt_into_the_dicom(tmp_path):
    curve, volume = line("curve", (-20, 0, 0), (20, 0, 0)), ramp_volume()
    source = api.read_dicom_source(save_source(tmp_path / "source", volume))
    volume = api.Scan(volume.voxels, volume.ijk_to_lps, dicom=tuple(source))
    exports = api.Filing(dicom_source=source)

    def ink(miss):
        fit = made_fit(lambda d, r: (r, miss + 0 * d, -d), [curve], [curve.points[:, [1, 0]]])
        window = api.ExportSettings(window=2000)
        api.write_result(
            api.apply_fit(fit, volume), tmp_path / "out", window, api.Reading(volume), exports
        )
        pixels = pydicom.dcmread(tmp_path / "out/unfolded.dcm").pixel_array
        return (pixels[40:220, 40:-40] == pixels.max()).sum()

    assert ink(0) == 0
    assert ink(3) > 500


def test_a_source_of_another_scan_or_of_two_studies_is_refused(work, tmp_path, capsys):
    ct = api.read_scan(work / "ct.nrrd")
    other = save_source(tmp_path / "other", ct.with_voxels(ct.voxels[:, ::-1]), STUDY + "1")
    assert run(work, f"ct.nrrd --fit out/fit.json -o other --dicom {other}") == 2
    assert "another patient's" in capsys.readouterr().err and not (work / "other").exists()
    save_source(tmp_path / "own", ct)
    with pytest.raises(api.InputError, match="several studies"):
        api.read_dicom_source(tmp_path)


def test_a_source_with_many_frames_must_cover_the_targets_too(work, tmp_path, capsys):
    ct = api.read_scan(work / "ct.nrrd")
    for name, shift, status in (("near", 0, 0), ("far", 500, 2)):
        matrix = ct.ijk_to_lps.copy()
        matrix[2, 3] += shift
        write_frames(api.Volume(ct.voxels, matrix), source := tmp_path / f"{name}.dcm")
        assert (
            run(work, f"ct.nrrd --fit out/fit.json -o {tmp_path / name} --dicom {source}") == status
        )
    assert "does not cover" in capsys.readouterr().err


def test_a_displaced_fracture_in_a_real_rib_is_shown_found_and_measured(shared):
    folder = shared / "data/unfolding/ribs-01"
    ct, labels = (
        api.read_scan(folder / "volume.nii.gz"),
        api.read_segmentation(folder / "labels.nii.gz"),
    )
    (whole,) = api.find_centerlines(labels, ["Left rib 7"]).targets
    middle, voxels = len(whole.points) // 2, labels.layers[0].voxels
    site, along = whole.points[middle], np.subtract(*whole.points[[middle + 1, middle]])
    kji = np.argwhere(voxels == 98)
    past = (ct.to_lps(kji[:, ::-1]) - site) @ along / np.linalg.norm(along)
    drop = np.rint(ct.to_ijk(site - (0, 0, 5)) - ct.to_ijk(site))[::-1].astype(int)
    for array, empty in ((ct.voxels, 40), (voxels, 0)):
        piece = array[tuple(kji[past > 1.5].T)]
        array[tuple(kji[past > -1.5].T)] = empty
        array[tuple((kji[past > 1.5] + drop).T)] = piece

    result = api.unfold(ct, api.find_centerlines(labels).targets)
    (trace,) = (trace for trace in result.review.traces if trace.bridged.any())
    assert (trace.target.name, len(result.fit.targets), result.broken) == ("Left rib 7", 24, [])
    mapping, raster = api.flat_map(result), result.image.raster
    flat = np.c_[(trace.uv - raster.origin)[:, ::-1], np.zeros(len(trace.uv))]
    click = flat[trace.bridged].mean(0)
    assert np.linalg.norm(mapping.to_patient(click) - (site - (0, 0, 2.5))) < 1
    length = mapping.measure(api.Markup("rib", "Curve", flat[::-1][::4]))["length_mm"]
    assert length == pytest.approx(step_lengths(trace.points).sum(), rel=0.02)

    along /= np.linalg.norm(along)
    ends = trace.points[np.flatnonzero(trace.bridged)[[0, -1]] + (-1, 1)]
    assert np.linalg.norm(np.cross(ends - (site, site - (0, 0, 5)), along), axis=1).max() < 1
    axis = whole.points[middle + np.array([-6, -2, 2])] - np.outer((0, 0, 1), (0, 0, 5))
    before, after = np.diff(mapping.to_flat(axis)[0] * (1, 1, 0), axis=0)
    step = np.linalg.norm(np.cross(before, after)) / np.linalg.norm(before)
    assert step == pytest.approx(np.linalg.norm(np.cross((0, 0, 5), along)), abs=0.5)
