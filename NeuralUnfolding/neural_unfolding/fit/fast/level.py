"""Descent on one grid: L-BFGS, started afresh every few steps from a Gauss-Newton matrix."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass

import numpy as np

from neural_unfolding.fit.fast.attraction import Attractions, AttractionSprings
from neural_unfolding.fit.fast.banded import BandedSystem
from neural_unfolding.fit.fast.data_term import DataTerm, DataTermValue
from neural_unfolding.fit.fast.strain_energy import StrainEnergy, single
from neural_unfolding.fit.fast.weights import Weights
from neural_unfolding.fit.importance import distance_map, importance
from neural_unfolding.fit.sheet import Sheet, normals_of

SLIDING_DRAG = 0.02  # a node's stiffness along the sheet, over that across it: it slides freely
LEAST_DAMPING = 1e-6
LONGEST_STEP_CELLS = 1.5
STEP_GROWTH = 1.6

# For each step: its change of the coefficients, that of the gradient, and their inner product.
History = list[tuple[np.ndarray, np.ndarray, float]]


@dataclass(frozen=True, eq=False)
class State:
    """One point of the descent, with its total energy and gradient."""

    coefficients: np.ndarray
    energy: float
    gradient: np.ndarray
    data: DataTermValue


def dot(first: np.ndarray, second: np.ndarray) -> float:
    """The inner product of two arrays of one shape."""
    return float(np.vdot(first, second))


class Level:
    """One level of the coarse-to-fine fit: a sheet on a fixed grid, and its optimiser.

    Args:
        sheet: Where the descent starts, in the fit's unit.
        uv: (n, 2) of the data term's nodes.
        data_term: Draws the sheet to the nodes.
        reach: Coefficients farther than this from every node stay where they are.
    """

    def __init__(
        self,
        sheet: Sheet,
        uv: np.ndarray,
        data_term: DataTerm,
        reach: float = np.inf,
    ) -> None:
        self.data_term, self.uv, self.rest_uv = data_term, uv, uv
        self.strain = StrainEnergy(sheet)
        self.coefficients = single(np.moveaxis(sheet.coefficients, -1, 0))
        grid = sheet.coefficients.shape[:2]
        free = distance_map(grid, (uv - sheet.origin) / sheet.cell + 1) <= reach / sheet.cell + 2
        self.system = BandedSystem(free)
        self.springs: AttractionSprings | None = None
        self.damping = 1e-4
        self.energy = np.inf

    @property
    def sheet(self) -> Sheet:
        """The current sheet."""
        return self._sheet(self.coefficients)

    @property
    def misses(self) -> np.ndarray:
        """(n,) how far each node lies off the sheet. A link may also pull it along the sheet."""
        frames = self.sheet.frames(self.uv)
        return np.abs(((frames[:, 0] - self.data_term.graph.points) * normals_of(frames)).sum(1))

    def bend_to_nodes(self, bending: float) -> None:
        """Bend a flat sheet towards the nodes, as a smoothing spline with that bending weight."""
        graph, strain = self.data_term.graph, self.strain
        stencil = strain.point_stencils(self.uv, graph.node_lengths[:, None])
        residuals = self.sheet.points(self.uv) - graph.points
        gradient = self.sheet.support(self.uv).T @ (graph.node_lengths[:, None] * residuals)
        identity = np.eye(3, dtype=np.float32).reshape(9, 1, 1)
        self._factor(stencil * identity, bending, LEAST_DAMPING / 10)
        step = self.system.solve(gradient.T.reshape(self.coefficients.shape))
        self.coefficients = self.coefficients - step

    def descend(
        self, weights: Weights, steps: int, attractions: Sequence[Attractions] = ()
    ) -> Generator[None, None, float]:
        """Run one round of L-BFGS, and yield after each step.

        Args:
            weights: Of the energy's terms.
            steps: The most steps to take.
            attractions: Springs that act during this round.

        Returns:
            The share by which the energy fell.
        """
        distances = self.strain.distances(self.uv, self.data_term.graph.node_lengths)
        importances = importance(distances, weights.importance, weights.radius_ratio)
        self.strain.set_weights(weights.distortion * importances, weights.bending)
        self.springs = AttractionSprings(self.sheet, attractions) if attractions else None
        state = first = self._evaluate(self.coefficients, self.uv, weights)
        self._factor(self._stencils(state, weights), weights.bending, self.damping)
        history: History = []
        trusted = 1.0  # the share of a full step to try, after what the last one achieved
        for step in range(steps):
            direction = self._direction(state.gradient, history)
            longest = LONGEST_STEP_CELLS * self.strain.cell
            length = min(trusted, longest / (float(np.abs(direction).max()) + 1e-12))
            slope = dot(direction, state.gradient)
            for _ in range(4):  # backtrack to the minimum of a parabola
                moved = state.coefficients + length * direction
                tried = self._evaluate(moved, state.data.uv, weights)
                if tried.energy < state.energy:
                    break
                excess = tried.energy - state.energy - slope * length
                length *= max(0.15, -slope * length / (2 * excess + 1e-30))
            else:
                if step == 0:
                    self.damping *= 4
                break
            if step == 0:
                self.damping = max(self.damping * (0.3 if length == 1 else 3), LEAST_DAMPING)
            trusted = min(1.0, STEP_GROWTH * length)
            change = tried.coefficients - state.coefficients
            gradient_change = tried.gradient - state.gradient
            if (curvature := dot(change, gradient_change)) > 1e-12:
                history.append((change, gradient_change, curvature))
            state = tried
            self.coefficients, self.uv = state.coefficients, state.data.uv
            yield
        self.energy = state.energy
        return (first.energy - state.energy) / (first.energy + 1e-3)

    def _sheet(self, coefficients: np.ndarray) -> Sheet:
        values = np.ascontiguousarray(coefficients.transpose(1, 2, 0), float)
        return Sheet(values, self.strain.origin, self.strain.cell)

    def _evaluate(self, coefficients: np.ndarray, uv: np.ndarray, weights: Weights) -> State:
        sheet = self._sheet(coefficients)
        data = self.data_term.evaluate(sheet, uv, self.rest_uv, weights)
        attraction, forces = self.springs.evaluate(sheet) if self.springs else (0.0, 0.0)
        energy, gradient = self.strain.evaluate(coefficients)
        gradient += (data.gradient + forces).reshape(gradient.shape)
        return State(coefficients, energy + data.energy + attraction, gradient, data)

    def _stencils(self, state: State, weights: Weights) -> np.ndarray:
        """The Gauss-Newton matrix of strain, data term and springs, as BandedSystem takes it."""
        data = state.data
        normals = normals_of(data.frames)
        drag = SLIDING_DRAG + np.minimum(data.distances / self.strain.cell, 1) / 4
        drag += weights.tether / (weights.tether + weights.target)
        blocks = normals[:, None] * normals[..., None] + drag[:, None, None] * np.eye(3)
        uv, blocks = data.uv, blocks.reshape(-1, 9) * data.weights[:, None]
        if self.springs:
            uv, blocks = np.r_[uv, self.springs.uv], np.r_[blocks, self.springs.blocks]
        stencils = self.strain.stencils(state.coefficients)
        stencils += self.strain.point_stencils(uv, blocks)
        return stencils

    def _factor(self, stencils: np.ndarray, bending: float, damping: float) -> None:
        stencils[::4] += self.strain.smoothing_stencil(bending, damping)
        diagonal = stencils[::4, ::4, 3::7]
        for jitter in (1e-5, 1e-3, 1e-1, 10):  # float32 can lose positive definiteness
            diagonal *= 1 + jitter
            if self.system.factor(stencils):
                return
        raise RuntimeError("The fit's linear system is not finite.")

    def _direction(self, gradient: np.ndarray, history: History) -> np.ndarray:
        """The two-loop recursion of L-BFGS, with the factored matrix as its initial Hessian."""
        direction, alphas = -gradient, []
        for change, gradient_change, curvature in reversed(history):
            alphas.append(dot(change, direction) / curvature)
            direction -= alphas[-1] * gradient_change
        direction = self.system.solve(direction)
        for change, gradient_change, curvature in history:
            direction += (alphas.pop() - dot(gradient_change, direction) / curvature) * change
        return direction
