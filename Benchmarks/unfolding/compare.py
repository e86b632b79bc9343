"""Both methods beside the paper's baselines, the paper's ablations, and the picture in the docs."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from anatomy import angiogram, willis_curves
from baselines import arap, cevasmap
from cases import all_points, curves, scan, score
from PIL import Image
from running import print_heading, print_row, timed_fit

from neural_anatomy.core.sampling import values_at
from neural_anatomy.files import drawing
from neural_unfolding import api

MESH_MM = {"cow-01": 0.5, "hand-01": 1.0, "pancreas-01": 1.0, "ribs-01": 2.0}
PAPER = {"method": "paper", "steps": 1500, "pairs": 5000}
ABLATED = {"method": "paper", "steps": 600, "pairs": 2000}
EARLY = {"method": "paper", "steps": 500, "pairs": 500}
ABLATIONS: dict[str, dict[str, Any]] = {
    "`paper`": ABLATED,
    "J1": ABLATED | {"regulariser": "j1"},
    "J2": ABLATED | {"regulariser": "j2"},
    "Pairs 10 mm apart": ABLATED | {"regulariser": "fixed", "pair_distance": 10},
    "Pairs 50 mm apart": ABLATED | {"regulariser": "fixed", "pair_distance": 50},
    "No importance map": ABLATED | {"importance": "none"},
    "Strict map": ABLATED | {"importance": "strict"},
    **{f"Early, {s} sampler": EARLY | {"sampler": s} for s in ("importance", "uniform", "hybrid")},
    **{f"`fast`, map {m}": {"importance": m} for m in ("focused", "strict", "weak", "none")},
}
FIGURES = {
    "distance_mean": "Distance, mm",
    "distortion_mean": "Distortion mean, mm",
    "distortion_max": "Distortion max, mm",
    "width_error": "Width error",
    "length_error_max": "Length error",
    "tears": "Tears",
}
PANEL_PIXELS = 400


def fitted(volume: api.Volume, targets: list[api.Target], **settings: Any) -> np.ndarray:
    return api.apply_fit(timed_fit(targets, **settings)[0], volume).image.positions.astype(float)


def sheets(
    volume: api.Volume, targets: list[api.Target], mesh_mm: float
) -> dict[str, tuple[np.ndarray, float]]:
    """Each method's positions and pixel size."""
    return {
        "fast": (fitted(volume, targets), 0.5),
        "paper": (fitted(volume, targets, **PAPER), 0.5),
        "ARAP": (arap(all_points(targets), mesh_mm), mesh_mm),
        "CeVasMap": (cevasmap(all_points(targets), mesh_mm), mesh_mm),
    }


def figures(positions: np.ndarray, pixel: float, targets: list[api.Target]) -> list[object]:
    scored = score(positions, pixel, [target.points for target in targets])
    return [f"{scored[key]:.1%}" if "error" in key else scored[key] for key in FIGURES]


def print_methods() -> None:
    print_heading(["Case", "Method", *FIGURES.values()])
    for name, mesh_mm in MESH_MM.items():
        targets = curves(name)
        if name.startswith("ribs"):  # the paper unfolds the right side alone
            middle = all_points(targets)[:, 0].mean()
            targets = [target for target in targets if target.points[:, 0].mean() < middle]
        for method, sheet in sheets(scan(name), targets, mesh_mm).items():
            print_row(name, method, *figures(*sheet, targets))


def print_ablations() -> None:
    print_heading(["cow-01", *FIGURES.values()])
    volume, targets = scan("cow-01"), curves("cow-01")
    for name, settings in ABLATIONS.items():
        print_row(name, *figures(fitted(volume, targets, **settings), 0.5, targets))


def draw_picture(path: Path) -> None:
    """A generated circle of Willis by each method, all at one scale."""
    targets = willis_curves()
    volume = angiogram(targets)
    picture = Image.new("RGB", (4 * PANEL_PIXELS, PANEL_PIXELS))
    for index, (method, (positions, _)) in enumerate(sheets(volume, targets, 0.5).items()):
        for axis, patient in ((0, 1), (1, 0)):  # a baseline's mesh lies any way round
            if np.ptp(positions[:, :, 0].mean(1)) > np.ptp(positions[:, :, 0].mean(0)):
                positions = positions.swapaxes(0, 1)
            if np.diff(positions[..., patient], axis=axis).mean() < 0:
                positions = np.flip(positions, axis)
        plane = Image.fromarray((values_at(volume, positions, 40) * 0.6).astype(np.uint8))
        plane = plane.resize((round(1.6 * plane.width), round(1.6 * plane.height)))
        panel = Image.new("RGB", (PANEL_PIXELS - 4, PANEL_PIXELS), (24, 24, 24))
        panel.paste(plane, ((panel.width - plane.width) // 2, (panel.height - plane.height) // 2))
        drawing.draw_text(panel, (8, 6), method)
        picture.paste(panel, (index * PANEL_PIXELS, 0))
    picture.convert("L").save(path, optimize=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("methods", "ablations", "picture"))
    parser.add_argument("--output", type=Path, default=Path("unfolding-methods.png"))
    arguments = parser.parse_args()
    if arguments.part == "picture":
        draw_picture(arguments.output)
    else:
        {"methods": print_methods, "ablations": print_ablations}[arguments.part]()
