"""Following ribs along ridges of bone, many at once, by a beam search.

A track has a heading, which is 0 towards its own side and 90 degrees towards the front, and a
slope, which is positive towards the head. It gains on a ridge, and loses off one and for bending.
"""

import numpy as np

from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume
from neural_unfolding.targets.ribcage.chest import Chest

STEP_MM = 4.0
MOST_STEPS = 95
BEAM = 14
TURNS = np.radians([(turn, tilt) for turn in (-8, 0, 7, 17) for tilt in (-8, 0, 8)])
# A rib curls inwards, the first one tightly, so turning outwards costs more.
BEND_COSTS = (TURNS[:, 0] / np.radians(np.where(TURNS[:, 0] > 0, 42, 20))) ** 2
BEND_COSTS += (TURNS[:, 1] / np.radians(25)) ** 2
HEADINGS, SLOPES = np.radians([-60, 175]), np.radians([-75, 40])
NO_BONE = -0.5
GREATEST_LOSS = 2.0  # a track ends this far below its best score: about 16 mm without bone


def step_gains(chest: Chest, faintest: float) -> Volume:
    """What a step earns at each place: `NO_BONE` off bone, and 0 on a ridge of `faintest` HU.

    Brighter bone earns little more, but bone against a lung earns double. That keeps a track from
    the clavicle, the scapula and a vein full of contrast.
    """
    ridges = chest.ridges.voxels.clip(0)
    gains = ridges / (ridges + np.float32(faintest)) + NO_BONE
    gains *= np.where(gains > 0, 0.8 * (1 + chest.pleura.voxels), 1)
    return chest.ridges.with_voxels(gains)


def follow(
    gains: Volume,
    front: np.ndarray,
    starts: np.ndarray,
    sides: np.ndarray,
    courses: np.ndarray,
    way: int = 1,
) -> tuple[list[np.ndarray], np.ndarray]:
    """Follow a rib from each start to where its bone ends.

    Args:
        gains: What a step earns at each place, from `step_gains`.
        front: (3,) the level direction in which the chest faces.
        starts: (n, 3) points on ribs.
        sides: (n,) 1 on the patient's left, and -1 on the right.
        courses: (n, m, 2) the headings and slopes to try first, in radians.
        way: 1 to go away from the spine, or -1 to go backwards along the same courses.

    Returns:
        The points of each track, and the (n,) scores.
    """
    count = len(starts)
    left = np.cross([0, 0, 1], front)
    points = np.repeat(starts[:, None], courses.shape[1], 1)
    scores: np.ndarray = np.zeros(courses.shape[:2])
    alive = np.arange(count)
    best, ends = np.zeros(count), np.zeros((count, 2), int)
    trail = np.zeros((MOST_STEPS + 1, count, BEAM, 3))
    parents = np.zeros((MOST_STEPS + 1, count, BEAM), int)
    trail[0] = starts[:, None]
    for step in range(1, MOST_STEPS + 1):
        if not len(alive):
            break
        turns = way * np.broadcast_to(TURNS, (*scores.shape, *TURNS.shape))
        turns[..., 0] /= np.cos(courses[..., 1:]).clip(0.4)  # a steep rib swings round sooner
        courses = (courses[:, :, None] + turns).reshape(len(alive), -1, 2).astype(np.float32)
        heading, slope = np.moveaxis(courses, -1, 0)
        level = STEP_MM * np.cos(slope)
        outward = level * np.cos(heading) * sides[alive, None]
        moves = np.stack([outward, level * np.sin(heading), STEP_MM * np.sin(slope)], -1)
        points = np.repeat(points, len(TURNS), 1) + way * moves @ np.array([left, front, [0, 0, 1]])
        scores = (scores[:, :, None] - BEND_COSTS).reshape(len(alive), -1)
        scores += values_at(gains, points, NO_BONE) - _course_cost(heading, slope)

        rows, kept = np.arange(len(alive))[:, None], _best_distinct(points, scores)
        points, courses, scores = points[rows, kept], courses[rows, kept], scores[rows, kept]
        trail[step, alive] = points
        parents[step, alive] = kept // len(TURNS) if step > 1 else 0
        better = scores[:, 0] > best[alive]
        best[alive[better]], ends[alive[better], 0] = scores[better, 0], step
        going = scores[:, 0] > best[alive] - GREATEST_LOSS
        alive, points, courses, scores = alive[going], points[going], courses[going], scores[going]

    tracks = []
    for index, (last, beam) in enumerate(ends):
        track = []
        for step in range(last, -1, -1):
            track.append(trail[step, index, beam])
            beam = parents[step, index, beam]
        tracks.append(np.array(track[::-1]))
    return tracks, best


def course_of(direction: np.ndarray, front: np.ndarray, side: int) -> np.ndarray:
    """The heading and slope in radians of a unit direction (3,) along a rib."""
    heading = np.arctan2(direction @ front, side * direction @ np.cross([0, 0, 1], front))
    return np.array([(heading + np.pi / 2) % (2 * np.pi) - np.pi / 2, np.arcsin(direction[2])])


def _course_cost(heading: np.ndarray, slope: np.ndarray) -> np.ndarray:
    """The cost of a course that no rib takes. In front, it is cartilage that climbs."""
    steepest = np.interp(heading, np.radians([20, 90]), [SLOPES[1], np.radians(5)])
    beyond = np.abs(heading - heading.clip(*HEADINGS)) + np.abs(
        slope - slope.clip(SLOPES[0], steepest)
    )
    return 3 * beyond


def _best_distinct(points: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The (n, BEAM) best of each row's candidates, best first, and at most one a cell."""
    rows = np.arange(len(scores))[:, None]
    cells = np.floor(points / 1.5) @ [1e3, 1e7, 1e11]
    order = np.argsort(cells - cells[:, :1] - scores, axis=1)
    repeated = np.diff(cells[rows, order], axis=1, prepend=np.inf) == 0
    return order[rows, np.argsort(100 * repeated - scores[rows, order], axis=1)[:, :BEAM]]
