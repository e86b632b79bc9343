"""`--cohort`: one command on each row of a table, in one process."""

import argparse
import gc
import re
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neural_anatomy.command import BAD_INPUT, CHECK_FAILED, SUCCESS, Parser, one_line
from neural_anatomy.errors import InputError
from neural_anatomy.files.cohorts import SUMMARY, Case, Row, read_cases, write_summary
from neural_anatomy.files.folders import REPORT, check_inputs_kept, check_result_folder

NOT_COLUMNS = ("help", "output", "cohort", "sample")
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


def add_cohort(parser: Parser, inputs: str) -> None:
    """Add `--cohort`. `inputs` names the input columns in its help."""
    parser.add_argument(
        "--cohort",
        type=Path,
        metavar="TABLE",
        help=f"run each row of a CSV table with the columns case, {inputs}, and any option's "
        f"name; DIR gets a folder for each, and {SUMMARY}",
    )


def input_paths(arguments: argparse.Namespace) -> list[Path]:
    """Every path among the parsed arguments."""
    values = (value if isinstance(value, list) else [value] for value in vars(arguments).values())
    return [path for value in values for path in value if isinstance(path, Path)]


def run_cases(
    parser: Parser, arguments: argparse.Namespace, run: Callable[[argparse.Namespace, str], Outcome]
) -> int:
    """Run each row of the table `arguments.cohort`, and write the summary. Go on after a failure.

    Args:
        parser: The command's parser, whose arguments are the columns that the table may have.
        arguments: The parsed command line, which holds what all cases share.
        run: Runs one case, given its name after `arguments` with its row's values in place.

    Returns:
        The exit status of the worst case.
    """
    columns = {name: action for name, action in parser.declared.items() if name not in NOT_COLUMNS}
    inputs = [name for name, action in columns.items() if not action.option_strings]
    if arguments.sample or any(getattr(arguments, name) for name in inputs):
        raise InputError("With --cohort, the table names the cases: give no other.")
    cases, output = read_cases(arguments.cohort, columns), arguments.output
    check_result_folder(output)
    table_folder = arguments.cohort.absolute().parent
    cells = (cell for case in cases for cell in case.cells)
    named = [table_folder / text for column, text in cells if columns[column].type is Path]
    check_inputs_kept([*input_paths(arguments), *named], output)
    rows: list[Row] = [{"case": case.name, "status": "not run"} for case in cases]
    write_summary(rows, output)  # so that no earlier summary outlives the results that it lists
    try:
        for index, case in enumerate(cases):
            print(f"Case {index + 1} of {len(cases)}: {case.name}", flush=True)
            gc.collect()  # a command collects rarely, and the last case's arrays may be in cycles
            start, folder = time.perf_counter(), output / case.folder
            try:
                if [column for column, _ in case.cells].count(inputs[0]) != 1:
                    raise InputError(f"The case needs one {inputs[0]}.")
                own = _with_row(parser, arguments, case, table_folder)
                own.output = folder
                outcome = run(own, case.name)
                status, written = "passed" if outcome.passed else "FAILED", case.folder
            except Exception as error:
                messages = [one_line(error)]
                if (folder / REPORT).is_file():
                    messages.append("Its folder holds an earlier run's result.")
                outcome, status, written = Outcome(False, messages, {}), "error", ""
                print(f"{parser.prog}: error: {' '.join(messages)}", file=sys.stderr)
            rows[index] = {
                "case": case.name,
                "status": status,
                "folder": written,
                "messages": " ".join(outcome.messages),
                "seconds": round(time.perf_counter() - start, 2),
                **outcome.figures,
            }
    finally:
        write_summary(rows, output)
    statuses = [row["status"] for row in rows]
    print(f"{statuses.count('passed')} of {len(rows)} cases passed. Look at {output / SUMMARY}")
    return BAD_INPUT if "error" in statuses else CHECK_FAILED if "FAILED" in statuses else SUCCESS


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
