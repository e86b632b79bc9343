"""Soft pulls across the sheet: along free ends, and towards what an image loss rewards.

Each is a set of springs that act along the sheet's normal, and are set anew for every round.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse
from scipy.spatial import cKDTree

from neural_anatomy.core.volume import Volume
from neural_unfolding.core.ends import RUN_ON_UNITS
from neural_unfolding.core.graph import Graph
from neural_unfolding.core.reward import values_at
from neural_unfolding.core.sheet import Sheet, normals_of

RUN_ON_STEP = 2.0
RUN_ON_WEIGHT = 0.3
RUN_ON_GIVE = 1.0  # a run-on that the sheet misses by much more than this is let go
CLEARANCE_UNITS = 4.0  # springs fade out this near to a curve, which they must not move
SEARCH_STEPS = 12  # to each side of the sheet
MAX_LURES = 3000


@dataclass(frozen=True)
class Search:
    """How an image loss looks across the sheet."""

    reach: float
    blur: float
    weight: float


SEARCHES = {"intensity": Search(9.0, 3.0, 0.3), "mask": Search(24.0, 12.0, 0.02)}

Lures = tuple[np.ndarray, np.ndarray, np.ndarray]  # flat places, goals, and stiffnesses


class Springs:
    def __init__(self, sheet: Sheet, lures: Sequence[Lures]) -> None:
        self.places, self.goals, self.weights = map(np.concatenate, zip(*lures, strict=True))
        indices, basis = sheet.support(self.places)
        coefficients = sheet.coefficients.reshape(-1, 3)
        self.normals = normals_of(basis @ coefficients.take(indices, 0))
        starts = 16 * np.arange(len(indices) + 1)
        self.read = sparse.csr_matrix(
            (basis[:, 0].ravel(), indices.ravel(), starts), (len(indices), len(coefficients))
        )
        self.spread = self.read.T

    def evaluate(self, sheet: Sheet) -> tuple[float, np.ndarray]:
        """The energy, and its gradient (3, coefficients)."""
        points = self.read @ sheet.coefficients.reshape(-1, 3)
        misses = np.einsum("nc,nc->n", points - self.goals, self.normals)
        forces = self.weights * misses
        return float(forces @ misses / 2), (self.spread @ (self.normals * forces[:, None])).T

    @property
    def blocks(self) -> np.ndarray:
        outer = self.normals[:, None] * self.normals[..., None]
        return outer.reshape(-1, 9) * self.weights[:, None]


def run_on_lures(sheet: Sheet, graph: Graph, places: np.ndarray, weight: float) -> Lures:
    """Points straight ahead of each free end. They give way where another curve needs the room."""
    ends, nodes = graph.ends, graph.end_nodes
    ahead = np.arange(RUN_ON_STEP, RUN_ON_UNITS + 0.1, RUN_ON_STEP)[:, None, None]
    goals = (ends.points + ahead * ends.headings).reshape(-1, 3)
    ways = np.einsum("nic,nc->ni", sheet.frames(places[nodes])[:, 1:], ends.headings)
    ways /= np.linalg.norm(ways, axis=1, keepdims=True) + 1e-9
    at = sheet.project(goals, (places[nodes] + ahead * ways).reshape(-1, 2), 1)
    misses = np.linalg.norm(sheet.points(at) - goals, axis=1)
    room = cKDTree(places).query(at)[0] / np.minimum(ahead, CLEARANCE_UNITS).repeat(len(nodes))
    weights = weight * RUN_ON_WEIGHT * RUN_ON_STEP * np.minimum(room, 1) ** 2
    return at, goals, weights / (1 + (misses / RUN_ON_GIVE) ** 2)


def image_lures(
    sheet: Sheet, places: np.ndarray, reward: Volume, search: Search, weight: float
) -> Lures:
    """The image loss, blurred along the normal so that it reaches what the sheet has yet to cut.

    Each spring is the quadratic that touches that loss from above: a step of mean shift.
    """
    step = sheet.cell / 2
    down, right = (
        start + step * (np.arange(2 * cells) + 0.5)
        for start, cells in zip(sheet.origin, sheet.cells, strict=True)
    )
    points = sheet.grid(down, right)
    normals = np.cross(sheet.grid(down, right, (1, 0)), sheet.grid(down, right, (0, 1)))
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True) + 1e-9
    offsets = np.linspace(-search.reach, search.reach, 2 * SEARCH_STEPS + 1)
    found = values_at(reward, points[:, :, None] + offsets[:, None] * normals[:, :, None])
    pulls = found / (1 + (offsets / search.blur) ** 2) ** 2 * (offsets[1] - offsets[0])
    mass = pulls.sum(-1)
    goals = points + normals * (pulls @ offsets / (mass + 1e-9))[..., None]

    empty = np.ones(mass.shape, bool)
    nearest = ((places - sheet.origin) / step).clip(0, 2 * sheet.cells - 1).astype(int)
    empty[tuple(nearest.T)] = False
    room = np.minimum(ndimage.distance_transform_edt(empty, step) / CLEARANCE_UNITS, 1)
    weights = weight * search.weight * step**2 * mass / search.blur * room**2
    chosen = np.nonzero(weights > 0.01 * weights.max())
    stride = len(chosen[0]) // MAX_LURES + 1
    rows, columns = (index[::stride] for index in chosen)
    return np.c_[down[rows], right[columns]], goals[rows, columns], stride * weights[rows, columns]
