"""plan.glb: the skull without its face, the parts and the guides, for any glTF 2.0 viewer."""

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np

from neural_anatomy.core.meshes import Mesh, contour
from neural_anatomy.core.volume import transform_points
from neural_anatomy.files.drawing import Colour
from skull_rearrange.bone.head_frame import is_face
from skull_rearrange.bone.head_pose import head_axes
from skull_rearrange.checks.design import Design
from skull_rearrange.completion.repair import Repair
from skull_rearrange.files.surfaces import (
    BONE,
    GUIDE_COLOUR,
    LEVEL,
    part_colour,
    scanned_bone,
    smooth_shares,
)

SKULL_STEP_MM = 1.6  # light enough for a phone
GUIDE_OPACITY = 0.6  # it covers the part, and phones' viewers hide nothing
HEAD_TO_GLTF = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])  # left, up and front
FLOAT, UNSIGNED_INT = 5126, 5125  # glTF's codes
VERTICES, INDICES = 34962, 34963


def write_glb(design: Design, path: Path) -> None:
    """Write a design upright and in metres, with one named node for each thing in its colour."""
    repair = design.repair
    things = [("Skull", _faceless_skull(repair), BONE, 1.0)]
    for implant in design.implants:
        name = f"Implant {implant.number}" + ("" if design.passes(implant) else " FAILED")
        things.append((name, implant.part.mesh, part_colour(design, implant), 1.0))
    things += [(f"Guide {g.number}", g.mesh, GUIDE_COLOUR, GUIDE_OPACITY) for g in design.guides]

    turn = HEAD_TO_GLTF @ head_axes(repair.lps_to_head)
    centre = np.linalg.inv(repair.lps_to_head)[:3, 3]
    tables: dict[str, list[dict[str, Any]]] = {
        name: [] for name in ("nodes", "meshes", "materials", "accessors", "bufferViews")
    }
    data = bytearray()

    def add(table: str, **entry: Any) -> int:
        tables[table].append(entry)
        return len(tables[table]) - 1

    def add_array(values: np.ndarray, target: int, **accessor: Any) -> int:
        place = {"byteOffset": len(data), "byteLength": values.nbytes}
        data.extend(values.tobytes())
        view = add("bufferViews", buffer=0, target=target, **place)
        return add("accessors", bufferView=view, count=len(values), **accessor)

    def add_vectors(vectors: np.ndarray) -> int:
        values = vectors.astype("<f4")
        limits = {"min": values.min(0).tolist(), "max": values.max(0).tolist()}
        return add_array(values, VERTICES, componentType=FLOAT, type="VEC3", **limits)

    for name, mesh, colour, opacity in (one for one in things if len(one[1].triangles)):
        corners, normals = mesh.triangles.astype("<u4").ravel(), mesh.vertex_normals()
        normals[np.linalg.norm(normals, axis=1) < 0.99] = 0, 0, 1  # glTF demands unit vectors
        primitive = {
            "attributes": {
                "POSITION": add_vectors((mesh.vertices - centre) @ turn.T / 1000),
                "NORMAL": add_vectors(normals @ turn.T),
            },
            "indices": add_array(corners, INDICES, componentType=UNSIGNED_INT, type="SCALAR"),
            "material": add("materials", name=name, **_material(colour, opacity)),
        }
        add("nodes", name=name, mesh=add("meshes", name=name, primitives=[primitive]))
    document = {
        "asset": {"version": "2.0", "generator": "NeuralAnatomy"},
        "scene": 0,
        "scenes": [{"nodes": list(range(len(tables["nodes"])))}],
        "buffers": [{"byteLength": len(data)}],
        **tables,
    }
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    with path.open("wb") as file:
        file.write(struct.pack("<4sII", b"glTF", 2, 28 + len(text) + len(data)))
        for kind, chunk in ((b"JSON", text), (b"BIN\0", data)):
            file.write(struct.pack("<I4s", len(chunk), kind) + chunk)


def _material(colour: Colour, opacity: float) -> dict[str, Any]:
    linear = ((np.array(colour) / 255) ** 2.2).tolist()
    surface = {"baseColorFactor": [*linear, opacity], "metallicFactor": 0, "roughnessFactor": 0.6}
    return {"pbrMetallicRoughness": surface, "alphaMode": "BLEND" if opacity < 1 else "OPAQUE"}


def _faceless_skull(repair: Repair) -> Mesh:
    shares = smooth_shares(scanned_bone(repair), SKULL_STEP_MM)
    bone = shares.voxels > 0.01
    shares.voxels[bone] *= ~is_face(transform_points(repair.lps_to_head, shares.centres(bone)))
    return contour(shares, LEVEL)
