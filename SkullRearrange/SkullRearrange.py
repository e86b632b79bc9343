"""The Skull Rearrange module.

Slicer may run this file before Common is on Python's path, so the packages are imported late.
"""

from collections.abc import Sequence
from typing import Any

from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)


class SkullRearrange(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("Skull Rearrange")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Neural Anatomy")]
        parent.dependencies = ["NeuralAnatomyCommon"]
        parent.contributors = ["The NeuralAnatomy project"]
        # The module finder searches this text.
        parent.helpText = _(
            "<p>Completes a skull that has a defect, and designs a printable implant for it. "
            "Choose the skull's segment, its labelmap or a head CT, and click Apply.</p>"
            "<p>This is research software, not a medical device.</p>"
            "<p>Keywords: cranioplasty, implant, craniectomy, skull reconstruction, resection, "
            "cutting guide, 3D printing.</p>"
        )
        parent.acknowledgementText = _(
            "The method follows Li, Pepe, Gsaxner, Jin and Egger, <i>Learning to Rearrange Voxels "
            "in Binary Segmentation Masks for Smooth Manifold Triangulation</i>. Its authors had "
            "no part in this module. The weights are made from SkullFix (Kodym et al., 2021) and "
            "CQ500 (Chilamkurthy et al., 2018), and are under CC BY-NC-SA 4.0, which does not "
            "allow commercial use."
        )


class SkullRearrangeWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        from skull_rearrange.panel.implants import ImplantPanel

        super().setup()
        self.logic = SkullRearrangeLogic()
        self.panel = ImplantPanel(self.resourcePath("UI/SkullRearrange.ui"), self.logic.workflow)
        self.layout.addWidget(self.panel.widget)
        self.enter()  # Reload does not call it

    def enter(self) -> None:
        self.panel.enter()

    def exit(self) -> None:
        self.panel.exit()

    def cleanup(self) -> None:
        self.panel.cleanup()


class SkullRearrangeLogic(ScriptedLoadableModuleLogic):
    """Everything that the panel does, on the panel's own choices. Bad input raises InputError."""

    def __init__(self) -> None:
        from skull_rearrange.scene.workflow import Workflow

        super().__init__()
        self.workflow = Workflow(self.getParameterNode)

    def loadSample(self) -> Any:
        """Add and choose a mask of a skull with one defect, and return its node."""
        return self.workflow.sampleTask().run()

    def chooseSkull(self, skullNode: Any, segmentID: str = "") -> None:
        """A segmentation's segment, a labelmap or a CT. Choose it before its CT and its trims."""
        self.workflow.switchTo(skullNode, segmentID, keepSettings=True)

    def setCT(self, volumeNode: Any) -> None:
        """The CT that a mask was made from, for the soft tissue's map, or None."""
        self.workflow.parameters.setNode("CT", volumeNode)

    def setTrims(self, curveNodes: Sequence[Any]) -> None:
        """The closed curves along which the parts are cut."""
        from skull_rearrange.scene.markups import TRIM

        self.workflow.setCurves(TRIM, curveNodes)

    def setOutlines(self, curveNodes: Sequence[Any]) -> None:
        """The closed curves on the vault whose inside is resected."""
        from skull_rearrange.scene.markups import OUTLINE

        self.workflow.setCurves(OUTLINE, curveNodes)

    def outlineFlap(self, ras: Sequence[float]) -> Any:
        """Add and choose a closed curve round the flap or old implant at a point, and return it."""
        from neural_anatomy.panel.torch_setup import requireTorch
        from neural_anatomy.scene.nodes import FLIP
        from skull_rearrange.scene.resection import flapTask

        return flapTask(self.workflow, FLIP * ras, requireTorch).run()

    def setLesion(self, node: Any, segmentID: str = "") -> None:
        """A segment or a labelmap, over which the bone is resected with `margin_mm`, or None."""
        self.workflow.parameters.setImage("Lesion", node, segmentID)

    def setEarlierSkull(self, node: Any, segmentID: str = "") -> None:
        """The same patient's skull or CT from before surgery, for `contour_source`, or None."""
        self.workflow.parameters.setImage("Earlier", node, segmentID)

    def setKeepAway(self, curveNodes: Sequence[Any]) -> None:
        """The open curves, along a shunt or a muscle, that the parts keep away from."""
        from skull_rearrange.scene.markups import KEEP_AWAY

        self.workflow.setCurves(KEEP_AWAY, curveNodes)

    def setHandles(self, pointListNode: Any) -> None:
        """The points to which the outer face is raised or lowered, or None."""
        self.workflow.parameters.setNode("Handles", pointListNode)

    def choosePreset(self, name: str) -> None:
        """Take the settings for "peek", "pmma" or "titanium", or the defaults for ""."""
        self.workflow.choosePreset(name)

    def setTemplate(self, skullNode: Any, segmentID: str = "") -> None:
        """The skull that refine="hash" or "kdtree" copies from, or None for the patient's own."""
        self.workflow.parameters.setImage("Template", skullNode, segmentID)

    def setWeights(self, path: str) -> None:
        """An .npz from skull-rearrange-train, or "" for the built-in weights."""
        self.workflow.setWeights(path)

    def designImplants(self, skullNode: Any, segmentID: str = "", **settings: Any) -> Any:
        """`chooseSkull`, and `rebuild`."""
        self.chooseSkull(skullNode, segmentID)
        return self.rebuild(**settings)

    def rebuild(self, fillGaps: Sequence[int] = (), **settings: Any) -> Any:
        """Run each stage whose input has changed. Corrections to the missing bone are used.

        Settings are named like the command's flags, and the others stay as they are. The result's
        `node(role)` gives "MissingBone", "Bone", "WayIn", "Guide", "Screws", and "Implant1" and so
        on, by defect. `fillGaps` takes numbers from `smallGaps`.
        """
        from neural_anatomy.panel.torch_setup import requireTorch

        self.workflow.parameters.update(**settings)
        return self.workflow.designTask(requireTorch, fillGaps).run()

    def design(self) -> Any:
        """The library's Design, with every defect, its part and its checks."""
        return self.workflow.design()

    def leaveOut(self, *defectNumbers: int) -> None:
        """Make no implant for these defects, counted from 1, and one for each of the others."""
        self.workflow.leaveOut(defectNumbers)

    def smallGaps(self) -> dict[int, Any]:
        """The gaps that get no part, such as burr holes, by number."""
        from skull_rearrange.completion.edits import open_gaps

        return open_gaps(self.design().repair)

    def colourBy(self, name: str) -> None:
        """Colour the implants by a map such as "thickness", with its legend, or "" for none."""
        self.workflow.colourBy(name)

    def setView(self, view: str) -> None:
        """Show "skull", "alone", "undercut", "scanned", "guide" or "completed".

        The last makes the node "Completed".
        """
        self.workflow.viewTask(view).run()

    def show(self) -> None:
        """Turn the slices and the 3D view to the first implant."""
        from skull_rearrange.panel.views import showResult

        showResult(self.workflow)

    def export(self, folder: str, **settings: Any) -> dict[str, Any]:
        """Write the files that the command writes, and return the report."""
        self.workflow.parameters.update(**settings)
        return self.workflow.exportTask(folder).run()


class SkullRearrangeTest(ScriptedLoadableModuleTest):
    """Adds the sample to the scene. It needs no network, and deletes nothing."""

    def runTest(self, **_options: Any) -> None:
        with SkullRearrangeLogic().workflow.parameters.borrowed():
            self.test_implantFillsTheSampleDefect()

    def test_implantFillsTheSampleDefect(self) -> None:
        import numpy as np

        from neural_anatomy.core.meshes import Mesh
        from neural_anatomy.core.sampling import values_at
        from neural_anatomy.scene.models import worldMesh
        from skull_rearrange.completion.sample import sample_skull, whole_sample_skull

        logic = SkullRearrangeLogic()
        logic.setWeights("")
        result = logic.designImplants(logic.loadSample())
        logic.show()
        self.assertEqual([defect.side for defect in logic.design().repair.defects], ["left"])
        self.assertEqual(logic.design().failures, ())
        mesh, holed, whole = (
            Mesh(*worldMesh(result.node("Implant1"))),
            sample_skull(),
            whole_sample_skull(),
        )
        lost = holed.with_voxels(whole.voxels & ~holed.voxels)
        self.assertEqual(mesh.bad_edges(), 0)
        self.assertAlmostEqual(mesh.volume_mm3() / lost.voxels.sum() / lost.voxel_mm3, 1, delta=0.3)
        self.assertLess(values_at(holed, mesh.vertices).max(), 0.5, "The implant enters bone.")
        centre = lost.to_lps(np.argwhere(lost.voxels).mean(0)[::-1])
        self.assertLess(np.linalg.norm(mesh.vertices.mean(0) - centre), 4.0)
        self.delayDisplay(_("Test passed"))
