"""Cohorts in real worker processes. A case's name says what it does."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from neural_anatomy import workers
from neural_anatomy.cohort_command import Outcome, add_cohort, run_cases
from neural_anatomy.command import Parser, run_command
from neural_anatomy.errors import InputError
from neural_anatomy.files.folders import result_folder


def wait_for(*paths):
    deadline = time.monotonic() + 60
    while not all(path.exists() for path in paths):
        assert time.monotonic() < deadline, paths
        time.sleep(0.01)


def one(arguments, name):
    beside = arguments.output.parents[1]
    is_first_try = not (beside / name).exists()
    print("Running", name)
    with result_folder(arguments.output, {}) as new:
        (new / "result").write_text(name)
        (beside / name).write_text(f"{os.getpid()} {os.environ.get('OMP_NUM_THREADS')}")
        if name == "bad":
            raise InputError("It is bad.")
        if name == "crash" or (name == "squeezed" and is_first_try):
            os._exit(9)
        if name == "hungry" and is_first_try:
            raise MemoryError
        if name in ("left", "right"):
            wait_for(beside / "left", beside / "right")
        if name.startswith("endless"):
            wait_for(beside / "never")
        if name == "slow":
            time.sleep(0.3)
        if name == "reader":
            arguments.scan.read_text()
    return Outcome(name != "torn", [name], {"length": len(name)})


def main(words):
    parser = Parser(prog="tool")
    parser.add_argument("scan", nargs="?", type=Path)
    parser.add_argument("-o", "--output", type=Path)
    parser.add_argument("--sample", action="store_true")
    add_cohort(parser, "scan")
    return run_command(parser, lambda shared: run_cases(parser, shared, one), words)


def cohort(folder, names, jobs, scan="s"):
    folder.mkdir(exist_ok=True)
    (folder / "cases.csv").write_text("case,scan\n" + "".join(f"{n},{scan}\n" for n in names))
    return ["--cohort", str(folder / "cases.csv"), "-o", str(folder / "out"), f"--jobs={jobs}"]


def rows(folder):
    cases = json.loads((folder / "out" / "report.json").read_text())["cases"]
    return [row | {"seconds": 0} for row in cases]


def test_workers_give_the_summary_and_the_lines_of_a_run_in_series(tmp_path, capsys):
    names = ["slow", "bad", "torn", "a"]
    assert main(cohort(tmp_path / "series", names, 1)) == 2
    capsys.readouterr()
    assert main(cohort(tmp_path / "pool", names, 2)) == 2
    assert rows(tmp_path / "pool") == rows(tmp_path / "series")
    printed = capsys.readouterr()
    assert all(f"of 4: {name}\nRunning {name}\n" in printed.out for name in names)
    assert printed.err == "tool: error: It is bad.\n"


def test_cases_run_side_by_side_and_share_the_cores(tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(workers, "usable_cores", lambda: 7)
    names = ["left", "right", "a", "b"]
    assert main(cohort(tmp_path, names, 2)) == 0
    processes, threads = zip(*((tmp_path / n).read_text().split() for n in names), strict=True)
    assert len(set(processes)) == 2 and set(threads) == {"3"}


def test_a_crash_loses_no_other_case_and_a_case_short_of_memory_runs_again_alone(tmp_path):
    assert main(cohort(tmp_path, ["crash", "squeezed", "hungry", "a"], 2)) == 2
    assert [row["status"] for row in rows(tmp_path)] == ["error", "passed", "passed", "passed"]
    assert "status 9" in rows(tmp_path)[0]["messages"]
    assert not list(tmp_path.glob("out/crash/*")) and not list(tmp_path.rglob(".unfinished*"))


def test_a_case_that_reads_anothers_result_waits_for_it(tmp_path):
    assert main(cohort(tmp_path, ["slow", "reader"], 2, "out/slow/result")) == 0
    assert (tmp_path / "slow").read_text() == (tmp_path / "reader").read_text()


@pytest.mark.skipif(sys.platform == "win32", reason="it has no process groups")
@pytest.mark.parametrize(("name", "is_to_group"), [("SIGINT", True), ("SIGTERM", False)])
def test_an_interruption_stops_the_workers_and_leaves_only_whole_results(
    tmp_path, name, is_to_group
):
    # A shell's background job, as this run may be, hands down an ignored SIGINT.
    script = "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler); "
    script += f"from {__name__} import main; sys.exit(main(sys.argv[1:]))"
    words = [sys.executable, "-c", script, *cohort(tmp_path, ["a", "endless1", "endless2", "b"], 2)]
    with subprocess.Popen(
        words, cwd=Path(__file__).parents[2], stderr=subprocess.PIPE, start_new_session=True
    ) as process:
        wait_for(tmp_path / "endless1", tmp_path / "endless2")
        (os.killpg if is_to_group else os.kill)(process.pid, getattr(signal, name))
        assert process.communicate()[1] == b"tool: interrupted.\n"  # and no worker holds the pipe
    assert process.returncode == 130
    assert [row["status"] for row in rows(tmp_path)] == ["passed", *["not run"] * 3]
    assert {path.name for path in tmp_path.glob("out/*")} == {"a", "report.json", "summary.csv"}


@pytest.mark.parametrize(("cores", "gb", "count"), [(8, 64, 8), (8, 16, 4), (8, 2, 1)])
def test_there_are_as_many_workers_as_the_cores_and_the_memory_allow(monkeypatch, cores, gb, count):
    assert workers.memory_bytes() > 10**9
    monkeypatch.setattr(workers, "usable_cores", lambda: cores)
    monkeypatch.setattr(workers, "memory_bytes", lambda: gb * 10**9)
    assert workers.worker_count(3) == count
