"""A cohort's table of cases, and its summary. Both are CSV."""

import csv
import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from neural_anatomy.errors import InputError, check_is_file
from neural_anatomy.files.folders import REPORT, result_folder
from neural_anatomy.files.tables import find_header, table_rows, write_table

SUMMARY = "summary.csv"
CASE = "case"
MAX_BYTES = 20 * 2**20
MAX_NAME_BYTES = 200

Row = Mapping[str, str | float]


@dataclass(frozen=True)
class Case:
    name: str
    cells: list[tuple[str, str]]  # column and value, for those that are filled in

    @property
    def folder(self) -> str:
        """The name, less what some file system would refuse or follow."""
        name = re.sub(r'[\x00-\x1f\\/:*?"<>|]|^[.\-]|\.$', "_", self.name)
        return re.sub(r"(?i)^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))", "_", name)


def read_cases(path: Path, columns: Collection[str]) -> list[Case]:
    """The rows under the header that has `case`. Its other cells must be among `columns`."""
    (_line, header), *rows = _table(path)
    header = list(map(_column, header))
    used = {name for name in header if name and name != CASE and not name.startswith("#")}
    if unknown := sorted(used.difference(columns)):  # a misspelt setting must not pass unseen
        raise InputError(
            f"{path} has the column '{unknown[0]}', which is no input or option: "
            "start its name with # if it is your own."
        )
    cases, taken = [], {SUMMARY, REPORT}
    for line, cells in rows:
        if not any(cells) or list(map(_column, cells)) == header:
            continue
        filled = [(name, cell) for name, cell in zip(header, cells, strict=False) if name and cell]
        names = [cell for name, cell in filled if name == CASE]
        if len(filled) < sum(map(bool, cells)):
            raise InputError(f"{path}: line {line} has a cell under no column: check its commas.")
        if len(names) != 1 or len(names[0].encode()) > MAX_NAME_BYTES:
            raise InputError(f"{path}: line {line} needs one short name in the column '{CASE}'.")
        cases.append(Case(names[0], [cell for cell in filled if cell[0] in used]))
        if (folder := unicodedata.normalize("NFC", cases[-1].folder).casefold()) in taken:
            raise InputError(f"{path}: the case '{names[0]}' in line {line} needs another name.")
        taken.add(folder)
    if not cases:
        raise InputError(f"{path} lists no case.")
    return cases


def _column(cell: str) -> str:
    return re.sub(r"[-\s]+", "_", cell.lstrip("-").lower())


def _is_header(cells: list[str]) -> bool:
    return CASE in map(_column, cells) and sum(map(bool, cells)) > 1


def _table(path: Path) -> list[tuple[int, list[str]]]:
    """Line numbers and cells, from the header on."""
    check_is_file(path)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB.")
    try:
        text = path.read_text("utf-8-sig")
        if header := find_header(text, _is_header):
            return [row for row in table_rows(text, header[0]) if row[0] >= header[1]]
    except (UnicodeError, csv.Error) as error:
        raise InputError(f"{path} is not a table in UTF-8: save it as CSV UTF-8.") from error
    raise InputError(f"{path} has no header with the column '{CASE}' and those of the inputs.")


def write_summary(rows: Sequence[Row], folder: Path) -> None:
    """Write the cases as a table, and unchanged in report.json."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    with result_folder(folder, {"cases": rows}) as new:
        write_table(new / SUMMARY, columns, ([row.get(c, "") for c in columns] for row in rows))
