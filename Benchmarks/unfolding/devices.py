"""The paper's method on the CPU and on CUDA, on generated anatomy. It needs torch, numpy and scipy.

Without installing: PYTHONPATH=Common:NeuralUnfolding python Benchmarks/unfolding/devices.py
"""

import numpy as np
import torch
from anatomy import angiogram, willis_curves
from running import paper_seconds, print_heading, print_row, timed_fit

from neural_anatomy.core.devices import gpu_works
from neural_unfolding.fit.image_loss import Images
from neural_unfolding.fit.result import Fit

SHORT_RUN = {"method": "paper", "steps": 150, "pairs": 2000}
TIMED_STEPS = {"cpu": 4, "cuda": 40}


def distance(fit: Fit) -> float:
    misses = fit.sheet.points(np.concatenate(fit.uv)) - np.concatenate(fit.nodes)
    return float(np.linalg.norm(misses, axis=1).mean())


def disagreement(first: Fit, second: Fit) -> tuple[float, float]:
    """The mean and the most mm from the first sheet, within 3 mm of the curves, to the second."""
    sides = 3 * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
    one, other = ((np.concatenate(f.uv)[:, None] + sides).reshape(-1, 2) for f in (first, second))
    points = first.sheet.points(one)
    gaps = np.linalg.norm(second.sheet.points(second.sheet.project(points, other)) - points, axis=1)
    return float(gaps.mean()), float(gaps.max())


def main() -> None:
    devices = ["cpu", "cuda"] if gpu_works() else ["cpu"]
    gpu = torch.cuda.get_device_name() if "cuda" in devices else "no GPU"
    print(f"torch {torch.__version__}, {torch.get_num_threads()} threads, {gpu}")
    vessels = willis_curves()
    intensity = {"image_loss": "intensity", "images": Images(angiogram(vessels))}
    runs = {
        "`paper`, 150 steps of 2,000 pairs": (vessels, SHORT_RUN),
        "`paper`, the same with the intensity loss": (vessels[:-1], SHORT_RUN | intensity),
    }
    for device in devices:  # the first calls load kernels
        timed_fit(vessels, device, method="paper", steps=2, pairs=100, regulariser="j1")
    columns = [f"{what} on {device}" for device in devices for what in ("Seconds", "Distance, mm")]
    print_heading(["Fit", *columns, *["Sheets apart, mean mm", "Most mm"] * (len(devices) - 1)])
    for name, (targets, settings) in runs.items():
        fits = [timed_fit(targets, device, **settings) for device in devices]
        assert [fit.device for fit, _ in fits] == devices
        cells = [cell for fit, seconds in fits for cell in (seconds, distance(fit))]
        print_row(name, *cells, *(disagreement(fits[0][0], fits[1][0]) if fits[1:] else ()))
    print_heading(["Device", "`paper` in full, scaled up from a few steps, s"])
    for device in devices:
        print_row(device, paper_seconds(vessels, TIMED_STEPS[device], device))


if __name__ == "__main__":
    main()
