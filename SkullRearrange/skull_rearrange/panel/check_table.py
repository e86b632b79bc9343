"""The table of checks: a row for each, with its tick, value and limit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import qt
from slicer.i18n import tr as _

from skull_rearrange.checks.design import Design
from skull_rearrange.checks.verdicts import Check, rounded_to_fail

ALARM, PASSED = "#d9342b", "#2e9e4f"
ROW_PIXELS = 20


@dataclass(frozen=True)
class CheckRow:
    """One check, or with no check a heading."""

    cells: tuple[str, str, str, str]  # the tick, the title, the value and the limit
    failed: bool = False
    check: Check | None = None
    ofGuide: bool = False


class CheckTable:
    """Drives a QTableWidget. `onChosen` gets a clicked check, and whether it is a guide's."""

    def __init__(self, widget: Any, onChosen: Callable[[Check, bool], object]) -> None:
        self._widget, self._onChosen = widget, onChosen
        self.rows: list[CheckRow] = []
        widget.columnCount = 4
        widget.setHorizontalHeaderLabels(["", _("Check"), _("Value"), _("Limit")])
        header, side = widget.horizontalHeader(), widget.verticalHeader()
        header.minimumSectionSize = side.minimumSectionSize = ROW_PIXELS
        header.setSectionResizeMode(qt.QHeaderView.ResizeToContents)
        header.setSectionResizeMode(1, qt.QHeaderView.Stretch)
        side.setSectionResizeMode(qt.QHeaderView.ResizeToContents)  # a long title wraps
        side.visible = False
        widget.connect("cellClicked(int,int)", self._onClicked)

    def show(self, design: Design | None, isDraft: bool = False) -> None:
        """List a design's checks, with what failed first. A draft has none."""
        rows = _rowsOf(design) if design else []
        if isDraft:
            rows = [CheckRow(("", _("The grey part is not checked yet"), "", ""))]
        if rows == self.rows:
            return
        self.rows, self._widget.rowCount = rows, len(rows)
        self._widget.clearSelection()
        for index, row in enumerate(rows):
            for column, text in enumerate(row.cells):
                cell, font = qt.QTableWidgetItem(text), self._widget.font
                font.setBold(row.check is None)
                cell.setFont(font)
                cell.setToolTip(row.check.message if row.check else "")
                if row.failed or column == 0:
                    cell.setForeground(qt.QBrush(qt.QColor(ALARM if row.failed else PASSED)))
                self._widget.setItem(index, column, cell)
        self._widget.scrollToTop()

    def _onClicked(self, row: int) -> None:
        if check := self.rows[row].check:
            self._onChosen(check, self.rows[row].ofGuide)


def _rowsOf(design: Design) -> list[CheckRow]:
    groups = [
        _group(_("Implant {number}").format(number=one.number), one.checks, design.passes(one))
        for one in design.implants
    ]
    groups += [
        [
            replace(row, ofGuide=True)
            for row in _group(_("Guide {number}").format(number=one.number), one.checks, one.passed)
        ]
        for one in design.guides
    ]
    return [row for group in sorted(groups, key=lambda rows: not rows[0].failed) for row in group]


def _group(name: str, checks: Sequence[Check], passed: bool) -> list[CheckRow]:
    heading = (_("{name} passed") if passed else _("{name} FAILED")).format(name=name)
    rows = map(_row, sorted(checks, key=lambda check: check.passed))
    return [CheckRow(("", heading, "", ""), not passed), *rows]


def _row(check: Check) -> CheckRow:
    title = check.title.removeprefix("The ") or check.message  # release 0.1.0 stored no titles
    value = limit = ""
    if check.value is not None:
        value = f"{rounded_to_fail(check.value, check.is_maximum):g} {check.unit}".strip()
        sign = ("≤ " if check.is_maximum else "≥ ") if check.title else ""
        limit = f"{sign}{round(check.limit, 2):g}"
    cells = "✓" if check.passed else "✗", title[:1].upper() + title[1:], value, limit
    return CheckRow(cells, not check.passed, check)
