"""Builds a Qt Designer file through the strict wrappers, so that a wrong property raises."""

import sys
from pathlib import Path
from xml.etree import ElementTree

from PyQt5 import QtCore, QtWidgets

from Testing.host.pythonqt import unwrap

MARGINS = ("leftMargin", "topMargin", "rightMargin", "bottomMargin")


def _constant(text):
    scope, name = text.split("::")
    return int(getattr(getattr(sys.modules["qt"], scope), name))


VALUES = {
    "string": lambda element: element.text or "",
    "bool": lambda element: element.text == "true",
    "number": lambda element: int(element.text),
    "double": lambda element: float(element.text),
    "stringlist": lambda element: [string.text for string in element],
    "size": lambda element: QtCore.QSize(*(int(side.text) for side in element)),
    "enum": lambda element: _constant(element.text),
    "set": lambda element: sum(map(_constant, element.text.split("|"))),
}


def _make(element):
    name = element.get("class")
    module = {"Q": "qt", "c": "ctk", "q": "slicer"}[name[0]]
    made = getattr(sys.modules[module], name)()
    made.name = element.get("name")
    values = {p.get("name"): VALUES[p[0].tag](p[0]) for p in element.findall("property")}
    if MARGINS[0] in values:
        made.setContentsMargins(*map(values.pop, MARGINS))
    for name, value in values.items():
        setattr(made, name, value)
    return made


def _build(element):
    made = _make(element)
    if (layout := element.find("layout")) is not None:
        made.setLayout(_build(layout))
    for item in element.findall("item"):
        _place(unwrap(made), item)
    for page in element.findall("widget"):  # of a QTabWidget
        made.addTab(_build(page), page.findtext("attribute/string"))
    return made


def _place(layout, item):
    if item[0].tag == "spacer":
        layout.addStretch(1)
        return
    part, kind = unwrap(_build(item[0])), item[0].tag.capitalize()
    if isinstance(layout, QtWidgets.QFormLayout):
        role = layout.SpanningRole if item.get("colspan") else int(item.get("column"))
        getattr(layout, f"set{kind}")(int(item.get("row")), role, part)
    else:
        getattr(layout, f"add{kind}")(part)


class QUiLoader:
    def load(self, file):
        root = ElementTree.fromstring(Path(file.fileName()).read_bytes())
        assert root.find("connections/connection") is None, "Connect signals in the code."
        declared = {custom.findtext("class") for custom in root.iter("customwidget")}
        used = {widget.get("class") for widget in root.iter("widget")}
        assert {name for name in used if name[0] != "Q"} <= declared
        return _build(root.find("widget"))
