"""Collapsible sections of which one is open at a time, so that a panel needs no scrolling."""

from collections.abc import Sequence
from functools import partial
from typing import Any


class Accordion:
    """Opening a ctkCollapsibleButton closes the rest. Closing one of `others` opens `usual`."""

    def __init__(self, usual: Any, others: Sequence[Any]) -> None:
        self._sections = (usual, *others)
        for section in self._sections:
            section.connect("contentsCollapsed(bool)", partial(self._onToggled, section))

    def _onToggled(self, toggled: Any, isCollapsed: bool) -> None:
        usual = self._sections[0]
        if not isCollapsed:
            for section in self._sections:
                section.collapsed = section is not toggled
        elif toggled is not usual and all(section.collapsed for section in self._sections):
            usual.collapsed = False
