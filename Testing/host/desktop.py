"""What the application's own modules do to a scene, unasked or at one click of the user's.

Each follows the class that it names, in Slicer 5.12.
"""

import slicer
import vtk

LONGEST_TOOLTIP = 10_000  # letters. The Data module freezes while it lays out megabytes.


class Desktop:
    def __init__(self, host):
        self._host, self._scene = host, host.scene
        self._scene.AddObserver(self._scene.NodeAddedEvent, self._onNodeAdded)

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _onNodeAdded(self, scene, _event, node):
        if node.IsA("vtkMRMLMarkupsNode") and not scene.IsBatchProcessing():
            # qSlicerMarkupsModuleWidget selects each new markup, hidden or not.
            assert not node.GetHideFromEditors(), f"Markups selects the hidden {node.GetName()}."
        if node.IsA("vtkMRMLSegmentationNode"):
            for event in (slicer.vtkSegmentation.SegmentAdded, node.DisplayModifiedEvent):
                node.AddObserver(event, self._needsItem)
        if node.IsA("vtkMRMLTextNode") and not scene.IsImporting():
            node.AddObserver(node.TextModifiedEvent, lambda *_event: self.hoverOverEachNode())

    def _needsItem(self, node, _event):
        """qSlicerSubjectHierarchySegmentationsPlugin logs an error without one."""
        if node.GetScene() and node.GetHideFromEditors() and node.GetSegmentation().GetSegmentIDs():
            hierarchy = self._scene.GetSubjectHierarchyNode()
            assert hierarchy.GetItemByDataNode(node), f"{node.GetName()} has no hierarchy item."

    def hoverOverEachNode(self):
        """qSlicerSubjectHierarchyTextsPlugin's tooltip is the whole text."""
        for node in slicer.util.getNodesByClass("vtkMRMLTextNode"):
            assert len(node.GetText()) < LONGEST_TOOLTIP, f"{node.GetName()} has a huge tooltip."

    def setRightIsScreenLeft(self, isLeft):
        """qSlicerViewControllersModule's preference, which mirrors the orientation presets."""
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(self._scene, isLeft)
        default = self._scene.GetDefaultNodeByClass("vtkMRMLSliceNode")
        for node in (default, *slicer.util.getNodesByClass("vtkMRMLSliceNode")):
            for name in ("Axial", "Coronal"):
                preset = vtk.vtkMatrix3x3()
                getattr(node, f"Get{name}SliceToRASMatrix")(preset, isLeft)
                node.RemoveSliceOrientationPreset(name)
                node.AddSliceOrientationPreset(name, preset)

    def openEye(self, volumeNode):
        """qSlicerSubjectHierarchyVolumesPlugin shows a volume in every view, and fits each."""
        for view in map(self._host.view, self._host.layouts.sliceViewNames()):
            view.logic.GetSliceCompositeNode().SetBackgroundVolumeID(volumeNode.GetID())
            view.node.SetOrientationToDefault()
            view.logic.FitSliceToAll()

    def jumpToControlPoint(self, markupsNode, index, centred):
        """qSlicerMarkupsModuleWidget moves the views of every view group."""
        logic = self._host.logics["Markups"]
        logic.JumpSlicesToNthPointInMarkup(markupsNode.GetID(), index, centred)

    def openSegmentEditor(self):
        """SegmentEditor starts a segmentation on the volume of the first view. Returns its node."""
        editor, segmentation = map(
            self._scene.AddNewNodeByClass, ("vtkMRMLSegmentEditorNode", "vtkMRMLSegmentationNode")
        )
        views = map(self._host.view, self._host.layouts.sliceViewNames())
        volume = next(filter(None, (v.logic.GetBackgroundLayer().GetVolumeNode() for v in views)))
        segmentation.SetReferenceImageGeometryParameterFromVolumeNode(volume)
        editor.SetAndObserveSegmentationNode(segmentation)
        editor.SetAndObserveSourceVolumeNode(volume)
        return editor
