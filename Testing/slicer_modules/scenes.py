"""Small things to put in a scene."""

import numpy as np
import slicer
import vtk

from neural_anatomy.core.volume import Volume
from neural_anatomy.scene.images import toOriented, writeVolume
from neural_anatomy.scene.nodes import FLIP, addNode
from neural_unfolding.scene.targets import addTargets
from neural_unfolding.targets.target import Target

SLOPE = np.array([1.0, 3.0, 7.0])


def addVolume(volume, name="Scan", kind="vtkMRMLScalarVolumeNode"):
    node = addNode(kind, name)
    writeVolume(node, volume)
    return node


def addRamp(name="Scan"):
    """A volume whose value is SLOPE times its RAS position, so that a pixel tells where it is."""
    matrix = np.diag([3.0, 3.0, 3.0, 1.0])
    matrix[:3, 3] = -75
    lps = Volume(np.empty(0), matrix).to_lps(np.moveaxis(np.indices((51,) * 3)[::-1], 0, -1))
    return addVolume(Volume(((lps * FLIP) @ SLOPE).astype(np.float32), matrix), name)


def addArcs(folder="Arcs"):
    """Three arcs on a ball, which no sheet holds without some distortion."""
    angles, arcs = np.linspace(-0.9, 0.9, 7), []
    for number, height in enumerate((-18, 0, 18), 1):
        radius = np.sqrt(35**2 - height**2)
        points = np.c_[radius * np.sin(angles), -radius * np.cos(angles), height + 0 * angles]
        arcs.append(Target(f"Arc {number}", points))
    return addTargets(arcs, folder)


def addSegmentation(masks, name="Segmentation"):
    """Drawn on a scan that has the last mask's grid, and has since been deleted."""
    node, scan = addNode("vtkMRMLSegmentationNode", name), addVolume([*masks.values()][-1], "Old")
    node.SetReferenceImageGeometryParameterFromVolumeNode(scan)
    slicer.mrmlScene.RemoveNode(scan)
    return node, [
        node.AddSegmentFromBinaryLabelmapRepresentation(toOriented(mask), label)
        for label, mask in masks.items()
    ]


def addTurn(degrees=30, shift=(12, -7, 20)):
    transform, node = vtk.vtkTransform(), addNode("vtkMRMLLinearTransformNode", "Turn")
    transform.Translate(*shift)
    transform.RotateWXYZ(degrees, 1, 2, 3)
    node.SetMatrixTransformToParent(transform.GetMatrix())
    return node


def addWarp():
    corners = 160.0 * (np.moveaxis(np.indices((2, 2, 2)), 0, -1).reshape(-1, 3) - 0.5)
    spline, node = vtk.vtkThinPlateSplineTransform(), addNode("vtkMRMLTransformNode", "Warp")
    for setLandmarks, middle in (
        (spline.SetSourceLandmarks, (0, 0, 0)),
        (spline.SetTargetLandmarks, (6, -5, 8)),
    ):
        points = vtk.vtkPoints()
        for point in (*corners, middle):
            points.InsertNextPoint(*point)
        setLandmarks(points)
    spline.SetBasisToR()
    node.SetAndObserveTransformFromParent(spline)
    return node


def pixels(node):
    return slicer.util.arrayFromVolume(node)[0].copy()


def valueAt(node, ras):
    """The nearest voxel."""
    matrix = vtk.vtkMatrix4x4()
    node.GetRASToIJKMatrix(matrix)
    ijk = np.rint(matrix.MultiplyPoint([*ras, 1])[:3]).astype(int)
    return slicer.util.arrayFromVolume(node)[tuple(ijk[::-1])]


def curvePoints(node):
    return slicer.util.arrayFromMarkupsCurvePoints(node, world=True).copy()


def folderOf(node):
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    return hierarchy.GetItemParent(hierarchy.GetItemByDataNode(node))


def savedNodes():
    return [n for n in slicer.mrmlScene.GetNodes() if n.GetSaveWithScene() and not n.IsSingleton()]
