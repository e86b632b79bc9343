"""Where a sheet has had to part anatomy that lies together in the patient."""

from dataclasses import dataclass

import numpy as np

from neural_unfolding.fit.graph import FIT_NODES, build_graphs, transfer_uv
from neural_unfolding.fit.result import Fit
from neural_unfolding.targets.target import length_unit

LEAST_STRENGTH = 0.5


@dataclass(frozen=True, eq=False)
class Parting:
    """A place on each of two curves, which the image shows much farther apart than they are."""

    names: tuple[str, str]
    points: np.ndarray  # (2, 3) LPS mm
    uv: np.ndarray  # (2, 2) mm

    @property
    def true_mm(self) -> float:
        """The gap in the patient."""
        return float(np.linalg.norm(np.subtract(*self.points)))

    @property
    def shown_mm(self) -> float:
        """The gap in the image."""
        return float(np.linalg.norm(np.subtract(*self.uv)))


def find_partings(fit: Fit) -> list[Parting]:
    """The links that a fit did not keep: the narrowest for each two curves, narrowest first."""
    if not any(target.is_curve for target in fit.targets):
        return []
    unit = length_unit(fit.targets)
    (graph,) = build_graphs(fit.targets, unit, FIT_NODES)
    links, points = graph.links, graph.points * unit
    uv = np.concatenate(list(map(transfer_uv, fit.targets, fit.nodes, fit.uv, graph.split(points))))
    is_parted = ~links.are_kept(uv / unit)
    parted = np.flatnonzero(is_parted & (np.maximum(links.strengths, links.ties) >= LEAST_STRENGTH))
    partings: dict[tuple[int, int], Parting] = {}
    for pair in np.sort(links.pairs[parted[np.argsort(links.gaps[parted])]]):
        first, second = graph.owners[pair]
        names = fit.targets[first].name, fit.targets[second].name
        partings.setdefault((first, second), Parting(names, points[pair], uv[pair]))
    return list(partings.values())
