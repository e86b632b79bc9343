"""`--cohort`: one command on each row of a table, with several rows at a time."""

import argparse
import gc
import io
import os
import re
import sys
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing, redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from neural_anatomy.command import (
    BAD_INPUT,
    CHECK_FAILED,
    SUCCESS,
    Parser,
    one_line,
    tune_memory,
)
from neural_anatomy.errors import InputError
from neural_anatomy.files.cohorts import SUMMARY, Case, Row, read_cases, write_summary
from neural_anatomy.files.folders import REPORT, check_inputs_kept, check_result_folder
from neural_anatomy.files.staging import recover
from neural_anatomy.workers import Died, run_in_workers, worker_count

NOT_COLUMNS = ("help", "output", "cohort", "jobs", "sample")
SWITCHES = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}


@dataclass(frozen=True)
class Outcome:
    """How one case ended: its verdict, and the messages and figures for its summary row."""

    passed: bool
    messages: Sequence[str]
    figures: Row

    @property
    def status(self) -> int:
        """The exit status of a command that ran only this case."""
        return SUCCESS if self.passed else CHECK_FAILED


@dataclass(frozen=True)
class _Attempt:
    """One run of a case. After an error, its outcome holds only the message."""

    outcome: Outcome
    status: str  # as in the summary
    seconds: float = 0.0
    printed: tuple[str, str] = ("", "")  # what was held back from stdout and from stderr
    may_pass_alone: bool = False  # whether the cases beside it may have caused its error


Calls = Mapping[str, Callable[[], _Attempt]]  # by the cases' names
Attempts = Generator[tuple[str, _Attempt], None, None]


def add_cohort(parser: Parser, inputs: str) -> None:
    """Add `--cohort` and `--jobs`. `inputs` names the input columns in its help."""
    parser.add_argument(
        "--cohort",
        type=Path,
        metavar="TABLE",
        help=f"run each row of a CSV table with the columns case, {inputs}, and any option's "
        f"name; DIR gets a folder for each, and {SUMMARY}",
    )
    parser.add_argument(
        "--jobs",
        type=int,
        metavar="N",
        help="how many of a cohort's cases run at a time (default: as the cores and memory allow)",
    )


def input_paths(arguments: argparse.Namespace) -> list[Path]:
    """Every path among the parsed arguments."""
    values = (value if isinstance(value, list) else [value] for value in vars(arguments).values())
    return [path for value in values for path in value if isinstance(path, Path)]


def run_cases(
    parser: Parser,
    arguments: argparse.Namespace,
    run: Callable[[argparse.Namespace, str], Outcome],
    case_gb: float = 3.0,
) -> int:
    """Run each row of the table `arguments.cohort`, and write the summary. Go on after a failure.

    Args:
        parser: The command's parser, whose arguments are the columns that the table may have.
        arguments: The parsed command line, which holds what all cases share.
        run: Runs one case, given its name after `arguments` with its row's values in place.
            It must be a module's own function, for a worker process to import.
        case_gb: The memory to allow for each case that is running.

    Returns:
        The exit status of the worst case.
    """
    columns = {name: action for name, action in parser.declared.items() if name not in NOT_COLUMNS}
    inputs = [name for name, action in columns.items() if not action.option_strings]
    if arguments.sample or any(getattr(arguments, name) for name in inputs):
        raise InputError("With --cohort, the table names the cases: give no other.")
    if arguments.jobs is not None and arguments.jobs < 1:
        raise InputError(f"--jobs must be 1 or more, not {arguments.jobs}.")
    cases, output = read_cases(arguments.cohort, columns), arguments.output
    check_result_folder(output)
    table_folder = arguments.cohort.absolute().parent
    cells = (cell for case in cases for cell in case.cells)
    named = [table_folder / text for column, text in cells if columns[column].type is Path]
    check_inputs_kept([*input_paths(arguments), *named], output)
    count = arguments.jobs or worker_count(case_gb)
    if _feeds_itself([*input_paths(arguments), *named], [output / case.folder for case in cases]):
        count = 1
    rows: dict[str, Row] = {case.name: {"case": case.name, "status": "not run"} for case in cases}
    write_summary(list(rows.values()), output)  # lest an earlier summary outlive its results
    print(f"Running {len(cases)} cases, {min(count, len(cases))} at a time.", flush=True)
    numbered = {case.name: (number, case) for number, case in enumerate(cases, start=1)}

    def record(name: str, attempt: _Attempt) -> None:
        number, case = numbered[name]
        rows[name] = row = _row(case, attempt, output)
        print(f"Case {number} of {len(cases)}: {name}", attempt.printed[0], sep="\n", end="")
        sys.stdout.flush()
        sys.stderr.write(attempt.printed[1])
        if attempt.status == "error":
            print(f"{parser.prog}: error: {row['messages']}", file=sys.stderr)

    try:
        calls = {}
        for case in cases:
            try:
                if [column for column, _ in case.cells].count(inputs[0]) != 1:
                    raise InputError(f"The case needs one {inputs[0]}.")
                own = _with_row(parser, arguments, case, table_folder)
                own.output = output / case.folder
                calls[case.name] = partial(_attempt, run, own, case.name)
            except InputError as error:
                record(case.name, _failure(error))
        attempts = _here(calls) if arguments.jobs == 1 else _in_workers(calls, count)
        with closing(attempts):
            for name, attempt in attempts:
                record(name, attempt)
    finally:
        write_summary(list(rows.values()), output)
    statuses = [row["status"] for row in rows.values()]
    print(f"{statuses.count('passed')} of {len(rows)} cases passed. Look at {output / SUMMARY}")
    return BAD_INPUT if "error" in statuses else CHECK_FAILED if "FAILED" in statuses else SUCCESS


