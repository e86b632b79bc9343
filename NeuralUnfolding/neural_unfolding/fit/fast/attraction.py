"""Soft pulls across the sheet: along free ends, and towards what an image loss rewards.

Each is a set of springs that act along the sheet's normal, and are set anew for every round.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

from neural_unfolding.fit.ends import RUN_ON_UNITS
from neural_unfolding.fit.graph import Graph
from neural_unfolding.fit.image_loss_samples import CLEARANCE_UNITS, ImageLossSamples
from neural_unfolding.fit.sheet import Sheet, normals_of

RUN_ON_STEP = 2.0
RUN_ON_WEIGHT = 1.0
RUN_ON_GIVE = 2.0  # a run-on that the sheet misses by much more than this is let go

Attractions = tuple[np.ndarray, np.ndarray, np.ndarray]  # flat places, goals, and stiffnesses


class AttractionSprings:
    def __init__(self, sheet: Sheet, attractions: Sequence[Attractions]) -> None:
        self.uv, self.goals, self.weights = map(np.concatenate, zip(*attractions, strict=True))
        indices, basis = sheet.support(self.uv)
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


def end_attractions(sheet: Sheet, graph: Graph, uv: np.ndarray, weight: float) -> Attractions:
    """Points straight ahead of each free end. They give way where another curve needs the room."""
    ends, nodes = graph.ends, graph.end_nodes
    ahead = np.arange(RUN_ON_STEP, RUN_ON_UNITS + 0.1, RUN_ON_STEP)[:, None, None]
    goals = (ends.points + ahead * ends.headings).reshape(-1, 3)
    ways = np.einsum("nic,nc->ni", sheet.frames(uv[nodes])[:, 1:], ends.headings)
    ways /= np.linalg.norm(ways, axis=1, keepdims=True) + 1e-9
    at = sheet.project(goals, (uv[nodes] + ahead * ways).reshape(-1, 2), 1)
    misses = np.linalg.norm(sheet.points(at) - goals, axis=1)
    room = cKDTree(uv).query(at)[0] / np.minimum(ahead, CLEARANCE_UNITS).repeat(len(nodes))
    weights = weight * RUN_ON_WEIGHT * RUN_ON_STEP * np.minimum(room, 1) ** 2
    return at, goals, weights / (1 + (misses / RUN_ON_GIVE) ** 2)


def image_attractions(
    sheet: Sheet,
    graph: Graph,
    uv: np.ndarray,
    weight: float,
    image_samples: ImageLossSamples,
    centre: np.ndarray,
) -> Attractions:
    """The sheet's points are measured from `centre`."""
    goals = image_samples.points - centre
    down, right = (
        start + sheet.cell * np.arange(cells + 1)
        for start, cells in zip(sheet.origin, sheet.cells, strict=True)
    )
    nearest = cKDTree(sheet.grid(down, right).reshape(-1, 3)).query(goals)[1]
    at = sheet.project(goals, np.c_[down[nearest // len(right)], right[nearest % len(right)]], 1)
    misses = np.linalg.norm(sheet.points(at) - goals, axis=1)
    return at, goals, weight * image_samples.weights(misses, at, uv, graph.shares.sum())
