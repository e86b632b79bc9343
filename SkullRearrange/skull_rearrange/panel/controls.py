"""The controls that only this panel has."""

from collections.abc import Callable
from dataclasses import Field
from typing import Any

import qt

from neural_anatomy.panel.checklist import CheckList
from neural_anatomy.panel.controls import Choice, Control

MOST_ROWS = 3


class OptionalLength(Control):
    """A tick box and a number, which so never passes through the lengths that are too small."""

    def __init__(self, field: Field, least: float, usual: float, offText: str) -> None:
        super().__init__(qt.QDoubleSpinBox(), "valueChanged(double)", "value")
        self._range, self._usual = (least, field.metadata["limits"][1]), usual
        self._offText = offText
        self.input.singleStep = 0.5
        self.input.keyboardTracking = False
        self.tick, self.widget = qt.QCheckBox(), qt.QWidget()
        row = qt.QHBoxLayout(self.widget)
        row.setContentsMargins(0, 0, 0, 0)
        row.addWidget(self.tick)
        row.addWidget(self.input, 1)
        self._switch(False)
        self.tick.connect("toggled(bool)", self._switch)

    def _switch(self, isOn: bool) -> None:
        self.input.enabled = isOn
        self.input.specialValueText = "" if isOn else self._offText
        self.input.setRange(*(self._range if isOn else (0.0, 0.0)))
        self.input.value = self._usual if isOn else 0.0

    def show(self, value: float) -> None:
        self.tick.checked = bool(value)
        super().show(value)


def worded(texts: dict[str, str]) -> Callable[[Field], Control]:
    """Makes a combo box that shows each of a setting's choices in the user's words."""

    def make(field: Field) -> Control:
        control = Choice(field)
        for index, choice in enumerate(field.metadata["choices"]):
            control.input.setItemText(index, texts[choice])
        return control

    return make


def fitRows(listed: CheckList) -> None:
    """Make a list as high as its first few rows, and hide it if it has none."""
    widget, count = listed.widget, min(len(listed.rows), MOST_ROWS)
    widget.visible = bool(count)
    if count:
        widget.setFixedHeight(count * widget.sizeHintForRow(0) + 2 * widget.frameWidth)


class KeyedComboBox:
    """Drives a QComboBox whose rows have keys."""

    def __init__(self, box: Any, onChosen: Callable[[str], object]) -> None:
        self._box = box
        self._rows: list[tuple[str, str]] = []
        box.connect("currentIndexChanged(int)", lambda index: onChosen(self._rows[index][0]))

    def show(self, texts: dict[str, str], chosen: str) -> None:
        wasBlocked = self._box.blockSignals(True)
        if list(texts.items()) != self._rows:
            self._rows = list(texts.items())
            self._box.clear()
            self._box.addItems(list(texts.values()))
        self._box.currentIndex = list(texts).index(chosen) if chosen in texts else 0
        self._box.blockSignals(wasBlocked)
