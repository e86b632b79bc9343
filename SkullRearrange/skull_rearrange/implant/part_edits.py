"""The points and curves with which a user changes the parts. All are in LPS millimetres."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from neural_anatomy.core.volume import check_points
from neural_anatomy.errors import InputError
from skull_rearrange.bone.scanned_bone import no_points

MOST_POINTS = 100  # screws, or handles


@dataclass(frozen=True, eq=False)
class PartEdits:
    """Screws, handles and curves to keep away from. Each goes to the part that it lies on.

    Attributes:
        screws: (n, 3) places on the bone, in place of the proposed ones. None has them proposed.
        handles: (n, 3) points to which the outer face is raised or lowered.
        keep_away: Open curves, each (n, 3), along a shunt or the edge of a muscle.
    """

    screws: np.ndarray | None = None
    handles: np.ndarray = field(default_factory=no_points)
    keep_away: Sequence[np.ndarray] = ()

    def __post_init__(self) -> None:
        if self.screws is not None:
            object.__setattr__(self, "screws", _points(self.screws, "The screws", 0, MOST_POINTS))
        object.__setattr__(self, "handles", _points(self.handles, "The handles", 0, MOST_POINTS))
        curves = (_points(each, "A curve to keep away from", 2, 10**5) for each in self.keep_away)
        object.__setattr__(self, "keep_away", tuple(curves))

    def point_lists(self) -> list[np.ndarray]:
        """Every list of points, for a fingerprint. There is none where nothing was edited."""
        screws = [] if self.screws is None else [self.screws]
        if not screws and not len(self.handles) and not self.keep_away:
            return []
        # No curve is empty, so the empty list tells the screws from the curves.
        return [self.handles, *screws, no_points(), *self.keep_away]


def _points(given: np.ndarray, title: str, least: int, most: int) -> np.ndarray:
    points = np.array(given, float) if len(given) else np.empty((0, 3))
    if points.shape[1:] != (3,) or not least <= len(points) <= most:
        raise InputError(f"{title} must be {least} to {most} points in space, as (n, 3).")
    if len(points):
        check_points(points, title)
    return points


NO_EDITS = PartEdits()
