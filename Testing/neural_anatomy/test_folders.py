import json
from pathlib import Path

import numpy as np
import pytest

from neural_anatomy.errors import InputError
from neural_anatomy.files.folders import check_result_folder, result_folder


def write(folder, *names, text="first"):
    with result_folder(folder, {"note": text, "axis": np.arange(2)}) as staging:
        for name in names:
            (staging / name).write_text(text)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_second_result_replaces_the_first_and_nothing_else(tmp_path):
    write(tmp_path, "1.stl", "2.stl")
    (tmp_path / "3.stl").write_text("mine")
    write(tmp_path, "1.stl", text="second")
    found = contents(tmp_path)
    report = json.loads(found.pop("report.json"))
    assert found == {"1.stl": b"second", "3.stl": b"mine"}
    assert (report["version"], report["note"], report["axis"]) == (1, "second", [0, 1])


@pytest.mark.parametrize("name", ["1.stl", "2.stl", "report.json"])
def test_a_file_that_the_user_wrote_or_edited_is_never_replaced(tmp_path, name):
    write(tmp_path, "1.stl")
    (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=name):
        write(tmp_path, "1.stl", "2.stl", text="second")
    assert contents(tmp_path) == before


def test_a_failed_first_result_leaves_no_folder(tmp_path):
    with pytest.raises(OSError, match="full"), result_folder(tmp_path / "out", {}) as staging:
        (staging / "1.stl").write_text("half")
        raise OSError("full")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("stop_after", range(6))
def test_an_interruption_at_any_move_leaves_the_earlier_result(tmp_path, monkeypatch, stop_after):
    write(tmp_path, "1.stl", "2.stl")
    before, moves, rename = contents(tmp_path), iter(range(99)), Path.rename

    def interrupted(source, target):
        rename(source, target)
        if next(moves) == stop_after:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, "1.stl", "3.stl", text="second")
    assert contents(tmp_path) == before


def test_a_folder_that_cannot_be_made_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Cannot write"):
        check_result_folder(tmp_path / "file" / "out")


def test_a_full_disk_names_the_folder_and_keeps_the_earlier_result(tmp_path):
    with result_folder(tmp_path, {}) as new:
        (new / "a.stl").write_text("earlier")
    with (
        pytest.raises(OSError, match=f"Nothing was written to .*{tmp_path.name}: No space"),
        result_folder(tmp_path, {}) as new,
    ):
        (new / "a.stl").write_text("half")
        raise OSError(28, "No space left on device")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.stl", "report.json"]
    assert (tmp_path / "a.stl").read_text() == "earlier"
