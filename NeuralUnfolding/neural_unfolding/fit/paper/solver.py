"""Fitting the paper's field, and handing it over as the same kind of sheet as the fast method's."""

import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor

from neural_anatomy.core.volume import Volume, transform_points
from neural_unfolding.fit.graph import build_graphs
from neural_unfolding.fit.image_loss import ImageLossSamples
from neural_unfolding.fit.importance import REACH_UNITS, distance_map, importance
from neural_unfolding.fit.initial_projections import principal_axes
from neural_unfolding.fit.orientation import (
    upright_rotation,
)
from neural_unfolding.fit.paper import losses, sampling
from neural_unfolding.fit.paper.field import DisplacementField, VolumeSampler
from neural_unfolding.fit.result import Fit
from neural_unfolding.fit.sheet import Sheet, grid_around, sheet_through
from neural_unfolding.settings import FitSettings
from neural_unfolding.targets.target import Target, extent, length_unit

NODES = (3500, 0.5)  # how many target points, and their least spacing
LEARNING_RATE = 1e-3
IMAGE_WEIGHT = 0.5
BORDER_UNITS = 14.0
DISTANCE_CELLS = 96
MAP_STEPS = 10  # between updates of the importance map
STOP_STEPS = 100  # between the two sheets that the stopping rule compares
STOP_CELLS = 32
SHEET_CELLS = 16_000
PARTIAL_CELLS = 2000
PARTIAL_SECONDS = 0.5


def normalisation(size: float) -> float:
    """The paper's c for targets `size` units across: 100 up to a hand, 750 for a rib cage."""
    return float(np.interp(size, (200, 400), (100, 750))) * max(1.0, size / 400)


