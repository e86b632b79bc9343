"""Where to write each curve's name. Everything is in (x, y) pixels of a picture."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

ANCHORS = np.linspace(0, 1, 24)  # the shares along a curve at which a name may point
SIDES = np.array([(0, -1), (0, 1), (1, 0), (-1, 0), (1, -1), (1, 1), (-1, -1), (-1, 1)])
GAPS = np.array([0.7, 1.2, 2.0, 3.5])  # in heights of the text
PADDING = 2

Box = tuple[float, float, float, float]  # left, top, right, bottom


@dataclass(frozen=True, eq=False)
class Tag:
    """Where one name is written."""

    corner: np.ndarray  # the text's top left
    size: np.ndarray
    anchor: np.ndarray  # on the curve, for a leader line

    @property
    def nearest(self) -> np.ndarray:
        """The point of the text's box that is nearest to the anchor."""
        return np.clip(self.anchor, self.corner, self.corner + self.size)


def place_names(
    lines: Sequence[np.ndarray],
    sizes: Sequence[tuple[float, float]],
    picture: tuple[int, int],
    avoid: Sequence[Box] = (),
) -> list[Tag | None]:
    """Place a name beside each line, greedily from the longest, so that no two overlap.

    A name keeps clear of the curves if it can, and nearer to its own than to any other.

    Args:
        lines: For each name, (n, 2) close points of its curve.
        sizes: The width and height of each text.
        picture: The picture's width and height.
        avoid: Boxes that no name may cover.

    Returns:
        A tag for each line, or None where there is no room.
    """
    tree = cKDTree(np.concatenate(lines))
    owners = np.repeat(np.arange(len(lines)), [len(line) for line in lines])
    tags: list[Tag | None] = [None] * len(lines)
    taken = np.array(avoid, float).reshape(-1, 2, 2)
    for index in np.argsort([-np.ptp(line, axis=0).max() for line in lines], kind="stable"):
        line, size = lines[index], np.array(sizes[index], float)
        shares, sides, gaps = map(np.ravel, np.meshgrid(ANCHORS, range(len(SIDES)), GAPS))
        anchors = line[np.rint(shares * (len(line) - 1)).astype(int)]
        low = anchors + SIDES[sides] * (size / 2 + size[1] * gaps[:, None]) - size / 2
        high = low + size
        clashes = (low[:, None] < taken[:, 1] + PADDING) & (high[:, None] > taken[:, 0] - PADDING)
        free = (low >= 0).all(1) & (high <= picture).all(1) & ~clashes.all(2).any(1)
        if not free.any():
            continue
        low, shares, gaps, anchors = low[free], shares[free], gaps[free], anchors[free]
        probes = low[:, None] + size * np.c_[np.linspace(0.05, 0.95, 7), np.full(7, 0.5)]
        clearance, nearest = tree.query(probes)
        overlap = (1.3 - clearance.min(1) / size[1]).clip(0)
        near_others = (owners[nearest] != index).mean(1)
        best = np.argmin(6 * overlap + 2 * near_others + 0.7 * gaps + 0.5 * (1 - shares))
        tags[index] = Tag(low[best], size, anchors[best])
        taken = np.r_[taken, [[low[best], low[best] + size]]]
    return tags
