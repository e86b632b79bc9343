"""The names of ribs, such as "Left rib 7", or "Left rib 7?" where the number is not sure."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from neural_anatomy.errors import InputError

SIDES = {1: "Left", -1: "Right"}
MOST_RIBS = 13


class RibName(NamedTuple):
    """A rib's side (1 for the patient's left, -1 for the right) and its number from the top."""

    side: int
    number: int
    sure: bool = True

    def __str__(self) -> str:
        return f"{SIDES[self.side]} rib {self.number}{'' if self.sure else '?'}"


def _words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", name.lower()))


def is_rib(name: str) -> bool:
    """Whether a name holds the word "rib" or "ribs", as "rib_left_7" does."""
    return bool(_words(name) & {"rib", "ribs"})


def rib_side(name: str) -> int:
    """1 if this names one left rib, -1 for a right one, and otherwise 0."""
    words = _words(name)
    return sum(side for side, word in SIDES.items() if {"rib", word.lower()} <= words)


def parse_rib_name(name: str) -> RibName | None:
    """Read a name such as "Left rib 7?" or "rib_left_7". None without a side or a number."""
    side, number = rib_side(name), re.search(r"\d{1,9}", name)
    return RibName(side, int(number[0]), "?" not in name) if side and number else None


def renumber_side(names: Sequence[str], chosen: str, number: int) -> list[str]:
    """Give one rib a number, and move the rest of its side along with it.

    Args:
        names: The names of all curves. Those of other things than this side's ribs stay.
        chosen: The rib whose number the user knows.
        number: Its right number. Giving its present one confirms the side.

    Returns:
        The new names, in the same order. That side's have no question mark.
    """
    known = parse_rib_name(chosen)
    if not known:
        raise InputError(f"'{chosen}' is not named as a rib is, such as 'Left rib 7'.")
    renamed = []
    for name in names:
        rib = parse_rib_name(name)
        if rib and rib.side == known.side:
            moved = rib.number + number - known.number
            if not 1 <= moved <= MOST_RIBS:
                raise InputError(
                    f"'{name}' would become rib {moved}: remove it first if it is false."
                )
            name = str(RibName(rib.side, moved))
        renamed.append(name)
    return renamed
