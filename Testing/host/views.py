"""Slice and 3D views on Slicer's own logics and displayable managers, drawn off screen."""

import numpy as np
import slicer
import vtk
from PyQt5 import QtCore, QtWidgets
from vtk.util.numpy_support import vtk_to_numpy

from Testing.host.pythonqt import StandIn
from Testing.host.widgets import qMRMLWidget

SLICE_MANAGERS = ("Crosshair", "Markups", "ColorLegend", "ModelSlice")
THREE_D_MANAGERS = ("Camera", "View", "Model", "Markups", "ColorLegend", "OrientationMarker")


class Canvas:
    """A render window for one view node."""

    def __init__(self, viewNode, factory, size):
        self.window, self.renderer = vtk.vtkRenderWindow(), vtk.vtkRenderer()
        self.window.SetOffScreenRendering(True)
        self.window.SetMultiSamples(0)
        self.window.SetSize(*size)
        self.window.AddRenderer(self.renderer)
        self.interactor = vtk.vtkGenericRenderWindowInteractor()
        self.interactor.SetRenderWindow(self.window)
        self.interactor.SetInteractorStyle(vtk.vtkInteractorStyleUser())
        self.interactor.EnableRenderOff()
        self.interactor.Initialize()
        self.managers = slicer.vtkMRMLDisplayableManagerGroup()
        self.managers.Initialize(factory.GetInstance(), self.renderer)
        self.managers.SetMRMLDisplayableNode(viewNode)

    def picture(self):
        """RGB, with the top row first."""
        self.window.Render()
        grab = vtk.vtkWindowToImageFilter()
        grab.SetInput(self.window)
        grab.ReadFrontBufferOff()
        grab.ShouldRerenderOff()
        grab.Update()
        pixels = vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars())
        return pixels.reshape(*self.window.GetSize()[::-1], 3)[::-1].copy()


class SliceView:
    """What a test does to a slice view. Nothing is drawn until `picture`."""

    widget = None

    def __init__(self, node, applicationLogic):
        self.node, self.logic = node, slicer.vtkMRMLSliceLogic()
        self.logic.SetMRMLApplicationLogic(applicationLogic)
        self.logic.SetMRMLScene(slicer.mrmlScene)
        self.logic.SetSliceNode(node)
        applicationLogic.GetSliceLogics().AddItem(self.logic)
        self.canvas = self._makeCanvas()
        self.resize((640, 480))

    def resize(self, size):
        if self.widget:
            self.widget.resize(*size)
        self.logic.ResizeSliceNode(*size)
        self.canvas.window.SetSize(*size)

    def _makeCanvas(self):
        canvas = Canvas(self.node, slicer.vtkMRMLSliceViewDisplayableManagerFactory, (640, 480))
        canvas.renderer.GetActiveCamera().ParallelProjectionOn()
        self.style = slicer.vtkMRMLSliceViewInteractorStyle()
        self.style.SetSliceLogic(self.logic)
        self.style.SetDisplayableManagers(canvas.managers)
        self.style.SetInteractor(canvas.interactor)
        self._actor, mapper = vtk.vtkActor2D(), vtk.vtkImageMapper()
        mapper.SetColorWindow(255)
        mapper.SetColorLevel(127.5)
        self._actor.SetMapper(mapper)
        self._actor.GetProperty().SetDisplayLocationToBackground()
        canvas.renderer.AddViewProp(self._actor)
        return canvas

    def picture(self):
        canvas, connection = self.canvas, self.logic.GetImageDataConnection()
        self._actor.GetMapper().SetInputConnection(connection)
        self._actor.SetVisibility(connection is not None)
        return canvas.picture()

    def pixelOf(self, ras):
        """(x, y) from the bottom left."""
        toRAS = slicer.util.arrayFromVTKMatrix(self.node.GetXYToRAS())
        return np.rint(np.linalg.solve(toRAS, [*ras, 1])[:2]).astype(int)

    def mouse(self, ras, event="MouseMoveEvent"):
        self.canvas.interactor.SetEventInformation(*self.pixelOf(ras).tolist())
        self.canvas.interactor.InvokeEvent(event)

    def click(self, ras):
        for event in ("MouseMoveEvent", "LeftButtonPressEvent", "LeftButtonReleaseEvent"):
            self.mouse(ras, event)


