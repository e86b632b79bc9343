import json
from dataclasses import replace

import numpy as np
import pytest

from neural_anatomy.core.volume import Volume
from neural_anatomy.files.volumes import read_volume, write_volume
from skull_rearrange.api import design_implants
from skull_rearrange.command import main
from skull_rearrange.completion.weights import shipped_weights
from skull_rearrange.jobs.pipeline import Pipeline
from Testing.skull_rearrange.parts import shells


@pytest.fixture
def a_skull_file(a_design, tmp_path):
    write_volume(a_design.repair.bone, tmp_path / "Jane Doe.nrrd")
    return tmp_path / "Jane Doe.nrrd"


def repair_as(monkeypatch, repair):
    """The networks know human skulls only, so the sphere's repair stands in for theirs."""
    requests = []

    def repairing(_pipeline, request):
        requests.append(request)
        yield from ()
        return repair

    monkeypatch.setattr(Pipeline, "repair", repairing)
    return requests


def test_the_sample_gets_one_part_that_passes(tmp_path, capsys):
    assert main(["--sample", "-o", str(tmp_path)]) == 0
    (implant,) = json.loads((tmp_path / "report.json").read_text())["implants"]
    assert implant["part_volume_mm3"] == pytest.approx(implant["defect_volume_mm3"], rel=0.15)
    assert str(tmp_path / "preview.png") in capsys.readouterr().out


def test_flags_reach_the_part_and_the_input_is_not_named(a_design, a_skull_file, monkeypatch):
    repair_as(monkeypatch, a_design.repair)
    folder = a_skull_file.parent / "out"
    assert main([str(a_skull_file), "-o", str(folder), "--clearance-mm=2", "--case-id=A7"]) == 0
    text = (folder / "report.json").read_text()
    (implant,) = json.loads(text)["implants"]
    checks = {check["name"]: check["value"] for check in implant["checks"]}
    assert checks["clearance_mm"] == pytest.approx(2, abs=0.1)
    assert implant["file"] == "A7-implant-1.stl"
    assert "Jane" not in text


def test_a_failure_gives_status_3_and_its_reason(a_design, a_skull_file, monkeypatch, capsys):
    repair_as(monkeypatch, replace(a_design.repair, failures=("The top is cut off.",)))
    assert main([str(a_skull_file), "-o", str(a_skull_file.parent)]) == 3
    assert "FAILED: The top is cut off." in capsys.readouterr().err
    assert (a_skull_file.parent / "implant-1-FAILED.stl").exists()


def test_the_library_reads_a_file_and_reports_progress(a_design, a_skull_file, monkeypatch):
    repair_as(monkeypatch, a_design.repair)
    seen = []
    design = design_implants(a_skull_file, on_progress=lambda step: seen.append(step.fraction))
    assert design.implants[0].checks == a_design.implants[0].checks
    assert 0 < seen[0] < seen[-1] < 1


@pytest.mark.parametrize(
    "arguments",
    [[], ["absent.nrrd"], ["empty.nrrd"], ["empty.nrrd", "--sample"], ["--sample", "--refine=no"]],
)
def test_bad_input_gets_one_line_and_no_folder(tmp_path, monkeypatch, capsys, arguments):
    monkeypatch.chdir(tmp_path)
    write_volume(Volume(np.zeros((9, 9, 9), bool), np.eye(4)), "empty.nrrd")
    assert main([*arguments, "-o", "out"]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1
    assert not (tmp_path / "out").exists()


def test_small_gaps_are_listed_and_filled_by_number(a_skull_file, monkeypatch, capsys):
    def holes(points):
        return shells.cone(points, degrees=12) | shells.cone(points, np.array([-1, 0, 0]), 9)

    both = shells.repair(holes)
    nothing = both.missing_bone.with_voxels(np.zeros_like(both.missing_bone.voxels))
    repair_as(monkeypatch, replace(both, missing_bone=nothing, defects=(), small_gaps=both.defects))
    arguments = [str(a_skull_file), "-o", str(folder := a_skull_file.parent / "out")]
    assert main([*arguments, "--fill-gap", "1"]) == 0
    printed = capsys.readouterr().out
    assert "implant-1.stl: left" in printed
    assert "Small gap 2: right" in printed
    assert "Small gap 1" not in printed
    filled = read_volume(folder / "missing-bone.nrrd").voxels.sum() * nothing.voxel_mm3
    assert filled == pytest.approx(both.defects[0].volume_mm3, rel=0.05)
    assert main([*arguments, "--fill-gap", "3"]) == 2


def test_weights_and_template_reach_the_repair(a_design, a_skull_file, monkeypatch):
    requests = repair_as(monkeypatch, a_design.repair)
    weights, folder = a_skull_file.parent / "Doe.npz", a_skull_file.parent / "out"
    np.savez(weights, **{**shipped_weights(), "band_scale": np.array(7.0)})
    flags = ["--weights", str(weights), "--template", str(a_skull_file)]
    assert main([str(a_skull_file), "-o", str(folder), *flags]) == 0
    assert requests[0].weights["band_scale"] == 7
    np.testing.assert_array_equal(requests[0].template.voxels, a_design.repair.bone.voxels)
    assert "Doe" not in (folder / "report.json").read_text()


@pytest.mark.parametrize("flag", ["--weights", "--trim", "--ct", "--template"])
def test_a_wrong_file_for_an_option_is_named(a_skull_file, capsys, flag):
    np.savez(wrong := a_skull_file.parent / "wrong.npz", mean_skull=np.array([{}], object))
    assert main([str(a_skull_file), "-o", str(a_skull_file.parent / "o"), flag, str(wrong)]) == 2
    assert "wrong.npz" in capsys.readouterr().err


def test_a_trim_curve_in_ras_cuts_the_part(a_design, a_skull_file, monkeypatch):
    repair_as(monkeypatch, a_design.repair)
    points = [{"position": list(point * (-1, -1, 1))} for point in shells.circle(10)[::4]]
    markup = {"type": "ClosedCurve", "coordinateSystem": "RAS", "controlPoints": points}
    (curve := a_skull_file.parent / "trim.mrk.json").write_text(json.dumps({"markups": [markup]}))
    mesh = design_implants(a_skull_file, trims=[curve]).implants[0].part.mesh
    assert shells.from_line(mesh.vertices - shells.CENTRE).min() == pytest.approx(5.3, abs=0.3)
