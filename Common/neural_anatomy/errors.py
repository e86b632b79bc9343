"""The error that users are meant to read."""

from pathlib import Path


class InputError(ValueError):
    """Bad input or settings. The message is one sentence that names the cause."""


def check_is_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
