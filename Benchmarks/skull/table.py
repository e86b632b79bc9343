"""The columns of the paper's Table 1, for each way to complete and refine a skull.

    python Benchmarks/skull/table.py accuracy BASELINES.npz
    python Benchmarks/skull/table.py cost BASELINES.npz

Both print Markdown, and need the real cases and the scorer of docs/development.md.
"""

import resource
import runpy
import subprocess
import sys
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from metrics import dice, overlap
from paper_systems import complete, load_systems
from scipy import ndimage

from neural_anatomy.core import grids
from neural_anatomy.core.meshes import contour
from neural_anatomy.core.sampling import values_at
from neural_anatomy.core.volume import Volume, bounding_box
from neural_anatomy.files.volumes import read_scan
from neural_anatomy.progress import drain
from skull_rearrange.bone.find_bone import find_bone
from skull_rearrange.bone.morphology import dilate
from skull_rearrange.completion.coarse_skull import CoarseSkull
from skull_rearrange.completion.complete import complete_skull
from skull_rearrange.completion.rearrange import upsample
from skull_rearrange.completion.refine import fine_grid, refine_skull
from skull_rearrange.completion.refiners import fine_template
from skull_rearrange.completion.synthesis.matching import synthesise
from skull_rearrange.completion.synthesis.pyramid import resize, template_levels
from skull_rearrange.completion.weights import shipped_weights
from skull_rearrange.settings import CompleteSettings, RefineSettings

SHARED = Path(__file__).resolve().parents[3] / "shared"
CASES = sorted((SHARED / "data/skulls/validation").iterdir())
SCORER = runpy.run_path(str(SHARED / "score/implant.py"))
OURS = ("learned", "spline", "hash", "kdtree")
PAPERS = ("paper, spline", "paper, rearranged", "paper, patch-wise")
SMOOTHING_MM = 0.9


def coarse_skull(scan: Volume) -> CoarseSkull:
    scanned = drain(find_bone(scan, shipped_weights()["mean_skull"]))
    return drain(complete_skull(scanned, CompleteSettings(), shipped_weights()))


def estimate(row: str, coarse: CoarseSkull, baselines: Path) -> tuple[Volume, list[Volume]]:
    """The missing bone on the input's grid, and the completed skull around it on the fine grid."""
    if row in OURS:
        repair = drain(refine_skull(coarse, RefineSettings(row), shipped_weights()))
        return repair.missing_bone, [defect.completed for defect in repair.defects]
    systems, grid = load_systems(baselines), fine_grid(coarse.bone_share)
    bone = grids.resample(coarse.scanned.mask, grid).voxels
    if row == "paper, patch-wise":
        completed = systems["patch"](torch.from_numpy(bone)[None, None])[0, 0].numpy()
    else:
        shares = complete(systems, torch.from_numpy(coarse.bone_share.voxels)[None, None])[0]
        if row == "paper, spline":
            completed = resize(shares[0].numpy(), bone.shape, 3)
        else:
            completed = systems["rearrange"](upsample(shares)[None])[0, 0].numpy()
    # The paper's clean-up: an opening, then the largest piece.
    lost = (completed > 0.5) & (bone < 0.5)
    labels = ndimage.label(dilate(~dilate(~lost, 2), 2))[0]
    kept = labels == max(np.bincount(labels[labels > 0], minlength=1).argmax(), 1)
    lost &= dilate(kept, 2)
    missing = grids.resample(grid.with_voxels(lost), coarse.scanned.mask).voxels > 0.5
    fields = [grid.with_voxels(completed).crop(bounding_box(lost, 8))] if lost.any() else []
    return coarse.scanned.mask.with_voxels(missing & ~coarse.scanned.mask.voxels), fields


def roughness(fields: list[Volume], missing: Volume) -> float:
    """The scorer's roughness of the new surface, under one smoothing for every row."""
    figures = []
    for field in fields:
        smooth = ndimage.gaussian_filter(field.voxels, SMOOTHING_MM / field.spacing[::-1])
        mesh = contour(field.with_voxels(smooth), 0.5)
        points, normals = SCORER["surface"](mesh.vertices.astype(float), mesh.triangles)
        inward = 0.7 * normals / np.linalg.norm(normals, axis=1)[:, None]
        new = values_at(missing.with_voxels(missing.voxels.view(np.uint8)), points - inward)
        if (new > 0.5).sum() > 100:
            old = np.vstack([points[new <= 0.5][::4], [1e6] * 3])
            figures.append(SCORER["roughness"](points[new > 0.5], normals[new > 0.5], old))
    return max(figures, default=np.nan)


def skull_hausdorff(found: np.ndarray, true: np.ndarray, bone: Volume) -> float:
    """Between the two whole skulls, at every second voxel."""
    box = tuple(slice(side.start, side.stop, 2) for side in bounding_box(found | true, 12))
    first, second = (bone.voxels[box] | mask[box] for mask in (found, true))
    step = 2 * bone.spacing[::-1]
    return max(
        ndimage.distance_transform_edt(~other, step)[one].max()
        for one, other in ((first, second), (second, first))
    )


