"""A control for a length that 0 switches off."""

from dataclasses import Field

import qt

from neural_anatomy.panel.controls import Control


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
