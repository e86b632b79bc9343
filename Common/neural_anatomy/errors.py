"""The error that users are meant to read."""

from pathlib import Path


class InputError(ValueError):
    """Bad input or settings. The message is one sentence that names the cause."""


def check_name(path: Path) -> None:
    """Refuse a path that is not UTF-8, as old archives can leave: SimpleITK aborts on it."""
    if (shown := str(path).encode(errors="replace").decode()) != str(path):
        raise InputError(f"The path {shown} is not in UTF-8: rename it.")


def check_is_file(path: Path) -> None:
    """Refuse, with InputError, a path that is not a file with some content."""
    check_name(path)
    if not path.is_file():
        raise InputError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty.")