class PaperSolver:
    """The paper's method. It works on the targets' principal axes, in the fit's unit.

    Args:
        targets: In LPS mm.
        settings: `adopt` may replace the weights whenever the fit has yielded.
        device: Where the network runs.
        attraction: The image loss's map, from `attraction_map`.
    """

    def __init__(
        self,
        targets: Sequence[Target],
        settings: FitSettings,
        device: torch.device,
        attraction: Volume | None = None,
    ) -> None:
        self.targets, self.settings, self.device = tuple(targets), settings, device
        self.unit = length_unit(targets)
        (self.graph,) = build_graphs(targets, self.unit, NODES)
        centre, axes = self.graph.points.mean(0), principal_axes(self.graph.points)
        self.nodes = (self.graph.points - centre) @ axes.T
        self.to_lps = np.r_[np.c_[axes.T, centre] * self.unit, [[0, 0, 0, 1]]]
        reach = np.abs(self.nodes[:, :2]).max(0)
        self.size = np.maximum(2 * np.ptp(self.nodes[:, :2], axis=0), 2 * (reach + BORDER_UNITS))
        scale = normalisation(extent(targets) / self.unit)
        self.field = DisplacementField(scale, torch.Generator().manual_seed(0)).to(device)
        self.importance = VolumeSampler(self._importance_volume(), device)
        self.samples = attraction and ImageLossSamples(attraction, settings.image_loss, self.unit)
        self.goals = self._tensor(self.nodes)
        if self.samples:
            self.goals = self._tensor(np.r_[self.nodes, (self.samples.points - centre) @ axes.T])
        self.fraction = 0.0
        self._preview: tuple[float, Fit | None] = (0.0, None)

    def working(self) -> AbstractContextManager[None]:
        """The context in which the fit must be advanced: with gradients on."""
        return torch.enable_grad()

    def adopt(self, settings: FitSettings) -> bool:
        """Take the new settings' weights. False if anything else changed, which needs a new fit."""
        names = ("target_weight", "distortion_weight", "image_weight", "smoothness")
        self.settings = replace(self.settings, **{n: getattr(settings, n) for n in names})
        return self.settings == settings

    def resume(self, earlier: Fit) -> Iterator[None]:
        """A stored sheet does not hold the network, so this method starts again."""
        return self.start()

    def start(self) -> Iterator[None]:
        """Train the network with Adam until the sheet stops moving. Yields at each step."""
        random, steps = np.random.default_rng(0), self.settings.steps
        optimiser = torch.optim.Adam(self.field.parameters(), LEARNING_RATE)
        probes = None
        for step in range(steps):
            self.fraction = step / steps
            if step % STOP_STEPS == 0:
                before, probes = probes, self._points(self._grid(STOP_CELLS))
                moved = np.inf if before is None else np.linalg.norm(probes - before, axis=1)
                if np.mean(moved) < self.settings.stop_movement:
                    break
            if step % MAP_STEPS == 0:
                coarse = self._tensor(self._points(self._grid(sampling.MAP_CELLS)))
                weights = self.importance(coarse).cpu().numpy()
            optimiser.param_groups[0]["lr"] = LEARNING_RATE * np.cos(self.fraction * np.pi / 2) ** 2
            optimiser.zero_grad()
            self._loss(weights, random).backward()
            optimiser.step()
            yield
        self.fraction = 1.0

    def fit(self) -> Fit | None:
        """The sheet so far, in mm. That is slow to make, so a recent preview is returned again."""
        if self.fraction == 1:
            return self._fit(SHEET_CELLS)
        if time.perf_counter() > self._preview[0]:
            preview = self._fit(PARTIAL_CELLS)
            self._preview = (time.perf_counter() + PARTIAL_SECONDS, preview)
        return self._preview[1]

    def _loss(self, weights: np.ndarray, random: np.random.Generator) -> Tensor:
        settings = self.settings
        drawn = sampling.draw_uv(settings.sampler, settings.pairs, self.fraction, weights, random)
        first = self.size * drawn
        if settings.regulariser in ("j1", "j2"):
            plane = self._plane(first[None]).requires_grad_()
            sheet = self.field(plane)
            errors = losses.jacobian_errors(plane, sheet, settings.regulariser)
        else:
            fixed = settings.regulariser == "fixed"
            apart = np.full(2, settings.pair_distance) if fixed else np.array(sampling.PAIR_UNITS)
            plane = self._plane(np.stack([first, sampling.draw_partners(first, apart, random)]))
            sheet = self.field(plane)
            errors = losses.pair_errors(plane, sheet)
        nearest, squares = losses.nearest_samples(sheet.flatten(0, 1), self.goals)
        count = len(self.nodes)
        loss = settings.target_weight * squares[:count].mean()
        loss += settings.distortion_weight * (self.importance(sheet[0].detach()) * errors).mean()
        if self.samples:
            uv = plane.detach().flatten(0, 1)[nearest, :2].cpu().numpy()
            distances = squares[count:].detach().sqrt().cpu().numpy()
            length = self.graph.node_lengths.sum()
            stiffness = self.samples.weights(distances, uv[count:], uv[:count], length)
            weight = IMAGE_WEIGHT * settings.image_weight
            loss += weight * self._tensor(stiffness / length) @ squares[count:]
        return loss

    def _importance_volume(self) -> Volume:
        kind = "weak" if self.settings.importance == "auto" else self.settings.importance
        reach = REACH_UNITS["weak"] + 5
        low, sides = self.nodes.min(0) - reach, np.ptp(self.nodes, axis=0) + 2 * reach
        voxel = sides.max() / DISTANCE_CELLS
        shape = tuple(np.ceil(sides / voxel).astype(int) + 1)
        weights = importance(voxel * distance_map(shape, (self.nodes - low) / voxel), kind)
        return Volume(weights.T.copy(), np.r_[np.c_[voxel * np.eye(3), low], [[0, 0, 0, 1]]])

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values.astype(np.float32), device=self.device)

    def _plane(self, uv: np.ndarray) -> Tensor:
        return torch.nn.functional.pad(self._tensor(uv), (0, 1))

    def _grid(self, cells: int) -> np.ndarray:
        return self.size * sampling.regular_grid(cells)

    def _points(self, uv: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return self.field(self._plane(uv)).cpu().numpy().astype(float)

    def _fit(self, cells: int) -> Fit:
        """An upright spline of about `cells` cells through the network's sheet."""
        grid = self._grid(int(2 * cells**0.5))
        uv = grid[cKDTree(self._points(grid)).query(self.nodes)[1]]

        def sheet_over(turn: np.ndarray, count: int) -> Sheet:
            area = np.prod(np.ptp(uv @ turn, axis=0) + 2 * BORDER_UNITS)
            return sheet_through(
                lambda at: transform_points(self.to_lps, self._points(at @ turn.T)) / self.unit,
                *grid_around(uv @ turn, float(np.sqrt(area / count)), BORDER_UNITS),
            )

        turn = upright_rotation(sheet_over(np.eye(2), 200), uv)
        sheet = sheet_over(turn, cells)
        return Fit(
            sheet.scaled(self.unit),
            self.targets,
            self.graph.split(self.graph.points * self.unit),
            self.graph.split(sheet.project(self.graph.points, uv @ turn) * self.unit),
            self.settings,
            self.device.type,
        )
