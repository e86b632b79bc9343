import json
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from neural_anatomy.errors import InputError, check_is_file, is_one_line
from neural_anatomy.files.folders import check_inputs_kept, check_result_folder, result_folder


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


class KilledError(BaseException):
    pass


def killed_write(folder, monkeypatch, moves):
    """Stop for good after some moves, with no chance to clean up."""
    left, rename = iter(range(moves)), Path.rename

    def dying(source, target):
        if next(left, None) is None:
            raise KilledError
        rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", dying)
        patch.setattr(shutil, "rmtree", lambda *_, **__: None)
        with suppress(KilledError):
            write(folder, "1.stl", "3.stl", text="second")


@pytest.mark.parametrize("moves", range(7))
@pytest.mark.parametrize("has_earlier", [True, False])
def test_the_next_run_recovers_from_a_kill_at_any_move(tmp_path, monkeypatch, moves, has_earlier):
    (tmp_path / "mine.txt").write_text("mine")
    if has_earlier:
        write(tmp_path, "1.stl", "2.stl")
    before = contents(tmp_path)
    killed_write(tmp_path, monkeypatch, moves)
    assert list(tmp_path.glob(".unfinished-*"))
    check_result_folder(tmp_path)
    if moves < (6 if has_earlier else 3):
        assert contents(tmp_path) == before
    else:
        assert contents(tmp_path).keys() == {"mine.txt", "1.stl", "3.stl", "report.json"}
    write(tmp_path, "3.stl", text="third")
    assert contents(tmp_path).keys() == {"mine.txt", "3.stl", "report.json"}


def test_a_running_write_is_left_alone_and_is_not_private(tmp_path):
    (tmp_path / "plain").mkdir()
    with result_folder(tmp_path, {"name": "\udce4"}) as new:
        (new / "1.stl").write_text("running")
        check_result_folder(tmp_path)
        assert new.parent.stat().st_mode == (tmp_path / "plain").stat().st_mode
    assert (tmp_path / "1.stl").read_text() == "running"


@pytest.mark.parametrize("name", ["1.stl", "2.stl", "report.json"])
def test_a_dangling_link_is_not_overwritten(tmp_path, name):
    write(tmp_path, "1.stl")
    (tmp_path / name).unlink(missing_ok=True)
    (tmp_path / name).symlink_to("on-another-disk")
    with pytest.raises(InputError, match=name):
        write(tmp_path, "1.stl", "2.stl")
    assert (tmp_path / name).is_symlink()


def test_a_loop_of_links_gets_one_sentence(tmp_path):
    (loop := tmp_path / "loop").symlink_to("loop")
    check_inputs_kept([loop], tmp_path)
    for check in (check_is_file, check_result_folder):
        with pytest.raises(InputError, match="symbolic links"):
            check(loop)


def test_a_name_in_any_script_is_one_line():
    assert is_one_line("بیمار\u200cش 12") and is_one_line("山田\u3000太郎")
    assert not any(map(is_one_line, ["a\nb", "a\u2028b", "a\udce4", "a\u202eb"]))
