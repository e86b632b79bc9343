"""One callback on a changing set of events."""

from collections.abc import Callable

from neural_anatomy.scene.nodes import Node


class Observer:
    """Calls one callback on the events of several nodes.

    Unlike Slicer's mixin, it lets go of a node, and so of its voxels, with its last event.
    """

    def __init__(self, callback: Callable[..., object]) -> None:
        self._callback = callback
        self._tags: dict[tuple[Node, int], int] = {}

    def add(self, node: Node, event: int) -> None:
        """Observe this event of the node, unless it is observed already."""
        if (node, event) not in self._tags:
            self._tags[node, event] = node.AddObserver(event, self._callback)

    def keep(self, isWanted: Callable[[Node, int], bool]) -> None:
        """Stop observing each node and event for which `isWanted` is false."""
        for node, event in [key for key in self._tags if not isWanted(*key)]:
            node.RemoveObserver(self._tags.pop((node, event)))