def _feeds_itself(inputs: Sequence[Path], folders: Sequence[Path]) -> bool:
    """Whether an input lies in a case's result folder, so that the cases must keep their order."""
    written = {Path(os.path.realpath(folder)) for folder in folders}
    return any(written.intersection(Path(os.path.realpath(path)).parents) for path in inputs)


def _failure(error: Exception) -> _Attempt:
    is_own = isinstance(error, InputError)
    return _Attempt(Outcome(False, [one_line(error)], {}), "error", may_pass_alone=not is_own)


def _attempt(
    run: Callable[[argparse.Namespace, str], Outcome], arguments: argparse.Namespace, name: str
) -> _Attempt:
    """Run one case, and hold back what it prints, which would mingle with the others' lines."""
    tune_memory()
    gc.collect()  # the last case's arrays may be in cycles
    start = time.perf_counter()
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as errors:
        try:
            outcome = run(arguments, name)
            attempt = _Attempt(outcome, "passed" if outcome.passed else "FAILED")
        except Exception as error:
            attempt = _failure(error)
    printed = out.getvalue(), errors.getvalue()
    return replace(attempt, seconds=time.perf_counter() - start, printed=printed)


def _here(calls: Calls) -> Attempts:
    """Run the cases one after another, in this process."""
    return ((name, call()) for name, call in calls.items())


def _in_workers(calls: Calls, count: int) -> Attempts:
    """Run `count` cases at a time. One that may have lacked memory runs again, alone."""
    again = {}
    with closing(run_in_workers(calls, count)) as ended:
        for name, attempt in ended:
            if isinstance(attempt, Died):
                cause = f"Its process ended with the status {attempt.exit_code}"
                attempt = _failure(ChildProcessError(f"{cause}, perhaps for lack of memory."))
            if attempt.may_pass_alone and min(count, len(calls)) > 1:
                again[name] = calls[name]
            else:
                yield name, attempt
    if again:
        yield from _in_workers(again, 1)


def _row(case: Case, attempt: _Attempt, output: Path) -> Row:
    """A case's row of the summary."""
    messages, folder, is_error = attempt.outcome.messages, case.folder, attempt.status == "error"
    if is_error:
        with suppress(OSError):
            recover(output / folder)  # from a process that died while it wrote
            if (output / folder / REPORT).is_file():
                messages = [*messages, "Its folder holds an earlier run's result."]
    return {
        "case": case.name,
        "status": attempt.status,
        "folder": "" if is_error else folder,
        "messages": " ".join(messages),
        "seconds": round(attempt.seconds, 2),
        **attempt.outcome.figures,
    }


def _with_row(
    parser: Parser, common: argparse.Namespace, case: Case, table_folder: Path
) -> argparse.Namespace:
    """A copy of the common arguments, with a row's values stored as their flags store them."""
    arguments = argparse.Namespace(**vars(common))
    for column, text in case.cells:
        action, switch = parser.declared[column], SWITCHES.get(_whole(text).lower())
        is_switch = action.nargs == 0
        if is_switch and switch is None:
            raise InputError(f"{column} must be yes or no, not {text!r}.")
        if is_switch:
            setattr(arguments, column, switch)
        elif action.const and switch is not None:  # a flag whose value may be left out
            setattr(arguments, column, action.const if switch else None)
        else:
            value = _cell_value(action, text, table_folder)
            if action.nargs in ("*", "+"):
                value = [*(getattr(arguments, column) or ()), value]
            action(parser, arguments, value)
    return arguments


def _cell_value(action: argparse.Action, text: str, table_folder: Path) -> Any:
    """A cell as its column's type. A path starts from the table's folder."""
    value: Any = table_folder / text if action.type is Path else text
    try:
        if action.type is int:
            value = int(_whole(text))
        elif action.type is float:
            value = float(re.sub(r"^(-?\d+),(\d\d?)$", r"\1.\2", text))  # 0,75 but not 1,234
    except ValueError:
        kind = "a whole number" if action.type is int else "a number"
        raise InputError(f"{action.dest} must be {kind}, not {text!r}.") from None
    if action.choices and value not in action.choices:
        listed = ", ".join(map(str, action.choices))
        raise InputError(f"{action.dest} must be one of {listed}, not {text!r}.")
    return value


def _whole(text: str) -> str:
    """Without the ".0" that pandas adds to the whole numbers of a column with gaps."""
    return re.sub(r"(?<=\d)[.,]0$", "", text)
