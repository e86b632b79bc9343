"""What the commands share: flags made from settings, a progress bar, and one-line errors.

Nothing heavy is imported here, so that `--help` answers at once.
"""

import argparse
import atexit
import ctypes
import gc
import io
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from typing import Any, NoReturn

from neural_anatomy.errors import InputError
from neural_anatomy.progress import Job, Progress, Result, drain
from neural_anatomy.settings import Settings, SomeSettings

SUCCESS = 0
BAD_INPUT = 2
CHECK_FAILED = 3  # the files were written, but must not be relied on
INTERRUPTED = 130
MALLOC_OPTIONS = {-1: 2**30, -3: 2**28, -8: 1}  # M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX


class Parser(argparse.ArgumentParser):
    """Raises InputError in place of exiting, and lists its arguments for a cohort's columns."""

    def __init__(self, **options: Any) -> None:
        self.declared: dict[str, argparse.Action] = {}  # by their names in the parsed arguments
        super().__init__(**options)

    def add_argument(self, *names: Any, group: Any = None, **options: Any) -> argparse.Action:
        """Add an argument. `group`, from `add_argument_group`, is where the help lists it."""
        add = group.add_argument if group else super().add_argument
        action = add(*names, **options)
        self.declared[action.dest] = action
        return action

    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Files may follow options, which argparse allows only in a way that drops a "--"."""
        arguments, unused = self.parse_known_args(args, namespace)
        return self.parse_intermixed_args(args, namespace) if unused else arguments

    def error(self, message: str) -> NoReturn:
        """Raise argparse's complaint as an InputError."""
        raise InputError(f"{message} (see --help).")


def add_settings(parser: Parser, kind: type[Settings], title: str = "") -> None:
    """Add a flag for each setting of `kind`, under `title`: `pixel_mm` becomes `--pixel-mm`.

    A flag that is not given parses as None, so read the values with `settings_from`.
    """
    group = parser.add_argument_group(title) if title else None
    for declared in fields(kind):
        default, limits = declared.default, declared.metadata["limits"]
        options: dict[str, Any]
        if isinstance(default, bool):
            options = {"action": argparse.BooleanOptionalAction}
        else:
            options = {"type": type(default), "choices": declared.metadata["choices"]}
            if not options["choices"]:
                options["metavar"] = "TEXT" if isinstance(default, str) else "N"
        notes = [f"{limits[0]:g} to {limits[1]:g}"] if limits else []
        notes += [] if default == "" else [f"default: {default}"]
        text = declared.metadata["description"] + (f" ({'; '.join(notes)})" if notes else "")
        flag = "--" + declared.name.replace("_", "-")
        parser.add_argument(flag, group=group, help=text.replace("%", "%%"), **options)


def add_series(parser: Parser) -> None:
    """Add `--series`, which chooses among the series of a DICOM folder."""
    parser.add_argument(
        "--series",
        default="",
        metavar="N",
        help="the series to take from a DICOM folder, by number, description or UID",
    )


def settings_from(
    arguments: argparse.Namespace, kind: type[SomeSettings], preset: Mapping[str, Any] | None = None
) -> SomeSettings:
    """The settings of `kind`: its defaults, overridden by a preset's values, and those by flags."""
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    values = {**(preset or {}), **given}
    return kind(**{each.name: values[each.name] for each in fields(kind) if each.name in values})


def run_with_bar(job: Job[Result]) -> Result:
    """Run a job to its end, with a progress bar where stderr is a terminal."""
    from tqdm import tqdm

    layout = "{percentage:3.0f}%|{bar:30}| {elapsed} {desc}"
    with tqdm(total=1.0, bar_format=layout, leave=False, disable=None) as bar:

        def show(progress: Progress) -> None:
            bar.n = min(progress.fraction, 1.0)
            bar.set_description_str(progress.stage)

        return drain(job, show)


def one_line(error: Exception) -> str:
    """An error as one line for the user. One that is not about the input also names its type."""
    if isinstance(error, MemoryError):
        return "There is not enough memory: crop the scan, or close other programs."
    if isinstance(error, UnicodeEncodeError):
        return f"The name {error.object[:80]!a} cannot be written as {error.encoding}: change it."
    text = " ".join(str(error).splitlines())
    return text if isinstance(error, InputError | OSError) else f"{type(error).__name__}: {text}"


@contextmanager
def _interruptible() -> Iterator[None]:
    """A scheduler's signal or a closed terminal acts as Ctrl-C, so that nothing is half written."""
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for name in {"SIGTERM", "SIGHUP"}.intersection(dir(signal)):
                if signal.getsignal(number := getattr(signal, name)) == signal.SIG_DFL:  # not nohup
                    signal.signal(number, signal.default_int_handler)
                    undo.callback(signal.signal, number, signal.SIG_DFL)
        yield


def tune_memory() -> None:
    """Make memory cheap in a process that is our own, which Slicer's or a library user's is not."""
    # Searching the libraries' own objects takes a third of the time to load them, and to exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # glibc would hand each large array back to the system, which clears it again for the next.
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        for option, value in MALLOC_OPTIONS.items():
            mallopt(option, value)


def run_command(
    parser: Parser, action: Callable[[argparse.Namespace], int], argv: Sequence[str] | None = None
) -> int:
    """Parse the arguments, call `action` with them, and return the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Windows pipe cannot encode every name
        sys.stdout.reconfigure(errors="backslashreplace")
    tune_memory()
    try:
        with _interruptible():
            return action(parser.parse_args(argv))
    except (InputError, OSError, MemoryError, UnicodeError) as error:
        print(f"{parser.prog}: error: {one_line(error)}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print(f"{parser.prog}: interrupted.", file=sys.stderr)
        return INTERRUPTED
