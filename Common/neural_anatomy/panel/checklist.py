"""A list whose rows can be ticked, singly or by a heading."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import qt


@dataclass(frozen=True)
class Row:
    """A row's text, and how many levels it is indented."""

    text: str
    members: tuple[Any, ...]  # what ticking it chooses: one thing, or all under a heading
    depth: int = 0


class CheckList:
    """Drives a QListWidget. `onTicked` gets a row's members, and whether they are now chosen."""

    def __init__(self, widget: Any, onTicked: Callable[[tuple[Any, ...], bool], object]) -> None:
        self.widget, self._onTicked = widget, onTicked
        self.rows: list[Row] = []
        widget.connect("itemChanged(QListWidgetItem*)", self._changed)

    def show(self, rows: Sequence[Row], chosen: Collection[Any]) -> None:
        """Show the rows. One is ticked if all its members are chosen, and half if some are."""
        wasBlocked = self.widget.blockSignals(True)
        if list(rows) != self.rows:  # a list that is built again loses its scroll position
            self.rows = list(rows)
            self.widget.clear()
            self.widget.addItems(["    " * row.depth + row.text for row in rows])
        for index, row in enumerate(rows):
            ticks = [member in chosen for member in row.members]
            state = qt.Qt.PartiallyChecked if any(ticks) else qt.Qt.Unchecked
            self.widget.item(index).setCheckState(qt.Qt.Checked if all(ticks) else state)
        self.widget.blockSignals(wasBlocked)

    def _changed(self, item: Any) -> None:
        self._onTicked(self.rows[self.widget.row(item)].members, item.checkState() == qt.Qt.Checked)
