"""The schedule: try several layouts on a coarse grid, keep the best, and refine it."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from neural_anatomy.core.volume import Volume
from neural_unfolding.core.ends import RUN_ON_UNITS
from neural_unfolding.core.fast.anchors import Anchors, Weights
from neural_unfolding.core.fast.level import Level
from neural_unfolding.core.fast.lures import image_lures, run_on_lures
from neural_unfolding.core.fit import Fit
from neural_unfolding.core.graph import Graph, build_graphs, carry, carry_all, sweep
from neural_unfolding.core.guesses import nearest_plane
from neural_unfolding.core.layouts import Layout, find_crossings, flat_layouts
from neural_unfolding.core.orientation import TREND_UNITS, trend, upright_turn
from neural_unfolding.core.quarry import Quarry
from neural_unfolding.core.sheet import Sheet, grid_around
from neural_unfolding.core.targets import Target, length_unit, same_targets
from neural_unfolding.settings import FitSettings

LAYOUT_NODES = (130, 2.5)  # how many, and their least spacing
FIT_NODES = (900, 1.0)
BORDER_UNITS = 14.0
SMALLEST_CELL_UNITS = 1.5
TARGET_WEIGHT = 11.0
CHAIN_WEIGHT = 1000.0
TETHER_WEIGHT = 0.2  # holds the layout while the sheet is too soft to follow the curves
HOME_WEIGHT = 3.0  # the same, under a slider, so that moving it back brings the picture back
BENDING_WEIGHT = 0.3
DRAPE_BENDING = 30.0
STARTS = 4
CROSSING_HANDICAP = 2.0
SPRAWL_HANDICAP = 6.0
START_CELLS = 200
START_FIRMNESS = (0.03, 0.05, 0.05)
# Cells in each grid, and the firmness of each round on it: a sheet that is pulled at full
# strength before it can follow the curves crumples.
GRIDS = ((400, (0.1, 0.1, 0.2, 0.2)), (1000, (0.3, 0.5, 0.5, 0.5)))
FINER_CELLS = (2600, 6500)
FINEST_PULL = 2.0  # targets that need the finest grid would be missed at the usual pull
STEPS = 6
ROUNDS = 4
SETTLED = 0.01  # the share of energy that a round sheds
CLOSE_MEAN_UNITS = 0.06
CLOSE_MOST_UNITS = 0.35

Work = Generator[None, None, None]


def cell_for(places: np.ndarray, cells: int) -> float:
    area = np.prod(np.ptp(places, axis=0) + 2 * BORDER_UNITS)
    return max(float(np.sqrt(area / cells)), SMALLEST_CELL_UNITS)


class FastSolver:
    """Works about the targets' centre, in their length unit. `settings` may change at any pause."""

    def __init__(
        self,
        targets: Sequence[Target],
        settings: FitSettings,
        device: torch.device,
        reward: Volume | None = None,
    ) -> None:
        self.targets, self.settings, self.device = tuple(targets), settings, device
        self.unit = length_unit(targets)
        self.centre = np.concatenate([target.points for target in targets]).mean(0)
        self._take(*self._graphs(span_gaps=True))
        self.sweep = sweep(self.graph)
        self.level: Level | None = None
        self.homes: np.ndarray | None = None
        self.fraction = 0.0
        self.quarry = reward and Quarry(reward, settings.image_loss, self.unit)
        self.reach = np.inf if reward else BORDER_UNITS  # how far from the nodes the sheet moves

    def adopt(self, settings: FitSettings) -> bool:
        """Lean towards new settings. They are only met by resuming, once there is a sheet."""
        self.settings = settings
        return False

    @contextmanager
    def working(self) -> Iterator[None]:
        """The matrices are too small to share out, and one thread gives one answer everywhere."""
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            with torch.inference_mode():
                yield
        finally:
            torch.set_num_threads(threads)

    def fit(self) -> Fit | None:
        """The sheet so far, once there is an upright one."""
        if self.level is None:
            return None
        return Fit(
            self.level.sheet.scaled(self.unit, self.centre),
            self.targets,
            tuple(self.graph.split(self.graph.points * self.unit + self.centre)),
            tuple(self.graph.split(self.level.places * self.unit)),
            self.settings,
            self.device.type,
            self.homes,
        )

    def start(self) -> Iterator[None]:
        """Fit from nothing."""
        trials = []
        for layout in (yield from self._layouts())[:STARTS]:
            level = self._drape(layout.places)
            for firmness in START_FIRMNESS:
                yield from level.descend(self._weights(firmness), STEPS)
            # A soft sheet pays little for a crossing, and nothing for scattering the anatomy.
            places = carry_all(self.targets, self.graph, level.places, self.coarse)
            crossings = len(find_crossings(self.coarse, places))
            handicap = (1 + CROSSING_HANDICAP * crossings) * np.exp(SPRAWL_HANDICAP * layout.sprawl)
            trials.append((level.energy * handicap, level))
            self.fraction += 0.3 / STARTS
        level = min(trials, key=lambda trial: trial[0])[1]
        for cells, firmnesses in GRIDS:
            level = self._refine(level, cells)
            for firmness in firmnesses:
                yield from self._descend(level, firmness)
            self.fraction += 0.15
        for cells in FINER_CELLS:
            if self._is_close(level, cells) or level.membrane.cell <= SMALLEST_CELL_UNITS:
                yield from self._settle(level, 1)
                break
            level = self._refine(level, cells)
            yield from self._settle(level, ROUNDS)
            self.fraction += 0.15

    def resume(self, earlier: Fit) -> Iterator[None]:
        """Go on from a fit of the same targets, which may have moved. It does not turn."""
        sheet = earlier.sheet.scaled(1 / self.unit, -self.centre / self.unit)
        nodes = [(group - self.centre) / self.unit for group in earlier.nodes]
        known = [group / self.unit for group in earlier.places]
        others = self.graph.split(self.graph.points)
        places = np.concatenate(list(map(carry, self.targets, nodes, known, others)))
        gaps = self.graph.end_nodes[self.graph.ends.facing()]
        if (np.linalg.norm(np.subtract(*places[gaps.T]), axis=1) > 1.5 * RUN_ON_UNITS).any():
            self._take(*self._graphs(span_gaps=False))
        spare = np.r_[places - sheet.origin, sheet.origin + sheet.cells * sheet.cell - places]
        if spare.min() < 0.75 * BORDER_UNITS:
            cell = max(sheet.cell, cell_for(places, FINER_CELLS[-1]))
            sheet = sheet.regrid(*grid_around(places, cell, BORDER_UNITS), np.eye(2))
        was_lured = earlier.settings.image_loss != "none"
        reach = np.inf if was_lured else self.reach
        self.level = Level(sheet, places, self.anchors, self.device, reach)
        if same_targets(earlier.targets, self.targets):
            self.homes = np.concatenate(earlier.places) if earlier.homes is None else earlier.homes
            self.level.home = self.homes / self.unit
        yield from self._settle(self.level, 3 * ROUNDS)

    def _graphs(self, span_gaps: bool) -> tuple[Graph, ...]:
        centred = [Target(t.name, t.points - self.centre, t.ordered) for t in self.targets]
        return build_graphs(centred, self.unit, LAYOUT_NODES, FIT_NODES, span_gaps=span_gaps)

    def _take(self, coarse: Graph, graph: Graph) -> None:
        self.coarse, self.graph, self.anchors = coarse, graph, Anchors(graph)

    def _layouts(self) -> Generator[None, None, list[Layout]]:
        """A gap between two ends is given up where keeping it would make curves cross."""
        layouts = yield from flat_layouts(self.coarse)
        if len(layouts[0].crossings) and len(self.graph.ends.facing()):
            graphs = self._graphs(span_gaps=False)
            parted = yield from flat_layouts(graphs[0])
            if len(parted[0].crossings) < len(layouts[0].crossings):
                self._take(*graphs)
                return parted
        return layouts

    def _settle(self, level: Level, rounds: int) -> Work:
        for _ in range(rounds):
            if (yield from self._descend(level, 1)) < SETTLED:
                return

    def _descend(self, level: Level, firmness: float) -> Generator[None, None, float]:
        sheet = level.sheet
        lures = [run_on_lures(sheet, self.graph, level.places, firmness)]
        if self.quarry:
            weight, centre = self.settings.image_weight, self.centre / self.unit
            lures.append(image_lures(sheet, self.graph, level.places, weight, self.quarry, centre))
        return level.descend(self._weights(firmness), STEPS, lures)

    def _weights(self, firmness: float) -> Weights:
        settings = self.settings
        is_finest = self.level and self.level.sheet.cells.prod() > 0.8 * FINER_CELLS[-1]
        tether = TETHER_WEIGHT * (1 - firmness) ** 8 if self.homes is None else HOME_WEIGHT
        return Weights(
            target=TARGET_WEIGHT
            * settings.target_weight
            * firmness
            * (FINEST_PULL if is_finest else 1),
            tether=tether / self.sweep**2,
            distortion=settings.distortion_weight,
            chain=CHAIN_WEIGHT * settings.distortion_weight * self.sweep * firmness**0.25,
            bending=BENDING_WEIGHT * settings.smoothness * self.sweep**2.6 / firmness**0.4,
            importance="focused" if settings.importance == "auto" else settings.importance,
            sweep=self.sweep,
        )

    def _is_close(self, level: Level, cells: int) -> bool:
        mean, most = level.distances.mean(), np.percentile(level.distances, 99.8)
        # A finer grid does not help a sheet that is only asked to pass nearby.
        slack = max(1.0, FitSettings.target_weight / self.settings.target_weight) ** 0.5
        slack *= 1.6 if cells == FINER_CELLS[-1] else 1  # the finest grid doubles the time
        return bool(mean < CLOSE_MEAN_UNITS * slack and most < CLOSE_MOST_UNITS * slack)

    def _drape(self, layout: np.ndarray) -> Level:
        places = carry_all(self.targets, self.coarse, layout, self.graph)
        places -= places.mean(0)
        places = places @ np.linalg.eigh(places.T @ places)[1][:, ::-1]
        origin, cells, cell = grid_around(places, cell_for(places, START_CELLS), BORDER_UNITS)
        knots = (np.moveaxis(np.indices(cells + 3), 0, -1) - 1) * cell + origin
        sheet = Sheet(knots @ nearest_plane(places, self.graph.points), origin, cell)
        level = Level(sheet, places, self.anchors, self.device)
        level.drape(DRAPE_BENDING)
        loose = np.repeat([not t.ordered for t in self.targets], np.diff(self.graph.starts))
        if loose.any():  # these still lie in heaps, at the places of the layout's few nodes
            places[loose] = level.sheet.project(self.graph.points[loose], places[loose], 3)
        return level

    def _refine(self, level: Level, cells: int) -> Level:
        turn = upright_turn(trend(level.sheet, level.places, TREND_UNITS))
        places = level.places @ turn
        sheet = level.sheet.regrid(
            *grid_around(places, cell_for(places, cells), BORDER_UNITS), turn
        )
        reach = self.reach if cells > GRIDS[0][0] else np.inf
        self.level = Level(sheet, places, self.anchors, self.device, reach)
        return self.level
