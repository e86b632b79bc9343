"""Which stages run again, and what a design says of where it came from."""

import json
from dataclasses import replace

import numpy as np
import pytest

from neural_anatomy.core.provenance import RELEASE
from neural_anatomy.files.volumes import write_volume
from neural_anatomy.progress import drain
from skull_rearrange.api import design_implants, reshape, save
from skull_rearrange.bone import find_bone
from skull_rearrange.command import main
from skull_rearrange.completion import complete, refine
from skull_rearrange.completion.weights import shipped_weights
from skull_rearrange.files.requests import read_request
from skull_rearrange.files.stored import design_from_bytes, design_to_bytes
from skull_rearrange.jobs.pipeline import Pipeline
from skull_rearrange.part_settings import ShapeSettings
from skull_rearrange.settings import BoneSettings, CompleteSettings, RefineSettings
from Testing.skull_rearrange.parts import shells


@pytest.fixture(scope="module")
def repair():
    return shells.repair(lambda points: shells.cone(points, degrees=15))


@pytest.fixture
def runs(repair, monkeypatch):
    """The stages that have run. The networks know no sphere, so its repair stands in for theirs."""
    names = []

    def stage(name):
        def run(*_inputs):
            names.append(name)
            yield from ()
            return repair

        return run

    monkeypatch.setattr(find_bone, "find_bone", stage("bone"))
    monkeypatch.setattr(complete, "complete_skull", stage("complete"))
    monkeypatch.setattr(refine, "refine_skull", stage("refine"))
    return names


def test_a_stage_runs_again_only_when_its_input_has_changed(repair, runs):
    skull, pipeline = repair.bone, Pipeline()
    first = drain(pipeline.run(read_request([], skull=skull)))
    moved = replace(skull, ijk_to_lps=skull.ijk_to_lps + np.eye(4, k=3))
    for settings, inputs, expected in (
        ([ShapeSettings(clearance_mm=1.0)], {"skull": skull.with_voxels(skull.voxels.copy())}, []),
        ([RefineSettings("spline")], {"skull": skull}, ["refine"]),
        ([], {"skull": skull, "template": skull}, ["refine"]),
        ([], {"skull": moved}, ["bone", "complete", "refine"]),
        ([BoneSettings(300)], {"skull": moved}, ["bone", "complete", "refine"]),
        ([CompleteSettings("cpu")], {"skull": moved}, ["bone", "complete", "refine"]),
    ):
        runs.clear()
        drain(pipeline.run(read_request(settings, **inputs), first))
        assert runs == expected


def test_the_librarys_report_is_the_commands(repair, runs, tmp_path):
    write_volume(repair.bone, skull := tmp_path / "skull.nrrd")
    np.savez(weights := tmp_path / "own.npz", **shipped_weights())
    flags = ["--refine=spline", f"--weights={weights}", f"--output={tmp_path / 'command'}"]
    assert main([str(skull), *flags]) == 0
    design = design_implants(skull, refine=RefineSettings("spline"), weights=weights)
    save(design, tmp_path / "library")
    command, library = (
        json.loads((tmp_path / name / "report.json").read_text()) for name in ("command", "library")
    )
    assert (library["settings"]["refine"], library["settings"]["weights"]) == (
        "spline",
        "the user's",
    )
    assert library["provenance"]["inputs"].keys() == {"skull", "weights"}
    for key in command.keys() - {"seconds", "files"}:
        assert library[key] == command[key], key


def test_provenance_outlasts_storing_and_reshaping_and_gains_the_edits(repair, runs, tmp_path):
    first = design_implants(repair.bone, refine=RefineSettings("hash"), trims=[shells.circle(4)])
    opened = design_from_bytes(design_to_bytes(first))
    edited = reshape(opened, missing_bone=repair.missing_bone, trims=[])
    report = save(reshape(edited, shape=ShapeSettings(clearance_mm=0.8)), tmp_path)
    assert runs == ["bone", "complete", "refine"]
    assert (report["settings"]["refine"], report["settings"]["clearance_mm"]) == ("hash", 0.8)
    assert report["provenance"] == {
        "release": RELEASE,
        "inputs": {"skull": first.provenance.summary()["inputs"]["skull"]},
        "edits": ["The missing bone was corrected."],
    }
