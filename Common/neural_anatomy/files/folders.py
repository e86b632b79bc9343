"""Result folders, which hold one whole result and its report, and never lose a user's file.

`report.json` lists each file with its checksum. That is how a later run tells the files that it
may replace from those that the user has added or edited.
"""

import json
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from neural_anatomy.errors import InputError, check_name
from neural_anatomy.files import staging
from neural_anatomy.files.staging import REPORT, checksum

FORMAT = "neural-anatomy-report"
FORMAT_VERSION = 1


def check_result_folder(folder: str | Path) -> None:
    """Refuse a folder that cannot take a result. Call this before long work.

    It also undoes what a killed run left there.
    """
    folder = Path(folder).absolute()
    check_name(folder)
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
        staging.recover(folder)
    except OSError as error:
        raise InputError(f"Cannot write to the folder {folder}: {error.strerror}.") from error
    _earlier_files(folder)


def check_inputs_kept(inputs: Iterable[Path], folder: Path) -> None:
    """Refuse a result `folder` in which one of the `inputs` would be replaced."""
    replaced = _earlier_files(folder)
    for path in map(_resolved, inputs):
        if path.name in replaced and path.parent == _resolved(folder):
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
        with staging.staging_folder(folder) as work:
            new = work / staging.NEW
            yield new
            files = {path.name: checksum(path) for path in sorted(new.iterdir())}
            stored = {"format": FORMAT, "version": FORMAT_VERSION, **report, "files": files}
            text = json.dumps(stored, indent=2, ensure_ascii=False, default=lambda v: v.tolist())
            (new / REPORT).write_text(text + "\n", encoding="utf-8", errors="replace")
            earlier = _earlier_files(folder)
            for name in files:
                if name not in earlier and os.path.lexists(folder / name):
                    raise _not_ours(folder / name)
            staging.exchange(work, earlier, [*files, REPORT])
    except OSError as error:
        cause = error.strerror or str(error).removesuffix(".")
        raise OSError(f"Nothing was written to {folder}: {cause}.") from error
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def _resolved(path: Path) -> Path:
    """Unlike `Path.resolve`, this leaves a loop of links for the file's reader to report."""
    check_name(path)
    return Path(os.path.realpath(path))


def _earlier_files(folder: Path) -> list[str]:
    """The names of the earlier result's files, the report first."""
    if not os.path.lexists(folder / REPORT):
        return []
    checksums = staging.listed_files(folder / REPORT, FORMAT)
    if checksums is None:
        raise _not_ours(folder / REPORT)
    found = [path for path in folder.iterdir() if path.name in checksums]
    for path in found:
        if checksum(path) != checksums[path.name]:
            raise InputError(f"{path} has been edited: move it, or choose another folder.")
    return [REPORT, *(path.name for path in found)]


def _not_ours(path: Path) -> InputError:
    return InputError(f"{path} is not from an earlier result: move it, or choose another folder.")
