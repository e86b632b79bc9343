"""The host: a scene with Slicer's logics, `qt`, `ctk`, `slicer.app`, and the loading of modules."""

import importlib.util
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path
from types import ModuleType, SimpleNamespace

import slicer
import vtk
from PyQt5 import QtCore, QtGui, QtWidgets

from Testing.host import scripted, ui_loader, views, widgets
from Testing.host.desktop import Desktop
from Testing.host.pythonqt import Signal, StandIn, unwrap, wrap, wrapClass

LOGICS = {
    "Colors": slicer.vtkSlicerColorLogic,
    "Volumes": slicer.vtkSlicerVolumesLogic,
    "Markups": slicer.vtkSlicerMarkupsLogic,
    "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
    "Models": slicer.vtkSlicerModelsLogic,
    "Transforms": slicer.vtkSlicerTransformLogic,
}
PATIENCE_SECONDS = 120


class qSlicerModuleManager(StandIn, QtCore.QObject):
    def module(self, name):
        return unwrap(getattr(slicer.modules, name.lower(), None))


class qSlicerApplication(StandIn, QtCore.QObject):
    startupCompleted = Signal()

    def __init__(self, layoutManager):
        super().__init__()
        self._layoutManager, self._moduleManager = layoutManager, qSlicerModuleManager()

    def layoutManager(self):
        return self._layoutManager

    def moduleManager(self):
        return self._moduleManager

    def processEvents(self):
        QtWidgets.QApplication.processEvents()

    def pauseRender(self):
        pass

    def resumeRender(self):
        pass


class ctkDICOMDatabase(StandIn, QtCore.QObject):
    def __init__(self, files):
        super().__init__()
        self._files = files

    def fileForInstance(self, uid):
        return self._files.get(uid, "")


def standIns():
    found, kinds = [], [StandIn]
    while kinds:
        kinds = [child for kind in kinds for child in kind.__subclasses__()]
        found += kinds
    return found


def _module(name, **members):
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(members)
    return module


