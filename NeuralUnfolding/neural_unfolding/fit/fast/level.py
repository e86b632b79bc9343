"""Descent on one grid: L-BFGS, started afresh every few steps from a Gauss-Newton matrix."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from neural_unfolding.fit.fast.attraction import Attractions, AttractionSprings
from neural_unfolding.fit.fast.banded import BandedSystem
from neural_unfolding.fit.fast.data_term import DataTerm, DataTermValue, Weights
from neural_unfolding.fit.fast.strain_energy import StrainEnergy
from neural_unfolding.fit.importance import importance
from neural_unfolding.fit.sheet import Sheet, normals_of

SLIDING_DRAG = 0.002  # nodes slide along the sheet almost freely
LEAST_DAMPING = 1e-6
LONGEST_STEP_CELLS = 1.5


@dataclass(frozen=True, eq=False)
class State:
    coefficients: Tensor
    energy: float
    gradient: Tensor
    pull: DataTermValue


def dot(first: Tensor, second: Tensor) -> float:
    return float(torch.dot(first.ravel(), second.ravel()))


class Level:
    """A sheet on a fixed grid. Coefficients over `reach` from every node stay where they are."""

    def __init__(
        self,
        sheet: Sheet,
        uv: np.ndarray,
        data_term: DataTerm,
        device: torch.device,
        reach: float = np.inf,
    ) -> None:
        self.data_term, self.uv, self.rest_uv = data_term, uv, uv
        self.strain = StrainEnergy(sheet, device)
        self.coefficients = self.strain.tensor(np.moveaxis(sheet.coefficients, -1, 0).copy())
        empty = np.ones(sheet.coefficients.shape[:2], bool)
        nearest = np.rint((uv - sheet.origin) / sheet.cell + 1).clip(0, sheet.cells + 2)
        empty[tuple(nearest.astype(int).T)] = False
        free = ndimage.distance_transform_edt(empty) <= reach / sheet.cell + 2
        self.system = BandedSystem(free, device)
        self.springs: AttractionSprings | None = None
        self.damping = 1e-4
        self.energy = np.inf
        self.distances = np.full(len(uv), np.inf)

    @property
    def sheet(self) -> Sheet:
        return self._sheet(self.coefficients)

    def drape(self, bending: float) -> None:
        """Bend a flat sheet as little as will take each place near to its node."""
        graph, strain = self.data_term.graph, self.strain
        stencil = strain.point_stencils(self.uv, graph.shares[:, None])
        miss = self.sheet.points(self.uv) - graph.points
        indices, basis = self.sheet.support(self.uv)
        gradient = np.zeros((self.coefficients[0].numel(), 3))
        np.add.at(gradient, indices, basis[:, 0, :, None] * (graph.shares[:, None] * miss)[:, None])
        identity = torch.eye(3, device=stencil.device).view(9, 1, 1)
        self._factor(stencil * identity, bending, LEAST_DAMPING / 10)
        step = self.system.solve(strain.tensor(gradient.T).reshape(self.coefficients.shape))
        self.coefficients = self.coefficients - step

    def descend(
        self, weights: Weights, steps: int, attractions: Sequence[Attractions] = ()
    ) -> Generator[None, None, float]:
        """Take a round of steps, with a pause after each. Returns the share of energy shed."""
        distances = self.strain.distances(self.uv, self.data_term.graph.shares)
        lengths = weights.distortion * importance(distances, weights.importance, weights.sweep)
        self.strain.weigh(lengths, weights.bending)
        self.springs = AttractionSprings(self.sheet, attractions) if attractions else None
        state = first = self._evaluate(self.coefficients, self.uv, weights)
        self._factor(self._stencils(state, weights), weights.bending, self.damping)
        history: list[tuple[Tensor, Tensor, float]] = []
        for step in range(steps):
            direction = self._direction(state.gradient, history)
            longest = LONGEST_STEP_CELLS * self.strain.cell
            length = min(1.0, longest / (float(direction.abs().max()) + 1e-12))
            slope = dot(direction, state.gradient)
            for _ in range(4):
                moved = state.coefficients + length * direction
                tried = self._evaluate(moved, state.pull.uv, weights)
                if tried.energy < state.energy:
                    break
                excess = tried.energy - state.energy - slope * length
                length *= max(0.15, -slope * length / (2 * excess + 1e-30))
            else:
                self.damping *= 4 if step == 0 else 1
                break
            if step == 0:
                self.damping = max(self.damping * (0.3 if length == 1 else 3), LEAST_DAMPING)
            change, turn = tried.coefficients - state.coefficients, tried.gradient - state.gradient
            if (curvature := dot(change, turn)) > 1e-12:
                history.append((change, turn, curvature))
            state = tried
            self.coefficients, self.uv = state.coefficients, state.pull.uv
            yield
        self.energy, self.distances = state.energy, state.pull.distances
        return (first.energy - state.energy) / (first.energy + 1e-3)

    def _sheet(self, coefficients: Tensor) -> Sheet:
        values = np.ascontiguousarray(coefficients.cpu().numpy().transpose(1, 2, 0), float)
        return Sheet(values, self.strain.origin, self.strain.cell)

    def _evaluate(self, coefficients: Tensor, uv: np.ndarray, weights: Weights) -> State:
        sheet = self._sheet(coefficients)
        pull = self.data_term.pull(sheet, uv, self.rest_uv, weights)
        attraction, forces = self.springs.evaluate(sheet) if self.springs else (0.0, 0.0)
        energy, gradient = self.strain.evaluate(coefficients)
        gradient += self.strain.tensor(pull.gradient + forces).view(gradient.shape)
        return State(coefficients, float(energy) + pull.energy + attraction, gradient, pull)

    def _stencils(self, state: State, weights: Weights) -> Tensor:
        pull = state.pull
        normals = normals_of(pull.frames)
        drag = SLIDING_DRAG + np.minimum(pull.distances / self.strain.cell, 1) / 4
        drag += weights.tether / (weights.tether + weights.target)
        blocks = normals[:, None] * normals[..., None] + drag[:, None, None] * np.eye(3)
        uv, blocks = pull.uv, blocks.reshape(-1, 9) * pull.weights[:, None]
        if self.springs:
            uv, blocks = np.r_[uv, self.springs.uv], np.r_[blocks, self.springs.blocks]
        stencils = self.strain.stencils(state.coefficients)
        return stencils.add_(self.strain.point_stencils(uv, blocks))

    def _factor(self, stencils: Tensor, bending: float, damping: float) -> None:
        stencils[::4] += self.strain.smoothing_stencil(bending, damping)
        diagonal = stencils[::4, ::4, 3::7]
        for rounding in (1e-5, 1e-3, 1e-1, 10):
            diagonal *= 1 + rounding
            if self.system.factor(stencils):
                return
        raise RuntimeError("The fit's linear system is not finite.")

    def _direction(self, gradient: Tensor, history: list[tuple[Tensor, Tensor, float]]) -> Tensor:
        direction, shares = -gradient, []
        for change, turn, curvature in reversed(history):
            shares.append(dot(change, direction) / curvature)
            direction.sub_(turn, alpha=shares[-1])
        direction = self.system.solve(direction)
        for change, turn, curvature in history:
            direction.add_(change, alpha=shares.pop() - dot(turn, direction) / curvature)
        return direction
