"""A hidden module, which puts `neural_anatomy` on Python's path and tidies each loaded scene."""

from typing import Any

import qt
import slicer
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule


class NeuralAnatomyCommon(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("Neural Anatomy Common")
        parent.contributors = ["The NeuralAnatomy project"]
        parent.helpText = _("The code that Neural Unfolding and Skull Rearrange share.")
        parent.acknowledgementText = ""
        parent.hidden = True
        slicer.mrmlScene.AddObserver(slicer.mrmlScene.EndImportEvent, self.onSceneLoaded)

    def onSceneLoaded(self, *_event: Any) -> None:
        """The user may open no panel of ours, so this cannot wait for one."""
        from neural_anatomy.scene.nodes import removeHelperItems
        from neural_anatomy.scene.results import upgradeResults

        for tidy in (removeHelperItems, upgradeResults):
            qt.QTimer.singleShot(0, tidy)  # once the other modules have taken the scene in