class Host:
    """There can be one in a process. `errors` collects what Slicer would only print."""

    def __init__(self):
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
        self._qt = QtWidgets.QApplication([])
        self._qt.setStyle("Fusion")
        self._qt.setFont(QtGui.QFont("DejaVu Sans", 9))
        self.errors, self.dialogs, self.folderToChoose = [], [], ""
        self.fileToChoose, self.dicomFiles = "", {}  # the latter by instance UID
        self.selected, self._sources, self._instances = None, {}, []
        self._makeScene()
        self._provideQt()
        self._provideSlicer()
        self.desktop = Desktop(self)

    def catchErrors(self):
        """Exceptions in Qt slots and VTK observers end in the hook. Returns the earlier one."""

        def catch(*error):
            self.errors.append("".join(traceback.format_exception(*error)))
            print(self.errors[-1], file=sys.stderr)

        earlier, sys.excepthook = sys.excepthook, catch
        return earlier

    def _makeScene(self):
        scene = self.scene = slicer.mrmlScene = slicer.vtkMRMLScene()
        self._cache = tempfile.TemporaryDirectory()
        manager, cache = slicer.vtkDataIOManager(), slicer.vtkCacheManager()
        cache.SetRemoteCacheDirectory(self._cache.name)
        manager.SetCacheManager(cache)
        scene.SetCacheManager(cache)
        scene.SetDataIOManager(manager)
        crosshair = slicer.vtkMRMLCrosshairNode()
        crosshair.SetCrosshairName("default")
        self.crosshair = scene.AddNode(crosshair)
        application = self._applicationLogic = slicer.vtkSlicerApplicationLogic()
        application.SetMRMLScene(scene)
        application.SetSliceLogics(vtk.vtkCollection())
        application.SetViewLogics(vtk.vtkCollection())
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)
        slicer.modules, self.logics = SimpleNamespace(), {}
        for name, kind in LOGICS.items():
            logic = self.logics[name] = kind()
            logic.SetMRMLApplicationLogic(application)
            logic.SetMRMLScene(scene)
            application.SetModuleLogic(name, logic)
            setattr(slicer.modules, name.lower(), SimpleNamespace(logic=lambda own=logic: own))

        scene.AddObserver(scene.NodeAddedEvent, self._addToHierarchy)
        scene.AddObserver(scene.NodeAboutToBeRemovedEvent, self._removeFromHierarchy)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _addToHierarchy(self, scene, _event, node):
        """The application's subject hierarchy plugins do this for each data node."""
        isData = node.IsA("vtkMRMLStorableNode") and not node.GetHideFromEditors()
        if isData and not scene.IsImporting():
            hierarchy = scene.GetSubjectHierarchyNode()
            hierarchy.CreateItem(hierarchy.GetSceneItemID(), node)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _removeFromHierarchy(self, scene, _event, node):
        """And this. An item that outlived its node would be found for a new one at that address."""
        if not (scene.IsClosing() or node.IsA("vtkMRMLSubjectHierarchyNode")):
            hierarchy = scene.GetSubjectHierarchyNode()
            if item := hierarchy.GetItemByDataNode(node):
                hierarchy.RemoveItem(item, False, False)

    def _provideQt(self):
        def qtName(name):
            for library in (QtWidgets, QtGui, QtCore):
                if name.startswith("Q") and hasattr(library, name):
                    return wrapClass(getattr(library, name))
            raise AttributeError(f"module 'qt' has no attribute '{name}'")

        dialog = SimpleNamespace(
            getExistingDirectory=lambda _parent, _title: self.folderToChoose,
            getOpenFileName=lambda _parent, _title, _folder, _filter: self.fileToChoose,
        )
        _module(
            "qt",
            Qt=QtCore.Qt,
            QUiLoader=ui_loader.QUiLoader,
            QFileDialog=dialog,
            __getattr__=qtName,
        )
        ctk = _module("ctk")
        for kind in standIns():
            setattr(
                ctk if kind.__name__.startswith("ctk") else slicer, kind.__name__, wrapClass(kind)
            )

    def _provideSlicer(self):
        self.layouts = views.qSlicerLayoutManager(self._applicationLogic)
        self._application = qSlicerApplication(self.layouts)
        slicer.app = wrap(self._application)
        slicer.dicomDatabase = wrap(ctkDICOMDatabase(self.dicomFiles))
        sys.modules["slicer.ScriptedLoadableModule"] = scripted
        _module("slicer.i18n", tr=lambda text: text, translate=lambda _context, text: text)
        self.segmentEditor = wrap(widgets.qMRMLSegmentEditorWidget())
        editor = SimpleNamespace(editor=self.segmentEditor)
        slicer.modules.segmenteditor = wrap(
            scripted.qSlicerScriptedLoadableModule("", lambda _: editor)
        )
        # These need the main window.
        slicer.util.selectModule = self.select
        slicer.util.errorDisplay = lambda text, **_options: self.dialogs.append(text)

    # Modules

    def load(self, folders):
        """As Slicer does: each folder joins the path only when its own modules are run."""
        for folder in folders:
            sys.path.insert(0, str(folder))
            for path in sorted(Path(folder).glob("*.py")):
                name = path.stem
                holder = scripted.qSlicerScriptedLoadableModule(
                    path, lambda parent, name=name: self._makeWidget(name, parent)
                )
                setattr(slicer.modules, name.lower(), wrap(holder))
                self._instances.append(getattr(self._execute(path), name)(wrap(holder)))
        for instance in self._instances:
            assert set(instance.parent.dependencies) <= self._sources.keys()
        self._application.startupCompleted.emit()

    def _execute(self, path):
        specification = importlib.util.spec_from_file_location(path.stem, path)
        module = self._sources[path.stem] = importlib.util.module_from_spec(specification)
        sys.modules[path.stem] = module
        specification.loader.exec_module(module)
        return module

    def _makeWidget(self, name, parent):
        widget = getattr(self._sources[name], f"{name}Widget")(wrap(parent))
        widget.setup()
        return widget

    def select(self, name):
        """Open a module, and return its widget."""
        if self.selected and hasattr(earlier := slicer.util.getModuleWidget(self.selected), "exit"):
            earlier.exit()
        self.selected, widget = name, slicer.util.getModuleWidget(name)
        if hasattr(widget, "enter"):
            widget.enter()
        return widget

    def logic(self, name):
        return getattr(self._sources[name], f"{name}Logic")()

    def unload(self, name):
        """Clean a module's widget up. The next `select` makes a new one."""
        holder = unwrap(getattr(slicer.modules, name.lower()))
        if holder._representation is not None:
            holder._representation._widget.cleanup()
            self._instances.append(holder._representation)  # or Qt would delete it mid-event
            holder._representation = None
        if self.selected == name:
            self.selected = None

    def reloadAndTest(self, name):
        self.unload(name)
        module = self._execute(Path(slicer.util.modulePath(name)))
        self.select(name)
        getattr(module, f"{name}Test")().runTest()

    # Being the user

    def view(self, name):
        """A slice view by its name, or "3D"."""
        layouts = self.layouts
        first = layouts.threeDWidget(layouts.threeDViewCount - 1)
        return (first if name == "3D" else layouts.sliceWidget(name))._view

    def click(self, button):
        self._qt.processEvents()
        assert button.enabled and not button.isHidden(), f"{button.name}: {button.toolTip}"
        button.click()

    def waitUntil(self, isDone):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            self._qt.processEvents()
            assert not self.errors, self.errors[0]
            if isDone():
                return
            assert time.monotonic() < deadline, self.dialogs

    def settle(self, panel):
        """Run the event loop until a panel has nothing left to do."""
        for _ in range(2):  # the first may end just as another timer is due
            self.waitUntil(lambda: panel.isIdle)

    def loadScene(self, path):
        """As the application does, into the scene as it is."""
        assert self.scene.ReadFromMRB(str(path), False)

    def saveAndReload(self, path):
        assert self.scene.WriteToMRB(str(path))
        self.scene.Clear(0)
        self._qt.processEvents()
        self.loadScene(path)
