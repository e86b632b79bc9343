"""Where each node might lie in the image, before there is a sheet.

A sheet that keeps its lengths can bring two places closer in the patient, but never farther
apart. So a good layout keeps every edge's length, and shows no two nodes closer than they are.
Each guess is pressed flat under those two rules. Branches that still cross are then swung round.
"""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from scipy.sparse import csgraph
from torch import Tensor

from neural_unfolding.fit.graph import Graph
from neural_unfolding.fit.initial_projections import initial_projections
from neural_unfolding.targets.target import JUNCTION_UNITS

MAX_PAIRS = 600_000
FLATTEN_STEPS = 100
SWING_STEPS = 50
SWING_ROUNDS = 3
SWUNG_BRANCHES = 4
EDGE_WEIGHT = 20.0
COHESION = 0.005  # how much a pair that is too far apart counts, beside one that is too close
MOMENTUM = 0.85
CROSSING_FACTOR = 1.0
ALIKE = 0.03


@dataclass(frozen=True, eq=False)
class Layout:
    uv: np.ndarray  # (n, 2)
    fault: float  # how far it breaks the rules
    sprawl: float  # how much farther apart it shows the nodes than they are, as a share
    crossings: np.ndarray  # (n, 2) pairs of edges


def find_crossings(graph: Graph, uv: np.ndarray) -> np.ndarray:
    """Pairs of edges that cross in the image, but do not meet in the patient."""
    first, second = (uv @ [1, 1j])[graph.edges.T]
    along = (second - first).conj()[:, None]
    before, after = ((along * (end - first[:, None])).imag for end in (first, second))
    parts = before * after < 0  # [i, j]: the line of edge i parts the ends of edge j
    pairs = np.argwhere(np.triu(parts & parts.T))
    points = []
    for line, edge in (pairs.T, pairs.T[::-1]):
        share = before[line, edge] / (before[line, edge] - after[line, edge])
        start, end = graph.points[graph.edges[edge].T]
        points.append(start + share[:, None] * (end - start))
    return pairs[np.linalg.norm(points[0] - points[1], axis=1) > JUNCTION_UNITS]


