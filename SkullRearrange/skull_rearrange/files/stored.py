"""The stored form of a Design with its Repair, for saved scenes. Needs no torch.

It is a zip of plain arrays and one JSON outline, so loading it runs no code.
"""

import io
import json
import zipfile
import zlib
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from skull_rearrange.checks.design import Design, Implant
from skull_rearrange.checks.verdicts import Check
from skull_rearrange.completion.repair import Defect, EditedDefect, Repair
from skull_rearrange.implant.part import Part
from skull_rearrange.part_settings import ShapeSettings

FORMAT, VERSION = "skull-rearrange-design", 1
KINDS = {
    kind.__name__: kind
    for kind in (
        *(Check, Defect, Design, EditedDefect, Implant, Mesh, Part, Repair, ShapeSettings, Volume),
    )
}
FIELD_LEVELS = 256  # a unit. Rounding moves a surface by under 0.01 mm, and lets fields compress.


def design_to_bytes(design: Design) -> bytes:
    """Masks, meshes and checks are kept exactly."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        records: list[dict[str, Any]] = []
        places: dict[int, int] = {}  # so that an implant's defect is stored once

        def array(values: np.ndarray) -> str:
            name = f"{len(archive.filelist)}.npy"
            with archive.open(name, "w") as file:
                np.save(file, values, allow_pickle=False)
            return name

        def outline(value: Any, name: str = "") -> Any:
            if is_dataclass(value):
                if id(value) not in places:
                    held = {f.name: outline(getattr(value, f.name), f.name) for f in fields(value)}
                    places[id(value)] = len(records)
                    records.append({"kind": type(value).__name__, "fields": held})
                return {"record": places[id(value)]}
            if isinstance(value, dict):
                return {"named": {key: outline(item) for key, item in value.items()}}
            if isinstance(value, tuple | list):
                return [outline(item) for item in value]
            if not isinstance(value, np.ndarray):
                return value.item() if isinstance(value, np.generic) else value
            if value.dtype == bool:
                return {"bits": array(np.packbits(value)), "shape": value.shape}
            if name == "voxels" and value.dtype.kind == "f":
                return {"field": array(np.rint(value.clip(0, 255) * FIELD_LEVELS).astype("<u2"))}
            return {"array": array(value)}

        outline(design)
        header = {"format": FORMAT, "version": VERSION, "records": records}
        archive.writestr("design.json", json.dumps(header))
    return stream.getvalue()


def design_from_bytes(data: bytes) -> Design:
    """Raises InputError for anything but a whole design of this version."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            header = json.loads(archive.read("design.json"))
            if (header["format"], header["version"]) == (FORMAT, VERSION):
                return _rebuild(header["records"], archive)
    except (zipfile.BadZipFile, zlib.error, LookupError, TypeError, ValueError) as error:
        raise InputError("The stored implant design is damaged.") from error
    raise InputError("The implant design was stored by another version of SkullRearrange.")


def _rebuild(records: list[dict[str, Any]], archive: zipfile.ZipFile) -> Design:
    built: list[Any] = []

    def array(name: str) -> np.ndarray:
        return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)

    def value(outline: Any) -> Any:
        match outline:
            case list():
                return tuple(map(value, outline))
            case {"record": place}:
                return built[place]
            case {"named": items}:
                return {key: value(item) for key, item in items.items()}
            case {"bits": name, "shape": shape}:
                return np.unpackbits(array(name), count=np.prod(shape)).view(bool).reshape(shape)
            case {"field": name}:
                return array(name) / np.float32(FIELD_LEVELS)
            case {"array": name}:
                return array(name)
        return outline

    for record in records:
        built.append(KINDS[record["kind"]](**value({"named": record["fields"]})))
    return built[-1]
