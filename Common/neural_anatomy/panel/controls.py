"""A widget for each kind of setting. Its range and default come from the setting's field."""

import math
from collections.abc import Callable
from dataclasses import Field
from typing import Any, cast

import qt
from slicer.i18n import tr as _

STEPS_A_DECADE = 20


class Control:
    """A setting's widget. `widget` goes in the form, and the user works `input`, a part of it."""

    def __init__(self, widget: Any, signal: str, attribute: str) -> None:
        self.widget = self.input = widget
        self.signal, self._attribute = signal, attribute

    def read(self) -> Any:
        """The value that the control shows."""
        return getattr(self.input, self._attribute)

    def show(self, value: Any) -> None:
        """Show a value."""
        if self.read() != value:
            setattr(self.input, self._attribute, value)


MakeControl = Callable[[Field], Control]


class Choice(Control):
    """A combo box of a setting's choices."""

    def __init__(self, field: Field) -> None:
        super().__init__(qt.QComboBox(), "currentIndexChanged(int)", "currentIndex")
        self._choices = field.metadata["choices"]
        self.input.addItems([str(choice) for choice in self._choices])

    def read(self) -> Any:
        return self._choices[self.input.currentIndex]

    def show(self, value: Any) -> None:
        self.input.currentIndex = self._choices.index(value) if value in self._choices else -1


class LogSlider(Control):
    """A logarithmic slider for a weight, with the default on one of its steps."""

    def __init__(self, field: Field) -> None:
        super().__init__(qt.QSlider(qt.Qt.Horizontal), "valueChanged(int)", "value")
        self._limits = low, high = field.metadata["limits"]
        self._unit: float = cast(float, field.default) or high / 10
        self._least = low or self._unit / 100
        self.input.setRange(math.floor(self._steps(low)), math.ceil(self._steps(high)))
        self._number = qt.QLabel()
        self._number.minimumWidth = 44
        self.input.pageStep = STEPS_A_DECADE // 5
        self.widget = sideBySide(self.input, self._number)

    def _steps(self, value: float) -> float:
        return STEPS_A_DECADE * math.log10(max(value, self._least) / self._unit)

    def read(self) -> float:
        low, high = self._limits
        if self.input.value == self.input.minimum:
            return float(low)
        value = float(f"{self._unit * 10 ** (self.input.value / STEPS_A_DECADE):.3g}")
        return float(min(max(value, low), high))

    def show(self, value: float) -> None:
        if self.read() != value:
            self.input.value = round(self._steps(value))
        self._number.text = f"{value:g}"


class Slider(Control):
    """A linear slider and a spin box, over a setting's limits.

    The box takes any value, and the slider keeps to whole steps, so that it can always reach 0.
    CTK's slider would carry the box's fraction of a step along.

    Args:
        field: The setting.
        step: The slider's step. The default suits the limits.
        zeroText: What the box shows in place of a lowest value of 0.
    """

    def __init__(self, field: Field, step: float = 0, zeroText: str = "") -> None:
        super().__init__(qt.QDoubleSpinBox(), "valueChanged(double)", "value")
        low, high = field.metadata["limits"]
        self._step = step or (0.05 if high - low <= 5 else 0.5)
        self.input.decimals = 0 if self._step >= 1 else 2
        self.input.singleStep, self.input.specialValueText = self._step, zeroText
        self.input.keyboardTracking = False
        self.input.minimumWidth = 76
        self.input.setRange(low, high)
        self.slider = qt.QSlider(qt.Qt.Horizontal)
        self.slider.setRange(round(low / self._step), round(high / self._step))
        self.slider.pageStep = 2
        self._place()
        self.slider.connect("valueChanged(int)", lambda steps: self.show(steps * self._step))
        self.input.connect("valueChanged(double)", self._place)
        self.widget = sideBySide(self.slider, self.input)

    def _place(self) -> None:
        wasBlocked = self.slider.blockSignals(True)
        self.slider.value = round(self.input.value / self._step)
        self.slider.blockSignals(wasBlocked)


def sideBySide(*widgets: Any) -> Any:
    """One widget that holds these in a row."""
    holder = qt.QWidget()
    row = qt.QHBoxLayout(holder)
    row.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        row.addWidget(widget)
    return holder


def number(field: Field, zeroText: str = "") -> Control:
    """A spin box. Where 0 is both the default and the least, it reads `zeroText` or "Automatic"."""
    low, high = field.metadata["limits"] or (-1e9, 1e9)
    if isinstance(field.default, int):
        widget, signal = qt.QSpinBox(), "valueChanged(int)"
        widget.setRange(int(low), int(min(high, 2**31 - 1)))
    else:
        widget, signal = qt.QDoubleSpinBox(), "valueChanged(double)"
        widget.decimals = max(2, -math.floor(math.log10(low))) if low > 0 else 2
        widget.singleStep = 0.1 if high - low <= 20 else 1.0
        widget.setRange(low, high)
    if field.default == low == 0:
        widget.specialValueText = zeroText or _("Automatic")
    widget.keyboardTracking = False  # half a typed number is not a choice
    return Control(widget, signal, "value")


def plainControl(field: Field) -> Control:
    """A check box, combo box, line edit or spin box, as the setting's type asks."""
    if isinstance(field.default, bool):
        return Control(qt.QCheckBox(), "toggled(bool)", "checked")
    if field.metadata["choices"]:
        return Choice(field)
    if isinstance(field.default, str):
        return Control(qt.QLineEdit(), "textChanged(QString)", "text")
    return number(field)
