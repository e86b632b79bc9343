"""Slicer's tables of points (.fcsv, .csv and .tsv), also as spreadsheets save them again."""

import csv
import re
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter

import numpy as np

from neural_anatomy.core.volume import MAX_POINTS
from neural_anatomy.errors import InputError
from neural_anatomy.files.markups import TO_LPS, check_count
from neural_anatomy.files.tables import find_header, table_rows

SYSTEMS = {"0": "RAS", "RAS": "RAS", "1": "LPS", "LPS": "LPS"}
AXES = ("lps", "ras", "xyz")
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
FILLED_LINE = re.compile(rb"\d[^\r\n]*")
HEAD_ROWS, HEAD_LETTERS = 60, 2**20
FCSV_STATUS_COLUMN = 14  # Slicer writes it, but leaves it out of the list of columns
PLACED = {
    "defined": {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False},
    "status": {"2": True, "0": False, "1": False, "3": False},
}


@dataclass(frozen=True)
class Layout:
    delimiter: str
    line: int  # the header's
    names: list[str]
    axes: list[int]
    system: str | None


def _column_names(cells: list[str]) -> list[str]:
    """In lower case. Slicer saves a column `RAS` of three components as RAS_R, RAS_A and RAS_S."""
    names = [re.sub(r"^#\s*columns\s*=\s*", "", cell.lower()) for cell in cells]
    names = [re.sub(r"\s*[(\[]mm[)\]]$", "", name) for name in names]
    if any(set(axes) <= set(names) for axes in AXES):
        return names
    vectors = {name[:-1] for name in names if name[-2:-1] == "_"}
    placed = {(v, axes) for v in vectors for axes in AXES if {v + a for a in axes} <= set(names)}
    # Of several, such as a position and a tangent, it is the one that is named after its axes.
    if named := [(v, axes) for v, axes in sorted(placed) if v[:-1] in AXES[:2]]:
        vector, axes = named[0]
        letters = vector[:-1] if axes == "xyz" else axes
    elif len(placed) == 1:
        ((vector, axes),) = placed
        letters = axes
    else:
        return names
    renamed = {vector + axis: letter for axis, letter in zip(axes, letters, strict=True)}
    return [renamed.get(name, name) for name in names]


def _axis_letters(cells: list[str]) -> str:
    """Which of "lps", "ras" and "xyz" a row names as columns, or nothing."""
    names = set(_column_names(cells))
    return next((axes for axes in AXES if set(axes) <= names), "")


def _layout(text: str) -> Layout:
    head = "".join(text[:HEAD_LETTERS].splitlines(True)[:HEAD_ROWS])
    if not (header := find_header(head, _axis_letters)):
        raise InputError("no header names the columns l, p, s or r, a, s, or RAS_R, RAS_A, RAS_S.")
    delimiter, line, cells = header
    names, axes = _column_names(cells), _axis_letters(cells)
    if sum(map(names.count, axes)) > 3:
        raise InputError(f"line {line} names a coordinate twice.")
    system = None if axes == "xyz" else axes.upper()
    return Layout(delimiter, line, names, list(map(names.index, axes)), system)


def _system(text: str, layout: Layout) -> str:
    if stated := re.search(r"#\s*CoordinateSystem\s*=\s*(\w+)", text, re.IGNORECASE):
        if stated[1].upper() not in SYSTEMS:
            raise InputError(f"its coordinate system is {stated[1]}, not LPS or RAS.")
        return SYSTEMS[stated[1].upper()]
    if re.search(r"#\s*columns\s*=\s*label\b", text, re.IGNORECASE):
        return "RAS"  # Slicer 3 knew no other
    raise InputError(
        f"x, y, z in line {layout.line} could be LPS or RAS: rename them l, p, s or r, a, s."
    )


def _is_placed(line: int, cells: list[str], names: list[str]) -> bool:
    if "defined" in names:
        kind, column = "defined", names.index("defined")
    elif names[FCSV_STATUS_COLUMN - 1 : FCSV_STATUS_COLUMN] == ["associatednodeid"]:
        kind, column = "status", FCSV_STATUS_COLUMN
    else:
        return True
    value = "".join(cells[column : column + 1]).lower()
    value = re.sub(r"[.,]0+$", "", value)
    if value and value not in PLACED[kind]:
        raise InputError(f"line {line} has '{value}' for whether its point is placed.")
    return PLACED[kind].get(value, True)


def parse_points(content: bytes) -> np.ndarray:
    """The placed points, (n, 3) in LPS."""
    filled = islice(FILLED_LINE.finditer(content), MAX_POINTS + HEAD_ROWS + 1)
    check_count(sum(1 for _ in filled) - HEAD_ROWS)
    text = content.decode("utf-8-sig", "replace")  # only labels can be other than ASCII
    if "\0" in text:
        raise InputError("it is not UTF-8 text: save it as CSV UTF-8.")
    try:
        layout = _layout(text)
        system = layout.system or _system(text, layout)
        lines, cells = _coordinates(text, layout)
    except csv.Error as error:
        raise InputError(f"it is not a valid table: {error}.") from error
    return _numbers(lines, cells).reshape(-1, 3) * TO_LPS[system]


def _coordinates(text: str, layout: Layout) -> tuple[list[int], list[str]]:
    """The line of each placed point, and its three cells."""
    # Slicer adds two columns to an .fcsv. More than that is a comma in a number or a label.
    width = len(layout.names) + 2 * (layout.system is None)
    coordinates, blank = itemgetter(*layout.axes), [""] * width
    lines: list[int] = []
    found: list[str] = []
    lengths = []
    for line, cells in table_rows(text.replace("\u2212", "-"), layout.delimiter):
        if line <= layout.line or not any(cells):
            continue
        own = coordinates(cells + blank)
        if cells[0].startswith("#") and not all(map(NUMBER.fullmatch, own)):
            continue
        if any(cells[width:]):
            raise InputError(f"line {line} has more cells than the header: check its commas.")
        if own[0].isalpha() and [cell.lower() for cell in cells] == layout.names:
            continue
        if _is_placed(line, cells, layout.names):
            lines.append(line)
            found += own
            lengths.append(len(cells))
    # A file that was cut within its last coordinate would otherwise give another point.
    if (
        len(lengths) > 1
        and lengths[-1] == max(layout.axes) + 1 < min(lengths[:-1])
        and text[-1] not in "\r\n"
    ):
        raise InputError(f"it is cut off in line {lines[-1]}.")
    return lines, found


def _numbers(lines: list[int], cells: list[str]) -> np.ndarray:
    marks: set[str] = set()
    joined = "".join(cells)
    if not all(map(NUMBER.fullmatch, cells)) or ("." in joined and "," in joined):
        for index, cell in enumerate(cells):
            marks |= set(cell) & {".", ","}
            if not NUMBER.fullmatch(cell) or len(marks) > 1:
                raise InputError(
                    f"line {lines[index // 3]} has '{cell}' for a coordinate: write plain numbers, "
                    "all with one kind of decimal mark."
                )
    return np.array([float(cell.replace(",", ".")) for cell in cells])
