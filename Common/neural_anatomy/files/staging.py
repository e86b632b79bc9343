"""The hidden folder in which a result is written, and undoing what a killed run left of it.

It holds `new`, with the result, `old`, to which the earlier result moves, and `lock`, which the
system frees when the writing process ends in any way.
"""

import hashlib
import json
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

REPORT = "report.json"
PREFIX = ".unfinished-"
NEW, OLD, LOCK = "new", "old", "lock"


@contextmanager
def staging_folder(folder: Path) -> Iterator[Path]:
    """Give a locked folder within `folder`, and remove it, undoing any unfinished exchange."""
    # Not by tempfile: on Windows its files stay the owner's alone, even after they have moved.
    work = folder / f"{PREFIX}{uuid.uuid4().hex[:12]}"
    try:
        work.mkdir()
        with (work / LOCK).open("wb") as lock:
            _take(lock)
            (work / NEW).mkdir()
            (work / OLD).mkdir()
            yield work
    finally:
        _clear(work)


def exchange(work: Path, leaving: list[str], arriving: list[str]) -> None:
    """Replace files. The report must leave first and arrive last, so it marks a whole result."""
    folder = work.parent
    try:
        for name in leaving:
            (folder / name).rename(work / OLD / name)
        for name in arriving:
            (work / NEW / name).rename(folder / name)
    except BaseException:
        if not (work / NEW / REPORT).exists():  # interrupted just after the last move
            (folder / REPORT).rename(work / NEW / REPORT)
        raise


def recover(folder: Path) -> None:
    """Put back the result that a killed run was replacing, and clear what such runs left."""
    for work in folder.glob(f"{PREFIX}*"):
        if work.is_symlink() or not work.is_dir() or not os.access(work, os.W_OK):
            continue
        with suppress(FileNotFoundError):  # its own run has just removed it
            if {path.name for path in work.iterdir()} <= {NEW, OLD, LOCK}:
                with (work / LOCK).open("ab") as lock:
                    is_abandoned = _take(lock)
                if is_abandoned:
                    _clear(work)


def listed_files(report: Path, kind: str | None = None) -> dict[str, str] | None:
    """The checksums by file name that a report lists, or None if it is no report of this kind."""
    try:
        stored = json.loads(report.read_bytes())
        return dict(stored["files"]) if kind in (None, stored["format"]) else None
    except (ValueError, KeyError, TypeError, RecursionError, OSError):
        return None


def checksum(path: Path) -> str:
    """A file's SHA-256. A link or a folder, which no result holds, has none."""
    if path.is_symlink() or not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _clear(work: Path) -> None:
    """Undo an exchange that did not end. If this is interrupted, it can be run again."""
    folder, new, old = work.parent, work / NEW, work / OLD
    arriving = listed_files(new / REPORT)
    if arriving is not None and not os.path.lexists(folder / REPORT):
        for path in list(folder.iterdir()):
            has_moved = path.name in arriving and not (new / path.name).exists()
            if has_moved and checksum(path) == arriving[path.name]:
                path.rename(new / path.name)
        for path in sorted(old.glob("*"), key=lambda path: path.name == REPORT):
            if not os.path.lexists(folder / path.name):
                path.rename(folder / path.name)
    shutil.rmtree(work, ignore_errors=True)


def _take(lock: BinaryIO) -> bool:
    """Lock an open file until it is closed. Returns False if a running process has it."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(lock.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:  # any other means that this file system has no locks
        return not isinstance(error, BlockingIOError | PermissionError)
    return True
