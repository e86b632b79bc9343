"""How Dice changes when a real case (see docs/development.md) is turned or resampled.

python Benchmarks/skull/robustness.py
"""

import numpy as np
from metrics import dice
from scipy.spatial.transform import Rotation
from table import CASES

from neural_anatomy.core import grids
from neural_anatomy.core.volume import Volume
from neural_anatomy.files.volumes import read_scan
from neural_anatomy.progress import drain
from skull_rearrange.files.requests import read_request
from skull_rearrange.jobs.pipeline import Pipeline

EVERY = 7  # one case each of five kinds
VARIANTS = {  # whether it is turned at random, and the new voxel's size in mm
    "Turned, 0.6 mm": (True, (0.6, 0.6, 0.6)),
    "0.3 x 0.3 x 0.6 mm": (False, (0.3, 0.3, 0.6)),
    "1 mm": (False, (1, 1, 1)),
    "3 mm slices": (False, (0.5, 0.5, 3)),
}


def completion_dice(defective: Volume, true: Volume) -> float:
    repair = drain(Pipeline().repair(read_request([], skull=defective)))
    return dice(repair.missing_bone.voxels, true.voxels > 0)


def rescanned(masks: list[Volume], turn: np.ndarray, voxel_mm: tuple[float, ...]) -> list[Volume]:
    """The masks on a new grid, whose header claims that it is not turned."""
    points = np.vstack([mask.centres(mask.voxels > 0)[::50] for mask in masks])
    unit = grids.grid_around(points, turn, 1, 4)
    shape = np.ceil(np.array(unit.voxels.shape) / voxel_mm[::-1]).astype(int)
    grid = grids.empty_grid(shape, unit.ijk_to_lps * [*voxel_mm, 1])
    return [Volume(grids.resample(m, grid).voxels > 0.5, np.diag([*voxel_mm, 1])) for m in masks]


def main() -> None:
    random = np.random.default_rng(0)
    print("| Case | Dice |", " | ".join(VARIANTS), "|\n" + "| --- " * (len(VARIANTS) + 2) + "|")
    for case in CASES[::EVERY]:
        scans = (read_scan(case / f"{name}.nii.gz") for name in ("defective", "implant"))
        masks = [scan.with_voxels(scan.voxels > 0) for scan in scans]
        plain, changes = completion_dice(*masks), []
        for turned, voxel_mm in VARIANTS.values():
            turn = Rotation.random(None, random).as_matrix() if turned else np.eye(3)
            changes.append(f"{completion_dice(*rescanned(masks, turn, voxel_mm)) - plain:+.3f}")
        print(f"| {case.name} | {plain:.3f} |", " | ".join(changes), "|", flush=True)


if __name__ == "__main__":
    main()
