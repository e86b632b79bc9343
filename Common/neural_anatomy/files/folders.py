"""Result folders, which hold one whole result and its report, and never lose a user's file.

`report.json` lists each file with its checksum. That is how a later run tells the files that it
may replace from those that the user has added or edited.
"""

import hashlib
import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from neural_anatomy.errors import InputError, check_name

REPORT = "report.json"
FORMAT = "neural-anatomy-report"
FORMAT_VERSION = 1


def check_result_folder(folder: str | Path) -> None:
    """Refuse a folder that cannot take a result. Call this before long work; it leaves nothing."""
    folder = Path(folder).absolute()
    check_name(folder)
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Cannot write to the folder {folder}: {error.strerror}.") from error
    _earlier_files(folder)


def check_inputs_kept(inputs: Iterable[Path], folder: Path) -> None:
    """Refuse a result `folder` in which one of the `inputs` would be replaced."""
    replaced = _earlier_files(folder)
    for path in map(Path.resolve, inputs):
        if path.name in replaced and path.parent == folder.resolve():
            raise InputError(f"{path} is an input, and would be replaced: choose another folder.")


@contextmanager
def result_folder(folder: str | Path, report: Mapping[str, Any]) -> Iterator[Path]:
    """Give an empty folder to write files in, and on success move them all to `folder`.

    Args:
        folder: Where they replace any earlier result. After an error it is as it was.
        report: What report.json holds. It is read on leaving the block, and may hold numpy values.
    """
    folder = Path(folder)
    check_result_folder(folder)
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=folder) as work:
            new, old = Path(work, "new"), Path(work, "old")
            new.mkdir()
            old.mkdir()
            yield new
            files = {path.name: _checksum(path) for path in sorted(new.iterdir())}
            stored = {"format": FORMAT, "version": FORMAT_VERSION, **report, "files": files}
            text = json.dumps(stored, indent=2, ensure_ascii=False, default=lambda v: v.tolist())
            (new / REPORT).write_text(text + "\n", encoding="utf-8")
            _exchange(folder, new, old, [*files, REPORT])
    except OSError as error:
        cause = error.strerror or str(error).removesuffix(".")
        raise OSError(f"Nothing was written to {folder}: {cause}.") from error
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def _exchange(folder: Path, new: Path, old: Path, names: list[str]) -> None:
    """The report leaves first and arrives last, so a folder with a report is always whole."""
    earlier = _earlier_files(folder)
    for name in names:
        if name not in earlier and (folder / name).exists():
            raise _not_ours(folder / name)
    moves = [(folder / name, old / name) for name in earlier]
    moves += [(new / name, folder / name) for name in names]
    with ExitStack() as undo:
        for source, target in moves:
            undo.callback(_move_back, source, target)
            source.rename(target)
        undo.pop_all()


def _move_back(source: Path, target: Path) -> None:
    if not source.exists():
        target.rename(source)


def _earlier_files(folder: Path) -> list[str]:
    """The names of the earlier result's files, the report first."""
    if not (folder / REPORT).exists():
        return []
    try:
        report = json.loads((folder / REPORT).read_bytes())
        checksums = dict(report["files"]) if report["format"] == FORMAT else None
    except (ValueError, KeyError, TypeError):
        checksums = None
    if checksums is None:
        raise _not_ours(folder / REPORT)
    found = [path for path in folder.iterdir() if path.name in checksums]
    for path in found:
        if _checksum(path) != checksums[path.name]:
            raise InputError(f"{path} has been edited: move it, or choose another folder.")
    return [REPORT, *(path.name for path in found)]


def _not_ours(path: Path) -> InputError:
    return InputError(f"{path} is not from an earlier result: move it, or choose another folder.")


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
