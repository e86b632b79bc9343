"""The plates or the vault that were found for the chosen scan. Unlike curves, they get no nodes."""

from collections.abc import Sequence
from uuid import uuid4

from neural_anatomy.scene.nodes import Node, isPresent
from neural_anatomy.scene.parameters import Parameters
from neural_anatomy.scene.segmentations import contentStamp
from neural_unfolding.targets.target import Target

NOTE = "Surfaces"


class FoundSurfaces:
    """Keeps the surfaces in memory, and in the parameter node a note that names this finding.

    A result stores that note, so a loaded scene is up to date without finding them again.
    """

    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self.forget()

    def forget(self) -> None:
        self._kept: tuple[str, Node, object, list[Target]] | None = None

    def keep(self, surfaces: Sequence[Target], source: Node, notes: Sequence[str]) -> None:
        """Choose the surfaces, which may be none, that were just found in a node."""
        key = uuid4().hex
        self._kept = key, source, contentStamp(source), list(surfaces)
        names = [surface.name for surface in surfaces]
        self._parameters[NOTE] = {"key": key, "names": names, "notes": notes} if names else None

    def drop(self) -> None:
        """Choose no surface."""
        self._parameters[NOTE] = None

    def note(self) -> dict | None:
        """The finding's "key", "names" and "notes". None if there is none, or it is out of date."""
        note = self._parameters.note(NOTE)
        if note and self._kept and self._kept[0] == note["key"]:
            _key, source, stamp, _surfaces = self._kept
            return note if not isPresent(source) or contentStamp(source) == stamp else None
        return note

    def targets(self) -> list[Target] | None:
        """The chosen surfaces, or None if they were found before the scene was saved."""
        if (note := self.note()) is None:
            return []
        return self._kept[3] if self._kept and self._kept[0] == note["key"] else None
