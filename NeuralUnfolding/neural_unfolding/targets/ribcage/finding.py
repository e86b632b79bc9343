"""From a bare CT to named curves along the spine and each rib."""

from dataclasses import dataclass

import numpy as np

from neural_anatomy.core.lookup import is_inside
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.progress import Job, Progress
from neural_unfolding.targets.ribcage.candidates import (
    HEAD_FRONT_MM,
    Rib,
    find_candidates,
    find_seeds,
)
from neural_unfolding.targets.ribcage.chest import Chest, find_chest
from neural_unfolding.targets.ribcage.names import SIDES, SPINE, RibName
from neural_unfolding.targets.ribcage.neighbours import (
    Ribs,
    mended,
    with_even_heads,
    without_cartilage,
)
from neural_unfolding.targets.ribcage.numbering import number_ribs
from neural_unfolding.targets.ribcage.spine import Spine, find_spine
from neural_unfolding.targets.ribcage.tracking import centred, step_gains
from neural_unfolding.targets.target import Target

FEWEST_RIBS = 4
NO_RIBS = "No ribs were found: the scan shows lungs, but no row of ribs that leave a spine."
SPINE_BEYOND_MM = 10
BRIDGE_MM = 6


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
    seeds, sides, faintest = find_seeds(chest.ridges, spine)
    gains = step_gains(chest, faintest)
    candidates = find_candidates(gains, spine, seeds, sides)
    numbered = number_ribs(candidates, chest, spine) if candidates else []
    if len(numbered) < FEWEST_RIBS:
        raise InputError(NO_RIBS)
    yield Progress("Finding the ends of the ribs", 0.9)
    numbered.sort(key=lambda each: (each.rib.side, each.number))
    ribs = {RibName(each.rib.side, each.number, each.sure): each.rib for each in numbered}
    ribs = without_cartilage(mended(with_even_heads(ribs, gains, spine), gains, spine), gains)
    targets = [rib_target(name, rib, chest) for name, rib in ribs.items()]
    return FoundRibs([*targets, _spine_target(spine, ribs, chest)], _notes(list(ribs)))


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
    return Target(SPINE, points[is_inside(chest.scan, points)] * chest.scale)


def _notes(names: list[RibName]) -> list[str]:
    """What a reader must know before relying on the numbers."""
    numbers = [name.number for name in names]
    found = {(name.side, name.number) for name in names}
    missing = [
        str(RibName(side, number))
        for side in SIDES
        for number in range(min(numbers), max(numbers) + 1)
        if (side, number) not in found
    ]
    notes = [f"Found {len(names)} ribs, numbered {min(numbers)} to {max(numbers)}."]
    if missing:
        notes.append(f"Missing, or not found: {', '.join(missing)}.")
    if not all(name.sure for name in names):
        notes.append("A number with a question mark is not sure: count that rib in the scan.")
    return notes
