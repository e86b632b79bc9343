"""From a bare CT to named curves along the spine and each rib."""

from dataclasses import dataclass

from neural_anatomy.core.lookup import is_inside
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.progress import Job, Progress
from neural_unfolding.targets.ribcage.candidates import Rib, find_candidates, find_seeds
from neural_unfolding.targets.ribcage.chest import Chest, find_chest
from neural_unfolding.targets.ribcage.names import SIDES, SPINE, RibName
from neural_unfolding.targets.ribcage.numbering import NumberedRib, number_ribs
from neural_unfolding.targets.ribcage.spine import Spine, find_spine
from neural_unfolding.targets.ribcage.tracking import centred, step_gains
from neural_unfolding.targets.target import Target

FEWEST_RIBS = 4
NO_RIBS = "No ribs were found: the scan shows lungs, but no row of ribs that leave a spine."
SPINE_BEYOND_MM = 10


@dataclass(frozen=True, eq=False)
class FoundRibs:
    """The ribs of a scan.

    Attributes:
        targets: In LPS mm: each rib from its head to its tip, named as "Left rib 7" or, if the
            number is not sure, "Left rib 7?". The last is "Spine", down the spinal canal.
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
    ribs = number_ribs(candidates, chest, spine) if candidates else []
    if len(ribs) < FEWEST_RIBS:
        raise InputError(NO_RIBS)
    ribs.sort(key=lambda each: (each.rib.side, each.number))
    names = [RibName(each.rib.side, each.number, each.sure) for each in ribs]
    targets = [
        rib_target(str(name), each.rib, chest) for name, each in zip(names, ribs, strict=True)
    ]
    return FoundRibs([*targets, _spine_target(spine, ribs, chest)], _notes(names))


def rib_target(name: str, rib: Rib, chest: Chest) -> Target:
    """A rib's centred curve in the scan's own millimetres."""
    points = centred(chest.ridges, rib.points)
    return Target(name, points[is_inside(chest.scan, points)] * chest.scale)


def _spine_target(spine: Spine, ribs: list[NumberedRib], chest: Chest) -> Target:
    depths = [each.rib.depth for each in ribs]
    points = spine.points[max(min(depths) - SPINE_BEYOND_MM, 0) : max(depths) + SPINE_BEYOND_MM : 2]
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
