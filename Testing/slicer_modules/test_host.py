"""The host is strict, and offers nothing that Slicer lacks."""

import inspect
import json
import sys

import pytest
from PyQt5 import QtCore, QtWidgets, uic

from Testing.host import scripted
from Testing.host.application import standIns
from Testing.host.packaging import FOLDERS
from Testing.host.pythonqt import Signal, StandIn


@pytest.fixture(scope="module")
def api(shared):
    return json.loads((shared / "reference" / "slicer-api.json").read_text())


def lineage(api, name):
    """The entries of a class and its bases, and then the name of the Qt class under them."""
    entries = []
    while name in api["classes"]:
        entries.append(api["classes"][name])
        name = entries[-1]["bases"][0]
    return entries, name


def test_stand_ins_have_only_the_names_of_the_real_classes(api):
    for kind in standIns():
        entries, base = lineage(api, kind.__name__)
        assert entries, kind
        own = next(each for each in kind.__mro__ if not issubclass(each, StandIn))
        assert issubclass(getattr(QtWidgets, base, None) or getattr(QtCore, base), own), kind
        properties = {k: v for entry in entries[::-1] for k, v in entry["properties"].items()}
        methods = {m.split("(")[0] for e in entries for m in (*e["slots"], *e["invokables"])}
        for name, member in kind._declared().items():
            if isinstance(member, Signal):
                assert any(f"{name}({member.types})" in e["signals"] for e in entries), (kind, name)
            elif isinstance(member, property):
                assert name in properties, (kind, name)
                assert properties[name]["writable"] or not member.fset, (kind, name)
            else:
                assert name in methods - properties.keys(), (kind, name)


def test_base_classes_have_the_real_signatures(api):
    for name, methods in api["python"]["slicer.ScriptedLoadableModule"]["classes"].items():
        for method, function in vars(getattr(scripted, name)).items():
            if inspect.isfunction(function):
                parameters = inspect.signature(function).parameters.values()
                assert list(map(str, parameters)) == methods[method]


def test_the_rules_of_pythonqt(host):
    qt, ctk, slicer = (sys.modules[name] for name in ("qt", "ctk", "slicer"))
    button, slider, heard = qt.QPushButton("Go"), ctk.ctkSliderWidget(), []
    assert button.text == "Go"
    for wrong in (
        lambda: slider.setMinimum(0),
        lambda: slicer.qMRMLNodeComboBox().setNoneEnabled(True),
        lambda: setattr(button, "txet", ""),
        lambda: slider.connect("valueChanged(int)", print),
        lambda: button.connect("clickd()", print),
        lambda: qt.QNothing,
    ):
        with pytest.raises(AttributeError):
            wrong()
    slider.connect("valueChanged(double)", lambda: heard.append("bare"))
    slider.connect("valueChanged(double)", lambda value=None: heard.append(value))
    slider.connect("valueChanged(double)", lambda: 1 / 0)
    slider.value = 2
    assert heard == ["bare", 2.0]
    assert "ZeroDivisionError" in host.errors.pop()


@pytest.mark.parametrize("path", [p for f in FOLDERS for p in f.glob("Resources/UI/*.ui")], ids=str)
def test_qt_reads_the_ui_file_too(path, tmp_path):
    with (tmp_path / "ui.py").open("w") as file:
        uic.compileUi(path, file)
    assert "self.applyButton = " in (tmp_path / "ui.py").read_text()
