"""A hidden module, which makes Slicer put `neural_anatomy` on Python's path."""

from typing import Any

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
