import json
from dataclasses import replace

import numpy as np
import pytest

from neural_anatomy.core.volume import Volume
from neural_anatomy.files.volumes import write_volume
from skull_rearrange.api import design_implants
from skull_rearrange.command import main
from skull_rearrange.jobs import pipeline


@pytest.fixture
def a_skull_file(a_design, tmp_path):
    write_volume(a_design.repair.bone, tmp_path / "Jane Doe.nrrd")
    return tmp_path / "Jane Doe.nrrd"


def repair_as(monkeypatch, repair):
    """The networks know human skulls only, so the sphere's repair stands in for theirs."""

    def repair_skull(*_):
        yield from ()
        return repair

    monkeypatch.setattr(pipeline, "repair_skull", repair_skull)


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
