"""Timed fits and Markdown tables."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch

from neural_anatomy.progress import drain
from neural_unfolding.fit.image_loss import Images
from neural_unfolding.fit.paper.solver import PaperSolver
from neural_unfolding.fit.result import Fit
from neural_unfolding.jobs.fitting import Fitting
from neural_unfolding.settings import FitSettings
from neural_unfolding.targets.target import Target


def timed_fit(
    targets: Sequence[Target], device: str = "cpu", images: Images | None = None, **settings: Any
) -> tuple[Fit, float]:
    start = time.perf_counter()
    fit = drain(Fitting(targets, FitSettings(device=device, **settings), images=images).run())
    return fit, time.perf_counter() - start


def paper_seconds(targets: Sequence[Target], steps: int, device: str = "cpu") -> float:
    """The time of the paper's whole recipe, scaled up from the median of a few of its steps."""
    settings = FitSettings(method="paper")
    solver, times = PaperSolver(targets, settings, torch.device(device)), []
    for _ in zip(range(steps + 2), solver.start(), strict=False):
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter())
    return float(np.median(np.diff(times[1:]))) * settings.steps


def print_row(*cells: object) -> None:
    def text(cell: object) -> str:
        return (
            format(cell, ".3g" if cell < 999 else ",.0f") if isinstance(cell, float) else str(cell)
        )

    print("|", " | ".join(map(text, cells)), "|", flush=True)


def print_heading(names: Iterable[str]) -> None:
    names = list(names)
    print()
    print_row(*names)
    print_row(*["---"] * len(names))