def outer_errors(fields: list[Volume], true: Volume, coarse: CoarseSkull) -> np.ndarray:
    """Rows: mm from the true outer surface to the estimate's, and the band's half-width there."""
    box = bounding_box(true.voxels, 8)
    whole = (true.voxels[box] | coarse.scanned.mask.voxels[box]).astype(np.float32)
    mesh = contour(true.crop(box).with_voxels(ndimage.gaussian_filter(whole, 1)), 0.5)
    points, normals = SCORER["surface"](mesh.vertices.astype(float), mesh.triangles)
    points, normals = points[:40_000], normals[:40_000]
    normals /= np.linalg.norm(normals, axis=1)[:, None]
    rays = points - np.linalg.inv(coarse.scanned.lps_to_head)[:3, 3]
    outer = (rays * normals).sum(1) > 0.5 * np.linalg.norm(rays, axis=1)
    outer &= values_at(true.with_voxels(true.voxels.view(np.uint8)), points - normals) > 0.5
    points, normals, steps = points[outer], normals[outer], np.arange(-8, 8, 0.1)
    probes = (points[:, None] + steps[:, None] * normals[:, None]).reshape(-1, 3)
    inside = np.any([values_at(field, probes) > 0.5 for field in fields], axis=0)
    outermost = np.where(inside.reshape(len(points), -1), steps + 0.05, -8).max(1)
    return np.stack([np.abs(outermost), values_at(coarse.uncertainty, points)])


def accuracy(baselines: Path) -> None:
    results, errors = defaultdict(list), []
    for case in CASES:
        scan, true = read_scan(case / "defective.nii.gz"), read_scan(case / "implant.nii.gz")
        coarse = coarse_skull(scan)
        bone, true = scan.voxels > 0, true.voxels > 0
        for row in OURS + PAPERS:
            missing, fields = estimate(row, coarse, baselines)
            found = missing.voxels
            if row == "learned":
                errors.append(outer_errors(fields, scan.with_voxels(true), coarse))
            figures = overlap(found, true, scan)
            skull = dice(bone | found, bone | true)
            results[
                "SkullFix" if case.name.startswith("skullfix") else "Other defects", row
            ].append(
                [
                    *(skull, skull_hausdorff(found, true, replace(scan, voxels=bone))),
                    *(figures.dice, figures.hd_mm, figures.boundary_dice, figures.hd95_mm),
                    roughness(fields, missing),
                ]
            )
        print(case.name, file=sys.stderr, flush=True)
    print(
        "| Defects | Method | Skull Dice | Skull HD | Implant Dice | Implant HD | Boundary Dice |",
        end="",
    )
    print(" HD95 | Roughness |\n" + "| --- " * 9 + "|")
    for (group, row), figures in results.items():
        means = np.ma.masked_invalid(figures).mean(0).filled(np.nan)
        cells = (
            f"{mean:.{digits}f}" for mean, digits in zip(means, (3, 1, 3, 1, 3, 2, 4), strict=True)
        )
        print("|", " | ".join([group, row, *cells]), "|")
    error, band = np.hstack(errors)
    print(f"\nOuter surface: {error.mean():.2f} mm off, {(error <= band).mean():.1%} in the band")


def one_cost(baselines: Path, row: str) -> None:
    scan = read_scan(CASES[-1] / "defective.nii.gz")
    start = time.perf_counter()
    coarse = coarse_skull(scan)
    middle = time.perf_counter()
    estimate(row, coarse, baselines)
    seconds = time.perf_counter() - (start if row in OURS else middle)
    gib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"| {row} | {seconds:.1f} | {gib:.2f} |")


def cost(baselines: Path) -> None:
    print("| Method | Seconds | Peak GiB |\n| --- | --- | --- |", flush=True)
    for row in OURS + PAPERS:
        subprocess.run([sys.executable, __file__, "one", baselines, row], check=True)
    scan = read_scan(CASES[-1] / "defective.nii.gz")
    coarse = coarse_skull(scan)
    template = fine_template(coarse.scanned.mask, coarse.scanned.lps_to_head)
    shares = coarse.bone_share.voxels + coarse.lost_share.voxels
    print("\n| Whole skull | Neighbourhood | Seconds, level 1 | Level 2 |\n" + "| --- " * 4 + "|")
    for size in (3, 5):
        start = time.perf_counter()
        levels = template_levels(template, size)
        preparing, seconds, mask = time.perf_counter() - start, [], shares
        for keys, zoom in zip(levels, (1.5, 3), strict=True):
            start = time.perf_counter()
            enlarged = resize(mask, tuple(int(zoom * n) for n in shares.shape), 3) > 0.5
            mask = synthesise(enlarged, keys, "hash").astype(np.float32)
            seconds.append(time.perf_counter() - start)
        print(f"| hash | {size} | {seconds[0]:.1f} | {seconds[1] + preparing:.1f} |")


if __name__ == "__main__":
    job = {"accuracy": accuracy, "cost": cost, "one": one_cost}[sys.argv[1]]
    job(Path(sys.argv[2]), *sys.argv[3:])
