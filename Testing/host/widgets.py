"""Stand-ins for CTK's and Slicer's widgets.

To add one, write a class of the real name on StandIn and the real Qt base. Its public names are
all that modules can use, and a test checks them against Slicer's own.
"""

import slicer
from PyQt5 import QtCore, QtGui, QtWidgets

from Testing.host.pythonqt import Signal, StandIn


def stored(name, default, afterwards=None):
    """A plain property. `afterwards` names a method to call once it is set."""

    def write(self, value):
        if not isinstance(value, type(default)):
            raise TypeError(f"{name} must be a {type(default).__name__}, not {value!r}")
        self.__dict__[f"_{name}"] = value
        if afterwards:
            getattr(self, afterwards)()

    return property(lambda self: self.__dict__.get(f"_{name}", default), write)


def _fill(widget, *parts):
    row = QtWidgets.QHBoxLayout(widget)
    row.setContentsMargins(0, 0, 0, 0)
    for part in parts:
        row.addWidget(part)


class qMRMLWidget(StandIn, QtWidgets.QWidget):
    mrmlSceneChanged = Signal("vtkMRMLScene*")

    def setMRMLScene(self, scene):
        self.mrmlSceneChanged.emit(scene)


class ctkCollapsibleButton(StandIn, QtWidgets.QAbstractButton):
    contentsCollapsed = Signal("bool")
    collapsed = stored("collapsed", False, "_fold")
    _BAR, _wasCollapsed = 24, False

    def __init__(self, parent=None):
        super().__init__(parent)
        self.setContentsMargins(0, self._BAR, 0, 0)

    def _fold(self):
        self.setMaximumHeight(self._BAR if self.collapsed else QtWidgets.QWIDGETSIZE_MAX)
        if self.collapsed != self._wasCollapsed:
            self._wasCollapsed = self.collapsed
            self.contentsCollapsed.emit(self.collapsed)

    def paintEvent(self, _event):
        painter, bar = QtGui.QPainter(self), QtCore.QRect(0, 0, self.width(), self._BAR)
        painter.fillRect(bar, QtGui.QColor(218, 220, 224))
        title = f"  {'▸' if self.collapsed else '▾'}  {self.text()}"
        painter.drawText(bar, QtCore.Qt.AlignVCenter, title)


class ctkSliderWidget(StandIn, QtWidgets.QWidget):
    """As in CTK, a page is 10 units, and the slider carries a value's fraction of a step along."""

    valueChanged = Signal("double")
    pageStep = stored("pageStep", 10.0, "_place")

    def __init__(self, parent=None):
        super().__init__(parent)
        self._slider, self._box = (
            QtWidgets.QSlider(QtCore.Qt.Horizontal),
            QtWidgets.QDoubleSpinBox(),
        )
        self._offset = 0.0
        self._box.valueChanged.connect(self._moved)
        self._slider.valueChanged.connect(
            lambda steps: self._box.setValue((steps + self._offset) * self.singleStep)
        )
        _fill(self, self._slider, self._box)

    def _moved(self, value):
        self._place()
        self.valueChanged.emit(value)

    def _place(self):
        step = self.singleStep
        self._offset = self.value / step - round(self.value / step)
        with QtCore.QSignalBlocker(self._slider):
            self._slider.setRange(round(self.minimum / step), round(self.maximum / step))
            self._slider.setPageStep(round(self.pageStep / step))
            self._slider.setValue(round(self.value / step))

    def showEvent(self, _event):
        self._place()

    def _ofBox(name):
        return property(
            lambda self: getattr(self._box, name)(),
            lambda self, value: getattr(self._box, f"set{name[0].upper()}{name[1:]}")(value),
        )

    value, minimum, maximum, singleStep, decimals, suffix = map(
        _ofBox, ("value", "minimum", "maximum", "singleStep", "decimals", "suffix")
    )


class qMRMLNodeComboBox(StandIn, QtWidgets.QWidget):
    """Like the real one, it falls to a neighbour when its node goes, and to none after a load."""

    currentNodeChanged = Signal("vtkMRMLNode*")
    nodeTypes = stored("nodeTypes", [])
    noneEnabled = stored("noneEnabled", False)
    addEnabled = stored("addEnabled", True)
    noneDisplay = stored("noneDisplay", "None")
    removeEnabled = stored("removeEnabled", True)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._box, self._nodes, self._current = QtWidgets.QComboBox(), [], None
        self._tags = []
        _fill(self, self._box)

    def setMRMLScene(self, scene):
        while self._tags:
            slicer.mrmlScene.RemoveObserver(self._tags.pop())
        if scene is not None:
            events = (scene.NodeAddedEvent, scene.NodeRemovedEvent)
            self._tags = [scene.AddObserver(event, self._list) for event in events]
            self._tags.append(scene.AddObserver(scene.EndImportEvent, self._reset))
            self._list(scene)

    def _reset(self, scene, _event):
        self.setCurrentNode(None)
        self._list(scene)

    def _list(self, scene, _event=None):
        index = self._box.currentIndex()
        self._nodes = [None] * self.noneEnabled + [
            node
            for node in scene.GetNodes()
            if any(map(node.IsA, self.nodeTypes)) and not node.GetHideFromEditors()
        ]
        if self._current in self._nodes or not self._nodes:
            self.setCurrentNode(self._current)
        else:
            self.setCurrentNode(self._nodes[min(max(index, 0), len(self._nodes) - 1)])

    def currentNode(self):
        return self._current

    def setCurrentNode(self, node):
        earlier, self._current = self._current, node if node in self._nodes else None
        self._box.clear()
        self._box.addItems([each.GetName() if each else self.noneDisplay for each in self._nodes])
        if self._current in self._nodes:
            self._box.setCurrentIndex(self._nodes.index(self._current))
        if self._current is not earlier:
            self.currentNodeChanged.emit(self._current)


class qMRMLTableView(StandIn, QtWidgets.QTableView):
    _node = None

    def setMRMLTableNode(self, node):
        self._node, model = node, QtGui.QStandardItemModel(self)
        for index in range(node.GetNumberOfColumns() if node else 0):
            cells = (node.GetCellText(row, index) for row in range(node.GetNumberOfRows()))
            model.appendColumn(list(map(QtGui.QStandardItem, cells)))
            model.setHeaderData(index, QtCore.Qt.Horizontal, node.GetColumnName(index))
        self.setModel(model)
        self.resizeColumnsToContents()

    def mrmlTableNode(self):
        return self._node


class qMRMLSegmentEditorWidget(qMRMLWidget):
    """It keeps its choices, and paints nothing."""

    _segmentation = _volume = _segmentID = None

    def setSegmentationNode(self, node):
        self._segmentation = slicer.vtkMRMLSegmentationNode.SafeDownCast(node)

    def setSourceVolumeNode(self, node):
        self._volume = slicer.vtkMRMLScalarVolumeNode.SafeDownCast(node)

    def setCurrentSegmentID(self, segmentID):
        self._segmentID = segmentID

    def segmentationNode(self):
        return self._segmentation

    def sourceVolumeNode(self):
        return self._volume

    def currentSegmentID(self):
        return self._segmentID
