"""The error that users are meant to read, and the checks of names and paths that raise it."""

import os
import stat
import unicodedata
from pathlib import Path

# Controls, bytes that are not text, and line breaks. Joiners and spaces belong to many scripts.
NOT_IN_A_LINE = {"Cc", "Cs", "Zl", "Zp"}
REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF"}  # these make text look like other text


class InputError(ValueError):
    """Bad input or settings. The message is one sentence that names the cause."""


def is_one_line(text: str) -> bool:
    """Whether this is one line of visible text, in any script."""
    return not any(
        unicodedata.category(letter) in NOT_IN_A_LINE
        or unicodedata.bidirectional(letter) in REORDERING
        for letter in text
    )


def encodable(text: str) -> str:
    """The text, with a question mark for each character that UTF-8 cannot hold."""
    return text.encode(errors="replace").decode()


def check_name(path: Path) -> None:
    """Refuse a path that is not UTF-8, as old archives can leave: SimpleITK aborts on it."""
    if (shown := encodable(str(path)).replace("\0", "?")) != str(path):
        raise InputError(f"The path {shown} is not in UTF-8: rename it.")
    try:
        os.fsencode(path)
    except UnicodeError as error:
        raise InputError(f"This system's encoding cannot hold the path {path}.") from error


def check_is_file(path: Path) -> None:
    """Refuse, with InputError, a path that is not a readable file with some content."""
    check_name(path)
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path} is not a file.")
        path.open("rb").close()
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    if not status.st_size:
        raise InputError(f"{path} is empty.")
