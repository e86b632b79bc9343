"""Removing a false rib and adding a missed one, with the changes of number that follow."""

import itertools
from collections.abc import Sequence

import numpy as np

from neural_anatomy.core.polylines import unit_vectors
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from neural_anatomy.progress import Job, Progress
from neural_unfolding.targets.rib_names import MOST_RIBS, RibName, parse_rib_name
from neural_unfolding.targets.ribcage.candidates import Rib, find_seeds, is_shaft, with_head
from neural_unfolding.targets.ribcage.chest import find_chest
from neural_unfolding.targets.ribcage.finding import rib_target
from neural_unfolding.targets.ribcage.neighbours import FAN
from neural_unfolding.targets.ribcage.numbering import DEPTHS_MM
from neural_unfolding.targets.ribcage.spine import Spine, find_spine
from neural_unfolding.targets.ribcage.tracking import NO_BONE, course_of, follow
from neural_unfolding.targets.target import Target

Renames = dict[str, str]  # each old name that changes, with its new one

AROUND_CLICK_MM = np.array(list(itertools.product(range(-4, 5, 2), repeat=3)))
ANY_COURSE = np.radians(list(itertools.product(range(-30, 171, 20), (-50, -30, -10, 10))))
NEAR_SPINE_MM = 80
SAME_LEVEL_MM = 8
NO_RIB = "No rib leads from that point to the spine: click on the bone of a rib, near its back."


def remove_rib(curves: Sequence[Target], name: str) -> Renames:
    """The renames that follow when the curve `name` is removed as no rib.

    The ribs below it move up by one if that puts them level with the other side's. They also do
    below a false first rib, but then with question marks.
    """
    removed, heads = parse_rib_name(name), _heads(curves)
    if not removed:
        return {}
    below = sorted(
        (rib, old)
        for old, (rib, _) in heads.items()
        if rib.side == removed.side and rib.number > removed.number
    )
    if not below or below[0][0].number != removed.number + 1:
        return {}
    head = heads[below[0][1]][1]
    across = [
        (np.linalg.norm(at - head), r.number) for r, at in heads.values() if r.side != removed.side
    ]
    is_level = bool(across) and min(across)[1] == removed.number
    if not is_level and removed.number > 1:
        return {}
    return {old: str(RibName(r.side, r.number - 1, r.sure and is_level)) for r, old in below}


def add_rib_job(
    scan: Volume, curves: Sequence[Target], click: np.ndarray
) -> Job[tuple[Target, Renames]]:
    """Follow a rib both ways from one click, and number it by the level of its head.

    Args:
        scan: The CT.
        curves: The curves so far, from head to tip. Those that are named as ribs give the number.
        click: (3,) LPS mm, on the rib.

    Returns:
        The new curve, and the renames of the ribs below it if they must make room.
    """
    yield Progress("Finding the chest", 0.0)
    chest = find_chest(scan)
    yield Progress("Following the rib", 0.7)
    spine = find_spine(chest)
    rib = _rib_through(find_seeds(chest, spine)[0], spine, np.asarray(click) / chest.scale)
    known = [
        (int(spine.depth(head / chest.scale)) - rib.depth, name, old)
        for old, (name, head) in _heads(curves).items()
    ]
    name, renames = _numbered(rib.side, known)
    return rib_target(name, rib, chest), renames


def _heads(curves: Sequence[Target]) -> dict[str, tuple[RibName, np.ndarray]]:
    return {c.name: (rib, c.points[0]) for c in curves if (rib := parse_rib_name(c.name))}


def _rib_through(gains: Volume, spine: Spine, click: np.ndarray) -> Rib:
    near = click + AROUND_CLICK_MM
    start = near[[values_at(gains, near, NO_BONE).argmax()]]
    sides = np.where(spine.offsets(start, int(spine.depth(click)))[:, 0] > 0, 1, -1)
    side = int(sides[0])
    (back,), _ = follow(gains, spine.front, start, sides, ANY_COURSE[None], way=-1)
    (onward,), _ = follow(gains, spine.front, start, sides, ANY_COURSE[None])
    # Near the spine, the way back is too short to tell the way on.
    if len(back) > 10:
        course = course_of(unit_vectors(back[0] - back[3]), spine.front, side)
        (onward,), _ = follow(gains, spine.front, start, sides, course + FAN[None])
    depths = spine.depth(back)
    places = np.array([spine.offsets(*each) for each in zip(back, depths, strict=True)])
    last = np.r_[is_shaft(places * [side, 1, 1])[:-1], False].argmin()
    if values_at(gains, start, NO_BONE) < 0:
        raise InputError(NO_RIB)
    rib = with_head(gains, spine, np.r_[back[last:0:-1], onward], side, int(depths[last]))
    if not rib or np.linalg.norm(places[last]) > NEAR_SPINE_MM:
        raise InputError(NO_RIB)
    return rib


def _numbered(side: int, known: list[tuple[int, RibName, str]]) -> tuple[RibName, Renames]:
    """A new rib's name, and the renames. `known` has how far below it each other head lies."""
    if not known:
        raise InputError("No curve is named as a rib, so there is none to count from.")
    own = [each for each in known if each[1].side == side]
    for lower, _, old in own:
        if abs(lower) < SAME_LEVEL_MM:
            raise InputError(f"That rib is '{old}'. To follow it anew, remove its curve first.")
    lower, nearest, _ = min(known, key=lambda each: abs(each[0]))
    usual = DEPTHS_MM[min(max(nearest.number, 1), MOST_RIBS) - 1]
    by_level = int(np.abs(DEPTHS_MM - (usual - lower)).argmin()) + 1
    number = max([by_level, *(name.number + 1 for lower, name, _ in own if lower < 0)])
    below = [(name, old) for lower, name, old in own if lower > 0]
    shift = max([0, *(number + 1 - name.number for name, _ in below)])
    if max([number, *(name.number + shift for name, _ in below)]) > MOST_RIBS:
        raise InputError(f"That side would have over {MOST_RIBS} ribs: remove a false one first.")
    renames = {old: str(name._replace(number=name.number + shift)) for name, old in below if shift}
    return RibName(side, number, nearest.sure and number == by_level), renames
