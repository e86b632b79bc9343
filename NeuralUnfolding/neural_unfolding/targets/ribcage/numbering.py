"""Numbering ribs by the likeliest chain of levels down the spine.

Each cost is about the negative logarithm of a probability. A numbering pays for ribs of the wrong
shape, for uneven spaces, and for numbers that it leaves out, and gains for each rib that it
explains. A number is sure if every numbering that gives its rib another costs much more.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from neural_anatomy.core.lookup import is_inside
from neural_unfolding.targets.ribcage.candidates import Rib
from neural_unfolding.targets.ribcage.chest import Chest
from neural_unfolding.targets.ribcage.spine import Spine

# An adult's ribs 1 to 13: the length and the reach to the side, as shares of the longest and the
# widest, and how many millimetres down the spine from the first each head lies.
LENGTHS = np.array([0.39, 0.68, 0.86, 0.95, 0.99, 1, 1, 0.96, 0.87, 0.73, 0.55, 0.33, 0.2])
LENGTH_SPREADS = np.array([0.12, *[0.08] * 9, 0.09, 0.11, 0.1])
REACHES = np.array([0.48, 0.72, 0.85, 0.92, 0.95, 0.98, 1, 1, 1, 1, 0.9, 0.65, 0.5])
REACH_SPREADS = np.array([0.06] * 9 + [0.08, 0.1, 0.14, 0.14])
DEPTHS_MM = np.cumsum([0, 15, 23, 22, 22, 23, 23, 24, 25, 27, 33, 36, 35])
NUMBERS = np.arange(1, 14)
SMALL_LENGTH_MM, SMALL_REACH_MM = 270, 112  # where the largest ribs seem smaller, they are cut off
STATURES = (0.8, 0.92, 1.05, 1.2)  # of the spine, against the depths above
APEX_MM, APEX_SPREAD_MM = 14, 8  # the first head lies this far above the top of the lungs
PAIRED_MM = 18  # the most by which the two ribs of a vertebra seem to differ in level
UNPAIRED_COST, UNSEEN_COST, SKIPPED_COST = 1.5, 4.0, 5.5  # a rib, a top pair, a pair between others
LAST_COSTS = np.array([*[7.0] * 10, 2.0, 0.0, 2.5])  # one person in twenty has 11 or 13 pairs
SURE_MARGIN = 4.0
SHORTEST_TOLD_MM = 190  # a narrow field of view hides the shapes that tell ribs apart
LAST_TOLD_BY_SHAPE = 3  # without one of these top ribs, the count from below assumes twelve pairs


@dataclass(frozen=True, eq=False)
class NumberedRib:
    """A rib with its number from the top, and by how much any other number would cost more."""

    rib: Rib
    number: int
    margin: float

    @property
    def sure(self) -> bool:
        """Whether the number can be relied on."""
        return self.margin >= SURE_MARGIN


def number_ribs(ribs: list[Rib], chest: Chest, spine: Spine) -> list[NumberedRib]:
    """Choose the true ribs among one or more candidates, and number them."""
    places = np.array([_place(rib, spine) for rib in ribs])
    levels = [[index] for index in range(len(ribs))] + [
        [one, other]
        for one, other in itertools.combinations(range(len(ribs)), 2)
        if ribs[one].side != ribs[other].side and abs(places[one] - places[other]) <= PAIRED_MM
    ]
    levels.sort(key=lambda level: places[level].mean())
    members = np.array([np.isin(range(len(ribs)), level) for level in levels])
    depths = np.array([places[level].mean() for level in levels])
    pairing = [_misfit(np.ptp(places[pair]) / 5) if pair[1:] else UNPAIRED_COST for pair in levels]
    own = members @ _rib_costs(ribs, chest, spine) + np.c_[pairing]
    may_follow = (depths - depths[:, None] > 6) & ~(members @ members.T)

    totals = np.full(own.shape, np.inf)
    for stature in STATURES:
        spaces = np.where(may_follow[:, None, :, None], _space_costs(depths, stature), np.inf)
        first, last = _end_costs(depths, stature, chest, spine)
        totals = np.minimum(totals, _chain_totals(own, spaces, first, last))
    numbered = []
    for rib, holds in zip(ribs, members.T, strict=True):
        costs = totals[holds].min(0)
        best, second = np.sort(costs)[:2]
        if best < totals.min() + 1e-6:
            numbered.append(NumberedRib(rib, int(NUMBERS[costs.argmin()]), float(second - best)))
    are_stumps = np.percentile([each.rib.length for each in numbered], 75) < SHORTEST_TOLD_MM
    if are_stumps or min(each.number for each in numbered) > LAST_TOLD_BY_SHAPE:
        return [replace(each, margin=min(each.margin, LAST_COSTS[10])) for each in numbered]
    return numbered


def longest(ribs: list[Rib]) -> float:
    """The length in mm of this patient's longest ribs, unmoved by a few that ran on too far."""
    return max(float(np.median(sorted(rib.length for rib in ribs)[-8:])), SMALL_LENGTH_MM)


