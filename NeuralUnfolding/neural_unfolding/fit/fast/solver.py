"""The schedule: bend a coarse sheet to the best layout, and refine it."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np

from neural_anatomy.core.threads import one_blas_thread
from neural_anatomy.core.volume import Volume
from neural_unfolding.fit.extrusion import extruded, is_lone_upright_curve
from neural_unfolding.fit.fast.attraction import (
    Attractions,
    end_attractions,
    gap_attractions,
    image_attractions,
    wall_attractions,
)
from neural_unfolding.fit.fast.data_term import DataTerm
from neural_unfolding.fit.fast.level import Level
from neural_unfolding.fit.fast.weights import Weights, energy_weights
from neural_unfolding.fit.graph import FIT_NODES, Graph, build_graphs, radius_ratio, transfer_uv
from neural_unfolding.fit.image_loss import ImageLossSamples
from neural_unfolding.fit.initial_projections import nearest_plane
from neural_unfolding.fit.layouts import flat_layouts, settle
from neural_unfolding.fit.orientation import BACK, upright_rotation
from neural_unfolding.fit.result import Fit
from neural_unfolding.fit.sheet import Sheet, grid_around
from neural_unfolding.settings import FitSettings
from neural_unfolding.targets.target import Target, length_unit, same_targets

SEARCH_NODES = (130, 2.5)  # about how many, and their least spacing
SETTLE_NODES = (320, 1.5)
BORDER_UNITS = 14.0  # of sheet beyond the nodes
SMALLEST_CELL_UNITS = 1.5
INITIAL_BENDING = 30.0
RIVALS = 2  # other layouts that may get a coarse sheet
RIVAL_STRESS = 1.3  # if theirs is under this many times the least
RIVAL_SHARE = 0.55  # one wins if its stress times its energy is under this share of the best's
START_CELLS = 200
START_STRENGTHS = (0.03, 0.05)
# Cells in each grid, and the share of the target weight in each round on it: a sheet that is
# pulled at full strength before it can follow the curves crumples.
GRIDS = ((400, (0.1, 0.1, 0.2)), (1000, (0.3, 0.5, 0.5)))
FINER_CELLS = (2600, 6500)
STEPS = 6  # of L-BFGS in a round, which has one factorisation
ROUNDS = 4
CONVERGED = 0.01  # a round that lowers the energy by less than this share is the last
# Mean and nearly greatest distances to the targets that need no finer grid.
CLOSE_MEAN_UNITS = 0.06
CLOSE_MOST_UNITS = 0.35


def cell_for(uv: np.ndarray, cells: int) -> float:
    """The cell size at which about `cells` cells cover the (n, 2) uv and their border."""
    area = np.prod(np.ptp(uv, axis=0) + 2 * BORDER_UNITS)
    return max(float(np.sqrt(area / cells)), SMALLEST_CELL_UNITS)


class FastSolver:
    """The fast method. It works about the targets' centre, in the fit's unit.

    Args:
        targets: In LPS mm.
        settings: `adopt` may replace them whenever the fit has yielded.
        attraction: The image loss's map, from `attraction_map`.
    """

    def __init__(
        self,
        targets: Sequence[Target],
        settings: FitSettings,
        attraction: Volume | None = None,
    ) -> None:
        self.targets, self.settings = tuple(targets), settings
        self.unit = length_unit(targets)
        self.centre = np.concatenate([target.points for target in targets]).mean(0)
        centred = [Target(t.name, t.points - self.centre, kind=t.kind) for t in targets]
        sizes = FIT_NODES, SETTLE_NODES, SEARCH_NODES
        self.graph, self.medium, self.coarse = build_graphs(centred, self.unit, *sizes)
        self.is_tied = False
        self.radius_ratio = radius_ratio(self.graph)
        self.level: Level | None = None
        self.rest_uv: np.ndarray | None = None
        self.fraction = 0.0
        self.samples = attraction and ImageLossSamples(attraction, settings.image_loss, self.unit)
        # How far from the nodes the sheet may move.
        self.reach = np.inf if attraction else BORDER_UNITS

    def adopt(self, settings: FitSettings) -> bool:
        """Use new settings for the remaining rounds of a first fit.

        Returns:
            False, since earlier rounds used the old ones: the fit must be resumed to meet the new.
        """
        self.settings = settings
        return False

    def working(self) -> AbstractContextManager[None]:
        """Use one thread, which is as fast for small matrices and repeats exactly."""
        return one_blas_thread()

    def fit(self) -> Fit | None:
        """The sheet so far, in mm, or None while layouts are still being tried."""
        if self.level is None:
            return None
        fit = Fit(
            self.level.sheet.scaled(self.unit, self.centre),
            self.targets,
            self.graph.split(self.graph.points * self.unit + self.centre),
            self.graph.split(self.level.uv * self.unit),
            self.settings,
            "cpu",
            self.rest_uv,
            is_tied=self.is_tied,
        )
        fit = replace(fit, is_free_to_turn=is_lone_upright_curve(fit))
        return extruded(fit, BACK) if fit.is_lone_spine else fit

    def start(self) -> Iterator[None]:
        """Fit a new sheet: bend it to the best layout, and refine it. Yields at each step."""
        level = yield from self._first_level()
        for cells, strengths in GRIDS:
            level = self._refine(level, cells)
            for strength in strengths:
                yield from self._descend(level, strength)
            self.fraction += 0.15
        for cells in FINER_CELLS:
            if self._is_close(level, cells) or level.strain.cell <= SMALLEST_CELL_UNITS:
                yield from self._converge(level, 1)
                break
            level = self._refine(level, cells)
            yield from self._converge(level, ROUNDS)
            self.fraction += 0.15

    def resume(self, earlier: Fit) -> Iterator[None]:
        """Continue an earlier fit of these targets, which may have moved, in its orientation."""
        sheet = earlier.sheet.scaled(1 / self.unit, -self.centre / self.unit)
        nodes = [(group - self.centre) / self.unit for group in earlier.nodes]
        known = [group / self.unit for group in earlier.uv]
        others = self.graph.split(self.graph.points)
        uv = np.concatenate(list(map(transfer_uv, self.targets, nodes, known, others)))
        spare = np.r_[uv - sheet.origin, sheet.origin + sheet.cells * sheet.cell - uv]
        if spare.min() < 0.75 * BORDER_UNITS:
            cell = max(sheet.cell, cell_for(uv, FINER_CELLS[-1]))
            sheet = sheet.regrid(*grid_around(uv, cell, BORDER_UNITS), np.eye(2))
        self.is_tied = earlier.is_tied
        reach = self.reach if earlier.settings.image_loss == "none" else np.inf
        self.level = Level(sheet, uv, self._data_term(uv), reach)
        if same_targets(earlier.targets, self.targets):
            rest_uv = np.concatenate(earlier.uv) if earlier.rest_uv is None else earlier.rest_uv
            self.rest_uv, self.level.rest_uv = rest_uv, rest_uv / self.unit
        yield from self._converge(self.level, 3 * ROUNDS)

    def _data_term(self, uv: np.ndarray) -> DataTerm:
        links = self.graph.links
        return DataTerm(self.graph, links.are_kept(uv) & (links.is_firm | self.is_tied))

    def _transfer(self, uv: np.ndarray, old: Graph, new: Graph) -> np.ndarray:
        """The uv of one graph's nodes, from those of the other's."""
        groups = old.split(old.points), old.split(uv), new.split(new.points)
        return np.concatenate(list(map(transfer_uv, self.targets, *groups)))

    def _first_level(self) -> Generator[None, None, Level]:
        """A coarse sheet on the layout of least stress, unless a rival is clearly better.

        A layout does not know how the sheet must twist, so its rivals get a sheet too. A coarse
        sheet's energy is noisy, and must not decide between layouts that are about as good.
        """
        (best, *others), self.is_tied = yield from flat_layouts(self.coarse, bool(self.graph.cage))
        rivals = [
            layout
            for layout in others[:RIVALS]
            if layout.stress < RIVAL_STRESS * best.stress
            and len(layout.crossings) <= len(best.crossings)
        ]
        layouts, trials = [best, *rivals], []
        starts = np.array([self._transfer(one.uv, self.coarse, self.medium) for one in layouts])
        for layout, settled in zip(
            layouts, (yield from settle(self.medium, starts, self.is_tied)), strict=True
        ):
            level = self._initial_level(settled.uv)
            for strength in START_STRENGTHS:
                yield from level.descend(
                    self._weights(strength), STEPS, [self._between(level, strength)]
                )
            cost = level.energy * layout.stress
            trials.append((cost * RIVAL_SHARE if layout is best else cost, level))
            self.fraction += 0.3 / (1 + len(rivals))
        return min(trials, key=lambda trial: trial[0])[1]

    def _converge(self, level: Level, rounds: int) -> Iterator[None]:
        for _ in range(rounds):
            if (yield from self._descend(level, 1)) < CONVERGED:
                return

    def _descend(self, level: Level, strength: float) -> Generator[None, None, float]:
        current = level.sheet, self.graph, level.uv
        attractions = [end_attractions(*current, strength), self._between(level, strength)]
        if self.samples:
            weight, centre = self.settings.image_weight, self.centre / self.unit
            attractions.append(image_attractions(*current, weight, self.samples, centre))
        return level.descend(self._weights(strength), STEPS, attractions)

    def _between(self, level: Level, strength: float) -> Attractions:
        """Springs that lead the sheet from one curve to the next: round ribs, or across gaps."""
        if self.graph.cage:  # at full strength at once, since a sheet that buckles inwards stays so
            return wall_attractions(self.graph.cage, level.uv)
        weight = self._weights(strength).target / 2 if self.is_tied else 0.0
        return gap_attractions(self.graph, level.uv, weight)

    def _weights(self, strength: float) -> Weights:
        is_finest = bool(self.level and self.level.sheet.cells.prod() > 0.8 * FINER_CELLS[-1])
        is_held = self.rest_uv is not None
        return energy_weights(self.settings, strength, self.radius_ratio, is_finest, is_held)

    def _is_close(self, level: Level, cells: int) -> bool:
        misses = level.misses
        mean, most = misses.mean(), np.percentile(misses, 99.8)
        # A finer grid does not help a sheet that is only asked to pass nearby. At equal energy,
        # a distance grows as the inverse square root of its weight.
        slack = max(1.0, FitSettings.target_weight / self.settings.target_weight) ** 0.5
        if cells == FINER_CELLS[-1]:
            slack *= 1.6  # the finest grid doubles the time
        return bool(mean < CLOSE_MEAN_UNITS * slack and most < CLOSE_MOST_UNITS * slack)

    def _initial_level(self, layout: np.ndarray) -> Level:
        """A coarse sheet through the nodes, bent from the plane that best fits a layout."""
        uv = self._transfer(layout, self.medium, self.graph)
        uv -= uv.mean(0)
        uv = uv @ np.linalg.eigh(uv.T @ uv)[1][:, ::-1]
        origin, cells, cell = grid_around(uv, cell_for(uv, START_CELLS), BORDER_UNITS)
        knots = (np.moveaxis(np.indices(cells + 3), 0, -1) - 1) * cell + origin
        sheet = Sheet(knots @ nearest_plane(uv, self.graph.points), origin, cell)
        level = Level(sheet, uv, self._data_term(uv))
        level.bend_to_nodes(INITIAL_BENDING)
        unordered = np.repeat([not t.is_curve for t in self.targets], np.diff(self.graph.starts))
        if unordered.any():  # these still share the uv of the layout's few nodes
            uv[unordered] = level.sheet.project(self.graph.points[unordered], uv[unordered], 3)
        return level

    def _refine(self, level: Level, cells: int) -> Level:
        """Turn the sheet upright, and move it to a grid of about `cells` cells."""
        turn = upright_rotation(level.sheet, level.uv)
        uv = level.uv @ turn
        sheet = level.sheet.regrid(*grid_around(uv, cell_for(uv, cells), BORDER_UNITS), turn)
        reach = self.reach if cells > GRIDS[0][0] else np.inf
        self.level = Level(sheet, uv, level.data_term, reach)
        self.level.rest_uv = level.rest_uv @ turn
        return self.level
