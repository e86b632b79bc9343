"""The panel's table of vessels, with each one's narrowest place."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import qt
from slicer.i18n import tr as _

from neural_anatomy.scene.nodes import FLIP
from neural_unfolding.files.profiles import SUMMARY_COLUMNS, summary_rows
from neural_unfolding.quality.profiles import Profile


class ProfileTable:
    """Drives a QTableWidget. A click on a row gives `goTo` the RAS point of its narrowest place."""

    def __init__(self, widget: Any, goTo: Callable[[np.ndarray], object]) -> None:
        self._widget, self._goTo = widget, goTo
        self._profiles: Sequence[Profile] = ()
        self._columns = {
            "name": (_("Vessel"), "{}"),
            "usual_diameter_mm": (_("Usual, mm"), "{:.1f}"),
            "least_diameter_mm": (_("Least, mm"), "{:.1f}"),
            "diameter_stenosis_percent": (_("Narrowed"), "{:.0f}%"),
        }
        widget.columnCount = len(self._columns)
        widget.setHorizontalHeaderLabels([title for title, _form in self._columns.values()])
        widget.verticalHeader().visible = False
        widget.connect("cellClicked(int,int)", self._onClicked)

    def show(self, profiles: Sequence[Profile]) -> None:
        """List these profiles, unless they are listed already."""
        if profiles is self._profiles:
            return
        self._profiles, self._widget.rowCount = profiles, len(profiles)
        for row, values in enumerate(summary_rows(profiles)):
            for column, (key, (_title, form)) in enumerate(self._columns.items()):
                value = values[SUMMARY_COLUMNS.index(key)]
                cell = qt.QTableWidgetItem("" if value == "" else form.format(value))
                self._widget.setItem(row, column, cell)
        self._widget.resizeColumnsToContents()

    def _onClicked(self, row: int) -> None:
        if narrowest := self._profiles[row].narrowest:
            self._goTo(narrowest.point * FLIP)
