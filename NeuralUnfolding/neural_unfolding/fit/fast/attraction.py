"""Attraction springs, which lead the sheet beyond ends, across gaps and to the image loss.

Each spring acts along the sheet's normal, and is set anew for every round of descent. Lengths are
in the fit's unit.
"""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import cKDTree

from neural_anatomy.core.polylines import unit_vectors
from neural_unfolding.fit.ends import EXTENSION_UNITS
from neural_unfolding.fit.graph import Graph
from neural_unfolding.fit.image_loss import CLEARANCE_UNITS, ImageLossSamples
from neural_unfolding.fit.rib_cage import RibCage
from neural_unfolding.fit.sheet import Sheet, normals_of

EXTENSION_STEP_UNITS = 2.0
EXTENSION_WEIGHT = 1.0
EXTENSION_RELEASE_UNITS = 2.0  # a spring that is stretched by much more than this lets go
GAP_SHARES = np.linspace(0, 1, 8)[1:-1]  # how far across a gap its springs are
WALL_WEIGHT = 1.0

Attractions = tuple[np.ndarray, np.ndarray, np.ndarray]  # uv (n, 2), goals (n, 3), stiffness (n,)


class AttractionSprings:
    """The quadratic energy of springs, whose uv and normals are fixed at those on `sheet`."""

    def __init__(self, sheet: Sheet, attractions: Sequence[Attractions]) -> None:
        self.uv, self.goals, self.weights = map(np.concatenate, zip(*attractions, strict=True))
        self.normals, self.to_points = normals_of(sheet.frames(self.uv)), sheet.support(self.uv)
        self.to_coefficients = self.to_points.T

    def evaluate(self, sheet: Sheet) -> tuple[float, np.ndarray]:
        """The energy of a sheet on the same grid, and its gradient (3, coefficients)."""
        points = self.to_points @ sheet.coefficients.reshape(-1, 3)
        residuals = np.einsum("nc,nc->n", points - self.goals, self.normals)
        forces = self.weights * residuals
        gradient = self.to_coefficients @ (self.normals * forces[:, None])
        return float(forces @ residuals / 2), gradient.T

    @property
    def blocks(self) -> np.ndarray:
        """(n, 9): each spring's 3x3 stiffness matrix, flattened."""
        outer = self.normals[:, None] * self.normals[..., None]
        return outer.reshape(-1, 9) * self.weights[:, None]


def end_attractions(sheet: Sheet, graph: Graph, uv: np.ndarray, weight: float) -> Attractions:
    """Springs to points straight ahead of each free end, which weaken near other curves.

    Args:
        sheet: The current sheet.
        graph: The nodes, with their free ends.
        uv: (n, 2) of the nodes.
        weight: Scales every spring's stiffness.
    """
    ends, nodes = graph.ends, graph.end_nodes
    steps = np.arange(EXTENSION_STEP_UNITS, EXTENSION_UNITS + 0.1, EXTENSION_STEP_UNITS)
    ahead = steps[:, None, None]
    goals = (ends.points + ahead * ends.headings).reshape(-1, 3)
    directions = np.einsum("nic,nc->ni", sheet.frames(uv[nodes])[:, 1:], ends.headings)
    at = sheet.project(goals, (uv[nodes] + ahead * unit_vectors(directions)).reshape(-1, 2), 1)
    residuals = np.linalg.norm(sheet.points(at) - goals, axis=1)
    clearance = cKDTree(uv).query(at)[0] / np.minimum(ahead, CLEARANCE_UNITS).repeat(len(nodes))
    weights = weight * EXTENSION_WEIGHT * EXTENSION_STEP_UNITS * np.minimum(clearance, 1) ** 2
    return at, goals, weights / (1 + (residuals / EXTENSION_RELEASE_UNITS) ** 2)


def gap_attractions(graph: Graph, uv: np.ndarray, weight: float) -> Attractions:
    """Springs along the straight line across each occlusion, so that the sheet shows what is there.

    Args:
        graph: The nodes and their links.
        uv: (n, 2) of the nodes.
        weight: The stiffness for each unit of the gap's length.
    """
    links = graph.links
    shares = np.maximum(links.is_firm, links.stumps) * links.are_kept(uv)
    pairs, weights = links.pairs[shares > 0], (weight * shares * links.gaps)[shares > 0]
    between = np.c_[GAP_SHARES, 1 - GAP_SHARES]
    at, goals = (between @ uv[pairs]).reshape(-1, 2), (between @ graph.points[pairs]).reshape(-1, 3)
    return at, goals, weights.repeat(len(between)) / len(between)


def wall_attractions(cage: RibCage, uv: np.ndarray) -> Attractions:
    """Springs that keep the sheet in the chest wall, from the nodes' (n, 2) uv."""
    at, goals = cage.wall(uv)
    return at, goals, np.full(len(at), WALL_WEIGHT)


def image_attractions(
    sheet: Sheet,
    graph: Graph,
    uv: np.ndarray,
    weight: float,
    samples: ImageLossSamples,
    centre: np.ndarray,
) -> Attractions:
    """A spring from each image-loss sample to the nearest part of the sheet.

    Args:
        sheet: The current sheet.
        graph: The nodes.
        uv: (n, 2) of the nodes.
        weight: Scales every spring's stiffness.
        samples: The voxels that attract.
        centre: (3,) the LPS point, in the fit's unit, from which the sheet's points are measured.
    """
    goals = samples.points - centre
    down, right = (sheet.origin[i] + sheet.cell * np.arange(sheet.cells[i] + 1) for i in (0, 1))
    nearest = cKDTree(sheet.grid(down, right).reshape(-1, 3)).query(goals)[1]
    at = sheet.project(goals, np.c_[down[nearest // len(right)], right[nearest % len(right)]], 1)
    residuals = np.linalg.norm(sheet.points(at) - goals, axis=1)
    return at, goals, weight * samples.weights(residuals, at, uv, graph.node_lengths.sum())
