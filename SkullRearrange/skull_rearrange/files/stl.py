"""Binary STL, in LPS millimetres."""

from pathlib import Path

import numpy as np

from neural_anatomy.core.meshes import Mesh

HEADER = b"NeuralAnatomy part in millimetres. SPACE=LPS".ljust(80)  # Slicer reads the last word
FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("unused", "<u2")])


def write_stl(mesh: Mesh, path: str | Path) -> None:
    facets, normals = np.zeros(len(mesh.triangles), FACET), mesh.area_vectors()
    facets["normal"] = normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-12)
    facets["corners"] = mesh.vertices.take(mesh.triangles, axis=0)
    Path(path).write_bytes(HEADER + len(facets).to_bytes(4, "little") + facets.tobytes())
