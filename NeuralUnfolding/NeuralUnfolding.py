"""The Neural Unfolding module.

Slicer may run this file before Common is on Python's path, so the packages are imported late.
"""

from collections.abc import Sequence
from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)


class NeuralUnfolding(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("Neural Unfolding")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Neural Anatomy")]
        parent.dependencies = ["NeuralAnatomyCommon"]
        parent.contributors = ["The NeuralAnatomy project"]
        # The module finder searches this text.
        parent.helpText = _(
            "<p>Fits one sheet through curves in a scan, and shows the scan on it as a flat image "
            "with a map of its distortion. Choose a CT of the chest or the head and click Apply, "
            "or give segments, curves or clicks. Then spin, scroll, measure and export.</p>"
            "<p>This is research software, not a medical device.</p>"
            "<p>Keywords: flatten, reformat, unfold, straighten, ribs, skull, vessels, "
            "centerline.</p>"
        )
        parent.acknowledgementText = _(
            "The method follows Rist, Stephan, Maul, Vorberg, Ditt, Sühling, Maier, Egger and "
            "Taubmann, <i>Neural Image Unfolding: Flattening Sparse Anatomical Structures using "
            "Neural Fields</i>. Its authors had no part in this module."
        )
        slicer.app.connect("startupCompleted()", self.onStartupCompleted)

    def onStartupCompleted(self) -> None:
        """A saved scene names the layout, so it must be known before the module is opened."""
        from neural_unfolding.panel.layout import registerLayout

        registerLayout()


class NeuralUnfoldingWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        from neural_unfolding.panel.unfolding import UnfoldingPanel

        super().setup()
        self.logic = NeuralUnfoldingLogic()
        self.panel = UnfoldingPanel(
            self.resourcePath("UI/NeuralUnfolding.ui"), self.logic.finder, self.logic.markups
        )
        self.layout.addWidget(self.panel.widget)
        self.enter()  # Reload does not call it

    def enter(self) -> None:
        """There is no `exit`: the flat view stays on screen, and live, under other modules."""
        self.panel.enter()

    def cleanup(self) -> None:
        self.panel.cleanup()


class NeuralUnfoldingLogic(ScriptedLoadableModuleLogic):
    """Everything that the panel does, on the panel's own choices. Bad input raises InputError."""

    def __init__(self) -> None:
        from neural_unfolding.scene.finder import TargetFinder
        from neural_unfolding.scene.markups import UserMarkups
        from neural_unfolding.scene.ribs import RibEditor
        from neural_unfolding.scene.viewing import Viewing
        from neural_unfolding.scene.workflow import Workflow

        super().__init__()
        self.workflow = Workflow(self.getParameterNode)
        self.finder, self.viewing = TargetFinder(self.workflow), Viewing(self.workflow)
        self.markups, self.ribs = UserMarkups(self.viewing), RibEditor(self.workflow)

    def loadSample(self) -> tuple[Any, Any]:
        """Add and choose a generated chest CT. Returns it and its ribs' hidden segmentation."""
        return self.finder.sampleTask().run()

    def apply(
        self, volumeNode: Any, sourceNode: Any = None, segments: Sequence[str] = (), **settings: Any
    ) -> Any:
        """Find what to unfold and unfold it, as Apply does when nothing is ticked.

        Args:
            volumeNode: The scan. With no source it is a CT, whose ribs or skull are found.
            sourceNode: A segmentation, a labelmap or a model, of ribs, vessels or plates.
            segments: Its names, patterns or values, as for `findCurves`.
            settings: As for `unfold`. `find` is "ribs" or "skull", for a CT that holds both.

        Returns:
            The result, as `unfold` does.
        """
        self.workflow.chooseVolume(volumeNode)
        self.finder.chooseSource(sourceNode, segments)
        self.workflow.update(**settings)
        self.finder.findTask().run()
        return self.unfold(volumeNode, None, **settings)

    def findCurves(self, node: Any, segments: Sequence[str] = (), **settings: Any) -> list[Any]:
        """Named, editable curves from a segmentation, a labelmap or a centerline model.

        `segments` are names, patterns or values. Without them: the ribs, or else all but organs.
        """
        self.finder.chooseSource(node, segments)
        self.workflow.update(**settings)
        return self.finder.findTask().run()

    def trace(self, volumeNode: Any, clicks: Any, name: str = "") -> Any:
        """The curve along a vessel or rib, through RAS points or those of a markups node."""
        self.workflow.chooseVolume(volumeNode)
        return self.finder.traceTask(clicks, name).run()

    def unfold(
        self,
        volumeNode: Any,
        targets: Sequence[Any] | int | None,
        maskNode: Any = None,
        maskSegmentID: str = "",
        boneNode: Any = None,
        boneSegmentID: str = "",
        **settings: Any,
    ) -> Any:
        """Fit a sheet through the targets, and read the volume out along it.

        Args:
            volumeNode: The scan.
            targets: Markups nodes, or the item of a subject hierarchy folder that holds them.
                None keeps those that are chosen.
            maskNode: A segmentation or labelmap of an organ to show. It turns the mask loss on.
            maskSegmentID: The organ's segment, in a segmentation.
            boneNode: A segmentation or labelmap of what the intensity loss leaves out.
            boneSegmentID: The bone's segment, in a segmentation.
            settings: Named like the command's flags. The others stay as they are.

        Returns:
            The result. Its `node(role)` gives "Image", "Distortion", "Marks", "Sheet", "Table"
            and "Other".
        """
        from neural_anatomy.panel.torch_setup import requireTorch
        from neural_unfolding.jobs.pipeline import loss_with_mask

        if maskNode is not None:
            settings["image_loss"] = loss_with_mask(settings.get("image_loss", "none"))
        self.workflow.update(**settings)
        self.workflow.chooseVolume(volumeNode)
        if targets is not None:
            self.workflow.choose(volumeNode, targets)
        if maskNode is not None:
            self.workflow.parameters.setImage("Mask", maskNode, maskSegmentID)
        if boneNode is not None:
            self.setBone(boneNode, boneSegmentID)
        self.workflow.unfoldTask(requireTorch, resume=False).run()
        return self._updateDisplay()

    def applyFit(self, volumeNode: Any, path: str) -> Any:
        """Read a volume out on the sheet in an export's fit.json."""
        self.workflow.chooseVolume(volumeNode)
        self.workflow.applyFitTask(path).run()
        return self._updateDisplay()

    def adjust(self, **settings: Any) -> Any:
        """Go on from the present result, as the sliders do: `spin`, `depth` and `slab` too."""
        from neural_anatomy.panel.torch_setup import requireTorch

        self.workflow.update(**settings)
        if not self.workflow.isCurrent():
            self.workflow.unfoldTask(requireTorch, resume=True).run()
        return self._updateDisplay()

    def renumberRibs(self, side: str, change: int) -> Any:
        """Add `change` to the numbers of the "left" or "right" ribs. 0 confirms them."""
        self.ribs.renumber(side, change)
        return self.adjust()

    def removeRib(self, ras: Sequence[float]) -> Any:
        """Delete the false rib whose curve passes a RAS point."""
        self.ribs.removeAt(ras)
        return self.adjust()

    def addRib(self, ras: Sequence[float]) -> Any:
        """Follow and number the missed rib through a RAS point."""
        self.ribs.addTask(ras).run()
        return self.adjust()

    def setBone(self, node: Any, segmentID: str = "") -> None:
        """What the intensity loss and `hide_bone` leave out from now on. None finds it on a CT."""
        self.workflow.parameters.setImage("Bone", node, segmentID)

    def overlay(self, node: Any) -> Any:
        """Draw a segmentation or labelmap on the flat image, or none. Returns the flat segments."""
        self.workflow.parameters.setNode("Overlay", node)
        self._updateDisplay()
        return self.viewing.segmentsNode()

    def readOther(self, volumeNode: Any) -> Any:
        """Read another registered volume out on the same sheet, or none. Returns its flat image."""
        self.workflow.parameters.setNode("Other", volumeNode)
        return self._updateDisplay().node("Other")

    def _updateDisplay(self) -> Any:
        if not self.viewing.isCurrent(choices := self.viewing.choices()):
            self.viewing.displayTask(choices).run()
        return self.workflow.existing()

    def show(self) -> None:
        """Switch to the layout with the flat view, and show the result."""
        from neural_unfolding.panel.flat_view import showEverything

        showEverything(self.viewing)

    def flatToPatient(self, ras: Sequence[float]) -> Any:
        """The RAS point that a point of the flat image shows, or None beyond the image."""
        return self.viewing.toPatient(ras)

    def patientToFlat(self, ras: Sequence[float]) -> Any:
        """Where the flat image shows a RAS point, or None if that is not near the layers shown."""
        return self.viewing.toFlat(ras)

    def measure(self, markupsNode: Any) -> dict[str, float]:
        """`length_mm` along the sheet, `distance_mm` or `angle_degrees`, all in the patient.

        Points that lie on the flat image are first moved to the places that they show.
        """
        return self.markups.measure(markupsNode)

    def export(self, folder: str, dicomSource: str = "", **settings: Any) -> None:
        """Write the command's files. `stack`, `mesh` and `dicom` add to them.

        `dicomSource` is a file of the scan's series, if the DICOM module did not load it.
        """
        from neural_unfolding.scene.exports import exportTask

        self.workflow.update(**settings)
        exportTask(self.markups, folder, dicomSource).run()


class NeuralUnfoldingTest(ScriptedLoadableModuleTest):
    """Adds the sample to the scene. It needs no network, and deletes nothing."""

    def runTest(self, **_options: Any) -> None:
        with NeuralUnfoldingLogic().workflow.parameters.borrowed():
            self.test_sampleRibsKeepTheirPlaceAndLength()

    def test_sampleRibsKeepTheirPlaceAndLength(self) -> None:
        import numpy as np

        logic = NeuralUnfoldingLogic()
        image = logic.apply(logic.loadSample()[0]).node("Image")
        ribs = logic.ribs.ribs()
        self.assertEqual(len(ribs), 24)
        logic.show()
        pixels, middles = slicer.util.arrayFromVolume(image)[0], {}
        for rib in ribs:
            points = slicer.util.arrayFromMarkupsCurvePoints(rib, world=True)
            flat = np.array([logic.patientToFlat(point) for point in points[::5]])
            back = np.array([logic.flatToPatient(point) for point in flat])
            self.assertLess(np.linalg.norm(back - points[::5], axis=1).max(), 1.0)
            shown, true = (np.linalg.norm(np.diff(p, axis=0), axis=1).sum() for p in (flat, back))
            self.assertAlmostEqual(shown / true, 1, delta=0.03)
            columns, rows, _k = np.rint((image.GetOrigin() - flat) / image.GetSpacing()).T
            self.assertGreater(np.median(pixels[rows.astype(int), columns.astype(int)]), 200)
            middles[points[len(points) // 2, 0] > 0] = columns.mean()
        self.assertLess(middles[True], middles[False], "The patient's right must be on the left.")
        self.delayDisplay(_("Test passed"))
