import csv
import json

import numpy as np
import pydicom
import pytest

from neural_anatomy.files.volumes import read_volume, write_volume
from neural_unfolding import api
from neural_unfolding.command import main
from Testing.neural_anatomy.scanner import STUDY, rescanned, write_series

from .shapes import arches, line, made_fit, ramp_volume


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    """A ramp along z, as an image file and as a tilted, uneven series beside another."""
    folder, matrix = tmp_path_factory.mktemp("фото 1"), np.diag([4.0, 4, 4, 1])
    matrix[:3, 3] = -100
    voxels = np.broadcast_to(20 * np.arange(-25, 26, dtype=np.int16)[:, None, None], (51, 51, 51))
    write_volume(ramp := api.Volume(voxels, matrix), folder / "ct.nrrd")
    tilted = rescanned(ramp, (4, 4, 2), 15)
    write_series(tilted, folder / "dicom", 3, [*range(60), *range(60, len(tilted.voxels), 2)])
    write_series(tilted, folder / "dicom", 4, range(3), PatientID="Other")
    api.write_targets(arches(), folder / "curves.mrk.json")
    return folder


def test_a_cohort_reads_dicom_and_files_the_export_in_its_study(work):
    table = "case,volume,targets,series,dicom,pixel\n"
    table += (
        "a,dicom,curves.mrk.json,3,yes,\nb,dicom,curves.mrk.json\nc,ct.nrrd,curves.mrk.json,,no,2"
    )
    (work / "cases.csv").write_text(table)
    out = work / "out"
    assert main(["--cohort", str(work / "cases.csv"), "-o", str(out)]) == 2
    rows = list(csv.DictReader((out / "summary.csv").read_text("utf-8-sig").splitlines()))
    assert [row["status"] for row in rows] == ["passed", "error", "passed"]
    assert "interpolated" in rows[0]["messages"] and "--series" in rows[1]["messages"]
    image, positions = (read_volume(out / f"a/{name}.nrrd") for name in ("unfolded", "positions"))
    np.testing.assert_allclose(image.voxels, 5 * positions.voxels[..., 2], atol=1)
    exported = pydicom.dcmread(out / "a/unfolded.dcm")
    assert (exported.StudyInstanceUID, exported.PatientName) == (STUDY, "Müller^Zoë")
    assert json.loads((out / "c/report.json").read_bytes())["pixel_mm"] == 2
    assert not (out / "c/unfolded.dcm").exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("ct.nrrd curves.mrk.json --dicom", "not DICOM"),
        ("ct.nrrd curves.mrk.json --series 3", "no series"),
        ("dicom curves.mrk.json --series 3 --dicom dicom/IM4-0", "another patient"),
        ("--cohort cases.csv --dicom dicom", "one patient"),
    ],
)
def test_one_patients_file_never_serves_another(work, monkeypatch, capsys, words, cause):
    monkeypatch.chdir(work)
    assert main([*words.split(), "-o", "refused"]) == 2
    assert cause in capsys.readouterr().err and not (work / "refused").exists()


def test_curves_in_the_wrong_coordinate_system_get_a_hint():
    matrix = np.diag([4.0, 4, 4, 1])
    matrix[:3, 3] = 200, -100, -100
    volume = api.Volume(np.zeros((51, 51, 51)), matrix)
    swapped = [api.Target(t.name, np.add(t.points, (300, 0, 0)) * (-1, -1, 1)) for t in arches()]
    with pytest.raises(api.InputError, match="swapping RAS and LPS"):
        api.unfold(volume, swapped)
    with pytest.raises(api.InputError, match="from this scan"):
        api.unfold(volume, arches())


def test_a_swap_that_leaves_most_of_a_curve_inside_is_warned_of():
    matrix = np.diag([4.0, 4, 4, 1])
    matrix[:3, 3] = -160, -100, -100  # so x runs to 40
    volume = api.Volume(np.zeros((51, 51, 51)), matrix)

    def warnings(first, last):
        curve = line("curve", (first, 0, 0), (last, 0, 0))
        fit = made_fit(lambda d, r: (r, 0 * d, -d), [curve], [curve.points[:, [1, 0]]])
        return " ".join(api.apply_fit(fit, volume).warnings)

    assert "swapping RAS and LPS" in warnings(-10, 60)
    assert "outside the scan" in warnings(-60, 60) and "RAS" not in warnings(-60, 60)
    assert not warnings(-60, 10)


@pytest.mark.parametrize(
    ("voxels", "matrix", "cause"),
    [
        (np.full((9, 9, 9), np.nan), np.eye(4), "NaN"),
        (np.zeros((9, 9)), np.eye(4), "single slice"),
        (np.zeros((9, 9, 9, 2)), np.eye(4), "several values"),
        (np.zeros((9, 9, 9)), np.diag([1, 1, 0, 1]), "spacing"),
        (np.zeros((9, 9, 9)), np.eye(3), "spacing"),
    ],
)
def test_a_volume_in_memory_is_refused_as_its_file_would_be(voxels, matrix, cause):
    volume, curve = api.Volume(voxels, matrix), line("curve", (1, 4, 4), (7, 4, 4))
    fit = made_fit(lambda d, r: (r, 0 * d, -d), [curve], [curve.points[:, [1, 0]]])
    for call in (
        lambda: api.unfold(volume, [curve]),
        lambda: api.apply_fit(fit, volume),
        lambda: api.trace_clicks(volume, curve.points[[0, -1]]),
    ):
        with pytest.raises(api.InputError, match=cause):
            call()


def test_one_point_and_a_point_at_no_real_place_are_refused():
    with pytest.raises(api.InputError, match="too few points"):
        api.unfold(ramp_volume(), [api.Target("one", [(1, 2, 3)] * 2)])
    with pytest.raises(api.InputError, match="kilometre"):
        api.Markup("unset", "Fiducial", [(1e300, 0, 0)])


def test_idle_options_are_named_and_no_input_changes(work, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(work)
    inputs = [work / "ct.nrrd", work / "curves.mrk.json", *(work / "dicom").iterdir()]
    before = [path.read_bytes() for path in inputs]
    assert main(["ct.nrrd", "-o", str(tmp_path / "a"), "curves.mrk.json"]) == 0
    assert "no effect" not in capsys.readouterr().err
    words = ["ct.nrrd", "--fit", str(tmp_path / "a/fit.json"), "-o", str(tmp_path / "b")]
    other = ["--other", str(work / "dicom/IM3-0")]
    assert main([*words, *other, "--level=40", "--mask-label=7", "--smoothness=2"]) == 0
    said = capsys.readouterr()
    assert said.err.count("no effect") == 3 and "Other volume 1: The DICOM slices" in said.out
    assert before == [path.read_bytes() for path in inputs]