class StressMajorisation:
    """Stress majorisation with momentum, on many layouts at once."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        points = torch.tensor(graph.points, dtype=torch.float32)
        self.true = torch.cdist(points, points)
        spacing = float(np.median(graph.shares))
        linked = torch.eye(len(points))
        first, second = graph.edges.T
        linked[first, second] = linked[second, first] = 1
        self.scale = self.true + spacing
        self.weights = ((1 + EDGE_WEIGHT * linked) * (spacing / self.scale) ** 2).fill_diagonal_(0)
        laplacian = torch.diag(self.weights.sum(1) + 1e-6) - self.weights
        self.inverse = torch.linalg.inv(laplacian + self.weights.mean())
        self.slack = (1 - linked) / self.scale**2  # far too far apart is a cut, and pulls no more
        self.cohesion = linked + (1 - linked) * COHESION

    def flatten(self, starts: np.ndarray, steps: int) -> Generator[None, None, list[Layout]]:
        """`starts` is (layouts, n, 2 or 3). A third coordinate is a height to press out."""
        uv = torch.tensor(starts, dtype=torch.float32)
        velocity, heights = torch.zeros_like(uv), uv[..., 2:].abs().amax(1, keepdim=True)
        for step in range(steps):
            yield
            apart = torch.cdist(uv, uv).clamp_(min=1e-2)
            error = apart - self.true
            over = error.clamp(min=0)
            pull = (error - over).addcdiv_(over * self.cohesion, (over * self.slack).mul_(over) + 1)
            pull.mul_(self.weights).div_(apart)
            gradient = pull.sum(2, keepdim=True) * uv - pull @ uv
            velocity = MOMENTUM * velocity - self.inverse @ gradient
            uv = uv + velocity
            gap = heights * max(0.0, 1 - step / (0.65 * steps)) ** 2
            uv[..., 2:].clamp_(-gap, gap)
        faults, sprawls = (pull * error * apart).sum((1, 2)), (over / self.scale).mean((1, 2))
        layouts = []
        for flat, fault, sprawl in zip(uv[..., :2].double().numpy(), faults, sprawls, strict=True):
            crossings = find_crossings(self.graph, flat)
            fault = float(fault) * (1 + CROSSING_FACTOR * len(crossings))
            layouts.append(Layout(flat, fault, float(sprawl), crossings))
        return layouts

    def distinct(self, layouts: list[Layout]) -> list[Layout]:
        """Best first, without those that repeat a better one."""
        kept: list[tuple[Layout, Tensor]] = []
        for layout in sorted(layouts, key=lambda layout: layout.fault):
            uv = torch.from_numpy(layout.uv)
            apart = torch.cdist(uv, uv) / self.scale
            if all((apart - other).abs().mean() > ALIKE for _, other in kept):
                kept.append((layout, apart))
        return [layout for layout, _ in kept]


def _parts(graph: Graph, edges: np.ndarray) -> np.ndarray:
    links = sparse.csr_matrix((np.ones(len(edges)), edges.T), (len(graph.points),) * 2)
    return csgraph.connected_components(links, directed=False)[1]


def movable(graph: Graph) -> list[tuple[int | None, np.ndarray]]:
    """Branches as (their fork, a mask of nodes), and whole pieces with no fork. Smallest first."""
    pieces = _parts(graph, graph.edges)
    found: list[tuple[int | None, np.ndarray]] = []
    if pieces.any():
        found += [(None, pieces == piece) for piece in np.unique(pieces)]
    for fork in np.flatnonzero(np.bincount(graph.edges.ravel()) > 2):
        touching = (graph.edges == fork).any(1)
        parts = _parts(graph, graph.edges[~touching])
        for part in np.setdiff1d(parts[graph.edges[touching]], parts[fork]):
            found.append((int(fork), parts == part))
    return sorted(found, key=lambda branch: branch[1].sum())


def swings(graph: Graph, layout: Layout) -> np.ndarray:
    """The layout with one crossing branch swung about its fork, or one piece pushed aside."""
    crossed = graph.edges[layout.crossings].ravel()
    flat, swung = layout.uv @ [1, 1j], []
    for fork, nodes in [b for b in movable(graph) if b[1][crossed].any()][:SWUNG_BRANCHES]:
        if fork is None:
            lengthwise = np.sqrt(((flat[nodes] - flat[nodes].mean()) ** 2).mean())
            moves = [flat + lengthwise * way for way in (0.6j, -0.6j, 1.5j, -1.5j)]
        else:
            arm = flat - flat[fork]
            flipped = arm.conj() * np.exp(2j * np.angle(arm[nodes].mean()))
            moves = [flat[fork] + moved for moved in (arm * 1j, -flipped, arm * -1j, flipped)]
        swung += [np.where(nodes, moved, flat) for moved in moves]
    return np.stack([np.real(swung), np.imag(swung)], -1)


def flat_layouts(graph: Graph) -> Generator[None, None, list[Layout]]:
    """Distinct layouts, best first. Pauses between steps."""
    stress = StressMajorisation(graph)
    # Every target needs nodes of its own, so hundreds of targets leave room for few guesses.
    room = max(1, MAX_PAIRS // len(graph.points) ** 2)
    layouts = stress.distinct(
        (yield from stress.flatten(initial_projections(graph)[:room], FLATTEN_STEPS))
    )
    for _ in range(SWING_ROUNDS if room >= 4 * SWUNG_BRANCHES else 0):
        best = layouts[0]
        if not len(best.crossings) or not len(swung := swings(graph, best)):
            break
        layouts = stress.distinct(layouts + (yield from stress.flatten(swung, SWING_STEPS)))
        if layouts[0] is best:
            break
    return layouts
