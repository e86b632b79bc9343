"""The schedule: try several layouts on a coarse grid, keep the best, and refine it."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from neural_anatomy.core.volume import Volume
from neural_unfolding.fit.ends import RUN_ON_UNITS
from neural_unfolding.fit.fast.attraction import end_attractions, image_attractions
from neural_unfolding.fit.fast.data_term import DataTerm, Weights
from neural_unfolding.fit.fast.level import Level
from neural_unfolding.fit.graph import Graph, build_graphs, sweep, transfer_graph_uv, transfer_uv
from neural_unfolding.fit.image_loss_samples import ImageLossSamples
from neural_unfolding.fit.initial_projections import nearest_plane
from neural_unfolding.fit.layouts import Layout, find_crossings, flat_layouts
from neural_unfolding.fit.orientation import TREND_UNITS, trend, upright_turn
from neural_unfolding.fit.result import Fit
from neural_unfolding.fit.sheet import Sheet, grid_around
from neural_unfolding.settings import FitSettings
from neural_unfolding.targets.target import Target, length_unit, same_targets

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


def cell_for(uv: np.ndarray, cells: int) -> float:
    area = np.prod(np.ptp(uv, axis=0) + 2 * BORDER_UNITS)
    return max(float(np.sqrt(area / cells)), SMALLEST_CELL_UNITS)


class FastSolver:
    """Works about the targets' centre, in their length unit. `settings` may change at any pause."""

    def __init__(
        self,
        targets: Sequence[Target],
        settings: FitSettings,
        device: torch.device,
        attraction: Volume | None = None,
    ) -> None:
        self.targets, self.settings, self.device = tuple(targets), settings, device
        self.unit = length_unit(targets)
        self.centre = np.concatenate([target.points for target in targets]).mean(0)
        self._take(*self._graphs(span_gaps=True))
        self.sweep = sweep(self.graph)
        self.level: Level | None = None
        self.rest_uv: np.ndarray | None = None
        self.fraction = 0.0
        self.image_samples = attraction and ImageLossSamples(
            attraction, settings.image_loss, self.unit
        )
        self.reach = (
            np.inf if attraction else BORDER_UNITS
        )  # how far from the nodes the sheet moves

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
            tuple(self.graph.split(self.level.uv * self.unit)),
            self.settings,
            self.device.type,
            self.rest_uv,
        )

    def start(self) -> Iterator[None]:
        """Fit from nothing."""
        trials = []
        for layout in (yield from self._layouts())[:STARTS]:
            level = self._drape(layout.uv)
            for firmness in START_FIRMNESS:
                yield from level.descend(self._weights(firmness), STEPS)
            # A soft sheet pays little for a crossing, and nothing for scattering the anatomy.
            uv = transfer_graph_uv(self.targets, self.graph, level.uv, self.coarse)
            crossings = len(find_crossings(self.coarse, uv))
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
            if self._is_close(level, cells) or level.strain.cell <= SMALLEST_CELL_UNITS:
                yield from self._settle(level, 1)
                break
            level = self._refine(level, cells)
            yield from self._settle(level, ROUNDS)
            self.fraction += 0.15

    def resume(self, earlier: Fit) -> Iterator[None]:
        """Go on from a fit of the same targets, which may have moved. It does not turn."""
        sheet = earlier.sheet.scaled(1 / self.unit, -self.centre / self.unit)
        nodes = [(group - self.centre) / self.unit for group in earlier.nodes]
        known = [group / self.unit for group in earlier.uv]
        others = self.graph.split(self.graph.points)
        uv = np.concatenate(list(map(transfer_uv, self.targets, nodes, known, others)))
        gaps = self.graph.end_nodes[self.graph.ends.facing()]
        if (np.linalg.norm(np.subtract(*uv[gaps.T]), axis=1) > 1.5 * RUN_ON_UNITS).any():
            self._take(*self._graphs(span_gaps=False))
        spare = np.r_[uv - sheet.origin, sheet.origin + sheet.cells * sheet.cell - uv]
        if spare.min() < 0.75 * BORDER_UNITS:
            cell = max(sheet.cell, cell_for(uv, FINER_CELLS[-1]))
            sheet = sheet.regrid(*grid_around(uv, cell, BORDER_UNITS), np.eye(2))
        had_image_loss = earlier.settings.image_loss != "none"
        reach = np.inf if had_image_loss else self.reach
        self.level = Level(sheet, uv, self.data_term, self.device, reach)
        if same_targets(earlier.targets, self.targets):
            self.rest_uv = (
                np.concatenate(earlier.uv) if earlier.rest_uv is None else earlier.rest_uv
            )
            self.level.rest_uv = self.rest_uv / self.unit
        yield from self._settle(self.level, 3 * ROUNDS)

    def _graphs(self, span_gaps: bool) -> tuple[Graph, ...]:
        centred = [Target(t.name, t.points - self.centre, kind=t.kind) for t in self.targets]
        return build_graphs(centred, self.unit, LAYOUT_NODES, FIT_NODES, span_gaps=span_gaps)

    def _take(self, coarse: Graph, graph: Graph) -> None:
        self.coarse, self.graph, self.data_term = coarse, graph, DataTerm(graph)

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
        attractions = [end_attractions(sheet, self.graph, level.uv, firmness)]
        if self.image_samples:
            weight, centre = self.settings.image_weight, self.centre / self.unit
            attractions.append(
                image_attractions(sheet, self.graph, level.uv, weight, self.image_samples, centre)
            )
        return level.descend(self._weights(firmness), STEPS, attractions)

    def _weights(self, firmness: float) -> Weights:
        settings = self.settings
        is_finest = self.level and self.level.sheet.cells.prod() > 0.8 * FINER_CELLS[-1]
        tether = TETHER_WEIGHT * (1 - firmness) ** 8 if self.rest_uv is None else HOME_WEIGHT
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
        uv = transfer_graph_uv(self.targets, self.coarse, layout, self.graph)
        uv -= uv.mean(0)
        uv = uv @ np.linalg.eigh(uv.T @ uv)[1][:, ::-1]
        origin, cells, cell = grid_around(uv, cell_for(uv, START_CELLS), BORDER_UNITS)
        knots = (np.moveaxis(np.indices(cells + 3), 0, -1) - 1) * cell + origin
        sheet = Sheet(knots @ nearest_plane(uv, self.graph.points), origin, cell)
        level = Level(sheet, uv, self.data_term, self.device)
        level.drape(DRAPE_BENDING)
        loose = np.repeat([not t.is_curve for t in self.targets], np.diff(self.graph.starts))
        if loose.any():  # these still lie in heaps, at the places of the layout's few nodes
            uv[loose] = level.sheet.project(self.graph.points[loose], uv[loose], 3)
        return level

    def _refine(self, level: Level, cells: int) -> Level:
        turn = upright_turn(trend(level.sheet, level.uv, TREND_UNITS))
        uv = level.uv @ turn
        sheet = level.sheet.regrid(*grid_around(uv, cell_for(uv, cells), BORDER_UNITS), turn)
        reach = self.reach if cells > GRIDS[0][0] else np.inf
        self.level = Level(sheet, uv, self.data_term, self.device, reach)
        return self.level
