"""Delimited text, as Slicer and spreadsheets save it: with commas, semicolons or tabs."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

FORMULA_STARTS = ("=", "+", "-", "@")


def table_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row's line number, counted from 1, and its cells without surrounding spaces."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        yield reader.line_num, [cell.strip() for cell in cells]


def find_header(
    text: str, is_header: Callable[[list[str]], object]
) -> tuple[str, int, list[str]] | None:
    """Try each delimiter until a row passes `is_header`. Title rows may stand above it.

    Returns:
        The delimiter, the header's line number and its cells, or None if no row passes.
    """
    for delimiter in ",;\t":
        for line, cells in table_rows(text, delimiter):
            if is_header(cells):
                return delimiter, line, cells
    return None


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    """Write a CSV file. Text that a spreadsheet would run as a formula gets an apostrophe."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(columns)
        writer.writerows(map(_as_cell, row) for row in rows)


def _as_cell(value: str | float) -> str | float:
    return "'" + value if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value