def _place(rib: Rib, spine: Spine) -> float:
    """How many mm down the spine a rib lies. Its neck is steadier than its head alone."""
    return rib.depth - float(spine.offsets(rib.points[4:20], rib.depth)[:, 2].mean())


def _misfit(deviations: np.ndarray | float) -> np.ndarray:
    """The cost of values that lie so many spreads from the usual. Freaks are not rare."""
    return 2 * np.log1p(deviations**2 / 4)


def _rib_costs(ribs: list[Rib], chest: Chest, spine: Spine) -> np.ndarray:
    """The (ribs, 13) cost of each number for each rib, by its shape, less the gain for its bone."""
    left = np.cross([0, 0, 1], spine.front)
    outward = [rib.side * (rib.points - spine.points[rib.depth]) @ left for rib in ribs]
    # The two sides differ in scoliosis and after surgery, so each is measured against itself.
    reaches, sides = np.array([each.max() for each in outward]), np.array([r.side for r in ribs])
    widest = {
        side: max(np.median(np.sort(reaches[sides == side])[-6:]), SMALL_REACH_MM)
        for side in set(sides)
    }
    costs, full = [], longest(ribs)
    for rib, beside in zip(ribs, outward, strict=True):
        long = (rib.length / full - LENGTHS) / LENGTH_SPREADS
        wide = (beside.max() / widest[rib.side] - REACHES) / REACH_SPREADS
        # A rib that leaves the scan, or is broken, may be longer and wider than it looks.
        shortfall = 0.0 if rib.leaves(chest.scan) else 1.5
        has_turned = beside[-1] < beside.max() - 4
        cost = np.minimum(_misfit(long), np.where(long < 0, shortfall, np.inf)) / 2
        cost += np.minimum(_misfit(wide), np.where((wide < 0) & ~has_turned, shortfall, np.inf))
        costs.append(cost - min(0.6 * rib.score, 2.5 + 0.2 * rib.score))
    return np.array(costs)


def _space_costs(depths: np.ndarray, stature: float) -> np.ndarray:
    """The cost [level, number, next level, next number] of the space between two levels."""
    usual = stature * (DEPTHS_MM - DEPTHS_MM[:, None])[:, None, :]
    skipped = (NUMBERS - NUMBERS[:, None] - 1)[:, None, :]
    spaces = (depths - depths[:, None])[:, None, :, None]
    costs = ((spaces - usual) / (3 + 0.06 * np.abs(usual))) ** 2 / 2 + SKIPPED_COST * skipped
    return np.where(skipped >= 0, costs, np.inf)


def _end_costs(
    depths: np.ndarray, stature: float, chest: Chest, spine: Spine
) -> tuple[np.ndarray, np.ndarray]:
    """The (levels, 13) costs of being the first level that is found, and of being the last."""
    seen = np.flatnonzero(is_inside(chest.scan, spine.points))
    # [level, its number, another number]: where that other rib's head would be.
    others = depths[:, None, None] + stature * (DEPTHS_MM - DEPTHS_MM[:, None])
    in_view = (others > seen[0] + 8) & (others < seen[-1] - 20)
    first = UNSEEN_COST * (in_view & (NUMBERS[:, None] > NUMBERS)).sum(2)
    # If the scan cuts the lungs off, their top is only known to be higher still.
    heights = np.interp(others[..., 0], np.arange(len(spine.points)), spine.points[:, 2])
    above = (heights - others[..., 0].clip(max=0) - chest.apex - APEX_MM) / APEX_SPREAD_MM
    if chest.apex > spine.points[seen[0], 2] - 8:
        above = above.clip(max=0)
    next_in_view = np.pad(np.diagonal(in_view, 1, 1, 2), ((0, 0), (0, 1)), constant_values=True)
    return first + _misfit(above), LAST_COSTS * next_in_view


def _chain_totals(
    own: np.ndarray, spaces: np.ndarray, first: np.ndarray, last: np.ndarray
) -> np.ndarray:
    """The (levels, 13) cost of the best whole chain in which each level has each number."""
    above, below = first + own, last.copy()
    for level in range(1, len(own)):
        through = (above[:level, :, None] + spaces[:level, :, level]).min((0, 1))
        above[level] = np.minimum(above[level], through + own[level])
    for level in range(len(own) - 2, -1, -1):
        through = (spaces[level, :, level + 1 :] + (below + own)[level + 1 :]).min((1, 2))
        below[level] = np.minimum(below[level], through)
    return above + below
