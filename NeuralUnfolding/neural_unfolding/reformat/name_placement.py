"""Where to write each curve's name. Everything is in (x, y) pixels of a picture."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from neural_unfolding.targets.rib_names import rib_side

ANCHORS = np.linspace(0, 1, 24)  # the shares along a curve at which a name may point
SIDES = np.array([(0, -1), (0, 1), (1, 0), (-1, 0), (1, -1), (1, 1), (-1, -1), (-1, 1)])
GAPS = np.array([0.7, 1.2, 2.0, 3.5])  # in heights of the text
PADDING = 2
FEWEST_IN_COLUMNS = 4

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


def rib_sides(names: Sequence[str]) -> np.ndarray:
    """For each name: 1 for a left rib, -1 for a right one, and else 0. Too few ribs all get 0."""
    sides = np.array(list(map(rib_side, names)), int)
    return sides if np.count_nonzero(sides) >= FEWEST_IN_COLUMNS else 0 * sides


def place_in_column(
    lines: Sequence[np.ndarray],
    sizes: Sequence[tuple[float, float]],
    picture: tuple[int, int],
    side: int,
) -> list[Tag]:
    """Stack names beside the ribs of one side, in their order, each level with its outer end.

    Args:
        lines: For each name, (n, 2) close points of its rib.
        sizes: The width and height of each text.
        picture: The picture's width and height.
        side: 1 for a column to the right of the ribs, and -1 for one to the left.
    """
    ends = np.array(
        [line[[0, -1]][:: 1 if side * (line[-1] - line[0])[0] > 0 else -1] for line in lines]
    )
    order, (width, height) = np.argsort(ends[:, 0, 1]), np.max(sizes, 0)
    stacked = (height + PADDING) * np.arange(len(lines))
    slack = ends[order, 1, 1] - height / 2 - stacked
    # Halfway between pushing crowded names down and pushing them up.
    slack = (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2
    tops = (slack.clip(0, picture[1] - height - stacked[-1]) + stacked)[np.argsort(order)]
    outermost = side * max((side * line[:, 0]).max() for line in lines)
    left = np.clip(outermost + side * (width / 2 + 1.5 * height) - width / 2, 0, picture[0] - width)
    return [
        Tag(np.array([left, top]), np.array(size), end)
        for top, size, end in zip(tops, sizes, ends[:, 1], strict=True)
    ]


def place_all_names(
    names: Sequence[str],
    lines: Sequence[np.ndarray],
    sizes: Sequence[tuple[float, float]],
    picture: tuple[int, int],
    avoid: Sequence[Box] = (),
) -> list[Tag | None]:
    """Place the ribs' names in two columns, and then the rest as `place_names` does."""
    sides = rib_sides(names)
    tags: dict[int, Tag] = {}
    middles = np.array([line[:, 0].mean() for line in lines])
    is_from_behind = sides.any() and sides @ (middles - middles[sides != 0].mean()) < -1
    for side in (1, -1):
        if own := np.flatnonzero(sides == side).tolist():
            at = -side if is_from_behind else side
            column = place_in_column([lines[n] for n in own], [sizes[n] for n in own], picture, at)
            tags |= dict(zip(own, column, strict=True))
    taken = [*avoid, *((*tag.corner, *(tag.corner + tag.size)) for tag in tags.values())]
    placed: list[Tag | None] = [tags.get(index) for index in range(len(names))]
    if rest := np.flatnonzero(sides == 0).tolist():
        beside = place_names([lines[n] for n in rest], [sizes[n] for n in rest], picture, taken)
        for index, tag in zip(rest, beside, strict=True):
            placed[index] = tag
    return placed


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
