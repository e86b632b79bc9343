"""The time of a fit, beside the paper's recipe and ARAP. Run it on an idle machine."""

import time

import numpy as np
from baselines import arap
from cases import NAMES, all_points, curves
from running import paper_seconds, print_heading, print_row, timed_fit

from neural_anatomy.core.polylines import resample, step_lengths
from neural_anatomy.progress import drain
from neural_unfolding.jobs.fitting import Fitting
from neural_unfolding.settings import FitSettings
from neural_unfolding.targets.target import Target

COMPARED = ("cow-01", "hand-01", "pancreas-01", "ribs-01")
ARAP_CASES = ("cow-01", "hand-01", "pancreas-01")  # a rib cage's mesh has over a million vertices
PAPER_STEPS = 8


def main() -> None:
    cases = {name: curves(name) for name in NAMES}
    seconds = {name: timed_fit(targets)[1] for name, targets in cases.items()}
    print_heading(["Case", "`fast`, s", "`paper`, s", "Times faster", "ARAP, s", "Times faster"])
    for name in COMPARED:
        fast, paper, beside = seconds[name], paper_seconds(cases[name], PAPER_STEPS), ("", "")
        if name in ARAP_CASES:
            start = time.perf_counter()
            arap(all_points(cases[name]), 0.5)
            mesh = time.perf_counter() - start
            beside = (mesh, mesh / fast)
        print_row(name, fast, paper, paper / fast, *beside)

    print_heading(["`fast`", "Seconds"])
    slowest = max(seconds, key=seconds.__getitem__)
    print_row(f"Median of {len(seconds)} cases", float(np.median(list(seconds.values()))))
    print_row(f"Slowest, {slowest}", seconds[slowest])
    ribs = cases["ribs-01"]
    dense = [Target(t.name, resample(t.points, step_lengths(t.points).mean() / 10)) for t in ribs]
    fit, dense_seconds = timed_fit(dense)
    print_row("ribs-01 with ten times the points", dense_seconds)
    times = [time.perf_counter()]
    slider = Fitting(dense, FitSettings(device="cpu", smoothness=10), fit)
    drain(slider.run(), lambda _: times.append(time.perf_counter()))
    print_row("The same, first new sheet after a slider moves", times[1] - times[0])
    print_row("The same, until it settles", time.perf_counter() - times[0])


if __name__ == "__main__":
    main()
