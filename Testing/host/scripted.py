"""Stands for slicer.ScriptedLoadableModule, and for the objects that hold a loaded module."""

import unittest
from pathlib import Path

import slicer
from PyQt5 import QtCore, QtWidgets

from Testing.host.pythonqt import StandIn
from Testing.host.widgets import qMRMLWidget, stored


class qSlicerScriptedLoadableModule(StandIn, QtCore.QObject):
    title, helpText = stored("title", ""), stored("helpText", "")
    acknowledgementText = stored("acknowledgementText", "")
    categories, contributors = stored("categories", []), stored("contributors", [])
    dependencies, hidden = stored("dependencies", []), stored("hidden", False)

    def __init__(self, path, represent):
        super().__init__()
        self._path, self._represent, self._representation = str(path), represent, None

    @property
    def path(self):
        return self._path

    def widgetRepresentation(self):
        if self._representation is None:
            self._representation = qSlicerScriptedLoadableModuleWidget()
            self._representation._widget = self._represent(self._representation)
        return self._representation


class qSlicerScriptedLoadableModuleWidget(qMRMLWidget):
    def __init__(self):
        super().__init__()
        QtWidgets.QVBoxLayout(self).setContentsMargins(0, 0, 0, 0)

    def self(self):
        return self._widget


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent, self.moduleName = parent, type(self).__name__


class ScriptedLoadableModuleWidget:
    def __init__(self, parent=None):
        self.parent, self.layout = parent, parent.layout()
        self.moduleName = type(self).__name__.removesuffix("Widget")

    def resourcePath(self, filename):
        return str(Path(slicer.util.modulePath(self.moduleName)).parent / "Resources" / filename)

    def setup(self):
        pass

    def cleanup(self):
        pass


class ScriptedLoadableModuleLogic:
    def __init__(self, parent=None):
        self.moduleName = type(self).__name__.removesuffix("Logic")

    def getParameterNode(self):
        node = slicer.mrmlScene.GetSingletonNode(self.moduleName, "vtkMRMLScriptedModuleNode")
        if node is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(self.moduleName)
            node.SetName(self.moduleName)
            slicer.mrmlScene.AddNode(node)
        return node


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message, requestedDelay=None, msec=None):
        slicer.app.processEvents()
