"""Rows of controls, bound to the settings in a parameter node."""

from collections.abc import Callable, Collection
from dataclasses import fields
from typing import Any

import qt
from slicer.i18n import translate

from neural_anatomy.panel.controls import Control, MakeControl, plainControl
from neural_anatomy.scene.parameters import Parameters
from neural_anatomy.settings import Settings


def _sentenceCase(text: str) -> str:
    return translate("NeuralAnatomy", text[:1].upper() + text[1:])


class SettingsForm:
    """A control for each setting. An edit is written to `parameters`, then `onEdited` is told."""

    def __init__(self, parameters: Parameters, onEdited: Callable[[], object]) -> None:
        self._parameters, self._onEdited = parameters, onEdited
        self._showing = False
        self.controls: dict[str, Control] = {}
        self.afterEdit: dict[str, Callable[[Any], object]] = {}  # each gets its setting's value
        self._labels: dict[str, Any] = {}

    def add(self, box: Any, name: str, label: str = "", make: MakeControl = plainControl) -> None:
        """Add a setting's row to a widget that has a form layout."""
        field = self._parameters.fields[name]
        control = self.controls[name] = make(field)
        words = _sentenceCase(name.replace("_mm", " (mm)").replace("_", " "))
        caption = self._labels[name] = qt.QLabel(label or f"{words}:")
        caption.toolTip = control.widget.toolTip = _sentenceCase(field.metadata["description"])
        box.layout().addRow(caption, control.widget)
        control.input.connect(control.signal, lambda: self._edited(name))

    def addSwitch(self, box: Any, name: str, label: str) -> None:
        """Add a setting's check box, which bears its own label, to a widget with a box layout."""
        field = self._parameters.fields[name]
        control = self.controls[name] = plainControl(field)
        control.input.text = label
        control.input.toolTip = _sentenceCase(field.metadata["description"])
        self._labels[name] = control.input
        box.layout().addWidget(control.input)
        control.input.connect(control.signal, lambda: self._edited(name))

    def addRest(self, box: Any, *kinds: type[Settings], without: Collection[str] = ()) -> None:
        """Add each setting of these stages that has no row yet, so that none is forgotten."""
        for name in (field.name for kind in kinds for field in fields(kind)):
            if name not in self.controls and name not in without:
                self.add(box, name)

    def setEnabled(self, name: str, enabled: bool) -> None:
        """Enable or grey out a setting's row."""
        self.controls[name].widget.enabled = self._labels[name].enabled = enabled

    def setVisible(self, name: str, visible: bool) -> None:
        """Show or hide a setting's row."""
        self.controls[name].widget.visible = self._labels[name].visible = visible

    def refresh(self) -> None:
        """Show each setting's value, without taking that for an edit."""
        self._showing = True
        try:
            for name, control in self.controls.items():
                control.show(self._parameters[name])
        finally:
            self._showing = False

    def _edited(self, name: str) -> None:
        if not self._showing:
            self._parameters[name] = self.controls[name].read()
            if name in self.afterEdit:
                self.afterEdit[name](self._parameters[name])
            self._onEdited()
