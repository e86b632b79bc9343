"""How far a tilted gantry moves the part. Needs the real cases of docs/development.md.

python -m Benchmarks.skull.tilt
"""

from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial import cKDTree

from neural_anatomy.core.meshes import Mesh
from skull_rearrange import api
from Testing.neural_anatomy.scanner import as_ct, rescanned

UNSCORED = Path(__file__).resolve().parents[3] / "shared/data/skulls/unscored"
VOXEL_MM = (0.6, 0.6, 0.8)
DEGREES = 20
NEAREST_TRIANGLES = 12


def distances(one: Mesh, other: Mesh) -> np.ndarray:
    """Millimetres from each vertex of one part to the other's surface."""
    triangles = other.vertices[other.triangles].astype(float)
    near = cKDTree(triangles.mean(1)).query(one.vertices, NEAREST_TRIANGLES)[1]
    points = one.vertices.repeat(NEAREST_TRIANGLES, 0)
    closest = trimesh.triangles.closest_point(triangles[near.ravel()], points)
    return np.linalg.norm(closest - points, axis=1).reshape(near.shape).min(1)


def main() -> None:
    print("| Case | Mean, mm | 95% | 99% | Most |\n" + "| --- " * 5 + "|")
    for path in sorted(UNSCORED.glob("skullfix-test*-defective.nii.gz"))[::2]:
        mask = api.read_skull(path)
        ct = as_ct(mask.with_voxels(mask.voxels > 0))
        designs = (api.design_implants(rescanned(ct, VOXEL_MM, tilt)) for tilt in (0, DEGREES))
        upright, tilted = (design.implants[0].part.mesh for design in designs)
        apart = np.concatenate([distances(upright, tilted), distances(tilted, upright)])
        figures = (f"{mm:.2f}" for mm in (apart.mean(), *np.percentile(apart, [95, 99, 100])))
        print("|", " | ".join([path.name.split("-")[1], *figures]), "|", flush=True)


if __name__ == "__main__":
    main()
