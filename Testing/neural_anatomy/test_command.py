import signal
from dataclasses import dataclass

import pytest

from neural_anatomy.command import Parser, add_settings, run_command, run_with_bar, settings_from
from neural_anatomy.files.folders import result_folder
from neural_anatomy.progress import Progress
from neural_anatomy.settings import Settings, setting


@dataclass(frozen=True)
class Example(Settings):
    pixel_mm: float = setting(0.5, "size, to within 1%", limits=(0.1, 2))
    method: str = setting("fast", "how", choices=("fast", "paper"))
    mirror: bool = setting(True, "whether to mirror")


def run(*argv):
    parser, seen = Parser(prog="tool"), []
    add_settings(parser, Example)

    def action(arguments):
        seen.append(settings_from(arguments, Example))
        return 0

    return run_command(parser, action, argv), seen


def test_flags_become_settings():
    assert run() == (0, [Example()])
    assert run("--pixel-mm=1", "--method=paper", "--no-mirror")[1] == [Example(1, "paper", False)]


def test_a_flag_overrides_a_preset_even_with_the_default_value():
    add_settings(parser := Parser(), Example)
    preset = {"pixel_mm": 2, "mirror": False, "of_another_stage": 1}
    settings = settings_from(parser.parse_args(["--pixel-mm=0.5"]), Example, preset)
    assert settings == Example(0.5, mirror=False)


def test_help_gives_range_and_default(capsys):
    with pytest.raises(SystemExit):
        run("--help")
    assert "1% (0.1 to 2; default: 0.5)" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("flag", ["--pixel-mm=9", "--pixel-mm=nan", "--method=x", "--unknown"])
def test_a_bad_flag_gets_one_line_and_status_2(capsys, flag):
    assert run(flag) == (2, [])
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("tool: error: ")


def test_the_bar_returns_the_result_of_its_job():
    def job():
        yield Progress("Working", 0.5)
        return 7

    assert run_with_bar(job()) == 7


@pytest.mark.parametrize("line", ["a b c -o x", "a -o x b c", "-o x a b c", "-o x -- a b c"])
def test_files_may_stand_anywhere_among_the_options(line):
    parser = Parser()
    parser.add_argument("first", nargs="?")
    parser.add_argument("more", nargs="*")
    parser.add_argument("-o")
    assert vars(parser.parse_args(line.split())) == {"first": "a", "more": ["b", "c"], "o": "x"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_writing_leaves_no_folder(tmp_path, number):
    def action(_arguments):
        with result_folder(tmp_path / "out", {}) as new:
            (new / "part.stl").write_text("half")
            signal.raise_signal(number)

    usual = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}[number]
    earlier = signal.signal(number, usual)  # a background job starts with SIGINT ignored
    try:
        assert run_command(Parser(), action, []) == 130
        assert not any(tmp_path.iterdir()) and signal.getsignal(number) == usual
    finally:
        signal.signal(number, earlier)
