"""What users stored with release 0.1.0 opens whole. Change the code, never the files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from neural_anatomy.errors import InputError
from neural_unfolding import api as unfolding
from skull_rearrange import api as skull
from skull_rearrange.files.stored import design_from_bytes, design_to_bytes
from Testing.released import contents

FOLDER = Path(__file__).parent / "0.1.0"
RECORDED = json.loads((FOLDER / "recorded.json").read_text())


def assert_holds(found, recorded, where=""):
    """Everything that was recorded is there. A later release may add settings."""
    if isinstance(recorded, dict):
        for key, value in recorded.items():
            assert_holds(found[key], value, f"{where}/{key}")
    elif isinstance(recorded, list):
        assert len(found) == len(recorded), where
        for index, value in enumerate(recorded):
            assert_holds(found[index], value, f"{where}/{index}")
    elif isinstance(recorded, float):
        assert found == pytest.approx(recorded, abs=1e-3), where
    else:
        assert found == recorded, where


@pytest.fixture(scope="module")
def fit():
    return unfolding.read_fit(FOLDER / "unfolding/fit.json")


@pytest.fixture(scope="module")
def design():
    return design_from_bytes((FOLDER / "design.zip").read_bytes())


def test_a_fit_opens_whole(fit):
    assert_holds(contents.of_fit(fit), RECORDED["fit"])


def test_a_design_opens_whole_and_is_whole_when_stored_again(design):
    for each in (design, design_from_bytes(design_to_bytes(design))):
        assert_holds(contents.of_design(each), RECORDED["design"])


def replace_result(tmp_path, tool, listed, write):
    """A later run knows the old report's files: it guards an edited one, and replaces the rest."""
    folder = shutil.copytree(FOLDER / tool, tmp_path / tool)
    earlier, kept = json.loads((folder / "report.json").read_text()), (folder / listed).read_bytes()
    (folder / "notes.txt").write_text("mine")
    (folder / listed).write_bytes(kept + b" ")
    with pytest.raises(InputError, match="edited"):
        write(folder)
    (folder / listed).write_bytes(kept)
    write(folder)
    later = json.loads((folder / "report.json").read_text())
    assert (folder / "notes.txt").read_text() == "mine"
    assert later.keys() >= earlier.keys() and later["files"].keys() >= earlier["files"].keys()
    return earlier, later


def test_an_unfolding_folder_is_made_again_from_its_fit(tmp_path, fit):
    scan = unfolding.Volume(np.zeros((41,) * 3), np.c_[10 * np.eye(4, 3), (-200, -200, -200, 1)])
    result = unfolding.apply_fit(fit, scan, unfolding.ReadoutSettings(pixel=2))
    earlier, later = replace_result(
        tmp_path, "unfolding", "fit.json", lambda folder: unfolding.write_result(result, folder)
    )
    for old, new in zip(earlier["targets"], later["targets"], strict=True):
        assert new["name"] == old["name"] and new.keys() >= old.keys()
    assert_holds(
        contents.of_fit(unfolding.read_fit(tmp_path / "unfolding/fit.json")), RECORDED["fit"]
    )


def test_an_implant_folder_is_made_again_from_its_design(tmp_path, design):
    earlier, later = replace_result(
        tmp_path, "implants", "missing-bone.nrrd", lambda to: skull.save(design, to, case_id="A-17")
    )
    for old, new in zip(earlier["implants"], later["implants"], strict=True):
        assert new.keys() >= old.keys()
        assert_holds(new, {key: old[key] for key in ("file", "side", "part_volume_mm3")})
