"""From a bare CT to named curves along the spine and each rib."""

import itertools
from dataclasses import dataclass

import numpy as np

from neural_anatomy.core.lookup import is_inside
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.progress import Job, Progress
from neural_unfolding.targets.rib_names import SIDES, RibName
from neural_unfolding.targets.ribcage.candidates import (
    HEAD_FRONT_MM,
    Rib,
    find_candidates,
    find_seeds,
)
from neural_unfolding.targets.ribcage.centring import centred
from neural_unfolding.targets.ribcage.chest import Chest, find_chest
from neural_unfolding.targets.ribcage.neighbours import (
    Ribs,
    mended,
    with_even_heads,
    without_cartilage,
)
from neural_unfolding.targets.ribcage.numbering import DEPTHS_MM, LAST_TOLD_BY_SHAPE, number_ribs
from neural_unfolding.targets.ribcage.spine import Spine, find_spine
from neural_unfolding.targets.target import SPINE_NAME, Target

FEWEST_RIBS, CLEAR_SCORE = 4, 6  # that score takes about 70 mm of bone
NO_RIBS = "No ribs were found: the scan shows lungs, but no row of ribs that leave a spine."
UPSIDE_DOWN = (
    "The ribs rise from the spine to the front, so the scan's header has the head and the feet "
    "the wrong way round. Correct its orientation, since left and right may be swapped too."
)
STEEPEST_RISE = 0.08  # mm for each mm of rib. Even an infant's ribs are at most level.
SPINE_BEYOND_MM = 10
BRIDGE_MM = 6
USUAL_PAIRS = 12
EDGE_MM = 10  # a head needs this much scan above it, and its falling rib twice as much below
MISSING, OUTSIDE = "Missing, or not found", "Outside the scan, or cut off by its edge"


@dataclass(frozen=True, eq=False)
class FoundRibs:
    """The ribs of a scan.

    Attributes:
        targets: In LPS mm: each rib from its head to its tip, named as "Left rib 7" or, if the
            number is not sure, "Left rib 7?". The last is "Spine", between the heads.
        notes: Which ribs are missing, outside the scan or not surely numbered.
    """

    targets: list[Target]
    notes: list[str]


def find_ribs_job(scan: Volume) -> Job[FoundRibs]:
    """Find and number the ribs of a CT. Raises InputError, with the cause, if it shows none."""
    yield Progress("Finding the chest", 0.0)
    chest = find_chest(scan)
    yield Progress("Finding the spine", 0.5)
    spine = find_spine(chest)
    yield Progress("Following the ribs", 0.6)
    gains, seeds, sides = find_seeds(chest, spine)
    candidates = find_candidates(chest.bone, gains, spine, seeds, sides)
    numbered = number_ribs(candidates, chest, spine) if candidates else []
    if sum(each.rib.score > CLEAR_SCORE for each in numbered) < FEWEST_RIBS:
        raise InputError(NO_RIBS)
    rises = [(e.rib.points[-1, 2] - e.rib.points[0, 2]) / e.rib.length for e in numbered]
    if np.median(rises) > STEEPEST_RISE:
        raise InputError(UPSIDE_DOWN)
    yield Progress("Finding the ends of the ribs", 0.9)
    numbered.sort(key=lambda each: (each.rib.side, each.number))
    ribs = {RibName(each.rib.side, each.number, each.sure): each.rib for each in numbered}
    ribs = with_even_heads(ribs, chest.bone, gains, spine)
    ribs = without_cartilage(mended(ribs, gains, spine), gains)
    targets = [rib_target(name, rib, chest) for name, rib in ribs.items()]
    return FoundRibs([*targets, _spine_target(spine, ribs, chest)], _notes(ribs, chest, spine))


def rib_target(name: RibName, rib: Rib, chest: Chest) -> Target:
    """A rib's centred curve in the scan's own millimetres, bridged where it crosses a break."""
    points = centred(chest.bone, rib.points, name.number)
    points = points[is_inside(chest.scan, points)]
    bridged = np.zeros(len(points), bool)
    for gap in rib.breaks:
        bridged |= np.linalg.norm(points - gap, axis=1) < BRIDGE_MM
    return Target(str(name), points * chest.scale, bridged=bridged)


def _spine_target(spine: Spine, ribs: Ribs, chest: Chest) -> Target:
    """The line between the heads, which runs down the back of the vertebral bodies."""
    depths = [rib.depth for rib in ribs.values()]
    line = spine.points + (HEAD_FRONT_MM + 3) * spine.axes[:, 1]
    points = line[max(min(depths) - SPINE_BEYOND_MM, 0) : max(depths) + SPINE_BEYOND_MM : 2]
    return Target(SPINE_NAME, points[is_inside(chest.scan, points)] * chest.scale)


def _notes(ribs: Ribs, chest: Chest, spine: Spine) -> list[str]:
    """What a reader must know before relying on the numbers."""
    depths = {name.number: rib.depth for name, rib in ribs.items()}
    first, last = min(depths), max(depths)
    top, bottom = np.flatnonzero(is_inside(chest.scan, spine.points))[[0, -1]]
    absent: dict[str, list[str]] = {MISSING: [], OUTSIDE: []}
    for side, number in itertools.product(SIDES, range(1, max(last, USUAL_PAIRS) + 1)):
        if not any(name[:2] == (side, number) for name in ribs):
            nearest = min(depths, key=lambda found: abs(found - number))
            depth = depths[nearest] + DEPTHS_MM[number - 1] - DEPTHS_MM[nearest - 1]
            in_view = top + EDGE_MM < depth < bottom - 2 * EDGE_MM
            absent[MISSING if in_view else OUTSIDE].append(str(RibName(side, number)))
    notes = [f"Found {len(ribs)} ribs, numbered {first} to {last}."]
    notes += [f"{why}: {', '.join(names)}." for why, names in absent.items() if names]
    if first > LAST_TOLD_BY_SHAPE:
        notes.append("The ribs were counted from below, as if there were twelve pairs.")
    if not all(name.sure for name in ribs):
        notes.append("A number with a question mark is not sure: count that rib in the scan.")
    return notes
