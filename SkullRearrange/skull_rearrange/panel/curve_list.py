"""Drawing curves, and ticking those of the scene that are used."""

from typing import TYPE_CHECKING, Any

from neural_anatomy.panel.checklist import CheckList, Row
from neural_anatomy.scene.markups import isPlacing, startPlacing
from skull_rearrange.panel.controls import fitRows
from skull_rearrange.scene import markups

if TYPE_CHECKING:
    from skull_rearrange.panel.implants import ImplantPanel


class CurveList:
    """Drives a list of the curves that could serve as some kinds. One in another use is left out.

    `texts` gives each kind's row, in which "{name}" stands for the curve's name.
    """

    def __init__(self, panel: "ImplantPanel", widget: Any, texts: dict[markups.Kind, str]) -> None:
        self._panel, self._texts = panel, texts
        self._list = CheckList(widget, self._onTicked)

    def refresh(self) -> None:
        """List the scene's curves. One that the user gave up before its first point is removed."""
        nodes = self._panel.parameters.nodes
        for node in (node for kind in self._texts for node in nodes(kind.role)):
            if not (node.GetNumberOfControlPoints() or isPlacing(node)):
                markups.removeMarkup(node)
        chosen = [(kind, node) for kind in markups.CURVES for node in nodes(kind.role)]
        rows = [
            Row(text.format(name=node.GetName()), ((kind, node),))
            for kind, text in self._texts.items()
            for node in markups.candidates(kind)
            if (kind, node) in chosen or all(node is not used for _kind, used in chosen)
        ]
        self._list.show(rows, chosen)
        fitRows(self._list)

    def draw(self, kind: markups.Kind) -> None:
        """Choose a new curve, to which the next clicks add points until a right click."""
        startPlacing(node := markups.addMarkup(kind), isPersistent=False)
        self._onTicked(((kind, node),), True)

    def _onTicked(self, members: tuple[Any, ...], isTicked: bool) -> None:
        ((kind, node),) = members
        others = [each for each in self._panel.parameters.nodes(kind.role) if each is not node]
        self._panel.workflow.setCurves(kind, [*others, node] if isTicked else others)
        self._panel.onEdited()