class ThreeDView:
    def __init__(self, node):
        self.node, self.size = node, (640, 480)
        self.canvas = Canvas(node, slicer.vtkMRMLThreeDViewDisplayableManagerFactory, self.size)

    def resize(self, size):
        self.size = size

    def picture(self):
        self.canvas.window.SetSize(*self.size)
        self.canvas.renderer.ResetCameraClippingRange()
        return self.canvas.picture()


class qMRMLSliceView(StandIn, QtWidgets.QWidget):
    def __init__(self, view):
        super().__init__()
        self._view = view
        view.widget = self
        self.resize(*view.canvas.window.GetSize())

    def interactorObserver(self):
        return self._view.style

    def interactor(self):
        return self._view.canvas.interactor

    def renderWindow(self):
        return self._view.canvas.window

    def scheduleRender(self):
        pass


class qMRMLSliceWidget(qMRMLWidget):
    def __init__(self, view):
        super().__init__()
        self._view, self._inner = view, qMRMLSliceView(view)

    def sliceView(self):
        return self._inner

    def sliceLogic(self):
        return self._view.logic

    def mrmlSliceNode(self):
        return self._view.node

    def mrmlSliceCompositeNode(self):
        return self._view.logic.GetSliceCompositeNode()


class qMRMLThreeDView(StandIn, QtWidgets.QWidget):
    def __init__(self, view):
        super().__init__()
        self._view = view

    def mrmlViewNode(self):
        return self._view.node

    def cameraNode(self):
        managers = self._view.canvas.managers
        camera = managers.GetDisplayableManagerByClassName("vtkMRMLCameraDisplayableManager")
        return camera.GetCameraNode()


class qMRMLThreeDWidget(qMRMLWidget):
    def __init__(self, view):
        super().__init__()
        self._view, self._inner = view, qMRMLThreeDView(view)

    def threeDView(self):
        return self._inner


class qSlicerLayoutManager(StandIn, QtCore.QObject):
    """Slicer's layout logic reads the layout's XML and makes its view nodes."""

    def __init__(self, applicationLogic):
        super().__init__()
        self._applicationLogic, self._widgets = applicationLogic, {}
        for factory, names, segmentations in (
            (slicer.vtkMRMLSliceViewDisplayableManagerFactory, SLICE_MANAGERS, "2D"),
            (slicer.vtkMRMLThreeDViewDisplayableManagerFactory, THREE_D_MANAGERS, "3D"),
        ):
            factory.GetInstance().SetMRMLApplicationLogic(applicationLogic)
            classes = [f"vtkMRML{name}DisplayableManager" for name in names]
            for name in (*classes, f"vtkMRMLSegmentationsDisplayableManager{segmentations}"):
                factory.GetInstance().RegisterDisplayableManager(name)
        self._logic = slicer.vtkMRMLLayoutLogic()
        self._logic.SetMRMLScene(slicer.mrmlScene)
        self.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)

    @property
    def layout(self):
        return self._logic.GetLayoutNode().GetViewArrangement()

    @property
    def threeDViewCount(self):
        return slicer.mrmlScene.GetNumberOfNodesByClass("vtkMRMLViewNode")

    def setLayout(self, layout):
        assert self._logic.GetLayoutNode().IsLayoutDescription(layout)
        self._logic.GetLayoutNode().SetViewArrangement(layout)
        shown = list(self._logic.GetViewNodes())
        for node in (*self._widgets, *shown):
            node.SetMappedInLayout(node in shown)
            self._widget(node)

    def _widget(self, node):
        if node is not None and node not in self._widgets:
            if node.IsA("vtkMRMLSliceNode"):
                self._widgets[node] = qMRMLSliceWidget(SliceView(node, self._applicationLogic))
            else:
                self._widgets[node] = qMRMLThreeDWidget(ThreeDView(node))
        return self._widgets.get(node)

    def layoutLogic(self):
        return self._logic

    def sliceWidget(self, name):
        return self._widget(slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode"))

    def threeDWidget(self, index):
        """Slicer's order is a hash table's, so here the first view comes last."""
        return self._widget(slicer.util.getNodesByClass("vtkMRMLViewNode")[-1 - index])

    def sliceViewNames(self):
        """In a hash table's order too."""
        return [n.GetLayoutName() for n in slicer.util.getNodesByClass("vtkMRMLSliceNode")[::-1]]
