from dataclasses import dataclass

import pytest

from neural_anatomy.command import Parser, add_settings, run_command, run_with_bar, settings_from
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
