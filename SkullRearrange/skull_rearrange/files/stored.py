"""The stored form of a Design, for saved scenes. Needs no torch.

It is a zip of plain arrays and one JSON list of records, so loading it runs no code. A record has
a tag and keys, which are part of the format and outlast the names of classes and fields:

- A new class needs a tag in `TAGS`, and a renamed field its old key in `KEYS`.
- A new field needs a default, which older records then take.
- A release that adds either raises `VERSION`, so that earlier ones say why they cannot read it.
"""

import io
import json
import zipfile
from dataclasses import asdict, fields, is_dataclass, replace
from typing import Any

import numpy as np

from neural_anatomy.core.meshes import Mesh
from neural_anatomy.core.provenance import Provenance, curves_fingerprint
from neural_anatomy.core.volume import Volume
from neural_anatomy.errors import InputError
from skull_rearrange.bone.cut import Cut
from skull_rearrange.bone.head_pose import ADVICE, header_faults
from skull_rearrange.bone.scanned_bone import Resection, SetAside
from skull_rearrange.checks.design import Design, Implant
from skull_rearrange.checks.guide import Guide
from skull_rearrange.checks.verdicts import Check
from skull_rearrange.completion.contours import ComparedDefect
from skull_rearrange.completion.repair import Defect, EditedDefect, Repair
from skull_rearrange.implant.bridging import JoinedDefect
from skull_rearrange.implant.part import Part, Screw
from skull_rearrange.implant.part_edits import PartEdits
from skull_rearrange.part_settings import ShapeSettings

FORMAT, VERSION = "skull-rearrange-design", 3
TAGS: dict[type, str] = {
    Check: "Check",
    ComparedDefect: "ComparedDefect",
    Cut: "Cut",
    Defect: "Defect",
    Design: "Design",
    EditedDefect: "EditedDefect",
    Guide: "Guide",
    Implant: "Implant",
    JoinedDefect: "JoinedDefect",
    Mesh: "Mesh",
    Part: "Part",
    PartEdits: "PartEdits",
    Provenance: "Provenance",
    Repair: "Repair",
    Resection: "Resection",
    Screw: "Screw",
    SetAside: "SetAside",
    ShapeSettings: "ShapeSettings",
    Volume: "Volume",
}
KEYS: dict[tuple[str, str], str] = {}  # from a tag and a field's name, where the key differs
FIELD_LEVELS = 256  # a unit. Rounding moves a surface by under 0.01 mm, and lets fields compress.


def stored_keys(kind: type) -> dict[str, str]:
    """The key under which each field of a stored class is kept, by the field's name."""
    return {field.name: KEYS.get((TAGS[kind], field.name), field.name) for field in fields(kind)}


def design_to_bytes(design: Design) -> bytes:
    """Pack a design. Masks, meshes and checks are kept exactly, and float volumes to 1/256."""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        records: list[dict[str, Any]] = []
        indices: dict[int, int] = {}  # by id, so that an implant's defect is stored once

        def add_array(values: np.ndarray) -> str:
            name = f"{len(archive.filelist)}.npy"
            with archive.open(name, "w") as file:
                np.save(file, values, allow_pickle=False)
            return name

        def encode(value: Any, key: str = "") -> Any:
            if is_dataclass(value):
                if id(value) not in indices:
                    keys = stored_keys(type(value))
                    held = {key: encode(getattr(value, name), key) for name, key in keys.items()}
                    indices[id(value)] = len(records)
                    records.append({"kind": TAGS[type(value)], "fields": held})
                return {"record": indices[id(value)]}
            if isinstance(value, dict):
                return {"named": {name: encode(item) for name, item in value.items()}}
            if isinstance(value, tuple | list):
                return [encode(item) for item in value]
            if not isinstance(value, np.ndarray):
                return value.item() if isinstance(value, np.generic) else value
            if value.dtype == bool:
                return {"bits": add_array(np.packbits(value)), "shape": value.shape}
            if key == "voxels" and value.dtype.kind == "f":
                levels = np.rint(value.clip(0, 255) * FIELD_LEVELS)
                return {"field": add_array(levels.astype("<u2"))}
            return {"array": add_array(value)}

        encode(design)
        header = {"format": FORMAT, "version": VERSION, "records": records}
        archive.writestr("design.json", json.dumps(header))
    return stream.getvalue()


def design_from_bytes(data: bytes) -> Design:
    """Unpack a design that this release or an earlier one stored.

    Raises:
        InputError: The data are damaged, or come from a later release.
    """
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            header = json.loads(archive.read("design.json"))
            if header["format"] == FORMAT and 1 <= header["version"] <= VERSION:
                design = _decode_records(header["records"], archive)
                if header["version"] < 3:
                    design = _from_version_2(design)
                return _from_version_1(design) if header["version"] == 1 else design
    except MemoryError:
        raise
    except Exception as error:  # zipfile, numpy and each record's class have their own kinds
        raise InputError("The stored implant design is damaged.") from error
    raise InputError("The implant design was stored by another version of SkullRearrange.")


def _from_version_2(design: Design) -> Design:
    """Before version 3 the checks were fewer, and the scan's header was never doubted."""
    repair = design.repair
    faults = (f"{fault} {ADVICE}" for fault in header_faults(repair.lps_to_head, repair.bone))
    repair = replace(repair, failures=(*repair.failures, *faults))
    return replace(design, repair=repair, checks_version=1)


def _from_version_1(design: Design) -> Design:
    """Version 1 had no provenance, and tells only of the shape stage."""
    fingerprints = {"trims": curves_fingerprint(design.trims)} if design.trims else {}
    edits = ("Earlier edits, if any, were not recorded.",)
    provenance = Provenance(asdict(design.settings), fingerprints, edits, release="0.1.0")
    return replace(design, provenance=provenance)


def _decode_records(records: list[dict[str, Any]], archive: zipfile.ZipFile) -> Design:
    """Each record refers only to those before it, and the design is the last."""
    kinds = {tag: kind for kind, tag in TAGS.items()}
    decoded: list[Any] = []

    def array(name: str) -> np.ndarray:
        return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)

    def decode(value: Any) -> Any:
        match value:
            case list():
                return tuple(map(decode, value))
            case {"record": index}:
                return decoded[index]
            case {"named": items}:
                return {name: decode(item) for name, item in items.items()}
            case {"bits": name, "shape": shape}:
                return np.unpackbits(array(name), count=np.prod(shape)).view(bool).reshape(shape)
            case {"field": name}:
                return array(name) / np.float32(FIELD_LEVELS)
            case {"array": name}:
                return array(name)
        return value

    for record in records:
        kind = kinds[record["kind"]]
        names = {key: name for name, key in stored_keys(kind).items()}
        decoded.append(kind(**{names[key]: decode(item) for key, item in record["fields"].items()}))
    if not isinstance(decoded[-1], Design):
        raise TypeError("The last record is no design.")
    return decoded[-1]
