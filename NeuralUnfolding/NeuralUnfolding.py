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
            "with a map of its distortion. Choose a volume, tick the curves, and click Apply.</p>"
            "<p>This is research software, not a medical device.</p>"
            "<p>Keywords: flatten, reformat, unfold, straighten, ribs, vessels, centerline.</p>"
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
        self.panel = UnfoldingPanel(self.resourcePath("UI/NeuralUnfolding.ui"), self.logic.workflow)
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
        from neural_unfolding.scene.workflow import Workflow

        super().__init__()
        self.workflow = Workflow(self.getParameterNode)

    def loadSample(self) -> tuple[Any, list[Any]]:
        """Add and choose a generated chest CT and its ribs, and return their nodes."""
        return self.workflow.sampleTask().run()

    def unfold(
        self,
        volumeNode: Any,
        targets: Sequence[Any] | int,
        maskNode: Any = None,
        maskSegmentID: str = "",
        **settings: Any,
    ) -> Any:
        """Fit and read out. `targets` are markups nodes, or a subject hierarchy folder's item.

        Settings are named like the command's flags, and the others stay as they are. The result's
        `node(role)` gives "Image", "Distortion", "Marks", "Sheet" and "Table".
        """
        from neural_anatomy.panel.torch_setup import requireTorch

        self.workflow.parameters.update(**settings)
        self.workflow.choose(volumeNode, targets)
        if maskNode is not None:
            self.workflow.parameters.setImage("Mask", maskNode, maskSegmentID)
        return self.workflow.unfoldTask(requireTorch, resume=False).run()

    def adjust(self, **settings: Any) -> Any:
        """Go on from the present fit, as the sliders do."""
        from neural_anatomy.panel.torch_setup import requireTorch

        self.workflow.parameters.update(**settings)
        return self.workflow.unfoldTask(requireTorch, resume=True).run()

    def show(self) -> None:
        """Switch to the layout with the flat view, and show the result."""
        from neural_unfolding.panel.flat_view import showEverything

        showEverything(self.workflow)

    def flatToPatient(self, ras: Sequence[float]) -> Any:
        """The RAS point that a point of the flat image shows, or None beyond the image."""
        return self.workflow.atlas().toPatient(ras)

    def patientToFlat(self, ras: Sequence[float]) -> Any:
        """Where the flat image shows a RAS point, or None if that is not near the sheet."""
        return self.workflow.atlas().toFlat(ras)

    def export(self, folder: str) -> None:
        """Write the files that the command writes."""
        self.workflow.exportTask(folder).run()


class NeuralUnfoldingTest(ScriptedLoadableModuleTest):
    """Adds the sample to the scene. It needs no network, and deletes nothing."""

    def runTest(self, **_options: Any) -> None:
        self.test_sampleRibsKeepTheirPlaceAndLength()

    def test_sampleRibsKeepTheirPlaceAndLength(self) -> None:
        import numpy as np

        logic = NeuralUnfoldingLogic()
        logic.workflow.parameters.reset()
        volume, ribs = logic.loadSample()
        image = logic.unfold(volume, ribs).node("Image")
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
