"""Delimited text, as Slicer and spreadsheets save it: with commas, semicolons or tabs."""

import csv
import io
from collections.abc import Callable, Iterator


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
