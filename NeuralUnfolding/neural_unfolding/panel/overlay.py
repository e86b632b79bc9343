"""Pictures drawn over a slice view, in the view's own points, whatever its pan and zoom."""

from typing import Any

import numpy as np
import vtk
from PIL import Image
from vtk.util.numpy_support import numpy_to_vtk


def density(widget: Any) -> float:
    """The pixels to a point of a slice widget, which are 2 on a high-resolution screen."""
    pixels = widget.mrmlSliceNode().GetDimensions()[0]
    return min(max(pixels / max(widget.sliceView().width, 1), 1), 3)


def canvasSize(widget: Any) -> tuple[int, int]:
    """A slice widget's width and height in points."""
    width, height, _slices = widget.mrmlSliceNode().GetDimensions()
    return round(width / density(widget)), round(height / density(widget))


class ViewOverlay:
    """One picture over a view. `key` says what it was last drawn from."""

    def __init__(self) -> None:
        self.actor, self.key = vtk.vtkActor2D(), None
        self.actor.SetMapper(vtk.vtkImageMapper())
        self.actor.GetMapper().SetColorWindow(255)
        self.actor.GetMapper().SetColorLevel(127.5)
        self.actor.SetPickable(False)
        self.clear()

    def clear(self) -> None:
        self.key = None
        self.actor.SetVisibility(False)

    def show(self, widget: Any, picture: Image.Image, key: Any) -> None:
        """Draw an RGBA picture in a slice widget's top left corner."""
        renderer = widget.sliceView().renderWindow().GetRenderers().GetFirstRenderer()
        if not renderer.HasViewProp(self.actor):
            renderer.AddViewProp(self.actor)
        width, height = (round(side * density(widget)) for side in picture.size)
        pixels = np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR))[::-1]
        image = vtk.vtkImageData()
        image.SetDimensions(width, height, 1)
        image.GetPointData().SetScalars(numpy_to_vtk(pixels.reshape(-1, 4), deep=True))
        self.actor.GetMapper().SetInputData(image)
        self.actor.SetPosition(0, widget.mrmlSliceNode().GetDimensions()[1] - height)
        self.actor.SetVisibility(True)
        self.key = key
        widget.sliceView().scheduleRender()
